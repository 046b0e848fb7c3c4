"""Images of any mode and depth as upright 8-bit RGB."""

import contextlib
import io
import re
import sys
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps

from sbias.data.framing import Framing, White
from sbias.data.own.images.content import MAX_FILE_PIXELS, Content
from sbias.errors import UserError, require

BYTE, INTEGER, REAL = range(3)  # types of pixel, as positions in a `White`
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "PPM")
_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations
_TOO_LARGE = f"more than {MAX_FILE_PIXELS // 10**6} megapixels, the most that sbias takes"
_DEEP_COLOUR = re.compile(r"RGB[AX]?;16[BLN]")  # Pillow's names for such layouts
_OTHER_BYTE = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class Facts(NamedTuple):
    """What must be known of every image before any is decoded."""

    height: int
    width: int
    kind: int = BYTE
    least: float = 0.0  # stored value
    most: float = 255.0
    is_array: bool = False


def inspect(content: Content) -> Facts:
    """Of an 8-bit file, only the header is read."""
    if isinstance(content, np.ndarray):
        return _measured(content)._replace(is_array=True)
    with _open(content) as file:
        if _has_deep_colour(file):
            return _measured(_deep_colour(content)[..., :3])
        if _has_deep_grey(file):
            return _measured(np.asarray(ImageOps.exif_transpose(file)))
        # Image's own getexif, because that of a PNG would decode its pixels.
        orientation = Image.Image.getexif(file).get(ExifTags.Base.Orientation)
        turned = orientation in _ON_ITS_SIDE and file.format != "TIFF"  # which Pillow has turned
        return Facts(file.width, file.height) if turned else Facts(file.height, file.width)


def decode(content: Content | Image.Image, framing: Framing) -> np.ndarray:
    """uint8 (height, width, 3), with white behind what is transparent."""
    if isinstance(content, np.ndarray):
        image = _rgb(_as_bytes(content, framing.white))
    elif isinstance(content, Image.Image):
        image = _upright(content, framing.white)
    else:
        with _open(content) as file:
            if _has_deep_colour(file) and framing.white.integer != White().integer:
                image = _rgb(_as_bytes(_deep_colour(content), framing.white))
            else:
                if framing.draft:
                    file.draft("RGB", (max(framing.shape),) * 2)
                image = _upright(file, framing.white)
    height, width = framing.resized(image.height, image.width)
    require(height * width <= MAX_FILE_PIXELS, f"it is so narrow that resizing gives {_TOO_LARGE}")
    image = image.resize((width, height), Image.Resampling[framing.filter.upper()])
    top, left = framing.corner(height, width)
    return np.asarray(image.crop((left, top, left + framing.width, top + framing.height)))


def _open(content: Content) -> ImageFile.ImageFile:
    try:
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        image = Image.open(file, formats=_FORMATS)  # type: ignore[arg-type]
    except Image.DecompressionBombError:
        raise UserError(f"it has {_TOO_LARGE}") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"it is none of {', '.join(_FORMATS)}") from None
    if image.width * image.height > MAX_FILE_PIXELS:
        image.close()
        raise UserError(f"it has {_TOO_LARGE}")
    return image


def _kind(values: np.ndarray) -> int:
    if values.dtype.kind == "f":
        return REAL
    return BYTE if values.dtype.itemsize == 1 else INTEGER


def _measured(values: np.ndarray) -> Facts:
    least, most = float(values.min()), float(values.max())
    require(np.isfinite([least, most]).all(), f"it has values from {least} to {most}")
    return Facts(values.shape[0], values.shape[1], _kind(values), least, most)


def _as_bytes(values: np.ndarray, white: White) -> Image.Image:
    scale = np.float32(255 / white[_measured(values).kind])
    scaled = np.rint(values * scale).clip(0, 255).astype(np.uint8)
    return Image.fromarray(scaled[..., 0] if scaled.shape[2:] == (1,) else scaled)


def _upright(image: Image.Image, white: White) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if _has_deep_grey(image):  # Pillow would clip these
        return _rgb(_as_bytes(np.asarray(image), white))
    image = _rgb(image)
    return image if white.byte == White().byte else _as_bytes(np.asarray(image), white)


def _has_deep_grey(image: Image.Image) -> bool:
    return image.mode == "F" or image.mode.startswith("I")


def _layout(arguments: str | tuple[object, ...] | None) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _has_deep_colour(file: ImageFile.ImageFile) -> bool:
    return bool(file.tile and _DEEP_COLOUR.fullmatch(_layout(file.tile[0].args)))


def _deep_colour(content: Content) -> np.ndarray:
    """Pillow keeps the upper byte of 16-bit colour, and the lower if told the other byte order."""
    with _open(content) as upper, _open(content) as lower:
        for number, tile in enumerate(lower.tile):
            layout = _layout(tile.args)
            rest = tile.args[1:] if isinstance(tile.args, tuple) else ()
            lower.tile[number] = tile._replace(args=(layout[:-1] + _OTHER_BYTE[layout[-1]], *rest))
        high, low = (np.asarray(ImageOps.exif_transpose(f), np.uint16) for f in (upper, lower))
    return high << 8 | low


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        # Like a viewer, go on without a profile that is damaged or not for CMYK.
        with contextlib.suppress(ImageCms.PyCMSError, OSError):
            inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
