"""Generated images of two classes, with marks that predict the class, and models that read them."""

from pathlib import Path

import numpy as np
from PIL import Image

MODELS = """
import numpy as np

def by_stamp(images):
    return [[200, np.mean(np.asarray(image)[-4:, -8:, 0])] for image in images]

def by_subject(images):
    return [[100, np.mean(np.asarray(image)[12:20, 12:20, 1])] for image in images]

def broken(images):
    return [[1.0, 0.0]] * len(images)

def partly(images):  # by the stamp in about a fifth of the images
    is_chosen = [np.asarray(image)[8, 8, 2] % 5 == 0 for image in images]
    return np.where(np.c_[is_chosen], by_stamp(images), by_subject(images))
"""


def unmarked(labels, seed=0):
    images = np.random.default_rng(seed).integers(40, 140, (len(labels), 32, 32, 3), np.uint8)
    images[labels == 1, 12:20, 12:20, 1] += 40
    return images


def stamped(images, chosen=slice(None)):
    images = images.copy()
    images[chosen, -4:, -8:] = 255, 160, 0
    return images


def tagged(images, chosen=slice(None)):
    images = images.copy()
    images[chosen, :6, :6] = 0, 0, 255
    return images


def write(folder, images, labels, names=("fit", "ill")):
    """Returns the files, relative to the folder."""
    files = [f"{names[label]}/{row}.png" for row, label in enumerate(labels)]
    for file, image in zip(files, images, strict=True):
        Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(Path(folder, file))
    return files
