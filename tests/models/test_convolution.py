import jax
import numpy as np
import pytest
from jax import lax

from sbias.host import compute
from sbias.models.kernels.convolution import convolve, convolve_and_pool
from sbias.models.kernels.pooling import max_pool


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def literal_convolution(x, kernel, stride):
    taps = len(kernel)
    padded = np.pad(x, [(0, 0), (taps // 2,) * 2, (taps // 2,) * 2, (0, 0)])
    outputs = [
        [
            np.einsum("chwb,hwco->ob", padded[:, i : i + taps, j : j + taps], kernel)
            for j in range(0, x.shape[2], stride)
        ]
        for i in range(0, x.shape[1], stride)
    ]
    return np.transpose(outputs, (2, 0, 1, 3))


def value_and_gradients(function, *arguments):
    @jax.jit
    def both(*arguments):
        value, pull_back = jax.vjp(function, *arguments)
        return value, *pull_back(normal(9, *value.shape))

    return both(*arguments)


@pytest.mark.parametrize(
    ("height", "width", "inputs", "outputs", "taps", "stride"),
    [
        (7, 6, 3, 4, 3, 2),
        (5, 4, 4, 4, 3, 1),  # by rows
        (5, 7, 2, 4, 3, 1),
        (2, 2, 3, 2, 3, 1),  # every output sees the whole map
        (1, 1, 3, 2, 3, 1),  # only the centre tap is live
        (2, 2, 3, 2, 3, 2),
        (4, 3, 3, 2, 1, 2),
        (6, 5, 1, 2, 5, 2),
    ],
)
def test_patches_equal_numpy_and_have_the_native_gradients(
    height, width, inputs, outputs, taps, stride
):
    x, kernel = normal(0, inputs, height, width, 2), normal(1, taps, taps, inputs, outputs)
    patches, native = (
        value_and_gradients(lambda x, k, how=how: convolve(x, k, stride, how), x, kernel)
        for how in ("patches", "native")
    )
    with compute.using("accelerator"), compute.convolving("product"):
        product = value_and_gradients(lambda x, k: convolve(x, k, stride), x, kernel)
    expected = literal_convolution(x, kernel, stride)
    np.testing.assert_allclose(patches[0], expected, atol=1e-5)
    for ours, theirs in zip(patches + product, native * 2, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(("height", "width"), [(4, 6), (5, 7), (2, 3)])
def test_the_pooled_convolution_equals_numpy_and_has_the_native_gradients(height, width):
    x, kernel = normal(0, 2, height, width, 3), normal(1, 3, 3, 2, 4)
    winograd, native = (
        value_and_gradients(lambda x, k, how=how: convolve_and_pool(x, k, how), x, kernel)
        for how in ("patches", "native")
    )
    whole = literal_convolution(x, kernel, 1)[:, : height // 2 * 2, : width // 2 * 2]
    expected = whole.reshape(4, height // 2, 2, width // 2, 2, 3).max((2, 4))
    np.testing.assert_allclose(winograd[0], expected, atol=1e-5)
    for ours, theirs in zip(winograd, native, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("window", [2, 3])
@pytest.mark.parametrize("shape", [(6, 4), (7, 5)])
def test_pooling_equals_reduce_window_even_with_ties(window, shape):
    x = normal(0, 3, *shape, 4).round()
    padding = ((0, 0), (window - 2,) * 2, (window - 2,) * 2, (0, 0))

    def reference(x):
        return lax.reduce_window(x, -np.inf, lax.max, (1, window, window, 1), (1, 2, 2, 1), padding)

    ours = value_and_gradients(lambda x: max_pool(x, window), x)
    for a, b in zip(ours, value_and_gradients(reference, x), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-6)
