"""Data in memory. It goes to a file in the cache, so that a config can name it."""

import hashlib
import io
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from sbias.data.own import features as embeddings
from sbias.data.own.images import cache
from sbias.data.own.limits import check_count
from sbias.data.own.options import Options
from sbias.data.own.readers import arrow, npz
from sbias.data.own.values import text_of
from sbias.errors import UserError, require

_FRAME = "the DataFrame"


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
    arrays = {name: _array(values, name) for name, values in given.items() if values is not None}
    path = _kept({"arrays.npz": lambda file: np.savez(file, allow_pickle=False, **arrays)})
    npz.table(path, Options(str(path)))  # refuses wrong shapes now
    return str(path)


def from_frame(frame: pd.DataFrame, features: ArrayLike | None = None) -> str:
    """Keeps the table in the cache, and returns the value for `config.data.path`.

    The column of images holds paths (from the current folder or `data.image_dir`), files' bytes,
    PIL images or arrays. `features` has a row for each of the frame's, and takes their place.
    """
    require(isinstance(frame, pd.DataFrame), f"Give a DataFrame, not a {type(frame).__name__}.")
    check_count(len(frame), "The DataFrame")
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    require(frame.columns.is_unique, "Two columns of the DataFrame have one name. Rename one.")
    ours = {"name": _FRAME, "title": "DataFrame", "folder": os.getcwd()}
    files: dict[str, Callable[[IO[bytes]], None]] = {}
    if features is not None:
        vectors = _array(features, "features")
        embeddings.check(vectors, len(frame), "features", _FRAME)
        ours["features"], files["features.npy"] = "features.npy", lambda f: np.save(f, vectors)
    columns = {str(title): _column(cells, str(title)) for title, cells in frame.items()}
    table = pa.table(columns, metadata={arrow.OURS: json.dumps(ours)})
    return str(_kept(files | {"frame.parquet": lambda file: pq.write_table(table, file)}))


def from_predictions(predictions: Any, data: object = None, label: object = None) -> str:
    """The value for `config.data.prediction`. A DataFrame's headers may name the classes."""
    if isinstance(data, pd.DataFrame) and isinstance(predictions, pd.Series | pd.DataFrame):
        shared = data.index[data.index.isin(predictions.index)]
        require(
            len(shared) != len(predictions) or shared.equals(predictions.index),
            "The predictions have the rows of the DataFrame in another order. To match them by "
            "index, make them a column of it. To match them by position, pass .to_numpy().",
        )
        require(
            not (isinstance(label, str) and label in data and predictions.equals(data[label]))
            or predictions.name != label,
            f"The label {label} cannot be its own prediction. Pass the model's predictions.",
        )
    if isinstance(predictions, pd.DataFrame):
        return from_frame(predictions.reset_index(drop=True))
    array = _array(predictions, "predictions")
    return str(_kept({"predictions.npy": lambda file: np.save(file, array)}))


def _array(values: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.ascontiguousarray(values.tolist() if isinstance(values, pd.Series) else values)
    except ValueError:
        raise UserError(f"The {name} differ in shape. Give them one shape.") from None
    if array.dtype != object:
        return array
    require(name not in ("images", "features"), f"The {name} must be one array of numbers.")
    return np.where(pd.isna(array), "", array).astype(str)


def _kept(files: Mapping[str, Callable[[IO[bytes]], None]]) -> Path:
    """Writes the files into a folder that is named after their content, and gives the last."""
    sha, partial = hashlib.sha256(), {}
    for name, write in files.items():
        partial[name] = cache.folder() / f"{os.getpid()}.{name}"
        with cache.writing(), partial[name].open("w+b") as file:
            write(file)
            file.seek(0)
            sha.update(hashlib.file_digest(file, "sha256").digest())
    folder = cache.folder() / sha.hexdigest()[:32]
    for name, path in partial.items():
        with cache.writing(path):
            folder.mkdir(exist_ok=True)
            path.replace(folder / name)
    return folder / name


def _column(cells: pd.Series, title: str) -> pa.Array:
    values = cells.astype(object).where(cells.notna(), None).tolist()
    if any(map(_is_picture, values)):
        places = (f"{title} in row {row} of {_FRAME}" for row in range(len(values)))
        return pa.array(map(_encoded, values, places), pa.large_binary())
    first = next((value for value in values if value is not None), "")
    if np.ndim(first) == 1 and np.asarray(first).dtype.kind == "f":  # scores, or an embedding
        return pa.array([None if value is None else np.asarray(value, float) for value in values])
    return pa.array(map(text_of, values), pa.string())


def _is_picture(value: object) -> bool:
    if isinstance(value, dict):  # as the Hub's tables hold images
        return bool(value.get("bytes"))
    return isinstance(value, bytes | Image.Image) or getattr(value, "ndim", 0) >= 2


def _encoded(value: object, place: str) -> bytes | None:
    file = io.BytesIO()
    match value:
        case None | bytes():
            return value
        case {"bytes": bytes() as content}:
            return content
        case Image.Image():
            image = ImageOps.exif_transpose(value)
            is_plain = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA")
            image.save(file, "PNG" if is_plain else "TIFF")
        case str() | Path():
            raise UserError(f"The {place} is a path, among images. Give all as one or the other.")
        case _:
            pixels = np.asarray(value)
            npz.check_shape((1, *pixels.shape), pixels.dtype, f"The {place}")
            np.save(file, npz.channels_last(pixels))
    return file.getvalue()
