"""The audit's claim, and the rule that answers it. docs/studies/audit.md gives the reasons."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from sbias.core.findings import OUR_CONTROL
from sbias.data.source import Source
from sbias.reporting import verdicts
from sbias.reporting.hypotheses import Above, Hypothesis, Within, judge, settling
from sbias.reporting.results import OURS, Claim, Results, Row, difference, select
from sbias.reporting.rows import NO_SEED
from sbias.tools.audit.evidence import GAP, Evidence
from sbias.tools.audit.words import attribute, classes, label, sentence
from sbias.tools.gaps import (
    FOUND,
    NONE_FOUND,
    UNSETTLED,
    chi_squared,
    cramers_v,
    hidden_by_the_mean,
    shortcut_claim,
)

TWIN = "unbiased"  # the arm of the control
_RULE = (
    "The gap is test accuracy on the groups that the training correlation favours, minus that on "
    "the groups it opposes, averaged over classes, at the last epoch. Its 95% interval covers both "
    "the seeds and the size of the test groups. A shortcut is found if the gap is at least 5 "
    "points and its interval is above 0 (the 99% one, with under 10 examples on a side). None is "
    "found if training holds no correlation, or if the interval is below 5 points, the model beats "
    "chance by 5 points, and every class that the correlation touches was tested on both sides. "
    "Anything else is not settled; so is a run with fewer than 5 seeds, and an all-clear from "
    "splits that disagree."
)
_GIVEN_RULE = (
    "The gap is accuracy on favoured groups minus that on opposed ones, averaged over classes. "
    "Roles come from a correlation in the training rows, or else from the answers on half of the "
    "test rows, and the other half then measures the gap. Its 95% interval covers the size of the "
    "groups. A shortcut is found if the gap is at least 5 points and its interval is above 0 (the "
    "99% one, with under 10 examples on a side). None is found if the interval is below 5 points "
    "(and above -5, where the answers gave the roles), the model beats chance by 5 points, and "
    "every class was tested on both sides, on held-out rows. Anything else is not "
    "settled."
)
_MARGIN = 0.05
_LEAST_TO_SUGGEST = 10  # examples per group; roles from fewer are too noisy to clear a model
_LARGE_FALL = 0.1  # from validation to test
# With fewer test examples or subjects on a side, the normal interval is too short: widen it to 99%.
_FEW, _WIDER = 10, 2.576 / 1.96
# Examples per group below which χ² misleads: cutting splits from tiny groups inflates it.
_SPARSE = 5
_WEAK, _SIGNIFICANCE = 0.2, 0.05  # of Cramér's V, and of each test


class Answer(NamedTuple):
    words: str
    reason: str


def is_incidental(counts: np.ndarray) -> bool:
    """Whether the correlation is weak, and no more than a sample of unbiased data often shows.

    One test of a large table misses a single crowded group, so each also has Fisher's exact test.
    """
    statistic, rows, columns = chi_squared(counts)
    overall = special.chdtrc((rows - 1) * (columns - 1), statistic)
    if counts.sum() < _SPARSE * rows * columns:
        overall = 1.0
    n = counts.round().astype(int)
    each = stats.hypergeom.sf(n - 1, n.sum(), n.sum(1, keepdims=True), n.sum(0))
    return cramers_v(counts) < _WEAK and min(overall, each.min() * n.size) > _SIGNIFICANCE


def is_correlated(evidence: Evidence) -> bool:
    return bool(evidence.signs.any()) and not is_incidental(evidence.counts("train"))


def question(source: Source) -> str:
    model = "a model trained on this data" if source.predictions is None else "your model"
    return f"Does {model} rely on {attribute(source)} to tell {label(source)}?"


def claim(evidence: Evidence) -> Claim:
    source, (words, reason) = evidence.source, answer(evidence)
    model, rule = ("your model", _GIVEN_RULE) if evidence.is_given else ("plain training", _RULE)
    statement = f"On {source.title}, does {model} use {attribute(source)} as a shortcut?"
    return shortcut_claim(statement, words, reason, rule)


def with_controls(answered: Claim, rows: Sequence[Row]) -> list[Claim]:
    """The answer as the study's one primary claim, then those on the twin, if it was trained."""
    gap, *twins = select(rows, GAP)
    primary = dataclasses.replace(
        answered,
        origin=OURS,
        primary=True,
        smallest_effect=gap.amount(_MARGIN),
        figure=gap.brief() if gap.finite else "",
        control="".join(f"unbiased twin {twin.amount(twin.mean)}" for twin in twins),
    )
    clear = Above(gap, by=_MARGIN)
    is_open = answered.verdict == clear.verdict() == verdicts.INCONCLUSIVE
    if is_open and gap.finite and gap.seeds != (NO_SEED,):
        needed, remark = settling(clear)
        primary = dataclasses.replace(primary, seeds_needed=needed, remark=remark)
    return [primary, *judge(each for twin in twins for each in _controls(gap, twin))]


def judge_again(stored: Results) -> list[Claim]:
    """The answer needs the counts of each group, and stands."""
    return with_controls(stored.claims[0], stored.rows)


def _controls(gap: Row, twin: Row) -> list[Hypothesis]:
    obstacle = "" if gap.finite else "There is no gap to compare."
    return [
        Hypothesis(
            "twin_has_no_gap",
            "Trained without the bias, the model shows no gap between the same groups.",
            OUR_CONTROL,
            "With the roles of the biased data, the twin's interval is below 5 points.",
            Within(twin, high=_MARGIN),
            obstacle=obstacle,
        ),
        Hypothesis(
            "bias_widens_gap",
            "The training correlation widens the gap.",
            OUR_CONTROL,
            "The paired interval of the gap minus the twin's is above 0.",
            Above(difference(gap, twin)),
            obstacle=obstacle,
        ),
    ]


def fall(evidence: Evidence) -> str:
    """The headline, if the model does far worse on test data than on validation data."""
    val, test = (evidence.row("accuracy", split) for split in ("val", "test"))
    lost = difference(val, test)
    if not (lost.mean >= _LARGE_FALL and lost.interval[0] > 0):
        return ""
    return (
        f"Accuracy falls from {val.mean:.1%} on validation data to {test.mean:.1%} on test data. "
        "What the model learned does not carry over to the test split."
    )


def answer(evidence: Evidence) -> Answer:
    source, counts = evidence.source, evidence.counts("test" if evidence.held_back else "train")
    if counts.shape[1] < 2:
        return Answer(
            UNSETTLED,
            "The data has no attribute, so there is no suspect to test. Look for one in the "
            "mistakes, then label it, or plant a bias.",
        )
    if (counts.sum(0) == 1).sum() > counts.sum() / 2:
        return Answer(
            UNSETTLED,
            f"Most examples share their value of {attribute(source)} with no other, so "
            "groups say nothing. Merge its values, or cut them into ranges.",
        )
    suspected = evidence.held_back is not None or is_correlated(evidence)
    facts = list(_facts(evidence, suspected))
    if _gap_says(evidence) == FOUND:
        if evidence.held_back:
            facts.append(f"The model does worse where {attribute(source)} points to another class.")
        else:
            facts.append("The model does worse on the combinations that were rare in training.")
        if evidence.uncompared.any():
            facts.append(f"The gap leaves out {_uncompared(evidence)}.")
        return Answer(FOUND, " ".join(facts))
    if doubts := list(_doubts(evidence, suspected)):
        return Answer(UNSETTLED, " ".join(facts + doubts))
    clear = "The model loses under 5 points on the opposed groups."
    facts.append(clear if suspected else "So there is no shortcut to learn from it.")
    return Answer(NONE_FOUND, " ".join(facts))


def _facts(evidence: Evidence, suspected: bool) -> Iterator[str]:
    source, gap = evidence.source, evidence.row(GAP)
    if not evidence.held_back:
        link = "goes with" if suspected else "says next to nothing about"
        yield sentence(f"{attribute(source)} {link} {label(source)} in training.")
    if gap.finite:
        yield f"The gap between favoured and opposed groups is {gap.text()}."


def read_gap(mean: float, interval: tuple[float, float], fewest: float) -> str:
    """What a gap says by itself, with `fewest` test examples or subjects on its smaller side."""
    if mean >= _MARGIN and mean > (mean - interval[0]) * (_WIDER if fewest < _FEW else 1):
        return FOUND
    return NONE_FOUND if interval[1] < _MARGIN else UNSETTLED


def _gap_says(evidence: Evidence) -> str:
    gap = evidence.row(GAP)
    if not evidence.is_given and len(gap.finite) < verdicts.MIN_SEEDS:
        return UNSETTLED
    if evidence.held_back and gap.interval[0] <= -_MARGIN:  # the roles may be the wrong way round
        return UNSETTLED
    fewest = float(np.mean([sides.fewest() for sides in evidence.sides]))
    return read_gap(gap.mean, gap.interval, fewest)


def _doubts(evidence: Evidence, suspected: bool) -> Iterator[str]:
    """Whatever stands in the way of "no shortcut found", each with its cure."""
    if evidence.scored == "train":
        yield "Only training rows have answers, which a model can memorise. Add held-out ones."
    if suspected and evidence.uncompared.any():
        yield f"Nothing is known of {_uncompared(evidence)}. Add such examples to the test split."
    seeds, needed = len(evidence.row("accuracy").finite), verdicts.MIN_SEEDS
    if seeds < needed and not evidence.is_given:
        yield f"An answer needs {needed} seeds that do not diverge, and this run has {seeds}."
    elif suspected and evidence.row(GAP).finite:
        yield from _doubts_of_the_gap(evidence)
    if fall(evidence):
        yield "The fall from validation to test is unexplained. Look for its cause in the mistakes."


def _doubts_of_the_gap(evidence: Evidence) -> Iterator[str]:
    chance = 1 / (~evidence.untested).sum()
    if not evidence.row("class_mean_accuracy").interval[0] > chance + _MARGIN:
        yield (
            "The model is not clearly better than guessing, so its mistakes say little. Train for "
            "longer, or use a pretrained backbone."
        )
    elif _gap_says(evidence) != NONE_FOUND:
        units = "examples" if evidence.source.units is None else "subjects or distinct images"
        seeds = "" if evidence.is_given else ", or more seeds,"
        yield (
            f"That is too little to tell a shortcut from none. More test {units} in the smallest "
            f"groups{seeds} would settle it."
        )
    elif evidence.held_back and evidence.test_subjects.mean() / 2 < _LEAST_TO_SUGGEST:
        yield (
            "Most groups are too small to show which class they favour. Merge values of "
            f"{attribute(evidence.source)}, or add the training rows."
        )
    elif (hidden := hidden_by_the_mean(*evidence.class_gaps(), _SIGNIFICANCE)).any():
        yield (
            f"That mean hides a clear loss in {classes(evidence.source, hidden)}. Audit the "
            "classes that the model confuses on their own."
        )


def _uncompared(evidence: Evidence) -> str:
    return (
        f"{classes(evidence.source, evidence.uncompared)}, for want of test examples in both a "
        "favoured and an opposed group"
    )
