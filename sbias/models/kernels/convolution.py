"""Convolution and dense layers on feature maps laid out as (channels, height, width, batch).

XLA's own convolution is very slow inside a CPU loop. There a narrow layer uses `direct`, where that
can be built, and any other is one matrix product with shifted slices of its input. With the batch
last, each slice is a run of whole vectors, and all three products reach the fast matmul kernel.
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax

from sbias.errors import require
from sbias.host import compute
from sbias.host.fusion import apart
from sbias.models.kernels import direct, winograd
from sbias.models.kernels.pooling import max_pool

CONVOLUTIONS = ("auto", "patches", "native")
_NARROW = 64  # input channels; with more, one large matrix product is as fast as `direct`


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


def project_rows(kernel: jax.Array, rows: jax.Array) -> jax.Array:
    """rows @ kernel, in the form whose gradient does not transpose the rows."""
    return jnp.inner(rows, lax.optimization_barrier(kernel.T))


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


def _shifted(x: jax.Array, kernel: jax.Array, stride: int) -> tuple[list[jax.Array], jax.Array]:
    """The slice of `x` that each live tap reads, and the kernel of those taps."""
    taps = len(kernel)
    rows, columns = (_live_taps(size, taps, stride) for size in x.shape[1:3])
    padded, (channels, height, width, batch) = _pad(x, taps // 2, taps // 2), x.shape
    slices = [
        lax.slice(
            padded, (0, i, j, 0), (channels, i + height, j + width, batch), (1, stride, stride, 1)
        )
        for i in rows
        for j in columns
    ]
    return slices, kernel[rows.start : rows.stop, columns.start : columns.stop]


def _as_one_product(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """For accelerators. Under `vmap` it is a batched product, and no convolution in groups."""
    slices, live = _shifted(x, kernel, stride)
    patches = jnp.concatenate(slices)
    return jnp.tensordot(live.reshape(len(patches), -1), patches, (0, 0))


def _by_rows(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Stride 1: shifts columns before the product and rows after it, so buffers grow 3×, not 9×."""
    taps, (_, height, width, _) = len(kernel), x.shape
    padded = _pad(x, 0, taps // 2)
    slices = [padded[:, :, j : j + width] for j in range(taps)]
    per_row = jnp.split(_multiply_slices(slices, kernel.transpose(1, 2, 0, 3)), taps)
    first, *others = (_pad(y, taps // 2, 0)[:, i : i + height] for i, y in enumerate(per_row))
    return sum(others, first)


def _is_native(how: str) -> bool:
    require(how in CONVOLUTIONS, f"Unknown convolution {how!r}; choose from {CONVOLUTIONS}.")
    return how == "native" or (how == "auto" and compute.convolves_natively())


def _is_for_accelerator(how: str) -> bool:
    return how == "auto" and not compute.for_cpu()


def _is_direct(x: jax.Array, kernel: jax.Array, how: str) -> bool:
    # On tiny maps `direct` gains more, since it skips the third of all taps that see padding.
    narrow = len(x) <= _NARROW * (2 if max(x.shape[1:3]) <= 4 else 1)
    return how == "auto" and compute.for_cpu() and narrow and direct.fits(x, kernel)


def convolve(x: jax.Array, kernel: jax.Array, stride: int, how: str = "auto") -> jax.Array:
    """Convolves (C, H, W, B) with an odd square (k, k, C, O) kernel, padding by k // 2."""
    if _is_native(how):
        margin = (len(kernel) // 2,) * 2
        return lax.conv_general_dilated(
            compute.operand(x),
            compute.operand(kernel),
            (stride,) * 2,
            (margin,) * 2,
            dimension_numbers=("CHWN", "HWIO", "CHWN"),
        ).astype(x.dtype)
    if _is_for_accelerator(how):
        return _as_one_product(x, kernel, stride)
    if (stride, len(kernel), *x.shape[1:3]) == (1, 3, 2, 2):
        return winograd.two_by_two(x, kernel)
    if _is_direct(x, kernel, how):
        return direct.convolve(x, kernel, stride)
    if stride == 1 and len(x) >= kernel.shape[-1] and min(x.shape[1:3]) > 2:
        return _by_rows(x, kernel)
    return _multiply_slices(*_shifted(x, kernel, stride))


def convolve_and_pool(x: jax.Array, kernel: jax.Array, how: str = "auto") -> jax.Array:
    """A convolution at stride 1, then 2×2 max-pooling.

    With patches, Winograd's F(2, 3) gives two rows of outputs from four products in place of six,
    and those are the two rows that pooling compares.
    """
    is_plain = _is_native(how) or _is_for_accelerator(how)
    if is_plain or len(kernel) != 3 or _is_direct(x, kernel, how):
        return max_pool(convolve(x, kernel, 1, how), 2)
    height, width = (size // 2 * 2 for size in x.shape[1:3])
    padded = _pad(x, 1, 1)
    a, b, c, d = (lax.slice_in_dim(padded, i, i + height - 1, 2, 1) for i in range(4))
    top, middle, bottom = kernel
    factors = (top, (top + middle + bottom) / 2, (top - middle + bottom) / 2, bottom)
    upper, shared, opposed, lower = (
        _multiply_slices([rows[:, :, j : j + width] for j in range(3)], factor)
        for rows, factor in zip((a - c, b + c, c - b, b - d), factors, strict=True)
    )
    pairs = shared + _larger(upper + opposed, -opposed - lower)
    pairs = pairs.reshape(len(pairs), height // 2, width // 2, 2, -1)
    return apart(lambda pairs: _larger(pairs[:, :, :, 0], pairs[:, :, :, 1]), pairs)


def _larger(a: jax.Array, b: jax.Array) -> jax.Array:
    # The gradient of `maximum` is dearer, because it shares ties.
    return jnp.where(a < b, b, a)


class Conv(nn.Module):
    """Has the parameters of `nn.Conv`, whichever way it is computed."""

    features: int
    size: int = 3
    stride: int = 1
    use_bias: bool = True
    how: str = "auto"
    kernel_init: nn.initializers.Initializer = nn.linear.default_kernel_init
    pool: bool = False  # at stride 1, 2×2 max-pooling; done here since it commutes with the bias
    relu: bool = False  # done here since `direct` applies it, and the bias, as it writes a sum

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        kernel = self.param(
            "kernel", self.kernel_init, (self.size, self.size, len(x), self.features)
        )
        zeros = nn.initializers.zeros
        bias = self.param("bias", zeros, (self.features,)) if self.use_bias else None
        if self.pool:
            x = convolve_and_pool(x, kernel, self.how)
        elif self.relu and bias is not None and _is_direct(x, kernel, self.how):
            return direct.rectified(x, kernel, bias, self.stride)
        else:
            x = convolve(x, kernel, self.stride, self.how)
        x = x if bias is None else x + bias[:, None, None, None]
        return nn.relu(x) if self.relu else x


class Readout(nn.Module):
    """A dense layer from (features, batch), or `by_rows` (batch, features), to (batch, outputs)."""

    features: int
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array, by_rows: bool = False) -> jax.Array:
        shape = x.shape[1 if by_rows else 0], self.features
        kernel = self.param("kernel", nn.linear.default_kernel_init, shape)
        x = project_rows(kernel, x) if by_rows else lax.optimization_barrier(project(kernel, x)).T
        if self.use_bias:
            x += self.param("bias", nn.initializers.zeros, (self.features,))
        return x


def batch_last(images: jax.Array) -> jax.Array:
    return images.transpose(3, 1, 2, 0)
