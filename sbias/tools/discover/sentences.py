"""What a report calls a suspect, and the sentences that say what was found."""

import numpy as np

from sbias.data.source import Source
from sbias.tools.discover import attributes, properties, slices, thresholds
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import COLUMN, PROPERTY, REGION
from sbias.tools.discover.verdicts import GAP, PASTE

# By the name in results.json: the title, and what follows a value.
_PROPERTIES = {
    "size": ("image size", " pixels on a side"),
    "aspect": ("the aspect ratio", " (width / height)"),
    "format": ("the file format", ""),
    "JPEG coarseness": ("JPEG compression", " (the sum of the quantisation table)"),
    "greyscale": ("being greyscale", ""),
    "folder": ("the folder", ""),
    "brightness": ("brightness", " (white is 1)"),
    "saturation": ("saturation", " (a pure colour is 1)"),
    "sharpness": ("sharpness", " (the mean step between pixels; white is 1)"),
    properties.BYTES_PER_PIXEL: ("the file size", " bytes per pixel"),
    properties.BACKDROP: ("the backdrop's colour", ""),
}


def title(source: Source, result: Result) -> str:
    suspect = result.suspect
    if isinstance(suspect, RegionSuspect):
        kind = f"a region {suspect.place}".strip() if suspect.is_editable else "a large region"
        return kind + "".join(f" (perhaps {words})" for words in result.words_for(0)[:1])
    if isinstance(suspect, Slice):
        first, second = (source.class_names[label] for label in suspect.pair)
        return f"a hidden attribute of “{first}” and “{second}”"
    return (
        f"the column “{suspect.name}”" if suspect.kind == COLUMN else _PROPERTIES[suspect.name][0]
    )


def short_title(source: Source, result: Result) -> str:
    """For a table or an axis, such as "slice-1-2: forest, branches, trees"."""
    suspect, words = result.suspect, result.words_for(result.label)
    if isinstance(suspect, RegionSuspect):
        place = suspect.place.removeprefix("at the ") or (
            "no fixed place" if suspect.is_editable else "large"
        )
        return f"{suspect.id}: {', '.join([*words[:1], place])}"
    if isinstance(suspect, Slice):
        pair = " vs ".join(source.class_names[label] for label in suspect.pair)
        origin = " (your model's errors)" if suspect.origin == slices.USERS_ERRORS else ""
        return f"{suspect.id}: {', '.join(words[:3]) or pair}{origin}"
    return f"{suspect.id}: {suspect.name}" if suspect.kind == COLUMN else suspect.id


def shares(result: Result) -> tuple[int, float, float]:
    """A class, and the suspect's share in it and in the others. A region's are of its presence."""
    link, examples = result.measured.link, result.measured.examples
    if (
        isinstance(result.suspect, Slice)
        and link.label == result.label
        and result.words_for(link.label)
    ):
        # The side that the words describe, which the other class has.
        return sum(result.suspect.pair) - link.label, 1 - link.shares[1], 1 - link.shares[0]
    if result.suspect.kind in (COLUMN, PROPERTY) and link.label >= 0:
        return link.label, *_values(result, link.label)[1:]
    if result.suspect.kind != REGION:
        return link.label, *link.shares
    has, own = (
        result.suspect.value[examples.training],
        examples.label[examples.training] == result.label,
    )
    return result.label, float(has[own].mean()), float(has[~own].mean())


def in_the_data(source: Source, result: Result) -> str:
    """Without a capital or a full stop."""
    suspect, (label, inside, outside) = result.suspect, shares(result)
    what = f"{title(source, result)} is"
    if isinstance(suspect, Slice):
        if words := result.words_for(sum(suspect.pair) - label):
            what = f"a hidden attribute (perhaps {' or '.join(words[:2])}) is"
    elif suspect.kind != REGION:
        what += f" {_values(result, label)[0]}"
    name = source.class_names[label]
    return f"{what} in {inside:.0%} of the “{name}” images and {outside:.0%} of the others"


def _values(result: Result, label: int) -> tuple[str, float, float]:
    """The commonest values that point to the class, with their shares in it and in the others."""
    suspect, examples = result.suspect, result.measured.examples
    counts = examples.counts(suspect.value, len(suspect.value_names), examples.training)
    inside, outside = (each / each.sum() for each in (counts[label], counts.sum(0) - counts[label]))
    order = np.argsort(outside - inside, kind="stable")[:3]
    chosen = sorted(
        [order[0], *(value for value in order[1:] if inside[value] > outside[value] + 0.01)]
    )
    text = attributes.either([suspect.value_names[value] for value in chosen])
    if suspect.raw is not None:
        spellings = suspect.raw.text[np.isin(suspect.value, chosen)].unique()
        is_exact = suspect.name == "size" and len(spellings) == 1
        text = f"{spellings[0]} pixels" if is_exact else text + _PROPERTIES[suspect.name][1]
    return text, float(inside[chosen].sum()), float(outside[chosen].sum())


def on_the_model(source: Source, result: Result) -> str:
    """The effect in words, without a capital or a full stop; "" if it was not measured."""
    effect, gap = result.measured.effect, result.measured.gap
    if effect.units < thresholds.FEWEST_CONFLICTING:
        return ""
    if effect.how == GAP:
        aligned, conflicting = gap.accuracies
        text = (
            f"accuracy on “{source.class_names[gap.label]}” "
            f"{'drops' if conflicting < aligned else 'goes'} from {aligned:.0%} to "
            f"{conflicting:.0%} in bias-conflicting images"
        )
        if len(gap.by_class) > 2:  # the worst of many classes is partly bad luck
            mean = 100 * gap.size.value
            text += f", and the mean gap of {len(gap.by_class)} classes is {mean:.0f} points"
        return text
    edit, sign = ("pasting it into other images", 1) if effect.how == PASTE else ("erasing it", -1)
    points = round(100 * sign * effect.size.value)
    if not points:
        return f"{edit} leaves the share predicted as “{source.class_names[effect.label]}” as it is"
    unit = "point" if abs(points) == 1 else "points"
    return (
        f"{edit} {'raises' if points > 0 else 'lowers'} the share predicted as "
        f"“{source.class_names[effect.label]}” by {abs(points)} {unit}"
    )
