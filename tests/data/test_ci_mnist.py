import jax
import numpy as np
import pytest
from PIL import Image
from scipy import stats

from sbias.data.ci_mnist import ci_mnist
from sbias.data.mnist import EXTRACT, Digits, load_mnist
from sbias.errors import UserError


@pytest.fixture(scope="module")
def digits():
    rng = np.random.default_rng(0)
    images = rng.integers(0, 256, (8200, 28, 28), np.uint8)
    labels = rng.integers(0, 10, 8200, np.int32)
    return Digits(images[:7200], labels[:7200], images[7200:], labels[7200:], "noise")


@pytest.fixture(scope="module")
def source(digits):
    return ci_mnist(digits)


def draw(source, data, examples):
    return np.asarray(jax.jit(type(data).images)(data, source.pool, examples))


def assert_ratios(data, split, blue, left):
    on_left = data.look["box_is_left"][split.row]
    for label, p_blue, p_left in zip((1, 0), blue, left, strict=True):
        members = split.label == label
        assert abs(split.attribute[members].sum() - p_blue * members.sum()) <= 1
        for colour in (0, 1):
            boxes = on_left[members & (split.attribute == colour)]
            assert abs(boxes.sum() - p_left * len(boxes)) <= 1


@pytest.mark.parametrize(
    ("blue", "left"),
    [((0.9, 0.1), (0.5, 0.5)), ((0.01, 0.99), (0.8, 0.3)), ((1.0, 0.0), (0.0, 1.0))],
)
def test_ratios_are_exact_and_the_box_is_independent_of_the_colour(source, blue, left):
    data = source.dataset(3, blue=blue, left=left)
    assert_ratios(data, data.train, blue, left)
    for split in (data.val, data.test):
        assert_ratios(data, split, (0.5, 0.5), (0.5, 0.5))
    biased = source.dataset(3, blue=blue, left=left, in_distribution=True)
    for split in (biased.val, biased.test):
        assert_ratios(biased, split, blue, left)


def test_splits_are_disjoint_and_their_digits_depend_on_the_seed_alone(digits, source):
    data, biased = source.dataset(0), source.dataset(0, blue=(0.3, 0.6), in_distribution=True)
    assert (data.train.size, data.val.size, biased.val.size) == (6000, 1000, 1200)
    assert sorted([*biased.train.row, *biased.val.row]) == list(range(7200))
    assert sorted(data.test.row) == list(range(7200, 8200))
    np.testing.assert_array_equal(data.train.row, biased.train.row)
    np.testing.assert_array_equal(data.val.row, biased.val.row[:1000])
    np.testing.assert_array_equal(data.train.label, digits.train_labels[data.train.row] % 2 == 0)
    assert set(source.dataset(1).val.row) != set(data.val.row)
    capped = ci_mnist(digits, max_train=50).dataset(0)
    assert capped.train.size == 50
    np.testing.assert_array_equal(capped.val, data.val)


def test_an_image_is_a_white_digit_on_its_colour_with_a_grey_box(digits, source):
    data = source.dataset(0)
    examples = data.train.take(slice(16))
    for image, row, blue in zip(draw(source, data, examples), *examples[::2], strict=True):
        digit = Image.fromarray(digits.train_images[row].astype(np.float32))
        grey = np.asarray(digit.resize((32, 32), Image.Resampling.BILINEAR))
        expected = np.where(grey[..., None] > 127.5, 0.95, [0.05, 0.05, 0.05])
        expected[..., 2 if blue else 0] = 0.95
        left = 6 if data.look["box_is_left"][row] else 22
        expected[:4, left : left + 4] = 0.5
        clear = abs(grey - 127.5) > 0.01
        np.testing.assert_allclose(image[clear], expected[clear], atol=0.050001)
        assert (image[:4, left : left + 4] == 0.5).all()


def test_shading_is_uniform_independent_and_fixed_by_seed_and_example(source):
    data = source.dataset(0)
    examples = data.train.take(slice(16))

    def shading(data, examples):
        images = draw(source, data, examples)[:, 4:]
        return (images - 0.9 * (images > 0.5)) * 10

    noise = shading(data, examples)
    assert stats.kstest(noise.ravel(), "uniform").pvalue > 1e-3
    others = [np.roll(noise, 1, axis) for axis in range(4)] + [shading(source.dataset(1), examples)]
    for other in others:
        assert abs(np.corrcoef(noise.ravel(), other.ravel())[0, 1]) < 0.02
    recoloured = examples._replace(attribute=1 - examples.attribute).take(slice(None, None, -1))
    np.testing.assert_allclose(shading(data, recoloured)[::-1], noise, atol=1e-5)


def test_the_extract_is_balanced_over_digits_and_says_that_it_is_small():
    source = ci_mnist(load_mnist(str(EXTRACT)))
    assert source.sizes == {"train": 8334, "val": 1000, "biased_val": 1666, "test": 2000}
    assert source.even.mean() == 0.5
    assert "a sixth the size" in source.source


@pytest.mark.parametrize("ratios", [(1.2, 0.1), (0.5,), (float("nan"), 0.5)])
def test_bad_ratios_are_refused(source, ratios):
    with pytest.raises(UserError, match=r"box on the left.*two numbers in \[0, 1\]"):
        source.dataset(0, left=ratios)
