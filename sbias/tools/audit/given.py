"""Evidence from `data.prediction`: the answers of a model that was trained elsewhere."""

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
from sbias.tools.audit import claims
from sbias.tools.audit.evidence import Evidence
from sbias.tools.audit.probes import Mistake
from sbias.tools.audit.sides import Sides
from sbias.training.checkpoints import Record
from sbias.training.jobs import Job, Outcome


def evidence(source: Source, answers: np.ndarray) -> Evidence:
    """The answers take the place of one finished run."""
    data, scored = _scored(source, answers)
    last = {}
    for split in SPLITS:
        last[f"{split}_count"], correct = _tally(data, getattr(data, split), answers)
        last[f"{split}_correct"] = correct[None]
    last["train_correct"] *= np.nan  # training rows only show the correlation
    job: Job = Job({"dataset": source.name, "arm": "given"}, NO_SEED, None, 0, data=data)  # type: ignore[arg-type]
    runs = [Outcome(job, Record({}, last, last, 0, 0), Path())]
    train = last["train_count"].reshape(data.num_classes, -1)
    if train.any():
        found = Evidence(source, runs, gaps.alignment(train), scored)
        if claims.is_correlated(found):
            return found
    # The table need not hold what the model learned from, so no correlation in it clears nothing.
    first, second = _halves(data, source.units)
    signs, (counts, correct) = _pulled(data, first, answers), _tally(data, second, answers)
    half = dataclasses.replace(data, test=second)
    sample = accuracy.sample_of(half, "test", counts, source.units)
    return Evidence(source, runs, signs, scored, Sides.of(signs, sample, correct))


def mistakes(
    data: Dataset, answers: np.ndarray, group: int, most: int
) -> tuple[Split, list[Mistake]]:
    test = data.test
    wrong = np.flatnonzero((data.group(test) == group) & (answers[test.row] != test.label))
    shown = test.take(wrong[:most])
    pairs = zip(shown.row.tolist(), shown.label.tolist(), strict=True)
    return shown, [Mistake(NO_SEED, row, label, int(answers[row]), None) for row, label in pairs]


def _scored(source: Source, answers: np.ndarray) -> tuple[Dataset, str]:
    """The data with the answered rows of its last answered split as the test set, and its name."""
    data = source.dataset(0)
    parts: dict[str, Any] = {split: getattr(data, split) for split in SPLITS}
    answered = {split: part.take(answers[part.row] >= 0) for split, part in parts.items()}
    usable = [split for split, part in answered.items() if part.size]
    require(usable, "Every answer in data.prediction is blank. Fill in those of the test rows.")
    scored = usable[-1]
    val = answered["val"] if scored == "test" else data.val.take(slice(0))
    return dataclasses.replace(data, val=val, test=answered[scored]), scored


def _tally(data: Dataset, examples: Split, answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's examples, and those that are right."""
    group, right = data.group(examples), answers[examples.row] == examples.label
    counts = np.bincount(group, minlength=data.num_groups)
    return counts, np.bincount(group, right, data.num_groups).astype(float)


def _halves(data: Dataset, subjects: np.ndarray | None) -> tuple[Split, Split]:
    """Of the test set, with whole subjects, which each group deals out in turn."""
    test = data.test.take(splits.shuffled(np.arange(data.test.size), 0))
    owners = np.arange(test.size) if subjects is None else subjects[test.row]
    _, first, owner = np.unique(owners, return_index=True, return_inverse=True)
    order = np.argsort(first)
    turn = np.empty(len(first), int)
    turn[order] = ranks(data.group(test)[first[order]])[0]
    suggests = turn[owner] % 2 == 1
    return test.take(suggests), test.take(~suggests)


def _pulled(data: Dataset, examples: Split, answers: np.ndarray) -> np.ndarray:
    """Roles from the answers. A class that nothing pulls gets alternating ones, to be measured."""
    shape = data.num_classes, data.num_attributes
    examples = examples.take(answers[examples.row] < data.num_classes)  # of a class that it has
    cell = answers[examples.row] * shape[1] + examples.attribute
    tables = (
        np.bincount(cell[examples.label == label], minlength=data.num_groups).reshape(shape)
        for label in np.unique(examples.label)
    )
    signs = np.broadcast_to(gaps.alignment_from_predictions(tables), shape)
    tested = np.isin(np.arange(shape[0]), data.test.label)[:, None]
    alternating = 1 - 2 * (np.indices(shape).sum(0) % 2)
    return tested * np.where(signs.any(1, keepdims=True), signs, alternating)
