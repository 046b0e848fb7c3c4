"""Images of any format and depth as upright 8-bit RGB."""

from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from sbias.data.framing import Framing
from sbias.data.own.images import channels, formats
from sbias.data.own.images.content import MAX_FILE_PIXELS, Content
from sbias.errors import require

BYTE, INTEGER, REAL = range(3)  # types of pixel, as positions in a `White`


class Facts(NamedTuple):
    """What must be known of every image before any is decoded."""

    height: int
    width: int
    is_doubtful: bool = False  # an 8-bit picture with frames, or with a band that is seldom opaque
    is_array: bool = False
    kind: int = BYTE
    least: float = 0.0  # stored value, or share of the range that the file declares
    most: float = 255.0
    low: float = 0.0  # the same two, without dead, hot and saturated pixels
    high: float = 255.0
    bulk: float = 255.0  # a quarter of the image is at least this bright


def inspect(content: Content | Image.Image, wanted: str = "") -> Facts:
    """`wanted` is `data.channels`. Of an opaque 8-bit picture, only the header is read."""
    with formats.opened(content, wanted == channels.VIEWER) as file:
        if file.plain:
            is_turned = formats.orientation(file.plain) in (5, 6, 7, 8)
            height, width = (file.width, file.height) if is_turned else (file.height, file.width)
            is_veiled = file.plain.has_transparency_data and _is_veiled(file.read(0))
            return Facts(height, width, file.pages > 1 or is_veiled)
        values, has_alpha, full = channels.chosen(file, wanted)
    height, width, _ = values.shape
    facts = Facts(height, width, is_array=file.format == formats.ARRAY, kind=_kind(values))
    if values.dtype == np.uint8 and not facts.is_array:
        return facts
    colour = values[..., :-1] if has_alpha else values
    low, high = least, most = colour.min(), (values if facts.is_array else colour).max()
    if facts.kind != BYTE and min(colour.shape[:2]) > 1:
        saturated = np.inf if facts.kind == REAL else np.iinfo(colour.dtype).max
        low = _of_blocks(np.maximum, colour).min()
        high = _of_blocks(np.minimum, np.where(colour == saturated, least, colour)).max()
    bulk = np.quantile(colour[::2, ::2], 0.75, method="lower")
    return Facts._make([*facts[:-5], *(float(v) / full for v in (least, most, low, high, bulk))])


def _is_veiled(page: formats.Page) -> bool:
    alpha = page.values[..., -1]
    return not (alpha.min() == alpha.max() > 1 or channels.is_mask(page))


def _of_blocks(extreme: np.ufunc, values: np.ndarray) -> np.ndarray:
    """Over each 2×2 block, in which a faulty pixel, row or column has a sound neighbour."""
    rows = extreme(values[1:], values[:-1])
    return np.asarray(extreme(rows[:, 1:], rows[:, :-1]))


def whole(content: Content | Image.Image, framing: Framing) -> Image.Image:
    """Upright RGB, on white. At its own size, unless `framing.draft` lets a JPEG shrink."""
    with formats.opened(content, framing.channels == channels.VIEWER) as file:
        if file.plain and framing.draft and file.plain is not content:
            file.plain.draft("RGB", (max(framing.shape),) * 2)
        if file.plain and framing.white.byte == 255 and not channels.numbers(framing.channels):
            return _on_white(ImageOps.exif_transpose(file.plain))
        return _on_white(_as_bytes(file, framing))


def decode(content: Content | Image.Image, framing: Framing) -> np.ndarray:
    """uint8 (height, width, 3), with white behind what is transparent."""
    return framed(whole(content, framing), framing)


def framed(image: Image.Image, framing: Framing) -> np.ndarray:
    """Resized and cropped. The framing's levels and channels play no part."""
    height, width = framing.resized(image.height, image.width)
    require(height * width <= MAX_FILE_PIXELS, f"it is so narrow that it gets {formats.TOO_LARGE}")
    image = image.resize((width, height), Image.Resampling[framing.filter.upper()])
    top, left = framing.corner(height, width)
    return np.asarray(image.crop((left, top, left + framing.width, top + framing.height)))


def _on_white(image: Image.Image) -> Image.Image:
    if (image := formats.in_colour(image)).mode == "RGB":
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _kind(values: np.ndarray) -> int:
    if values.dtype.kind != "f":
        return BYTE if values.dtype.itemsize == 1 else INTEGER
    require(np.isfinite(values).all(), f"it has values from {values.min()} to {values.max()}")
    return REAL


def _as_bytes(file: formats.Opened, framing: Framing) -> Image.Image:
    values, has_alpha, full = channels.chosen(file, framing.channels)
    if has_alpha and values.dtype == np.uint8 and file.format != formats.ARRAY:
        # An 8-bit file is scaled as a viewer shows it, with its background.
        values, has_alpha = np.asarray(_on_white(Image.fromarray(values))), False
    black, white = (ends[_kind(values)] for ends in (framing.black, framing.white))
    black, white = (black * full, white * full) if white <= 1 else (black, white)
    is_deep_colour = values.dtype == np.uint16 and values.shape[2] > 1
    if is_deep_colour and file.format in ("PNG", "TIFF") and (black, white) == (0, 65535):
        scaled = values >> 8  # as Pillow reads such a file, which runs have fingerprints of
    else:
        above = values - np.float64(black) if black else values
        scaled = np.rint(above * np.float32(255 / (white - black)))
    scaled = scaled.clip(0, 255).astype(np.uint8)
    return Image.fromarray(scaled[..., 0] if scaled.shape[2] == 1 else scaled)
