"""The fix as data, for people who train with their own code."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from sbias.data.own.values import SPLITS
from sbias.errors import require
from sbias.host import counting
from sbias.host.text import as_text
from sbias.tools.discover.records import file_name
from sbias.tools.edited import VERSIONS
from sbias.tools.mitigate.removal import Removal, group_names

TABLE, UNEDITED = "metadata.csv", "none"


def write(removal: Removal, folder: Path) -> Path:
    """Returns the table's path. The folder appears whole or not at all."""
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} exists, and is not an empty folder. Choose another path.",
    )
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{folder.name}.", folder.parent) as parent:
        staging, table = Path(parent, "dataset"), _table(removal)
        staging.mkdir()
        if removal.reuse.data.task.source().has_pixels:
            _write_images(removal, table, staging)
        else:
            table = table.assign(file=table.source)
        table = table.drop(columns="position").map(
            lambda v: as_text(v) if isinstance(v, str) else v
        )
        table.to_csv(staging / TABLE, index=False, lineterminator="\n")
        staging.replace(folder)
    return folder / TABLE


def _table(removal: Removal) -> pd.DataFrame:
    """Test images stay as they are. Each group of a split has the same total weight."""
    examples, source = removal.reuse.examples, removal.reuse.data.task.source()
    is_edited = (examples.split < 2) & bool(removal.edited.regions)
    position = np.arange(len(is_edited)).repeat(np.where(is_edited, len(VERSIONS), 1))
    turn = np.arange(len(position)) - np.searchsorted(position, position)
    edit = np.where(is_edited[position], np.array(VERSIONS)[turn], UNEDITED)
    (values, names), label = removal.attribute, examples.label[position]
    split = np.array(SPLITS)[examples.split[position]]
    groups = np.array(group_names(source.class_names, names))
    table = pd.DataFrame(
        {
            "file": list(map(_file, split, position.tolist(), edit)),
            "label": np.array(source.class_names)[label],
            "split": split,
            "group": groups[label * len(names) + values[position]],
            "weight": 1.0,
            "edit": edit,
            "subject": examples.subject[position],
            "source": [file_name(source, row) for row in examples.row[position]],
            "position": position,
        }
    )
    inverse = 1 / table.groupby(["split", "group"]).weight.transform("size")
    return table.assign(weight=(inverse / inverse.groupby(table.split).transform("mean")).round(6))


def _file(split: str, position: int, edit: str) -> str:
    """A number, since users' file names repeat between folders."""
    return f"{split}/{position}{'' if edit == UNEDITED else f'-{edit}'}.png"


def _write_images(removal: Removal, table: pd.DataFrame, folder: Path) -> None:
    """All are PNG, so that no format or compression reveals the class."""
    for split in set(table.split):
        (folder / split).mkdir()
    by_image, data = table.groupby("position"), removal.reuse.data
    for _, rows in counting.counted(by_image, "Writing images", by_image.ngroups):
        position = int(rows.position.iloc[0])
        images = removal.edited.versions(position) if len(rows) > 1 else [data.picture(position)]
        for file, image in zip(rows.file, images, strict=True):
            image.save(folder / file, compress_level=1)
