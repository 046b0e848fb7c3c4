"""Convolution and dense layers on feature maps laid out as (channels, height, width, batch).

XLA's own convolution is very slow inside a CPU loop. There a convolution is instead one matrix
product with shifted slices of its input. With the batch last, each slice is a run of whole
vectors, and the forward and both backward products all reach the fast matmul kernel.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from sbias.errors import require

CONVOLUTIONS = ("auto", "patches", "native")


@jax.custom_jvp
def _project(kernel: jax.Array, columns: jax.Array) -> jax.Array:
    """kernel.T @ columns, for (K, O) and (K, N)."""
    # Without the barrier XLA folds the transpose into the product and picks a slower kernel.
    return lax.optimization_barrier(kernel.T) @ columns


@_project.defjvp
def _project_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    # The plain product is the one whose transposes, the two gradients, are fast.
    over_first_axes = (((0,), (0,)), ((), ()))
    (kernel, columns), (kernel_tangent, columns_tangent) = primals, tangents
    tangent = lax.dot_general(kernel_tangent, columns, over_first_axes)
    tangent += lax.dot_general(kernel, columns_tangent, over_first_axes)
    return _project(kernel, columns), tangent


def _live_taps(size: int, taps: int, stride: int) -> range:
    """The kernel offsets that touch the image; on tiny maps the rest see only padding."""
    last_start = (size - 1) // stride * stride
    return range(max(0, taps // 2 - last_start), min(taps, taps // 2 + size))


def shifted_slices(
    x: jax.Array, taps: int, stride: int, fill: float = 0.0
) -> tuple[list[jax.Array], range, range]:
    """What each live tap of a centred window sees, row by row, and those rows and columns."""
    _, height, width, _ = x.shape
    rows, columns = _live_taps(height, taps, stride), _live_taps(width, taps, stride)
    margin = (taps // 2, taps // 2)
    padded = jnp.pad(x, ((0, 0), margin, margin, (0, 0)), constant_values=fill)
    slices = [
        lax.slice(
            padded,
            (0, row, column, 0),
            (x.shape[0], row + height, column + width, x.shape[3]),
            (1, stride, stride, 1),
        )
        for row in rows
        for column in columns
    ]
    return slices, rows, columns


def _convolve_patches(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    slices, rows, columns = shifted_slices(x, kernel.shape[0], stride)
    kernel = kernel[rows.start : rows.stop, columns.start : columns.stop]
    patches = jnp.concatenate(slices)
    flat = _project(kernel.reshape(len(patches), -1), patches.reshape(len(patches), -1))
    return flat.reshape(-1, *patches.shape[1:])


def convolve(x: jax.Array, kernel: jax.Array, stride: int, how: str = "auto") -> jax.Array:
    """Convolves (C, H, W, B) with an odd square (k, k, C, O) kernel, padding by k // 2."""
    require(how in CONVOLUTIONS, f"Unknown convolution {how!r}; choose from {CONVOLUTIONS}.")
    if how == "patches" or (how == "auto" and jax.default_backend() == "cpu"):
        return _convolve_patches(x, kernel, stride)
    margin = (kernel.shape[0] // 2,) * 2
    return lax.conv_general_dilated(
        x, kernel, (stride, stride), (margin, margin), dimension_numbers=("CHWN", "HWIO", "CHWN")
    )


class Conv(nn.Module):
    """Has the parameters of `nn.Conv`, whichever way it is computed."""

    features: int
    size: int = 3
    stride: int = 1
    use_bias: bool = True
    how: str = "auto"
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        shape = (self.size, self.size, x.shape[0], self.features)
        x = convolve(x, self.param("kernel", self.kernel_init, shape), self.stride, self.how)
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,))[:, None, None, None]
        return x


class Readout(nn.Module):
    """A dense layer from (features, batch) to (batch, outputs)."""

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param("kernel", nn.linear.default_kernel_init, (len(x), self.features))
        x = lax.optimization_barrier(_project(kernel, x)).T
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,))
        return x


def batch_last(images: jax.Array) -> jax.Array:
    return images.transpose(3, 1, 2, 0)
