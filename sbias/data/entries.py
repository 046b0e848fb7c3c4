"""What a built-in data set declares, what it is loaded with, and what loading gives."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from sbias.data.photographs import Green
from sbias.data.source import Source
from sbias.errors import require

_LEAST_SIZE = 4  # one example of each group


@dataclasses.dataclass(frozen=True)
class Catalog:
    sources: dict[str, Source]  # those available, in the order asked for
    notes: list[str]  # sentences for the report
    source: str  # one line on where the data came from
    fingerprint: str  # of the pixels and labels in use, whatever their file format
    # Of own data, hashes of what may change while a trained model still fits the data.
    units: str = ""  # which examples are kept together
    names: str = ""  # what classes, attributes and files are called


@dataclasses.dataclass(frozen=True)
class Choices:
    """The config's `data` fields for the built-in data sets; docs/data.md describes them."""

    names: Sequence[str]  # of all data sets that are asked for
    directory: str = ""
    photos: str = ""
    max_train: int = 0
    max_test: int = 0
    colors: Sequence[str] = ("red", "blue")
    symbol_size: int = 5
    symbol_brightness: float = 1.0
    texture_brightness: float = 0.5
    photo_size: int = 64
    hue_range: Sequence[float] = (80.0, 110.0)
    min_saturation: float = 0.2
    min_value: float = 0.15
    photo_train: int = 140
    photo_val: int = 40
    photo_test: int = 120
    test_on_unused: bool = False

    def __post_init__(self) -> None:
        for field in ("max_train", "max_test"):
            cap = getattr(self, field)
            require(
                cap == 0 or cap >= _LEAST_SIZE,
                f"{field} must be 0 (no cap) or at least {_LEAST_SIZE}, not {cap}.",
            )
        for field in ("photo_size", "photo_train", "photo_val", "photo_test"):
            size = getattr(self, field)
            require(size >= _LEAST_SIZE, f"{field} must be at least {_LEAST_SIZE}, not {size}.")
        self.green()  # refuses a range of hues that is none

    def green(self) -> Green:
        return Green(self.hue_range, self.min_saturation, self.min_value)


class Entry(NamedTuple):
    """Entries with the same `load` are loaded in one call, so that they can share their pixels.

    Where the files are missing, `load` may give a catalog with a note and no sources.
    """

    title: str
    load: Callable[[Mapping[str, "Entry"], Choices], Catalog]
    recipe: Any = None  # whatever `load` needs to tell its entries apart
