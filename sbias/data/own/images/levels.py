"""One scale from black to white for all images of a data set."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sbias.data.framing import Framing, White
from sbias.data.own.images.channels import depth
from sbias.data.own.images.decoding import BYTE, INTEGER, REAL
from sbias.data.own.options import Options
from sbias.errors import UserError, require

_FIRST_SCALE = -1.0  # with `options.legacy`: 16-bit pixels span their whole range
FAINT = 1 / 12  # of white, which leaves about 20 of the 256 levels
_KINDS = {BYTE: "8-bit", INTEGER: "deeper integer", REAL: "floating-point"}
_FLAG = "--config.data.levels"
Place = Callable[[int], str]


def scaled(framing: Framing, facts: np.recarray, options: Options, place: Place) -> Framing:
    """With the black and white that suit the images. `facts` holds their `decoding.Facts`."""
    levels, black, darkest = float(options.levels), Framing.black, int(facts.low.argmin())
    has_first_scale = options.legacy and levels == _FIRST_SCALE
    require(levels >= 0 or has_first_scale, f"data.levels must be 0 or more, not {levels:g}.")
    require(
        levels > 0 or facts.low[darkest] >= 0,
        f"The image of {place(darkest)} has values from {facts.least[darkest]:g} to "
        f"{facts.most[darkest]:g}. Give pixels from 0 upwards, without normalising them. Or name "
        f"the value that is white with {_FLAG}, which shows all below 0 as black.",
    )
    byte, integer, real = (facts.most[facts.kind == kind].max(initial=0) for kind in _KINDS)
    byte_white, is_real = 1.0 if byte == 1 else 255.0, facts.kind == REAL
    if levels > 0:
        is_share = levels <= 1 and is_real.any()
        white = White(real=levels) if is_share else White(min(levels, 255.0), levels, levels)
    elif has_first_scale:
        top = depth(most) if (most := facts.most.max()) <= 255 else 65535.0
        white = White(top, top, top) if facts.is_array.all() else White()
    elif options.legacy:
        top = _above(max(integer, real)) if integer or real > 1 else White().integer
        white = White(byte_white, top, top if real > 1 else 1.0)
    else:  # floats up to 1 are shares of white, whatever the other files hold
        is_share = is_real & (_span(facts[is_real])[1] <= 1)
        deep = _fitted(facts, (facts.kind != BYTE) & ~is_share, place)
        floats = deep if (is_real & ~is_share).any() else _fitted(facts, is_share, place, 1.0)
        black, white = (0.0, deep[0], floats[0]), White(byte_white, deep[1], floats[1])
    highs = (facts.bulk[facts.kind == kind] for kind in _KINDS)
    ceiling = (float(max(h.max(), w)) if len(h) else 0.0 for h, w in zip(highs, white, strict=True))
    return replace(framing, black=black, white=white, ceiling=tuple(ceiling))


def _fitted(
    facts: np.recarray, which: np.ndarray, place: Place, usual: float = 0.0
) -> tuple[float, float]:
    """Black and white for `which` images: the usual range, unless that leaves them faint."""
    bottom, top = _span(own := facts[which])
    if not top:
        return 0.0, usual or White().integer
    peak = np.where(own.most <= top, own.most, own.high)
    peak[own.least == own.most] = top  # a blank image loses nothing on any scale
    white, dim = usual or _above(top), np.sort(peak)[_few(own)]
    white = top if dim < FAINT * white else white
    if dim < FAINT * white:
        raise UserError(
            f"No one scale suits these images. Some reach {top:,g}, which leaves "
            f"{(peak < FAINT * top).sum():,} others nearly black, such as that of "
            f"{place(np.flatnonzero(which)[peak.argmin()])}. If their bit depths differ, convert "
            f"them to one. Or name the value that is white: {_FLAG}={top:g} keeps them dark."
        )
    return (bottom, top) if 0 < top - bottom < FAINT * white else (0.0, white)


def _few(facts: np.recarray) -> int:
    return min(max(len(facts) // 50, 2), len(facts) // 4)


def _span(facts: np.recarray) -> tuple[float, float]:
    """The least and the largest value, apart from any that lie far beyond the rest."""
    if not len(facts):
        return 0.0, 0.0
    low, high = facts.low.min(), np.sort(facts.high)[-1 - _few(facts)]
    # One of the few brightest counts if it is bright at large, and leaves the rest visible.
    high = facts.bulk[facts.bulk * FAINT <= high].max(initial=high)
    reach = max(high - low, high / 4) if high > low else np.inf
    bottom = facts.least[facts.least >= low - reach].min(initial=low)
    return max(float(bottom), 0.0), float(facts.most[facts.most <= high + reach].max(initial=high))


def _above(top: float) -> float:
    """The usual bit depth that holds `top`, unless that leaves every image dark."""
    usual = depth(max(top, 255))
    return usual if top >= usual / 4 else float(top)


def notes(facts: np.recarray, framing: Framing) -> list[str]:
    """Nothing for 8-bit pixels that are shown as they are."""
    if (facts.kind == BYTE).all() and framing.white.byte == 255 and facts.least.min() >= 0:
        return []
    spans = "; ".join(
        f"{framing.black[kind]:,g} and {framing.white[kind]:,g} in the {n:,} {_KINDS[kind]} images"
        for kind, n in zip(*np.unique(facts.kind, return_counts=True), strict=True)
    )
    beyond = ((facts.most > np.array(framing.white)[facts.kind]) | (facts.least < 0)).sum()
    clipped = f" Outlying values in {beyond:,} of them show as black or white." if beyond else ""
    return [f"Black and white are {spans}.{clipped} {_FLAG} sets the value that is white."]
