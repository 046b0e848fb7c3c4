"""A user's data set, small enough to check by eye, in each format."""

import numpy as np
from PIL import Image

from sbias.data.own.load import load_own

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
