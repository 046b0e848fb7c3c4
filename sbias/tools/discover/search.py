"""Lists every suspect in one seed's examples."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from sbias.data.source import Source
from sbias.tools.discover import attributes, exclusions, probes, properties
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.properties import BYTES_PER_PIXEL, DIMENSIONS, Appearance
from sbias.tools.discover.slices import slices
from sbias.tools.discover.suspects import COLUMN, PROPERTY, Suspect


def suspects(
    source: Source,
    examples: Examples,
    appearance: Appearance | None,
    files: pd.DataFrame | None,
    seed: int,
) -> Iterator[Suspect]:
    """`appearance` and `files` have a row per example, and are None without images or files."""
    if source.columns is not None:
        for name, column in _varying(source.columns.iloc[examples.row]):
            exclusion = exclusions.of_column(name, column, examples, source)
            yield attributes.suspect(COLUMN, name, column, examples, exclusion=exclusion)
    if files is not None:
        yield from _in_files(source, examples, files, seed)
    if appearance is not None:
        yield from _in_pixels(source.class_names, examples, appearance, seed)
    if examples.features is not None:
        yield from slices(examples, source.class_names)


def _in_files(
    source: Source, examples: Examples, files: pd.DataFrame, seed: int
) -> Iterator[Suspect]:
    folders = properties.folders([source.files[row] for row in examples.row], source.class_names)
    dimensions, files = files[DIMENSIONS], files.drop(columns=DIMENSIONS)
    for name, column in _varying(files.assign(folder=folders.to_numpy())):
        yield attributes.suspect(
            PROPERTY,
            name,
            column,
            examples,
            in_file=name not in (BYTES_PER_PIXEL, "folder"),
            in_content=name == BYTES_PER_PIXEL,
            exclusion=exclusions.of_folders(column, examples) if name == "folder" else "",
            text=dimensions if name == "size" else None,
        )
    numbers = pd.get_dummies(files.drop(columns=BYTES_PER_PIXEL)).to_numpy(np.float32)
    if np.ptp(numbers, axis=0).any():
        yield probes.probe(probes.FILE_PROPERTIES, numbers, examples, source.class_names, seed)


def _in_pixels(
    class_names: Sequence[str], examples: Examples, appearance: Appearance, seed: int
) -> Iterator[Suspect]:
    for name, column in _varying(appearance.content):
        in_file = name == "greyscale"  # the camera or the file causes that, not the object
        yield attributes.suspect(PROPERTY, name, column, examples, in_file, not in_file)
    is_filled = probes.object_fills_picture(appearance.blocks, seed)
    yield probes.probe(probes.BORDER, appearance.border, examples, class_names, seed, is_filled)
    yield probes.probe(probes.CORNERS, appearance.corners, examples, class_names, seed, is_filled)
    yield probes.probe(probes.THUMBNAIL, appearance.thumbnail, examples, class_names, seed, True)


def _varying(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    return ((str(name), column) for name, column in table.items() if column.nunique(False) > 1)
