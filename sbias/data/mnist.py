"""Finds and loads MNIST, or any data set in its formats."""

import dataclasses
import os
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from sbias.data import digit_files, folders, photo_files, prepared
from sbias.data.digest import digest
from sbias.data.digit_files import Arrays
from sbias.errors import UserError, require

EXTRACT = Path(__file__).parent / "assets" / "mnist_extract.npz"
PAIR = (2, 6)  # the digits of the two-digit studies, which the extract holds in full
EXTRACT_TRAIN, EXTRACT_TEST = 1000, 200  # images of each other digit
_FULL_DIGEST = "25c98f992c005963b7428e1f38418b233c9b286cc403519287eb8063f0bcfe07"
_EXTRACT_DIGEST = "ef49a00eb1d68c8bd4b8d8a288a669cd7e78199c9119dea1c6d90a5ecb4954de"


@dataclasses.dataclass(frozen=True, eq=False)
class Digits:
    """uint8 images (N, H, W) and int32 labels (N,), in the order of their files."""

    train_images: np.ndarray
    train_labels: np.ndarray
    test_images: np.ndarray
    test_labels: np.ndarray
    source: str
    is_extract: bool = False
    is_mnist: bool = True  # false for other data in the same formats, such as Fashion-MNIST


def load_mnist(directory: str = "", beside_photos: bool = False) -> Digits:
    """Reads `directory`, else $SBIAS_DATA_DIR, else TFDS's usual folder.

    The extract stands in when no folder was named. With `beside_photos`, the study also reads
    photographs from the folder, which may then hold nothing else.
    """
    folder, named = folders.data_folder(directory)
    if named:
        folders.require_readable(folder, "data.dir or $SBIAS_DATA_DIR")
    if found := _find(folder, named):
        form, read = found
        return _identified(read(), form)
    if named and photo_files.find(folder) is None:
        raise nothing_usable(folder)
    require(
        beside_photos or not named,
        f"{folder} holds photographs but no digits. Run `python -m sbias.prepare mnist "
        f"--data_dir={folder}`, or name no folder to use the MNIST extract that ships with sbias.",
    )
    return _identified(digit_files.read_npz(EXTRACT), "npz file")


def has_digits(folder: Path) -> bool:
    return _find(folder, named=True) is not None


def nothing_usable(folder: Path) -> UserError:
    records = any(folder.glob("mnist/*/*.tfrecord*")) or any(folder.glob("*.tfrecord*"))
    return UserError(
        f"{folder} holds no data that sbias reads: no IDX files, mnist.npz, folder made by "
        "sbias.prepare, or photographs of cats and dogs."
        + (" Its TFRecord files need TensorFlow." if records else "")
        + f"\nRun `python -m sbias.prepare mnist --data_dir={folder}`, or leave data.dir and "
        "$SBIAS_DATA_DIR unset to use the MNIST extract that ships with sbias."
    )


def extract_bytes(digits: Digits) -> bytes:
    """The extract's file, made from full MNIST."""
    require(
        digits.is_mnist and not digits.is_extract,
        f"The extract is made from full MNIST, and this is {digits.source}. "
        "Pass --data_dir with the canonical files.",
    )
    train = first_of_each(digits.train_labels, EXTRACT_TRAIN) | np.isin(digits.train_labels, PAIR)
    test = first_of_each(digits.test_labels, EXTRACT_TEST) | np.isin(digits.test_labels, PAIR)
    arrays = Arrays(
        digits.train_images[train],
        digits.train_labels[train],
        digits.test_images[test],
        digits.test_labels[test],
    )
    return digit_files.npz_bytes(arrays, zipfile.ZIP_DEFLATED)


def first_of_each(labels: np.ndarray, count: int) -> np.ndarray:
    """A mask of the first `count` examples of every label."""
    keep = np.zeros(len(labels), bool)
    for label in np.unique(labels):
        keep[np.flatnonzero(labels == label)[:count]] = True
    return keep


def _identified(arrays: Arrays, form: str) -> Digits:
    content = digest(*arrays)
    if content == _FULL_DIGEST:
        return Digits(*arrays, source=f"full MNIST ({form})")
    if content == _EXTRACT_DIGEST:
        return Digits(*arrays, source="the MNIST extract that ships with sbias", is_extract=True)
    count, height, width = arrays.train_images.shape
    source = f"{count:,} training and {len(arrays.test_images):,} test images of {height}×{width}"
    return Digits(*arrays, source=f"{source} ({form})", is_mnist=False)


_Found = tuple[str, Callable[[], Arrays]]  # a format's name, and how to read it


def _find(root: Path, named: bool) -> _Found | None:
    """The shallowest data set wins; below `root`, one in a folder called MNIST beats the others."""
    if os.path.isfile(root):
        if root.suffix.lower() == ".npz":
            return "npz file", partial(digit_files.read_npz, root)
        for prefix in digit_files.idx_sets(root.parent, [root.name]):
            files = digit_files.idx_sets(root.parent, os.listdir(root.parent))[prefix]
            return "IDX files", partial(digit_files.read_idx_set, files)
        return None
    ranked: dict[tuple[int, int], dict[Path, _Found]] = {}
    if made := folders.prepared_folder(root, folders.PREPARED_MNIST):
        ranked[1, 0] = {made: ("TFDS folder", partial(prepared.read_digits, made))}
    for folder, names in folders.walk(root, depth=3 if named else 2):
        parts = [part.lower() for part in folder.relative_to(root).parts]
        rank = 0 if not parts else 1 if "mnist" in parts else 2
        # In a folder that nobody named, other projects' data sets are not ours to pick up.
        if (named or rank < 2) and (found := _in_folder(folder, names)):
            ranked.setdefault((rank, len(parts)), {}).update(found)
    if not ranked:
        return None
    best = ranked[min(ranked)]
    require(
        len(best) == 1,
        f"{root} holds several data sets: {', '.join(map(str, best))}. "
        "Set data.dir to one of these files.",
    )
    return next(iter(best.values()))


def _in_folder(folder: Path, names: list[str]) -> dict[Path, _Found]:
    sets = digit_files.idx_sets(folder, names)
    complete = {prefix: files for prefix, files in sets.items() if len(files) == 4}
    npz = [folder / name for name in names if name.lower() == "mnist.npz"]
    if npz and not complete:
        return {npz[0]: ("npz file", partial(digit_files.read_npz, npz[0]))}
    return {
        min(files.values()): ("IDX files", partial(digit_files.read_idx_set, files))
        for files in (complete or sets).values()
    }
