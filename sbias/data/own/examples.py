"""From the one table to the examples: the rows in use, with a type for each column in use."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sbias.data.own import (
    categories,
    class_order,
    expressions,
    features,
    fields,
    files,
    predictions,
    rows,
    subjects,
)
from sbias.data.own.categories import Coded
from sbias.data.own.expressions import Values
from sbias.data.own.images.content import Content, Images
from sbias.data.own.options import Options
from sbias.data.own.subjects import FILE_ID, Subjects
from sbias.data.own.table import Table
from sbias.data.own.values import SPLITS, mapped, spelled
from sbias.errors import require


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
    subject_ids: np.ndarray | None
    is_seen: np.ndarray  # whether any training row has its subject, also one that is left out
    environments: np.ndarray | None
    predictions: np.ndarray | None
    model_classes: Callable[[], class_order.Classes]
    columns: pd.DataFrame  # those that may hold a shortcut, as text

    def place(self, example: int) -> str:
        return self.table.places[self.table.frame.index[example]]

    @functools.cached_property
    def images(self) -> Images:
        def contents() -> Iterator[Content]:
            if not self.table.stored:
                return iter(self.paths)
            used = np.isin(np.arange(len(self.table.places)), self.table.frame.index)
            return itertools.compress(self.table.stored(), used)

        return Images(len(self.table.frame), contents, self.place)


def typed(table: Table, options: Options) -> Examples:
    """Chooses the rows, finds their files, and gives each column in use its type."""
    whole, asked = table, fields.asked(table, options)
    if table.title_of(asked["file_column"]) and not table.title_of(FILE_ID):
        table = table.having({FILE_ID: list(map(subjects.file_id, table.names))})
    with_ids = table
    table, given = rows.in_splits(rows.kept(table, options), options)
    splits = pd.Series(SPLITS[0], table.frame.index, object) if given is None else given

    # Each of these is read for all kept rows, so that one refusal counts every blank.
    values = fields.values(table, asked, options)
    blanks = {role: each.cells == "" for role, each in values.items()} | {"split": splits == ""}
    vectors, said, paths = None, None, []
    if embeddings := options.features or table.features:
        vectors = features.of_rows(table, embeddings)
        blanks["embedding"] = ~np.isfinite(vectors).all(1)
    elif not fields.has_pixels(table, options):
        vectors = np.zeros((len(splits), 0), np.float32)
    elif not table.stored:
        blanks = {"file name": table.column(asked["file_column"], "file_column") == ""} | blanks
    if options.prediction:
        said = predictions.written(table, whole, values["label"].cells, options)
        blanks["prediction"] = predictions.lacking(said, splits, given is not None)
    table = rows.filled(table, blanks, options)
    if vectors is None and not table.stored:
        table, located = files.resolved(table, asked["file_column"], splits, options)
        table = rows.one_for_each_image(table, located, values, asked["label"])
        paths = located[table.frame.index].tolist()

    index = table.frame.index
    values = {role: each._replace(cells=each.cells[index]) for role, each in values.items()}
    table, coded = categories.of(fields.noted(table, asked, options), values, asked, options)
    label, attribute = categories.renamed(options.names, coded["label"], coded["attribute"])
    known = functools.cache(
        lambda: class_order.classes(whole, values["label"], [coded["label"], label], options)
    )
    predicted = None
    if said:
        said = said._replace(cells=said.cells[index])
        predicted, note = class_order.read(said, label.ids, known())
        table = table.noting(note)

    used = {field: expressions.named(table, each) for field, each in asked.items() if each}
    taken = {*itertools.chain(*used.values()), *table.clashes, table.title_of(options.features)}
    unused = with_ids.frame[[title for title in table.titles if title not in taken]]
    found, links = None, []
    if asked["subject"]:
        subject = expressions.evaluate(with_ids, asked["subject"], "subject")
        found, links = Subjects([subject.title]), [subjects.ids(subject.cells)]
    elif not (options.subject or options.legacy):
        found = subjects.found(unused, index, label.ids, attribute.ids)
        links = [subjects.ids(unused[title]) for title in (found.titles if found else ())]
    ids, is_seen = None, np.zeros(len(index), bool)
    if links:
        every = pd.Series(subjects.linked(links), unused.index)
        ids = pd.factorize(every[index])[0].astype(np.int32)
        if options.is_judged:  # that model has seen the rows that this run does without
            is_seen = every[index].isin(every[rows.training(with_ids, options)]).to_numpy()
    suspects = {*unused, *used.get("attribute", ()), *used.get("environment", ())}
    suspects -= {*used["label"], *(found.titles if found else ())}
    return Examples(
        table=table,
        label=label,
        attribute=attribute,
        splits=None if given is None else mapped(given[index], SPLITS.index, np.int32).to_numpy(),
        paths=paths,
        features=None if vectors is None else vectors[splits.index.get_indexer(index)],
        subjects=found,
        subject_ids=ids,
        is_seen=is_seen,
        environments=_environments(values),
        predictions=predicted,
        model_classes=known,
        columns=table.frame[[t for t in whole.titles if t in suspects]].reset_index(drop=True),
    )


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
