"""The calls for notebooks and scripts: objects in, and the command line's runner behind them."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from sbias import settings
from sbias.configuration import specs
from sbias.errors import require
from sbias.host.files import local_path
from sbias.reporting.results import Results
from sbias.runs import repeating
from sbias.user_code import plugins

Place = str | os.PathLike[str]
Overrides = Mapping[str, object]
# The field of `data` that names a column, and the argument of `from_arrays` for its values.
_ARRAYS = {
    "label": "labels",
    "attribute": "attributes",
    "split_column": "splits",
    "subject": "subjects",
}


def run(
    study: Place | type | ConfigDict,
    *,
    preset: str | None = None,
    seeds: Iterable[int] | None = None,
    workdir: Place | None = None,
    overrides: Overrides | None = None,
) -> Results:
    """Trains what the workdir lacks, writes the report, and returns the results.

    `study` is anything that `--config` takes, a `Study` class, or a config. `overrides` are fields
    by dotted name. Without `workdir`, a run resumes in the folder under runs/ that has the same
    data and settings, or starts in a new folder.
    """
    return _run(study, preset, seeds, workdir, overrides, trust_code=False)


def _run(
    study: Place | type | ConfigDict,
    preset: str | None,
    seeds: Iterable[int] | None,
    workdir: Place | None,
    overrides: Overrides | None,
    trust_code: bool,
) -> Results:
    folder = None if workdir is None else local_path(workdir)
    require(
        not isinstance(seeds, int),
        f"seeds takes the seeds' ids. Write seeds=range({seeds}), or seeds=[{seeds}] for one seed.",
    )
    fields = _joined(overrides, {"seeds": seeds})
    if isinstance(study, ConfigDict):
        require(preset is None, "A config has its preset already. Leave out preset.")
        config = settings.with_overrides(study, fields)
        name, command = config.experiment, ""
    else:
        name = _spec(study, preset)
        plan = repeating.new_run(name, fields, None, trust_code)
        config, command = plan.config, plan.command

    from sbias import backend, runner

    backend.configure(config.runtime.devices, settings.is_deterministic(config))
    default = specs.default_workdir(name, config.preset)
    return runner.run(config, folder or default, command=command, numbered=folder is None)


def audit(
    data: object = None,
    label: object = None,
    attribute: object = None,
    *,
    model: object = None,
    backbone: object = None,
    preset: str = "quick",
    seeds: Iterable[int] | None = None,
    workdir: Place | None = None,
    overrides: Overrides | None = None,
    **fields: object,
) -> Results:
    """Does your model, or else one trained on this data, use the attribute as a shortcut?

    `data` is a path, a DataFrame, or an array of images or embeddings. `label`, `attribute`,
    `split` and `subject` name columns, or beside an array give a value per example. Any other
    keyword is a `data.` field. `model` is a function from PIL images to scores, an ONNX file, a
    Hugging Face name or folder, or an sbias model. `backbone` is a name, a file of weights, or a
    Flax module. The rest is as in `run`.
    """
    given = _data_fields(data, label=label, attribute=attribute, **fields)
    given = _joined(overrides, given | {"model.path": _placed(model), "model.backbone": backbone})
    return run("audit", preset=preset, seeds=seeds, workdir=workdir, overrides=given)


def discover(
    data: object = None,
    label: object = None,
    *,
    model: object = None,
    backbone: object = None,
    preset: str = "quick",
    seeds: Iterable[int] | None = None,
    workdir: Place | None = None,
    overrides: Overrides | None = None,
    **fields: object,
) -> Results:
    """Searches for a shortcut that nobody labelled. `Results.suspects` lists the candidates.

    The arguments are as in `audit`.
    """
    given = _data_fields(data, label=label, **fields)
    given = _joined(overrides, given | {"model.path": _placed(model), "model.backbone": backbone})
    return run("discover", preset=preset, seeds=seeds, workdir=workdir, overrides=given)


def mitigate(
    results: Results | Place,
    *,
    backbone: object = None,
    preset: str | None = None,
    seeds: Iterable[int] | None = None,
    workdir: Place | None = None,
    overrides: Overrides | None = None,
    trust_code: bool = False,
) -> Results:
    """Trains a model without the shortcuts that `discover` or `audit` found.

    `results` are that run's, or its workdir. Its data and preset are used again. `trust_code` lets
    code run that a workdir's data or backbone names. The rest is as in `audit`.
    """
    earlier = results.workdir if isinstance(results, Results) else results
    require(
        isinstance(earlier, str | os.PathLike),
        "mitigate takes the results of sbias.discover or sbias.audit, or their workdir.",
    )
    is_own = isinstance(results, Results) and results.is_own
    given = _joined(overrides, {repeating.SUSPECTS: _placed(earlier), "model.backbone": backbone})
    return _run(repeating.MITIGATE, preset, seeds, workdir, given, is_own or trust_code)


def compare(
    data: object = None,
    label: object = None,
    attribute: object = None,
    *,
    methods: object = None,
    backbone: object = None,
    preset: str = "quick",
    seeds: Iterable[int] | None = None,
    workdir: Place | None = None,
    overrides: Overrides | None = None,
    **fields: object,
) -> Results:
    """Which mitigation works best on this data? `methods` lists names and `Method` objects.

    The other arguments are as in `audit`.
    """
    given = _data_fields(data, label=label, attribute=attribute, **fields)
    given = _joined(overrides, given | {"model.backbone": backbone, "arms": methods})
    return run("compare", preset=preset, seeds=seeds, workdir=workdir, overrides=given)


def _spec(study: object, preset: str | None) -> str:
    spec = os.fspath(study) if isinstance(study, str | os.PathLike) else plugins.spec_of(study)
    if preset is None:
        return spec
    name, named = specs.split_spec(spec)
    require(name == spec or named == preset, f"{spec} names a preset already. Leave out preset.")
    return f"{name}:{preset}"


def _joined(overrides: Overrides | None, arguments: Overrides) -> dict[str, object]:
    require(
        overrides is None or isinstance(overrides, Mapping),
        'overrides takes a dict of fields, such as {"train.epochs": 3}.',
    )
    fields = settings.flatten(overrides or {})
    given = {field: value for field, value in arguments.items() if value is not None}
    twice = ", ".join(field for field in given if field in fields)
    require(not twice, f"An argument sets {twice}, and so does overrides. Leave one out.")
    return given | fields


def _placed(given: object) -> object:
    """A file or folder by its absolute path, so that the run finds it from another folder."""
    is_here = isinstance(given, str | os.PathLike) and os.path.exists(given)
    return Path(given).absolute() if is_here else given  # type: ignore[arg-type]


def _data_fields(data: Any, **given: Any) -> dict[str, object]:
    """The config's fields for the data. What is only in memory goes to a file in the cache."""
    from sbias.data.own import arrays as own_arrays  # which imports JAX

    fields = {name: value for name, value in given.items() if value is not None}
    if "split" in fields:
        require("split_column" not in fields, "Give split or split_column, not both.")
        fields["split_column"] = fields.pop("split")
    if not isinstance(fields.get("prediction", ""), str | os.PathLike):
        fields["prediction"] = own_arrays.from_predictions(
            fields["prediction"], data, fields.get("label")
        )
    if isinstance(data, str | os.PathLike):
        fields["path"] = _placed(data)
    elif callable(data):
        fields["path"] = data
    elif _is_frame(data):
        in_memory = not isinstance(fields.get("features", ""), str | os.PathLike)
        fields["path"] = own_arrays.from_frame(data, fields.pop("features") if in_memory else None)
    elif data is not None:
        columns = [f for f in _ARRAYS if not isinstance(fields.get(f, ""), str)]
        arrays = {_ARRAYS[field]: fields.pop(field) for field in columns}
        if isinstance(data, tuple) and not arrays:  # in the order that from_arrays takes
            data, *rest = data
            arrays = dict(zip(_ARRAYS.values(), rest, strict=False))
        require(
            "labels" in arrays,
            f"The data is a {type(data).__name__}. Give a path, a DataFrame, or an array of images "
            "with label= an array of their classes.",
        )
        fields |= _array_fields(data, arrays)
    return {f"data.{name}": value for name, value in fields.items()}


def _array_fields(examples: Any, arrays: Mapping[str, Any]) -> dict[str, str]:
    from sbias.data.own import arrays as own_arrays

    shape = tuple(getattr(examples, "shape", ()))
    if len(shape) != 2:
        return {"path": own_arrays.from_arrays(examples, **arrays)}
    import pandas as pd

    # Embeddings go with a table, whose columns are named after their fields.
    columns = {f: np.asarray(arrays[n]) for f, n in _ARRAYS.items() if arrays.get(n) is not None}
    shapes = {name: column.shape for name, column in columns.items()}
    require(
        set(shapes.values()) == {shape[:1]},
        f"The embeddings have shape {shape}, beside {shapes}. Give one value per row.",
    )
    return {"path": own_arrays.from_frame(pd.DataFrame(columns), examples)} | {
        f: f for f in columns
    }


def _is_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")  # whoever has a DataFrame has imported it
    return pandas is not None and isinstance(data, pandas.DataFrame)
