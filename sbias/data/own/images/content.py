"""What holds a user's images, and the limits on them. Importing this loads no decoder."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

MAX_FILE_PIXELS = 64_000_000
MIN_SIDE, MAX_SIDE = 4, 1024  # of what the network sees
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
