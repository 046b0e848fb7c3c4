"""Reading a config into the `Task` that its study asks for."""

import dataclasses
import os
from typing import Any

from ml_collections import ConfigDict

from sbias import classifiers
from sbias.core.backbones import Backbone
from sbias.core.task import DIGIT_SETS, DataSummary, Request, Task, control_notes
from sbias.core.training import Training
from sbias.data.catalog import Catalog, load_planted, load_sources
from sbias.data.drawing import Drawing
from sbias.data.entries import Choices
from sbias.data.framing import Framing
from sbias.data.own.images.content import check_image_size
from sbias.data.own.options import Options
from sbias.data.planting import Bias
from sbias.data.source import OWN, Source
from sbias.defaults import AS_REGIONS, OWN_DATA
from sbias.errors import UserError, first_line, require
from sbias.methods.tuning.standardised import standardised
from sbias.runs import own_bias
from sbias.user_code import plugins

_BIAS_FIELDS = ("correlation", "alpha")
_MODELS = ("path", "baseline")
_FRAMINGS = ("auto", "whole", "stretch")
_PHOTO_SIZE = 64  # data.photo_size as shipped, for which pretrained weights take their own size


def load_task(config: ConfigDict, request: Request | None) -> Task:
    """Without a request, an empty task: the study simulates or builds its data itself."""
    if request is None:
        return Task()
    fields = config.data.to_dict()
    bias = {field: fields.pop(field) for field in _BIAS_FIELDS if field in fields}
    network = config.get("model", ConfigDict())  # a study may build its networks itself
    backbone = Backbone.of(network)
    weak = Backbone(network.get("weak_backbone", ""), legacy=backbone.legacy)
    _check(fields, weak)
    if network.get("path"):
        _check_for_own_model(fields)
        fields["runs_model"] = request.takes_predictions
    if backbone.name in ("auto", AS_REGIONS) or (request.needs_weights and backbone.name == "cnn"):
        # Checked first, so that a table of features does not cause a download of weights.
        reads = not fields.get("path") or _has_pixels(fields, request)
        backbone = dataclasses.replace(backbone, name=request.backbone if reads else "cnn")
    training = Training.of(config.train) if "train" in config else Training()
    seeds = tuple(config.seeds)
    empty = Task(bias=bias, training=training, seeds=seeds)
    task = _with_data(empty, backbone, fields, request)
    for source in task.sources.values():
        training.augmentation.check_fits(() if task.backbone.is_frozen else source.pool.shape[1:3])
    if task.sources:
        model, baseline = (classifiers.load(network, task.source(), f) for f in _MODELS)
        notes = [*task.summary.notes, *(each.note for each in (model, baseline) if each)]
        summary = dataclasses.replace(task.summary, notes=notes)
        task = dataclasses.replace(task, model=model, baseline=baseline, summary=summary)
        # Refuses a bias out of range, and data that cannot be rebalanced.
        task.dataset("", seeds[0], biased=not request.needs_control)
    if not weak.name:
        return task
    second = _with_data(empty, weak, fields, request)
    summary = task.summary.covering(weak.digest, second.summary.fingerprint)
    notes = list(dict.fromkeys([*summary.notes, *second.summary.notes]))
    return dataclasses.replace(task, weak=second, summary=dataclasses.replace(summary, notes=notes))


def _check(fields: dict[str, Any], weak: Backbone) -> None:
    require(
        fields.get("framing", "auto") in _FRAMINGS,
        f"Unknown data.framing {fields.get('framing')!r}; choose from {', '.join(_FRAMINGS)}.",
    )
    check_image_size(fields.get("image_size", 0))
    require(
        not weak.name or weak.is_pretrained,
        f"model.weak_backbone takes pretrained weights, as microsoft/resnet-50, not {weak.name}.",
    )


def _check_for_own_model(fields: dict[str, Any]) -> None:
    require(
        fields.get("path"),
        "model.path names your model, and it runs on your own images. Name them in data.path.",
    )
    require(
        not fields.get("prediction"),
        "Both model.path and data.prediction are set, and a run judges one model. Unset "
        "data.prediction to run the model, or model.path to read its saved predictions.",
    )
    require(
        not fields.get("plant"),
        "The model of model.path never saw a planted bias. Unset data.plant.",
    )


def _for_given_features(backbone: Backbone) -> Backbone:
    require(
        backbone.name == "cnn",
        f"{backbone.name} reads pixels, and data.features takes the place of images and backbone. "
        "Unset data.features, or pass --config.model.backbone=cnn --config.model.weak_backbone= "
        "to train a linear layer on the features.",
    )
    return Backbone("your features", is_given=True)


def _standardised(source: Source) -> Source:
    """A user's embeddings can have any offset and scale, so one learning rate needs this."""
    if source.predictions is not None:
        return source
    return dataclasses.replace(
        source, draw=lambda *drawn: standardised(source.draw(*drawn), source.pool)
    )


def _with_data(task: Task, backbone: Backbone, fields: dict[str, Any], request: Request) -> Task:
    """The task with its data, preprocessed for this backbone."""
    frame = None if fields.get("framing") == "stretch" else backbone.framing
    if frame and fields.get("framing") == "whole":
        frame = dataclasses.replace(frame, resize=0)
    catalog: Catalog | None
    require(
        request.takes_predictions or not fields.get("prediction"),
        "This study trains models of its own. Unset data.prediction, or run audit or discover.",
    )
    function = own_bias.load(fields.get("plant", ""))
    drawing = Drawing(function.name, function.call) if function else None
    if fields.get("path"):
        if backbone.is_frozen:  # pixels are then read once, so they stay on disk
            fields = fields | {"resident_mb": fields.get("resident_mb") or 1}
        catalog = _load_own(fields, request, frame, drawing)
        if not catalog.sources[OWN].has_pixels:
            backbone = _for_given_features(backbone)
            catalog = dataclasses.replace(
                catalog, sources={OWN: _standardised(catalog.sources[OWN])}
            )
    else:
        if frame:
            frame = frame.at(fields.get("image_size", 0))
            backbone = dataclasses.replace(backbone, digit_size=frame.shape)
            if fields.get("photo_size") == _PHOTO_SIZE:
                fields = fields | {"photo_size": max(frame.shape)}
        catalog = _load_built_in(fields, request, drawing)
    if catalog is None:
        return dataclasses.replace(task, backbone=backbone)
    catalog = dataclasses.replace(catalog, notes=[*catalog.notes, *backbone.notes(catalog.sources)])
    summary = _summary(catalog, request)
    if function:
        own_bias.check(function, catalog.sources[OWN])
        summary = summary.covering(function.digest)
    return dataclasses.replace(task, sources=catalog.sources, summary=summary, backbone=backbone)


def _load_built_in(
    fields: dict[str, Any], request: Request, drawing: Drawing | None
) -> Catalog | None:
    for field, default in OWN_DATA.items():
        require(
            default != "" or field == "plant" or not fields.get(field),
            f"data.{field} describes your own data. Name that with --config.data.path.",
        )
    options = {field: value for field, value in fields.items() if field not in OWN_DATA}
    if plant := fields.get("plant"):
        choices = {
            f.name: options[f.name] for f in dataclasses.fields(Choices) if f.name in options
        }
        bias = drawing or Bias(plant, *(fields[name] for name in Bias._fields[1:]))
        # A study that names no data set builds its own, unless it is handed one.
        names = request.datasets or DIGIT_SETS
        return load_planted(names, bias, fields["dir"], request.side_multiple, **choices)
    return (
        load_sources(request.datasets, options.pop("dir"), **options) if request.datasets else None
    )


def _options(fields: dict[str, Any], request: Request) -> dict[str, Any]:
    options = {f.name: fields[f.name] for f in dataclasses.fields(Options) if f.name in fields}
    options |= {"by_class": request.by_class, "val_from_train": request.val_from_train}
    if plugins.is_spec(options["path"]):
        options["path"] = _written_by(options["path"])
    return options


def _has_pixels(fields: dict[str, Any], request: Request) -> bool:
    from sbias.data.own.load import has_pixels

    return has_pixels(**_options(fields, request))


def _load_own(
    fields: dict[str, Any], request: Request, frame: Framing | None, drawing: Drawing | None
) -> Catalog:
    from sbias.data.own.load import load_own  # pandas is slow to import

    require(
        not fields.get("test_on_unused"),
        "data.test_on_unused is for the built-in digits. Leave it off with your own data.",
    )
    options = _options(fields, request)
    catalog = load_own(frame=frame, drawing=drawing, **options)
    source, changes, notes = catalog.sources[OWN], dict[str, Any](), []
    if not request.takes_features:
        source.require_pixels("Unlike audit, compare and discover, this study")
    if (request.needs_bias or request.needs_control) and len(source.attribute_names) == 1:
        changes |= {"plant": "color", "attribute": ""}
        notes.append(
            "This study needs a bias and the data has no attribute, so a colour is planted. "
            "--config.data.plant chooses another bias."
        )
    sides, multiple = source.pool.shape[1:3], request.side_multiple
    if not options["image_size"] and any(side % multiple for side in sides):
        changes["image_size"] = -(-max(sides) // multiple) * multiple
    if changes:
        catalog = load_own(frame=frame, drawing=drawing, **options | changes)
    return dataclasses.replace(catalog, notes=catalog.notes + notes)


def _written_by(spec: str) -> str:
    """A user's data set is a function that returns a value for `data.path`."""
    function = plugins.load_object(spec)
    try:
        return os.fspath(function())
    except UserError:
        raise
    except Exception as error:  # the user's own code
        raise UserError(
            f"The data set {spec} failed: {type(error).__name__}: {first_line(error)}\nIt must be "
            "a function without arguments that returns a path, as sbias.from_arrays does."
        ) from error


def _summary(catalog: Catalog, request: Request) -> DataSummary:
    first = next(iter(catalog.sources.values()))
    notes = list(catalog.notes)
    if request.needs_bias or request.needs_control:
        notes += control_notes(first)
    if request.judges_claims and first.name == OWN:
        notes.append(
            "The published claims are about other data, so this run gives no verdicts on them."
        )
    sizes = {name: source.sizes for name, source in catalog.sources.items()}
    return DataSummary(
        catalog.source,
        first.sizes,
        catalog.fingerprint,
        notes,
        sizes if len(sizes) > 1 else {},
        units=catalog.units,
        names=catalog.names,
    )
