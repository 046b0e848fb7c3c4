"""CelebA's attribute and partition lists (Liu et al. 2015), as published or as Kaggle's CSV."""

import dataclasses
from pathlib import Path

from sbias.data import folders
from sbias.data.own.joins import joined
from sbias.data.own.options import Options
from sbias.data.own.readers import tables
from sbias.data.own.table import Table
from sbias.data.own.values import mapped, tidy
from sbias.errors import UserError

_ATTRIBUTES, _PARTITION = "list_attr_celeba", "list_eval_partition"
_TASK = {"label": "Blond_Hair", "attribute": "Male"}  # of Sagawa et al. 2020


def find(path: Path) -> Path | None:
    """The attribute list, given either list or a folder above them."""
    if path.is_dir() or path.stem.lower() == _PARTITION:
        return _named(path if path.is_dir() else _top(path), _ATTRIBUTES)
    return path if path.stem.lower() == _ATTRIBUTES and path.exists() else None


def table(path: Path, options: Options) -> Table:
    faces = tables.read(path, Options(encoding=options.encoding))[""].using(**_TASK)
    if path.suffix.lower() == ".txt" and (short := faces.frame.iloc[:, -1:] == "").any(axis=None):
        raise UserError(f"A value is missing in {faces.place(short)}. Download it again.")
    asked = (each for field in _TASK for each in faces.asked(field, options).split(","))
    for title in set(map(faces.title_of, asked)) - {""}:
        words = {"1": title, "0": f"not {title}", "-1": f"not {title}", "": ""}
        cells = mapped(faces.frame[title], tidy).map(words)
        if cells.isna().any():
            raise UserError(f"{title} is not 1 or -1 in {faces.place(cells.isna())}. Correct it.")
        faces = faces.having({title: cells})
    if partition := _named(_top(path), _PARTITION):
        splits = tables.read(partition, Options(encoding=options.encoding))[""]
        frame = splits.frame.rename(columns={"label": "partition"})
        faces = joined(faces, dataclasses.replace(splits, frame=frame), "", options)
    tops = [_top(path)] * len(faces.frame)
    return dataclasses.replace(faces, title="CelebA", form="CelebA's lists", folders=tops, notes=())


def _top(path: Path) -> Path:
    """The official download keeps the lists in Anno/ and Eval/, beside Img/."""
    folder = path.absolute().parent
    return folder.parent if folder.name.lower() in ("anno", "eval") else folder


def _named(top: Path, stem: str) -> Path | None:
    files = (folder / name for folder, names in folders.walk(top, 1) for name in names)
    found = (file for file in files if file.name.lower() in (f"{stem}.txt", f"{stem}.csv"))
    return next(found, None)
