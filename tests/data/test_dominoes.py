import numpy as np
import pytest
from PIL import Image

from sbias.data.dominoes import dominoes
from sbias.data.mnist import load_mnist
from sbias.errors import UserError


@pytest.fixture(scope="module")
def cifar(tmp_path_factory):
    """The same photographs in both layouts. A photograph's first value is its CIFAR label."""
    root, random = tmp_path_factory.mktemp("cifar"), np.random.default_rng(0)
    (root / "binary").mkdir()
    for split, file, count in (("train", "data_batch_1", 60), ("test", "test_batch", 150)):
        labels = np.resize(np.uint8([1, 9, 3]), count)
        photos = random.integers(256, size=(count, 32, 32, 3), dtype=np.uint8)
        photos[:, 0, 0, 0] = labels
        planes = photos.transpose(0, 3, 1, 2).reshape(count, -1)
        np.column_stack([labels, planes]).tofile(root / "binary" / f"{file}.bin")
        for index, (label, photo) in enumerate(zip(labels, photos, strict=True)):
            folder = root / "files" / split / {1: "automobile", 9: "truck", 3: "cat"}[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(photo).save(folder / f"{index:03}.png")
    return root


def test_both_layouts_give_the_same_dominoes(cifar):
    binary, files = (dominoes(load_mnist(), cifar / name) for name in ("binary", "files"))
    np.testing.assert_array_equal(binary.pool, files.pool)
    assert binary.sizes == files.sizes == {"train": 40, "val": 20, "test": 80}


def test_the_photograph_is_the_label_and_the_digit_agrees_as_asked(cifar):
    digits = load_mnist()
    found = dominoes(digits, cifar / "binary")
    data, biased = found.dataset(0, 0.9), found.dataset(0, 0.9, in_distribution=True)
    parts = (data.train, data.val, data.test, biased.val, biased.test)
    assert [(p.label == p.attribute).mean() for p in parts] == [0.9, 0.5, 0.5, 0.9, 0.9]
    assert len({row for part in parts[:3] for row in part.row}) == 140
    np.testing.assert_array_equal(data.test.row, biased.test.row)
    known = dict(zip(map(bytes, digits.test_images), digits.test_labels, strict=True))
    images = np.uint8(np.round(255 * data.images(found.pool, data.test)))
    assert images.shape == (80, 64, 32, 3)
    np.testing.assert_array_equal(images[:, 32, 0, 0], np.where(data.test.label, 9, 1))
    above = [known[image[2:30, 2:30, 1].tobytes()] for image in images]
    np.testing.assert_array_equal(above, data.test.attribute)


def test_a_truncated_file_is_named(tmp_path):
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(5000))
    with pytest.raises(UserError, match=r"train images of .* cannot be read"):
        dominoes(load_mnist(), tmp_path)
