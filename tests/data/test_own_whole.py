"""`Source.whole`: a row's image at its own size, from every kind of container."""

import io

import numpy as np
import pandas as pd
import pytest
from PIL import ExifTags, Image

from sbias.data.framing import Framing
from sbias.data.own.arrays import from_arrays, from_frame
from sbias.data.own.load import load_own

LABELS = np.arange(12) % 2


def noise(*shape, top=256, dtype=np.uint8):
    return np.random.default_rng(shape).integers(0, top, shape, dtype)


def source(path, frame=None, **fields):
    return load_own(path, frame, **fields).sources["own"]


def test_a_file_is_upright_uncropped_and_at_its_own_size(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for row, label in enumerate(LABELS):
        (tmp_path / str(label)).mkdir(exist_ok=True)
        Image.fromarray(noise(200 + row, 300)).save(tmp_path / f"{label}/{row}.jpg", exif=exif)
    for framing in (None, Framing(8, 8, resize=16)):
        data = source(tmp_path, framing)
        image, stored = data.whole(7), np.asarray(Image.open(data.paths[7]))
        assert image.mode == "RGB" and not image.getexif()
        assert np.array_equal(np.asarray(image)[..., 0], np.rot90(stored, -1))


def test_an_array_has_the_levels_and_channels_of_the_pool():
    data = source(
        from_arrays(noise(12, 8, 9, 5, top=4096, dtype=np.uint16), LABELS), channels="4,2,0"
    )
    for row in (11, 0, 5):
        assert np.array_equal(data.whole(row), data.pool[row])


@pytest.mark.parametrize("form", ["array", "picture", "bytes"])
def test_a_table_gives_the_rows_that_are_kept_in_any_order(form):
    def cell(pixels):
        Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
        return {"array": pixels, "picture": Image.fromarray(pixels), "bytes": file.getvalue()}[form]

    images = [noise(10 + row, 20, 3) for row in range(12)]
    table = pd.DataFrame({"image": list(map(cell, images)), "label": LABELS, "n": range(12)})
    data = source(from_frame(table), keep="n>=2")
    for row in (9, 0, 4):
        data.whole(row).paste(0, (0, 0, 5, 5))
        assert np.array_equal(data.whole(row), images[row + 2])
