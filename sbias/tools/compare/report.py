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
from sbias.tools.compare.claims import KNOBS, WEIGHTED, WORST, Judgement, edges
from sbias.tools.compare.entries import Entry
from sbias.tools.compare.tuning import Tuning
from sbias.training.jobs import Outcome
from sbias.training.optimizer import Optimizer


def rules_note(tuning: Tuning, epochs: int, steps: Sequence[int]) -> str:
    return (
        f"Every method gets {tuning.trials} trials a seed, or its whole grid if that is smaller, "
        f"each of {epochs} epochs of {' or '.join(map(str, sorted(set(steps))))} steps. Each seed "
        f"chooses its setting, epoch and head by {tuning.chooser.title} on its own validation "
        "data. A method that trains on validation examples is tuned with half of them, and scored "
        "on the other half. Test data chooses nothing."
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


def ranking(judgement: Judgement, entries: Sequence[Entry]) -> Table:
    metric, ranked = judgement.metric, judgement.ranked
    metrics = list(dict.fromkeys((metric, WORST, WEIGHTED)))
    plain = next((entry for entry in ranked if entry.name == "erm"), None)
    body = []
    for entry in [*ranked, *(entry for entry in entries if not entry.measured)]:
        found = ["–"] * (len(metrics) + 2)
        if entry.measured:
            validation = f"{entry.validation.number(entry.validation.mean)}%"
            found[:-1] = [*(entry.test(each).text() for each in metrics), validation]
        if entry.measured and plain and entry is not plain:
            found[-1] = difference(entry.test(metric), plain.test(metric)).text()
        body.append([entry.title, entry.arm.labels["train"], entry.arm.labels["select"], *found])
    reasons = collections.defaultdict(list)
    for entry in entries:
        reasons[entry.reason].append(entry.title)
    remarks = [f"Not settled. {judgement.unsettled}"] if judgement.unsettled else []
    remarks += [f"Cannot work: {', '.join(who)}. {why}" for why, who in reasons.items() if why]
    averages = [accuracy.AVERAGES[each] for each in metrics]
    order = "not ranked" if judgement.unsettled else "best first"
    return Table(
        f"{judgement.title}: test accuracy, {order}",
        ["Method", "Labels to train", "Labels to select", *averages, "Validation", "Gain over ERM"],
        body,
        " ".join([f"The gain is in “{averages[0]}”.", *remarks, *judgement.warnings]),
    )


def settings(judgement: Judgement, optimizer: Optimizer) -> Table:
    body = []
    for entry in judgement.ranked:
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
                    ", ".join(f"{side} {KNOBS.get(k, k)}" for k, side in at_edge.items()) or "–",
                    ", ".join(str(run.seed) for run in runs),
                    ", ".join(str(run.record.chosen_round) for run in runs),
                ]
            )
    return Table(
        f"{judgement.title}: winning settings",
        ["Method", "Setting", "At the edge", "Seeds", "Epochs"],
        body,
        "A winner at the edge of the values tried may have a better one beyond it.",
    )


def needs(entries: Sequence[Entry]) -> Table:
    methods = {entry.title: entry.arm.method for entry in entries}
    body = [
        [title, ", ".join(need.value for need in method.needs) or "nothing more"]
        for title, method in methods.items()
    ]
    return Table("What each method needs, beside class labels", ["Method", "Needs"], body)


def sections(
    judgements: Sequence[Judgement], curves_of: Callable[[Outcome], Curves], chance: float
) -> list[Section]:
    ranked = {each.title: each.ranked for each in judgements if each.ranked}
    if not ranked:
        return []
    metrics = dict.fromkeys((judgements[0].metric, WORST, WEIGHTED))
    panels = {
        title: {e.title: {accuracy.AVERAGES[m]: e.test(m) for m in metrics} for e in each}
        for title, each in ranked.items()
    }
    caption = [
        "Test accuracy of each seed's winning trial, with 95% intervals over seeds and test "
        "examples. Methods that cannot work on the data are left out.",
        *(f"{each.title} is not settled, and not ranked." for each in judgements if each.unsettled),
    ]
    plot = figures.interval_plot(panels, "test accuracy", {"chance": chance})
    compared = Picture("ranking", "The methods compared", " ".join(caption), plot, main=True)
    curves: dict[str, dict[str, figures.Curve]] = collections.defaultdict(dict)
    for title, each in ranked.items():
        for entry in each:
            curves[entry.title][title] = views.seed_curve(curves_of, entry.winners, "val")
    learning = Picture(
        "curves",
        "Validation accuracy of the winning trials",
        "A curve that still rises at the end calls for more epochs.",
        figures.curve_panels(
            curves, "epoch", "accuracy", min(4, math.ceil(len(curves) ** 0.5)), chance=chance
        ),
    )
    tables = [_averages(title, each) for title, each in ranked.items()]
    return [
        Section("Ranking", "", [compared]),
        Section("Every average", "With setting, epoch and head chosen on validation data.", tables),
        Section("Training", "", [learning]),
    ]


def _setting_text(setting: Setting, optimizer: Optimizer) -> str:
    shown = [(name, value) for name, value in setting.items() if name not in KNOBS]
    if "rate_factor" in setting:
        shown.append(("learning_rate", optimizer.learning_rate * setting["rate_factor"]))
    if "added_decay" in setting:
        shown.append(("weight_decay", optimizer.weight_decay + setting["added_decay"]))
    return ", ".join(f"{name}={value:g}" for name, value in shown)


def _averages(title: str, ranked: Sequence[Entry]) -> Table:
    rows = [row for entry in ranked for row in entry.rows]
    table = views.averages_table(rows, {entry.title: entry.arm.cell for entry in ranked}, "val")
    return Table(title, ["Method", *table.header[1:]], table.body, table.caption)
