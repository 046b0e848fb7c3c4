"""A DataFrame as own data."""

import hashlib
import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import ArrayLike
from PIL import Image, ImageOps

from sbias.data.own import arrays, parquet
from sbias.data.own import features as embeddings
from sbias.data.own.images import cache
from sbias.data.own.listing import check_count
from sbias.data.own.values import text_of
from sbias.errors import UserError, require

_NAME = "the DataFrame"


def from_frame(frame: pd.DataFrame, features: ArrayLike | None = None) -> str:
    """Keeps the table in the cache, and returns the value for `config.data.path`.

    The column of images holds paths (from the current folder or `data.image_dir`), files' bytes,
    PIL images or arrays. `features` has a row for each of the frame's, and takes their place.
    """
    require(isinstance(frame, pd.DataFrame), f"Give a DataFrame, not a {type(frame).__name__}.")
    check_count(len(frame), _NAME.capitalize())
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    require(frame.columns.is_unique, "Two columns of the DataFrame have one name. Rename one.")
    ours = {"name": _NAME, "title": "DataFrame", "folder": os.getcwd()}
    files: dict[str, bytes | memoryview] = {}
    if features is not None:
        files["features.npy"] = _npy(embeddings.checked(features, len(frame), "features", _NAME))
        ours["features"] = "features.npy"
    columns = {str(title): _column(cells, str(title)) for title, cells in frame.items()}
    pq.write_table(
        pa.table(columns, metadata={parquet.OURS: json.dumps(ours)}), out := io.BytesIO()
    )
    files["frame.parquet"] = out.getbuffer()
    sha = hashlib.sha256()
    for content in files.values():
        sha.update(content)
    folder = cache.folder() / sha.hexdigest()[:32]
    for name, content in files.items():
        if not (folder / name).exists():
            with cache.writing(partial := folder / f"{os.getpid()}.partial"):
                folder.mkdir(exist_ok=True)
                partial.write_bytes(content)
                partial.replace(folder / name)
    return str(folder / "frame.parquet")


def _column(cells: pd.Series, title: str) -> pa.Array:
    values = cells.astype(object).where(cells.notna(), None).tolist()
    if not any(map(_is_picture, values)):
        return pa.array(map(text_of, values), pa.string())
    places = (f"{title} in row {row} of {_NAME}" for row in range(len(values)))
    return pa.array(map(_encoded, values, places), pa.large_binary())


def _is_picture(value: object) -> bool:
    if isinstance(value, dict):  # as the Hub's tables hold images
        return bool(value.get("bytes"))
    return isinstance(value, bytes | Image.Image) or getattr(value, "ndim", 0) >= 2


def _encoded(value: object, place: str) -> bytes | None:
    match value:
        case None | bytes():
            return value
        case {"bytes": bytes() as content}:
            return content
        case Image.Image():
            image = ImageOps.exif_transpose(value)
            lossless = "PNG" if image.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF"
            image.save(file := io.BytesIO(), lossless)
            return file.getvalue()
        case str() | Path():
            raise UserError(f"The {place} is a path, among images. Give all as one or the other.")
    pixels = np.asarray(value)
    arrays.check_shape((1, *pixels.shape), pixels.dtype, f"The {place}")
    return _npy(arrays.channels_last(pixels))


def _npy(array: np.ndarray) -> bytes:
    np.save(file := io.BytesIO(), array)
    return file.getvalue()
