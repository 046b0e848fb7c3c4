"""What a field such as `data.label` may say: a column, several, ranges of one, or a condition."""

import fnmatch
import itertools
import operator
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbias.advice import choices, flags, some
from sbias.data.own.limits import MAX_CLASSES
from sbias.data.own.options import Options
from sbias.data.own.table import Table
from sbias.data.own.values import BITS, is_missing, key, mapped, number, parts, spelled, tidy
from sbias.errors import UserError, require

# After a column's name and a colon: every value as it is written, all spellings of a value as one,
# and a cell as a list of words.
EACH, MERGED, WORDS = "each", "merged", "words"
CONDITION = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WORD = re.compile(r"[\w.-]+")
_MOSTLY = 0.9  # of rows with a single 1, from which columns are one-hot


class Values(NamedTuple):
    cells: pd.Series  # "" where there is none
    title: str
    order: Sequence[str] = ()  # where it is not that of the alphabet


def evaluate(table: Table, asked: str, field: str) -> Values:
    if title := table.title_of(asked):
        # A folder's name, or one of a file's own list of classes, is a value even if it is NA.
        cells, names = table.frame[title], table.orders.get(title, ())
        blank = mapped(cells, lambda cell: is_missing(cell) and cell not in names, bool)
        return Values(cells.mask(blank, ""), title)
    if match := CONDITION.fullmatch(asked):
        cells, wanted = _subject_of(table, match[1], field)[0], match[3].split("|")
        for each in wanted if len(wanted) > 1 else ():
            require(
                holds(table, f"{match[1]}={each}", field).any(),
                f"No {cells.name} is {each!r}, as in data.{field}. There are: "
                f"{some(sorted(cells.unique()), 10)}.",
            )
        is_word = not is_missing(wanted[0]) and np.isnan(number(wanted[0]))
        name = match[3].strip() if match[2] in ("=", "==") and is_word else asked
        said = np.where(holds(table, asked, field), name, f"not {name}")
        if not any(map(is_missing, wanted)):  # else it says itself what a blank means
            said = np.where(mapped(cells, is_missing, bool), "", said)
        return Values(pd.Series(said, cells.index, object), str(cells.name))
    if "," in asked:
        return _combined([evaluate(table, each, field) for each in asked.split(",")], field)
    name, *cuts = asked.split(":")
    cells = table.column(name, field)
    if cuts == [EACH]:
        return Values(cells, str(cells.name))
    if cuts == [MERGED]:
        return Values(spelled(evaluate(table, name, field).cells, 1), str(cells.name))
    return _ranges(table, cells, cuts, field)


def is_condition(table: Table, asked: str) -> bool:
    return not table.title_of(asked) and bool(CONDITION.fullmatch(asked))


def named(table: Table, asked: str) -> list[str]:
    """The headers that a field's value uses, with "" for each that the table lacks."""
    if title := table.title_of(asked):
        return [title]
    names = [match[1]] if (match := CONDITION.fullmatch(asked)) else asked.split(",")
    return [table.title_of(name) or table.title_of(name.partition(":")[0]) for name in names]


def has(table: Table, field: str, options: Options) -> bool:
    asked = table.asked(field, options)
    return all(named(table, asked)) if asked else field != "label"


def conditions(text: str) -> list[str]:
    """A comma starts a condition only where a sign follows, so that values may hold commas."""
    return list(filter(None, re.split(r",(?=[^,]*[=<>])", text)))


def holds(table: Table, condition: str, field: str) -> np.ndarray:
    """For `COLUMN=A|B`, `!=` or a comparison. A cell equals each value in it; NA is any blank."""
    match = CONDITION.fullmatch(condition)
    if not match:
        raise UserError(
            f"data.{field} takes conditions such as view=PA or age>=18, not {condition!r}."
        )
    (cells, mode), sign, text = _subject_of(table, match[1], field), match[2], match[3]
    if sign in _ORDERS:
        require(not np.isnan(number(text)), f"{condition!r} in data.{field} must end in a number.")
        return np.asarray(_ORDERS[sign](_numbers(table, cells), number(text)))
    cells = spelled(cells, 1) if mode == MERGED else spelled(cells)
    split = _WORD.findall if mode == WORDS else parts
    inside = {cell: {cell, *split(cell)} for cell in cells.unique()}
    whole, values = set(inside), set[str]().union(*inside.values())
    wanted = set[str]()
    for each in map(str.strip, text.split("|")):
        form = re.compile(fnmatch.translate(key(each).replace("[", "[[]")))
        alike = {v for v in values if form.match(key(v)) or (is_missing(each) and is_missing(v))}
        # Spellings that are kept apart as values, as A and a, are told apart here too.
        wanted |= alike - whole | {each} if each in whole and not is_missing(each) else alike
    asked = set(map(key, text.split("|")))
    for cell in () if mode else inside:
        if not inside[cell] & wanted and asked & set(_WORD.findall(key(cell))) - {key(cell)}:
            ways = {"a list with that word": WORDS, "another value": EACH}
            typed = ((said, f"{match[1]}:{way}{sign}{text}") for said, way in ways.items())
            # data.keep may hold further conditions, which a flag would drop.
            lines = (
                (said, each if field == "keep" else flags(**{field: each})) for said, each in typed
            )
            raise UserError(
                f"{cells.name} is {cell!r} in {table.place(cells == cell)}, which holds the word "
                f"{text!r}. In data.{field}, say how to read it:" + choices(lines)
            )
    equal = mapped(cells, lambda cell: bool(inside[cell] & wanted), bool)
    return np.asarray(~equal if sign == "!=" else equal)


def _subject_of(table: Table, text: str, field: str) -> tuple[pd.Series, str]:
    """The column on the left of a condition, and how to read its cells."""
    name, _, mode = text.rpartition(":")
    if mode in (EACH, MERGED, WORDS) and not table.title_of(text):
        return table.column(name, field), mode
    return table.column(text, field), ""


def label_candidates(table: Table) -> list[tuple[str, str]]:
    """The values of `data.label` that would give classes, each with what those are."""
    head = table.frame.head(10_000)
    bits = [title for title in head if set(map(key, head[title].unique())) <= set(BITS)]
    found = []
    if len(bits) > 1 and (_bits([head[title] for title in bits]).sum(1) == 1).mean() >= _MOSTLY:
        found.append(("the one-hot columns as classes", ",".join(bits)))
    for title in head:
        values = sorted(value for value in head[title].unique() if not is_missing(value))
        is_split = title == table.asked("split_column", Options())
        if 1 < len(values) <= min(MAX_CLASSES, len(head) / 2) and not is_split:
            found.append((f"the classes {some(values, 3)}", title))
    return found


def _numbers(table: Table, cells: pd.Series) -> pd.Series:
    numbers = mapped(cells, number, float)
    if (wrong := numbers.isna() & ~mapped(cells, is_missing, bool)).any():
        raise UserError(
            f"{cells.name} is {cells[wrong].iloc[0]!r} in {table.place(wrong)}, which is not "
            "a number. Correct it, or leave out such rows with data.keep."
        )
    return numbers


def _ranges(table: Table, cells: pd.Series, texts: Sequence[str], field: str) -> Values:
    cuts = [number(text) for text in texts]
    require(
        not np.isnan(cuts).any() and cuts == sorted(set(cuts)),
        f"Ranges in data.{field} are cut at rising numbers, as in {cells.name}:30:60.",
    )
    between = (f"{low} to under {high}" for low, high in itertools.pairwise(texts))
    names = [f"under {texts[0]}", *between, f"from {texts[-1]}"]
    numbers = _numbers(table, cells)
    said = np.array(names, object)[np.searchsorted(cuts, numbers, "right")]
    said[numbers.isna().to_numpy()] = ""
    return Values(pd.Series(said, cells.index, object), str(cells.name), names)


def _bits(columns: Sequence[pd.Series]) -> np.ndarray:
    return np.stack([mapped(c, lambda cell: BITS.get(key(cell), 2), int) for c in columns], 1)


def _combined(columns: Sequence[Values], field: str) -> Values:
    """The name of the one column that holds 1, or else the combinations of all."""
    cells, titles = [each.cells for each in columns], [each.title for each in columns]
    bits = _bits(cells)
    single = bits.sum(1) == 1
    is_label = field == "label" and len(columns) > 2
    if bits.max() <= 1 and single.mean() >= (_MOSTLY if is_label else 1):
        said = np.where(single, np.array(titles, object)[bits.argmax(1)], "")
        return Values(pd.Series(said, cells[0].index, object), "")
    rows = zip(*(shown(spelled(each)) for each in cells), strict=True)
    joint = [" & ".join(row) if all(row) else "" for row in rows]
    return Values(pd.Series(joint, cells[0].index, object), " & ".join(titles))


def shown(cells: pd.Series) -> pd.Series:
    """With 1.0 as 1, unless that makes two values one."""
    tidied = mapped(cells, tidy)
    return tidied if tidied.nunique() == cells.nunique() else cells
