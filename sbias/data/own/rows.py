"""Which rows of the table are used, and in which split."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from sbias.advice import choices, flags, some
from sbias.data.own import expressions
from sbias.data.own.expressions import EACH, Values
from sbias.data.own.options import Options
from sbias.data.own.table import Table
from sbias.data.own.values import (
    BITS,
    SPLIT_WORDS,
    SPLITS,
    is_missing,
    key,
    mapped,
    spelled,
    split_in,
)
from sbias.errors import UserError, require

ANEW = ("make new splits of all rows", flags(split_column="none"))


def kept(table: Table, options: Options) -> Table:
    before = len(table.frame)
    for condition in expressions.conditions(options.keep):
        meets = expressions.holds(table, condition, "keep")
        if not meets.any():
            values = sorted(table.frame[expressions.named(table, condition)[0]].unique())
            raise UserError(f"No row meets {condition!r} of data.keep, only {some(values, 10)}.")
        table = table.only(meets)
    note = f"data.keep leaves out {before - len(table.frame):,} of {before:,} rows."
    return table.noting(note) if options.keep else table


def filled(table: Table, blanks: Mapping[str, pd.Series], options: Options) -> Table:
    """Refuses rows that lack a value in use, or on request leaves them out."""
    blanks = {role: blank for role, blank in blanks.items() if blank.any()}
    if not blanks:
        return table
    lacking, roles = np.any(list(blanks.values()), 0), " or ".join(blanks)
    if options.skip_blanks and not lacking.all():
        return table.only(~lacking).noting(f"{lacking.sum():,} rows with no {roles} are left out.")
    role, blank = next(iter(blanks.items()))
    ways, remedy = [], "Fill in the blanks, which NA and NaN are too."
    if not lacking.all():
        ways.append((f"leave out those {lacking.sum():,}", flags(skip_blanks="true")))
    if role in ("label", "attribute") and (title := table.title_of(table.asked(role, options))):
        remedy += " Where a blank means no, give a condition such as COLUMN!=0|NA."
        cells = table.frame[title]
        if all(written := cells[blank].unique()):
            ways.append((f"{some(written)} is a value", flags(**{role: f"{title}:{EACH}"})))
    if list(blanks) == ["attribute"]:
        ways.append(("go without an attribute", flags(attribute="none")))
    raise UserError(
        f"The {role} is missing in {table.place(blank)}; {lacking.sum():,} of {len(blank):,} rows "
        f"have no {roles}. {remedy}" + choices(ways)
    )


def one_for_each_image(
    table: Table, paths: pd.Series, values: dict[str, Values], asked: str
) -> Table:
    """A table with a row for each object has one label for an image only by a condition."""
    index = table.frame.index
    image = pd.Series(pd.factorize(paths[index])[0], index)
    if image.is_unique:
        return table
    if expressions.is_condition(table, asked):
        holds = pd.Series(expressions.holds(table, asked, "label"), index)
        return table.only(index.isin(holds.groupby(image).idxmax()))  # a row that meets it, if any
    for role in (role for role in ("label", "attribute") if role in values):
        cells, title = spelled(values[role].cells[index]), values[role].title
        several = cells.groupby(image).transform("nunique") > 1
        common = cells.value_counts().index[:8] if role == "label" and title in table.titles else ()
        require(
            not several.any(),
            f"{table.name} is multi-label: {image[several].nunique():,} of {image.nunique():,} "
            f"images are under several {role}s, as in {table.place(several)}, and an image needs "
            "one. Remove the wrong rows."
            + choices((f"{each} or not", flags(label=f"{title}={each}")) for each in common),
        )
    return table


def in_splits(table: Table, options: Options) -> tuple[Table, pd.Series | None]:
    """Without the rows of extra splits, and each row's split by name, or "" for a blank."""
    asked = table.asked("split_column", options)
    require(
        asked or options.split_column or not options.splits,
        "data.splits names values of data.split_column. Set that.",
    )
    cells = table.column(asked, "split_column") if asked else None
    if cells is None or mapped(cells, is_missing, bool).all():
        ways = [] if options.split_column else list(_unused_splits(table, options))
        require(
            not (ways and options.is_judged),
            "The data seems to have splits, and a model must not be judged on its training rows. "
            "Choose:" + choices([*ways, ("all rows are held out", flags(split_column="none"))]),
        )
        return table.noting(*(f"To use {what}, pass {typed}." for what, typed in ways)), None
    values = [value for value in cells.unique() if not is_missing(value)]
    meaning = _meanings(str(cells.name), values, options.splits)
    extra = [value for value in values if value not in meaning]
    is_extra = cells.isin(extra).to_numpy()
    label = table.title_of(table.asked("label", options))
    labelled = not label or not mapped(table.frame[label][is_extra], is_missing, bool).all()
    # Beside a test split, id_test is a known extra. Any other value may be a split, or a slip.
    is_known = "test" in meaning.values() and None not in map(split_in, extra)
    untrained = "train" not in meaning.values() and not options.is_judged
    if extra and (untrained or (labelled and not (is_known or options.splits or options.legacy))):
        raise UserError(
            f"Unknown split {extra[0]!r} in {table.place(is_extra)}. Correct it, leave out "
            f"{some(extra)} with data.keep, or say in data.splits which values are which split, as "
            "in train=a,val=b,test=c|d. Or" + choices([ANEW])
        )
    require(not untrained, f"No row of {table.name} is in the training split." + choices([ANEW]))
    is_coded = not (options.splits or options.legacy) and meaning == {"0": "train", "1": "val"}
    ways = [("1 is train", "train=1,test=0"), ("1 is val", "train=0,val=1")]
    require(
        not is_coded or (cells == "1").mean() <= 0.5,
        f"Most rows have the {cells.name} 1, which usually means val. Choose:"
        + choices((said, flags(splits=typed)) for said, typed in ways),
    )
    if read := [f"{v} is {name}" for v, name in meaning.items() if key(v) not in SPLIT_WORDS]:
        table = table.noting(f"Of the splits, {some(read, 10)}.")
    if extra:
        why = "data.splits can make them train, val or test" if labelled else "They have no labels"
        where = some(extra, joint=" and ")
        table = table.noting(f"{is_extra.sum():,} images in {where} are left out. {why}.")
    return table.only(~is_extra), mapped(cells[~is_extra], lambda value: meaning.get(value, ""))


def training(table: Table, options: Options) -> pd.Index:
    """The rows that the data's own splits mark for training."""
    title = table.title_of(table.asked("split_column", options))
    cells = table.frame[title] if title else pd.Series(dtype=object)
    meaning = _meanings(title, list(cells.unique()), options.splits) if title else {}
    return cells.index[cells.map(meaning) == "train"]


def _unused_splits(table: Table, options: Options) -> Iterator[tuple[str, str]]:
    for title, cells in table.frame.items():
        values = list(cells.unique())
        is_few = 1 < len(values) <= 2 * len(SPLITS)
        if is_few and (_names_splits(values) or _is_mark(str(title), values)):
            yield f"the splits in {title}", flags(split_column=title)
    if not options.pattern:
        tops = {name.replace("\\", "/").partition("/")[0] for name in table.row_names}
        if _names_splits([top for top in tops if "." not in top]):
            yield "the files' folders as splits", flags(pattern="{split}/**")
    for name in table.split_lists:
        yield f"the splits that {name} list", flags(join=name)


def _names_splits(values: list[str]) -> bool:
    """Whether they mention training and another split."""
    return {0} < set(map(split_in, values)) - {None}


def _is_mark(title: str, values: list[str]) -> bool:
    """Whether it is a column of yes and no, such as `is_train` or `is_valid`."""
    return split_in(title) is not None and all(key(value) in BITS for value in values)


def _meanings(title: str, values: list[str], given: str) -> dict[str, str]:
    """A split is what `given` says, else its usual words, else the one value that mentions it."""
    if not given and _is_mark(title, values):
        marked = SPLITS[split_in(title) or 0]
        names = ("test" if marked == "train" else "train", marked)
        return {value: names[BITS[key(value)]] for value in values}
    meaning: dict[str, str] = {}
    for item in filter(None, given.split(",")):
        name, _, wanted = (part.strip() for part in item.partition("="))
        require(
            name in SPLITS and wanted, f"data.splits is like val=id_val,test=a|b, not {given!r}."
        )
        for each in wanted.split("|"):
            found = [value for value in values if key(value) == key(each)]
            require(
                found, f"No row has the split {each!r} of data.splits, only {some(values, 10)}."
            )
            require(found[0] not in meaning, f"data.splits names {each!r} twice. Keep one.")
            meaning |= dict.fromkeys(found, name)
    for index, name in enumerate(SPLITS):
        if name not in meaning.values():
            free = [value for value in values if value not in meaning]
            exact = [value for value in free if SPLIT_WORDS.get(key(value)) == index]
            near = [value for value in free if split_in(value) == index]
            meaning |= dict.fromkeys(exact or (near if len(set(map(key, near))) == 1 else ()), name)
    return meaning
