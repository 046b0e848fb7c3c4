import hashlib
import os
import shutil
import struct
import zlib

import jax
import numpy as np
import pytest
from PIL import Image

from sbias.data.framing import Framing
from sbias.data.own.images import cache, decoding
from sbias.data.own.images.content import Images
from sbias.data.own.options import Options
from sbias.data.streamed import StreamedPool
from sbias.errors import UserError
from tests.data import own_samples, samples
from tests.data.own_samples import load

RGB = own_samples.pixels(1)[0][:4]  # 4 high and 8 wide
GREY = np.repeat(RGB[..., :1], 3, axis=-1)


def decoded(image, form="PNG", **options):
    content = samples.encoded(image, form, **options)
    return decoding.decode(content, Framing(*decoding.inspect(content)[:2]))


def test_every_mode_gives_the_colours_that_a_viewer_shows():
    same = np.testing.assert_array_equal
    same(decoded(Image.fromarray(RGB[..., 0])), GREY)
    for form in ("PNG", "TIFF", "PPM"):
        same(decoded(Image.fromarray(RGB[..., 0].astype(np.uint16) * 257), form), GREY)
    same(decoded(Image.fromarray(RGB[..., 0] / np.float32(255)), "TIFF"), GREY)
    same(decoded(Image.fromarray(RGB).quantize(256), "GIF"), RGB)
    inks = np.dstack([255 - RGB, np.zeros((4, 8), np.uint8)])
    same(decoded(Image.frombytes("CMYK", (8, 4), inks.tobytes()), "TIFF"), RGB)
    cyan = decoded(Image.new("CMYK", (8, 8), (255, 0, 0, 0)), "JPEG")
    np.testing.assert_allclose(cyan[0, 0], (0, 255, 255), atol=2)
    opacity = own_samples.pixels(1, seed=1)[0][:4, :, :1]
    on_white = RGB * (opacity / 255) + (255 - opacity)
    np.testing.assert_allclose(
        decoded(Image.fromarray(np.dstack([RGB, opacity]))), on_white, atol=1
    )


def grey_inks():
    """An ICC profile by which cyan ink alone sets the lightness, and nothing has a hue."""
    ramps, matrix = bytes(range(256)), (65536 * np.eye(3)).astype(">i4").tobytes()
    corners = bytes([255, 128, 128] * 8 + [0, 128, 128] * 8)  # as Lab; cyan varies slowest
    lut = b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + matrix + 4 * ramps + corners + 3 * ramps
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(lut), 0x02100000, b"prtrCMYKLab ", b"acsp")
    return header + struct.pack(">I4sII", 1, b"A2B0", 144, len(lut)) + lut


@pytest.mark.parametrize("form", ["TIFF", "JPEG"])
def test_cmyk_follows_its_profile_unless_that_is_damaged(form):
    half_cyan = Image.new("CMYK", (8, 8), (128, 0, 0, 0))
    found = decoded(half_cyan, form, icc_profile=grey_inks())
    np.testing.assert_allclose(found, 119, atol=3)  # a lightness of 50 in sRGB
    found = decoded(half_cyan, form, icc_profile=grey_inks()[:150])
    np.testing.assert_allclose(found[0, 0], (127, 255, 255), atol=2)


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP", "JPEG"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_undone(form, orientation, turns):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(np.rot90(GREY, turns))
    options = {"quality": 100, "lossless": True}
    np.testing.assert_allclose(decoded(stored, form, exif=exif, **options), GREY, atol=2)


@pytest.mark.parametrize("side", [8001, 60000])
def test_a_huge_image_is_refused_by_its_header(side):
    png = bytearray(samples.encoded(Image.new("L", (1, 1)), "PNG"))
    png[16:24] = struct.pack(">II", side, side)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    with pytest.raises(UserError, match="more than 64 megapixels"):
        decoding.inspect(bytes(png))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SBIAS_CACHE_DIR", str(tmp_path / "cache"))
    own_samples.birds(tmp_path / "birds")
    return tmp_path / "birds"


def test_images_are_decoded_once_and_again_when_they_change(folder, monkeypatch):
    calls, decode = [], decoding.decode
    monkeypatch.setattr(decoding, "decode", lambda *args: calls.append(1) or decode(*args))
    first = load(folder).pool
    np.testing.assert_array_equal(load(folder, plant="color").pool, first)
    assert (len(calls), first.shape) == (24, (24, 8, 8, 3))
    for damaged in sorted((folder.parent / "cache").glob("*/[iv]*")):
        os.truncate(damaged, 100)
        np.testing.assert_array_equal(load(folder).pool, first)
    assert len(calls) > 24
    calls.clear()
    (folder / "kind 1" / "Bird_23.png").unlink()
    np.testing.assert_array_equal(load(folder).pool, first[:23])
    assert not calls
    Image.new("RGB", (20, 10), "red").save(folder / "kind 0" / "Bird_00.png")
    changed = load(folder).pool
    assert changed.shape == (23, 64, 64, 3) and (changed[0] == (255, 0, 0)).all()


def test_a_change_that_keeps_size_and_time_is_seen_and_a_load_hashes_once(tmp_path, monkeypatch):
    file, calls, digest = tmp_path / "image.bmp", [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *args: calls.append(1) or digest(*args))
    parts = 1, lambda: iter([file]), lambda _: file.name
    for level in (10, 200):
        Image.new("L", (8, 8), level).save(file)
        os.utime(file, (0, 0))
        images = Images(*parts)
        for framing in (None, Framing(4, 4)):
            assert (cache.decoded(images, Options(), framing).pool[:] == level).all()
    assert len(calls) == 2
    file.unlink()
    with pytest.raises(UserError, match=r"image\.bmp cannot be read: No such file"):
        cache.decoded(Images(*parts), Options())


def test_a_broken_file_or_a_full_disk_is_named(folder, monkeypatch):
    victim = folder / "kind 1" / "Bird_23.png"
    victim.write_bytes(victim.read_bytes()[:100])
    with pytest.raises(UserError, match=r"Bird_23.png cannot be read: .*truncated"):
        load(folder)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 10))
    with pytest.raises(UserError, match=r"GB free.*SBIAS_CACHE_DIR"):
        load(folder)


def test_decoding_goes_on_where_it_stopped(folder, monkeypatch):
    victim = folder / "kind 1" / "Bird_23.png"
    whole = victim.read_bytes()
    victim.write_bytes(whole[:100])
    with pytest.raises(UserError, match="truncated"):
        load(folder)
    victim.write_bytes(whole)
    calls, decode = [], decoding.decode
    monkeypatch.setattr(decoding, "decode", lambda *args: calls.append(1) or decode(*args))
    images = {image.tobytes() for image in load(folder).pool}
    assert images == {image.tobytes() for image in own_samples.pixels(24)}
    assert len(calls) == 8  # the batch that failed


def test_a_streamed_pool_reads_like_the_array(folder):
    whole, streamed = (load(folder, image_size=128, resident_mb=mb) for mb in (0, 1))
    assert isinstance(streamed.pool, StreamedPool) and not jax.tree.leaves(streamed.pool)
    rows = np.array([[3, 3], [23, 0]])
    for index in (5, -1, slice(2, 9, 3), rows, (0, ..., 0), (rows[1], 2), rows[0, :0]):
        np.testing.assert_array_equal(streamed.pool[index], whole.pool[index])
    fetched = jax.jit(jax.vmap(StreamedPool.fetch, (None, 0)))(streamed.pool, rows)
    np.testing.assert_array_equal(fetched, whole.pool[rows])
