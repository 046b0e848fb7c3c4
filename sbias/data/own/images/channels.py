"""Which bands or pages of an image a network sees. None is left out unasked."""

import re

import numpy as np

from sbias.data.own.images.formats import Opened, Page
from sbias.errors import UserError, require

VIEWER = "viewer"  # as `data.channels`: the first page, with the last band as transparency
_FLAG = "--config.data.channels"
REMEDY = (
    f"Say which to use, counting from 0:\n  {_FLAG}=0 shows one alone\n  {_FLAG}=0,1,2 shows three "
    f"grey ones as red, green and blue\nThe word {VIEWER} takes the first page, and a fourth band "
    "as transparency."
)


class Unchosen(UserError):
    """Says what an image has. `REMEDY` says how to choose from it."""


def numbers(channels: str) -> list[int]:
    found = re.findall(r"[^\s,()\[\]]+", "" if channels == VIEWER else channels)
    require(
        len(found) in (0, 1, 3) and all(map(str.isdecimal, found)),
        f"data.channels must be one or three numbers of bands or pages, counting from 0, as in "
        f"{_FLAG}=3,2,1, or the word {VIEWER}. It is {channels!r}.",
    )
    return list(map(int, found))


def chosen(file: Opened, channels: str) -> Page:
    """One or three bands, and then one of transparency if `has_alpha`."""
    wanted, page = numbers(channels), file.read(0)
    bands, is_viewed = page.values.shape[2], channels == VIEWER or file.plain is not None
    is_paged = file.pages > 1 and (bool(wanted) or not is_viewed)
    count, unit = (file.pages, "page") if is_paged else (bands, "band")
    what = f"the {file.format} has {count:,} {unit}{'s' if count > 1 else ''}"
    if wanted and max(wanted) >= count:
        raise Unchosen(f"{what}, and so no {unit} {max(wanted)}")
    if is_paged and len(wanted) == 1:
        return chosen(file._replace(pages=1, read=lambda _: file.read(wanted[0])), "")
    if is_paged and wanted:
        pages = [file.read(number).values for number in wanted]
        require(all((p == p[..., :1]).all() for p in pages), "only grey pages can be mixed")
        return Page(np.dstack([p[..., 0] for p in pages]), full=page.full)
    if wanted:
        return Page(page.values[..., wanted], full=page.full)
    if not is_paged and bands in (1, 3):
        return page._replace(has_alpha=False)
    if not is_paged and bands in (2, 4) and page.has_alpha and (is_viewed or is_mask(page)):
        return page
    if channels == VIEWER and bands in (2, 4):
        return Page(page.values[..., :-1])
    raise Unchosen(what)


def depth(most: float) -> float:
    """The top of the first usual range that holds `most`."""
    return float(next((top for top in (1, 255, 1023, 4095, 16383, 65535) if most <= top), most))


def is_mask(page: Page) -> bool:
    """Transparency is often all or nothing. A measurement seldom reaches the top of its range."""
    alpha = page.values[..., -1] / depth(page.values.max())
    opaque, visible = (alpha >= 0.98).mean(), (alpha > 0).mean()
    return bool(opaque > visible / 20 and visible - opaque < 0.75)
