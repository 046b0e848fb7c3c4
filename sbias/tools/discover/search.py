"""The columns and properties to test, each with whether it is foreign to the subject."""

import math
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sbias.data.source import Source
from sbias.tools import gaps
from sbias.tools.discover import attributes, exclusions, measures, properties, thresholds
from sbias.tools.discover.attributes import Attribute
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.properties import BACKDROP, DIMENSIONS, PLAINNESS
from sbias.tools.discover.suspects import CLEARED, COLUMN, FOUND, PROPERTY, UNSETTLED, Evidence

# What the subject itself can cause: a black cat makes an image dark, and a tower makes it tall.
_OF_TEXTURE = ("sharpness", properties.BYTES_PER_PIXEL)
_OF_CONTENT = ("brightness", "saturation", "aspect", BACKDROP, *_OF_TEXTURE)


def columns(source: Source, examples: Examples) -> Iterator[Attribute]:
    table = pd.DataFrame() if source.columns is None else source.columns.iloc[examples.row]
    for number, (name, column) in enumerate(table.items(), 1):
        if column.nunique(False) < 2:
            continue
        value, names = attributes.best_coded(str(name), column, examples)
        exclusion = exclusions.of_column(str(name), column, examples, source)
        foreign = Evidence(CLEARED, exclusion) if exclusion else _of_column(value, examples)
        yield Attribute(
            f"column-{number}", COLUMN, str(name), value, names, foreign, bool(exclusion)
        )


def _of_column(value: np.ndarray, examples: Examples) -> Evidence:
    signs = gaps.alignment(examples.counts(value, int(value.max()) + 1, examples.training))
    conflicting = examples.units(signs[examples.label, value] < 0)
    if signs.any() and conflicting < thresholds.FEWEST_CONFLICTING:
        return Evidence(UNSETTLED, "It nearly always matches the label, and may just restate it.")
    return Evidence(FOUND, "It is a column of your table, and varies within a class.")


def of_images(table: pd.DataFrame, examples: Examples) -> Iterator[Attribute]:
    """`table` has the properties of each example."""
    plainness = table[PLAINNESS].median() if PLAINNESS in table else math.nan
    for name, column in table.drop(columns=[DIMENSIONS, PLAINNESS], errors="ignore").items():
        if column.nunique(False) < 2:
            continue
        text = table[DIMENSIONS] if name == "size" else column.astype(str)
        attribute = Attribute(
            "property-" + re.sub(r"\W+", "-", str(name).lower()),
            PROPERTY,
            str(name),
            *attributes.coded(column),
            Evidence(FOUND, "It comes from the file or the camera, and not from the subject."),
            raw=pd.DataFrame({"value": column, "text": text}),
        )
        if name == "folder" and (exclusion := exclusions.of_folders(column, examples)):
            yield attribute._replace(foreign=Evidence(CLEARED, exclusion), is_excluded=True)
        elif name == BACKDROP and plainness < thresholds.PLAIN_BACKDROP:
            plain = Evidence(FOUND, "The subject stands out from a plain backdrop.")
            yield attribute._replace(foreign=plain)
        elif name in _OF_TEXTURE and plainness >= thresholds.FILLED:
            filled = Evidence(CLEARED, "The subject fills the picture, so this is its own texture.")
            yield attribute._replace(foreign=filled)
        elif name in _OF_CONTENT:
            yield attribute._replace(foreign=_of_content(attribute, examples))
        else:
            yield attribute


def _of_content(attribute: Attribute, examples: Examples) -> Evidence:
    link = measures.link(examples, attributes.suspect(attribute, examples))
    if link.size.low(1.96) >= thresholds.REVEALS:
        return Evidence(UNSETTLED, "It reveals the class, but the subject itself may cause it.")
    return Evidence(CLEARED, "The subject itself can cause it.")
