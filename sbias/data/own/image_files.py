"""Finds the image files that a table names, on whatever system the table was written."""

import functools
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from sbias.data import folders
from sbias.errors import UserError, require

_JPEG, _NETPBM = (".jpg", ".jpeg", ".jfif"), (".pgm", ".ppm")
SUFFIXES = (*_JPEG, ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", *_NETPBM)
_ABSOLUTE = re.compile(r"[a-zA-Z]:|[/\\]")
_PROBES = 20  # names that are tried to find the folder that all names start from


def locate(
    names: Sequence[str], beside: Path, image_dir: str, place: Callable[[int], str]
) -> list[Path]:
    """Each name's file. Names start from `image_dir`, else from `beside` or a folder below it."""
    finder = _Finder()
    if "" in names:
        raise UserError(
            f"There is no file name in {place(names.index(''))}. Add one, or remove the row."
        )
    if image_dir:
        root = Path(image_dir).expanduser()
        folders.require_readable(root, "data.image_dir")
    else:
        root = _root(finder, names[:: -(-len(names) // _PROBES)], beside)
    files = [finder.find(root, name) for name in names]
    if missing := [entry for entry, file in enumerate(files) if file is None]:
        raise UserError(
            f"The image {names[missing[0]]!r} of {place(missing[0])} is not in {root}; "
            f"{len(missing):,} of {len(names):,} images are missing. Correct the table, or name "
            "the images' folder with --config.data.image_dir."
        )
    return [file for file in files if file]


def _root(finder: "_Finder", probes: Sequence[str], beside: Path) -> Path:
    if any(finder.find(beside, name) for name in probes):
        return beside
    hits = {
        folder: sum(bool(finder.find(folder, name)) for name in probes)
        for folder, _ in folders.walk(beside, 2)
    }
    most = max([1, *hits.values()])
    best = [folder for folder, count in hits.items() if count == most]
    require(
        len(best) <= 1,
        f"The images could be those in {' or in '.join(map(str, best[:3]))}. "
        "Choose with --config.data.image_dir.",
    )
    return best[0] if best else beside


class _Finder:
    def __init__(self) -> None:
        self._entries = functools.cache(_entries)

    def find(self, root: Path, name: str) -> Path | None:
        name = name.strip()
        parts = [part for part in re.split(r"[/\\]", name) if part not in ("", ".")]
        if not _ABSOLUTE.match(name):
            return self._below(root, parts)
        if os.path.isfile(name):
            return Path(os.path.normpath(name))
        # A path from another machine: the longest end of it that is here.
        ends = (self._below(root, parts[start:]) for start in range(len(parts)))
        return next(filter(None, ends), None)

    def _below(self, root: Path, parts: Sequence[str]) -> Path | None:
        path = os.path.join(root, *parts)
        if not os.path.isfile(path):
            path = str(root)
            for part in parts:
                path = os.path.join(path, self._entries(path).get(_folded(part), part))
        return Path(os.path.abspath(path)) if os.path.isfile(path) else None


def _entries(folder: str) -> dict[str, str]:
    """A folder's names as Windows and macOS match them, apart from those that then clash."""
    entries: dict[str, list[str]] = {}
    for name in os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else ():
        entries.setdefault(_folded(name), []).append(name)
    return {key: names[0] for key, names in entries.items() if len(names) == 1}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
