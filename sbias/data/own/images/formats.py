"""Opens an image with the library for its format, which is told from its first bytes."""

import contextlib
import io
import math
from collections.abc import Callable, Iterator
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from sbias.data.own.images.content import MAX_FILE_PIXELS, Content
from sbias.errors import UserError, require

if TYPE_CHECKING:
    from pydicom import Dataset
    from tifffile import TiffPage

TOO_LARGE = f"more than {MAX_FILE_PIXELS // 10**6} megapixels, the most that sbias takes"
ARRAY = "array"
_OF_PILLOW = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "AVIF", "PPM")
_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # a PNG's bit depth and colour type
_TIFF_MODES = {"SEPARATED": "CMYK", "YCBCR": "YCbCr", "CIELAB": "LAB"}
_MOST_BANDS_LAST = 32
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
def opened(content: Content | Image.Image) -> Iterator[Opened]:
    """Reads headers. Pixels wait until a page is asked for."""
    if isinstance(content, np.ndarray):
        values = np.atleast_3d(content)
        page = Page(values, has_alpha=values.shape[2] == 4)
        yield Opened(ARRAY, str(values.dtype), values.shape[0], values.shape[1], 1, lambda _: page)
    elif isinstance(content, Image.Image):
        yield _picture(content, pages=1)
    else:
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as stream:
            file = _file(stream)
            require(file.height * file.width <= MAX_FILE_PIXELS, f"it has {TOO_LARGE}")
            yield file


def _file(stream: IO[bytes]) -> Opened:
    head = stream.read(132)
    stream.seek(0)
    # DICOM comes first, since its preamble may be a TIFF header. Old files have no preamble.
    if head[128:] == b"DICM" or head[:2] in (b"\x02\0", b"\x08\0"):
        return _dicom(stream)
    if head[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"):
        return _tiff(stream)
    try:
        image = Image.open(stream, formats=_OF_PILLOW)
    except Image.DecompressionBombError:
        raise UserError(f"it has {TOO_LARGE}") from None
    except Image.UnidentifiedImageError:
        raise UserError(f"it is none of {', '.join(_OF_PILLOW)}, TIFF and DICOM") from None
    # The further frames of a phone's JPEG are previews and depth maps.
    file = _picture(image, 1 if image.format == "MPO" else getattr(image, "n_frames", 1))
    if image.format != "PNG" or head[24:26] not in _DEEP_COLOUR:
        return file

    def read(_: int) -> Page:  # Pillow would keep the upper 8 bits only
        import imagecodecs

        stream.seek(0)
        values = imagecodecs.png_decode(stream.read())
        return Page(_upright(values, orientation(image)), has_alpha=values.shape[2] != 3)

    return file._replace(pages=1, read=read, plain=None)


def _picture(image: Image.Image, pages: int) -> Opened:
    is_deep = image.mode == "F" or image.mode.startswith("I")

    def read(number: int) -> Page:
        if pages > 1:
            image.seek(number)
        upright = ImageOps.exif_transpose(image)
        values = np.atleast_3d(np.asarray(upright if is_deep else in_colour(upright)))
        return Page(values, has_alpha=values.shape[2] == 4)

    plain = None if is_deep else image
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
    import tifffile

    file = tifffile.TiffFile(stream)
    pages = [page.aspage() for page in file.pages if not page.aspage().is_mask]
    require(pages, "it is a TIFF without an image")
    main = max(pages, key=lambda page: (not page.is_reduced, page.imagelength * page.imagewidth))
    require(not (main.is_reduced and main.subifds), "it is a camera's raw file, or a preview")
    pages = [page for page in pages if page is main or not _is_preview(page, main)]
    height, width, mode = main.imagelength, main.imagewidth, f"{main.dtype}×{main.samplesperpixel}"
    if file.is_shaped or file.is_imagej:
        stack = file.series[0]
        require(not stack.is_truncated, "its pages have no headers of their own")
        # tifffile writes an array of (height, width, many bands) as a page for each row.
        is_by_row = file.is_shaped and stack.shape == (len(pages), height, width)
        if is_by_row and width < min(len(pages), height, _MOST_BANDS_LAST + 1):
            return Opened("TIFF", mode, len(pages), height, 1, lambda _: Page(stack.asarray()))
    return Opened("TIFF", mode, height, width, len(pages), lambda n: _tiff_page(pages[n]))


def _is_preview(page: "TiffPage", main: "TiffPage") -> bool:
    """A thumbnail or a level of a pyramid. Not every writer marks them."""
    shrunk = page.imagewidth / main.imagewidth
    is_in_proportion = math.isclose(page.imagelength, shrunk * main.imagelength, abs_tol=2)
    return page.is_reduced or (shrunk <= 0.5 and is_in_proportion)


def _tiff_page(page: "TiffPage") -> Page:
    from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

    require(page.size <= 4 * MAX_FILE_PIXELS, f"its bands together have {TOO_LARGE}")
    planes = page.asarray(squeeze=False, maxworkers=1)  # (planes, depth, height, width, samples)
    values = planes.transpose(2, 3, 0, 1, 4).reshape(page.imagelength, page.imagewidth, -1)
    extra = len(page.extrasamples)
    colour, rest = np.split(values, [values.shape[2] - extra], axis=2)
    space, top = PHOTOMETRIC(page.photometric).name, 2**page.bitspersample - 1
    if space == "YCBCR" and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
        space = "RGB" if len(planes) == 1 else space  # the codec has converted it
    if space == "PALETTE":
        assert page.colormap is not None
        table = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
        colour = table.T.astype(np.uint8)[colour[..., 0].astype(np.uint16)]
    elif space in _TIFF_MODES:
        inks = (colour >> max(page.bitspersample - 8, 0)).astype(np.uint8)
        image = Image.frombytes(_TIFF_MODES[space], inks.shape[1::-1], inks.tobytes())
        image.info["icc_profile"] = page.iccprofile
        colour = np.asarray(in_colour(image))
    else:
        require(space in ("MINISBLACK", "MINISWHITE", "RGB"), f"its colour space is {space}")
        if top < 255:
            colour, top = (colour.astype(np.uint16) * 255 // top).astype(np.uint8), 255
        if space == "MINISWHITE" and "PhotometricInterpretation" in page.tags:
            colour = (1 if colour.dtype.kind == "f" else top) - colour
    if page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):  # the colours were multiplied by it
        opaque = 1.0 if colour.dtype.kind == "f" else float(top)
        colour = (colour * opaque / np.where(rest, rest, 1)).clip(0, opaque).astype(colour.dtype)
    values = _upright(np.dstack([colour, rest]), page.tags.valueof("Orientation", 1))
    is_marked = extra == 1 and page.extrasamples[0] != EXTRASAMPLE.UNSPECIFIED
    return Page(values, has_alpha=is_marked or (space, extra, values.shape[2]) == ("RGB", 0, 4))


def _dicom(stream: IO[bytes]) -> Opened:
    import pydicom

    scan = pydicom.dcmread(
        stream, force=True, defer_size="64 KB" if hasattr(stream, "name") else None
    )
    require("Rows" in scan, "it is a DICOM file without an image")
    scan.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    mode = f"{scan.PhotometricInterpretation} {scan.BitsAllocated}"
    frames = int(scan.get("NumberOfFrames") or 1)
    return Opened("DICOM", mode, scan.Rows, scan.Columns, frames, lambda n: _frame(scan, n))


def _frame(scan: "Dataset", number: int) -> Page:
    from pydicom import pixels

    try:
        stored = np.atleast_3d(pixels.pixel_array(scan, index=number))
    except RuntimeError:
        raise UserError(
            f"no installed codec reads its {scan.file_meta.TransferSyntaxUID.name} data. "
            "`pip install pylibjpeg pylibjpeg-libjpeg pylibjpeg-openjpeg` adds the other codecs. "
            "If you have those, the file is damaged"
        ) from None
    is_signed = stored.dtype.kind == "i"
    top = 1 if stored.dtype.kind == "f" else 2 ** (scan.BitsStored - is_signed) - 1
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        colour = pixels.apply_color_lut(stored[..., 0], scan)[..., :3]
        return Page((colour >> 8 if colour.max() > 255 else colour).astype(np.uint8))
    if stored.shape[2] == 3:
        return Page(
            stored if top == 255 else stored.astype(np.float32), full=1 if top == 255 else top
        )
    # Enhanced files keep the rescale and the window in groups, for all frames or for each.
    shared, own = (scan.get(f"{k}FunctionalGroupsSequence", []) for k in ("Shared", "PerFrame"))
    for group in (*shared, *own[number : number + 1]):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for item in group.get(name, []):
                scan.update(item)
    is_inverse = scan.PhotometricInterpretation == "MONOCHROME1"
    if (shown := _windowed(pixels.apply_modality_lut(stored, scan), scan)) is not None:
        return Page(np.rint(255 * (1 - shown if is_inverse else shown)).astype(np.uint8))
    stored = top - stored.astype(np.int64) if is_inverse else stored
    values = pixels.apply_modality_lut(stored, scan).astype(np.float32)
    modality, goes_below_0 = (
        scan.get("Modality"),
        is_signed or (scan.get("RescaleIntercept") or 0) < 0,
    )
    if modality == "CT" or (modality in (None, "", "OT") and goes_below_0):
        return Page(np.maximum(values - _AIR, 0))  # anything below air is padding
    return Page(values, full=top if np.array_equal(values, stored) else 1)


def _windowed(values: np.ndarray, scan: "Dataset") -> np.ndarray | None:
    """From 0 to 1, by the file's first lookup table or window, if it has one."""
    from pydicom import pixels

    if tables := scan.get("VOILUTSequence"):
        shown = pixels.apply_voi(np.rint(values).astype(np.int64), scan)
        return np.minimum(shown / (2 ** tables[0].LUTDescriptor[2] - 1), 1)
    if scan.get("WindowCenter") is None or not np.any(scan.get("WindowWidth")):
        return None
    with np.errstate(over="ignore"):  # in the tail of a sigmoid
        black, white = pixels.apply_windowing(np.array([-np.inf, np.inf]), scan)
        return np.asarray((pixels.apply_windowing(values, scan) - black) / (white - black))
