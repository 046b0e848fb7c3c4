"""Images as arrays: an .npz, which is read one image at a time, or arrays in memory."""

import contextlib
import hashlib
import math
import os
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sbias.data.own.images import cache
from sbias.data.own.images.content import MAX_FILE_PIXELS
from sbias.data.own.listing import check_count, stamp_of
from sbias.data.own.options import Options
from sbias.data.own.table import Stored, Table, frame_of
from sbias.data.own.values import SPLIT_WORDS, text_of
from sbias.errors import UserError, require

_USUAL = {
    "file_column": ("images", "x", "image", "imgs"),
    "label": ("labels", "y", "label", "targets"),
    "attribute": ("attributes", "a", "attribute", "attrs", "place"),
    "split_column": ("splits", "split"),
    "subject": ("given_subjects",),  # as from_arrays saves them
}
_CHANNELS = (1, 3, 4)


def from_arrays(
    images: ArrayLike,
    labels: ArrayLike,
    attributes: ArrayLike | None = None,
    splits: ArrayLike | None = None,
    subjects: ArrayLike | None = None,
) -> str:
    """Keeps the arrays in the cache, and returns the value for `config.data.path`.

    `images` is (N, H, W) or (N, H, W, C), as uint8 or as floats in [0, 1]. The others have one
    number or word per image; splits are 0/1/2 or train/val/test.
    """
    given = {"images": images, "labels": labels, "attributes": attributes, "splits": splits}
    given["given_subjects"] = subjects
    arrays, sha = {}, hashlib.sha256()
    for name, values in given.items():
        if values is None:
            continue
        try:
            array = np.ascontiguousarray(values)
        except ValueError:
            raise UserError(f"The {name} differ in shape. Give them one shape.") from None
        if array.dtype == object:
            require(name != "images", "The images must be one array of numbers.")
            array = np.where(pd.isna(array), "", array).astype(str)
        arrays[name] = array
        sha.update(repr((name, array.shape, array.dtype)).encode())
        sha.update(array.reshape(-1).view(np.uint8).data)
    path = cache.folder() / sha.hexdigest()[:32] / "arrays.npz"
    if not path.exists():
        partial = path.with_name(f"{os.getpid()}.npz")
        with cache.writing(partial):
            path.parent.mkdir(exist_ok=True)
            np.savez(partial, allow_pickle=False, **arrays)
            partial.replace(path)
    table(path, Options(str(path)))  # refuses wrong shapes now
    return str(path)


def table(path: Path, options: Options) -> Table:
    """Every array with a value for each image is a column."""
    with _opened(path) as archive:
        names = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
        # Either one array for all images, or one for each split, as in x_train or train_images.
        words = ["", *(word for word in SPLIT_WORDS if not word.isdigit())]
        stems = [options.file_column.lower()] if options.file_column else _USUAL["file_column"]
        parts = {w: names[found[0]] for w in words if (found := _members(names, stems, w))}
        require(
            parts,
            f"{path} has no array of images, only {', '.join(names)}. Call it images or x_train, "
            "or name it with --config.data.file_column.",
        )
        parts = {"": parts[""]} if "" in parts else parts
        frames, places = [], list[str]()
        for word, member in parts.items():
            with archive.open(member) as file:
                shape, _, dtype = _header(file)
            check_shape(shape, dtype, f"{member} of {path}")
            check_count(len(places) + shape[0], path)
            places += [
                f"{member.removesuffix('.npy')}[{n}] of {path.name}" for n in range(shape[0])
            ]
            frames.append(_columns(archive, names, word, shape[0], options))
    frame = pd.concat(frames, ignore_index=True).fillna("").astype(object)
    return Table(
        name=str(path),
        title=path.stem,
        form=".npz",
        frame=frame,
        places=places,
        stored=Stored(stamp_of([path], parts), lambda: _images(path, list(parts.values()))),
        usual={f: next((s for s in stems if s in frame), "") for f, stems in _USUAL.items()},
        has_headers=False,
    )


def _members(names: dict[str, str], stems: Sequence[str], split: str) -> list[str]:
    forms = (f"{{}}_{split}", f"{split}_{{}}") if split else ("{}",)
    return [name for stem in stems for form in forms if (name := form.format(stem)) in names]


def _columns(
    archive: zipfile.ZipFile, names: dict[str, str], split: str, count: int, options: Options
) -> pd.DataFrame:
    fields = [field for field in _USUAL if field != "file_column"]
    if options.ignores_attribute:
        fields.remove("attribute")
    asked = ([getattr(options, f).lower()] if getattr(options, f) else _USUAL[f] for f in fields)
    needed = [name for stems in asked for name in _members(names, stems, split)[:1]]
    columns = {"split": [split] * count} if split else {}
    for name, member in names.items():
        stem = name.removeprefix(f"{split}_").removesuffix(f"_{split}") if split else name
        if not member.endswith(".npy") or not _members({name: member}, [stem], split):
            continue
        with archive.open(member) as file:
            shape, _, dtype = _header(file)
        fits = shape in ((count,), (count, 1))
        require(
            fits or name not in needed,
            f"{member} of {archive.filename} has shape {shape}, but there are {count:,} images. "
            "Give one number or word for each; turn one-hot rows into numbers with argmax.",
        )
        if name in needed or (fits and not dtype.hasobject):
            with archive.open(member) as file:
                values = np.lib.format.read_array(file).ravel()
            cells = values if values.dtype.kind == "S" else values.astype(str)
            columns.setdefault(stem, list(map(text_of, cells.tolist())))
    return frame_of(columns).reindex(range(count))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise UserError(
            f"{path} cannot be read ({error}). Save it again with numpy.savez, with arrays of "
            "numbers or strings and not of objects."
        ) from None


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    return read(file)


def check_shape(shape: Sequence[int], dtype: np.dtype, origin: str) -> None:
    planes = len(shape) == 3 or (
        len(shape) == 4 and (shape[3] in _CHANNELS or shape[1] in _CHANNELS)
    )
    require(
        planes and dtype.kind in "buif" and min(shape[1:]) > 0,
        f"{origin} is {dtype} of shape {shape}. Images must be numbers of shape (count, height, "
        "width) or (count, height, width, channels), with 1, 3 or 4 channels. Embeddings go in "
        "data.features, beside a table.",
    )
    sides = shape[1:3] if len(shape) == 3 or shape[3] in _CHANNELS else shape[2:]
    require(
        math.prod(sides) <= MAX_FILE_PIXELS,
        f"{origin} has images of more than {MAX_FILE_PIXELS // 10**6} megapixels, the most that "
        "sbias takes. Make them smaller.",
    )


def channels_last(image: np.ndarray) -> np.ndarray:
    return (
        np.moveaxis(image, 0, -1) if image.ndim == 3 and image.shape[-1] not in _CHANNELS else image
    )


def _raw(path: Path, members: Sequence[str]) -> Iterator[np.ndarray]:
    with _opened(path) as archive:
        for member in members:
            with archive.open(member) as file:
                shape, fortran, dtype = _header(file)
                size = math.prod(shape[1:]) * dtype.itemsize
                if fortran:  # its images are interleaved
                    yield from np.frombuffer(file.read(), dtype).reshape(shape, order="F")
                    continue
                for _ in range(shape[0]):
                    yield np.frombuffer(file.read(size), dtype).reshape(shape[1:])


def _images(path: Path, members: Sequence[str]) -> Iterator[np.ndarray]:
    return map(channels_last, _raw(path, members))
