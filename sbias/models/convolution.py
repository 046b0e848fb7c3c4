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

from sbias import compute
from sbias.errors import require
from sbias.models.pooling import max_pool

CONVOLUTIONS = ("auto", "patches", "native")


@jax.custom_jvp
def project(kernel: jax.Array, columns: jax.Array) -> jax.Array:
    """kernel.T @ columns, for (K, O) and (K, N)."""
    # Without the barrier XLA folds the transpose into the product and picks a slower kernel.
    return lax.optimization_barrier(kernel.T) @ columns


@project.defjvp
def _project_jvp(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    # The plain product is the one whose transposes, the two gradients, are fast.
    over_first_axes = (((0,), (0,)), ((), ()))
    (kernel, columns), (kernel_tangent, columns_tangent) = primals, tangents
    tangent = lax.dot_general(kernel_tangent, columns, over_first_axes)
    tangent += lax.dot_general(kernel, columns_tangent, over_first_axes)
    return project(kernel, columns), tangent


def _live_taps(size: int, taps: int, stride: int) -> range:
    """The kernel offsets that touch the image; on tiny maps the rest see only padding."""
    last_start = (size - 1) // stride * stride
    return range(max(0, taps // 2 - last_start), min(taps, taps // 2 + size))


def _pad(x: jax.Array, rows: int, columns: int) -> jax.Array:
    return jnp.pad(x, ((0, 0), (rows, rows), (columns, columns), (0, 0)))


def _multiply_slices(slices: list[jax.Array], kernel: jax.Array) -> jax.Array:
    patches = jnp.concatenate(slices)
    flat = project(kernel.reshape(len(patches), -1), patches.reshape(len(patches), -1))
    return flat.reshape(-1, *patches.shape[1:])


def _by_patches(x: jax.Array, kernel: jax.Array, stride: int, height: int, width: int) -> jax.Array:
    """The outputs that are centred within the first `height` rows and `width` columns."""
    taps = len(kernel)
    rows, columns = (_live_taps(size, taps, stride) for size in x.shape[1:3])
    padded, (channels, _, _, batch) = _pad(x, taps // 2, taps // 2), x.shape
    slices = [
        lax.slice(
            padded, (0, i, j, 0), (channels, i + height, j + width, batch), (1, stride, stride, 1)
        )
        for i in rows
        for j in columns
    ]
    return _multiply_slices(slices, kernel[rows.start : rows.stop, columns.start : columns.stop])


def _by_rows(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Stride 1: shifts columns before the product and rows after it, so buffers grow 3×, not 9×."""
    taps, (_, height, width, _) = len(kernel), x.shape
    padded = _pad(x, 0, taps // 2)
    slices = [padded[:, :, j : j + width] for j in range(taps)]
    per_row = jnp.split(_multiply_slices(slices, kernel.transpose(1, 2, 0, 3)), taps)
    first, *others = (_pad(y, taps // 2, 0)[:, i : i + height] for i, y in enumerate(per_row))
    return sum(others, first)


def convolve(
    x: jax.Array, kernel: jax.Array, stride: int, how: str = "auto", even: bool = False
) -> jax.Array:
    """Convolves (C, H, W, B) with an odd square (k, k, C, O) kernel, padding by k // 2.

    `even`, at stride 1, leaves out an odd last row and column, which pooling would drop.
    """
    require(how in CONVOLUTIONS, f"Unknown convolution {how!r}; choose from {CONVOLUTIONS}.")
    height, width = (size // 2 * 2 if even else size for size in x.shape[1:3])
    if how == "native" or (how == "auto" and not compute.for_cpu()):
        margin = (len(kernel) // 2,) * 2
        y = lax.conv_general_dilated(
            compute.operand(x),
            compute.operand(kernel),
            (stride,) * 2,
            (margin,) * 2,
            dimension_numbers=("CHWN", "HWIO", "CHWN"),
        ).astype(x.dtype)
    elif stride == 1 and len(x) >= kernel.shape[-1] and min(height, width) > 2:
        y = _by_rows(x, kernel)
    else:
        y = _by_patches(x, kernel, stride, height, width)
    return y[:, :height, :width]


class Conv(nn.Module):
    """Has the parameters of `nn.Conv`, whichever way it is computed."""

    features: int
    size: int = 3
    stride: int = 1
    use_bias: bool = True
    how: str = "auto"
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    pool: bool = False  # 2×2 max-pooling, done here because it commutes with the bias

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param(
            "kernel", self.kernel_init, (self.size, self.size, len(x), self.features)
        )
        x = convolve(x, kernel, self.stride, self.how, even=self.pool)
        if self.pool:
            x = max_pool(x, 2)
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
        x = lax.optimization_barrier(project(kernel, x)).T
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,))
        return x


def batch_last(images: jax.Array) -> jax.Array:
    return images.transpose(3, 1, 2, 0)
