"""Distrust for an attribute that moves: the frequencies whose strength depends on it are erased.

Moving a pattern changes the phase of its Fourier coefficients and not their size, so the test of
`distrust` finds in the sizes what it cannot find in any pixel's mean.
"""

import jax
import jax.numpy as jnp

from sbias.methods.distrust import p_values

_PLACES = (1, 2)


def trusted_frequencies(
    images: jax.Array, members: jax.Array, significance: float | jax.Array
) -> jax.Array:
    """0 or 1 for each coefficient of the real transform of (examples, H, W, C) `images`."""
    sizes = jnp.abs(jnp.fft.rfft2(images, axes=_PLACES))
    keep = p_values(sizes.reshape(len(images), -1), members) >= significance
    return keep.reshape(sizes.shape[1:]).astype(images.dtype)


def erase_frequencies(keep: jax.Array, images: jax.Array) -> jax.Array:
    return jnp.fft.irfft2(jnp.fft.rfft2(images, axes=_PLACES) * keep, images.shape[1:3], _PLACES)
