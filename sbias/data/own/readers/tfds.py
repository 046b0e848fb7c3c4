"""A TFDS data set that has been prepared in ArrayRecord form. Nothing is downloaded."""

import contextlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sbias.data import folders
from sbias.data.own.files import reading
from sbias.data.own.images.content import Content
from sbias.data.own.limits import check_count
from sbias.data.own.options import Options
from sbias.data.own.readers.npz import check_shape
from sbias.data.own.table import Table, frame_of
from sbias.data.own.values import SPLIT_WORDS, text_of
from sbias.errors import UserError, require

PREFIX, INFO, FEATURES = "tfds:", "dataset_info.json", "features.json"
_BUILD_NEEDS = "tensorflow apache-beam mlcroissant"
_BATCH = 64  # records read at once
_USUAL = {
    "file_column": ("image", "file"),
    "label": ("label", "y"),
    "attribute": ("attribute", "a", "place"),
}


def find(name: str, directory: str) -> Path:
    """The folder of NAME[/CONFIG][:VERSION], by default of its newest version."""
    root = folders.data_folder(directory)[0]
    name, _, version = name.partition(":")
    found: list[Path] = []
    for top in (root / name, root / f"sbias_{name}") if name else ():
        prepared = (folder for folder, files in folders.walk(top, 2) if INFO in files)
        found = found or [folder for folder in prepared if version in ("", folder.name)]
    require(
        found,
        f"There is no prepared TFDS data set {name!r} in {root}. Name its root with "
        f"--config.data.dir, or prepare it on Linux: `pip install {_BUILD_NEEDS}`, then "
        f"`tfds build {name} --file_format=array_record`.",
    )
    configs = sorted({folder.parent.name for folder in found})
    require(
        len(configs) == 1,
        f"{name} has the configs {', '.join(configs)}. Choose one, as in tfds:{name}/{configs[0]}.",
    )
    return max(found, key=lambda folder: [int(n) for n in re.findall(r"\d+", folder.name)])


def table(folder: Path, options: Options) -> Table:
    """Its columns are the features that have one value for an example."""
    with _builder(folder) as builder:
        features = _flat(builder.info.features)
        named = {key.lower(): key for key in features}
        usual = {
            f: next((named[s] for s in stems if s in named), "") for f, stems in _USUAL.items()
        }
        images = named.get((options.file_column or usual["file_column"]).lower())
        if not images:
            raise UserError(
                f"{folder} has no feature {options.file_column or 'image'!r}. Set "
                f"--config.data.file_column to one of: {', '.join(sorted(features))}."
            )
        keys = [k for k, f in features.items() if getattr(f, "shape", 0) == () and k != images]
        every = list(builder.info.splits)
        asked = re.split("[,=|]", options.splits)
        splits = [s for s in every if s.lower() in SPLIT_WORDS or s in asked] or every[:1]
        check_count(sum(builder.info.splits[split].num_examples for split in splits), folder)
        columns: dict[str, list[str]] = {key: [] for key in keys}
        places = []
        for split, index, example in _examples(builder, splits):
            places.append(f"example {index} of the split {split}")
            for key in keys:
                columns[key].append(_word(example[key], features[key]))
            if len(splits) > 1:
                columns.setdefault("split", []).append(split)
        title = builder.info.name
    left_out = [split for split in every if split not in splits]
    return Table(
        name=str(folder),
        title=title,
        form="a TFDS data set",
        frame=frame_of(columns),
        places=places,
        stored=lambda: _contents(folder, splits, images),
        usual=usual,
        orders={key: features[key].names for key in keys if hasattr(features[key], "names")},
        keeps_case=True,
        notes=[f"These TFDS splits are left out: {', '.join(left_out)}."] if left_out else [],
    )


@contextlib.contextmanager
def _builder(folder: Path) -> Iterator[Any]:
    import tensorflow_datasets as tfds  # slow to import, and most runs do without it

    with reading(folder, "Prepare it again."):
        form = json.loads((folder / INFO).read_bytes()).get("fileFormat", "tfrecord")
        require(
            form == "array_record",
            f"{folder} is in {form} form, which needs TensorFlow. Prepare it again with "
            "--file_format=array_record.",
        )
        yield tfds.builder_from_directory(folder)


def _examples(builder: Any, splits: Sequence[str]) -> Iterator[tuple[str, int, dict[str, Any]]]:
    """Examples whose images are still encoded."""
    from tensorflow_datasets.core import decode, example_parser

    parser = example_parser.ExampleParserNp(builder.info.features.get_serialized_info())
    raw = decode.DeserializeMethod.RAW_BYTES
    for split in splits:
        source = builder.as_data_source(split, deserialize_method=raw)
        for start in range(0, len(source), _BATCH):
            indices = range(start, min(start + _BATCH, len(source)))
            for index, record in zip(indices, source.__getitems__(indices), strict=True):
                yield split, index, _flat(parser.parse_example(record))


def _contents(folder: Path, splits: Sequence[str], key: str) -> Iterator[Content]:
    with _builder(folder) as builder:
        for _, _, example in _examples(builder, splits):
            image = np.asarray(example[key], object if isinstance(example[key], bytes) else None)
            if image.size > 1:
                check_shape((1, *image.shape), image.dtype, f"The feature {key} of {folder}")
            yield image if image.size > 1 else image.item()


def _flat(tree: Any, prefix: str = "") -> dict[str, Any]:
    """Nested features by names such as attributes/Male."""
    if not (isinstance(tree, Mapping) or type(tree).__name__ == "FeaturesDict"):
        return {prefix.rstrip("/"): tree}
    return {k: v for name, part in tree.items() for k, v in _flat(part, f"{prefix}{name}/").items()}


def _word(value: Any, feature: Any) -> str:
    value = np.asarray(value).item()
    if hasattr(feature, "int2str"):
        return feature.int2str(value) if value >= 0 else ""  # TFDS marks no label with -1
    return text_of(value)
