"""Every suspect that one seed's examples offer."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from sbias.data.source import Source
from sbias.tools.discover import excuses, probes, properties
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.properties import Looks
from sbias.tools.discover.slices import slices
from sbias.tools.discover.suspects import COLUMN, PROPERTY, Suspect
from sbias.tools.discover.traits import trait

_OF_CONTENT = "bytes per pixel"


def suspects(
    source: Source, examples: Examples, looks: Looks | None, facts: pd.DataFrame | None, seed: int
) -> Iterator[Suspect]:
    """`looks` and `facts` have a row per example, where there are images and files."""
    names = source.class_names

    def varying(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
        return ((str(name), column) for name, column in table.items() if column.nunique(False) > 1)

    if source.columns is not None:
        for name, column in varying(source.columns.iloc[examples.row]):
            excuse = excuses.of_column(name, column, examples, source)
            yield trait(COLUMN, name, column, examples, excuse=excuse)
    if facts is not None:
        folders = properties.folders([source.files[row] for row in examples.row], names)
        for name, column in varying(facts.assign(folder=folders.to_numpy())):
            in_file = name not in (_OF_CONTENT, "folder")
            excuse = excuses.of_folders(column, examples) if name == "folder" else ""
            yield trait(PROPERTY, name, column, examples, in_file, name == _OF_CONTENT, excuse)
        numbers = pd.get_dummies(facts.drop(columns=_OF_CONTENT)).to_numpy(np.float32)
        if np.ptp(numbers, axis=0).any():
            yield probes.probe(probes.FILE_FACTS, numbers, examples, names, seed)
    if looks is not None:
        for name, column in varying(looks.content):
            is_grey = name == "greyscale"  # by the camera or the file, not by the object
            yield trait(PROPERTY, name, column, examples, is_grey, not is_grey)
        yield probes.probe(probes.BORDER, looks.border, examples, names, seed)
        yield probes.probe(probes.CORNERS, looks.corners, examples, names, seed)
        yield probes.probe(probes.THUMBNAIL, looks.thumbnail, examples, names, seed)
    if examples.features is not None:
        yield from slices(examples, names)
