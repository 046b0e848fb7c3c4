"""Each example's unit: its subject, together with all copies of that subject's images."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbias.advice import Ways, choices, flags, some
from sbias.data.own.examples import Examples
from sbias.data.own.images import cache, copies
from sbias.data.own.options import Options
from sbias.data.own.rows import ANEW
from sbias.data.own.subjects import linked
from sbias.data.streamed import StreamedPool
from sbias.errors import require

UNUSED = -1  # in place of a split
_AUGMENTED = re.compile(r"\.rf\.[0-9a-f]{32}\.\w+$")  # how Roboflow names its copies of an image
_ENOUGH = 10  # test units of a class


class Units(NamedTuple):
    ids: np.ndarray | None  # from 0; None where every example is its own
    notes: list[str]
    ways_without: Ways  # the flags that turn off each kind of link


def of(examples: Examples, hashes: np.ndarray | None, options: Options) -> Units:
    """`hashes` are of each example's pixels or features, if it has any."""
    links, notes, ways = [], [], []
    if examples.subjects and (ids := examples.subject_ids) is not None:
        links.append(ids)
        named = " with ".join(examples.subjects.titles)
        notes.append(
            f"{named} is taken as the subject: the {len(ids):,} examples show "
            f"{ids.max() + 1:,} subjects. Splits and intervals count subjects."
            + ("" if options.subject else " Setting data.subject to none turns that off.")
        )
        ways.append((f"{named} is not a subject", flags(subject="none")))
    if hashes is not None and options.copies != "none" and not options.legacy:
        pictures = linked(_pictures(examples, hashes, options))
        first = np.unique(pictures, return_index=True)[1][pictures]
        if len(later := np.flatnonzero(first != np.arange(len(first)))):
            links.append(pictures)
            notes.append(
                f"{len(later):,} examples are copies of others, as {examples.place(later[0])} is "
                f"of {examples.place(first[later[0]])}. Copies count as one example."
            )
            is_exact = (hashes == hashes[first]).all()
            ways.append(("these are not copies", flags(copies="none" if is_exact else "exact")))
    return Units(linked(links) if links else None, notes, ways)


def _pictures(examples: Examples, hashes: np.ndarray, options: Options) -> list[np.ndarray]:
    if examples.features is not None:
        return [hashes]
    # Whole images at one size, so that the units do not depend on the backbone.
    whole = cache.decoded(examples.images, dataclasses.replace(options, image_size=0)).pool
    if options.copies == "exact":
        return [whole.hashes]
    _, first, exact = np.unique(whole.hashes, return_index=True, return_inverse=True)
    distinct = StreamedPool.of(whole.path, whole.shape[1:], whole.slots[first], whole.hashes[first])
    near = copies.near_copies(distinct)[exact]
    stems = pd.Series(examples.table.names, dtype=object).str.replace(_AUGMENTED, "", regex=True)
    return [near, pd.factorize(stems)[0]]


def without_leaks(
    examples: Examples, given: np.ndarray, units: Units, is_judged: bool
) -> tuple[np.ndarray, list[str]]:
    """The given splits, without the held-out examples whose unit an earlier split has.

    Test data goes before validation data, which can be cut from training anew.
    """
    if units.ids is None:
        return given, []
    splits, notes = given.copy(), []
    for split, name, earlier in ((2, "test", [0]), (1, "validation", [0, 2])):
        known = units.ids[np.isin(splits, earlier) | examples.is_seen]
        leaks = (given == split) & np.isin(units.ids, known)
        splits[leaks] = UNUSED
        if leaks.any():
            notes.append(
                f"{leaks.sum():,} of {(given == split).sum():,} {name} examples, such as "
                f"{examples.place(int(leaks.argmax()))}, share a subject or a picture with "
                f"{'training' if split == 2 else 'training or test'} data, and are left out. That "
                f"leaves {(splits == split).sum():,} examples of "
                f"{len(np.unique(units.ids[splits == split])):,} units."
            )
    # A model from elsewhere is judged on validation rows where there are no others.
    predicted = given if examples.predictions is None else given[examples.predictions >= 0]
    scored = predicted.max() if is_judged else 2
    before, after = (
        pd.Series(units.ids[each == scored]).groupby(examples.label.ids[each == scored]).nunique()
        for each in (given, splits)
    )
    left = after.reindex(before.index, fill_value=0)
    short = [examples.label.names[c] for c in left.index[(left < _ENOUGH) & (left <= before / 2)]]
    remedy = [] if is_judged else [ANEW]
    require(
        not short,
        f"The given splits leak. {' '.join([*units.notes, *notes])} That is too few to test "
        f"{some(short)}. Hold out other subjects, or:" + choices([*remedy, *units.ways_without]),
    )
    return splits, notes
