"""Finds photographs of cats and dogs in a zip, a folder or a TFDS folder."""

import contextlib
import dataclasses
import os
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from sbias.data import folders, prepared
from sbias.errors import UserError

CLASSES = ("cat", "dog")
_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff")
_KAGGLE_NAME = re.compile(r"(cat|dog)[._ -]?\d+.*")
_CLASS_FOLDER = re.compile(r"(cat|dog)s?")

# Position -> (label, the file's bytes). The bytes are empty where they cannot be read.
Read = Callable[[int], tuple[int, bytes]]


@dataclasses.dataclass(frozen=True)
class PhotoFiles:
    form: str
    # `with files.open() as (count, read):`
    open: Callable[[], contextlib.AbstractContextManager[tuple[int, Read]]]


def find(path: Path, depth: int = 4) -> PhotoFiles | None:
    """Prefers a TFDS folder, then loose files at most `depth` folders down, then a zip."""
    if os.path.isfile(path):
        return _in_zip(path) if path.suffix.lower() == ".zip" or zipfile.is_zipfile(path) else None
    if made := folders.prepared_folder(path, folders.PREPARED_PHOTOGRAPHS):
        return PhotoFiles("TFDS folder", partial(_open_prepared, made))
    listing = list(folders.walk(path, depth))
    names = [f"{folder.relative_to(path)}/{name}" for folder, files in listing for name in files]
    if members := _labelled(names):
        return PhotoFiles("folder", partial(_open_folder, path, members))
    for folder, files in listing:
        for name in files:
            if name.lower().endswith(".zip") and len(folder.relative_to(path).parts) <= 1:
                # A broken zip of something else is none of our business.
                ours = re.search(r"cat.*dog|dog.*cat|pet", name.lower())
                if (ours or zipfile.is_zipfile(folder / name)) and (
                    found := _in_zip(folder / name)
                ):
                    return found
    return None


def _labelled(names: Sequence[str]) -> list[tuple[str, int]]:
    members = [(name, label) for name in sorted(names) if (label := _label(name)) is not None]
    # Beside Microsoft's folder, other folders called cat or dog belong to other data sets.
    return [member for member in members if "petimages" in member[0].lower()] or members


def _label(name: str) -> int | None:
    parts = [part for part in re.split(r"[/\\]", name.lower()) if part != "."]
    if not name.lower().endswith(_SUFFIXES) or any(map(folders.is_clutter, parts)):
        return None
    in_class_folder = _CLASS_FOLDER.fullmatch(parts[-2]) if len(parts) > 1 else None
    match = in_class_folder or _KAGGLE_NAME.fullmatch(parts[-1])
    return CLASSES.index(match[1]) if match else None


def _in_zip(path: Path) -> PhotoFiles | None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = _labelled(archive.namelist())
    except (zipfile.BadZipFile, OSError) as error:
        raise UserError(
            f"{path} is truncated or is not a zip archive ({error}). Download or copy it again."
        ) from None
    return PhotoFiles("zip archive", partial(_open_zip, path, members)) if members else None


def _reader(members: list[tuple[str, int]], content: Callable[[str], bytes]) -> Read:
    def read(position: int) -> tuple[int, bytes]:
        name, label = members[position]
        try:
            return label, content(name)
        except Exception:  # each decompressor has errors of its own
            return label, b""

    return read


@contextlib.contextmanager
def _open_zip(path: Path, members: list[tuple[str, int]]) -> Iterator[tuple[int, Read]]:
    with zipfile.ZipFile(path) as archive:
        yield len(members), _reader(members, archive.read)


@contextlib.contextmanager
def _open_folder(path: Path, members: list[tuple[str, int]]) -> Iterator[tuple[int, Read]]:
    yield len(members), _reader(members, lambda name: (path / name).read_bytes())


@contextlib.contextmanager
def _open_prepared(folder: Path) -> Iterator[tuple[int, Read]]:
    with prepared.records(folder, "train") as source:

        def read(position: int) -> tuple[int, bytes]:
            example = source[position]
            return int(example["label"]), bytes(example["file"])

        yield len(source), read
