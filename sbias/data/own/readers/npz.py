"""Images as arrays in an .npz, which is read one image at a time."""

import functools
import math
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from sbias.data.own.files import reading
from sbias.data.own.images.content import MAX_FILE_PIXELS
from sbias.data.own.limits import check_count
from sbias.data.own.options import Options
from sbias.data.own.table import Table, frame_of
from sbias.data.own.values import SPLIT_WORDS, text_of
from sbias.errors import require

_USUAL = {
    "file_column": ("images", "x", "image", "imgs"),
    "label": ("labels", "y", "label", "targets"),
    "attribute": ("attributes", "a", "attribute", "attrs", "place"),
    "split_column": ("splits", "split"),
    "subject": ("given_subjects",),  # as from_arrays saves them
}
_SAVE_AGAIN = "Save it again with numpy.savez, with arrays of numbers or strings, not of objects."
_CHANNELS = (1, 3, 4)


def table(path: Path, options: Options) -> Table:
    """Every array with a value for each image is a column."""
    with reading(path, _SAVE_AGAIN), zipfile.ZipFile(path) as archive:
        # Arrays are of all images, or of one split, as x_train and train_images are.
        members: dict[str, dict[str, str]] = {word: {} for word in ("", *SPLIT_WORDS)}
        for member in (name for name in archive.namelist() if name.endswith(".npy")):
            words = member.lower().removesuffix(".npy").split("_")
            ends = (w for w in (words[-1], words[0]) if w in SPLIT_WORDS and not w.isdigit())
            split = next(ends, "") if len(words) > 1 else ""
            members[split]["_".join(word for word in words if word != split)] = member
        stems = [options.file_column.lower()] if options.file_column else _USUAL["file_column"]
        parts = {}
        for split, each in members.items():
            if found := [each[stem] for stem in stems if stem in each]:
                parts[split] = found[0]
        require(
            parts,
            f"{path} has no array of images, only {', '.join(archive.namelist())}. Call it images "
            "or x_train, or name it with --config.data.file_column.",
        )
        parts = {"": parts[""]} if "" in parts else parts
        whole = {name.lower()[:-4]: name for each in members.values() for name in each.values()}
        frames, places = [], list[str]()
        for split, member in parts.items():
            with archive.open(member) as file:
                shape, _, dtype = _header(file)
            check_shape(shape, dtype, f"{member} of {path}")
            check_count(len(places) + shape[0], path)
            places += [f"{member[:-4]}[{n}] of {path.name}" for n in range(shape[0])]
            columns = _columns(archive, members[split] if split else whole, shape[0], options)
            frames.append(columns.assign(split=split) if split else columns)
    frame = pd.concat(frames, ignore_index=True).fillna("").astype(object)
    usual = {f: next((s for s in stems if s in frame), "") for f, stems in _USUAL.items()}
    images = functools.partial(_images, path, list(parts.values()))
    table = Table(str(path), path.stem, ".npz", frame, places, stored=images, has_headers=False)
    return table.using(**usual)


def _columns(
    archive: zipfile.ZipFile, members: dict[str, str], count: int, options: Options
) -> pd.DataFrame:
    fields = set(_USUAL) - {"file_column", "attribute" if options.ignores_attribute else ""}
    asked = ([getattr(options, f).lower()] if getattr(options, f) else _USUAL[f] for f in fields)
    needed = [next((stem for stem in stems if stem in members), "") for stems in asked]
    columns = {}
    for stem, member in members.items():
        with archive.open(member) as file:
            shape, _, dtype = _header(file)
            fits = shape in ((count,), (count, 1))
            require(
                fits or stem not in needed,
                f"{member} of {archive.filename} has shape {shape}, but there are {count:,} "
                "images. Give one number or word for each; turn one-hot rows into numbers with "
                "argmax.",
            )
            if stem in needed or (fits and not dtype.hasobject):
                file.seek(0)
                values = np.lib.format.read_array(file).ravel()
                cells = values if values.dtype.kind == "S" else values.astype(str)
                columns[stem] = list(map(text_of, cells.tolist()))
    return frame_of(columns).reindex(range(count))


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0
    return read(file)


def check_shape(shape: Sequence[int], dtype: np.dtype, origin: str) -> None:
    require(
        len(shape) in (3, 4) and dtype.kind in "buif" and min(shape[1:]) > 0,
        f"{origin} is {dtype} of shape {shape}. Images must be numbers of shape (count, height, "
        "width) or (count, height, width, channels). Embeddings go in data.features, beside a "
        "table.",
    )
    require(
        math.prod(sorted(shape[1:])[-2:]) <= MAX_FILE_PIXELS,
        f"{origin} has images of more than {MAX_FILE_PIXELS // 10**6} megapixels, the most that "
        "sbias takes. Make them smaller.",
    )


def channels_last(image: np.ndarray) -> np.ndarray:
    """The channels come first if only the first axis has a usual number, or is the shortest."""
    first, last = ((size not in _CHANNELS, size) for size in (image.shape[0], image.shape[-1]))
    is_first = image.ndim == 3 and last[0] and first < last
    return np.moveaxis(image, 0, -1) if is_first else image


def _images(path: Path, members: Sequence[str]) -> Iterator[np.ndarray]:
    with reading(path, _SAVE_AGAIN), zipfile.ZipFile(path) as archive:
        for member in members:
            with archive.open(member) as file:
                shape, fortran, dtype = _header(file)
                size = math.prod(shape[1:]) * dtype.itemsize
                if fortran:  # its images are interleaved
                    whole = np.frombuffer(file.read(), dtype).reshape(shape, order="F")
                    yield from map(channels_last, whole)
                    continue
                for _ in range(shape[0]):
                    yield channels_last(np.frombuffer(file.read(size), dtype).reshape(shape[1:]))
