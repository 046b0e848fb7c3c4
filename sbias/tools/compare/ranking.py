"""Ranks the methods under one condition, and says in words which one validation data chooses."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from sbias.data.dataset import Dataset, Split
from sbias.methods.needs import Need
from sbias.methods.tuning import groups
from sbias.methods.tuning.trials import Setting
from sbias.reporting.results import Row, difference
from sbias.tools.compare.data_checks import DataProblem
from sbias.tools.compare.entries import Entry
from sbias.tools.compare.plan import Condition

WORST, WEIGHTED = "worst_group_accuracy", "train_weighted_accuracy"
SHARED_HYPERPARAMETERS = {"rate_factor": "learning rate", "added_decay": "weight decay"}
_METRICS = {
    "group_mean_accuracy": "mean accuracy over groups",
    WORST: "worst-group accuracy",
    "accuracy": "overall accuracy",
}
_FAINT_BIAS = 0.05  # training lacks less than this share of bias-conflicting examples
# Validation counts as biased unless it goes this part of the way from training to no bias.
_STILL_BIASED = 0.25


@dataclasses.dataclass(frozen=True)
class Ranking:
    condition: Condition
    metric: str  # the test accuracy that is compared
    ranked: Sequence[Entry]  # those with results; best first, unless there is a problem
    problem: DataProblem | None  # why no method can be called the best
    summary: str
    warnings: Sequence[str]

    @property
    def title(self) -> str:
        return self.condition.title


def rank(
    entries: Sequence[Entry], rule: str, data: Dataset, problem: DataProblem | None
) -> Ranking:
    """`entries` share one condition, and `data` is its first seed's."""
    condition, metric = entries[0].arm.condition, rule if rule in _METRICS else WORST
    measured = [entry for entry in entries if entry.measured]
    warnings = _validation_warnings(measured, data)
    if problem:
        summary = f"On {condition.title}, the comparison is not settled: {problem.reason}"
    else:
        summary = "\n\n".join([_summary(condition.title, measured, metric), *warnings])
        measured.sort(key=lambda entry: -entry.test(metric).mean)
    return Ranking(condition, metric, measured, problem, summary, warnings)


def conflicting_shares(data: Dataset) -> tuple[float, float, float]:
    """The bias-conflicting share of the average class: in training, in validation, and unbiased."""
    trained = groups.group_table(data, data.train)
    is_conflicting = groups.minority_groups(data).reshape(trained.shape)

    def share(examples: Split) -> float:
        table = groups.group_table(data, examples)
        present = table.any(1)
        return float(np.mean((table * is_conflicting).sum(1)[present] / table.sum(1)[present]))

    return (
        share(data.train),
        share(data.val),
        float(np.mean(is_conflicting @ trained.sum(0) / trained.sum())),
    )


def edges(setting: Setting, tried: Sequence[Setting]) -> Mapping[str, str]:
    """The hyperparameters at their "lowest" or "highest" value tried. Nothing lies below 0."""
    found = {}
    for name, value in setting.items():
        values = {each[name] for each in tried if name in each}
        if len(values) > 1 and value != 0 and value in (min(values), max(values)):
            found[name] = "lowest" if value == min(values) else "highest"
    return found


def clearly_ahead(gap: Row) -> bool:
    return len(gap.finite) > 1 and gap.interval[0] > 0


def _summary(title: str, entries: Sequence[Entry], metric: str) -> str:
    """Validation data chooses the method, so that its test accuracy is no maximum of many."""
    candidates = [entry for entry in entries if not entry.arm.method.control_of] or entries
    if not candidates:
        return f"On {title}, no method gave a result."
    best = max(candidates, key=lambda entry: entry.validation.mean)
    others = [entry for entry in entries if entry is not best]
    finding = (
        f"On {title}, validation data chooses {best.title}, whose worst-group test accuracy is "
        f"{best.test(WORST).mean:.1%}"
    )
    if erm := next((entry for entry in others if entry.name == "erm"), None):
        finding += f", against {erm.test(WORST).mean:.1%} for standard training (ERM)"
    accuracies = [f"{best.test(m).text()} {_METRICS[m]}" for m in dict.fromkeys((metric, WORST))]
    details = (
        f"{best.title} reaches {', '.join(accuracies)} and {best.test(WEIGHTED).text()} with "
        "groups weighted as in training."
    )
    paragraphs = [f"{finding}.", *_lead(best, others, metric)], [details, *_grid_advice(best)]
    return "\n\n".join(map(" ".join, paragraphs))


def _lead(best: Entry, others: Sequence[Entry], metric: str) -> list[str]:
    gaps = {other.title: difference(best.test(metric), other.test(metric)) for other in others}
    better = [name for name, gap in gaps.items() if len(gap.finite) > 1 and gap.interval[1] < 0]
    close = [name for name, gap in gaps.items() if not clearly_ahead(gap) and name not in better]
    start, sentences = f"In {_METRICS[metric]} on test data, {best.title} is", []
    if better:
        sentences.append(f"{start} clearly behind {', '.join(better)}.")
    if close:
        sentences.append(f"{'It is' if better else start} not clearly ahead of {', '.join(close)}.")
    if others and not sentences:
        sentences.append(f"{start} clearly ahead of every other method.")
    return sentences


def _grid_advice(best: Entry) -> list[str]:
    at_edge = [
        f"the {side} {SHARED_HYPERPARAMETERS.get(name, name)}"
        for run in best.winners
        for name, side in edges(best.setting(run), best.arm.trials).items()
    ]
    usual = [each for each in dict.fromkeys(at_edge) if at_edge.count(each) > len(best.winners) / 2]
    if not usual:
        return []
    return [f"Most seeds chose {' and '.join(usual)} tried, so a wider grid may do better."]


def _validation_warnings(entries: Sequence[Entry], data: Dataset) -> list[str]:
    trained, validated, unbiased = conflicting_shares(data)
    lacking = unbiased - trained
    if lacking < _FAINT_BIAS or validated - trained > _STILL_BIASED * lacking:
        return []
    examples = groups.conflicting(data, data.val).sum()
    text = (
        f"The validation set is about as biased as training: {validated:.1%} of the average class "
        f"is bias-conflicting ({examples:,} examples in all), against {trained:.1%} in training."
    )
    if relying := [e.title for e in entries if Need.VALIDATION_LABELS in e.arm.method.needs]:
        text += f" This handicaps the methods that need unbiased data: {', '.join(relying)}."
    return [text]
