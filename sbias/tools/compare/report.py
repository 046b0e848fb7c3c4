"""The tables that the comparison prints, and its pictures."""

import collections
import math
from collections.abc import Callable, Sequence

from sbias.core import accuracy, views
from sbias.core.findings import Curves
from sbias.methods.needs import Need
from sbias.methods.tuning.trials import Setting
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import difference
from sbias.reporting.tables import Table
from sbias.tools.compare.entries import Entry
from sbias.tools.compare.ranking import SHARED_HYPERPARAMETERS, WEIGHTED, WORST, Ranking, edges
from sbias.tools.compare.tuning import Tuning
from sbias.tools.wording import capitalised
from sbias.training.jobs import Outcome
from sbias.training.optimizer import Optimizer


def rules_note(tuning: Tuning, epochs: int, steps: Sequence[int]) -> str:
    return (
        f"Every method gets {tuning.trials} trials per seed, or its whole grid if that is smaller. "
        f"A trial has {epochs} epochs of {' or '.join(map(str, sorted(set(steps))))} steps. Each "
        f"seed chooses its hyperparameters, epoch and head by {tuning.chooser.title} on its own "
        "validation data. A method that trains on validation examples trains on half of them, and "
        "is selected on the other half. Test data plays no part in any choice."
    )


def unlabelled_notes(entries: Sequence[Entry]) -> list[str]:
    """Such images are no part of the budget that all methods share, so a ranking must say so."""
    notes = (
        f"On {entry.arm.condition.source.title}, {entry.title} is also given {spare.size:,} "
        "unbiased images, without their labels."
        for entry in entries
        if entry.measured and Need.UNLABELLED in entry.arm.method.needs
        if (spare := entry.arm.condition.spare(0)) is not None
    )
    return list(dict.fromkeys(notes))


def ranking_table(ranking: Ranking, entries: Sequence[Entry]) -> Table:
    metric, ranked = ranking.metric, ranking.ranked
    metrics = list(dict.fromkeys((metric, WORST, WEIGHTED)))
    erm = next((entry for entry in ranked if entry.name == "erm"), None)
    body = []
    for entry in [*ranked, *(entry for entry in entries if not entry.measured)]:
        scores, gain = ["–"] * (len(metrics) + 1), "–"
        if entry.measured:
            validation = f"{entry.validation.number(entry.validation.mean)}%"
            scores = [*(entry.test(each).text() for each in metrics), validation]
        if entry.measured and erm and entry is not erm:
            gain = difference(entry.test(metric), erm.test(metric)).text()
        line = [entry.title, entry.arm.labels["train"], entry.arm.labels["select"], *scores]
        body.append([*line, gain] if erm else line)
    reasons = collections.defaultdict(list)
    for entry in entries:
        reasons[entry.reason].append(entry.title)
    remarks = [f"Not settled. {capitalised(ranking.problem.reason)}"] if ranking.problem else []
    remarks += [
        f"Cannot run on this data: {', '.join(who)}. {why}" for why, who in reasons.items() if why
    ]
    averages = [accuracy.AVERAGES[each] for each in metrics]
    header = ["Method", "Labels to train", "Labels to select", *averages, "Validation"]
    if erm:
        header.append("Gain over ERM")
        remarks.insert(0, f"ERM is standard training. The gain is in the column “{averages[0]}”.")
    order = "not ranked" if ranking.problem else "best first"
    caption = " ".join([*remarks, *ranking.warnings])
    return Table(f"{ranking.title}: test accuracy, {order}", header, body, caption)


def hyperparameters_table(ranking: Ranking, optimizer: Optimizer) -> Table:
    body = []
    for entry in ranking.ranked:
        by_trial = collections.defaultdict(list)
        for run in entry.winners:
            by_trial[run.cell["trial"]].append(run)
        for runs in sorted(by_trial.values(), key=len, reverse=True):
            setting = entry.setting(runs[0])
            at_edge = edges(setting, entry.arm.trials)
            body.append(
                [
                    entry.title,
                    _setting_text(setting, optimizer),
                    ", ".join(
                        f"{side} {SHARED_HYPERPARAMETERS.get(k, k)}" for k, side in at_edge.items()
                    )
                    or "–",
                    ", ".join(str(run.seed) for run in runs),
                    ", ".join(str(run.record.chosen_round) for run in runs),
                ]
            )
    return Table(
        f"{ranking.title}: chosen hyperparameters",
        ["Method", "Hyperparameters", "At the grid's edge", "Seeds", "Chosen epochs"],
        body,
        "If the lowest or highest value tried was chosen, a wider grid may do better.",
    )


def needs_table(entries: Sequence[Entry]) -> Table:
    methods = {entry.title: entry.arm.method for entry in entries}
    body = [
        [title, ", ".join(need.value for need in method.needs) or "nothing more"]
        for title, method in methods.items()
    ]
    return Table("What each method needs, beside class labels", ["Method", "Needs"], body)


def sections(
    rankings: Sequence[Ranking], curves_of: Callable[[Outcome], Curves], chance: float
) -> list[Section]:
    ranked = {each.title: each.ranked for each in rankings if each.ranked}
    if not ranked:
        return []
    metrics = dict.fromkeys((rankings[0].metric, WORST, WEIGHTED))
    panels = {
        title: {e.title: {accuracy.AVERAGES[m]: e.test(m) for m in metrics} for e in each}
        for title, each in ranked.items()
    }
    caption = [
        "Test accuracy of each seed's chosen trial, with 95% intervals over seeds and test "
        "examples. Methods that cannot run on the data are left out.",
        *(f"{each.title} is not settled, and not ranked." for each in rankings if each.problem),
    ]
    plot = figures.interval_plot(panels, "test accuracy", {"chance": chance})
    compared = Picture(
        "ranking", "Test accuracy of each method", " ".join(caption), plot, main=True
    )
    curves: dict[str, dict[str, figures.Curve]] = collections.defaultdict(dict)
    for title, each in ranked.items():
        for entry in each:
            curves[entry.title][title] = views.seed_curve(curves_of, entry.winners, "val")
    learning = Picture(
        "curves",
        "Validation accuracy of the chosen trials",
        "A curve that still rises at the end calls for more epochs.",
        figures.curve_panels(
            curves, "epoch", "accuracy", min(4, math.ceil(len(curves) ** 0.5)), chance=chance
        ),
    )
    tables = [_averages(title, each) for title, each in ranked.items()]
    return [
        Section("Ranking", "", [compared]),
        Section("Other averages", "Of the checkpoints chosen on validation data.", tables),
        Section("Training", "", [learning]),
    ]


def _setting_text(setting: Setting, optimizer: Optimizer) -> str:
    shown = [(name, value) for name, value in setting.items() if name not in SHARED_HYPERPARAMETERS]
    if "rate_factor" in setting:
        shown.append(("learning_rate", optimizer.learning_rate * setting["rate_factor"]))
    if "added_decay" in setting:
        shown.append(("weight_decay", optimizer.weight_decay + setting["added_decay"]))
    return ", ".join(f"{name}={value:g}" for name, value in shown)


def _averages(title: str, ranked: Sequence[Entry]) -> Table:
    rows = [row for entry in ranked for row in entry.rows]
    table = views.averages_table(rows, {entry.title: entry.arm.cell for entry in ranked}, "val")
    return Table(title, ["Method", *table.header[1:]], table.body, table.caption)
