"""From `data.path` to a `Source`."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sbias.advice import choices, flags, some
from sbias.data import planting
from sbias.data.drawer import Drawer
from sbias.data.drawing import Drawing
from sbias.data.entries import Catalog
from sbias.data.framing import Framing
from sbias.data.own import categories, examples, fields, limits, rows, units
from sbias.data.own.examples import Examples
from sbias.data.own.images import cache
from sbias.data.own.images.originals import Originals
from sbias.data.own.options import Options
from sbias.data.own.partition import Partition
from sbias.data.own.readers import paths
from sbias.data.own.values import SPLITS, key
from sbias.data.source import OWN, Source
from sbias.errors import UserError, require
from sbias.host.store import hashed


def has_pixels(path: str, **settings: Any) -> bool:
    """Whether `load_own` would read images. This reads none."""
    options = Options(str(path), **settings)
    return fields.has_pixels(paths.read(options), options)


def load_own(
    path: str, frame: Framing | None = None, drawing: Drawing | None = None, **settings: Any
) -> Catalog:
    """A catalog with the one source "own". `settings` are the fields of `Options`.

    `frame` is how a pretrained backbone wants its images. `drawing` is the function that
    `plant` names, if any.
    """
    options = Options(str(path), **settings)
    found = examples.typed(paths.read(options), options)
    table, label, attribute, subjects = found.table, found.label, found.attribute, found.subjects
    limits.check_groups(len(label.names), len((label if options.plant else attribute).names))
    groups = categories.group_names(label.names, attribute.names, ", ")

    plant, framing, notes = None, None, list(table.notes)
    if found.features is None:
        stream, hashes, framing, about_pixels = cache.decoded(found.images, options, frame)
        pool, notes = cache.placed(stream, options.resident_mb), notes + about_pixels
        held = "images at {}×{}".format(*pool.shape[1:3])
    else:
        pool = found.features[:, None]
        hashes = np.array([hashed(row.tobytes()) for row in found.features], np.uint64)
        held = f"examples of {pool.shape[2]:,} features" if pool.size else "examples"
    if options.plant:
        look = options.symbol_size, options.symbol_brightness, options.texture_brightness
        bias = drawing or planting.Bias(options.plant, options.colors, *look)
        plant = planting.plant(bias, len(label.names), pool)
        groups = categories.group_names(label.names, plant.names, f" {plant.preposition} ")

    unit = units.of(found, hashes if pool.shape[-1] else None, options)
    given = np.zeros(len(pool), np.int32) if found.splits is None else found.splits
    partition, leaks = _partition(found, unit, hashes, options)
    sizes = len(label.names), len(attribute.names)
    drawer = Drawer(partition.rows, label.ids, attribute.ids, *sizes, plant, found.features is None)
    first = drawer.draw(0, None if plant else 1.0, 1.0)
    parts = [getattr(first, split) for split in SPLITS]
    if not options.is_judged:
        _check_splits(found, [part.row for part in parts], unit)
    source = Source(
        name=OWN,
        title=table.title + (f" with a planted {plant.title}" if plant else ""),
        pool=pool,
        class_names=label.names,
        attribute_names=(plant or attribute).names,
        group_names=groups,
        sizes={split: part.size for split, part in zip(SPLITS, parts, strict=True)},
        draw=drawer.draw,
        planted=bool(plant),
        has_own_look=bool(drawing),
        control_correlation=None,
        no_control=drawer.why_no_control(),
        framing=framing,
        units=unit.ids,
        guessed_subject=subjects.titles[0] if subjects and subjects.is_guessed else "",
        environments=found.environments,
        labels=label.ids,
        attributes=attribute.ids,
        given_splits=found.splits,
        predictions=found.predictions,
        model_classes=found.model_classes,
        originals=Originals(found.images, framing, found.paths) if framing else None,
        content_keys=functools.partial(cache.content_keys, found.images) if framing else None,
        columns=found.columns,
        paths=found.paths,
        files=table.names,
        label_title=label.title,
        attribute_title=attribute.title,
        has_pixels=found.features is None,
    )
    notes = [*leaks, *unit.notes, *notes]
    if not options.is_judged:
        notes += _split_notes(source, partition, [first.group(part) for part in parts], options)
    further = {
        "subjects": unit.ids if options.legacy else None,
        "environments": found.environments,
        "predictions": found.predictions,
        # The user's model sees details that the pool has lost.
        "originals": cache.content_keys(found.images) if options.runs_model and framing else None,
    }
    content = [each.tobytes() for each in (hashes, label.ids, attribute.ids, given)]
    content += [name.encode() + ids.tobytes() for name, ids in further.items() if ids is not None]
    names = label.title, attribute.title, groups, table.names
    return Catalog(
        {OWN: source},
        notes,
        f"{table.title} ({table.form}): {len(pool):,} {held}",
        hashlib.sha256(b"".join(content)).hexdigest(),
        units="" if unit.ids is None else hashlib.sha256(unit.ids.tobytes()).hexdigest(),
        names=hashlib.sha256(ascii(names).encode()).hexdigest(),
    )


def _partition(
    found: Examples, unit: units.Units, hashes: np.ndarray, options: Options
) -> tuple[Partition, list[str]]:
    """With notes on what the given splits leak."""
    label, is_judged = found.label.ids, options.is_judged
    strata = label if options.by_class else label * len(found.attribute.names) + found.attribute.ids
    given = np.full_like(label, 2 if is_judged else 0) if found.splits is None else found.splits
    if options.val_from_train:
        given = np.where(given == 1, units.UNUSED, given)
    given, notes = units.without_leaks(found, given, unit, is_judged)
    last = np.zeros(len(label), bool)
    if is_judged:  # and not trained on, so nothing is cut
        return Partition(strata, given, (), (0, 0, 0), None, last), notes
    if options.legacy:  # a picture that several subjects, or several rows, have
        picture = np.unique(hashes, return_inverse=True)[1]
        owner = np.arange(len(label)) if unit.ids is None else unit.ids
        last = np.bincount(np.unique(picture * len(label) + owner) // len(label))[picture] > 1
    shares = options.val_share, options.test_share
    caps = options.max_train, options.max_test, options.max_test
    return Partition(strata, given, shares, caps, unit.ids, last), notes


def _check_splits(found: Examples, parts: Sequence[np.ndarray], unit: units.Units) -> None:
    label = found.label
    for index in np.setdiff1d(np.arange(len(label.names)), label.ids[parts[0]]):
        ways = [] if found.splits is None else [rows.ANEW]
        if len(set(map(key, label.names))) < len(label.names):
            ways = [
                ("its spellings are one class", flags(label=f"{label.title or 'label'}:merged"))
            ]
        raise UserError(
            f"The class {label.names[index]!r} of {found.table.place(label.ids == index)} has no "
            "training images. Correct its name, add some, leave it out with data.keep, or raise "
            "data.max_train if that is set." + choices(ways)
        )
    things = "images" if unit.ids is None else "independent examples"
    for name, part in zip(SPLITS, parts, strict=True):
        require(
            len(part),
            " ".join([*unit.notes, f"There are too few {things} to make a {name} split:"])
            + f" that takes a group with at least 3 {things} in training. Add more, or choose a "
            "label and an attribute with fewer values." + choices(unit.ways_without),
        )


def _split_notes(
    source: Source, partition: Partition, groups: Sequence[np.ndarray], options: Options
) -> Iterator[str]:
    """`groups` holds the first seed's groups in each split."""
    shares = zip((1, 2), partition.shares, strict=True)
    stratum = "class" if options.by_class else "group"
    if made := [f"{SPLITS[i]} ({share:.0%})" for i, share in shares if i not in partition.given]:
        yield f"Each seed cuts {' and '.join(made)} from every {stratum} of the training images."
    if source.planted:
        yield "The planted attribute says nothing about the label in val and test."
    elif len(source.attribute_names) > 1:
        yield (
            f"Correlation and α do not apply, since {source.attribute_title or 'the attribute'} is "
            "the data's own. Val and test keep their group shares and may be as biased as "
            "training: read the worst group."
        )
    if options.val_from_train and source.given_splits is not None and 1 in source.given_splits:
        yield f"The {(source.given_splits == 1).sum():,} given validation images are not used."
    if (used := sum(source.sizes.values())) < (partition.given >= 0).sum():
        yield (
            f"Each seed uses {used:,} of the {len(partition.given):,} images. To use all, pass "
            f"{flags(max_train=0, max_test=0)}."
        )
    for split, present in zip(SPLITS, groups, strict=True):
        if len(empty := np.setdiff1d(np.arange(len(source.group_names)), present)):
            named = some([repr(source.group_names[index]) for index in empty], joint="; ")
            unknown = " Their accuracy is unknown, and worst-group figures leave them out."
            yield f"Empty groups in the {split} split: {named}.{unknown if split == 'test' else ''}"
