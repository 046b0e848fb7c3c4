"""From the config's `model.path` to a checked `Classifier`."""

import dataclasses
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from sbias.classifiers import functions, hub, identity, judging, onnx_files, saved, scores
from sbias.classifiers.classifier import Classifier
from sbias.classifiers.onnx_files import Stated
from sbias.classifiers.scores import Scorer
from sbias.data.own import class_order
from sbias.data.source import Source
from sbias.errors import require
from sbias.export import folder
from sbias.host import counting
from sbias.host.files import local_path
from sbias.models.pretrained.model_files import is_hub_name
from sbias.models.pretrained.weights import names_a_file
from sbias.user_code import lent, plugins


def load(model: ConfigDict, source: Source, field: str = "path") -> Classifier | None:
    """None if that field is unset. This runs the model on the probe, to find mistakes early."""
    if not model.get(field):
        return None
    require(
        model.path,
        "model.baseline is an earlier version of your model. Name the new one in model.path.",
    )
    source.require_pixels("Your model")
    stated = Stated.of(model.get("input", {}))
    require(
        _is_onnx(model.path) or _is_onnx(model.get("baseline", "")) or stated == Stated(),
        "model.input states the preprocessing of an ONNX file, and this model has its own. Leave "
        "model.input unset.",
    )
    return _probed(_scorer(model[field], stated, source), source, model.get("unseen", False))


def _is_onnx(name: str) -> bool:
    return name.lower().endswith(".onnx")


def _scorer(name: str, stated: Stated, source: Source) -> Scorer:
    if plugins.is_spec(name):
        # A file runs again, since the weights that it reads may have changed.
        found = lent.find(name) if plugins.is_live(name) else plugins.load_object(name, anew=True)
        if predictor := lent.predictor_in(found):
            return saved.scorer(predictor, "your sbias model", source)
        return functions.scorer(found, plugins.name_in(name))
    path = local_path(name)
    if not path.exists() and is_hub_name(name) and not names_a_file(name):
        return hub.scorer(name, name)
    require(
        path.exists(),
        f"There is no file or folder {path}, which model.path names. Give FILE.py:NAME of a "
        "function, an ONNX file, a Hugging Face name or folder, or a saved sbias model.",
    )
    title = f"your model `{path.resolve().name}`"
    if _is_onnx(name):
        return onnx_files.scorer(path, title, stated, source.framing)
    require(
        path.is_dir(),
        f"sbias cannot run {path.name}, since weights alone do not give the network and its "
        f"preprocessing. If save_pretrained wrote it, give its folder. {functions.WRAP}",
    )
    _check_no_workdir(path)
    if folder.holds_model(path):
        return saved.scorer(saved.opened(path), title, source)
    return hub.scorer(str(path.absolute()), title)


def _check_no_workdir(path: Path) -> None:
    require(
        not ((path / "checkpoints").is_dir() and (path / "results.json").is_file()),
        f"{path} is the workdir of a run, which holds several models. Save one with "
        f"sbias.load_model({str(path)!r}).save(FOLDER), and give that folder.",
    )


def _probed(scorer: Scorer, source: Source, unseen: bool) -> Classifier:
    rows = identity.probe_rows(source, judging.held_out(source)[0])
    images = counting.counted(
        identity.probe(source, rows), "Checking your model", identity.probe_size(rows)
    )
    given = np.concatenate(list(scorer.batches(images)))
    assert source.model_classes and source.labels is not None
    classes, width = source.model_classes(), given.shape[1]
    if width == 1:
        scores.check_lone(given, len(source.class_names), scorer.title)
    names = scorer.names if len(scorer.names) > 1 else ()
    require(
        len(names) in (0, max(width, 2)),
        f"There are {len(names):,} class names in {scorer.title}, and {width:,} scores for each "
        "image. Save it again with a name for each score.",
    )
    order = class_order.of_scores(scorer.title, max(width, 2), names, classes)
    classifier = Classifier(scorer, classes, order, width, scores.are_logits(given), unseen)
    found = classifier.read(given)
    _check_repeats(classifier, source, rows, found)
    own = scores.probabilities(given[: len(rows)], classifier.gives_logits, scorer.title)
    classifier.check_order(own, source.labels[rows])
    return dataclasses.replace(classifier, signature=identity.signature(found))


def _check_repeats(
    classifier: Classifier, source: Source, rows: np.ndarray, found: np.ndarray
) -> None:
    """In another batch than before, which also reveals batch normalisation in training mode."""
    assert source.labels is not None
    again = np.argsort(source.labels[rows], kind="stable")[: scores.BATCH_SIZE]
    repeated = found.copy()
    repeated[again] = classifier.probabilities(map(source.whole, rows[again]))
    require(
        identity.agree(identity.signature(found), identity.signature(repeated)),
        f"On the same images, two calls of {classifier.title} gave different outputs, so its "
        "predictions cannot be compared. Turn off dropout and batch statistics, with net.eval() "
        "in PyTorch or training=False in Keras. Use a transform without random crops or flips.",
    )
