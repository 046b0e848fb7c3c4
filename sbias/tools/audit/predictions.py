"""Measures a model that was trained elsewhere, from its predictions."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from sbias.core import accuracy
from sbias.core.curves import SPLITS
from sbias.data import splits
from sbias.data.dataset import Dataset, Split
from sbias.data.resampling import ranks
from sbias.data.source import Source
from sbias.errors import require
from sbias.reporting.rows import NO_SEED
from sbias.tools import gaps
from sbias.tools.audit import rules
from sbias.tools.audit.measurements import Measurements
from sbias.tools.audit.mistakes import Mistake
from sbias.tools.subsets import Subsets
from sbias.training.checkpoints import Record
from sbias.training.jobs import Job, Outcome

_ONLY_TRAINING = (
    "only training rows have predictions, and a model can memorise those. Add test rows."
)


def measure(source: Source, predicted: np.ndarray, memorised: str | None = None) -> Measurements:
    """The predictions take the place of one finished run.

    `memorised` is as in `Measurements`. By default, only training rows count as memorised.
    """
    data, scored = _scored(source, predicted)
    if memorised is None:
        memorised = _ONLY_TRAINING if scored == "train" else ""
    last = {}
    for split in SPLITS:
        last[f"{split}_count"], correct = _tally(data, getattr(data, split), predicted)
        last[f"{split}_correct"] = correct[None]
    last["train_correct"] *= np.nan  # training rows only show the correlation
    job: Job = Job({"dataset": source.name, "arm": "given"}, NO_SEED, None, 0, data=data)  # type: ignore[arg-type]
    runs = [Outcome(job, Record({}, last, last, 0, 0), Path())]
    train = last["train_count"].reshape(data.num_classes, -1)
    if train.any():
        found = Measurements(source, runs, gaps.alignment(train), scored, memorised=memorised)
        if rules.is_correlated(found):
            return found
    # The model may have trained on other data, so a table without a correlation proves nothing.
    first, second = _halves(data, source.units)
    alignment, (counts, correct) = (
        _alignment(data, first, predicted),
        _tally(data, second, predicted),
    )
    half = dataclasses.replace(data, test=second)
    sample = accuracy.sample_of(half, "test", counts, source.units)
    held_back = Subsets.of(alignment, sample, correct)
    return Measurements(source, runs, alignment, scored, held_back, memorised)


def mistakes(
    data: Dataset, predicted: np.ndarray, group: int, most: int
) -> tuple[Split, list[Mistake]]:
    test = data.test
    wrong = np.flatnonzero((data.group(test) == group) & (predicted[test.row] != test.label))
    shown = test.take(wrong[:most])
    pairs = zip(shown.row.tolist(), shown.label.tolist(), strict=True)
    return shown, [Mistake(NO_SEED, row, label, int(predicted[row]), None) for row, label in pairs]


def _scored(source: Source, predicted: np.ndarray) -> tuple[Dataset, str]:
    """The data with the last split that has predictions as its test set, and that split's name."""
    data = source.dataset(0)
    parts: dict[str, Any] = {split: getattr(data, split) for split in SPLITS}
    filled = {split: part.take(predicted[part.row] >= 0) for split, part in parts.items()}
    usable = [split for split, part in filled.items() if part.size]
    require(usable, "data.prediction is blank in every row. Fill it in for the test rows.")
    scored = usable[-1]
    val = filled["val"] if scored == "test" else data.val.take(slice(0))
    return dataclasses.replace(data, val=val, test=filled[scored]), scored


def _tally(data: Dataset, examples: Split, predicted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's examples, and the correct predictions among them."""
    group, correct = data.group(examples), predicted[examples.row] == examples.label
    counts = np.bincount(group, minlength=data.num_groups)
    return counts, np.bincount(group, correct, data.num_groups).astype(float)


def _halves(data: Dataset, subjects: np.ndarray | None) -> tuple[Split, Split]:
    """A split of the test set that is stratified by group, and keeps each subject in one half."""
    test = data.test.take(splits.shuffled(np.arange(data.test.size), 0))
    owners = np.arange(test.size) if subjects is None else subjects[test.row]
    _, first, owner = np.unique(owners, return_index=True, return_inverse=True)
    order = np.argsort(first)
    turn = np.empty(len(first), int)
    turn[order] = ranks(data.group(test)[first[order]])[0]
    in_first = turn[owner] % 2 == 1
    return test.take(in_first), test.take(~in_first)


def _alignment(data: Dataset, examples: Split, predicted: np.ndarray) -> np.ndarray:
    """From the predictions. If no value affects a class, its values alternate, to give a gap."""
    shape = data.num_classes, data.num_attributes
    examples = examples.take(predicted[examples.row] < data.num_classes)  # of a class that it has
    cell = predicted[examples.row] * shape[1] + examples.attribute
    tables = (
        np.bincount(cell[examples.label == label], minlength=data.num_groups).reshape(shape)
        for label in np.unique(examples.label)
    )
    alignment = np.broadcast_to(gaps.alignment_from_predictions(tables), shape)
    tested = np.isin(np.arange(shape[0]), data.test.label)[:, None]
    alternating = 1 - 2 * (np.indices(shape).sum(0) % 2)
    return tested * np.where(alignment.any(1, keepdims=True), alignment, alternating)
