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
from sbias.data.own.values import is_missing, key, mapped, number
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
        holds = pd.Series(expressions.holds(table, asked, "prediction"), index)
        # The header or the value may name a class: the one that a high score stands for.
        named = match[3] if "=" in match[2] and np.isnan(number(match[3])) else titles[0]
        headers = [named, ""] if match[2][0] in "<!" else ["", named]
        return _either(holds, table.frame[titles[0]], asked)._replace(headers=headers)
    if len(titles) == 1:
        return Written(table.column(titles[0] or asked, "prediction"), asked)
    columns = [table.column(name, "prediction") for name in asked.split(",")]
    return _highest(_scores(np.stack(columns, 1)), index, asked, titles)


def _scores(cells: np.ndarray) -> np.ndarray:
    """A log-probability may be -inf."""
    text = pd.Series(cells.ravel(), dtype=object)
    scores = mapped(text, lambda cell: -np.inf if key(cell) == "-inf" else number(cell), float)
    return np.asarray(scores).reshape(cells.shape)


def _either(holds: pd.Series, cells: pd.Series, condition: str) -> Written:
    """The second of two classes where the condition on `cells` holds."""
    blank, numbers = mapped(cells, is_missing, bool), mapped(cells, number, float).dropna()
    span = f" Scores run from {numbers.min():g} to {numbers.max():g}." if len(numbers) else ""
    require(
        holds[~blank].any() and not holds[~blank].all(),
        f"{condition} holds in {'every' if holds[~blank].any() else 'no'} row, so the model would "
        f"always predict one class.{span} If no score reaches the threshold, lower it to the one "
        "that the model is used with; if all do, raise it.",
    )
    return Written(holds.astype(int).astype(str).mask(blank, ""), condition, 2)


def _highest(
    scores: np.ndarray, index: pd.Index, title: str, headers: Sequence[str] = ()
) -> Written:
    blank = np.isnan(scores).any(1)
    known = scores[~blank].clip(-1e9, 1e9)
    is_whole = (known % 1 == 0).all(0) & (known != known[:1]).any(0)
    # A model that is sure of a class gives whole numbers too, but its probabilities sum to 1.
    sums = (each.sum(1) for each in (np.abs(known), np.exp(known.clip(max=1))))
    require(
        not is_whole.any() or any(np.allclose(each, 1, atol=0.02) for each in sums),
        f"{title} has whole numbers, such as ids or classes, where a score for each class belongs. "
        "Give the predictions alone, or name a table with a key in data.join.",
    )
    cells = pd.Series(scores.argmax(1), index).astype(str).mask(blank, "")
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
        cells = pd.Series(values[:, 0].astype(str), index, object)
        scores = mapped(cells, number, float)
        if not (scores % 1 > 0).any():
            return Written(cells, file.name)
        cut = 0.5 if scores.min() >= 0 and scores.max() <= 1 else 0  # a probability, or a logit
        return _either(scores >= cut, cells, f"{file.name}>={cut}")
    require(
        all(headers),
        f"A column of {file.name} has no header. Save it without the index, or use data.join.",
    )
    scores = _scores(values) if values.dtype == object else values
    return _highest(scores.astype(float), index, file.name, headers)


def lacking(given: Written, splits: pd.Series, has_splits: bool) -> pd.Series:
    """The rows that need a prediction and have none. Training rows, or all of val, need none."""
    blank = given.cells == ""
    needed = splits != "train" if has_splits else True
    if blank[splits == "val"].all():
        needed &= splits != "val"
    return blank & needed
