"""Images of any format and depth as upright 8-bit RGB."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from sbias.data.framing import Framing, White
from sbias.data.own.images import channels, formats
from sbias.data.own.images.content import MAX_FILE_PIXELS, Content
from sbias.errors import require

BYTE, INTEGER, REAL = range(3)  # types of pixel, as positions in a `White`


class Facts(NamedTuple):
    """What must be known of every image before any is decoded."""

    height: int
    width: int
    pages: int = 1  # of an animation
    has_alpha: bool = False
    is_mask: bool = False  # whether that band looks like transparency
    is_array: bool = False
    kind: int = BYTE
    full: float = 1.0  # as in a `Page`
    least: float = 0.0  # stored value
    most: float = 255.0
    low: float = 0.0  # the same two, without dead, hot and saturated pixels
    high: float = 255.0
    bulk: float = 255.0  # a quarter of the image is at least this bright


def inspect(content: Content, wanted: str = "") -> Facts:
    """`wanted` is `data.channels`. Of an opaque 8-bit picture, only the header is read."""
    with formats.opened(content) as file:
        pages = file.pages if file.plain else 1
        if file.plain and not file.plain.has_transparency_data:
            is_turned = formats.orientation(file.plain) in (5, 6, 7, 8)
            height, width = (file.width, file.height) if is_turned else (file.height, file.width)
            return Facts(height, width, pages)
        values, has_alpha, full = channels.chosen(file, wanted)
    height, width, _ = values.shape
    facts = Facts(height, width, pages, has_alpha, is_array=file.format == formats.ARRAY)
    if has_alpha:
        alpha = values[..., -1]
        is_even = alpha.min() == alpha.max() > 1
        facts, values = (
            facts._replace(is_mask=is_even or channels.is_mask(values)),
            values[..., :-1],
        )
    if values.dtype == np.uint8 and not facts.is_array:
        return facts
    kind, least, most = _kind(values), float(values.min()), float(values.max())
    facts = facts._replace(kind=kind, full=full, least=least, most=most, low=least, high=most)
    if kind == BYTE or min(values.shape[:2]) < 2:
        return facts._replace(bulk=most)
    sound = (
        values if kind == REAL else np.where(values == np.iinfo(values.dtype).max, least, values)
    )
    low, high = _of_blocks(np.maximum, values).min(), _of_blocks(np.minimum, sound).max()
    sample = np.sort(values[::2, ::2], axis=None)
    return facts._replace(low=low, high=high, bulk=sample[len(sample) * 3 // 4])


def _of_blocks(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Over each 2×2 block, in which a faulty pixel, row or column has a sound neighbour."""
    rows = extreme(values[1:], values[:-1])
    return np.asarray(extreme(rows[:, 1:], rows[:, :-1]))


def decode(content: Content | Image.Image, framing: Framing) -> np.ndarray:
    """uint8 (height, width, 3), with white behind what is transparent."""
    with formats.opened(content) as file:
        is_as_stored = framing.white.byte == White().byte and not channels.numbers(framing.channels)
        if file.plain and framing.draft and file.plain is not content:
            file.plain.draft("RGB", (max(framing.shape),) * 2)
        if file.plain and is_as_stored:
            image = formats.in_colour(ImageOps.exif_transpose(file.plain))
        else:
            image = _as_bytes(channels.chosen(file, framing.channels), framing, file)
    image = _on_white(image)
    height, width = framing.resized(image.height, image.width)
    require(
        height * width <= MAX_FILE_PIXELS,
        f"it is so narrow that resizing gives {formats.TOO_LARGE}",
    )
    image = image.resize((width, height), Image.Resampling[framing.filter.upper()])
    top, left = framing.corner(height, width)
    return np.asarray(image.crop((left, top, left + framing.width, top + framing.height)))


def _on_white(image: Image.Image) -> Image.Image:
    if image.mode != "RGBA":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _kind(values: np.ndarray) -> int:
    if values.dtype.kind != "f":
        return BYTE if values.dtype.itemsize == 1 else INTEGER
    least, most = values.min(), values.max()
    require(np.isfinite([least, most]).all(), f"it has values from {least} to {most}")
    return REAL


def _as_bytes(page: formats.Page, framing: Framing, file: formats.Opened) -> Image.Image:
    if page.has_alpha and page.values.dtype == np.uint8 and file.format != formats.ARRAY:
        # An 8-bit file is scaled as a viewer shows it, with its background.
        page = formats.Page(np.asarray(_on_white(Image.fromarray(page.values).convert("RGBA"))))
    values = page.values[..., :-1] if page.has_alpha else page.values
    kind = _kind(values)
    black, white = framing.black[kind], framing.white[kind]
    if white <= 1:
        black, white = black * page.full, white * page.full
    is_deep_colour = values.dtype == np.uint16 and values.shape[2] == 3
    if is_deep_colour and file.format != formats.ARRAY and (black, white) == (0, 65535):
        scaled = values >> 8  # as Pillow reads such a file, which runs have fingerprints of
    else:
        values = values - np.float64(black) if black else values
        scaled = np.rint(values * np.float32(255 / (white - black))).clip(0, 255)
    if page.has_alpha:
        scaled = np.dstack([scaled, np.rint(255 * channels.opacity(page.values)).clip(0, 255)])
    scaled = scaled.astype(np.uint8)
    return formats.in_colour(Image.fromarray(scaled[..., 0] if scaled.shape[2] == 1 else scaled))
