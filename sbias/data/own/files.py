"""The one resolver: what lies in a folder, and which file each row of a table names."""

import collections
import contextlib
import dataclasses
import glob
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pandas as pd

from sbias.advice import choices, flags, some
from sbias.data import folders
from sbias.data.own.images.content import SUFFIXES
from sbias.data.own.options import Options
from sbias.data.own.table import Table
from sbias.data.own.values import mapped, split_in
from sbias.errors import UserError, first_line, require

# A table that names such a file may be older than the file's conversion.
_CONVERTED = (".heic", ".heif", ".avif", ".svg", ".dcm", ".jp2", ".jxl", ".raw", ".psd")
IMAGES = re.compile(r"(?i)(jpeg)?(images?|imgs?)")  # a folder that says what it holds
_SKIP = ("leave them out", flags(skip_missing="true"))
_MOST = 20  # namesakes that are told apart, which keeps the search linear
_ADDED = re.compile(r"^0+(?=\d+$)|^[0-9a-f]{8}-")  # zeros that a spreadsheet drops; an upload's id


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


@contextlib.contextmanager
def reading(path: Path, remedy: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # each parser and decompressor has errors of its own
        raise UserError(f"{path} cannot be read ({first_line(error)}). {remedy}") from None


def check_skipped(problem: str, options: Options) -> None:
    """Files that cannot be used are left out only on request."""
    require(options.skip_missing or options.legacy, problem + choices([_SKIP]))


def below(root: Path) -> tuple[list[str], list[str]]:
    """The files, and the closed folders and links that lead nowhere, as paths with slashes."""
    found, unreadable = [], []

    def visit(start: str, above: tuple[Path, ...]) -> None:
        if (folder := (root / start).resolve()) in above:  # a link back up
            return
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            unreadable.append(start)
            return
        for name in (start + name for name in names if not folders.is_clutter(name)):
            if os.path.isfile(path := f"{root}/{name}"):
                found.append(name)
            elif os.path.isdir(path):
                visit(f"{name}/", (*above, folder))
            else:
                unreadable.append(name)

    visit("", ())
    return found, unreadable


class Names:
    """Paths, looked up by a name that may lack their extension or their first folders.

    The name's own first folders are passed over too, for as long as no path has such a folder.
    """

    def __init__(self, paths: Iterable[str]):
        self._written = list(paths)
        self._paths = list(map(_parts, self._written))
        self._folders = {folder for parts in self._paths for folder in parts[:-1]}
        self._endings: dict[tuple[str, ...], list[int]] = collections.defaultdict(list)
        for index, (*above, name) in enumerate(self._paths):
            stem = name.rpartition(".")[0] if name.endswith(SUFFIXES + _CONVERTED) else name
            for each in {name, stem, _ADDED.sub("", stem)}:
                for depth in range(len(above) + 1):
                    self._endings[(*above[depth:], each)].append(index)

    def matches(self, name: str, split: int | None = None) -> list[int]:
        """The paths that share the longest end with the name. A split tells namesakes apart."""
        *above, own = _parts(name)
        stem = own.rpartition(".")[0] if own.endswith(_CONVERTED) else own
        forms = own, stem, _ADDED.sub("", own)
        end = tuple(form for form in forms if (form,) in self._endings)[:1]
        if not end:
            return []
        while above and (above[-1], *end) in self._endings:
            end = (above.pop(), *end)
        found = self._endings[end]
        # A folder that exists, and that the file is not in, names another file.
        if above and above[-1] in self._folders and above[-1] not in self._paths[found[0]]:
            return []
        if 1 < len(found) <= _MOST:
            found = [i for i in found if split is not None and self._split(i) == split] or found
            as_written = re.compile(rf"(^|/){re.escape(name)}(\.\w+)?$")  # 7.png before 007.png
            found = [i for i in found if IMAGES.fullmatch("".join(self._paths[i][-2:-1]))] or found
            found = [i for i in found if as_written.search(self._written[i])] or found
        return found

    def _split(self, index: int) -> int | None:
        splits = map(split_in, reversed(self._paths[index][:-1]))
        return next((split for split in splits if split is not None), None)


def _parts(name: str) -> tuple[str, ...]:
    """As Windows and macOS match them."""
    parts = re.split(r"[/\\]", unicodedata.normalize("NFC", name.strip()).casefold())
    return tuple(part for part in parts if part not in ("", ".", "..")) or ("",)


def resolved(
    table: Table, column: str, splits: pd.Series, options: Options
) -> tuple[Table, pd.Series]:
    """Each row's file, and the table ordered by those, so that its own order changes nothing."""
    names = table.column(column, "file_column")
    starts = pd.Series([str(table.folders[row]) for row in names.index], names.index, object)
    if options.image_dir:
        found = _located(names, splits, _roots(options.image_dir))
    else:
        parts = [_located(each, splits, [start]) for start, each in names.groupby(starts)]
        found = pd.concat(parts)[names.index]
    counts = found.map(len).to_numpy()
    if (counts > 1).any():
        several = [os.path.dirname(file) for file in found[counts > 1].iloc[0]]
        raise UserError(
            f"The image {names[counts > 1].iloc[0]!r} of {table.place(counts > 1)} could be in "
            f"{some(several, 3, ' or in ')}. Write more of its path and its extension, or name the "
            "images' folder in data.image_dir, where * may stand for the parts of a download."
        )
    missing = counts == 0
    share = f"{missing.sum():,} of {len(names):,}"
    if missing.all() or (missing.any() and not options.skip_missing):
        ways = [] if missing.all() else [_SKIP]
        if options.prediction:
            ways.append(("judge the predictions without images", flags(file_column="none")))
        raise UserError(
            f"The image {names[missing].iloc[0]!r} of {table.place(missing)} is not in "
            f"{options.image_dir or starts[missing].iloc[0]} or below it; {share} images are "
            "missing. Name their folder in data.image_dir or their column in data.file_column, or "
            "choose rows with data.keep." + choices(ways)
        )
    if missing.any():
        table = table.noting(f"{share} rows have no image, and are left out.")
    files = {row: Path(each[0]) for row, each in found[~missing].items()}
    places = list(table.places)
    for row, file in files.items():
        if places[row] != table.row_names[row]:
            places[row] += f" ({file.name})"
    frame = table.frame.loc[sorted(files, key=lambda row: files[row].parts)]
    return dataclasses.replace(table, frame=frame, places=places), pd.Series(files, dtype=object)


def _roots(image_dir: str) -> list[str]:
    """A `*` may stand for the parts of a download."""
    folder = os.path.expanduser(image_dir)
    found = [folder] if os.path.exists(folder) else sorted(glob.glob(folder)) or [folder]
    for each in found:
        folders.require_readable(Path(each), "data.image_dir")
    return found


def _located(names: pd.Series, splits: pd.Series, tops: Sequence[str]) -> pd.Series:
    """The files in or below `tops` that each name may mean."""
    paths = (os.path.abspath(os.path.join(tops[0], name.replace("\\", "/"))) for name in names)
    found = [[path] if len(tops) == 1 and os.path.isfile(path) else [] for path in paths]
    if all(found):
        return pd.Series(found, names.index, object)
    inside = [(Path(top), name) for top in tops for name in below(Path(top))[0] if is_image(name)]
    index = Names(f"{top.name}/{name}" for top, name in inside)
    files = [os.path.abspath(top / name) for top, name in inside]
    matches = list(map(index.matches, names, mapped(splits[names.index], split_in)))
    # Beside files that are where the table says, a namesake elsewhere is a mask or a thumbnail.
    if not any(exact and len(each) > 1 for exact, each in zip(found, matches, strict=True)):
        above = [_parts(name)[:-1] for name in names]
        owners = collections.defaultdict(set)  # names from different folders never mean one file
        for folder, each in zip(above, matches, strict=True):
            if len(each) == 1:
                owners[each[0]].add(folder)
        for folder, exact, each in zip(above, found, matches, strict=True):
            if not exact:
                exact += [files[i] for i in each[:_MOST] if owners[i] <= {folder}]
    return pd.Series(found, names.index, object)
