"""Labels and attributes as categories with names, and the columns that are none as they stand."""

import collections
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbias.advice import choices, flags, some
from sbias.data.own.expressions import EACH, MERGED, Values, shown
from sbias.data.own.limits import MAX_CLASSES
from sbias.data.own.options import Options
from sbias.data.own.table import Table
from sbias.data.own.values import key, mapped, number, parts, spelled, title_key, trimmed, words
from sbias.errors import UserError, require

_LISTED = 10  # categories that a note names
_MOST_CODES = 12  # numbers that are taken for codes without a doubt
_MEASURES = {"age", "year", "years", "weight", "height", "bmi", "size", "time", "duration"}
_WHOLE = re.compile(r"[+-]?\d{1,18}")


class Coded(NamedTuple):
    ids: np.ndarray  # of each example
    names: tuple[str, ...]
    title: str = ""  # the user's word for the column


def of(
    table: Table, values: dict[str, Values], asked: dict[str, str], options: Options
) -> tuple[Table, dict[str, Coded]]:
    """The label, the attribute and any environment, and the table with notes on them."""
    found = {"attribute": Coded(np.zeros(len(table.frame), np.int32), ("any",))}
    for role, each in values.items():
        if role == "subject":
            continue
        if is_plain := table.title_of(asked[role]):
            if role == "label":
                _check_label(each, table.has_headers, options)
            _check_decimals(each, role)
            _check_no_measure(each, role, values["label"])
        prefix = "class" if role == "label" else role
        if table.has_headers:
            prefix = each.title if table.keeps_case or not is_plain else asked[role]
            prefix = prefix if table.keeps_case else prefix.lower()
        found[role], notes = _coded(table, each, role, prefix)
        if not (table.has_headers or getattr(options, role)):
            found[role] = found[role]._replace(title="")
        table = table.noting(*notes)
    names = found["label"].names
    require(len(names) > 1, f"All images have the label {names[0]!r}. Give at least two classes.")
    return table, found


def _coded(table: Table, values: Values, field: str, prefix: str) -> tuple[Coded, list[str]]:
    """In the given order, else numbers ascending and then words. The notes show a wrong column."""

    def rank(name: str) -> tuple[object, ...]:
        if name in values.order:
            return 0, values.order.index(name)
        if _WHOLE.fullmatch(name):
            return 1, int(name), name
        return 2, key(name).removeprefix("not "), -len(name), name  # "not blond", then "blond"

    cells, title = spelled(values.cells), values.title or field
    names = sorted((texts := shown(cells)).unique(), key=rank)
    ids = pd.Index(names, dtype=object).get_indexer(texts).astype(np.int32)
    titles = tuple(f"{prefix} {name}" if _WHOLE.fullmatch(name) else name for name in names)
    counts = np.bincount(ids)
    found = [f"{name} ({count:,})" for name, count in zip(titles, counts, strict=True)]
    notes = [f"Images by {title}: {some(found, _LISTED)}."]
    if counts.min() == 1:
        place, name = table.place(ids == counts.argmin()), titles[counts.argmin()]
        notes.append(f"Only {place} has the {title} {name!r}. Check its spelling.")
    pairs = collections.Counter(zip(mapped(values.cells, trimmed), cells, strict=True))
    if merged := [f"{a!r} as {b!r} ({count:,})" for (a, b), count in pairs.items() if a != b]:
        notes.append(f"Rare spellings of {title} are read as the usual ones: {some(merged)}.")
    alike = collections.Counter(map(key, names))
    if apart := [repr(name) for name in names if alike[key(name)] > 1]:
        notes.append(
            f"These spellings of {title} are all common, and are kept apart: {some(apart)}. To "
            f"merge them, pass {flags(**{field: f'{title}:{MERGED}'})}."
        )
    return Coded(ids, titles, values.title), notes


def _check_label(values: Values, may_be_lists: bool, options: Options) -> None:
    """Refuses -1, and cells with several labels, which are told from a name by recurring."""
    title, distinct = values.title, values.cells.unique()
    if {"-1", "0", "1"} <= set(map(key, distinct)) and not (options.classes or options.legacy):
        keep = ",".join(filter(None, (options.keep, f"{title}!=-1")))
        ways = [("leave it out", flags(keep=keep)), ("a class", flags(label=f"{title}:{EACH}"))]
        raise UserError(f"{title} has the value -1, which often means unknown:" + choices(ways))
    cells = {cell: parts(cell) for cell in distinct if may_be_lists and np.isnan(number(cell))}
    lists = {frozenset(each) for each in cells.values()}
    counts = collections.Counter(key(part) for each in lists for part in each)
    for cell, each in cells.items():
        recurring = sum(counts[key(part)] > 1 for part in each)
        if len(each) > 1 and recurring >= (1 if re.search(r"[|;]|^\[", cell) else len(each)):
            common = collections.Counter(p for c in values.cells for p in cells.get(c, ()))
            ways = [(f"{p} or not", flags(label=f"{title}={p}")) for p, _ in common.most_common(8)]
            ways.append(("a class for each combination", flags(label=f"{title}:{EACH}")))
            raise UserError(
                f"{title} has several labels in one cell, such as {cell!r}, and an image needs one "
                "class. Choose:" + choices(ways)
            )


def _check_decimals(values: Values, field: str) -> None:
    """1 and 1.0 are likelier one value from two exports than two codes."""
    spellings = set(spelled(values.cells))
    for text in sorted(spellings):
        if (whole := re.sub(r"[.,]0+$", "", text)) != text and whole in spellings:
            ways = {"they are one value": MERGED, "they are two": EACH}
            raise UserError(
                f"{values.title} often has both {whole} and {text}. Choose:"
                + choices(
                    (said, flags(**{field: f"{values.title}:{w}"})) for said, w in ways.items()
                )
            )


def _check_no_measure(values: Values, field: str, label: Values) -> None:
    """Refuses a quantity whose every value would be a tiny group. Other whole numbers are ids."""
    numbers = mapped(values.cells, number, float)
    if numbers.isna().any() or numbers.nunique() <= _MOST_CODES:
        return
    is_measure = (numbers % 1 > 0).any() or _MEASURES & set(words(values.title))
    is_sparse = numbers.groupby([numbers, label.cells]).transform("size").median() < 10
    if (is_measure and is_sparse) or (field == "label" and numbers.nunique() > MAX_CLASSES):
        halves = f"{values.title}:{np.quantile(numbers, 0.5, method='higher'):g}"
        raise UserError(
            f"{values.title} is a number with {numbers.nunique():,} values, from "
            f"{numbers.min():g} to {numbers.max():g}, and each would be a category of its own "
            f"({values.title}:{EACH} asks for that). Cut it into ranges, with a colon before each "
            "cut:" + choices([("two ranges", flags(**{field: halves}))])
        )


def renames(given: str) -> list[tuple[str, str]]:
    """The old and the new name of each item of `data.names`."""
    pairs = (item.rpartition("=") for item in re.split(r",(?=[^,]*=)", given) if item)
    return [(old.strip(), new.strip()) for old, _, new in pairs]


def renamed(given: str, *columns: Coded) -> list[Coded]:
    """`given` is like "y 0=landbird,y 1=waterbird". A number that one column has may be bare."""
    result = [list(column.names) for column in columns]
    known = [(c, i, name) for c, names in enumerate(result) for i, name in enumerate(names)]
    for old, new in renames(given):
        found = [each for each in known if each[2] == old]
        found = found or [each for each in known if title_key(each[2]) == title_key(old)]
        bare = [each for each in known if old.isdigit() and each[2].endswith(f" {old}")]
        require(
            new and (found or len(bare) == 1),
            f"data.names cannot tell what {f'{old}={new}'.strip('=')!r} renames. Write OLD=NEW, "
            f"where OLD is one of: {some([name for *_, name in known], 20)}.",
        )
        for column, index, _ in found or bare:
            result[column][index] = new
    return [each._replace(names=tuple(names)) for each, names in zip(columns, result, strict=True)]


def group_names(classes: Sequence[str], attributes: Sequence[str], joint: str) -> tuple[str, ...]:
    """Results are stored by these names, so no two may be equal."""
    groups = tuple(classes)
    if len(attributes) > 1:
        groups = tuple(map(joint.join, itertools.product(classes, attributes)))
    for kind, names in (("classes", classes), ("attributes", attributes), ("groups", groups)):
        name, count = collections.Counter(names).most_common(1)[0]
        require(count == 1, f"Two {kind} are both called {name!r}. Rename a value in data.names.")
    return groups
