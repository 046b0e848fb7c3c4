"""What own data must satisfy."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sbias.data.own import listing as limits
from sbias.data.own.advice import choices, flags
from sbias.data.own.images.content import MAX_SIDE, MIN_SIDE
from sbias.data.own.listing import Listing
from sbias.data.own.options import Options
from sbias.data.own.planting import BIASES
from sbias.data.own.values import SPLITS
from sbias.errors import UserError, require


def check_options(options: Options) -> None:
    require(
        options.plant in ("", *BIASES),
        f"Unknown bias {options.plant!r} in data.plant; choose from {', '.join(BIASES)}.",
    )
    require(
        not options.plant or options.attribute.lower() in ("", "none"),
        "A planted bias takes the place of the data's attribute. Set data.plant or "
        "data.attribute, not both.",
    )
    require(
        options.image_size == 0 or MIN_SIDE <= options.image_size <= MAX_SIDE,
        f"data.image_size must be 0 (automatic) or lie between {MIN_SIDE} and "
        f"{MAX_SIDE:,}, not {options.image_size}.",
    )
    require(
        not (options.plant and options.prediction),
        "The model of data.prediction never saw a planted bias. Unset data.plant.",
    )
    shares = (options.val_share, options.test_share)
    require(
        min(shares) > 0 and sum(shares) < 1,
        f"data.val_share and data.test_share must be above 0 and sum to less than 1, not {shares}.",
    )
    for field in ("resident_mb", "max_train", "max_test"):
        require(getattr(options, field) >= 0, f"data.{field} cannot be negative.")


def check_categories(classes: Sequence[str], attributes: int) -> None:
    require(
        len(classes) > 1,
        f"All images have the label {classes[0]!r}. There must be at least two classes.",
    )
    require(
        len(classes) <= limits.MAX_CLASSES and len(classes) * attributes <= limits.MAX_GROUPS,
        f"The data has {len(classes):,} classes and {attributes:,} attributes, and sbias takes at "
        f"most {limits.MAX_CLASSES:,} classes and {limits.MAX_GROUPS:,} groups. Check that "
        "data.label and data.attribute name categories, or cut a number into ranges, as in age:50.",
    )


def check_files(listing: Listing, group: np.ndarray, split: np.ndarray) -> None:
    """A file may be listed twice, but only in one split and one group."""
    seen: dict[Path, int] = {}
    for entry, file in enumerate(listing.files):
        first = seen.setdefault(file, entry)
        if split[first] != split[entry]:
            raise UserError(
                f"An image is in two splits: {SPLITS[split[first]]} in {listing.place(first)}, "
                f"and {SPLITS[split[entry]]} in {listing.place(entry)}. Keep it in one."
            )
        if group[first] != group[entry]:
            raise UserError(
                f"An image has two different labels or attributes, in {listing.place(first)} and "
                f"in {listing.place(entry)}. Remove one."
            )


def check_subjects(listing: Listing) -> None:
    if listing.subjects is None:
        return
    first = np.unique(listing.subjects, return_index=True)[1][listing.subjects]
    if (crossing := listing.splits != listing.splits[first]).any():
        entry = int(crossing.argmax())
        ways = [("make new splits that keep subjects whole", flags(split_column="none"))]
        raise UserError(
            f"{len(set(listing.subjects[crossing])):,} subjects are in two of the given splits, "
            f"such as that of {listing.place(int(first[entry]))} and {listing.place(entry)}, which "
            "inflates held-out accuracy. Correct the splits, or" + choices(ways)
        )


def check_splits(listing: Listing, rows: Sequence[np.ndarray]) -> None:
    label, classes = listing.labels, listing.classes
    anew = [("make new splits of all rows", flags(split_column="none"))]
    for index in np.setdiff1d(np.arange(len(classes)), label[rows[0]]):
        raise UserError(
            f"The class {classes[index]!r} of {listing.place(int((label == index).argmax()))} has "
            "no training images. Correct its name, add some, leave it out with data.keep, or "
            "raise data.max_train if that is set." + choices(anew if listing.has_splits else [])
        )
    unit = "images" if listing.subjects is None else "subjects"
    for name, part in zip(SPLITS, rows, strict=True):
        require(
            len(part),
            f"There are too few {unit} to make a {name} split: that takes a group with at least "
            f"3 training {unit}. Add {unit}, or choose a label and an attribute with fewer values.",
        )
