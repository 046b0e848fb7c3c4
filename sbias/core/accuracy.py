"""Turning a classifier's counts into the accuracies that studies report."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core.curves import ALL_PREDICTORS, SELECTIONS, choose
from sbias.data.dataset import Dataset
from sbias.reporting.results import Row
from sbias.reporting.sampling import Estimate, Sample, share
from sbias.training.checkpoints import Record
from sbias.training.jobs import Outcome

AVERAGES = {
    "accuracy": "Overall",
    "group_mean_accuracy": "Mean over groups",
    "train_weighted_accuracy": "Weighted by training shares",
    "worst_group_accuracy": "Worst group",
    "flip_rate": "Flip rate",
}
_WORST = "worst_group_accuracy"
_MOST_NAMED_GROUPS = 1024


def seed_row(
    seeds: Sequence[Outcome],
    metric: str,
    split: str,
    selection: str,
    values: Sequence[float],
    counts: Sequence[int] | None = None,
    **keys: str,
) -> Row:
    """A row from one value per seed of a cell, which gains `keys`.

    A diverged seed keeps its place, without a value.
    """
    return Row(
        cell=seeds[0].cell | keys,
        metric=metric,
        split=split,
        selection=selection,
        seeds=tuple(run.seed for run in seeds),
        values=tuple(np.nan if run.diverged else v for run, v in zip(seeds, values, strict=True)),
        counts=None if counts is None else tuple(counts),
        diverged=tuple(run.seed for run in seeds if run.diverged),
    )


def last_accuracy(run: Outcome, split: str) -> float:
    """Of a finished run with one predictor; NaN if it diverged."""
    if run.diverged:
        return np.nan
    last = run.record.last
    return float(last[f"{split}_correct"].sum() / last[f"{split}_count"].sum())


def estimate_row(
    seeds: Sequence[Outcome],
    metric: str,
    split: str,
    selection: str,
    estimates: Sequence[Estimate],
    **keys: str,
) -> Row:
    """A `seed_row` whose interval includes the sampling error of each seed's estimate."""
    row = seed_row(seeds, metric, split, selection, [e.value for e in estimates], None, **keys)
    return dataclasses.replace(row, sampling=tuple((e.below, e.above) for e in estimates))


def share_row(
    seeds: Sequence[Outcome],
    metric: str,
    split: str,
    selection: str,
    values: Sequence[float],
    subjects: np.ndarray | None = None,
    **keys: str,
) -> Row:
    """An `estimate_row` for a share of a whole split, or a mean of such shares."""
    estimates = [
        sample_of(run.job.data, split, run.record.curves[f"{split}_count"][-1], subjects).overall(
            value
        )
        for run, value in zip(seeds, values, strict=True)
    ]
    return estimate_row(seeds, metric, split, selection, estimates, **keys)


def sample_of(data: Dataset, split: str, counts: np.ndarray, subjects: np.ndarray | None) -> Sample:
    """The examples behind `counts`. Curves count only the first of a split."""
    if subjects is None:
        return Sample.independent(counts)
    examples = getattr(data, split).take(slice(int(counts.sum())))
    return Sample(np.asarray(data.group(examples)), subjects[examples.row], data.num_groups)


def accuracy_rows(
    seeds: Sequence[Outcome],
    group_names: Sequence[str] = (),
    among: slice = ALL_PREDICTORS,
    selections: Sequence[str] = SELECTIONS,
    subjects: np.ndarray | None = None,
) -> list[Row]:
    """Every average of one cell under each selection rule, and each named group's accuracy.

    With `Source.units` as `subjects`, intervals count units and not examples.
    """
    rows = []
    for selection in selections:
        readings = [_read(run.record, selection, among) for run in seeds]
        rows += reading_rows(seeds, readings, selection, group_names, subjects)
    return rows


def reading_rows(
    seeds: Sequence[Outcome],
    readings: Sequence[dict[str, np.ndarray]],
    selection: str,
    group_names: Sequence[str],
    subjects: np.ndarray | None = None,
) -> list[Row]:
    """The same rows for one selection, from each seed's counts of `one_predictor`."""
    pairs = list(zip(seeds, readings, strict=True))
    train, val = (
        [
            float(group_accuracies(r[f"{split}_correct"].sum(), r[f"{split}_count"].sum()))
            for r in readings
        ]
        for split in ("train", "val")
    )
    on_val = [sample_of(run.job.data, "val", r["val_count"], subjects) for run, r in pairs]
    return [
        seed_row(seeds, "accuracy", "train", selection, train),
        estimate_row(seeds, "accuracy", "val", selection, list(map(Sample.overall, on_val, val))),
        *rows_on_test(seeds, readings, selection, group_names, subjects),
    ]


def rows_on_test(
    seeds: Sequence[Outcome],
    readings: Sequence[dict[str, np.ndarray]],
    selection: str,
    group_names: Sequence[str],
    subjects: np.ndarray | None = None,
    **keys: str,
) -> list[Row]:
    """Every average and each named group, from each seed's "test_correct" and "test_count"."""
    samples, by_group = _tested(seeds, readings, subjects)
    averages = list(map(_averages, seeds, readings, samples))
    rows = {
        metric: estimate_row(
            seeds, metric, "test", selection, [a[metric] for a in averages], **keys
        )
        for metric in averages[0]
    }
    worst = list(map(Sample.worst_group, samples, by_group))
    rows[_WORST] = sized(rows[_WORST], samples, worst, subjects)
    names = dict(enumerate(named_groups(group_names)))
    return [*rows.values(), *group_rows(seeds, readings, selection, names, subjects, **keys)]


def group_rows(
    seeds: Sequence[Outcome],
    readings: Sequence[dict[str, np.ndarray]],
    selection: str,
    names: Mapping[int, str],
    subjects: np.ndarray | None = None,
    **keys: str,
) -> list[Row]:
    """The test accuracy of each group in `names`."""
    rows, (samples, by_group) = [], _tested(seeds, readings, subjects)
    for group, name in names.items():
        each = [share(p[group], s.sizes[group]) for p, s in zip(by_group, samples, strict=True)]
        row = estimate_row(seeds, group_metric(name), "test", selection, each, **keys)
        rows.append(sized(row, samples, [group] * len(seeds), subjects))
    return rows


def one_predictor(counts: dict[str, np.ndarray], predictor: int) -> dict[str, np.ndarray]:
    return {k: v[predictor] if k.endswith(("_correct", "_flips")) else v for k, v in counts.items()}


def group_accuracies(correct: np.ndarray, count: np.ndarray) -> np.ndarray:
    """NaN for a group without examples."""
    return correct / np.where(count > 0, count, np.nan)


def named_groups(group_names: Sequence[str]) -> Sequence[str]:
    """The groups that get a row each: none if they are so many that they would swamp the rest."""
    return group_names if len(group_names) <= _MOST_NAMED_GROUPS else ()


def group_metric(group_name: str) -> str:
    return f"accuracy/{group_name}"


def _read(record: Record, selection: str, among: slice) -> dict[str, np.ndarray]:
    """The chosen predictor's counts: on whole splits where that state was kept, else as curves."""
    choice = choose(record, selection, among)
    if selection == "last":
        counts = record.last
    elif selection == "val" and (choice.round == record.chosen_round or record.diverged_round):
        counts = record.chosen
    else:
        counts = {name: curve[choice.round] for name, curve in record.curves.items()}
    return one_predictor(counts, choice.predictor)


def _tested(
    seeds: Sequence[Outcome], readings: Sequence[dict[str, np.ndarray]], subjects: np.ndarray | None
) -> tuple[list[Sample], list[np.ndarray]]:
    """Each seed's test examples, and its accuracy on each group."""
    pairs = zip(seeds, readings, strict=True)
    samples = [
        sample_of(run.job.data, "test", reading["test_count"], subjects) for run, reading in pairs
    ]
    return samples, [group_accuracies(r["test_correct"], r["test_count"]) for r in readings]


def sized(
    row: Row, samples: Sequence[Sample], groups: Sequence[int], subjects: np.ndarray | None
) -> Row:
    """With the size of the group that each seed's value is about."""
    pairs = list(zip(samples, groups, strict=True))
    people = None if subjects is None else tuple(s.subjects[group] for s, group in pairs)
    return dataclasses.replace(row, counts=tuple(s.counts[g] for s, g in pairs), subjects=people)


def _averages(run: Outcome, reading: dict[str, np.ndarray], sample: Sample) -> dict[str, Estimate]:
    """Groups that the test set lacks are left out of each."""
    correct, count = reading["test_correct"], reading["test_count"]
    groups = group_accuracies(correct, count)
    trained_on = run.record.last.get("train_groups", run.record.last["train_count"])
    averages = {
        "accuracy": sample.overall(correct.sum() / count.sum()),
        "group_mean_accuracy": sample.average(groups, np.ones(len(groups))),
        "train_weighted_accuracy": sample.average(groups, trained_on),
        _WORST: sample.worst(groups),
    }
    if "test_flips" in reading:
        averages["flip_rate"] = sample.overall(reading["test_flips"] / count.sum())
    return averages
