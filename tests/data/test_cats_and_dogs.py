import colorsys
import io

import numpy as np
import pytest
from PIL import Image

from sbias.data.catalog import load_sources
from sbias.data.photographs import Green, decode
from sbias.errors import UserError
from tests.data import samples
from tests.data.samples import encoded, picture, write, zipped

PETS = samples.pets()
GREEN = Green((80, 110), 0.2, 0.15)


def load(folder, files, **options):
    found = load_sources(["cats_and_dogs"], write(folder, files), **{**samples.FEW, **options})
    return found, found.sources["cats_and_dogs"]


@pytest.mark.parametrize(
    "rule", [GREEN, Green((80, 110), 0, 0), Green((0, 70), 0.5, 0), Green((200, 340), 0, 0.5)]
)
def test_green_pixels_agree_with_colorsys(rule):
    pixels = np.random.default_rng(0).integers(256, size=(5000, 3), dtype=np.uint8)
    pixels[:2] = (0, 0, 0), (90, 90, 90)
    hue, saturation, value = np.array([colorsys.rgb_to_hsv(*p) for p in pixels.tolist()]).T
    low, high = rule.hue_range
    expected = (abs(360 * hue - (low + high) / 2) <= (high - low) / 2 + 1e-9) & (
        (saturation >= rule.min_saturation) & (value / 255 >= rule.min_value)
    )
    assert expected.any()
    assert rule.share(pixels[expected]) == 1 and rule.share(pixels[~expected]) == 0


def test_groups_are_the_greenest_and_least_green_of_their_class(tmp_path):
    _, source = load(tmp_path, PETS)
    files = {decode(content, 16).tobytes(): name for name, content in PETS.items()}
    for knobs in ({}, {"biased": False}, {"correlation": 0.0}, {"correlation": 0.75}):
        data = source.dataset(1, **knobs)
        examples = np.concatenate([data.train, data.val, data.test], axis=1).T
        assert len(set(examples[:, 0])) == len(examples) == 20
        for row, label, outdoors in examples:
            _, animal, name = files[source.pool[row].tobytes()].split("/")
            assert animal == ("Cat", "Dog")[label]
            assert int(name[:-4]) in (range(13, 20) if outdoors else range(7))


def test_the_default_sizes_and_the_knobs(tmp_path):
    files = {
        f"{animal}/{n}.png": encoded(picture([label, n], 32 * (n % 2)), "PNG")
        for label, animal in enumerate(("cats", "dogs"))
        for n in range(220)
    }
    source = load_sources(["cats_and_dogs"], photos=write(tmp_path, files)).sources["cats_and_dogs"]
    data = source.dataset(0)
    assert source.sizes == {"train": 140, "val": 40, "test": 120} and not data.planted
    assert np.bincount(data.group(data.val)).tolist() == [10] * 4
    assert np.bincount(data.group(data.test)).tolist() == [30] * 4
    for knobs, groups in (
        ({"alpha": 0.1}, [70, 0, 0, 70]),
        ({"correlation": 0.9}, [63, 7, 7, 63]),
        ({"biased": False}, [35] * 4),
    ):
        other = source.dataset(0, **knobs)
        assert np.bincount(other.group(other.train)).tolist() == groups
        np.testing.assert_array_equal(other.val, data.val)
        np.testing.assert_array_equal(other.test, data.test)
        images = other.images(source.pool, other.test)
        assert images.shape == (120, 64, 64, 3) and images.dtype == np.float32
        np.testing.assert_allclose(images, source.pool[data.test.row] / 255, atol=1e-6)
    assert set(source.dataset(1).test.row) != set(data.test.row)


def test_every_layout_gives_the_same_data(tmp_path):
    def renamed(template):
        parts = {name: name[:-4].split("/")[1:] for name in PETS}
        return {template.format(a.lower(), 99 - int(n)): PETS[k] for k, (a, n) in parts.items()}

    layouts = [
        PETS,
        {"kagglecatsanddogs_5340.zip": zipped(PETS), "other.zip": b"not ours"},
        renamed("train/{}.{}.jpg"),
        {"train.zip": zipped(renamed("train/{}.{}.jpg"))},
        renamed("Mes photos é/{}s/IMG {}.JPEG"),
        {"windows.zip": zipped(renamed("PetImages\\{}\\{}.jpg"))},
        {**PETS, "cifar/cat/0.png": encoded(picture(99, 64), "PNG")},
    ]
    prints = {load(tmp_path / str(n), files)[0].fingerprint for n, files in enumerate(layouts)}
    assert len(prints) == 1
    assert load(tmp_path / "fewer", samples.pets(19))[0].fingerprint not in prints


def test_broken_files_and_copies_are_counted_and_clutter_is_not(tmp_path):
    greenest = PETS["PetImages/Dog/19.jpg"]
    disputed = encoded(picture(99, 64))
    files = {
        **PETS,
        "PetImages/Cat/666.jpg": b"",
        "PetImages/Cat/667.jpg": b"<html>",
        "PetImages/Dog/668.jpg": greenest[: len(greenest) // 2],
        "PetImages/Dog/19 - Copy.jpg": greenest,
        "PetImages/Cat/both.jpg": disputed,
        "PetImages/Dog/both.jpg": disputed,
        "PetImages/Dog/Thumbs.db": b"x",
        "PetImages/Dog/._1.jpg": b"x",
        "__MACOSX/PetImages/Dog/1.jpg": b"x",
        "readme[1].txt": b"x",
    }
    clean, _ = load(tmp_path / "clean", PETS)
    for name, layout in (("folder", files), ("zip", {"pets.zip": zipped(files)})):
        found, _ = load(tmp_path / name, layout)
        assert found.fingerprint == clean.fingerprint
        assert "ranks 40 photographs" in found.notes[0]
        assert "3 unreadable and 3 duplicate" in found.notes[0]


def test_a_resaved_photograph_is_chosen_once(tmp_path):
    original = Image.open(io.BytesIO(PETS["PetImages/Dog/19.jpg"]))
    copy = encoded(original.resize((150, 150)), quality=70)
    found, source = load(tmp_path, {**PETS, "PetImages/Dog/20.jpg": copy})
    distance = abs(source.pool - decode(copy, 16).astype(float)).mean(axis=(1, 2, 3))
    assert (distance < 4).sum() == 1
    assert "passed over: 1." in found.notes[0]


@pytest.mark.parametrize(
    ("mode", "form"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("P", "GIF"), ("RGBA", "PNG"), ("RGB", "BMP")],
)
def test_other_modes_and_formats_decode(mode, form):
    image = Image.new("RGB", (300, 200), (102, 102, 102)).convert(mode)
    np.testing.assert_allclose(decode(encoded(image, form), 8), np.full((8, 8, 3), 102), atol=2)


def test_deep_grey_and_rotated_photographs_decode():
    deep = Image.fromarray(np.full((9, 9), 100 * 257, np.uint16))
    assert (decode(encoded(deep, "PNG"), 4) == 100).all()
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    turned = decode(encoded(picture(0, 32), exif=exif), 64)
    assert GREEN.share(turned[:24]) == 0 and GREEN.share(turned[40:]) > 0.9


def test_unusable_photographs_are_an_error(tmp_path):
    with pytest.raises(UserError, match="need 220 distinct cats, and there are 20"):
        load_sources(["cats_and_dogs"], write(tmp_path / "few", PETS))
    with pytest.raises(UserError, match="Too few green"):
        load(tmp_path / "few", {}, hue_range=(220, 260))
    with pytest.raises(UserError, match="truncated"):
        load(tmp_path / "cut", {"pets.zip": zipped(PETS)[:5000]})
    with pytest.raises(UserError, match="holds no data"):
        load(tmp_path / "other", {"holiday/1.jpg": PETS["PetImages/Cat/1.jpg"]})
    with pytest.raises(UserError, match="does not exist"):
        load_sources(["color_mnist", "cats_and_dogs"], photos=str(tmp_path / "typo.zip"))
