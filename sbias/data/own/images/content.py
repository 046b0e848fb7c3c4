"""What holds a user's images, and the limits on them. Importing this loads no decoder."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from sbias.errors import require

MAX_FILE_PIXELS = 64_000_000
MIN_SIDE, MAX_SIDE = 4, 1024  # of what the network sees
LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # the weights of red, green and blue in grey
SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".gif", ".bmp", ".webp", ".avif"),
    *(".tif", ".tiff", ".pgm", ".ppm", ".dcm", ".dicom"),
)
# Tables and text about images. A file of any other kind may be an image, and is never passed over.
NO_IMAGES = (
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".arrow", ".xlsx", ".xlsm", ".xls"),
    *(".ods", ".txt", ".xml", ".xmp", ".yaml", ".yml", ".md", ".html", ".log", ".py", ".ipynb"),
    ".safetensors",
)

# A file, a file's bytes, or pixels of any depth.
Content = Path | bytes | np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class Images:
    """Make one for each load: its contents are hashed once, for as long as it lives."""

    size: int
    contents: Callable[[], Iterator[Content]]
    place: Callable[[int], str]  # where the user finds an image, such as "row 7 of birds.csv"


def check_image_size(side: int) -> None:
    require(
        side == 0 or MIN_SIDE <= side <= MAX_SIDE,
        f"data.image_size must be 0 (automatic) or lie between {MIN_SIDE} and {MAX_SIDE:,}, "
        f"not {side}.",
    )
