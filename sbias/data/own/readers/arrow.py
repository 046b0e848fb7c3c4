"""Parquet and Arrow files, which may hold images and classes' names, as on the Hugging Face Hub."""

import dataclasses
import io
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sbias.data.own.images.content import Content
from sbias.data.own.limits import check_count
from sbias.data.own.options import Options
from sbias.data.own.table import USUAL, Table, frame_of
from sbias.data.own.values import packed, text_of, title_key

SUFFIXES = (".parquet", ".arrow")
OURS = b"sbias"  # the metadata that `from_frame` writes: the folder, and the features' file
_BATCH = 64  # images read at once


def read(path: Path, blank: Table, options: Options) -> Table:
    schema = pq.read_schema(path) if _is_parquet(path) else _mapped(path).schema
    images = [field.name for field in schema if _holds_bytes(field.type)]
    asked = {title_key(options.features), title_key(options.prediction)}
    vectors = [f.name for f in schema if _is_list(f.type) and title_key(f.name) in asked]
    large = [*images, *vectors, *(f.name for f in schema if _is_list(f.type, of_reals=True))]
    cells = _columns(path, [title for title in schema.names if title not in large]).flatten()
    count, metadata = len(cells), schema.metadata or {}
    if count:
        check_count(count, path)
    features = json.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
    inner = {t: f.get("feature", f) for t, f in features.items() if isinstance(f, dict)}
    orders = {title: feature["names"] for title, feature in inner.items() if "names" in feature}
    columns = {
        title: [text_of(_named(value, orders.get(title))) for value in cells[title].to_pylist()]
        for title in cells.column_names
    }
    for title in vectors:
        lists = _columns(path, [title])[0].to_numpy()
        columns[title] = ["" if each is None else packed(each) for each in lists]
    for title in images:
        has_path = f"{title}.path" in [field.name for field in schema.field(title).flatten()]
        paths = _columns(path, [f"{title}.path"])[0].to_pylist() if has_path else [""] * count
        columns[title] = list(map(text_of, paths))
    ours = json.loads(metadata.get(OURS, "{}"))
    folder = Path(ours.get("folder", path.parent))
    table = dataclasses.replace(
        blank,
        name=ours.get("name", blank.name),
        title=ours.get("title", blank.title),
        frame=frame_of(columns),
        places=[f"row {n} of {ours.get('name', path.name)}" for n in range(count)],
        folders=[folder] * count,
        features=str(path.with_name(ours["features"])) if "features" in ours else "",
        orders=orders,
    )
    if options.file_column:
        images = [title for title in images if title == table.title_of(options.file_column)]
    if not images:
        return table
    column = min(images, key=lambda title: title_key(title) not in USUAL["file_column"].split())
    root = Path(options.image_dir).expanduser() if options.image_dir else folder
    table = dataclasses.replace(table, stored=lambda: _contents(path, column, root))
    return table.using(file_column=column)


def _is_parquet(path: Path) -> bool:
    return path.suffix.lower() == ".parquet"


def _mapped(path: Path) -> pa.Table:
    return pa.ipc.open_stream(pa.memory_map(str(path))).read_all()


def _columns(path: Path, names: list[str]) -> pa.Table:
    """With a struct's fields as columns, such as image.path."""
    if _is_parquet(path):
        with pq.ParquetFile(path) as file:
            return file.read(names).flatten()
    flat = _mapped(path).flatten()
    return flat.select([n for n in flat.column_names if {n, n.partition(".")[0]} & set(names)])


def _holds_bytes(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return any(field.name == "bytes" for field in kind)
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _is_list(kind: pa.DataType, of_reals: bool = False) -> bool:
    """Of numbers. One of reals, such as an embedding or a mask, is large and no category."""
    inner = getattr(kind, "value_type", None) if pa.types.is_nested(kind) else None
    is_real = inner is not None and (pa.types.is_floating(inner) or pa.types.is_nested(inner))
    return is_real or (inner is not None and not of_reals and pa.types.is_integer(inner))


def _named(value: object, names: list[str] | None) -> object:
    if names and isinstance(value, list):
        return [_named(each, names) for each in value]
    if names and isinstance(value, int):
        return names[value] if value >= 0 else None  # the Hub marks no label with -1
    return value


def _contents(path: Path, column: str, folder: Path) -> Iterator[Content]:
    if _is_parquet(path):
        file = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)
        batches = file.iter_batches(_BATCH, columns=[column])
    else:
        batches = _mapped(path).select([column]).to_batches(_BATCH)
    for cell in (cell for batch in batches for cell in batch[0].to_pylist()):
        if isinstance(cell, dict):
            cell = cell["bytes"] or folder / (cell.get("path") or "")
        is_array = isinstance(cell, bytes) and cell.startswith(np.lib.format.MAGIC_PREFIX)
        yield np.load(io.BytesIO(cell)) if is_array else cell or b""
