import gzip

import numpy as np
import pytest

from sbias.data import mnist
from sbias.errors import UserError
from tests.data import samples
from tests.data.samples import idx, idx_files, write

ARRAYS = samples.digits()
PLAIN = idx_files(ARRAYS)
IMAGES, LABELS, TEST_IMAGES, _ = samples.IDX_NAMES
LAYOUTS = {
    "plain": PLAIN,
    "gzipped": idx_files(ARRAYS, "{}.gz".format, pack=True),
    "unpacked by a browser": idx_files(ARRAYS, "{}.gz".format),
    "downloaded twice": idx_files(ARRAYS, "{} (1).gz".format, pack=True),
    "upper case": idx_files(ARRAYS, str.upper),
    "torchvision": idx_files(ARRAYS, "MNIST/raw/{}".format),
    "kaggle": idx_files(ARRAYS, lambda name: name.replace("-idx", ".idx")),
    "emnist": idx_files(ARRAYS, lambda name: "emnist-digits-" + name.replace("t10k", "test")),
    "keras": {"datasets/mnist.npz": samples.npz(ARRAYS)},
    "wide integers": {"mnist.npz": samples.npz([a.astype(np.int64) for a in ARRAYS])},
    "macos": {**PLAIN, **{f"._{name}": b"resource fork" for name in PLAIN}},
    "beside fashion": {
        **idx_files(samples.digits(seed=1), "FashionMNIST/raw/{}".format),
        **idx_files(ARRAYS, "MNIST/raw/{}".format),
    },
}


def assert_holds(digits, arrays):
    for found, expected in zip(samples.arrays_of(digits), arrays, strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_arrays(tmp_path, layout):
    digits = mnist.load_mnist(write(tmp_path, LAYOUTS[layout]))
    assert_holds(digits, ARRAYS)
    assert digits.train_images.dtype == np.uint8
    assert not digits.is_mnist and not digits.is_extract
    assert "MNIST" not in digits.source and str(tmp_path) not in digits.source


def test_the_extract_is_small_complete_and_canonical():
    digits = mnist.load_mnist("")
    assert digits.is_extract and digits.is_mnist
    assert mnist.EXTRACT.stat().st_size <= 4_000_000
    train, test = np.full(10, 1000), np.full(10, 200)
    train[[2, 6]], test[[2, 6]] = (5958, 5918), (1032, 958)
    np.testing.assert_array_equal(np.bincount(digits.train_labels), train)
    np.testing.assert_array_equal(np.bincount(digits.test_labels), test)
    assert digits.train_labels[:8].tolist() == [5, 0, 4, 1, 9, 2, 1, 3]
    assert digits.test_labels[:8].tolist() == [7, 2, 1, 0, 4, 1, 4, 9]


def test_mnist_is_recognised_by_content(tmp_path):
    arrays = [array.astype(np.uint8) for array in samples.arrays_of(mnist.load_mnist(""))]
    assert mnist.load_mnist(write(tmp_path, idx_files(arrays))).is_extract
    arrays[0][-1, 0, 0] += 1
    assert not mnist.load_mnist(write(tmp_path, idx_files(arrays))).is_mnist


def test_the_argument_beats_the_environment_which_beats_the_usual_folder(tmp_path, monkeypatch):
    sets = {name: samples.digits(seed) for seed, name in enumerate(("usual", "env", "given"))}
    for name, arrays in sets.items():
        write(tmp_path / name, idx_files(arrays))
    assert_holds(mnist.load_mnist(""), sets["usual"])
    monkeypatch.setenv("SBIAS_DATA_DIR", str(tmp_path / "env"))
    assert_holds(mnist.load_mnist(""), sets["env"])
    monkeypatch.setenv("HOME", str(tmp_path))
    assert_holds(mnist.load_mnist("~/given"), sets["given"])


def test_other_data_in_the_usual_folder_is_left_alone(tmp_path):
    write(tmp_path / "usual", idx_files(ARRAYS, "fashion/{}".format))
    assert mnist.load_mnist("").is_extract


def test_a_named_folder_without_data_is_an_error(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="does not exist"):
        mnist.load_mnist(str(tmp_path / "typo"))
    monkeypatch.setenv("SBIAS_DATA_DIR", str(tmp_path))
    with pytest.raises(UserError, match="holds no data"):
        mnist.load_mnist("")
    write(tmp_path, {"mnist/3.0.1/mnist-train.tfrecord-00000-of-00001": b""})
    with pytest.raises(UserError, match="TFRecord"):
        mnist.load_mnist("")


def test_of_several_data_sets_a_file_chooses_one(tmp_path):
    other = samples.digits(seed=1)
    write(tmp_path, {**idx_files(ARRAYS, "a-{}".format), **idx_files(other, "b-{}".format)})
    with pytest.raises(UserError, match="several data sets"):
        mnist.load_mnist(str(tmp_path))
    assert_holds(mnist.load_mnist(str(tmp_path / f"b-{IMAGES}")), other)


BROKEN = {
    "cut": ({**PLAIN, IMAGES: PLAIN[IMAGES][:-1]}, "truncated"),
    "cut gzip": ({**PLAIN, IMAGES: gzip.compress(PLAIN[IMAGES])[:500]}, "truncated"),
    "empty": ({**PLAIN, IMAGES: b""}, "truncated"),
    "too long": ({**PLAIN, IMAGES: PLAIN[IMAGES] + b"\n"}, "damaged"),
    "error page": ({**PLAIN, IMAGES: b"<html>403 Forbidden</html>"}, "not an IDX file"),
    "labels as images": ({**PLAIN, IMAGES: PLAIN[LABELS]}, "not an IDX file"),
    "missing": ({n: c for n, c in PLAIN.items() if n != LABELS}, f"lacks {LABELS}"),
    "other labels": ({**PLAIN, LABELS: idx(ARRAYS[3])}, "300 training images but 200 labels"),
    "other size": ({**PLAIN, TEST_IMAGES: idx(ARRAYS[2][:, :5])}, "test images of shape"),
    "cut npz": ({"mnist.npz": samples.npz(ARRAYS)[:-100]}, "truncated"),
    "other npz": ({"mnist.npz": samples.zipped({"x.npy": b""})}, "x_train"),
    "floats": ({"mnist.npz": samples.npz([ARRAYS[0] / 255, *ARRAYS[1:]])}, "uint8"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_file_is_named(tmp_path, case):
    files, message = BROKEN[case]
    with pytest.raises(UserError, match=message) as error:
        mnist.load_mnist(write(tmp_path, files))
    assert str(tmp_path) in str(error.value)
