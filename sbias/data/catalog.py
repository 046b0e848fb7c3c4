"""Loads the thesis's five data sets by name."""

import dataclasses
import hashlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from sbias.data import backgrounds, biased_digits, cats_and_dogs, folders, mnist, photo_files
from sbias.data.digest import digest
from sbias.data.photographs import Green
from sbias.data.source import Source
from sbias.data.splits import capped
from sbias.errors import UserError, require

__all__ = ["DATASETS", "TITLES", "Catalog", "Source", "load_sources"]

TITLES = {
    "color_mnist": "Color MNIST",
    "shape_mnist": "Shape MNIST",
    "texture_mnist": "Texture MNIST",
    "two_bin_mnist": "Two-bin MNIST",
    "cats_and_dogs": "Cats and Dogs",
}
DATASETS = tuple(TITLES)
_TWO_BIN, _PHOTOS = "two_bin_mnist", "cats_and_dogs"
_LEAST_SIZE = 4  # one example of each group
_GET_PHOTOS = (
    "Run `python -m sbias.prepare cats_vs_dogs`, or put Microsoft's Cats and Dogs zip or its "
    "PetImages folder in data.dir."
)


@dataclasses.dataclass(frozen=True)
class Catalog:
    sources: dict[str, Source]  # those available, in the order asked for
    notes: list[str]  # sentences for the report
    source: str  # one line on where the data came from
    fingerprint: str  # of the pixels and labels in use, whatever their file format


def load_sources(
    names: Sequence[str],
    directory: str = "",
    photos: str = "",
    *,
    max_train: int = 0,
    max_test: int = 0,
    colors: Sequence[str] = ("red", "blue"),
    symbol_size: int = 5,
    symbol_brightness: float = 1.0,
    texture_brightness: float = 0.5,
    photo_size: int = 64,
    hue_range: Sequence[float] = (80.0, 110.0),
    min_saturation: float = 0.2,
    min_value: float = 0.15,
    photo_train: int = 140,
    photo_val: int = 40,
    photo_test: int = 120,
) -> Catalog:
    """Loads the data sets in `names`; docs/data.md describes the options.

    Photographs are looked for in `photos`, else in `directory`. Without any, Cats and Dogs is
    left out with a note, unless `photos` was given or nothing else was asked for.
    """
    choices = f"Choose from {', '.join(DATASETS)}."
    names = [names] if isinstance(names, str) else list(dict.fromkeys(names))
    require(names, f"No data set was asked for. {choices}")
    for name in names:
        require(name in TITLES, f"There is no data set {name!r}. {choices}")
    for option, cap in (("max_train", max_train), ("max_test", max_test)):
        require(
            cap == 0 or cap >= _LEAST_SIZE,
            f"{option} must be 0 (no cap) or at least {_LEAST_SIZE}, not {cap}.",
        )
    asked = {"size": photo_size, "train": photo_train, "val": photo_val, "test": photo_test}
    for option, size in asked.items():
        require(size >= _LEAST_SIZE, f"photo_{option} must be at least {_LEAST_SIZE}, not {size}.")
    green = Green(hue_range, min_saturation, min_value)
    painters: dict[str, _Painter] = {
        "color_mnist": partial(backgrounds.colors, names=colors),
        "shape_mnist": partial(backgrounds.symbols, size=symbol_size, brightness=symbol_brightness),
        "texture_mnist": partial(backgrounds.textures, brightness=texture_brightness),
        _TWO_BIN: partial(backgrounds.colors, names=colors),
    }

    parts, notes = [], []
    if wanted := {name: painters[name] for name in names if name != _PHOTOS}:
        beside_photos = _PHOTOS in names and not photos
        parts.append(_digits(wanted, directory, beside_photos, max_train, max_test))
    if _PHOTOS in names:
        if files := _find_photos(directory, photos):
            train, test = capped(photo_train, max_train), capped(photo_test, max_test)
            sizes = {"train": train, "val": photo_val, "test": test}
            parts.append(_photographs(files, sizes, photo_size, green))
        else:
            require(parts, f"Cats and Dogs needs photographs, and none were found. {_GET_PHOTOS}")
            notes.append(f"Cats and Dogs is left out: no photographs were found. {_GET_PHOTOS}")
    caps = [f"{n:,} {split}" for split, n in (("training", max_train), ("test", max_test)) if n]
    if caps:
        notes.append(f"Each data set is capped at {' and '.join(caps)} examples.")

    sources = {name: source for part in parts for name, source in part.sources.items()}
    return Catalog(
        sources={name: sources[name] for name in names if name in sources},
        notes=[note for part in parts for note in part.notes] + notes,
        source="; ".join(part.source for part in parts),
        fingerprint=hashlib.sha256("".join(p.fingerprint for p in parts).encode()).hexdigest(),
    )


_Painter = Callable[[Sequence[int]], backgrounds.Backgrounds]  # of an image's height and width


def _digits(
    painters: dict[str, _Painter],
    directory: str,
    beside_photos: bool,
    max_train: int,
    max_test: int,
) -> Catalog:
    digits = mnist.load_mnist(directory, beside_photos)
    tasks = {}
    for name in painters:
        task = biased_digits.two_bins if name == _TWO_BIN else biased_digits.two_digits
        tasks[name] = task(digits, max_train, max_test)
    pool = biased_digits.pool_of(digits, list(tasks.values()))
    sources = {}
    for name, paint in painters.items():
        title = TITLES[name] if digits.is_mnist else TITLES[name].replace("MNIST", "images")
        painted = paint(digits.train_images.shape[1:])
        sources[name] = biased_digits.source(name, title, pool, tasks[name], painted)

    notes = []
    if not digits.is_mnist:
        notes = [f"The data is not MNIST but {digits.source}, so published figures do not apply."]
    if digits.is_extract and folders.data_folder(directory)[1]:
        notes.append("The data folder does not hold full MNIST.")
    if digits.is_extract and set(painters) != {_TWO_BIN}:
        notes.append("The extract holds every two and six, so the two-digit sets lose nothing.")
    if digits.is_extract and _TWO_BIN in painters:
        notes.append(
            "Two-bin MNIST is smaller than the thesis's 30,000 training and 10,000 test images: "
            f"it draws on {mnist.EXTRACT_TRAIN:,} and {mnist.EXTRACT_TEST} of every digit. "
            "Run `python -m sbias.prepare mnist` for the full size."
        )
    return Catalog(sources, notes, digits.source, digest(pool.pixels, pool.labels, pool.is_test))


def _photographs(
    files: photo_files.PhotoFiles, sizes: dict[str, int], photo_size: int, green: Green
) -> Catalog:
    source, notes = cats_and_dogs.load(_PHOTOS, TITLES[_PHOTOS], files, sizes, photo_size, green)
    # A photograph's row gives its group, so the pixels cover the labels too.
    description = f"photographs of cats and dogs ({files.form})"
    return Catalog({_PHOTOS: source}, notes, description, digest(source.pool))


def _find_photos(directory: str, photos: str) -> photo_files.PhotoFiles | None:
    if photos:
        path = Path(os.path.expanduser(photos))
        folders.require_readable(path, "the path of the photographs")
        files = photo_files.find(path)
        if files is None:
            raise UserError(
                f"{path} holds no photographs of cats and dogs. Name a zip or folder with images "
                "in Cat/ and Dog/ or with names like cat.0.jpg; unpack a zip of zips first."
            )
        return files
    folder, named = folders.data_folder(directory)
    if not named:
        return photo_files.find(folder, depth=2)
    folders.require_readable(folder, "data.dir or $SBIAS_DATA_DIR")
    files = photo_files.find(folder)
    if files is None and not mnist.has_digits(folder):
        raise mnist.nothing_usable(folder)
    return files
