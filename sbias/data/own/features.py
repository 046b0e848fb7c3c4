"""Rows of numbers beside a table: the user's own embeddings, or a model's scores."""

from pathlib import Path

import numpy as np

from sbias.data import folders
from sbias.data.own.files import reading
from sbias.data.own.table import Table
from sbias.data.own.values import PACKED, number, vector
from sbias.errors import require


def of_rows(table: Table, asked: str) -> np.ndarray:
    """float32 (rows, F) from a column of lists or an .npy, for the rows that are left."""
    vectors = in_column(table, asked)
    if vectors is None:
        stored = opened(Path(asked).expanduser(), "features")
        check(stored, len(table.places), asked, table.name)
        vectors = stored[table.frame.index.to_numpy()]
    with np.errstate(over="ignore"):
        return np.asarray(vectors, np.float32)


def in_column(table: Table, name: str) -> np.ndarray | None:
    """A column's lists, with NaN for a blank; None if it holds no lists."""
    cells = table.frame.get(table.title_of(name), ())
    first = next(filter(None, cells), "")
    width = len(vector(first))
    if not first.startswith(PACKED) and (width < 2 or not np.isnan(number(first))):
        return None
    blank = np.full(width, np.nan, np.float32)
    lists = [blank if np.isnan(each).all() else each for each in map(vector, cells)]
    require(
        all(len(each) == width for each in lists),
        f"The lists in {name} of {table.name} differ in length. Give them one.",
    )
    return np.stack(lists)


def opened(file: Path, field: str) -> np.ndarray:
    folders.require_readable(file, f"data.{field}")
    with reading(file, f"Save data.{field} as an .npy of numbers, with numpy.save."):
        return np.lib.format.open_memmap(file, "r")


def check(features: np.ndarray, rows: int, name: str, table: str) -> None:
    require(
        features.ndim == 2 and features.shape[1] and features.dtype.kind in "buif",
        f"{name} is {features.dtype} of shape {features.shape}. Features must be numbers of shape "
        "(rows, features); pool or flatten any further axes.",
    )
    require(
        len(features) == rows,
        f"{name} has {len(features):,} rows, and {table} has {rows:,}. Give a row of features for "
        "each row of the table as it is written, also for those that data.keep leaves out.",
    )
