"""The examples that a table and the user's options select, and the limits on them."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sbias.data.own.images.content import Content
from sbias.errors import require

if TYPE_CHECKING:
    import pandas as pd

MAX_IMAGES = 2_000_000
MAX_CLASSES = 1000
MAX_GROUPS = 100_000
MAX_LINE = 1_000_000  # characters; this and the next two hold for text tables
MAX_COLUMNS = 20_000
MAX_CELLS = 200_000_000


@dataclasses.dataclass(frozen=True)
class Coded:
    """A column of categories."""

    ids: np.ndarray  # of each entry
    names: tuple[str, ...]
    title: str = ""  # the user's word for it


@dataclasses.dataclass(frozen=True)
class Listing:
    """One entry per example."""

    title: str
    form: str  # such as "a folder per class"
    labels: np.ndarray
    classes: tuple[str, ...]
    label_title: str
    attribute: Coded
    splits: np.ndarray  # 0, 1 or 2. Without any splits, all entries start out in training
    has_splits: bool
    place: Callable[[int], str]  # where the user finds an entry, such as "row 7 of birds.csv"
    contents: Callable[[], Iterator[Content]]
    stamp: str  # of images that are not files; changes whenever they may have
    files: Sequence[Path]  # where images are files
    shown: Sequence[str]  # what the user calls each entry
    features: np.ndarray | None  # in place of contents; of width 0 where predictions need neither
    subjects: np.ndarray | None
    environments: np.ndarray | None
    predictions: np.ndarray | None  # classes, and -1 for none
    columns: "pd.DataFrame"  # those that may hold a shortcut, as text
    suspects: Mapping[str, np.ndarray]  # ids in the unused columns that look like subjects
    notes: Sequence[str]


def check_count(count: int, origin: object) -> None:
    require(count, f"{origin} holds no images. Correct data.path.")
    require(
        count <= MAX_IMAGES,
        f"{origin} has more than {MAX_IMAGES:,} images, the most that sbias takes. Use a sample.",
    )


def stamp_of(files: Iterable[Path], *settings: object) -> str:
    sha = hashlib.sha256(ascii(settings).encode())
    for file in files:
        status = file.stat()
        sha.update(ascii((str(file.absolute()), status.st_size, status.st_mtime_ns)).encode())
    return sha.hexdigest()
