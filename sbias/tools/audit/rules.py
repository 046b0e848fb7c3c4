"""The rule that gives the audit's verdict. docs/studies/audit.md explains it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from sbias.reporting.results import difference
from sbias.reporting.verdicts import MIN_SEEDS
from sbias.tools import gaps
from sbias.tools.audit.measurements import GAP, Measurements
from sbias.tools.gaps import FOUND, MIN_GAP, NONE_FOUND, SIGNIFICANCE, UNSETTLED, WEAK_CORRELATION
from sbias.tools.wording import attribute, capitalised, classes, label

_MIN_PER_GROUP = 10  # an alignment from fewer predictions is too noisy to clear a model
_LARGE_DROP = 0.1  # from validation to test accuracy
# With fewer test examples or subjects in a subset, the normal interval is too short: use 99%.
_FEW, _WIDER = 10, 2.576 / 1.96
# Examples per group below which χ² misleads: cutting splits from tiny groups inflates it.
_SPARSE = 5


class Verdict(NamedTuple):
    answer: str  # FOUND, NONE_FOUND or UNSETTLED
    reason: str  # sentences, of which the first continues the answer and has no capital


def verdict(measured: Measurements) -> Verdict:
    name = attribute(measured.source)
    counts = measured.counts("test" if measured.held_back else "train")
    if counts.shape[1] < 2:
        return Verdict(
            UNSETTLED,
            "the data has no attribute to test. Name its column in data.attribute, or search for "
            "a shortcut with sbias discover.",
        )
    if (counts.sum(0) == 1).sum() > counts.sum() / 2:
        return Verdict(
            UNSETTLED,
            f"most examples have a value of {name} that occurs only once, so groups cannot be "
            "compared. Merge the values, or cut them into ranges.",
        )
    suspected = measured.held_back is not None or is_correlated(measured)
    correlation, gap = _correlation(measured, suspected), _gap(measured)
    when = f"when {name} points to the wrong class"
    if _verdict_on_gap(measured) == FOUND:
        aligned = measured.row("favoured_accuracy").mean
        conflicting = measured.row("opposed_accuracy").mean
        drop = f"accuracy drops from {aligned:.0%} to {conflicting:.0%} {when}."
        left_out = f"The gap leaves out {_uncompared(measured)}."
        return _verdict(
            FOUND, drop, gap, correlation, left_out if measured.uncompared.any() else ""
        )
    if obstacles := list(_obstacles(measured, suspected)):
        return _verdict(UNSETTLED, *obstacles, correlation, gap)
    if suspected:
        finding = f"the model loses under {gaps.points(measured.tolerance)} of accuracy {when}."
        return _verdict(NONE_FOUND, finding, gap, correlation)
    return _verdict(NONE_FOUND, correlation, "So there is no shortcut to learn from it.", gap)


def is_incidental(counts: np.ndarray) -> bool:
    """Whether the correlation is weak, and no more than a sample of unbiased data often shows.

    One test of a large table misses a single crowded group, so each also has Fisher's exact test.
    """
    statistic, rows, columns = gaps.chi_squared(counts)
    overall = special.chdtrc((rows - 1) * (columns - 1), statistic)
    if counts.sum() < _SPARSE * rows * columns:
        overall = 1.0
    n = counts.round().astype(int)
    each = stats.hypergeom.sf(n - 1, n.sum(), n.sum(1, keepdims=True), n.sum(0))
    is_weak = gaps.cramers_v(counts) < WEAK_CORRELATION
    return is_weak and min(overall, each.min() * n.size) > SIGNIFICANCE


def is_correlated(measured: Measurements) -> bool:
    return bool(measured.alignment.any()) and not is_incidental(measured.counts("train"))


def read_gap(
    mean: float, interval: tuple[float, float], smaller_size: float, tolerance: float = MIN_GAP
) -> str:
    """The verdict from a gap alone. Its smaller subset has that many test examples or subjects."""
    if mean >= tolerance and mean > (mean - interval[0]) * (_WIDER if smaller_size < _FEW else 1):
        return FOUND
    return NONE_FOUND if interval[1] < tolerance else UNSETTLED


def drop_to_test(measured: Measurements) -> str:
    """The headline, if the model does far worse on test data than on validation data; or ""."""
    val, test = (measured.row("accuracy", split) for split in ("val", "test"))
    lost = difference(val, test)
    if not (lost.mean >= _LARGE_DROP and lost.interval[0] > 0):
        return ""
    return (
        f"Accuracy falls from {val.mean:.1%} on validation data to {test.mean:.1%} on test data. "
        "What the model learned does not carry over to the test split."
    )


def _verdict(answer: str, finding: str, *details: str) -> Verdict:
    return Verdict(answer, " ".join([finding, *map(capitalised, filter(None, details))]))


def _correlation(measured: Measurements, suspected: bool) -> str:
    if measured.held_back:
        return ""
    link = "is correlated" if suspected else "is not clearly correlated"
    return f"{attribute(measured.source)} {link} with {label(measured.source)} in training."


def _gap(measured: Measurements) -> str:
    gap = measured.row(GAP)
    if not gap.finite:
        return ""
    return f"The gap between bias-aligned and bias-conflicting groups is {gap.text()}."


def _verdict_on_gap(measured: Measurements) -> str:
    gap = measured.row(GAP)
    if not measured.has_predictions and len(gap.finite) < MIN_SEEDS:
        return UNSETTLED
    if measured.held_back and gap.interval[0] <= -measured.tolerance:  # a reversed alignment
        return UNSETTLED
    smaller_size = float(np.mean([each.smaller_size() for each in measured.subsets]))
    return read_gap(gap.mean, gap.interval, smaller_size, measured.tolerance)


def _obstacles(measured: Measurements, suspected: bool) -> Iterator[str]:
    """Whatever prevents "no shortcut found", each with what to do about it."""
    if measured.memorised:
        yield measured.memorised
    if suspected and measured.uncompared.any():
        yield (
            f"the gap cannot be measured for {_uncompared(measured)}. Add such examples to the "
            "test split."
        )
    seeds = len(measured.row("accuracy").finite)
    if seeds < MIN_SEEDS and not measured.has_predictions:
        yield f"a verdict needs {MIN_SEEDS} seeds that do not diverge, and this run has {seeds}."
    elif suspected and measured.row(GAP).finite:
        yield from _obstacles_of_the_gap(measured)
    if drop_to_test(measured):
        yield (
            "the drop from validation to test accuracy is unexplained. Look for its cause among "
            "the mistakes in the report."
        )


def _obstacles_of_the_gap(measured: Measurements) -> Iterator[str]:
    source, chance = measured.source, 1 / (~measured.untested).sum()
    if not measured.row("class_mean_accuracy").interval[0] > chance + MIN_GAP:
        yield (
            "the model is not clearly better than chance, so its errors say little. Train for "
            "longer, or use a pretrained backbone."
        )
    elif _verdict_on_gap(measured) != NONE_FOUND:
        units = "examples" if source.units is None else "subjects or distinct images"
        seeds = "" if measured.has_predictions else ", or more seeds,"
        yield (
            "the gap is too uncertain to confirm a shortcut or to rule one out. More test "
            f"{units} in the smallest groups{seeds} would settle it."
        )
    elif measured.held_back and measured.test_subjects.mean() / 2 < _MIN_PER_GROUP:
        yield (
            "most groups are too small to tell whether they are bias-aligned. Merge values of "
            f"{attribute(source)}, or add the training rows."
        )
    elif (
        hidden := gaps.hidden_by_the_mean(*measured.class_gaps(), SIGNIFICANCE, measured.tolerance)
    ).any():
        yield (
            f"the small mean gap hides a clear loss in {classes(source, hidden)}. Audit the "
            "classes that the model confuses on their own."
        )


def _uncompared(measured: Measurements) -> str:
    return (
        f"{classes(measured.source, measured.uncompared)}, where bias-aligned or bias-conflicting "
        "test examples are missing"
    )
