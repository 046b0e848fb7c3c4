"""The file formats of MNIST-like data: IDX and Keras's npz."""

import gzip
import io
import math
import re
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sbias.errors import UserError, require


class Arrays(NamedTuple):
    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray


IDX_NAMES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)
_NPZ_KEYS = ("x_train", "y_train", "x_test", "y_test")
# Also Kaggle's `images.idx3-ubyte`, EMNIST's prefixes and a browser's ` (1)`.
_IDX_NAME = re.compile(
    r"(?P<prefix>.*?)(?P<split>train|t10k|test)[-_.](?P<kind>images|labels)[-_.]idx[13][-_.]ubyte"
    r"( ?\(\d+\))?(\.gz)?",
    re.IGNORECASE,
)
_AGAIN = "Download or copy it again."


def idx_sets(folder: Path, names: Iterable[str]) -> dict[str, dict[str, Path]]:
    """The IDX files among `names`, by the prefix of their data set and their canonical name."""
    sets: dict[str, dict[str, Path]] = {}
    for name in sorted(names, key=len):
        if match := _IDX_NAME.fullmatch(name):
            role = 2 * (match["split"].lower() != "train") + (match["kind"].lower() == "labels")
            sets.setdefault(match["prefix"], {}).setdefault(IDX_NAMES[role], folder / name)
    return sets


def read_idx_set(files: dict[str, Path]) -> Arrays:
    folder = next(iter(files.values())).parent
    missing = [name for name in IDX_NAMES if name not in files]
    require(
        not missing,
        f"{folder} lacks {', '.join(missing)}. Put all four IDX files there, gzipped or not.",
    )
    arrays = (_read_idx(files[name], 3 if "images" in name else 1) for name in IDX_NAMES)
    return checked(Arrays(*arrays), folder)


def _read_idx(path: Path, rank: int) -> np.ndarray:
    try:
        content = path.read_bytes()
        # Browsers unpack a file and keep its name, or pack it twice: trust the content.
        while content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{path} is truncated or damaged ({error}). {_AGAIN}") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read ({error.strerror}). {_AGAIN}") from None
    start = 4 + 4 * rank
    require(len(content) >= start, f"{path} is truncated: it has {len(content)} bytes. {_AGAIN}")
    require(
        content[:4] == bytes([0, 0, 8, rank]),
        f"{path} is not an IDX file of 8-bit {'images' if rank == 3 else 'labels'}: "
        f"it starts with {content[:16]!r}. {_AGAIN}",
    )
    shape = np.frombuffer(content, ">u4", rank, offset=4).tolist()
    found, promised = len(content) - start, math.prod(shape)
    require(
        found == promised,
        f"{path} is {'truncated' if found < promised else 'damaged'}: its header promises "
        f"{promised:,} bytes of data, and it has {found:,}. {_AGAIN}",
    )
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape)


def read_npz(path: Path) -> Arrays:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            arrays = [
                np.lib.format.read_array(io.BytesIO(archive.read(f"{key}.npy")))
                for key in _NPZ_KEYS
                if f"{key}.npy" in names
            ]
    except Exception as error:  # each decompressor has errors of its own
        raise UserError(f"{path} is truncated or is not an npz file ({error}). {_AGAIN}") from None
    require(
        len(arrays) == len(_NPZ_KEYS),
        f"{path} does not hold the arrays {', '.join(_NPZ_KEYS)}. Use Keras's mnist.npz.",
    )
    return checked(Arrays(*arrays), path)


def npz_bytes(arrays: Arrays, compression: int) -> bytes:
    """Keras's layout without timestamps, so that equal arrays give equal bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for key, array in zip(_NPZ_KEYS, arrays, strict=True):
            member, info = io.BytesIO(), zipfile.ZipInfo(f"{key}.npy")
            info.create_system = 3  # Unix, on any machine
            np.save(member, np.ascontiguousarray(array, np.uint8))
            archive.writestr(info, member.getvalue(), compression)
    return content.getvalue()


def checked(arrays: Arrays, origin: Path) -> Arrays:
    """uint8 images (N, H, W) and int32 labels (N,) that belong together."""
    result: list[np.ndarray] = []
    for split, images, labels in (("training", *arrays[:2]), ("test", *arrays[2:])):
        if images.ndim == 4 and images.shape[-1] == 1:
            images = images[..., 0]
        if labels.ndim == 2 and labels.shape[-1] == 1:
            labels = labels[:, 0]
        require(
            images.ndim == 3 and images.size and _are_bytes(images),
            f"The {split} images in {origin} are {images.dtype} of shape {images.shape}. "
            "Save them as uint8 grey levels of shape (count, height, width).",
        )
        require(
            labels.ndim == 1 and _are_bytes(labels),
            f"The {split} labels in {origin} are {labels.dtype} of shape {labels.shape}. "
            "Save them as one integer from 0 to 255 per image.",
        )
        require(
            len(images) == len(labels),
            f"{origin} has {len(images):,} {split} images but {len(labels):,} labels. "
            "Use files of one data set.",
        )
        result += [images.astype(np.uint8, copy=False), labels.astype(np.int32)]
    require(
        result[0].shape[1:] == result[2].shape[1:],
        f"{origin} has training images of shape {result[0].shape[1:]} but test images of shape "
        f"{result[2].shape[1:]}. Use files of one data set.",
    )
    return Arrays(*result)


def _are_bytes(array: np.ndarray) -> bool:
    if array.dtype == np.uint8:
        return True
    return array.dtype.kind in "iu" and bool(((array >= 0) & (array <= 255)).all())
