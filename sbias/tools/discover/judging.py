"""A search's models: the reference model, and the one that is judged, which may be the user's."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from sbias import classifiers
from sbias.classifiers import Classifier, Judged
from sbias.core.backbones import Backbone
from sbias.host.store import hashed
from sbias.methods.shared.refit import Readout
from sbias.tools import gaps, wording
from sbias.tools.discover import model
from sbias.tools.discover.claims import Judge, near_chance
from sbias.tools.discover.examples import TRAIN, Examples
from sbias.tools.discover.reliance import Editor
from sbias.tools.discover.seed_data import SeedData
from sbias.training.jobs import Outcome


class Models(NamedTuple):
    """Lists have an entry per seed."""

    judge: Judge
    judged: list[Examples]  # with the predictions that the verdicts are about
    reference: list[Examples]  # with those of the reference model; empty if there is none
    editor: Editor | None  # for the first seed; None if the judged model cannot be run
    baseline: Editor | None = None  # the same for `model.baseline`


def models(
    config: ConfigDict, seeds: Sequence[SeedData], runs: list[Outcome], folder: Path
) -> Models:
    """`runs` trained the reference model, if any. `folder` keeps the judged model's predictions."""
    first, task = seeds[0], seeds[0].task
    source, users = task.source(), task.model
    reference = [_by_reference(data, _readouts(data, runs)) for data in seeds if runs]

    tolerance = gaps.tolerance(config)

    if users:
        ran = classifiers.judged(users, source, folder / classifiers.MODEL)
        judged = [_by_users(data, ran) for data in seeds]
        note = f"Judging {users.title} on {ran.images}."
        judge = Judge("your model", note, True, ran.obstacle, tolerance, near_chance(judged[0]))
        editor = of_users(users, first, folder / classifiers.MODEL, config.regions.edits)
        return Models(judge, judged, reference, editor, of_baseline(config, first, folder))
    if source.predictions is not None:
        note, examples = wording.predictions_note(config.data.prediction), first.examples
        is_memorised = (examples.split[examples.scored] == TRAIN).all()
        obstacle = "only training rows have predictions, and a model can memorise those."
        judge = Judge(
            "your model",
            note,
            True,
            obstacle if is_memorised else "",
            tolerance,
            near_chance(examples),
        )
        return Models(judge, [data.examples for data in seeds], reference, None)

    readouts, folds = _readouts(first, runs), first.folds(config.folds)

    def predict(pictures: Sequence[Image.Image], positions: np.ndarray) -> np.ndarray:
        features = first.features_of(pictures)
        return np.asarray(model.probabilities(readouts, features, folds[positions]).argmax(1))

    judge = Judge(
        "a reference model (not yours)", _reference_note(task.backbone), False, "", tolerance
    )
    own = folder / f"reference-{first.seed}"
    edits = Editor(reference[0], first.picture, predict, own, config.regions.edits)
    return Models(judge, reference, reference, edits if source.has_pixels else None)


def of_users(users: Classifier, data: SeedData, folder: Path, most: int) -> Editor:
    """With its predictions on the unedited images."""
    examples = _by_users(data, classifiers.judged(users, data.task.source(), folder))

    def predict(pictures: Sequence[Image.Image], _: np.ndarray) -> np.ndarray:
        return np.asarray(users.probabilities(pictures).argmax(1))

    return Editor(examples, data.picture, predict, folder, most)


def of_baseline(config: ConfigDict, data: SeedData, folder: Path) -> Editor | None:
    if not (earlier := data.task.baseline):
        return None
    # Named by its outputs, since a workdir may be compared with one baseline after another.
    own = folder / classifiers.MODEL / f"baseline-{hashed(earlier.signature.encode()):x}"
    return of_users(earlier, data, own, config.regions.edits)


def _by_users(data: SeedData, ran: Judged) -> Examples:
    return predicted(data.examples, np.searchsorted(data.examples.row, ran.rows), ran.probabilities)


def _readouts(data: SeedData, runs: list[Outcome]) -> Mapping[int, Readout]:
    own = (run for run in runs if run.seed == data.seed)
    return {run.cell["fold"]: data.components.readout(run.record.last) for run in own}


def _by_reference(data: SeedData, readouts: Mapping[int, Readout]) -> Examples:
    assert data.features is not None
    chances = model.probabilities(readouts, data.features, data.folds(len(readouts)))
    return predicted(data.examples, np.arange(len(chances)), chances)


def predicted(examples: Examples, positions: np.ndarray, chances: np.ndarray) -> Examples:
    prediction, p_error = np.full(len(examples.row), -1), np.full(len(examples.row), np.nan)
    prediction[positions] = chances.argmax(1)
    p_error[positions] = 1 - chances[np.arange(len(chances)), examples.label[positions]]
    return dataclasses.replace(examples, prediction=prediction, p_error=p_error)


def _reference_note(backbone: Backbone) -> str:
    features = f"the frozen features of {backbone.name}"
    if backbone.is_given:
        features = "your features"
    elif not backbone.is_pretrained:
        features = f"the features of an untrained {backbone.name}"
    return (
        f"The reference model is not yours. It is a strongly regularised linear layer on "
        f"{features}, and never predicts an image that it trained on. Your model may rely on a "
        "shortcut more, or less."
    )
