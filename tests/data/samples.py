"""Small data sets, written the way people store them."""

import gzip
import io
import struct
import zipfile

import numpy as np
from PIL import Image

IDX_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
# These sizes take 4 + 1 + 2 = 7 photographs of each group.
FEW = {"photo_train": 8, "photo_val": 4, "photo_test": 8, "photo_size": 16}


def isolate(monkeypatch, tmp_path):
    """Hides the data that this machine may hold."""
    monkeypatch.delenv("SBIAS_DATA_DIR", raising=False)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "usual"))


def digits(seed=0, train=300, test=200, shape=(10, 14)):
    rng = np.random.default_rng(seed)
    return [
        array
        for count in (train, test)
        for array in (
            rng.integers(256, size=(count, *shape), dtype=np.uint8),
            rng.permutation(np.arange(count) % 10).astype(np.uint8),
        )
    ]


def arrays_of(loaded):
    return [loaded.train_images, loaded.train_labels, loaded.test_images, loaded.test_labels]


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return str(folder)


def idx_files(arrays, rename=str, pack=False):
    return {
        rename(name): gzip.compress(idx(array)) if pack else idx(array)
        for name, array in zip(IDX_NAMES, arrays, strict=True)
    }


def npz(arrays):
    content = io.BytesIO()
    np.savez(content, **dict(zip(("x_train", "y_train", "x_test", "y_test"), arrays, strict=True)))
    return content.getvalue()


def picture(seed, green_rows):
    """64×64 noise: green in its first rows, brown below."""
    noise = np.random.default_rng(seed).uniform(0.5, 1, (16, 16, 1)).repeat(4, 0).repeat(4, 1)
    colour = np.where(np.arange(64)[:, None, None] < green_rows, (100, 200, 30), (200, 120, 80))
    return Image.fromarray((noise * colour).astype(np.uint8))


def encoded(image, form="JPEG", **options):
    content = io.BytesIO()
    image.save(content, form, **options)
    return content.getvalue()


def pets(count=20):
    """Microsoft's layout. A photograph's number says how green it is."""
    return {
        f"PetImages/{animal}/{n}.jpg": encoded(picture([label, n], 3 * n), quality=95)
        for label, animal in enumerate(("Cat", "Dog"))
        for n in range(count)
    }


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()
