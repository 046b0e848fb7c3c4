"""One scale from black to white for all images of a data set."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sbias.data.framing import White
from sbias.data.own.images.decoding import BYTE, INTEGER, REAL
from sbias.data.own.options import Options
from sbias.errors import UserError, require

BY_TYPE = -1.0  # as `data.levels`: 16-bit pixels span their whole range, whatever they hold
_USUAL = (255.0, 1023.0, 4095.0, 16383.0, 65535.0)
_KINDS = ("8-bit", "deeper integer", "floating-point")
_FAINT = 1 / 12  # of white, which leaves about 20 of the 256 levels
_FLAG = "--config.data.levels"


class Scale(NamedTuple):
    white: White
    black: tuple[float, ...] = (0.0, 0.0, 0.0)


def scale(facts: np.recarray, options: Options, place: Callable[[int], str]) -> Scale:
    """`facts` holds each image's `decoding.Facts`."""
    if (levels := float(options.levels)) > 0:
        is_share = levels <= 1 and (facts.kind == REAL).any()
        return Scale(White(real=levels) if is_share else White(min(levels, 255.0), levels, levels))
    by_largest = options.legacy or levels == BY_TYPE
    darkest = int(facts.low.argmin())
    require(
        facts.low[darkest] >= 0,
        f"The image of {place(darkest)} has values from {facts.least[darkest]:g} to "
        f"{facts.most[darkest]:g}. Give pixels from 0 upwards, without normalising them. Or name "
        f"the value that is white, as in {_FLAG}={max(facts.high.max(), 1):g}, which shows all "
        "below 0 as black.",
    )
    byte, integer, real = (facts.most[facts.kind == k].max(initial=0) for k in range(len(_KINDS)))
    if levels == BY_TYPE:
        top = max(byte, integer, real)
        top = 1.0 if top <= 1 else 255.0 if top <= 255 else 65535.0
        return Scale(White(top, top, top) if facts.is_array.all() else White())
    # Floats within their declared range are shares of white, whatever the other files hold.
    is_real = facts.kind == REAL
    are_shares = (real if by_largest else _span(facts[is_real], facts.full[is_real])[1]) <= 1
    is_share = is_real & are_shares
    is_deep = (facts.kind != BYTE) & ~is_share
    if by_largest:
        top = facts.most[is_deep].max(initial=0)
        deep, share = (0.0, _above(top) if top else White().integer), (0.0, 1.0)
    else:
        deep = _fitted(facts, is_deep, place, are_shares=False)
        share = _fitted(facts, is_share, place, are_shares=True)
    black, white = share if are_shares else deep
    return Scale(White(1.0 if byte == 1 else 255.0, deep[1], white), (0.0, deep[0], black))


def _fitted(
    facts: np.recarray, which: np.ndarray, place: Callable[[int], str], are_shares: bool
) -> tuple[float, float]:
    """Black and white for `which` images."""
    own = facts[which]
    unit = own.full if are_shares else np.ones(len(own))
    bottom, top = _span(own, unit)
    if not top:
        return 0.0, 1.0 if are_shares else White().integer
    black, white = 0.0, 1.0 if are_shares else _above(top)
    peak = np.where(own.most / unit <= top, own.most, own.high) / unit
    peak[own.least == own.most] = top  # a blank image loses nothing on any scale
    if top < _FAINT * white or (peak < _FAINT * white).sum() > _few(len(own)):
        white = top
    if 0 < top - bottom < _FAINT * white:  # such as temperatures, far from 0
        black, white = bottom, top
    is_dark = peak < _FAINT * white
    if is_dark.sum() > _few(len(own)):
        dark, bright = np.flatnonzero(which)[[is_dark.argmax(), (own.high / unit).argmax()]]
        raise UserError(
            f"No one scale suits these images. That of {place(bright)} reaches "
            f"{facts.most[bright]:,g}, which leaves {is_dark.sum():,} others nearly black: that of "
            f"{place(dark)} reaches {facts.most[dark]:,g}. If their bit depths differ, convert "
            f"them to one. Or name the value that is white: {_FLAG}={white:g} keeps the dark "
            f"images dark, and {_FLAG}={peak[is_dark].max():g} clips the bright ones."
        )
    return black, white


def _few(count: int) -> int:
    return min(max(count // 50, 2), count // 4)


def _span(facts: np.recarray, unit: np.ndarray) -> tuple[float, float]:
    """The least and the largest value, apart from any that lie far beyond the rest."""
    if not len(facts):
        return 0.0, 0.0
    least, most, low = facts.least / unit, facts.most / unit, (facts.low / unit).min()
    # A few images may have a small bright blot. One that is bright at large counts.
    high = max(np.sort(facts.high / unit)[-1 - _few(len(facts))], (facts.bulk / unit).max())
    reach = max(high - low, high / 4) if high > low else np.inf
    bottom = least[least >= low - reach].min(initial=low)
    return max(float(bottom), 0.0), float(most[most <= high + reach].max(initial=high))


def _above(top: float) -> float:
    """The usual bit depth that holds `top`, unless that leaves every image dark."""
    usual = next((level for level in _USUAL if top <= level), top)
    return float(usual if top >= usual / 4 else top)


def notes(facts: np.recarray, scale: Scale) -> list[str]:
    """Nothing for 8-bit pixels that are shown as they are."""
    kinds = [kind for kind in (BYTE, INTEGER, REAL) if (facts.kind == kind).any()]
    if kinds == [BYTE] and scale.white.byte == White().byte and facts.least.min() >= 0:
        return []
    spans = "; ".join(
        f"{scale.black[kind]:,g} and {scale.white[kind]:,g} in the "
        f"{(facts.kind == kind).sum():,} {_KINDS[kind]} images"
        for kind in kinds
    )
    white = np.array(scale.white)[facts.kind]
    is_share = (white <= 1) & (facts.full > 1)
    note = f"Black and white are {spans}{', as shares of their range' if is_share.any() else ''}."
    beyond = (facts.most > np.where(is_share, white * facts.full, white)) | (facts.least < 0)
    if beyond.any():
        note += f" Outlying values in {beyond.sum():,} of them show as black or white."
    return [f"{note} {_FLAG} sets the value that is white."]
