"""A table of the images in a folder, whose paths hold their classes."""

import dataclasses
import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sbias.advice import Ways, choices, counted, flags, some
from sbias.data.own.files import IMAGES, check_skipped, is_image
from sbias.data.own.images.content import NO_IMAGES
from sbias.data.own.options import Options
from sbias.data.own.readers import folder_levels, text
from sbias.data.own.table import Table, frame_of
from sbias.data.own.values import split_in
from sbias.errors import UserError, require

FORMS = ("folders", "a folder per class")
_MASKS = re.compile(r"(?i)mask|segment|ground.?truth|annotation|thumbnail|(\b|_)(gt|seg|labels?)\b")
_MASK_OF = re.compile(r"(?i)(.+?)[_.-](mask|seg|segmentation|gt)(_\d+)?\.\w+")


def table(root: Path, listing: Sequence[str], options: Options) -> Table:
    """Without `data.pattern`, the classes are read only where there is one way to do so."""
    images = list(filter(is_image, listing))
    arrays = [(n, flags(path=root / n)) for n in listing if n.lower().endswith(".npz")]
    kinds = sorted({Path(name).suffix or name for name in listing})
    require(
        images,
        f"{root} holds no images that sbias reads{f', only {some(kinds)}' if kinds else ''}. "
        "Convert them to PNG or JPEG, or correct data.path." + choices(arrays),
    )
    require(
        not options.features,
        f"data.features follows the rows of a table. Name that in data.path, not {root}.",
    )
    asks_for_masks = _MASKS.search(re.sub(r"\{\w+\}", "", options.pattern))
    names = images if asks_for_masks else _without_masks(images)
    top = os.path.commonpath([os.path.dirname(name) for name in names])
    others = [name for name in listing if not is_image(name)]
    inside = [n for n in others if os.path.dirname(n).startswith(top) and os.path.dirname(n) != top]
    unknown = [name for name in inside if not name.lower().endswith(NO_IMAGES)]
    notes = []
    if masks := sorted(set(images) - set(names)):
        notes.append(f"{counted(masks)} are left out: they are masks of the others.")
    if about := sorted(set(others) - set(unknown)):
        notes.append(
            f"Left out as not images: {counted(about, 'files')}, such as {Path(about[0]).name}."
        )
    rows = [*sorted(names, key=lambda name: name.split("/")), *unknown]
    found = Table(str(root), root.resolve().name, FORMS[0], frame_of({"file": rows}), rows)
    found = dataclasses.replace(found, folders=[root] * len(rows), has_headers=False, notes=notes)
    if options.pattern:
        return found
    return _with_classes(only_images(found, options), [n for n in about if n.endswith(".json")])


def only_images(table: Table, options: Options) -> Table:
    """Refuses files that may be examples in another format, unless the user leaves them out."""
    is_known = np.array(list(map(is_image, table.frame["file"])))
    if is_known.all():
        return table
    others = table.frame["file"][~is_known].tolist()
    kinds = sorted({Path(name).suffix or "no suffix" for name in others})
    said = counted(others, f"files ({some(kinds)})")
    check_skipped(
        f"{said} are in no format that sbias reads, such as {others[0]}. If they are images, "
        "convert them to PNG or JPEG. Or",
        options,
    )
    return table.only(is_known).noting(f"{said} are left out: they are in no known format.")


def _with_classes(found: Table, unread: Sequence[str]) -> Table:
    names = found.frame["file"].tolist()
    paths = folder_levels.understood(names)
    # Folders beside the splits that have no classes, such as `predict`, are not asked about.
    used = [path for path in paths if not path.split or split_in(path.split) is not None]
    if any(not path.levels for path in used):
        labels = f" If they are in {some(unread)}: {text.HOW_TO}" if unread else ""
        raise UserError(
            f"The classes of {found.name} are not clear.{unlabelled(names)} Give a table of labels "
            f"in data.path, or a data.pattern such as {{split}}/{{label}}.# for train/cat.12.jpg, "
            f"which leaves out what it does not match.{labels}"
            + choices(folder_levels.readings(paths))
        )
    if folder_levels.is_ambiguous(used):
        raise UserError(
            f"The folders of {found.name}, as in {names[0]}, can be read in several ways. "
            "Choose one:" + choices(folder_levels.readings(paths))
        )
    columns = {"label": [path.levels[0] if path.levels else "" for path in paths]}
    if any(path.split for path in paths):
        columns["split"] = [path.split for path in paths]
    if all(len(path.levels) > 1 for path in used):
        columns["subfolder"] = ["/".join(path.levels[:2]) for path in paths]
        inner = flags(pattern=folder_levels.pattern(paths, ["*", "{label}"]))
        found = found.noting(f"Outer folders are the classes. For the inner ones, pass {inner}.")
    orders = {"label": sorted(set(columns["label"]) - {""})}  # as image loaders number them
    return dataclasses.replace(found.having(columns), form=FORMS[1], orders=orders)


def _without_masks(names: Sequence[str]) -> list[str]:
    """Masks lie in a folder beside one of images, or are like a_mask.png beside a.png."""
    folders = {tuple(name.split("/")[:-1]) for name in names}
    is_images = IMAGES.fullmatch
    parents = {each[:i] for each in folders for i, name in enumerate(each) if is_images(name)}
    masked = set()
    for folder in folders:
        if any(folder[:i] in parents and _MASKS.search(name) for i, name in enumerate(folder)):
            masked.add("/".join(folder))
    stems = {name.rpartition(".")[0] for name in names}
    masks = {mask[0] for mask in map(_MASK_OF.fullmatch, names) if mask and mask[1] in stems}
    return [name for name in names if name not in masks and name.rpartition("/")[0] not in masked]


def ways(images: Sequence[str]) -> Ways:
    return folder_levels.readings(folder_levels.understood(_without_masks(images)))


def outer_classes(images: Sequence[str]) -> str:
    """A pattern that takes classes from the folders, if there are any, and keeps every image."""
    paths = folder_levels.understood(_without_masks(images))
    if len({path.levels[0] for path in paths if path.levels}) < 2:
        return ""
    loose = folder_levels.pattern([path for path in paths if not path.levels], [])
    return "|".join(filter(None, [loose, folder_levels.pattern(paths, ["{label}"])]))


def unlabelled(images: Sequence[str]) -> str:
    """A sentence on the images that are in no class's folder, if there are any."""
    paths = folder_levels.understood(images)
    loose = [name for name, path in zip(images, paths, strict=True) if not path.levels]
    count = counted(loose, "such images")
    return f" {loose[0]} is in no class's folder; there are {count}." if loose else ""
