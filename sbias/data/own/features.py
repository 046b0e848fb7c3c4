"""Rows of numbers beside a table: the user's own embeddings, or a model's scores."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from sbias.data import folders
from sbias.data.own.table import Table
from sbias.data.own.values import number, title_key
from sbias.errors import UserError, first_line, require


def of_rows(table: Table, asked: str) -> np.ndarray:
    """float32 (rows, F) from a column of lists or an .npy, for the rows that are left."""
    stored = in_column(table, asked)
    if stored is None:
        stored = opened(Path(asked).expanduser(), "features")
        check(stored, len(table.places), asked, table.name)
    with np.errstate(over="ignore"):
        return np.asarray(stored[table.frame.index.to_numpy()], np.float32)


def in_column(table: Table, name: str) -> np.ndarray | None:
    """A column's lists by the rows as written, with NaN for a blank; None if it holds no lists."""
    for title, vectors in table.vectors.items():
        if title_key(title) == title_key(name):
            return vectors
    if not (title := table.title_of(name)):
        return None
    cells = table.frame[title][table.frame[title] != ""]
    if cells.empty or not np.isnan(number(cells.iloc[0])) or not _numbers(cells.iloc[0])[1:]:
        return None
    lists = pd.DataFrame(list(map(_numbers, cells)), cells.index)
    return np.asarray(lists.reindex(range(len(table.places))), float)


def _numbers(cell: str) -> list[float]:
    """Of a list as Python, NumPy or JSON writes it; none if it is no such list."""
    try:
        return list(map(float, re.findall(r"[^][()|;,\s]+", cell)))
    except ValueError:
        return []


def opened(file: Path, field: str) -> np.ndarray:
    folders.require_readable(file, f"data.{field}")
    try:
        return np.lib.format.open_memmap(file, "r")
    except (ValueError, OSError) as error:
        raise UserError(
            f"{file} is no .npy of numbers ({first_line(error)}). Save data.{field} with "
            "numpy.save."
        ) from None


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
