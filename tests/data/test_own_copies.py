import io

import faiss
import numpy as np
import pytest
from PIL import Image, ImageEnhance
from sklearn.datasets import load_sample_images

from sbias.data import mnist
from sbias.data.own.images.copies import NEIGHBOURS, near_copies
from sbias.data.streamed import StreamedPool


def jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


ALTERATIONS = {
    "quality 30": lambda image: jpeg(image, 30),
    "quality 95": lambda image: jpeg(image, 95),
    "smaller": lambda image: image.resize((38, 38)),
    "larger": lambda image: image.resize((256, 256)),
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.15),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.8),
    "less contrast": lambda image: ImageEnhance.Contrast(image).enhance(0.8),
    **{way.name: lambda image, way=way: image.transpose(way) for way in Image.Transpose},
}


def altered_at_random(image, random):
    image = image.transpose(Image.Transpose(random.integers(7)))
    image = ImageEnhance.Brightness(image).enhance(random.uniform(0.8, 1.1))
    return jpeg(image.resize((int(random.integers(64, 200)),) * 2), int(random.integers(30, 96)))


def pool_of(images):
    return np.stack([image.resize((64, 64), Image.Resampling.BILINEAR) for image in images])


def rgb(grey):
    return np.rint(grey).clip(0, 255).astype(np.uint8)[..., None].repeat(3, -1)


def assert_distinct(pool):
    np.testing.assert_array_equal(near_copies(pool), np.arange(len(pool)))


@pytest.fixture(scope="module")
def photographs():
    """Tiles of two photographs, without those that are mostly sky."""
    tiles = [
        whole[top : top + 128, left : left + 128]
        for whole in load_sample_images().images
        for top in range(0, 299, 64)
        for left in range(0, 512, 64)
    ]
    return [Image.fromarray(tile) for tile in tiles if np.median(abs(np.diff(tile.mean(2)))) > 1]


@pytest.fixture(scope="module")
def digits():
    with np.load(mnist.EXTRACT) as arrays:
        return rgb(arrays["x_train"][:2000])


@pytest.mark.parametrize("name", ALTERATIONS)
def test_an_altered_copy_joins_its_original(photographs, name):
    ids = near_copies(pool_of(photographs + [ALTERATIONS[name](each) for each in photographs]))
    np.testing.assert_array_equal(ids, np.tile(np.arange(len(photographs)), 2))


@pytest.mark.parametrize("originals, copies", [(1, 1), (1, 50), (4, 50), (36, 3)])
def test_many_copies_with_several_alterations(photographs, originals, copies):
    random, of = np.random.default_rng(0), np.tile(np.arange(originals), copies)
    images = photographs[:originals] + [altered_at_random(photographs[i], random) for i in of]
    np.testing.assert_array_equal(near_copies(pool_of(images))[originals:], of)


@pytest.mark.parametrize("shape", [(4, 4), (8, 8), (16, 16), (4, 128), (50, 20), (128, 128)])
@pytest.mark.slow
def test_noisy_and_flipped_copies_of_any_shape(shape):
    random, of = np.random.default_rng(1), np.tile(np.arange(80), 4)
    pool = random.integers(20, 220, (80, *shape, 3))[of] + random.integers(-2, 3, (320, *shape, 3))
    pool[-80:] = pool[-80:, :, ::-1]
    np.testing.assert_array_equal(near_copies(pool.astype(np.uint8)), of)


def test_digits_join_their_copies_and_hardly_ever_each_other(digits):
    copies = np.stack([jpeg(Image.fromarray(digit), 75) for digit in digits[:100]])
    ids = near_copies(np.concatenate([digits, copies[:, :, ::-1]]))
    np.testing.assert_array_equal(ids[-100:], np.arange(100))
    assert len(set(ids)) >= 0.999 * len(digits)


@pytest.mark.parametrize("count", [30, 600])
@pytest.mark.parametrize("side", [8, 16, 64])
def test_a_shared_template_is_no_copy(count, side):
    grey, quarter = np.random.default_rng(2).normal(70, 3, (count, side, side)), side // 4
    grey[::2, quarter : 2 * quarter, quarter : 3 * quarter] += 70
    grey[::3, :quarter, -quarter:] += 25
    assert_distinct(rgb(grey))


def test_flat_colours_are_no_copies():
    colours = np.random.default_rng(3).integers(0, 256, (300, 1, 1, 3), np.uint8)
    assert_distinct(np.tile(colours, (1, 16, 16, 1)))
    assert_distinct(rgb(np.arange(10.0).reshape(10, 1, 1) * np.ones((16, 16))))


def test_one_shape_in_other_colours_is_no_copy(digits):
    assert_distinct(digits[0] * np.eye(3, dtype=np.uint8)[:, None, None])


def test_two_subjects_on_one_background_are_no_copies(photographs):
    pool = pool_of(photographs[:18] * 2)
    pool[:, 24:40, 24:40] = pool_of(photographs[:36])[::-1, ::4, ::4]
    assert_distinct(pool)


def test_a_slow_fade_does_not_chain_into_one_cluster(photographs):
    first, last = pool_of([photographs[5], photographs[-5]])
    share = np.linspace(0, 1, 400).reshape(-1, 1, 1, 1)
    ids = near_copies((share * first + (1 - share) * last).astype(np.uint8))
    assert 1 < np.bincount(ids).max() <= NEIGHBOURS


def test_neither_threads_nor_storage_change_the_result(digits, tmp_path):
    pool = np.concatenate([digits[:600], digits[:300, ::-1]])
    pool.tofile(tmp_path / "pool")
    rows = np.arange(len(pool), dtype=np.uint64)
    streamed = StreamedPool.of(tmp_path / "pool", pool.shape[1:], rows, rows)
    before, results = faiss.omp_get_max_threads(), []
    try:
        for threads, each in [(1, pool), (3, pool), (1, streamed)]:
            faiss.omp_set_num_threads(threads)
            results.append(near_copies(each))
            assert faiss.omp_get_max_threads() == threads
    finally:
        faiss.omp_set_num_threads(before)
    np.testing.assert_array_equal(results, [np.r_[:600, :300]] * 3)


@pytest.mark.parametrize("count", [0, 1])
def test_too_few_images_for_a_pair(count):
    assert_distinct(np.zeros((count, 8, 8, 3), np.uint8))
