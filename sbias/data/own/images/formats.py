"""Opens an image with the library for its format, which is told from its first bytes."""

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageFile, ImageOps
from pydicom import pixels
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from sbias.data.own.images.content import MAX_FILE_PIXELS, Content
from sbias.errors import UserError, require

TOO_LARGE = f"more than {MAX_FILE_PIXELS // 10**6} megapixels, the most that sbias takes"
ARRAY = "array"
_OF_PILLOW = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF", "PPM")
_AIR = -1024  # in Hounsfield units


class Page(NamedTuple):
    values: np.ndarray  # upright, (height, width, bands)
    has_alpha: bool = False  # whether the last band is said to be transparency
    full: float = 1.0  # the top of the range that the file declares for floats


class Opened(NamedTuple):
    format: str
    mode: str
    height: int  # as stored
    width: int
    pages: int
    read: Callable[[int], Page]
    plain: Image.Image | None = None  # an 8-bit picture that Pillow reads


@contextlib.contextmanager
def opened(content: Content | Image.Image, as_viewer: bool = False) -> Iterator[Opened]:
    """Reads headers. Pixels wait until a page is asked for."""
    if isinstance(content, np.ndarray):
        height, width, bands = (values := np.atleast_3d(content)).shape
        page = Page(values, has_alpha=bands == 4 or (bands == 2 and as_viewer))
        yield Opened(ARRAY, str(values.dtype), height, width, 1, lambda _: page)
    elif isinstance(content, Image.Image):
        yield _picture(content)
    else:
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as stream:
            file = _file(stream, as_viewer)
            require(file.height * file.width <= MAX_FILE_PIXELS, f"it has {TOO_LARGE}")
            yield file


def _file(stream: IO[bytes], as_viewer: bool) -> Opened:
    head = stream.read(132)
    stream.seek(0)
    # DICOM comes first, since its preamble may be a TIFF header. Old files have no preamble.
    if head[128:] == b"DICM" or head[:2] in (b"\x02\0", b"\x08\0"):
        return _dicom(stream)
    if head[:2] in (b"II", b"MM"):
        return _tiff(stream)
    try:
        image = Image.open(stream, formats=_OF_PILLOW)
    except Image.DecompressionBombError:
        raise UserError(f"it has {TOO_LARGE}") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"it is none of {', '.join(_OF_PILLOW)}, TIFF and DICOM") from None
    # The further frames of a phone's JPEG are previews and depth maps.
    file = _picture(image, 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
    match image.format, image.mode, image.tile:  # Pillow keeps only 8 bits of deep colour
        case "PPM", "RGB", [(*_, (_, top))] if top > 255 and not as_viewer:
            require(head[:2] == b"P6", "it is a PPM of over 8 bits as text, and not in binary")
            return file._replace(read=lambda _: _deep_ppm(stream, image, top), plain=None)
        case "PNG", "RGB" | "RGBA", _ if head[24] == 16:
            return file._replace(read=lambda _: _deep_png(stream, image), plain=None)
    return file


def _deep_ppm(stream: IO[bytes], image: ImageFile.ImageFile, top: int) -> Page:
    stream.seek(image.tile[0].offset)
    values = np.frombuffer(stream.read(6 * image.height * image.width), ">u2") / top
    return Page(np.rint(65535 * values).astype(np.uint16).reshape(image.height, image.width, 3))


def _deep_png(stream: IO[bytes], image: Image.Image) -> Page:
    stream.seek(0)
    values = _upright(imagecodecs.png_decode(stream.read()), orientation(image))
    return Page(values, has_alpha=values.shape[2] != 3)


def _picture(image: Image.Image, pages: int = 1) -> Opened:
    plain = None if image.mode == "F" or image.mode.startswith("I") else image

    def read(number: int) -> Page:
        if pages > 1:
            image.seek(number)
        turned = ImageOps.exif_transpose(image)
        values = np.atleast_3d(np.asarray(in_colour(turned) if plain else turned))
        return Page(values, has_alpha=values.shape[2] == 4)

    return Opened(image.format or "", image.mode, image.height, image.width, pages, read, plain)


def in_colour(image: Image.Image) -> Image.Image:
    """RGB, or RGBA if it has transparency."""
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        # Like a viewer, go on without a profile that is damaged or not for CMYK.
        with contextlib.suppress(ImageCms.PyCMSError, OSError):
            inks = ImageCms.ImageCmsProfile(io.BytesIO(profile))
            screen = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def orientation(image: Image.Image) -> int:
    # Image's own getexif, because that of a PNG would decode its pixels.
    return int(Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1))


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[::-1] if orientation in (3, 4, 7, 8) else values
    return values[:, ::-1] if orientation in (2, 3, 6, 7) else values


def _tiff(stream: IO[bytes]) -> Opened:
    file = tifffile.TiffFile(stream)
    pages = [p for p in (page.aspage() for page in file.pages) if not (p.is_reduced or p.is_mask)]
    require(pages, "it is a camera's raw file, or a TIFF with only a preview")
    height, width, stack = pages[0].imagelength, pages[0].imagewidth, file.series[0]
    require(not stack.is_truncated, "its pages have no headers of their own")
    mode = f"{pages[0].dtype}×{pages[0].samplesperpixel}"
    # tifffile writes an array of (height, width, a few bands) as a page for each row.
    if stack.axes == "QYX" and width < min(len(pages), height, 33):
        return Opened("TIFF", mode, len(pages), height, 1, lambda _: Page(stack.asarray()))
    return Opened("TIFF", mode, height, width, len(pages), lambda n: _tiff_page(pages[n], stream))


def _tiff_page(page: tifffile.TiffPage, stream: IO[bytes]) -> Page:
    require(page.size <= 4 * MAX_FILE_PIXELS, f"its bands together have {TOO_LARGE}")
    space, bits = PHOTOMETRIC(page.photometric).name, page.bitspersample
    if space not in ("MINISBLACK", "MINISWHITE", "RGB") or bits < 8:  # colours, and no measurements
        require(bits <= 8 or page.axes == "YXS", f"it has {bits} bits in the colour space {space}")
        stream.seek(0)
        image = Image.open(io.BytesIO(stream.read()), formats=["TIFF"])
        image.seek(page.index)
        return _picture(image).read(0)
    planes = page.asarray(squeeze=False, maxworkers=1)  # (planes, depth, height, width, samples)
    values = planes.transpose(2, 3, 0, 1, 4).reshape(page.imagelength, page.imagewidth, -1)
    colour, extra = np.split(values, [values.shape[2] - len(page.extrasamples)], axis=2)
    top = 1 if values.dtype.kind == "f" else 2**bits - 1
    if space == "MINISWHITE" and "PhotometricInterpretation" in page.tags:
        colour[:] = top - colour
    if page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):  # the colours were multiplied by it
        colour[:] = np.minimum(colour * float(top) / np.where(extra, extra, 1), top)
    is_marked = extra.shape[2] == 1 and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED
    has_alpha = is_marked or (space == "RGB" and colour.shape[2] == 4)
    return Page(_upright(values, page.tags.valueof("Orientation", 1)), has_alpha)


def _dicom(stream: IO[bytes]) -> Opened:
    scan = pydicom.dcmread(stream, force=True)
    require("Rows" in scan, "it is a DICOM file without an image")
    scan.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    mode = f"{scan.PhotometricInterpretation} {scan.BitsAllocated}"
    frames = int(scan.get("NumberOfFrames") or 1)
    return Opened("DICOM", mode, scan.Rows, scan.Columns, frames, lambda n: _frame(scan, n))


def _frame(scan: pydicom.Dataset, number: int) -> Page:
    space, has_window = scan.PhotometricInterpretation, np.any(scan.get("WindowWidth"))
    has_table = space == "PALETTE COLOR" or (scan.get("VOILUTSequence") and not has_window)
    is_enhanced = "SharedFunctionalGroupsSequence" in scan
    require(not (has_table or is_enhanced), "it is an enhanced DICOM, or needs a lookup table")
    try:
        stored = np.atleast_3d(pixels.pixel_array(scan, index=number))
    except RuntimeError:
        raise UserError(
            f"its {scan.file_meta.TransferSyntaxUID.name} data is damaged, or needs "
            "`pip install pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg`"
        ) from None
    if stored.shape[2] == 3:
        return Page(stored)
    values, is_inverse = pixels.apply_modality_lut(stored, scan), space == "MONOCHROME1"
    if has_window:
        black, white = pixels.apply_windowing(np.array([-np.inf, np.inf]), scan)
        shown = (pixels.apply_windowing(values, scan) - black) / (white - black)
        return Page(np.rint(255 * (1 - shown if is_inverse else shown)).astype(np.uint8))
    is_signed = stored.dtype.kind == "i"
    top = 1 if stored.dtype.kind == "f" else 2 ** (scan.BitsStored - is_signed) - 1
    stored = top - stored.astype(np.result_type(stored, np.int32)) if is_inverse else stored
    values = pixels.apply_modality_lut(stored, scan).astype(np.float32)
    may_be_ct = is_signed or (scan.get("RescaleIntercept") or 0) < 0
    if (modality := scan.get("Modality") or "OT") == "CT" or (modality == "OT" and may_be_ct):
        return Page(np.maximum(values - _AIR, 0))  # anything below air is padding
    return Page(values, full=top if np.array_equal(values, stored) else 1)
