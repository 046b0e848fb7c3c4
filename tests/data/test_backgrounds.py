import jax
import numpy as np
import pytest

from sbias.data import backgrounds
from sbias.data.dataset import Split


@pytest.mark.parametrize("alpha", [0.0, 0.01, 0.5, 1.0])
def test_render_follows_the_blend_in_numpy_and_under_jit(alpha):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(6, 8, 9, 1), dtype=np.uint8)
    pixels[:, 0], pixels[:, 1] = 0, 255
    pictures = rng.random((2, 8, 9, 3), np.float32)
    pictures[..., 0] = 1
    examples = Split(np.arange(6), np.zeros(6, np.int32), np.arange(6, dtype=np.int32) % 2)
    look = {"backgrounds": pictures, "alpha": np.float32(alpha)}
    digit = pixels / 255
    expected = (1 - alpha) * digit + alpha * (digit + (1 - digit) * pictures[examples.attribute])

    in_numpy = backgrounds.render(pixels, examples, look)
    assert isinstance(in_numpy, np.ndarray)
    traced = jax.jit(backgrounds.render)(pixels, examples, look)
    closed_over = jax.jit(lambda e: backgrounds.render(pixels, e, look))(examples)
    for images in (in_numpy, traced, closed_over):
        assert images.dtype == np.float32 and images.min() >= 0 and images.max() <= 1
        np.testing.assert_allclose(images, expected, atol=1e-6)


def test_the_default_colours_are_pure():
    pictures = backgrounds.colors((3, 4), ("red", "blue")).pictures
    np.testing.assert_array_equal(pictures[:, 2, 3], [[1, 0, 0], [0, 0, 1]])


@pytest.mark.parametrize("size", [3, 5, 9])
def test_symbols_differ_only_in_shape(size):
    plus, cross = backgrounds.symbols((28, 28), size, 0.5).pictures
    assert (plus != cross).any()
    for symbol in (plus, cross):
        assert symbol.sum() == symbol[:size, :size].sum() == 3 * 0.5 * (2 * size - 1)


@pytest.mark.parametrize("shape", [(28, 28), (10, 16), (7, 9)])
def test_textures_are_equally_bright(shape):
    first, second = backgrounds.textures(shape, 0.5).pictures
    assert (first != second).any()
    assert first.mean() == pytest.approx(second.mean(), rel=1e-5)
