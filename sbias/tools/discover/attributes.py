"""Suspects that come with a value for each image: the table's columns, and image properties."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special
from scipy.stats import contingency

from sbias.data.own import expressions, values
from sbias.tools import gaps
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.suspects import COLUMN, PROPERTY, Estimate, Suspect

_RANGES = 4  # that a number is cut into
_MOST_CODES = 10  # a number with no more values than this is a code
_CODE_GAIN = 0.15  # numbers are ids if that adds this to Cramér's V
_DATE = re.compile(r"(\d{4})[-/:](\d\d)[-/:](\d\d)(?=$|[T ])")
_LONGEST_CUT = 13  # characters of a number that names a range as it is written


def coded(column: pd.Series, most_codes: float = _MOST_CODES) -> tuple[np.ndarray, list[str]]:
    """Each value's index, and the names. Numbers and dates are cut into ranges of equal size."""
    positions, spellings = pd.factorize(column, use_na_sentinel=False)
    written = [values.text_of(each) for each in spellings.tolist()]
    written = [date[0] if (date := _DATE.match(each)) else each for each in written]
    known = ["" if values.is_missing(each) else each for each in written]
    text = expressions.shown(values.spelled(pd.Series(np.array(known, object)[positions])))
    numbers = np.array([values.number(_DATE.sub(r"\1\2\3", each)) for each in known])[positions]
    cut, ranges = np.isfinite(numbers), []
    if len(np.unique(numbers[cut])) > most_codes and 2 * cut.sum() > (text != "").sum():
        cuts = _cuts(numbers[cut])
        ends = [text[int(np.argmax(numbers == each))] for each in cuts]
        ends = [e if len(e) <= _LONGEST_CUT else f"{c:g}" for e, c in zip(ends, cuts, strict=True)]
        between = (f"{low} to {high}" for low, high in itertools.pairwise(ends))
        ranges = [f"up to {ends[0]}", *between, f"over {ends[-1]}"]
    counts = (text[~cut] if ranges else text).value_counts()
    kept = sorted(counts.index[counts > 1])
    codes = pd.Index(kept).get_indexer(text)
    codes = len(ranges) + np.where(codes < 0, len(kept), codes)
    if ranges:
        codes = np.where(cut, np.searchsorted(cuts, numbers), codes)
    return codes, [*ranges, *(name or "blank" for name in kept), "other"]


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


def _best_coded(name: str, column: pd.Series, examples: Examples) -> tuple[np.ndarray, list[str]]:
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


def suspect(
    kind: str,
    name: str,
    column: pd.Series,
    examples: Examples,
    in_file: bool = False,
    in_content: bool = False,
    exclusion: str = "",
    text: pd.Series | None = None,
) -> Suspect:
    """Each half's alignment comes from the other half. `text` spells the values for a report."""
    value, names = _best_coded(name, column, examples) if kind == COLUMN else coded(column)
    alignment, guess = np.zeros((2, len(value)), int)

    def counts(of: np.ndarray, where: np.ndarray) -> np.ndarray:
        table = np.zeros((examples.classes, len(names)))
        np.add.at(table, (of[where], value[where]), 1)
        return table

    def by_class(where: np.ndarray) -> list[np.ndarray]:
        """Tables of the model's predictions against the values."""
        where = where & examples.scored & (examples.prediction < examples.classes)
        members = (where & (examples.label == c) for c in range(examples.classes))
        return [counts(examples.prediction, each) for each in members if each.any()]

    for half in (0, 1):
        own, others = examples.half == half, examples.training & (examples.half != half)
        table = counts(examples.label, others)
        if examples.has_training:
            signs = gaps.alignment(table)
        else:  # a value that no other class has is a hard kind of image, and misleads nowhere
            signs = gaps.alignment_from_predictions(by_class(others))
            signs = np.where(table.sum(0) - table > 1, signs, signs.clip(0))
        alignment[own] = signs[examples.label[own], value[own]]
        guess[own] = (table / table.sum(1, keepdims=True).clip(1)).argmax(0)[value[own]]
    everyone = examples.training
    tables = [counts(examples.label, everyone)] if examples.has_training else by_class(everyone)
    accuracy_alone = Estimate(*examples.balanced(guess == examples.label, everyone))
    association = _association(tables, examples.units(everyone) / everyone.sum())
    raw = None
    if kind == PROPERTY:
        raw = pd.DataFrame({"value": column, "text": column.astype(str) if text is None else text})
    return Suspect(
        kind,
        name,
        value,
        names,
        alignment,
        conflict=(1 - alignment) / 2,
        accuracy_alone=accuracy_alone,
        association=association,
        in_content=in_content,
        in_file=in_file,
        exclusion=exclusion,
        guess=guess,
        raw=raw,
    )


def _association(tables: list[np.ndarray], units_per_image: float) -> tuple[float, float]:
    """The strongest Cramér's V, and the p-value of one χ² test over all tables."""
    statistic = freedom = strength = 0.0
    for table in tables:
        chi_squared, rows, columns = gaps.chi_squared(table)
        if min(rows, columns) > 1:
            statistic += chi_squared * units_per_image
            freedom += (rows - 1) * (columns - 1)
            strength = max(strength, np.nan_to_num(gaps.cramers_v(table)))
    return strength, float(special.chdtrc(freedom, statistic)) if freedom else 1.0
