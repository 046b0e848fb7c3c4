"""Images of any mode as upright 8-bit RGB."""

import contextlib
import io

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from sbias.data.own.listing import MAX_FILE_PIXELS, Content
from sbias.errors import UserError

_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "PPM")
_ON_ITS_SIDE = (5, 6, 7, 8)  # EXIF orientations
_TOO_LARGE = f"it has more than {MAX_FILE_PIXELS // 10**6} megapixels, the most that sbias takes"


def upright_shape(content: Content) -> tuple[int, int]:
    """Height and width, from the header alone."""
    if isinstance(content, np.ndarray):
        return content.shape[0], content.shape[1]
    with _open(content) as image:
        # Image's own getexif, because that of a PNG would decode its pixels.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        turned = orientation in _ON_ITS_SIDE and image.format != "TIFF"  # which Pillow has turned
        return image.size if turned else (image.height, image.width)


def decode(content: Content, shape: tuple[int, int]) -> np.ndarray:
    """uint8 (height, width, 3) of the whole picture, with white behind what is transparent."""
    if isinstance(content, np.ndarray):
        grey = content.ndim == 3 and content.shape[-1] == 1
        image = _rgb(Image.fromarray(content[..., 0] if grey else content))
    else:
        with _open(content) as file:
            file.draft("RGB", (max(shape),) * 2)  # a JPEG then decodes at a fraction of its size
            image = _rgb(ImageOps.exif_transpose(file))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.BILINEAR))


def _open(content: Content) -> Image.Image:
    try:
        file = io.BytesIO(content) if isinstance(content, bytes) else content
        image = Image.open(file, formats=_FORMATS)  # type: ignore[arg-type]
    except Image.DecompressionBombError:
        raise UserError(_TOO_LARGE) from None
    except Image.UnidentifiedImageError:
        raise UserError(f"it is none of {', '.join(_FORMATS)}") from None
    if image.width * image.height > MAX_FILE_PIXELS:
        image.close()
        raise UserError(_TOO_LARGE)
    return image


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these
        levels, top = np.asarray(image, np.float32), 1 if image.mode == "F" else 65535
        if not (levels.min() >= 0 and levels.max() <= top):
            raise UserError(f"its values do not lie between 0 and {top}")
        image = Image.fromarray(np.rint(levels * (255 / top)).astype(np.uint8))
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        # Like a viewer, go on without a profile that is damaged or not for CMYK.
        with contextlib.suppress(ImageCms.PyCMSError, OSError):
            inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
