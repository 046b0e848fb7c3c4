"""Properties of images and files that need no model, such as brightness and size."""

from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from sbias.data.own.images import formats
from sbias.data.own.images.content import LUMA
from sbias.host import counting

BYTES_PER_PIXEL, BACKDROP = "bytes per pixel", "backdrop"
# No suspects: they spell "size" for the report, and say whether there is a backdrop.
DIMENSIONS, PLAINNESS = "dimensions", "plainness"
OF_PIXELS = ("brightness", "saturation", "sharpness", "greyscale", BACKDROP, BYTES_PER_PIXEL)
_FEWEST_COLOURS, _MOST_COLOURS, _MOST_FITTED = 4, 16, 5000


def appearance(batches: Iterable[np.ndarray], classes: int) -> pd.DataFrame:
    """A row per image, from batches of (n, H, W, C) images in [0, 1]."""
    measured = np.concatenate(list(map(_appearance, batches)))
    columns = ["brightness", "saturation", "sharpness", PLAINNESS]
    table = pd.DataFrame(measured[:, :4].astype(float).round(3), columns=columns)
    colours = _named(measured[:, 4:], int(np.clip(classes, _FEWEST_COLOURS, _MOST_COLOURS)))
    return table.assign(greyscale=table.saturation < 0.002, **{BACKDROP: colours})


def _appearance(images: np.ndarray) -> np.ndarray:
    images = np.broadcast_to(images, (*images.shape[:3], 3))
    red, green, blue = np.moveaxis(images, -1, 0)
    grey, (height, width) = images @ LUMA, images.shape[1:3]
    saturation = np.maximum(np.maximum(red, green), blue) - np.minimum(np.minimum(red, green), blue)
    steps = sum(np.abs(np.diff(grey, axis=axis)).mean((1, 2)) for axis in (1, 2))
    sparse = images[:, :: max(height // 32, 1), :: max(width // 32, 1)]
    rows, columns = (np.abs(np.linspace(-1, 1, side)) for side in sparse.shape[1:3])
    reach = np.maximum.outer(rows, columns)
    colour = np.median(sparse[:, reach > 0.8], 1, keepdims=True)
    rim, centre = (np.abs(sparse[:, at] - colour).mean((1, 2)) for at in (reach > 0.8, reach < 0.6))
    plainness = (rim + 1e-3) / (centre + 1e-3)
    return np.column_stack(
        [grey.mean((1, 2)), saturation.mean((1, 2)), steps, plainness, colour[:, 0]]
    )


def _named(colours: np.ndarray, count: int) -> np.ndarray:
    """Each colour as the nearest of a few typical ones."""
    from sklearn.cluster import KMeans

    fitted = colours[:: -(-len(colours) // _MOST_FITTED)]
    count = min(count, len(np.unique(fitted, axis=0)))
    clusters = KMeans(count, n_init=3, random_state=0).fit(fitted)
    names = [
        "RGB {:.0f}/{:.0f}/{:.0f}".format(*abs(255 * each)) for each in clusters.cluster_centers_
    ]
    return np.asarray(np.array(names, object)[clusters.predict(colours)])


def file_properties(paths: Sequence[Path]) -> pd.DataFrame:
    """A row per file, read from its header alone."""

    def read(path: Path) -> dict[str, object]:
        with formats.opened(path) as image:
            tables = getattr(image.plain, "quantization", {})
            return {
                "shorter": min(image.width, image.height),
                "longer": max(image.width, image.height),
                "aspect": round(image.width / image.height, 3),
                "format": f"{image.format} {image.mode}",
                "JPEG coarseness": sum(tables.get(0, ())),
                DIMENSIONS: f"{image.width}×{image.height}",
                BYTES_PER_PIXEL: round(path.stat().st_size / (image.width * image.height), 4),
            }

    table = pd.DataFrame(map(read, counting.counted(paths, "Reading file headers", len(paths))))
    # Where one side was scaled to a fixed length, the other only repeats the aspect ratio.
    size = min(table.pop("shorter"), table.pop("longer"), key=pd.Series.nunique)
    return table.assign(size=size)


def folders(files: Sequence[str], classes: Sequence[str]) -> pd.Series:
    """Each file's folder, without the parts that only name its class or split."""
    known = {word.casefold() for name in classes for word in (name, name.split()[-1])}
    known |= {"train", "training", "val", "valid", "validation", "test", "testing"}
    parts = (PurePath(file).parts[:-1] for file in files)
    return pd.Series("/".join(p for p in each if p.casefold() not in known) for each in parts)
