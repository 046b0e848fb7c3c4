"""From `data.path` to a `Source`."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from sbias.data.entries import Catalog
from sbias.data.framing import Framing
from sbias.data.own import checks, names, notes, planting
from sbias.data.own.drawer import Drawer
from sbias.data.own.images import cache
from sbias.data.own.images.content import Images
from sbias.data.own.listing import Listing
from sbias.data.own.options import Options
from sbias.data.own.partition import Partition
from sbias.data.own.values import SPLITS
from sbias.data.source import Source

OWN = "own"


def load_own(path: str, frame: Framing | None = None, **settings: Any) -> Catalog:
    """A catalog with the one source "own". `settings` are the fields of `Options`.

    `frame` is how a pretrained backbone wants its images.
    """
    from sbias.data.own import examples, features, layout  # pandas is slow to import

    options = Options(str(path), **settings)
    checks.check_options(options)
    listing = examples.listing(layout.read(options), options)
    label, attribute = listing.labels, listing.attribute.ids
    classes, attributes = names.renamed(options.names, listing.classes, listing.attribute.names)
    checks.check_categories(classes, len(classes if options.plant else attributes))
    groups = names.of_groups(classes, attributes, ", ", options.names)
    group = label * len(attributes) + attribute
    checks.check_files(listing, group, listing.splits)
    partition = _partition(listing, label if options.by_class else group, options)
    is_judged = listing.predictions is not None  # and not trained on, so any splits will do
    if not is_judged:
        checks.check_subjects(listing)
        checks.check_splits(listing, partition.rows(0))

    plant, framing, pixel_notes = None, None, list[str]()
    if listing.features is None:
        images = Images(len(label), listing.contents, listing.place)
        stream, hashes, framing, pixel_notes = cache.decoded(images, options, frame)
        pool = cache.placed(stream, options.resident_mb)
        held = "images at {}×{}".format(*pool.shape[1:3])
    else:
        pool, hashes = listing.features[:, None], features.hashes(listing.features)
        held = f"examples of {pool.shape[2]:,} features" if pool.size else "examples"
    partition = dataclasses.replace(partition, has_copy=_has_copy(hashes, listing.subjects))
    if options.plant:
        light = pool[:: -(-len(pool) // 64)].mean() > 255 / 2
        plant = planting.plant(options, len(classes), pool.shape[1:3], light)
        groups = names.of_groups(classes, plant.names, f" {plant.preposition} ", options.names)
    has_pixels = listing.features is None
    drawer = Drawer(partition, label, attribute, len(classes), len(attributes), plant, has_pixels)
    first = drawer.draw(0, None, 1.0) if plant else drawer.draw(0, 1.0, 1.0)
    parts = [getattr(first, split) for split in SPLITS]
    leaks = notes.leaks(listing, [part.row for part in parts], options)
    source = Source(
        name=OWN,
        title=listing.title + (f" with a planted {options.plant}" if plant else ""),
        pool=pool,
        class_names=classes,
        attribute_names=plant.names if plant else attributes,
        group_names=groups,
        sizes={split: part.size for split, part in zip(SPLITS, parts, strict=True)},
        draw=drawer.draw,
        planted=bool(plant),
        twin_correlation=None,
        no_twin=drawer.why_no_twin(),
        framing=framing,
        units=listing.subjects,
        pictures=np.unique(hashes, return_inverse=True)[1] if has_pixels else None,
        environments=listing.environments,
        leaking=tuple(leaks),
        labels=label,
        attributes=attribute,
        given_splits=listing.splits if listing.has_splits else None,
        predictions=listing.predictions,
        columns=listing.columns,
        paths=listing.files,
        files=listing.shown,
        label_title=listing.label_title,
        attribute_title=listing.attribute.title,
        has_pixels=has_pixels,
    )
    said = [*leaks.values(), *listing.notes, *pixel_notes]
    if not is_judged:
        said += notes.splits(listing, options, partition.given, source)
        present = [first.group(part) for part in parts]
        said += notes.empty_groups(listing, groups, present, None if plant else group)
    if pool.shape[2]:
        said += notes.copies(listing, hashes)
    summary = f"{listing.title} ({listing.form}): {len(pool):,} {held}"
    return Catalog({OWN: source}, said, summary, _fingerprint(listing, hashes))


def has_pixels(path: str, **settings: Any) -> bool:
    """Whether `load_own` would read images. This reads none."""
    from sbias.data.own import examples, layout

    options = Options(str(path), **settings)
    return examples.listing(layout.read(options), options).features is None


def _partition(listing: Listing, strata: np.ndarray, options: Options) -> Partition:
    given, has_copy = listing.splits, np.zeros(len(strata), bool)
    if listing.predictions is not None:
        given = given if listing.has_splits else np.full_like(given, SPLITS.index("test"))
        return Partition(strata, given, (), (0, 0, 0), has_copy)
    return Partition(
        group=strata,
        given=np.where(given == 1, -1, given) if options.val_from_train else given,
        shares=(options.val_share, options.test_share),
        caps=(options.max_train, options.max_test, options.max_test),
        has_copy=has_copy,
        subjects=listing.subjects,
    )


def _has_copy(hashes: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
    """Whether an image has a copy that a split could part it from."""
    picture = np.unique(hashes, return_inverse=True)[1]
    owner = np.arange(len(hashes)) if subjects is None else subjects
    owners = np.bincount(np.unique(picture * len(hashes) + owner) // len(hashes))
    return np.asarray(owners[picture] > 1)


def _fingerprint(listing: Listing, hashes: np.ndarray) -> str:
    parts = (hashes, listing.labels, listing.attribute.ids, listing.splits)
    sha = hashlib.sha256(b"".join(part.tobytes() for part in parts))
    for name in ("subjects", "environments", "predictions"):
        if (ids := getattr(listing, name)) is not None:
            sha.update(name.encode() + ids.tobytes())
    return sha.hexdigest()
