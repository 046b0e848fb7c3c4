"""Which bands or pages of an image a network sees. None is left out unasked."""

import re
from collections.abc import Callable

import numpy as np

from sbias.data.own.images.formats import Opened, Page
from sbias.errors import UserError, require

VIEWER = "viewer"  # as `data.channels`: the first page, with the last band as transparency
_FLAG = "--config.data.channels"
_OPAQUE = (1, 255, 1023, 4095, 16383, 65535)
_STRAY = 0.1  # of a data set


class Unchosen(UserError):
    """Says what an image has. `cure` says how to choose from it."""

    def __init__(self, what: str, count: int, unit: str, may_view: bool = False):
        super().__init__(what)
        ways = [f"{_FLAG}=0 shows one {unit} alone"]
        if count >= 3:
            ways.insert(0, f"{_FLAG}=0,1,2 shows three {unit}s as red, green and blue")
        if may_view:
            viewed = "the first page" if unit == "page" else "the last band as transparency"
            ways.append(f"{_FLAG}={VIEWER} takes {viewed}, as an image viewer does")
        self.cure = "\n  ".join([f"Say which {unit}s to use, counting from 0:", *ways])


def numbers(channels: str) -> list[int]:
    if channels in ("", VIEWER):
        return []
    require(
        re.fullmatch(r" *\d+ *((, *\d+ *){2})?", channels),
        f"data.channels must be one or three numbers of bands or pages, counting from 0, as in "
        f"{_FLAG}=3,2,1, or the word {VIEWER}. It is {channels!r}.",
    )
    return list(map(int, channels.split(",")))


def chosen(file: Opened, channels: str) -> Page:
    """One or three bands, and then one of transparency if `has_alpha`."""
    wanted, is_viewed = numbers(channels), channels == VIEWER or file.plain is not None
    if file.pages == 1 or (is_viewed and not wanted):
        page = file.read(0)
    elif not wanted or max(wanted) >= file.pages:
        count = file.pages if file.read(0).values.shape[2] == 1 else 1  # only grey pages combine
        raise Unchosen(_has(file, file.pages, "page", wanted), count, "page", may_view=True)
    else:
        page, wanted = _stacked([file.read(number) for number in wanted]), []
    bands = page.values.shape[2]
    if wanted and max(wanted) < bands:
        return Page(page.values[..., wanted], full=page.full)
    if not wanted and bands in (1, 3):
        return page._replace(has_alpha=False)
    if not wanted and bands in (2, 4):
        if page.has_alpha and (is_viewed or is_mask(page.values)):
            return page
        if channels == VIEWER:
            return Page(page.values[..., :-1], full=page.full)
    doubt = ", of which the last does not look like transparency" if page.has_alpha else ""
    what = _has(file, bands, "band", wanted) + ("" if wanted else doubt)
    raise Unchosen(what, bands, "band", may_view=page.has_alpha)


def _has(file: Opened, count: int, unit: str, wanted: list[int]) -> str:
    what = f"the {file.format} has {count:,} {unit}{'s' if count > 1 else ''}"
    return f"{what}, and so no {unit} {max(wanted)}" if wanted else what


def _stacked(pages: list[Page]) -> Page:
    if len(pages) == 1:
        return pages[0]
    size = pages[0].values.shape[:2]
    if any(v.shape[:2] != size or (v != v[..., :1]).any() for v, _, _ in pages):
        raise Unchosen("its pages are in colour or differ in size", 1, "page", may_view=True)
    return Page(np.dstack([page.values[..., 0] for page in pages]), full=pages[0].full)


def opacity(values: np.ndarray) -> np.ndarray:
    """The last band, from 0 to 1."""
    most = values.max()
    return values[..., -1] / np.float32(next((top for top in _OPAQUE if most <= top), most))


def is_mask(values: np.ndarray) -> bool:
    """Transparency is often all or nothing. A measurement seldom reaches the top of its range."""
    alpha = opacity(values)
    opaque, visible = (alpha >= 0.98).mean(), (alpha > 0).mean()
    return bool(opaque > visible / 20 and visible - opaque < 0.75)


def check(facts: np.recarray, place: Callable[[int], str]) -> list[str]:
    """A stray animation or translucent picture is read as a viewer shows it. Many are refused."""
    animated, veiled = facts.pages > 1, facts.has_alpha & ~facts.is_mask
    if animated.mean() > _STRAY:
        first = int(animated.argmax())
        error = Unchosen("are animations, with a page for each frame", 1, "page", may_view=True)
        raise _refusal(error, animated, place(first))
    if veiled.mean() > max(_STRAY, facts.is_mask.mean()):
        what = "have a fourth band that is seldom opaque, so it may not be transparency"
        raise _refusal(
            Unchosen(what, 4, "band", may_view=True), veiled, place(int(veiled.argmax()))
        )
    if not animated.any():
        return []
    return [
        f"The first frame is used of the animated images: {animated.sum():,} of {len(facts):,}."
    ]


def _refusal(error: Unchosen, which: np.ndarray, place: str) -> UserError:
    return UserError(f"{which.sum():,} images {error}. One is that of {place}. {error.cure}")
