"""The predictions of a model that was trained elsewhere, as the user saved them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbias.data.own import expressions, features, rows
from sbias.data.own.options import Options
from sbias.data.own.readers import paths, tables, text
from sbias.data.own.table import Table
from sbias.data.own.values import is_missing, mapped, number
from sbias.errors import require


class Written(NamedTuple):
    """Predictions before the classes are known."""

    cells: pd.Series  # a class, a number or ""; of scores, the position of the highest
    title: str
    scores: int = 0  # how many each row had
    headers: Sequence[str] = ()  # what the file calls those


def written(table: Table, whole: Table, labels: pd.Series, options: Options) -> Written:
    """`whole` is the table before any row was left out. NA is a blank, unless it is a class."""
    found = _as_saved(table, whole, options)
    cells = found.cells.reindex(labels.index, fill_value="")
    blank = mapped(cells, is_missing, bool) & ~cells.isin(labels)
    return found._replace(cells=cells.mask(blank, ""))


def _as_saved(table: Table, whole: Table, options: Options) -> Written:
    asked, index = options.prediction, table.frame.index
    if (scores := features.in_column(table, asked)) is not None:
        return _highest(scores, index, asked)
    titles = expressions.named(table, asked)
    if not all(titles) and Path(asked).suffix.lower() in (".npy", *tables.SUFFIXES):
        return _in_file(paths.beside(table, asked), whole, options)
    if match := expressions.is_condition(table, asked) and expressions.CONDITION.fullmatch(asked):
        holds = expressions.holds(table, asked, "prediction")
        blank = mapped(table.frame[titles[0]], is_missing, bool)
        numbers = mapped(table.frame[titles[0]], number, float).dropna()
        span = f" Scores run from {numbers.min():g} to {numbers.max():g}." if len(numbers) else ""
        require(
            holds[~blank].any() and not holds[~blank].all(),
            f"{asked} holds in {'every' if holds[~blank].any() else 'no'} row, so the model would "
            f"always predict one class.{span} If no score reaches the threshold, lower it to the "
            "one that the model is used with; if all do, raise it.",
        )
        # The header or the value may name a class: the one that a high score stands for.
        named = match[3] if "=" in match[2] and np.isnan(number(match[3])) else titles[0]
        headers = [named, ""] if match[2][0] in "<!" else ["", named]
        return Written(
            pd.Series(np.where(holds, "1", "0"), index).mask(blank, ""), asked, 2, headers
        )
    if len(titles) == 1:
        return Written(table.column(titles[0] or asked, "prediction"), asked)
    columns = [table.column(name, "prediction") for name in asked.split(",")]
    return _highest(np.stack([mapped(c, number, float) for c in columns], 1), index, asked, titles)


def _highest(
    scores: np.ndarray, index: pd.Index, title: str, headers: Sequence[str] = ()
) -> Written:
    cells = pd.Series(scores.argmax(1), index).astype(str).mask(np.isnan(scores).any(1), "")
    return Written(cells, title, scores.shape[1], headers)


def _in_file(file: Path, table: Table, options: Options) -> Written:
    """A prediction or scores for every row as written, or for every test row, in their order."""
    require(
        "folder" not in table.form,
        f"{file.name} follows the rows of a table, and folders have none. Save the predictions in "
        "a table with a column of files, and name that in data.join.",
    )
    splits = rows.in_splits(table, options)[1]
    tested = [] if splits is None else splits.index[splits == "test"]
    fitting = {len(each): each for each in (tested, range(len(table.places)))}
    headers: Sequence[str] = ()
    if file.suffix.lower() == ".npy":
        values = np.asarray(features.opened(file, "prediction"))
    elif file.suffix.lower() in (".csv", ".tsv", ".txt") and file.is_file():
        grid = text.grid(file, options).replace("", None).dropna(axis=1, how="all").fillna("")
        values = grid.to_numpy()
        if len(values) - 1 in fitting:
            headers, values = values[0].tolist(), values[1:]
    else:
        frame = paths.named(file, "prediction", options).frame
        values, headers = frame.to_numpy(), list(frame)
    require(
        values.ndim in (1, 2) and len(values) in fitting and len(values),
        f"{file.name} has the shape {values.shape}. It needs a row for each of the "
        f"{len(table.places):,} rows of {table.name}, or for each of its "
        f"{len(tested):,} test rows. A table with a key goes in data.join.",
    )
    index, values = pd.Index(fitting[len(values)]), values.reshape(len(values), -1)
    if values.shape[1] == 1:
        return Written(pd.Series(values[:, 0].astype(str), index, object), file.name)
    require(
        all(headers),
        f"A column of {file.name} has no header. Save it without the index, or use data.join.",
    )
    scores = np.vectorize(number, [float])(values) if values.dtype == object else values
    return _highest(scores.astype(float), index, file.name, headers)


def lacking(given: Written, splits: pd.Series, has_splits: bool) -> pd.Series:
    """The rows that need a prediction and have none. Training rows, or all of val, need none."""
    blank = given.cells == ""
    needed = splits != "train" if has_splits else True
    if blank[splits == "val"].all():
        needed &= splits != "val"
    return blank & needed
