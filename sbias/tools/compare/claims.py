"""What a comparison may conclude under one condition, and what its data cannot support."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core.findings import ESCAPE, OUR_CONTROL, titles_of
from sbias.data.dataset import Dataset, Split
from sbias.data.source import OWN, Source
from sbias.methods.needs import Method, Need
from sbias.methods.registry import METHODS
from sbias.methods.tunable import Tunable
from sbias.methods.tuning import groups
from sbias.methods.tuning.trials import Setting
from sbias.reporting import verdicts
from sbias.reporting.hypotheses import Above, Hypothesis, all_of
from sbias.reporting.hypotheses import judge as judge_together
from sbias.reporting.results import Claim, Results, Row, difference, select
from sbias.reporting.rows import describe
from sbias.tools.compare.doubts import Doubt, opposed
from sbias.tools.compare.entries import SELECTION, Entry
from sbias.training.jobs import Cell, cell_name

WORST, WEIGHTED = "worst_group_accuracy", "train_weighted_accuracy"
METRICS = {
    "group_mean_accuracy": "mean accuracy over groups",
    WORST: "worst-group accuracy",
    "accuracy": "plain accuracy",
}
KNOBS = {"rate_factor": "learning rate", "added_decay": "weight decay"}
_PLAIN = ("erm", "class_balanced")  # the first of these in a run is what a cure must beat
_FAINT_BIAS = 0.05  # training lacks less than this share of conflicting examples
# Validation counts as biased unless it goes this part of the way from training to no bias.
_STILL_BIASED = 0.25


@dataclasses.dataclass(frozen=True)
class Judgement:
    title: str
    metric: str  # of test accuracy: the one that is compared
    ranked: Sequence[Entry]  # those with figures; best first, unless nothing is settled
    unsettled: str  # why no method can be called better, if so
    summary: str
    warnings: Sequence[str]
    claims: Sequence[Claim] = ()  # only the one that says why nothing is settled


def judge(entries: Sequence[Entry], rule: str, data: Dataset, doubt: Doubt | None) -> Judgement:
    """`entries` share one condition, and `data` is its first seed's."""
    condition, metric = entries[0].arm.condition, rule if rule in METRICS else WORST
    title, ranked = condition.title, [entry for entry in entries if entry.measured]
    prefix = cell_name(condition.cell)
    warnings = _validation_warnings(ranked, data, condition.source)
    if doubt:
        why = doubt.reason
        claim = Claim(
            f"{prefix}/best",
            f"On {title}, one method escapes the shortcut best.",
            "",
            why,
            doubt.rule,
            verdicts.INCONCLUSIVE,
            "not settled",
        )
        return Judgement(
            title, metric, ranked, why, f"{title}: not settled. {why}", warnings, [claim]
        )
    summary = " ".join([_headline(title, ranked, metric), *warnings])
    ranked.sort(key=lambda entry: -entry.test(metric).mean)
    return Judgement(title, metric, ranked, "", summary, warnings)


def conflicting_shares(data: Dataset) -> tuple[float, float, float]:
    """The mean share of a class that conflicts with the bias: in training, in validation, and if
    there were no bias."""
    trained = groups.group_table(data, data.train)
    against = groups.minority_groups(data).reshape(trained.shape)

    def share(examples: Split) -> float:
        table = groups.group_table(data, examples)
        present = table.any(1)
        return float(np.mean((table * against).sum(1)[present] / table.sum(1)[present]))

    return (
        share(data.train),
        share(data.val),
        float(np.mean(against @ trained.sum(0) / trained.sum())),
    )


def edges(setting: Setting, tried: Sequence[Setting]) -> Mapping[str, str]:
    """The knobs whose value is the "lowest" or "highest" of several. Nothing lies below 0."""
    found = {}
    for knob, value in setting.items():
        values = {each[knob] for each in tried if knob in each}
        if len(values) > 1 and value != 0 and value in (min(values), max(values)):
            found[knob] = "lowest" if value == min(values) else "highest"
    return found


def clearly_ahead(gap: Row) -> bool:
    return len(gap.finite) > 1 and gap.interval[0] > 0


def _headline(title: str, ranked: Sequence[Entry], metric: str) -> str:
    """The method is chosen as its settings are, so that its test figure is no maximum of many."""
    candidates = [entry for entry in ranked if not entry.arm.method.control_of] or ranked
    if not candidates:
        return f"{title}: no method gave a result."
    best = max(candidates, key=lambda entry: entry.validation.mean)
    figures = [f"{best.test(m).text()} {METRICS[m]}" for m in dict.fromkeys((metric, WORST))]
    text = (
        f"{title}: validation data chooses {best.title}, which tests at {', '.join(figures)} and "
        f"{best.test(WEIGHTED).text()} weighted by training shares."
    )
    others = [entry for entry in ranked if entry is not best]
    gaps = {other.title: difference(best.test(metric), other.test(metric)) for other in others}
    better = [name for name, gap in gaps.items() if len(gap.finite) > 1 and gap.interval[1] < 0]
    close = [name for name, gap in gaps.items() if not clearly_ahead(gap) and name not in better]
    if better:
        text += f" On test data it is clearly behind {', '.join(better)}."
    if close:
        text += f" It is not clearly ahead of {', '.join(close)}."
    if others and not (better or close):
        text += " It is clearly ahead of every other method."
    at_edge = [
        f"the {side} {KNOBS.get(knob, knob)}"
        for run in best.winners
        for knob, side in edges(best.setting(run), best.arm.trials).items()
    ]
    if usual := [e for e in dict.fromkeys(at_edge) if at_edge.count(e) > len(best.winners) / 2]:
        text += f" Most of its seeds chose {' and '.join(usual)} tried: a wider grid may do better."
    return text


def _validation_warnings(ranked: Sequence[Entry], data: Dataset, source: Source) -> list[str]:
    trained, validated, unbiased = conflicting_shares(data)
    lacking = unbiased - trained
    if lacking < _FAINT_BIAS or validated - trained > _STILL_BIASED * lacking:
        return []
    examples = groups.conflicting(data, data.val).sum()
    text = (
        f"The validation set is about as biased as training: {opposed(source)} in {validated:.1%} "
        f"of a class there (n = {examples:,} in all), and in {trained:.1%} in training."
    )
    if relying := [e.title for e in ranked if Need.VALIDATION_LABELS in e.arm.method.needs]:
        text += f" This handicaps the methods that need unbiased data: {', '.join(relying)}."
    return [text]


def claims(
    rows: Sequence[Row], methods: Mapping[str, Method], open_ones: Sequence[Claim]
) -> list[Claim]:
    """`open_ones` are the claims of the conditions that are not settled, which get no others."""
    conditions: dict[str, dict[str, Row]] = {}
    for row in select(rows, WORST, "test", "val"):
        if row.finite and f"{_prefix(row)}/best" not in (claim.id for claim in open_ones):
            conditions.setdefault(_prefix(row), {})[row.cell["arm"]] = row
    hypotheses = [
        _beats_control(worst[method.control_of], worst[name], methods, len(conditions) > 1)
        for worst in conditions.values()
        for name, method in methods.items()
        if name in worst and method.control_of in worst
    ]
    pairs = [pair for worst in conditions.values() if (pair := _cure(rows, worst, methods))]
    if pairs:
        hypotheses.append(_beats_plain(pairs, methods))
    return [*open_ones, *judge_together(hypotheses)]


def judge_again(stored: Results) -> list[Claim]:
    """A method of the user's own is known by its name only."""
    names = (row.cell["arm"] for row in stored.rows)
    methods = {name: METHODS.get(name) or Method(name, Tunable) for name in names}
    return claims(stored.rows, methods, [claim for claim in stored.claims if claim.answer])


def _condition(row: Row) -> Cell:
    return {key: value for key, value in row.cell.items() if key != "arm"}


def _prefix(row: Row) -> str:
    return cell_name(_condition(row))


def _title(row: Row, methods: Mapping[str, Method]) -> str:
    return methods[row.cell["arm"]].title or row.cell["arm"]


def _cure_title(row: Row, methods: Mapping[str, Method]) -> str:
    has_more = Need.UNLABELLED in methods[row.cell["arm"]].needs
    return _title(row, methods) + (f" with {Need.UNLABELLED.value}" if has_more else "")


def _beats_control(
    method: Row, control: Row, methods: Mapping[str, Method], of_several: bool
) -> Hypothesis:
    where = f" ({describe(_condition(method))})" if of_several else ""
    return Hypothesis(
        f"{_prefix(method)}/{method.cell['arm']}_beats_{control.cell['arm']}",
        f"“{_title(method, methods)}” beats its control, “{_title(control, methods)}”{where}.",
        OUR_CONTROL,
        "The paired interval of the gain in worst-group test accuracy is above 0.",
        Above(difference(method, control)),
    )


def _cure(
    rows: Sequence[Row], worst: Mapping[str, Row], methods: Mapping[str, Method]
) -> tuple[Row, Row] | None:
    """The worst groups of the cure that validation data chooses, and of plain training."""

    def validation(row: Row) -> float:
        # The first release stored no figure of the rule's own.
        own = select(rows, SELECTION, "val", "val", **row.cell)
        return (own or select(rows, "accuracy", "val", "val", **row.cell))[0].mean

    plain = next((name for name in _PLAIN if name in worst), "")
    cures = [row for name, row in worst.items() if name != plain and not methods[name].control_of]
    return (max(cures, key=validation), worst[plain]) if plain and cures else None


def _beats_plain(pairs: Sequence[tuple[Row, Row]], methods: Mapping[str, Method]) -> Hypothesis:
    """One claim for all conditions, whose figure is the smallest gain."""
    gains = [
        Above(difference(cure, plain), by=ESCAPE, name=f"{describe(cure.cell)}:")
        for cure, plain in pairs
    ]
    least = int(np.argmin([gain.row.mean for gain in gains]))
    plain = pairs[least][1]
    chosen = " or ".join(dict.fromkeys(_cure_title(cure, methods) for cure, _ in pairs))
    where = f" in all {len(pairs)} conditions" if len(pairs) > 1 else ""
    if len(pairs) == 1 and "correlation" in plain.cell and plain.cell["dataset"] != OWN:
        (title,) = titles_of([plain]).values()
        where = f" on {title} at correlation {plain.cell['correlation']:g}"
    return Hypothesis(
        "cure_beats_plain",
        f"Validation's best cure, {chosen}, lifts the worst group{where}.",
        "not measured (our comparison)",
        "For the cure with the best mean validation figure, the paired interval of the gain in "
        "worst-group test accuracy over plain training is above 0.",
        all_of(*gains),
        primary=True,
        control=f"{_title(plain, methods)} {plain.amount(plain.mean)}",
        figure=gains[least].row,
    )
