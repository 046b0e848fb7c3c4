"""The ViT study's arms, and the figures that each of them reads off a run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sbias.core import accuracy
from sbias.core.curves import SELECTIONS, accuracy_curves, choose_round
from sbias.data.ci_mnist import GROUP_NAMES
from sbias.data.source import Source
from sbias.reporting.results import Row
from sbias.reporting.sampling import Estimate, Sample, share
from sbias.studies.poster.vit_heads.learner import ALL, BIASED_SUBSET, SINGLE, SUBSET
from sbias.training.checkpoints import Record
from sbias.training.jobs import Outcome


class Arm(NamedTuple):
    label: str
    among: slice  # its candidates among the run's predictors
    guide: str  # the split that chooses among them, and chooses the epoch
    averaged: bool = False  # the expectation over a random candidate, in place of the best one


ARMS = {
    "all": Arm("all heads", slice(ALL, ALL + 1), "val"),
    "best_head": Arm("best head", SINGLE, "val"),
    "best_subset": Arm("best subset", slice(SUBSET, SUBSET + 1), "val"),
    "random_head": Arm("random head", SINGLE, "val", averaged=True),
    "biased_head": Arm("best head on biased data", SINGLE, "biased_val"),
    "biased_subset": Arm(
        "best subset on biased data", slice(BIASED_SUBSET, BIASED_SUBSET + 1), "biased_val"
    ),
}
_WITH_ORACLE = ("all", "best_head")
_SPLITS = ("val", "test", "biased_val", "biased_test")
_AGREES = np.array([True, False, False, True])  # the groups whose colour equals their label


def shares(record: Record, arm: Arm, guide: str = "") -> np.ndarray:
    """The weight (rounds + 1, predictors) that an arm gives each predictor at each epoch."""
    scores = accuracy_curves(record, guide or arm.guide)
    weights = np.zeros_like(scores)
    candidates = scores[:, arm.among]
    count = candidates.shape[1]
    weights[:, arm.among] = 1 / count if arm.averaged else np.eye(count)[candidates.argmax(1)]
    return weights


def arm_curve(record: Record, arm: Arm, split: str, guide: str = "") -> np.ndarray:
    return (shares(record, arm, guide) * accuracy_curves(record, split)).sum(1)


def head_curves(record: Record) -> dict[str, np.ndarray]:
    """How often each head alone predicts the label, and how often it follows the attribute.

    Shapes are (rounds + 1, heads), with the heads in the order of `ranking`.
    """
    correct, count = record.curves["test_correct"], record.curves["test_count"][:, None]
    causal = accuracy_curves(record, "test")
    if "test_spurious" in record.curves:
        spurious = record.curves["test_spurious"] / count.sum(-1)
    else:
        spurious = np.where(_AGREES, correct, count - correct).sum(-1) / count.sum(-1)
    curves = {"causal": causal, "spurious": np.where(np.isnan(causal), np.nan, spurious)}
    return {name: curve[:, SINGLE][:, ranking(record)] for name, curve in curves.items()}


def ranking(record: Record) -> np.ndarray:
    """The heads from best to worst on validation data at the end; numbers mean nothing alone."""
    return np.argsort(-record.curves["val_correct"][-1, SINGLE].sum(-1), kind="stable")


def cell_rows(
    seeds: Sequence[Outcome], source: Source | None = None, names: Sequence[str] = GROUP_NAMES
) -> list[Row]:
    """Every figure of one cell. Rows add `heads` to it: an arm, or a rank such as "rank_1".

    `source` is the user's own, if any, and `names` are those of the groups.
    """
    samples = [{split: _sample(run, split, source) for split in _SPLITS} for run in seeds]
    subjects, tested = source.units if source else None, [each["test"] for each in samples]
    rows = []
    for heads, arm in ARMS.items():
        for selection in SELECTIONS if heads in _WITH_ORACLE else ("last", "val"):
            pairs = zip(seeds, samples, strict=True)
            readings = [_read_arm(run.record, arm, selection, names, each) for run, each in pairs]
            for metric, split in readings[0].estimates:
                each = [reading.estimates[metric, split] for reading in readings]
                row = accuracy.estimate_row(seeds, metric, split, selection, each, heads=heads)
                if metric == "worst_group_accuracy":
                    row = accuracy.sized(row, tested, [r.worst for r in readings], subjects)
                rows.append(row)
    return rows + _head_rows(seeds, tested)


def _sample(run: Outcome, split: str, source: Source | None) -> Sample:
    counts = run.record.curves[f"{split}_count"][-1]
    if source is None:
        return Sample.independent(counts)
    # Biased splits of own data repeat the images of small groups, and a repeat counts once.
    units = np.arange(len(source.pool)) if source.units is None else source.units
    data = run.job.knobs["biased"] if split.startswith("biased_") else run.job.data
    return accuracy.sample_of(data, split.removeprefix("biased_"), counts, units)


def _head_rows(seeds: Sequence[Outcome], samples: Sequence[Sample]) -> list[Row]:
    rows, curves = [], [head_curves(run.record) for run in seeds]

    def add(metric: str, estimates: Sequence[Estimate], heads: str) -> None:
        rows.append(accuracy.estimate_row(seeds, metric, "test", "last", estimates, heads=heads))

    for name in curves[0]:
        by_seed = [list(map(s.overall, c[name][-1])) for s, c in zip(samples, curves, strict=True)]
        for rank, estimates in enumerate(zip(*by_seed, strict=True), 1):
            add(f"{name}_accuracy", estimates, f"rank_{rank}")
        add(f"{name}_accuracy_range", [max(each).minus(min(each)) for each in by_seed], "each")
    similarities = [run.record.last["similarity"] for run in seeds]
    between = [each[~np.eye(len(each), dtype=bool)].mean() for each in similarities]
    return [
        *rows,
        accuracy.seed_row(seeds, "gradient_similarity", "test", "last", between, heads="each"),
    ]


class _Reading(NamedTuple):
    estimates: dict[tuple[str, str], Estimate]  # by metric and split
    worst: int  # the worst group of the arm's candidates together


def _read_arm(
    record: Record, arm: Arm, selection: str, group_names: Sequence[str], samples: dict[str, Sample]
) -> _Reading:
    guide = "test" if selection == "oracle" else arm.guide
    epoch = choose_round(arm_curve(record, arm, guide, guide), selection)
    estimates = {
        ("accuracy", split): samples[split].overall(arm_curve(record, arm, split, guide)[epoch])
        for split in ("test", "biased_test", arm.guide)
    }
    weights, count = shares(record, arm)[epoch], record.curves["test_count"][epoch]
    groups = accuracy.group_accuracies(record.curves["test_correct"][epoch], count)
    test, together = samples["test"], weights @ groups
    if selection == "oracle":
        return _Reading(estimates, test.worst_group(together))
    worst = np.array([test.worst(each) for each in groups])
    averages = {
        "group_mean_accuracy": test.average(together, np.ones(len(together))),
        "train_weighted_accuracy": test.average(together, record.last["train_shares"]),
        "worst_group_accuracy": Estimate(*weights @ worst),
    }
    if selection == "last" and "test_flips" in record.last:
        averages["flip_rate"] = test.overall(weights @ record.last["test_flips"] / count.sum())
    elif selection != "last" and arm.guide == "val" and not arm.averaged:
        averages |= {
            accuracy.group_metric(name): share(together[i], test.sizes[i])
            for i, name in enumerate(accuracy.named_groups(group_names))
        }
    estimates |= {(metric, "test"): each for metric, each in averages.items()}
    return _Reading(estimates, test.worst_group(together))
