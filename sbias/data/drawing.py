"""A bias that a user's function draws, one image at a time."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from sbias.data.dataset import Render, Split, as_rgb, unit_pixels


class Drawing(NamedTuple):
    name: str
    draw: Callable[[jax.Array, jax.Array, jax.Array], jax.Array]  # (image, attribute, key) -> image


def renderer(drawing: Drawing) -> Render:
    """(1 − α)·x + α·draw(x, attribute, key)."""

    @jax.jit  # reports and frozen features draw outside the training loop
    def render(pixels: Any, examples: Split, look: Any) -> jax.Array:
        if not len(pixels):  # a report samples every group, also an empty one
            return as_rgb(pixels.astype(jnp.float32))
        images, keys = arguments(pixels)
        drawn = jax.vmap(drawing.draw)(images, examples.attribute, keys).astype(jnp.float32)
        return images + look["alpha"] * (jnp.clip(drawn, 0, 1) - images)

    return render


def arguments(pixels: jax.Array) -> tuple[jax.Array, jax.Array]:
    """A uint8 batch as float32 RGB images, and a key for each that is a hash of its pixels.

    So an example has one key under every attribute, and in every split, seed and run. Stored runs
    depend on this hash.
    """
    flat = pixels.reshape(len(pixels), -1).astype(jnp.uint32)
    weights = jnp.arange(1, flat.shape[1] + 1, dtype=jnp.uint32)
    for factor in (0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35):  # scrambled as in MurmurHash3
        weights *= jnp.uint32(factor)
        weights ^= weights >> 16
    hashes = (flat * (weights | 1)).sum(1, dtype=jnp.uint32)
    return as_rgb(unit_pixels(pixels)), jax.vmap(jax.random.key)(hashes)
