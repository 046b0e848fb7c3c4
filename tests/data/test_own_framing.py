"""Which part of a picture a network sees, and which stored value is white."""

import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from sbias.data.framing import Framing, White
from sbias.data.own.arrays import from_arrays
from sbias.data.own.images import decoding
from sbias.data.own.load import load_own
from sbias.errors import UserError
from sbias.export import examples
from tests.data import samples
from tests.data.image_samples import read

FIRST_SCALE = {"levels": -1, "legacy": True}  # how a stored run of the first release is opened
RAMP = np.linspace(0, 1, 64).reshape(8, 8)


@pytest.mark.parametrize(
    ("framing", "resized", "corner"),
    [
        (Framing(14, 14, 16, "bicubic"), (16, 21), (1, 3)),  # 16 × 403 / 300 is 21.5
        (Framing(14, 14, 16, "bicubic", rounds_crop=True), (16, 21), (1, 4)),
        (Framing(14, 14, 16, "bilinear").at(28), (32, 42), (2, 7)),
        (Framing(14, 14, (16, 16), "lanczos").at(7), (8, 8), (0, 0)),
        (Framing(14, 10), (14, 10), (0, 0)),
    ],
)
def test_a_photograph_is_resized_whole_and_then_cropped(framing, resized, corner, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(300, 403, 3), dtype=np.uint8)
    Image.fromarray(noise).save(file := tmp_path / "photo.jpg")
    with Image.open(file) as image:
        whole = np.asarray(image.resize(resized[::-1], Image.Resampling[framing.filter.upper()]))
        expected = whole[corner[0] :, corner[1] :][: framing.height, : framing.width]
        for content in (file, file.read_bytes(), image, np.asarray(image)):
            np.testing.assert_array_equal(decoding.decode(content, framing), expected)


def test_a_sliver_is_refused_before_it_fills_the_memory():
    with pytest.raises(UserError, match="so narrow"):
        decoding.decode(np.zeros((1, 5000), np.uint8), Framing(224, 224, 256))


def deep_colour_png(values):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = struct.pack(">IIBBBBB", 8, 8, 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    body = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + body


def two_classes(folder, kinds, **options):
    """A class of ramps for each (dtype, largest value); "colour" is 16-bit RGB."""
    for label, (dtype, top) in enumerate(kinds):
        (folder / f"kind {label}").mkdir(exist_ok=True)
        for number in range(6):
            values = np.roll(RAMP, number) * top
            values = values if dtype == "f4" else np.rint(values)
            if dtype == "colour":
                content = deep_colour_png(np.dstack([values] * 3))
            else:
                form = "PNG" if dtype in ("u1", "u2") else "TIFF"
                content = samples.encoded(Image.fromarray(values.astype(dtype)), form)
            (folder / f"kind {label}" / f"{number}.png").write_bytes(content)
    return load_own(str(folder), **options)


@pytest.mark.parametrize(
    ("kinds", "levels", "brightest", "said"),
    [
        ((("u2", 4095), ("u2", 2047)), 0, (255, 127), "0 and 4,095 in the 12 deeper"),
        ((("u2", 1000), ("u1", 100)), 0, (249, 100), "255 in the 6 8-bit .* 1,023 in the 6"),
        ((("colour", 4095), ("u2", 2047)), 0, (255, 127), "0 and 4,095"),
        ((("i4", 255), ("f4", 255)), 0, (255, 255), "255 in the 6 floating"),
        ((("i4", 10**6), ("f4", 2e5)), 0, (255, 51), "1e\\+06"),
        ((("f4", 5), ("f4", 1)), 0, (255, 51), "0 and 5 "),
        ((("u2", 65535), ("f4", 0.2)), 0, (255, 51), "65,535 .*; 0 and 1 in"),
        ((("f4", 0.01), ("f4", 0.002)), 0, (255, 51), "0 and 0.01 in"),
        ((("u2", 65535), ("u2", 4095)), 65535, (255, 16), "0 and 65,535"),
        ((("u2", 65535), ("u2", 2047)), 4095, (255, 127), "Outlying values in 6 of them"),
        ((("u1", 15), ("u1", 3)), 15, (255, 51), "0 and 15 in the 12 8-bit"),
    ],
)
def test_one_scale_holds_for_a_data_set(kinds, levels, brightest, said, tmp_path):
    catalog = two_classes(tmp_path, kinds, levels=levels)
    pool = catalog.sources["own"].pool
    assert (pool[:6].max(), pool[6:].max()) == brightest
    np.testing.assert_allclose(pool[6, ..., 1], RAMP * brightest[1], atol=9 if levels == 15 else 1)
    (note,) = (note for note in catalog.notes if "data.levels" in note)
    assert re.search(said, note)


def test_full_range_files_give_the_same_pixels_on_either_rule(tmp_path):
    kinds = ("u1", 200), ("u2", 60000), ("colour", 60000), ("f4", 0.9)
    new, released = (two_classes(tmp_path, kinds, **options) for options in ({}, FIRST_SCALE))
    assert new.fingerprint == released.fingerprint
    assert new.sources["own"].framing.white == White(255, 65535, 1)


@pytest.mark.parametrize(
    ("dtype", "top", "new", "released"),
    [
        ("u2", 4095, 255, 16),
        ("u2", 200, 200, 200),
        ("i8", 200, 200, 200),
        ("u1", 1, 255, 255),
        ("?", 1, 255, 255),
        ("f8", 0.2, 51, 51),
        ("f4", 200, 200, 200),
    ],
)
def test_arrays_follow_the_same_scale(dtype, top, new, released):
    images = np.stack([np.roll(RAMP, number) * top for number in range(12)]).astype(dtype)
    path = from_arrays(images, np.arange(12) % 2)
    pools = (load_own(path, **options).sources["own"].pool for options in ({}, FIRST_SCALE))
    assert [pool.max() for pool in pools] == [new, released]


def test_negative_values_are_refused_until_the_user_names_white(tmp_path):
    kinds = ("i4", 3000), ("i4", -1000)
    with pytest.raises(UserError, match=r"0\.png has values from -1000 to 0.*data\.levels"):
        two_classes(tmp_path, kinds)
    pool = two_classes(tmp_path, kinds, levels=3000).sources["own"].pool
    assert (pool[:6].max(), pool[6:].max()) == (255, 0)
    with pytest.raises(UserError, match=r"data\.levels must be"):
        two_classes(tmp_path, kinds, levels=-5)


def ten_bits(dtype="u2", top=1000):
    return (np.random.default_rng(0).uniform(0.1, 1, (24, 16, 16)) * top).astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "top", "white", "fault"),
    [("u2", 1000, 1023, 65535), ("u2", 1000, 1023, 4000), ("f4", 1, 1, 1e6), ("i4", 250, 255, -9)],
)
@pytest.mark.parametrize(
    "where", [np.s_[7, 5, 5], np.s_[:, 5, 5], np.s_[:, :, 3], np.s_[7:9, 2:6, 2:6]], ids=str
)
def test_faulty_pixels_do_not_move_the_scale(dtype, top, white, fault, where):
    images = ten_bits(dtype, top)
    images[where] = fault
    if fault < 0 and images[7, 2, 2] < 0:  # a region below 0 is no dead pixel
        with pytest.raises(UserError, match="from 0 upwards"):
            read(images)
    else:
        expected = np.clip(images / white * 255, 0, 255)
        np.testing.assert_allclose(read(images).pool[:][..., 0], expected, atol=0.501)


def test_saturated_patches_do_not_count_but_small_bright_objects_do():
    images = ten_bits()
    images[:, 2:5, 2:5] = 65535
    assert read(images).framing.white.integer == 1023
    assert read(images, legacy=True).framing.white.integer == 65535
    images[:, 2:5, 2:5] = 4000
    assert read(images).framing.white.integer == 4095


def test_depths_that_no_scale_suits_are_refused():
    images = ten_bits()
    images[:12] *= 64
    with pytest.raises(UserError, match=r"12 others nearly black.*levels=\d+ keeps"):
        read(images)
    assert read(images, legacy=True).framing.white.integer == 65535


def test_values_far_from_0_keep_their_contrast_also_in_a_saved_model():
    images = ten_bits() + 30000
    found = read(images)
    expected = (images - images.min()) / np.ptp(images) * 255
    np.testing.assert_allclose(found.pool[:][..., 0], expected, atol=0.501)
    again = examples.image(images[3], (16, 16, 3), found.framing)
    np.testing.assert_allclose(again * 255, found.pool[3], atol=0.001)


def test_a_few_hot_images_do_not_move_the_scale_but_a_bright_one_does():
    images = ten_bits()
    images[:2] *= 60
    assert read(images).framing.white.integer == 1023
    images[:2] //= 15
    assert read(images).framing.white.integer == 4095


def test_a_model_refuses_a_bit_depth_that_its_scale_does_not_suit():
    def seen(top, dtype, framing):
        file = samples.encoded(Image.fromarray((RAMP * top).astype(dtype)), "TIFF")
        return round(255 * examples.image(file, (16, 16, 3), framing).max())

    of_8, of_12, of_16 = (
        read(ten_bits(dtype, top)).framing
        for dtype, top in [("u1", 255), ("u2", 4095), ("u2", 6e4)]
    )
    assert seen(65535, "u2", of_8) == seen(1, "f4", of_8) == seen(4095, "u2", of_12) == 255
    assert seen(4095, "u2", of_16) == 16  # a dim image, on a scale that training has set
    for misfit in [(4095, "u2", of_8), (255, "f4", of_8), (65535, "u2", of_12)]:
        with pytest.raises(UserError, match="not trained on images of this bit depth"):
            seen(*misfit)
