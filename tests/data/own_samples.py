"""A user's data set, small enough to check by eye, in each format."""

import shlex

import numpy as np
import pytest
from PIL import Image

from sbias.data.own.load import load_own
from sbias.errors import UserError

SPLITS = ("train", "val", "test")


def pixels(count, side=8, seed=0):
    return np.random.default_rng(seed).integers(256, size=(count, side, side, 3), dtype=np.uint8)


def birds(folder):
    """Saves 24 images, and returns them with rows of (file, label, split, attribute)."""
    images = pixels(24)
    rows = [(f"kind {n % 2}/Bird_{n:02}.png", n % 2, n // 8, n // 2 % 2) for n in range(24)]
    for image, (name, *_) in zip(images, rows, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / name)
    return images, rows


def table_text(rows, header="img_filename,y,split,place"):
    return "".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)])


def load(path, **options):
    return load_own(str(path), **options).sources["own"]


def content(source, seed=0):
    """Each image's (label, split, attribute), by its pixels."""
    data = source.dataset(seed)
    return {
        source.pool[row].tobytes(): (label, index, attribute)
        for index, split in enumerate(SPLITS)
        for row, label, attribute in zip(*getattr(data, split), strict=True)
    }


def expected(images, rows):
    return {image.tobytes(): tuple(row[1:]) for image, row in zip(images, rows, strict=True)}


def save_images(root, names, seed=0):
    """A different picture under each name."""
    names = list(names)
    for name, image in zip(names, pixels(len(names), 4, seed), strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / name, "PNG")


def save_table(file, header, rows):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(table_text(rows, header))
    return file


def advice(message):
    """The fields that each line of flags sets, as a shell and the command line read them."""
    lines = (line[line.index("--config") :] for line in message.splitlines() if "--config" in line)
    typed = [dict(flag.split("=", 1) for flag in shlex.split(line)) for line in lines]
    fields = [{flag.removeprefix("--config.data."): v for flag, v in t.items()} for t in typed]
    return [
        {f: v.split(",") if f == "classes" else v == "true" or v for f, v in each.items()}
        for each in fields
    ]


def refusal(path, **options):
    with pytest.raises(UserError) as error:
        load(path, **options)
    return str(error.value)


def readings(path, **options):
    """Follows every piece of advice in the refusal, each of which must work."""
    found = advice(refusal(path, **options))
    assert found
    return [load(**{"path": path, **options, **each}) for each in found]


def values(source):
    """Each file's (class, attribute, given split), by name."""
    splits = [0] * len(source.files) if source.given_splits is None else source.given_splits
    rows = zip(source.files, source.labels, source.attributes, splits, strict=True)
    return {f: (source.class_names[y], source.attribute_names[a], SPLITS[s]) for f, y, a, s in rows}
