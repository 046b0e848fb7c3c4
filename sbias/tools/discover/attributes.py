"""Suspects that come with a value for each image: the table's columns, and image properties."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import contingency

from sbias.data.own import expressions, values
from sbias.tools import gaps
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.suspects import Evidence, Suspect

_RANGES = 4  # that a number is cut into
_MOST_CODES = 10  # a number with no more values than this is a code
_CODE_GAIN = 0.15  # numbers are ids if that adds this to Cramér's V
_DATE = re.compile(r"(\d{4})[-/:](\d\d)[-/:](\d\d)(?=$|[T ])")
_LONGEST_CUT = 13  # characters of a number that names a range as it is written


class Attribute(NamedTuple):
    """A suspect before the images are halved, so that seeds can share it."""

    id: str
    kind: str
    name: str
    value: np.ndarray
    value_names: Sequence[str]
    foreign: Evidence
    is_excluded: bool = False
    raw: pd.DataFrame | None = None


def numbers_in(column: pd.Series) -> np.ndarray:
    """NaN for what is no number. A date becomes one that sorts alike."""
    numbers = np.array(pd.to_numeric(column, errors="coerce"), float)
    odd = ~np.isfinite(numbers)
    texts = _texts(column[odd])
    numbers[odd] = values.mapped(
        texts, lambda text: values.number(_DATE.sub(r"\1\2\3", text)), float
    )
    return numbers


def _texts(column: pd.Series) -> pd.Series:
    positions, spellings = pd.factorize(column, use_na_sentinel=False)
    written = [values.text_of(each) for each in spellings.tolist()]
    written = [date[0] if (date := _DATE.match(each)) else each for each in written]
    known = ["" if values.is_missing(each) else each for each in written]
    return pd.Series(np.array(known, object)[positions], dtype=object)


def coded(column: pd.Series, most_codes: float = _MOST_CODES) -> tuple[np.ndarray, list[str]]:
    """Each value's index, and the names. Numbers and dates are cut into ranges of equal size."""
    numbers, codes, ranges = numbers_in(column), np.zeros(len(column), int), []
    cut = np.isfinite(numbers)
    if len(np.unique(numbers[cut])) > most_codes and cut.sum() > (_texts(column[~cut]) != "").sum():
        cuts = _cuts(numbers[cut])
        texts = _texts(column.iloc[[np.argmax(numbers == each) for each in cuts]]).map(values.tidy)
        ends = [t if len(t) <= _LONGEST_CUT else f"{c:g}" for t, c in zip(texts, cuts, strict=True)]
        between = (f"{low} to {high}" for low, high in itertools.pairwise(ends))
        ranges = [f"up to {ends[0]}", *between, f"over {ends[-1]}"]
        codes = np.searchsorted(cuts, numbers)
    else:
        cut[:] = False
    text = expressions.shown(values.spelled(_texts(column[~cut])))
    counts = text.value_counts()
    kept = sorted(counts.index[counts > 1])
    named = pd.Index(kept).get_indexer(text)
    codes[~cut] = len(ranges) + np.where(named < 0, len(kept), named)
    return codes, [*ranges, *(name or "blank" for name in kept), "other"]


def recoded(column: pd.Series, names: Sequence[str]) -> np.ndarray:
    """Other rows, under the names that `coded` gave. The last name stands for any new value."""
    known = {name: index for index, name in enumerate(names)}
    codes = values.looked_up(_texts(column).replace("", "blank"), known).to_numpy() % len(names)
    ranges = itertools.takewhile(lambda name: " to " in name, names)
    cuts = numbers_in(pd.Series([name.rpartition(" to ")[2] for name in ranges], dtype=object))
    if not (len(cuts) and np.isfinite(cuts).all() and names[0].startswith("up to ")):
        return np.asarray(codes)
    numbers = numbers_in(column)
    return np.where(np.isfinite(numbers), np.searchsorted(cuts, numbers), codes)


def either(names: Sequence[str]) -> str:
    """Names in the order of `coded`, as a phrase in which ranges that touch are one."""
    joined: list[str] = []
    for name in names:
        start, _, end = joined[-1].rpartition(" to ") if joined else ("", "", "")
        is_range = start and (_DATE.match(end) or np.isfinite(values.number(end)))
        if is_range and name.startswith(f"{end} to "):
            joined[-1] = start + name.removeprefix(end)
        elif is_range and start != "up" and name == f"over {end}":
            joined[-1] = f"over {start}"
        else:
            joined.append(name)
    return " or ".join(joined)


def _cuts(numbers: np.ndarray) -> np.ndarray:
    """The ranges' upper ends. A value that spans two, or ends the last, is a range of its own."""
    ends = np.quantile(numbers, np.arange(1, _RANGES + 1) / _RANGES, method="lower")
    below = [numbers[numbers < end] for end in ends[1:][np.diff(ends) == 0]]
    return np.unique([*ends[:-1], *(each.max() for each in below if each.size)])


def best_coded(name: str, column: pd.Series, examples: Examples) -> tuple[np.ndarray, list[str]]:
    """Numbers that repeat may be a measure or ids, such as a site's, which ranges would blur."""
    ranges = coded(column)
    if not _MOST_CODES < column.nunique() <= len(column) / 2:
        return ranges
    codes, rows = coded(column, math.inf), np.flatnonzero(examples.training)
    if values.words(name)[-1:] == ["id"]:
        return codes
    rows = rows[np.unique(examples.subject[rows], return_index=True)[1]]
    # Without training rows, it is the predictions that show which class a value points to.
    target = (examples.label if examples.has_training else examples.prediction)[rows]
    as_ranges, as_codes = (
        np.nan_to_num(gaps.cramers_v(contingency.crosstab(target, value[rows]).count))
        for value, _ in (ranges, codes)
    )
    return codes if as_codes > as_ranges + _CODE_GAIN else ranges


def suspect(attribute: Attribute, examples: Examples) -> Suspect:
    """Each half is tested with what the other half's training examples show."""
    value, width = attribute.value, len(attribute.value_names)
    signs = np.zeros((2, examples.classes, width), np.int8)
    alignment, guess = np.zeros((2, len(value)), int)
    for half in (0, 1):
        own, others = examples.half == half, examples.training & (examples.half != half)
        table = examples.counts(value, width, others)
        signs[half] = gaps.alignment(table)
        misleads = misleading(examples, value, table, others)
        alignment[own] = misleads[examples.label[own], value[own]]
        guess[own] = likeliest_class(table)[value[own]]
    tested = np.full(len(value), not attribute.is_excluded)
    return Suspect(
        attribute.id,
        attribute.kind,
        attribute.name,
        value,
        attribute.value_names,
        signs,
        tested,
        attribute.foreign,
        alignment * tested,
        conflict=(1 - alignment) / 2,
        guess=None if attribute.is_excluded else guess,
        raw=attribute.raw,
    )


def likeliest_class(table: np.ndarray) -> np.ndarray:
    """For each value, the class in which it is commonest. `table` counts classes and values."""
    return np.asarray((table / table.sum(1, keepdims=True).clip(1)).argmax(0))


def misleading(
    examples: Examples, value: np.ndarray, table: np.ndarray, where: np.ndarray
) -> np.ndarray:
    """`gaps.alignment` for the model. `table` counts the classes and values of these examples.

    A test set may be balanced. If it is all that there is, the model's errors then have the say.
    """
    if examples.has_training or gaps.cramers_v(table) >= gaps.WEAK_CORRELATION:
        return gaps.alignment(table)
    tables = []
    where = where & examples.scored & (examples.prediction < examples.classes)
    for label in np.unique(examples.label[where]):
        members = where & (examples.label == label)
        tables.append(np.zeros(table.shape))
        np.add.at(tables[-1], (examples.prediction[members], value[members]), 1)
    signs = gaps.alignment_from_predictions(tables)
    # A value that no other class has is a hard kind of image, and misleads nowhere.
    return np.where(table.sum(0) - table > 1, signs, signs.clip(0))
