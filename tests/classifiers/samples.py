"""Small images whose class is their brightness, some with a red corner, and models of them."""

import numpy as np
import pandas as pd
from PIL import Image

from sbias import classifiers, settings
from sbias.data.own.arrays import from_frame
from sbias.data.own.load import load_own


def frame(count=120, classes=("cat", "dog"), marked=None, **columns):
    """By default, the mark is independent of the class."""
    label = np.arange(count) % len(classes)
    marked = np.arange(count) // len(classes) % 2 if marked is None else marked
    images = np.random.default_rng(0).integers(0, 40, (count, 12, 16, 3), np.uint8)
    images += (80 * label).astype(np.uint8)[:, None, None, None]
    images[marked == 1, :3, :3] = (255, 0, 0)
    table = {"image": list(images), "label": np.array(classes)[label], "place": marked}
    return pd.DataFrame(table | columns)


def source(table=None, **fields):
    path = from_frame(frame() if table is None else table)
    return load_own(path, runs_model=True, copies="none", **fields).sources["own"]


def load(model, data, **fields):
    overrides = {"model.path": model} | {f"model.{name}": x for name, x in fields.items()}
    return classifiers.load(settings.load_config("audit", overrides).model, data)


def brightness(images):
    """About 0 for the first class, 1 for the second and 2 for the third."""
    return np.array([(np.asarray(image)[4:].mean() - 20) / 80 for image in images])


def fair(images, classes=2):
    return -4 * (brightness(images)[:, None] - np.arange(classes)) ** 2


def biased(images):
    return np.eye(2)[[int(image.getpixel((0, 0)) == (255, 0, 0)) for image in images]]


def pictures(data, count=6):
    return [data.whole(row) for row in range(count)]


def noise(width, height):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))
