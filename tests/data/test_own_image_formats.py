"""TIFF, DICOM and AVIF, and the bands and pages of any image."""

import io
import re

import numpy as np
import pydicom
import pytest
import tifffile
from PIL import Image

from sbias.errors import UserError
from sbias.export import examples
from sbias.settings import load_config
from sbias.tools.discover.properties import file_properties
from tests.data import samples
from tests.data.image_samples import dicom, noise, read, shown, tiff

RGB = noise(16, 24, 3)
GREY = RGB[..., 0]
BANDS = noise(16, 24, 13)
same = np.testing.assert_array_equal


def close(found, expected):
    expected = np.broadcast_to(np.atleast_3d(expected), found.shape)
    np.testing.assert_allclose(found, expected, atol=1)


def pages(values, form, **options):
    first, *rest = map(Image.fromarray, values)
    return samples.encoded(first, form, save_all=True, append_images=rest, **options)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((mode, "tiff_lzw") for mode in ("1", "L", "P", "RGB", "CMYK", "LAB", "YCbCr")),
        *((mode, "jpeg") for mode in ("L", "RGB", "YCbCr")),
        ("1", "group4"),
        ("CMYK", "raw"),
    ],
)
def test_an_8_bit_tiff_reads_as_in_pillow(mode, compression):
    content = samples.encoded(Image.fromarray(RGB).convert(mode), "TIFF", compression=compression)
    expected = np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))
    (close if mode == "YCbCr" else same)(shown(content), expected)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_upright_as_a_png_is(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    png = samples.encoded(Image.fromarray(RGB), "PNG", exif=exif)
    same(shown(tiff(RGB, extratags=[(0x0112, "H", 1, orientation)])), shown(png))


def test_deep_tiffs_keep_their_layout_and_polarity():
    deep = RGB.astype("u2") * 257
    same(shown(tiff(np.moveaxis(deep, 2, 0), photometric="rgb", planarconfig="separate")), RGB)
    same(shown(tiff(deep, byteorder=">", tile=(16, 16), compression="zlib")), RGB)
    close(shown(tiff(65535 - deep[..., 0], photometric="miniswhite")), GREY)
    close(shown(tiff(GREY > 99, photometric="miniswhite")), 255 * (GREY <= 99))


def test_previews_are_no_pages():
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(RGB[:5, :5], subfiletype=1)
        writer.write(RGB, subifds=1)
        writer.write(RGB[::2, ::2], subfiletype=1)
    same(shown(file.getvalue()), RGB)
    file.seek(0)
    tifffile.imwrite(file, RGB[::4, ::4], append=True)  # not marked as a preview
    with pytest.raises(UserError, match="has 2 pages"):
        shown(file.getvalue())
    same(shown(file.getvalue(), channels="0"), RGB)
    photo = pages([RGB, 255 - RGB], "MPO")
    same(shown(photo), Image.open(io.BytesIO(photo)))


def test_avif_is_read():
    content = samples.encoded(Image.fromarray(GREY), "AVIF", quality=100)
    close(shown(content), GREY)


MANY = {
    "bands": tiff(BANDS, photometric="minisblack", planarconfig="contig"),
    "planes": tiff(np.moveaxis(BANDS, 2, 0), photometric="minisblack", planarconfig="separate"),
    "a page for each row": tiff(BANDS),
    "pages": pages(np.moveaxis(BANDS, 2, 0), "TIFF"),
    "frames": dicom(np.moveaxis(BANDS, 2, 0).copy(), bits=8),
    "array": BANDS,
    "infrared array": BANDS[..., :4],
    "infrared marked as alpha": samples.encoded(Image.fromarray(BANDS[..., :4]), "TIFF"),
    "infrared PNG": samples.encoded(Image.fromarray(BANDS[..., :4]), "PNG"),
}


@pytest.mark.parametrize("name", MANY)
def test_further_bands_and_pages_are_chosen_by_the_user(name):
    content = MANY[name]
    with pytest.raises(UserError, match="counting from 0") as refusal:
        shown(content)
    for choice in re.findall(r"--config\.data\.channels=(\S+)", str(refusal.value)):
        shown(content, channels=choice)
    close(shown(content, channels="2"), BANDS[..., 2])
    found = read([content], channels="3,1,0")
    same(found.pool[0], BANDS[..., [3, 1, 0]])
    close(255 * examples.image(content, RGB.shape, found.framing), BANDS[..., [3, 1, 0]])
    with pytest.raises(UserError, match=r"trained with data\.channels=3,1,0"):
        examples.image(RGB, RGB.shape, found.framing)
    with pytest.raises(UserError, match=r"no (band|page) 13"):
        shown(content, channels="13")


@pytest.mark.parametrize("channels", ["0,1", "red", "-1", "0,1,2,3"])
def test_a_wrong_choice_of_channels_is_refused(channels):
    with pytest.raises(UserError, match="one or three numbers"):
        shown(RGB, channels=channels)


def test_real_transparency_shows_white():
    alpha = np.broadcast_to(np.array([0, 128, 255], "u1").repeat(8)[:, None], (16, 24, 1))
    rgba, expected = np.dstack([RGB, alpha]), RGB * (alpha / 255) + (255 - alpha)
    multiplied = np.dstack([np.ceil(RGB * (alpha / 255)).astype("u1"), alpha])
    files = [samples.encoded(Image.fromarray(rgba), form) for form in ("PNG", "TIFF")]
    files.append(tiff(multiplied, photometric="rgb", extrasamples=["assocalpha"]))
    for content in (*files, rgba, rgba / 255, rgba.astype("u2") * 257):
        np.testing.assert_allclose(shown(content), expected, atol=1.5)


def test_a_stray_animation_or_translucent_picture_is_read_and_many_are_refused():
    animation = pages([RGB, 255 - RGB], "WEBP", lossless=True)
    found = read([animation, MANY["infrared PNG"], *[RGB] * 20])
    same(found.pool[0], RGB)
    assert "first frame" in found.notes[0] and found.notes[0].startswith("2 images are")
    with pytest.raises(UserError, match="2 images are animations"):
        read([animation, animation, RGB])
    same(shown(animation, channels="1"), 255 - RGB)


def test_an_earlier_release_took_the_first_page_and_any_fourth_band_for_alpha():
    close(shown(MANY["pages"], legacy=True), BANDS[..., 0])
    alpha = BANDS[..., 3:4]
    close(shown(BANDS[..., :4], legacy=True), BANDS[..., :3] * (alpha / 255) + (255 - alpha))


def test_dicom_without_a_window_spans_its_stored_bits():
    values = noise(16, 24, top=1000, dtype="u2")
    files = [dicom(values), dicom(4095 - values, "MONOCHROME1"), dicom(values * 4, bits=14)]
    for found in read(files).pool[:]:
        close(found, values / 4095 * 255)
    close(shown(dicom(values, bits=16)), values / values.max() * 255)
    close(shown(files[0], levels=1000), values / 1000 * 255)
    same(shown(dicom(RGB, "RGB", 8)), RGB)


def test_ct_is_read_in_hounsfield_units():
    units = noise(16, 24, top=3000, dtype="i2") - 1000
    stored = (2 * (units + 1000)).astype("u2")
    rescale = {"RescaleSlope": 0.5, "RescaleIntercept": -1000}
    for found in read([dicom(units, bits=16), dicom(stored, bits=16, **rescale)]).pool[:]:
        close(found, (units + 1024) / 4095 * 255)
    window = {"WindowCenter": [40, 500], "WindowWidth": [400, 2000]}
    expected = 255 * np.clip((units - 39.5) / 399 + 0.5, 0, 1)  # DICOM PS3.3, C.11.2.1.2
    close(shown(dicom(stored, bits=16, **rescale, **window)), expected)
    close(shown(dicom(units, "MONOCHROME1", 16, **window)), 255 - expected)
    group, item = pydicom.Dataset(), pydicom.Dataset()
    item.update(window)
    group.FrameVOILUTSequence = [item]
    for exotic in ("SharedFunctionalGroupsSequence", "VOILUTSequence"):
        with pytest.raises(UserError, match="enhanced DICOM, or needs a lookup table"):
            shown(dicom(units, bits=16, **{exotic: [group]}))


def test_a_missing_codec_is_named():
    scan = pydicom.dcmread(io.BytesIO(dicom(GREY, bits=8)))
    scan.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
    scan.PixelData = pydicom.encaps.encapsulate([b"\xff\xd8\xff\xd9"])
    scan.save_as(file := io.BytesIO())
    with pytest.raises(UserError, match=r"JPEG Lossless.*pip install pylibjpeg"):
        shown(file.getvalue())


def test_the_facts_of_files_cover_every_format(tmp_path):
    contents = MANY["bands"], MANY["frames"], samples.encoded(Image.fromarray(RGB), "JPEG")
    files = [tmp_path / f"{number}.png" for number in range(3)]
    for file, content in zip(files, contents, strict=True):
        file.write_bytes(content)
    facts = file_properties(files)
    assert [name.split()[0] for name in facts["format"]] == ["TIFF", "DICOM", "JPEG"]
    assert set(facts["aspect"]) == {1.5} and facts["JPEG coarseness"][2] > 0


@pytest.mark.parametrize("typed", [(3, 1, 0), [3, 1, 0], np.array([3, 1, 0]), "[3, 1, 0]", "3 1 0"])
def test_channels_are_taken_as_users_type_them(typed):
    config = load_config("audit:smoke", {"data.channels": typed})
    same(shown(BANDS, channels=config.data.channels), BANDS[..., [3, 1, 0]])


@pytest.mark.parametrize(("declared", "top"), [(65535, 4095), (65535, 65535), (1023, 1023)])
def test_a_deep_colour_ppm_is_scaled_before_it_loses_bits(declared, top):
    values = noise(16, 24, 3, top=top, dtype=">u2")
    content = b"P6 24 16 %d\n" % declared + values.tobytes()
    same(shown(content), np.rint(values / top * 255))
    same(shown(content, legacy=True), Image.open(io.BytesIO(content)))
    with pytest.raises(UserError, match="as text"):
        shown(b"P3 1 1 65535 1 2 3")
