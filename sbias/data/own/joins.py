"""More columns from a second table, by a key."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sbias.advice import choices, flags, some
from sbias.data.own.expressions import conditions, named
from sbias.data.own.files import Names, is_image
from sbias.data.own.options import Options
from sbias.data.own.table import USUAL, Table
from sbias.data.own.values import is_missing, key, looked_up, mapped, trimmed
from sbias.errors import UserError, require


def joined(table: Table, other: Table, on: str, options: Options) -> Table:
    """With the columns of `other`, by the key `on`: NAME or OURS=THEIRS, or several with commas.

    A column that both have fills the first one's blanks. Where they disagree, both are kept.
    """
    # An examples.csv of ours has the names that results give the rows.
    is_ours = "conflict" in other.titles or not table.asked("file_column", options)
    is_result = is_ours and not on and "file" in other.titles
    ours, theirs = ("name", "file") if is_result else _keys(table, other, on, options)
    known = _key_cells(other, theirs)
    if is_result:  # a quote in front keeps a spreadsheet from taking a name for a formula
        keys = pd.Series(table.names, dtype=object)
        keys, known = (each.str.lstrip("'") for each in (keys, known))
    else:
        keys = _key_cells(table, ours)
    extra = other.frame.drop(columns=named(other, theirs))
    once = ~pd.concat([known, extra], axis=1).duplicated() & (known != "")
    extra, known = extra[once], known[once]
    matches = _matches(keys, known)
    for cell, found in zip(keys, matches, strict=True):
        if len(found) > 1:
            first, second = (other.places[known.index[row]] for row in found[:2])
            raise UserError(
                f"{cell!r} has two different rows: {first} and {second}. Keep one, or join on "
                "another key, as in data.join=TABLE:KEY."
            )
    require(
        any(map(len, matches)),
        f"No {ours} of {table.name}, such as {keys.iloc[0]!r}, is a {theirs} of {other.name}. "
        "Name the key, as in data.join=TABLE:KEY.",
    )
    positions = np.array([found[0] if len(found) else -1 for found in matches])
    columns, clashes = {}, dict(table.clashes)
    # Beside a model's predictions, a column with the label's name may be those predictions too.
    has_predictions = options.prediction and all(named(other, options.prediction))
    label = table.asked("label", options)
    if has_predictions and not label and (theirs_label := other.asked("label", options)):
        raise UserError(
            f"{other.name} has both the predictions and a column {theirs_label}, which may be "
            f"predicted too. Name the true label in data.label. {table.name} has "
            f"{some(table.titles, 20)}."
        )
    for title in extra:
        columns[title] = cells = np.append(extra[title].to_numpy(object), "")[positions]
        if mine := table.title_of(title):
            blank = mapped(table.frame[mine], is_missing, bool).to_numpy()
            may_fill = not (has_predictions and mine in named(table, label))
            columns[title] = np.where(blank & (cells != "") & may_fill, cells, table.frame[mine])
            pairs = set(zip(table.frame[mine][~blank], cells[~blank], strict=True))
            if not is_result and any(not is_missing(b) and key(a) != key(b) for a, b in pairs):
                clashes[mine] = f"first.{mine}", f"joined.{mine}"
                columns |= dict(zip(clashes[mine], (table.frame[mine], cells), strict=True))
    # The columns that the first table stands on stay, whatever the second calls its own.
    table = table.using(**{f: title for f in USUAL if (title := table.asked(f, Options()))})
    orders = {**other.orders, **table.orders}
    table = dataclasses.replace(table, clashes=clashes, orders=orders)
    return table.having(columns).noting(f"{Path(other.name).name} is joined on {theirs}.")


def check_clashes(table: Table, asked: dict[str, str]) -> None:
    """Refuses a column in use on which the joined tables disagree."""
    for title, versions in table.clashes.items():
        fields = [
            field
            for field, each in asked.items()
            if any(title in named(table, part) for part in conditions(each))
        ]
        if not fields:
            continue
        ways = []
        for own, other in (versions, versions[::-1]):
            sides = dict.fromkeys(fields, own.removesuffix(title))
            if "label" in sides and "prediction" in sides:
                sides["prediction"] = other.removesuffix(title)
            meaning = ", ".join(f"the {f} is in the {s[:-1]} table" for f, s in sides.items())
            start = re.compile(f"(?i)(^|(?<=,))(?={re.escape(title)})")
            typed = {field: start.sub(side, asked[field]) for field, side in sides.items()}
            ways.append((meaning, flags(**typed)))
        raise UserError(
            f"Both joined tables have a column {title}, and they disagree. Choose:" + choices(ways)
        )


def _key_cells(table: Table, names: str) -> pd.Series:
    if table.title_of(names) or "," not in names:
        return table.column(names, "join")
    first, *others = (mapped(table.column(name, "join"), key) for name in names.split(","))
    return first.str.cat(others, sep=" & ").astype(object)


def _matches(keys: pd.Series, known: pd.Series) -> Sequence[Sequence[int]]:
    """The positions in `known` for each key. A file's name may lack its extension or folders."""
    rows = known.groupby(mapped(known, trimmed).to_numpy()).indices
    lists = [*rows.values(), ()]
    found = [list(lists[i]) for i in looked_up(keys, {text: i for i, text in enumerate(rows)})]
    if is_image(keys.iloc[0]):
        left = keys[[not each for each in found]]
        index, by_key = Names(left.unique()), {each: list[int]() for each in left}
        names, taken = list(by_key), {row for each in found for row in each}
        for row, name in enumerate(known):
            for match in () if row in taken else index.matches(name):
                by_key[names[match]].append(row)
        return [exact or by_key[each] for each, exact in zip(keys, found, strict=True)]
    if any(map(is_image, known[:1])):
        index = Names(known)
        return [exact or index.matches(each) for each, exact in zip(keys, found, strict=True)]
    return found


def _keys(table: Table, other: Table, on: str, options: Options) -> tuple[str, str]:
    if on:
        ours, _, theirs = on.partition("=")
        return ours, theirs or ours
    ours = table.asked("file_column", options)
    if ours and (theirs := other.title_of(ours) or other.asked("file_column", Options())):
        return ours, theirs
    distinct = other.frame.drop_duplicates()
    shared = [title for title in other.titles if table.title_of(title)]
    unique = [title for title in shared if distinct[title].is_unique]
    # Scores under the label's name are unique too, but the first table holds none of them.
    ours_in = {title: table.column(title, "join") for title in unique}
    unique = [t for t in unique if len(unique) == 1 or ours_in[t].isin(other.frame[t]).mean() > 0.5]
    if len(unique) == 1 or len(shared) == 1:
        return (unique or shared)[0], (unique or shared)[0]
    if shared and not unique and not distinct.duplicated(shared).any():
        return ",".join(shared), ",".join(shared)
    raise UserError(
        f"Which columns join {other.name} ({some(other.titles, 12)}) to {table.name} "
        f"({some(table.titles, 12)})? Name them, as in data.join=TABLE:OURS=THEIRS."
    )
