"""A classifier's curves, and the round of them that a selection rule picks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sbias.core.findings import Curves
from sbias.training import batches
from sbias.training.checkpoints import Record
from sbias.training.classifier import Classifier
from sbias.training.jobs import Outcome

SELECTIONS = ("last", "val", "oracle")
SPLITS = ("train", "val", "test")
ALL_PREDICTORS = slice(None)


def until_diverged(record: Record, curve: np.ndarray) -> np.ndarray:
    """A copy of a run's curve, with NaN from the round in which it diverged."""
    curve = curve.copy()
    if record.diverged_round:
        curve[record.diverged_round :] = np.nan
    return curve


def accuracy_curves(record: Record, split: str) -> np.ndarray:
    """Overall accuracy as (rounds + 1, predictors)."""
    correct, count = record.curves[f"{split}_correct"], record.curves[f"{split}_count"]
    return until_diverged(record, correct.sum(-1) / count.sum(-1, keepdims=True))


def epochs_axis(outcome: Outcome) -> np.ndarray:
    """The epochs finished at each point of a classifier's curves."""
    learner = outcome.job.learner
    assert isinstance(learner, Classifier)
    per_epoch = batches.steps_per_epoch(outcome.job.data.train.size, learner.batch_size)
    return np.arange(outcome.record.rounds + 1) * (learner.steps_per_round or per_epoch) / per_epoch


def classifier_curves(outcome: Outcome, **summaries: Callable[[np.ndarray], np.ndarray]) -> Curves:
    """Loss and accuracy. Each summary reduces (points, predictors) to one named curve."""
    summaries = summaries or {"accuracy": lambda curves: curves[:, 0]}
    y = {("train", "loss"): outcome.record.curves["loss"]}
    for split in SPLITS:
        curves = accuracy_curves(outcome.record, split)
        y |= {(split, name): summary(curves) for name, summary in summaries.items()}
    return Curves(epochs_axis(outcome), y)


class Choice(NamedTuple):
    round: int
    predictor: int


def choose(record: Record, selection: str, among: slice = ALL_PREDICTORS) -> Choice:
    """The trained round and the predictor that a selection rule picks; the earliest on a tie.

    Only `oracle` looks at test data. `last` still picks the predictor on validation data.
    """
    correct = record.curves["test_correct" if selection == "oracle" else "val_correct"].sum(-1)
    first = record.rounds if selection == "last" else 1
    candidates = correct[first:, among]
    round_index, index = np.unravel_index(candidates.argmax(), candidates.shape)
    return Choice(first + int(round_index), int(np.arange(correct.shape[1])[among][index]))


def choose_round(guide: np.ndarray, selection: str) -> int:
    """The same rules for a single curve: its last round, or its earliest best trained one."""
    return len(guide) - 1 if selection == "last" else 1 + int(guide[1:].argmax())
