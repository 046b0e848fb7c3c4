"""The words, tables and figures of the lottery study."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core import accuracy, views
from sbias.core.curves import accuracy_curves, choose, epochs_axis
from sbias.core.findings import Findings
from sbias.core.task import TWINS
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, difference, find
from sbias.reporting.tables import Table
from sbias.studies.thesis import tickets
from sbias.studies.thesis.lottery import answers
from sbias.studies.thesis.lottery.claims import SHORT_NAMES, Peaks
from sbias.studies.thesis.lottery.questions import FEW_TICKETS
from sbias.studies.thesis.tickets import PruningStudy
from sbias.training.jobs import Cell, Outcome, by_cell, matching

PRUNED_ARMS = ("ticket", "random_mask", "fresh_weights", "biased_ticket")


class LotteryReport:
    """`depths` gives the level and the factor of each ticket's label."""

    def __init__(self, study: PruningStudy, depths: Mapping[str, Cell], outcomes: list[Outcome]):
        self._study, self._task, self._depths, self._outcomes = study, study.task, depths, outcomes
        self._titles, self._accuracy = study.task.titles, study.task.words.test_accuracy
        subjects, self._in_full = study.task.units, study.config.train.test_untrained
        self._rows = [row for seeds in by_cell(outcomes) for row in _cell_rows(seeds, subjects)]
        if not self._in_full:
            trials = by_cell(matching(outcomes, arm="ticket"))
            self._rows += [_first_point(seeds, subjects) for seeds in trials]
        self._peaks = Peaks(self._rows, depths, study.task.training.epochs)
        self._arms = [arm for arm in ("dense", *PRUNED_ARMS) if matching(outcomes, arm=arm)]

    def findings(self) -> Findings:
        claims = [] if self._task.own else self._peaks.claims(self._titles)
        summary = " ".join(self._summary(name, title) for name, title in self._titles.items())
        tables = [self._tickets_table(), self._controls_table("val")]
        sections = self._sections()
        if answered := answers.Answers.each(self._rows, self._titles):
            sections.append(answers.section(answered, self._accuracy, self._task.chance))
        return Findings(summary, self._rows, claims, tables, sections, self._notes())

    def _summary(self, dataset: str, title: str) -> str:
        def level(arm: str, selection: str) -> str:
            return self._peaks.pooled(dataset, arm, selection).text()

        trained = [arm for arm in self._peaks.controls if arm != "untrained"]
        against = next(
            (f", against {level(arm, 'val')} for {SHORT_NAMES[arm]}" for arm in trained), ""
        )
        return (
            f"On {title}, tickets peak at {level('ticket', 'val')} when the step is chosen on "
            f"validation data{against}, and end at {level('ticket', 'last')}. Before any training "
            f"they score {level('untrained', 'last')}."
        )

    def _notes(self) -> list[str]:
        train, words = self._study.config.train, self._task.words
        curves = f"On biased data, accuracy is measured every {train.evaluate_every} steps."
        prefix = train.curve_test_examples
        if any(0 < prefix < source.sizes["test"] for source in self._task.sources.values()):
            shares = "are balanced over" if words.unbiased else "keep the shares of"
            users = "and oracle peaks" if self._in_full else "oracle peaks and untrained tickets"
            curves += (
                f" Curves{'' if self._in_full else ','} {users} use the first {prefix:,} test "
                f"images, which {shares} the groups; val and last use all."
            )
        notes = [self._study.length_note(), curves]
        for seeds in by_cell(self._outcomes):
            emptied = [layers for run in seeds if (layers := tickets.emptied_layers(run))]
            cell = seeds[0].cell
            if emptied and cell["arm"] in ("ticket", "biased_ticket"):
                notes.append(
                    f"On {self._titles[cell['dataset']]}, the {cell['arm']} "
                    f"{cell['level']}/{cell['factor']:g} has an emptied layer in {len(emptied)} of "
                    f"{len(seeds)} seeds ({', '.join(sorted(set().union(*emptied)))}), and so "
                    "cannot see its input. Try --config.pruning.scope=layer."
                )
        return notes

    def _lines(self) -> list[tuple[str, str, str]]:
        """A table line's name, data set and ticket."""
        return [
            (f"{title}, {label}", name, label)
            for name, title in self._titles.items()
            for label in self._depths
        ]

    def _tickets_table(self) -> Table:
        body = []
        for line, name, label in self._lines():
            cell = self._peaks.cell(name, "ticket", label)
            density = find(self._rows, "density", "train", layer="all", **cell)
            body.append(
                [
                    line,
                    f"{100 * density.mean:.3g}%",
                    self._peaks.row(name, "untrained", label, "last").text(),
                    *(self._peaks.row(name, "ticket", label, s).text() for s in ("oracle", "val")),
                    f"{self._peaks.peak_epoch(name, label).mean:.2f}",
                    self._peaks.row(name, "ticket", label, "last").text(),
                ]
            )
        return Table(
            f"{self._accuracy} of tickets trained on biased data",
            ["Ticket (s/p)", "Kept", "Untrained", "Peak, oracle", "Peak, val", "Epoch", "Last"],
            body,
            "s/p is s levels that each remove the share p. The epoch is that of the val peak.",
        )

    def _controls_table(self, selection: str) -> Table:
        def gain(name: str, label: str, control: str) -> str:
            rows = (self._peaks.row(name, arm, label, selection) for arm in ("ticket", control))
            return difference(*rows).text().replace(" points", "")

        return Table(
            f"The ticket's peak minus each control's, in points (selection: {selection})",
            ["Ticket (s/p)", *self._peaks.controls],
            [
                [line, *(gain(name, label, arm) for arm in self._peaks.controls)]
                for line, name, label in self._lines()
            ],
            "Paired by seed."
            if self._task.own
            else "Paired by seed. The verdicts rest on each seed's mean over the tickets.",
        )

    def _curve(self, dataset: str, arm: str, label: str) -> figures.Curve:
        seeds = matching(self._outcomes, **self._peaks.cell(dataset, arm, label))
        return views.seed_curve(self._study.curves, seeds)

    def _sections(self) -> list[Section]:
        first, chance = next(iter(self._depths)), self._task.chance
        by_ticket = {
            title: {arm: self._curve(name, arm, first) for arm in self._arms if arm == "dense"}
            | {label: self._curve(name, "ticket", label) for label in self._depths}
            for name, title in self._titles.items()
        }
        by_arm = {
            line: {arm: self._curve(name, arm, label) for arm in self._arms}
            for line, name, label in self._lines()
        }
        peaks = {
            title: {
                label: {
                    arm: self._peaks.row(name, arm, label, "val")
                    for arm in (*self._arms, "untrained")
                }
                for label in self._depths
            }
            for name, title in self._titles.items()
        }
        labelled = {
            line: self._peaks.cell(name, "ticket", label) for line, name, label in self._lines()
        }
        axes = ("Epoch on biased data", self._accuracy)
        return [
            Section(
                "Tickets on biased data",
                "Each ticket is found by pruning on unbiased data, rewound, and trained on biased "
                "data. Seeds peak at different steps, so their mean curve is lower than the mean "
                "of their peaks.",
                [
                    views.curves_picture(
                        "tickets",
                        "Test accuracy of tickets during biased training (Figure 4-1)",
                        by_ticket,
                        axes,
                        "s/p is s levels of pruning factor p.",
                        columns=2,
                        chance=chance,
                        log_x=True,
                    ),
                    *(views.averages_table(self._rows, labelled, s) for s in ("val", "last")),
                ],
            ),
            Section(
                "Controls",
                "All arms of a seed share their data, its order and the learning rate, and all but "
                "fresh_weights share their initial weights.",
                [
                    views.curves_picture(
                        "controls",
                        "Each ticket beside its controls",
                        by_arm,
                        axes,
                        "Epoch 0 is before any training.",
                        columns=min(len(self._depths), 3),
                        chance=chance,
                        log_x=True,
                    ),
                    Picture(
                        "peaks",
                        "Peaks chosen on validation data",
                        "Test accuracy at the step with the best validation accuracy.",
                        figures.interval_plot(peaks, axes[1], {"chance": chance}),
                        main=True,
                    ),
                    self._controls_table("oracle"),
                ],
            ),
            Section(
                "Finding the tickets",
                "A mask is cut from the trained level before it. A ticket can hold the "
                f"{self._task.words.thing}s' shape only if that level had learned it.",
                [self._search_table()],
            ),
        ]

    def _search_table(self) -> Table:
        body, twins = [], [arm for arm in TWINS if matching(self._outcomes, arm=arm)]
        for line, name, label in self._lines():
            scope, depth = self._study.config.pruning.scope, self._depths[label]
            chains = (tickets.Chain(name, arm, scope, depth["factor"]) for arm in twins)
            cells = (chain.cell(depth["level"] - 1) for chain in chains)
            body.append([line, *(find(self._rows, **cell).text() for cell in cells)])
        return Table(
            f"{self._accuracy} of the network that each mask was cut from",
            ["Ticket (s/p)", *(f"Trained on {arm} data" for arm in twins)],
            body,
        )


def _cell_rows(seeds: Sequence[Outcome], subjects: np.ndarray | None) -> list[Row]:
    cell = seeds[0].cell
    if "rewind_step" in cell:
        return []
    if cell["arm"] not in ("dense", *PRUNED_ARMS, *FEW_TICKETS):
        return tickets.last_rows(seeds, subjects)
    epochs = [epochs_axis(run)[choose(run.record, "val").round] for run in seeds]
    return [
        *accuracy.accuracy_rows(seeds, subjects=subjects),
        accuracy.seed_row(seeds, "epoch", "val", "val", epochs),
        *tickets.density_rows(seeds),
    ]


def _first_point(seeds: Sequence[Outcome], subjects: np.ndarray | None) -> Row:
    """The untrained ticket, from its curve. A seed that diverges later still has this figure."""
    before = tuple(accuracy_curves(run.record, "test")[0, 0] for run in seeds)
    sound = [
        dataclasses.replace(run, record=dataclasses.replace(run.record, diverged_round=0))
        for run in seeds
    ]
    return accuracy.share_row(sound, "accuracy", "test", "last", before, subjects, arm="untrained")
