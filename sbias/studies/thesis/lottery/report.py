"""The report on lottery tickets."""

import functools

from sbias.core.builders import Column, Labelled, Query, View, by, cross, summary
from sbias.core.findings import Findings
from sbias.core.task import BIAS_ARMS
from sbias.core.views import CHECKPOINTS
from sbias.reporting.page import Section
from sbias.reporting.results import difference, find
from sbias.reporting.tables import Table
from sbias.studies.thesis import tickets
from sbias.studies.thesis.lottery import open_questions
from sbias.studies.thesis.lottery.claims import SHORT_NAMES, Peaks
from sbias.studies.thesis.tickets import PruningStudy

PRUNED_ARMS = ("ticket", "random_mask", "fresh_weights", "biased_ticket")
_TICKET, _UNTRAINED = {"arm": "ticket"}, {"arm": "untrained", "selection": "last"}
_LABELS = "The ticket s/p was pruned s times, each time by the share p of its weights."


def findings(study: PruningStudy, depths: Labelled, view: View) -> Findings:
    """`depths` gives the level and the factor of each ticket's label."""
    task, datasets = study.task, by("dataset", study.task.titles)
    peaks, lines = Peaks(view.rows, depths, task.training.epochs), cross(datasets, depths)
    accuracy, trained = task.words.test_accuracy, view.distinct("arm")
    arms = by("arm", [arm for arm in ("dense", *PRUNED_ARMS) if arm in trained])
    of_tickets = {label: {**depth, **_TICKET} for label, depth in depths.items()}
    curves = functools.partial(view.curves, axes=("Epoch on biased data", accuracy), log_x=True)
    by_ticket = curves(
        "tickets",
        "Test accuracy of tickets during biased training (Figure 4-1)",
        _LABELS,
        panels=datasets,
        lines={name: arm for name, arm in arms.items() if name == "dense"} | of_tickets,
        columns=2,
    )
    by_arm = curves(
        "controls",
        "Each ticket beside its controls",
        "Epoch 0 is before any training.",
        panels=lines,
        lines=arms,
        columns=min(len(depths), 3),
    )
    at_peak = view.intervals(
        "peaks",
        "Peaks chosen on validation data",
        "Test accuracy at the step with the best validation accuracy.",
        panels={title: {**query, "selection": "val"} for title, query in datasets.items()},
        lines=depths,
        colours=arms | {"untrained": _UNTRAINED},
        axis=accuracy,
    )
    searches = view.table(
        f"{accuracy} of the network that each mask was cut from",
        "Ticket",
        {label: {**line, "level": line["level"] - 1} for label, line in lines.items()},
        by("arm", [arm for arm in BIAS_ARMS if arm in trained], "Trained on {} data"),
    )
    sections = [
        Section(
            "Tickets on biased data",
            "A ticket is a sparse network. It is found by pruning on unbiased data, rewound to its "
            "initial weights, and then trained on biased data. Seeds peak at different steps, so "
            "their mean curve is lower than the mean of their peaks.",
            [by_ticket, *(view.averages(cross(datasets, of_tickets), s) for s in ("val", "last"))],
        ),
        Section(
            "Controls",
            "All arms of a seed share their data, its order and the learning rate. All but "
            "fresh_weights also share their initial weights.",
            [by_arm, at_peak, _controls_table(view, peaks, lines, "oracle")],
        ),
        Section(
            "Finding the tickets",
            "A mask is cut from the trained network of the level before. A ticket can hold the "
            f"{task.words.thing}s' shape only if that network had learned it.",
            [searches],
        ),
    ]
    if asked := open_questions.OpenQuestions.each(view.rows, task.titles):
        sections.append(open_questions.section(view, asked, accuracy))
    text = summary(
        *(s for name, title in task.titles.items() for s in _sentences(peaks, name, title))
    )
    tables = [_tickets_table(view, lines, accuracy), _controls_table(view, peaks, lines, "val")]
    claims = [] if task.own else peaks.claims(task.titles, study.config.looks)
    return Findings(text, view.rows, claims, tables, sections, _notes(study, view))


def _sentences(peaks: Peaks, dataset: str, title: str) -> list[str]:
    def mean(arm: str, selection: str = "val") -> str:
        row = peaks.pooled(dataset, arm, selection)
        return row.amount(row.mean)

    trained = [arm for arm in peaks.controls if arm != "untrained"]
    against = next((f", against {mean(arm)} for {SHORT_NAMES[arm]}" for arm in trained), "")
    return [
        f"On biased {title}, tickets peak at {mean('ticket')} test accuracy{against}, and end at "
        f"{mean('ticket', 'last')}.",
        f"The peak is chosen on validation data. Untrained tickets score {mean('untrained')}.",
    ]


def _notes(study: PruningStudy, view: View) -> list[str]:
    train, task = study.config.train, study.task
    curves = f"On biased data, accuracy is measured every {train.evaluate_every} steps."
    prefix = train.curve_test_examples
    if any(0 < prefix < source.sizes["test"] for source in task.sources.values()):
        shares = "are balanced over" if task.words.unbiased else "keep the shares of"
        users = "Curves" if train.test_untrained else "Untrained tickets, curves"
        curves += (
            f" {users} and peaks chosen on test use the first {prefix:,} test images, which "
            f"{shares} the groups. Other results use the whole test set."
        )
    notes = [study.length_note(), curves]
    for cell in (c for c in view.cells if c["arm"] in ("ticket", "biased_ticket")):
        seeds = view.runs(cell)
        if emptied := [layers for run in seeds if (layers := tickets.emptied_layers(run))]:
            notes.append(
                f"On {task.titles[cell['dataset']]}, the {cell['arm']} "
                f"{cell['level']}/{cell['factor']:g} has an emptied layer in {len(emptied)} of "
                f"{len(seeds)} seeds ({', '.join(sorted(set().union(*emptied)))}), and so cannot "
                "see its input. Try --config.pruning.scope=layer."
            )
    return notes


def _tickets_table(view: View, lines: Labelled, accuracy: str) -> Table:
    def kept(line: Query) -> str:
        density = find(view.rows, "density", "train", layer="all", arm="ticket", **line)
        return f"{100 * density.mean:.3g}%"

    def epoch(line: Query) -> str:
        return f"{find(view.rows, 'epoch', 'val', 'val', arm='ticket', **line).mean:.2f}"

    columns: dict[str, Column] = {
        "Weights kept": kept,
        "Untrained": _UNTRAINED,
        "Peak, chosen on test": _TICKET | {"selection": "oracle"},
        "Peak, chosen on validation": _TICKET | {"selection": "val"},
        "Its epoch": epoch,
        "Last": _TICKET,
    }
    title = f"{accuracy} of tickets trained on biased data"
    return view.table(title, "Ticket", lines, columns, _LABELS)


def _controls_table(view: View, peaks: Peaks, lines: Labelled, selection: str) -> Table:
    def gain(line: Query, control: str) -> str:
        label = f"{line['level']}/{line['factor']:g}"
        rows = (peaks.row(line["dataset"], arm, label, selection) for arm in ("ticket", control))
        return difference(*rows).text().replace(" points", "")

    return view.table(
        f"The ticket's peak minus each control's, in points ({CHECKPOINTS[selection]})",
        "Ticket",
        lines,
        {arm: functools.partial(gain, control=arm) for arm in peaks.controls},
        "Paired by seed. Any verdicts rest on each seed's mean over the tickets.",
    )
