"""Which columns `data.label` and the other fields stand for."""

import dataclasses

import pandas as pd

from sbias.advice import choices, flags, some
from sbias.data.own import expressions, joins
from sbias.data.own.expressions import Values, named
from sbias.data.own.options import Options
from sbias.data.own.table import USUAL, Table
from sbias.data.own.values import spelled
from sbias.errors import UserError, require

_ROLES = ("label", "attribute", "subject", "environment")
NO_ATTRIBUTE = "To study a shortcut, name its column with --config.data.attribute."


def has_pixels(table: Table, options: Options) -> bool:
    has_images = table.stored or table.asked("file_column", options) or not options.prediction
    return bool(has_images and not (options.features or table.features))


def asked(table: Table, options: Options) -> dict[str, str]:
    """What each field stands for, where there is no doubt about that."""
    require(
        has_pixels(table, options) or not options.plant,
        "A bias is planted in pixels, and this data has none. Name its own attribute in "
        "data.attribute, and leave data.plant unset.",
    )
    found = {field: table.asked(field, options) for field in USUAL}
    found["prediction"] = options.prediction
    if not table.title_of(found["file_column"]):
        require(
            table.stored or not has_pixels(table, options),
            f"{table.name} has no header with a column {options.file_column or 'of image files'}, "
            f"only {some(table.titles, 20)}. Name it in data.file_column, or give embeddings in "
            "data.features.",
        )
        found["file_column"] = ""
    if not found["label"]:
        ways = ((said, flags(label=each)) for said, each in expressions.label_candidates(table))
        raise UserError(
            f"Which column of {table.name} is the label? It has {some(table.titles, 50)}. Name one "
            "in data.label, or with {label} in data.pattern." + choices(ways)
        )
    labels = named(table, found["label"])
    if options.ignores_attribute or (not options.attribute and found["attribute"] in labels):
        found["attribute"] = ""
    if options.legacy:
        return found
    joins.check_clashes(table, found | {"keep": options.keep})
    require(
        not set(labels) & set(named(table, options.prediction)) - {""},
        f"The label {found['label']} cannot be its own prediction. Name the model's column in "
        "data.prediction.",
    )
    if not options.label and "label" not in table.usual:
        taken = {t for field in found.keys() - {"label"} for t in named(table, found[field])}
        usual = [t for t in map(table.title_of, USUAL["label"].split()) if t and t not in taken]
        require(
            len({pd.factorize(table.frame[t])[0].tobytes() for t in usual}) < 2,
            f"Which column of {table.name} is the label? These differ:"
            + choices((f"such as {table.frame[t].iloc[0]!r:.60}", flags(label=t)) for t in usual),
        )
    return found


def values(table: Table, asked: dict[str, str], options: Options) -> dict[str, Values]:
    label = table.title_of(asked["label"])
    if label and options.classes:  # so that NA can be one
        table = dataclasses.replace(table, orders={**table.orders, label: options.classes})
    found = {role: expressions.evaluate(table, asked[role], role) for role in _ROLES if asked[role]}
    if options.classes:
        found["label"] = found["label"]._replace(order=options.classes)
    if options.legacy:
        return {role: each._replace(cells=spelled(each.cells, 1)) for role, each in found.items()}
    return found


def noted(table: Table, asked: dict[str, str], options: Options) -> Table:
    if not table.has_headers:
        return table
    columns = {field: each for field, each in asked.items() if each and all(named(table, each))}
    used = (f"{each} ({field.removesuffix('_column')})" for field, each in columns.items())
    table = table.noting(f"Columns read from your table: {', '.join(used)}.")
    return table if asked["attribute"] or options.ignores_attribute else table.noting(NO_ATTRIBUTE)
