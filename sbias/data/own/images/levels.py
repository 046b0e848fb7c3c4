"""One scale from black to white for all images of a data set."""

from collections.abc import Callable

import numpy as np

from sbias.data.framing import White
from sbias.data.own.images.decoding import BYTE, INTEGER, REAL
from sbias.errors import require

BY_TYPE = -1.0  # as `data.levels`: 16-bit pixels span their whole range, whatever they hold
_USUAL = (255.0, 1023.0, 4095.0, 16383.0, 65535.0)
_KINDS = ("8-bit", "deeper integer", "floating-point")
_DARK = 1 / 8  # of white
_CURE = "--config.data.levels sets the value that is white."


def white(facts: np.recarray, levels: float, place: Callable[[int], str]) -> White:
    """`facts` holds each image's `decoding.Facts`, and `levels` is `data.levels`."""
    if levels > 0:
        return White(min(levels, 255.0), levels, levels)
    darkest = int(facts.least.argmin())
    require(
        facts.least[darkest] >= 0,
        f"The image of {place(darkest)} has values from {facts.least[darkest]:g} to "
        f"{facts.most[darkest]:g}. Give pixels from 0 upwards, without normalising them. Or name "
        "the value that is white with --config.data.levels, which shows all below 0 as black.",
    )
    byte, integer, real = (facts.most[facts.kind == k].max(initial=0) for k in range(len(_KINDS)))
    if levels == BY_TYPE:
        if not facts.is_array.all():
            return White()
        top = max(byte, integer, real)
        return White(*[1.0 if top <= 1 else 255.0 if top <= 255 else 65535.0] * 3)
    # Floats within [0, 1] are shares of white, whatever the other files hold.
    deep = _above(max(integer, real)) if integer or real > 1 else White().integer
    return White(1.0 if byte == 1 else 255.0, deep, deep if real > 1 else 1.0)


def _above(top: float) -> float:
    """The usual bit depth that holds `top`, unless that leaves every image dark."""
    usual = next((level for level in _USUAL if top <= level), top)
    return float(usual if top >= usual / 4 else top)


def notes(facts: np.recarray, scale: White) -> list[str]:
    """Nothing for 8-bit pixels that are shown as they are."""
    kinds = [kind for kind in (BYTE, INTEGER, REAL) if (facts.kind == kind).any()]
    if kinds == [BYTE] and scale.byte == White().byte and facts.least.min() >= 0:
        return []
    spans = "; ".join(
        f"{scale[kind]:,g} in the {(facts.kind == kind).sum():,} {_KINDS[kind]} images, whose "
        f"largest value is {facts.most[facts.kind == kind].max():,g}"
        for kind in kinds
    )
    sentences = [f"Black is 0, and white is {spans}."]
    brightest = facts.most / np.array(scale)[facts.kind]
    if clipped := ((brightest > 1) | (facts.least < 0)).sum():
        sentences.append(f"Values beyond those are clipped, in up to {clipped:,} images.")
    if dark := (brightest < _DARK).sum():
        sentences.append(f"{dark:,} images are nearly black on this scale.")
    return [" ".join([*sentences, _CURE])]
