"""A search's models: the reference model, and the one that is judged, which may be the user's."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from sbias import classifiers
from sbias.core.backbones import Backbone
from sbias.methods.shared.refit import Readout
from sbias.tools import wording
from sbias.tools.discover import model
from sbias.tools.discover.claims import Judge
from sbias.tools.discover.examples import TRAIN, Examples
from sbias.tools.discover.reliance import Editor, Predict
from sbias.tools.discover.seed_data import SeedData
from sbias.training.jobs import Outcome


class Models(NamedTuple):
    """Lists have an entry per seed."""

    judge: Judge
    judged: list[Examples]  # with the predictions that the verdicts are about
    reference: list[Examples]  # with those of the reference model; empty if there is none
    editor: Editor | None  # for the first seed; None if the judged model cannot be run


def models(
    config: ConfigDict, seeds: Sequence[SeedData], runs: list[Outcome], folder: Path
) -> Models:
    """`runs` trained the reference model, if any. `folder` keeps the judged model's predictions."""
    first, task = seeds[0], seeds[0].task
    source, users = task.source(), task.model
    reference = [_by_reference(data, _readouts(data, runs)) for data in seeds if runs]

    def editor(examples: Examples, predict: Predict, name: str) -> Editor:
        return Editor(examples, first.picture, predict, folder / name, config.regions.edits)

    if users:
        ran = classifiers.judged(users, source, folder / "model")
        judged = [
            _predicted(
                data.examples, np.searchsorted(data.examples.row, ran.rows), ran.probabilities
            )
            for data in seeds
        ]
        judge = Judge("your model", f"Judging {users.title} on {ran.images}.", True, ran.obstacle)
        edits = editor(judged[0], lambda pictures, _: users.probabilities(pictures), "model")
        return Models(judge, judged, reference, edits)
    if source.predictions is not None:
        note, examples = wording.predictions_note(config.data.prediction), first.examples
        is_memorised = (examples.split[examples.scored] == TRAIN).all()
        obstacle = "only training rows have predictions, and a model can memorise those."
        judge = Judge("your model", note, True, obstacle if is_memorised else "")
        return Models(judge, [data.examples for data in seeds], reference, None)

    readouts, folds = _readouts(first, runs), first.folds(config.folds)

    def predict(pictures: Sequence[Image.Image], positions: np.ndarray) -> np.ndarray:
        return model.probabilities(readouts, first.features_of(pictures), folds[positions])

    judge = Judge("a reference model (not yours)", _reference_note(task.backbone), False)
    edits = editor(reference[0], predict, f"reference-{first.seed}")
    return Models(judge, reference, reference, edits if source.has_pixels else None)


def _readouts(data: SeedData, runs: list[Outcome]) -> Mapping[int, Readout]:
    return {run.cell["fold"]: run.record.last for run in runs if run.seed == data.seed}


def _by_reference(data: SeedData, readouts: Mapping[int, Readout]) -> Examples:
    assert data.features is not None
    chances = model.probabilities(readouts, data.features, data.folds(len(readouts)))
    return _predicted(data.examples, np.arange(len(chances)), chances)


def _predicted(examples: Examples, positions: np.ndarray, chances: np.ndarray) -> Examples:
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
