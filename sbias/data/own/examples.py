"""From the one table to the examples: which rows are used, and what their columns mean."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbias.advice import choices, flags, some
from sbias.data.own import (
    categories,
    class_order,
    expressions,
    features,
    files,
    joins,
    predictions,
    rows,
    subjects,
)
from sbias.data.own.categories import Coded
from sbias.data.own.expressions import Values
from sbias.data.own.images.content import Content, Images
from sbias.data.own.options import Options
from sbias.data.own.subjects import FILE_ID, Subjects
from sbias.data.own.table import USUAL, Table
from sbias.data.own.values import SPLITS, key, mapped, number, spelled, trimmed
from sbias.errors import UserError, require

_ROLES = ("label", "attribute", "subject", "environment")
NO_ATTRIBUTE = "To study a shortcut, name its column with --config.data.attribute."


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Arrays and lists have an entry for each example."""

    table: Table  # with the examples' rows, in their order
    label: Coded
    attribute: Coded
    splits: np.ndarray | None  # 0, 1 or 2, where the data has them
    paths: Sequence[Path]  # where images are files
    features: np.ndarray | None  # in place of images; of width 0 where predictions need neither
    subjects: Subjects | None
    environments: np.ndarray | None
    predictions: np.ndarray | None
    columns: pd.DataFrame  # those that may hold a shortcut, as text

    def place(self, example: int) -> str:
        return self.table.places[self.table.frame.index[example]]

    @property
    def names(self) -> list[str]:
        return [self.table.row_names[row] for row in self.table.frame.index]

    @functools.cached_property
    def images(self) -> Images:
        def contents() -> Iterator[Content]:
            if not self.table.stored:
                return iter(self.paths)
            used = np.isin(np.arange(len(self.table.places)), self.table.frame.index)
            return itertools.compress(self.table.stored(), used)

        return Images(len(self.table.frame), contents, self.place)


def has_pixels(table: Table, options: Options) -> bool:
    has_images = table.stored or table.asked("file_column", options) or not options.prediction
    return bool(has_images and not (options.features or table.features))


def typed(table: Table, options: Options) -> Examples:
    """Chooses the rows, finds their files, and gives each column in use its type."""
    whole, asked = table, _asked(table, options)
    if table.title_of(asked["file_column"]) and not table.title_of(FILE_ID):
        names = (table.row_names[row] for row in table.frame.index)
        table = table.having({FILE_ID: list(map(subjects.file_id, names))})
    chosen = _chosen(table, asked, options)
    table, paths = chosen.table, []
    if has_pixels(table, options) and not table.stored:
        table, located = files.resolved(table, asked["file_column"], chosen.splits, options)
        table = _one_row_each(table, located, chosen.values, asked["label"])
        paths = located[table.frame.index].tolist()

    index = table.frame.index
    values = {role: each._replace(cells=each.cells[index]) for role, each in chosen.values.items()}
    table, coded = _categories(table, values, asked, options)
    label, attribute = categories.renamed(options.names, coded["label"], coded["attribute"])
    predicted = None
    if said := chosen.predictions:
        known = _classes(whole, asked, values["label"], [coded["label"], label], options)
        predicted, note = class_order.read(said._replace(cells=said.cells[index]), label.ids, known)
        table = table.noting(note)

    used = {field: expressions.named(table, each) for field, each in asked.items() if each}
    taken = {*itertools.chain(*used.values()), *table.clashes, table.title_of(options.features)}
    unused = table.frame[[title for title in table.titles if title not in taken]]
    found = None
    if subject := values.get("subject"):
        found = Subjects(subjects.of_columns(subject.cells.to_frame()), [subject.title])
    elif not (options.subject or options.legacy):
        found = subjects.found(unused, label.ids, attribute.ids)
    suspects = {*unused, *used.get("attribute", ()), *used.get("environment", ())}
    suspects -= {*used["label"], *(found.titles if found else ())}
    splits = mapped(chosen.splits[index], SPLITS.index, np.int32).to_numpy()
    positions = chosen.splits.index.get_indexer(index)
    return Examples(
        table=table,
        label=label,
        attribute=attribute,
        splits=splits if chosen.has_splits else None,
        paths=paths,
        features=None if chosen.features is None else chosen.features[positions],
        subjects=found,
        environments=_environments(values),
        predictions=predicted,
        columns=table.frame[[t for t in whole.titles if t in suspects]].reset_index(drop=True),
    )


class _Chosen(NamedTuple):
    """The table lacks the rows with blanks, which the rest still has."""

    table: Table
    splits: pd.Series
    has_splits: bool
    values: dict[str, Values]
    predictions: predictions.Written | None
    features: np.ndarray | None


def _chosen(table: Table, asked: dict[str, str], options: Options) -> _Chosen:
    """The rows that the user keeps, and that have every value in use."""
    every, (table, given) = table, rows.in_splits(rows.kept(table, options), options)
    splits = pd.Series(SPLITS[0], table.frame.index, object) if given is None else given
    values = _values(table, asked, options)
    blanks = {role: each.cells == "" for role, each in values.items()} | {"split": splits == ""}
    vectors, said = None, None
    if embeddings := options.features or table.features:
        vectors = features.of_rows(table, embeddings)
        blanks["embedding"] = ~np.isfinite(vectors).all(1)
    elif not has_pixels(table, options):
        vectors = np.zeros((len(splits), 0), np.float32)
    elif not table.stored:
        blanks = {"file name": table.column(asked["file_column"], "file_column") == ""} | blanks
    if options.prediction:
        said = predictions.written(table, every, options)
        said = predictions.with_blanks(said, values["label"].cells)
        blanks["prediction"] = predictions.lacking(said, splits, given is not None)
    table = rows.filled(table, blanks, splits, options)
    return _Chosen(table, splits, given is not None, values, said, vectors)


def _asked(table: Table, options: Options) -> dict[str, str]:
    """What each field stands for, where there is no doubt about that."""
    require(
        has_pixels(table, options) or not options.plant,
        "A bias is planted in pixels, and this data has none. Name its own attribute in "
        "data.attribute, and leave data.plant unset.",
    )
    asked = {field: table.asked(field, options) for field in USUAL}
    asked["prediction"] = options.prediction
    if table.stored and not table.title_of(asked["file_column"]):
        asked["file_column"] = ""
    if has_pixels(table, options) and not table.stored and not table.title_of(asked["file_column"]):
        unique = (t for t in table.titles if table.frame[t].is_unique)
        raise UserError(
            f"{table.name} has no header with a column {options.file_column or 'of image files'}, "
            f"only {some(table.titles, 20)}. Name it, or give embeddings in data.features."
            + choices(
                (f"such as {table.frame[t].iloc[0]!r:.60}", flags(file_column=t)) for t in unique
            )
        )
    if not asked["label"]:
        ways = ((said, flags(label=each)) for said, each in expressions.label_candidates(table))
        raise UserError(
            f"Which column of {table.name} is the label? It has {some(table.titles, 50)}. Name one "
            "in data.label, or with {label} in data.pattern." + choices(ways)
        )
    labels = expressions.named(table, asked["label"])
    if options.ignores_attribute or (not options.attribute and asked["attribute"] in labels):
        asked["attribute"] = ""
    if options.legacy:
        return asked
    joins.check_clashes(table, asked)
    require(
        not set(labels) & set(expressions.named(table, options.prediction)) - {""},
        f"The label {asked['label']} cannot be its own prediction. Name the model's column in "
        "data.prediction.",
    )
    if not options.label and "label" not in table.usual:
        taken = {
            t for f, each in asked.items() if f != "label" for t in expressions.named(table, each)
        }
        usual = [t for t in map(table.title_of, USUAL["label"].split()) if t and t not in taken]
        require(
            len({pd.factorize(table.frame[t])[0].tobytes() for t in usual}) < 2,
            f"Which column of {table.name} is the label? These differ:"
            + choices((f"such as {table.frame[t].iloc[0]!r:.60}", flags(label=t)) for t in usual),
        )
    return asked


def _values(table: Table, asked: dict[str, str], options: Options) -> dict[str, Values]:
    label = table.title_of(asked["label"])
    if label and options.classes:  # so that NA can be one
        table = dataclasses.replace(table, orders={**table.orders, label: options.classes})
    found = {role: expressions.evaluate(table, asked[role], role) for role in _ROLES if asked[role]}
    if options.classes:
        found["label"] = found["label"]._replace(order=options.classes)
    if options.legacy:
        return {role: each._replace(cells=spelled(each.cells, 1)) for role, each in found.items()}
    return found


def _one_row_each(table: Table, paths: pd.Series, values: dict[str, Values], asked: str) -> Table:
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


def _categories(
    table: Table, values: dict[str, Values], asked: dict[str, str], options: Options
) -> tuple[Table, dict[str, Coded]]:
    found = {"attribute": Coded(np.zeros(len(table.frame), np.int32), ("any",))}
    if table.has_headers:
        used = (
            f"{v} ({f.removesuffix('_column')})"
            for f, v in asked.items()
            if v and all(expressions.named(table, v))
        )
        lacking = [] if asked["attribute"] or options.ignores_attribute else [NO_ATTRIBUTE]
        table = table.noting(f"The columns in use are {', '.join(used)}.", *lacking)
    for role, each in values.items():
        if role == "subject":
            continue
        is_plain, prefix = table.title_of(asked[role]), "class" if role == "label" else role
        if is_plain and role == "label" and table.has_headers:
            categories.check_label(each)
        if is_plain and role == "label" and not (options.classes or options.legacy):
            ways = [("leave it out", rows.keeping(f"{is_plain}!=-1", options))]
            ways.append(("it is a class", flags(label=f"{is_plain}:each")))
            require(
                not {"-1", "0", "1"} <= set(map(key, each.cells.unique())),
                f"{is_plain} has the value -1, which often means unknown. Choose:" + choices(ways),
            )
        if is_plain:
            categories.check_no_measure(each, role, values["label"])
        if table.has_headers:
            prefix = asked[role] if is_plain else each.title
            prefix = each.title if table.keeps_case else prefix.lower()
        found[role], notes = categories.coded(table, each, role, prefix)
        if not (table.has_headers or getattr(options, role)):
            found[role] = found[role]._replace(title="")
        table = table.noting(*notes)
    require(
        len(found["label"].names) > 1,
        f"All images have the label {found['label'].names[0]!r}. Give at least two classes.",
    )
    return table, found


def _classes(
    whole: Table, asked: dict[str, str], label: Values, coded: Sequence[Coded], options: Options
) -> class_order.Classes:
    """`coded` is the label before and after data.names, and `whole` the table before data.keep."""
    ids, known = coded[0].ids, dict[str, int]()
    spellings = collections.Counter(zip(map(trimmed, label.cells), ids.tolist(), strict=True))
    usual = sorted(spellings, key=lambda each: (each[1], -spellings[each]))
    for name, index in [*usual, *((n, i) for each in coded for i, n in enumerate(each.names))]:
        known.setdefault(name, index)
    if options.classes:
        return class_order.Classes(known, options.classes, "stated")
    if label.title in whole.orders and whole.title_of(asked["label"]):
        is_named = whole.title_of(options.prediction) in whole.orders
        return class_order.Classes(
            known, whole.orders[label.title], "sorted" if is_named else "stored"
        )
    order = [*{index: name for name, index in reversed(usual)}.values()][::-1]
    if whole.title_of(asked["label"]) and not expressions.is_condition(whole, options.prediction):
        names = spelled(expressions.evaluate(whole, label.title, "label").cells).unique()
        order = sorted(filter(None, names), key=lambda name: (np.nan_to_num(number(name)), name))
    return class_order.Classes(known, order, "sorted")


def _environments(values: dict[str, Values]) -> np.ndarray | None:
    if "environment" not in values:
        return None
    column, label = values["environment"], values["label"]
    require(
        label.cells.groupby(column.cells).nunique().max() > 1,
        f"Each value of {column.title} has one class only, so nothing can be alike in all "
        "environments. Name another column in data.environment, such as the hospital, or none.",
    )
    return pd.factorize(spelled(column.cells))[0].astype(np.int32)
