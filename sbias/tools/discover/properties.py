"""Properties of images and files that need no model, such as brightness and size."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd

from sbias.data.own.images import formats
from sbias.data.own.images.content import LUMA

BYTES_PER_PIXEL = "bytes per pixel"  # the one file property that depends on what is pictured
DIMENSIONS = "dimensions"  # no suspect: it only spells "size" for the report
_SMALL = 32  # the side at which the border is read
_THUMBNAIL = 4


class Appearance(NamedTuple):
    """A row per image."""

    content: pd.DataFrame  # brightness, saturation, sharpness and greyscale
    border: np.ndarray  # the outer tenth, and its own brightness, saturation and sharpness
    corners: np.ndarray  # a fifth of each side
    thumbnail: np.ndarray
    blocks: np.ndarray  # (images, 2, 4, pixels): the four corners, and four blocks at the centre


def appearance(batches: Iterable[np.ndarray]) -> Appearance:
    """From batches of (n, H, W, C) images in [0, 1]."""
    content, *pixels = map(np.concatenate, zip(*map(_appearance, batches), strict=True))
    columns = ["brightness", "saturation", "sharpness"]
    table = pd.DataFrame(content.round(4), columns=columns)
    return Appearance(table.assign(greyscale=table.saturation < 0.002), *pixels)


def _appearance(images: np.ndarray) -> tuple[np.ndarray, ...]:
    images = np.broadcast_to(images, (*images.shape[:3], 3))
    red, green, blue = np.moveaxis(images, -1, 0)
    grey = images @ LUMA
    saturation = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    # Steps along the outer rows and columns only, so that none reaches into the centre.
    across, down = np.abs(np.diff(grey, axis=2)), np.abs(np.diff(grey, axis=1))
    whole = [grey.mean((1, 2)), saturation.mean((1, 2)), across.mean((1, 2)) + down.mean((1, 2))]
    rim = _rim(*grey.shape[1:])
    steps = across[:, rim.all(1)].mean((1, 2)) + down[:, :, rim.all(0)].mean((1, 2))
    outer = np.stack([grey[:, rim].mean(1), saturation[:, rim].mean(1), steps], 1)
    small = _shrunk(images, _SMALL)
    pixels = small[:, _rim(*small.shape[1:3])].reshape(len(images), -1)
    ends = [
        np.r_[: max(side // 5, 1), side - max(side // 5, 1) : side] for side in small.shape[1:3]
    ]
    corners = small[:, ends[0][:, None], ends[1]].reshape(len(images), -1)
    thumbnail = _shrunk(small, _THUMBNAIL).reshape(len(images), -1)
    parts = np.hstack([pixels, outer]), corners, thumbnail, _blocks(small)
    return np.stack(whole, 1), *(x.astype(np.float16) for x in parts)


def _blocks(images: np.ndarray) -> np.ndarray:
    height, width = images.shape[1:3]
    rows, columns = max(height // 5, 1), max(width // 5, 1)
    corners = itertools.product((0, height - rows), (0, width - columns))
    centre = itertools.product(
        (height // 2 - rows, height // 2), (width // 2 - columns, width // 2)
    )
    blocks = [images[:, y : y + rows, x : x + columns] for y, x in (*corners, *centre)]
    return np.stack(blocks, 1).reshape(len(images), 2, 4, -1)


def _rim(height: int, width: int) -> np.ndarray:
    rows, columns = max(height // 10, 1), max(width // 10, 1)
    rim = np.ones((height, width), bool)
    rim[rows:-rows, columns:-columns] = False
    return rim


def _shrunk(images: np.ndarray, side: int) -> np.ndarray:
    """The means over a grid of at most `side` × `side` cells."""
    for axis in (1, 2):
        size = images.shape[axis]
        starts = np.arange(min(side, size)) * size // min(side, size)
        lengths = np.diff(starts, append=size).astype(np.float32)
        images = np.add.reduceat(images, starts, axis) / lengths.reshape(-1, *[1] * (3 - axis))
    return images


def file_properties(paths: Sequence[Path]) -> pd.DataFrame:
    """A row per file, read from its header alone."""

    def read(path: Path) -> dict[str, object]:
        with formats.opened(path) as image:
            tables = getattr(image.plain, "quantization", {})
            return {
                "size": image.width * image.height,
                "aspect": round(image.width / image.height, 3),
                "format": f"{image.format} {image.mode}",
                "JPEG coarseness": sum(tables.get(0, ())),
                DIMENSIONS: f"{image.width}×{image.height}",
                BYTES_PER_PIXEL: round(path.stat().st_size / (image.width * image.height), 4),
            }

    return pd.DataFrame(map(read, paths))


def folders(files: Sequence[str], classes: Sequence[str]) -> pd.Series:
    """Each file's folder, without the parts that only name its class or split."""
    known = {word.casefold() for name in classes for word in (name, name.split()[-1])}
    known |= {"train", "training", "val", "valid", "validation", "test", "testing"}
    parts = (PurePath(file).parts[:-1] for file in files)
    return pd.Series("/".join(p for p in each if p.casefold() not in known) for each in parts)
