"""From `data.path` to one table: which reader applies, and what is joined to it."""

import dataclasses
import glob
import os
import re
from pathlib import Path

from sbias.advice import choices, flags, some
from sbias.data import folders
from sbias.data.own import patterns
from sbias.data.own.joins import joined
from sbias.data.own.limits import check_count
from sbias.data.own.options import Options
from sbias.data.own.readers import celeba, class_folders, folder, npz, tables, tfds
from sbias.data.own.readers.stacking import families, stacked
from sbias.data.own.table import Table
from sbias.errors import require

_KEY = re.compile(r":(?=[^:/\\]+$)")  # and not a drive's colon


def read(options: Options) -> Table:
    table = _first(options)
    check_count(len(table.frame), table.name)
    table = table.with_row_names(options)
    if options.pattern:
        table = patterns.applied(table, table.asked("file_column", options), options.pattern)
    if table.form in class_folders.FORMS:
        table = class_folders.only_images(table, options)
    for each in filter(None, options.join.split("|")):
        name, *key = _KEY.split(each)
        table = joined(table, named(beside(table, name), "join", options), "".join(key), options)
    return table


def beside(table: Table, name: str) -> Path:
    """A further file's path, from the current folder or else from the table's."""
    path = Path(name).expanduser()
    starts = (Path(), *table.folders[:1])
    return next((start / path for start in starts if glob.glob(str(start / path))), path)


def _first(options: Options) -> Table:
    if options.path.startswith(tfds.PREFIX):
        return tfds.table(tfds.find(options.path.removeprefix(tfds.PREFIX), options.dir), options)
    path = Path(options.path).expanduser()
    if faces := celeba.find(path):
        return celeba.table(faces, options)
    if os.path.isfile(path / tfds.INFO) and os.path.isfile(path / tfds.FEATURES):
        return tfds.table(path, options)
    if path.is_dir() or path.suffix.lower() == ".npz":
        folders.require_readable(path, "data.path")
        return folder.table(path, options) if path.is_dir() else npz.table(path, options)
    return named(path, "path", options)


def named(path: Path, field: str, options: Options) -> Table:
    """The table in a file, or in the files that a `*` matches."""
    file = tables.without_sheet(path)[0]
    matches = [] if file.exists() else sorted(map(Path, glob.glob(str(path))))
    if not matches:
        folders.require_readable(file, f"data.{field}")
    require(
        file.suffix.lower() in ("", *tables.SUFFIXES),
        f"sbias cannot read {path}. data.{field} takes a table (CSV, TSV, JSON, Parquet, Arrow or "
        "xlsx); data.path also takes a folder (unpack an archive), an .npz, or tfds:NAME.",
    )
    top = os.path.commonpath([each.parent for each in matches or [path]])
    found = {} if matches else tables.read(path, options)
    for match in matches:
        for sheet, each in tables.read(match, options).items():
            found[f"{os.path.relpath(match, top or None)}#{sheet}".removesuffix("#")] = each
    # Families with the largest one's columns are read too, as a table for each domain and split.
    largest, *others = sorted(families(found).values(), key=len, reverse=True)
    alike = (each for each in others if found[min(each)].titles == found[min(largest)].titles)
    splits = {name: split for each in (largest, *alike) for name, split in each.items()}
    require(
        matches or len(largest) == len(found),
        f"{path} has several sheets. Choose one:"
        + choices((sheet, flags(**{field: f"{path}#{sheet}"})) for sheet in found),
    )
    splits = splits if len(largest) > 1 else dict.fromkeys(found, "")
    table = stacked([found[name] for name in splits], [*splits.values()], str(path), options)
    if left := [name for name in found if name not in splits]:
        table = table.noting(f"These tables have other columns, and are left out: {some(left)}.")
    return dataclasses.replace(table, title=Path(top).absolute().name) if matches else table
