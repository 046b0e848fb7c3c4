"""The words, tables and figures of the simplicity study."""

from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core import views
from sbias.core.accuracy import seed_row
from sbias.core.curves import epochs_axis
from sbias.core.findings import Findings
from sbias.core.task import TWINS
from sbias.methods import pruning
from sbias.reporting import figures
from sbias.reporting.hypotheses import judge
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, difference, find, select
from sbias.reporting.tables import Table
from sbias.studies.thesis import tickets
from sbias.studies.thesis.simplicity import survival
from sbias.studies.thesis.simplicity.claims import PUBLISHED, SCOPE_NAMES, hypotheses
from sbias.studies.thesis.simplicity.survival import Emptied, Survival
from sbias.studies.thesis.tickets import Chain, PruningStudy
from sbias.training.jobs import Outcome, by_cell

_OTHER_DELTAS = (1.0, 2.0, 5.0, 15.0, 30.0)


class SimplicityReport:
    """A panel is a data set and a scope of pruning. It has a chain for each twin."""

    def __init__(self, study: PruningStudy, deltas: Mapping[str, float]):
        self._study, self._task, how = study, study.task, study.config.pruning
        self._levels, self._factor, self._deltas = how.levels, how.factor, deltas
        self._seeds = study.config.seeds
        self._panels = [(name, scope) for name in study.task.sources for scope in how.scopes]

    def findings(self, outcomes: list[Outcome]) -> Findings:
        trained = [run for run in outcomes if "level" in run.cell]
        rows = []
        for seeds in by_cell(trained):
            epochs = [epochs_axis(run)[-1] for run in seeds]
            rows += tickets.last_rows(seeds, self._task.units)
            rows.append(seed_row(seeds, "epochs", "train", "last", epochs))
        emptied = {chain: survival.emptied(rows, chain) for chain in self._study.chains()}
        survived = {chain: self._survival(rows, chain, emptied[chain]) for chain in emptied}
        twins = {panel: [survived[c] for c in self._twin_chains(panel)] for panel in self._panels}
        judged = judge(
            hypothesis
            for (name, _), pair in twins.items()
            if name in PUBLISHED
            for hypothesis in hypotheses(pair, self._task.titles[name])
        )
        summary = "Mean levels survived, on biased against unbiased data: " + "; ".join(
            f"{self._label(panel)}, " + " against ".join(_mean(twin.levels) for twin in pair)
            for panel, pair in twins.items()
        )
        notes = [self._study.length_note(), *self._unsettled_notes(trained)]
        notes += self._unfitted_notes(rows)
        if any(emptied.values()):
            notes.append(
                "Pruning emptied a whole layer in some runs, which leaves the network blind; a "
                "table says where."
            )
        tables = [self._table(rows, survived), self._emptied_table(emptied, survived)]
        levels = [each.levels for each in survived.values()]
        gaps = [difference(biased.levels, other.levels) for biased, other in twins.values()]
        sections = self._sections(rows, survived)
        return Findings(f"{summary}.", [*levels, *gaps, *rows], judged, tables, sections, notes)

    def _twin_chains(self, panel: tuple[str, str]) -> list[Chain]:
        return [Chain(panel[0], arm, panel[1], self._factor) for arm in TWINS]

    def _label(self, panel: tuple[str, str]) -> str:
        return f"{self._task.sources[panel[0]].title}, {SCOPE_NAMES[panel[1]]}"

    def _chain_label(self, chain: Chain) -> str:
        return f"{self._label((chain.dataset, chain.scope))}, {chain.arm}"

    def _by_level(
        self, rows: list[Row], chain: Chain, metric: str, split: str = "train", **cell: str
    ) -> np.ndarray:
        """Values as (seeds, levels), with NaN where a seed had ended."""
        values = np.full((len(self._seeds), self._levels + 1), np.nan)
        for level in range(self._levels + 1):
            for row in select(rows, metric, split, **chain.cell(level), **cell):
                values[[self._seeds.index(seed) for seed in row.seeds], level] = row.values
        return values

    def _unfitted(self, rows: list[Row], chain: Chain) -> dict[int, float]:
        return survival.unfitted(rows, chain, self._study.config.fitted, self._task.chance)

    def _survived(self, rows: list[Row], chain: Chain, delta: float) -> Row:
        values, diverged, unfitted = [], [], self._unfitted(rows, chain)
        by_seed = self._by_level(rows, chain, "accuracy")
        for seed, accuracies in zip(self._seeds, by_seed, strict=True):
            levels = pruning.simplicity(accuracies, delta)
            if seed not in unfitted and np.isnan(accuracies[: levels + 2]).any():
                diverged.append(seed)
            values.append(np.nan if seed in unfitted or seed in diverged else levels)
        cell, seeds = chain._asdict() | {"delta": delta}, self._seeds
        return Row(cell, "simplicity", "train", "last", seeds, tuple(values), None, tuple(diverged))

    def _survival(self, rows: list[Row], chain: Chain, emptied: Emptied) -> Survival:
        levels = self._survived(rows, chain, self._deltas[chain.dataset])
        cut_short = survival.cut_short(emptied, levels, self._levels)
        return Survival(levels, cut_short, tuple(self._unfitted(rows, chain)))

    def _unfitted_notes(self, rows: list[Row]) -> list[str]:
        notes = (
            f"On {chain.arm} {self._task.titles[chain.dataset]}, the dense network of seed {seed} "
            f"has not fitted its data ({value:.1%} in training), so it has no s and is left out. "
            "Train for longer, or lower train.learning_rate."
            for chain in self._study.chains()
            for seed, value in self._unfitted(rows, chain).items()
        )
        return list(dict.fromkeys(notes))  # scopes share their dense network

    def _unsettled_notes(self, trained: list[Outcome]) -> list[str]:
        if not self._study.stop:
            return []
        return [
            "A level trains until its training accuracy is perfect, or has not risen for "
            f"{self._study.stop.patience} evaluations. Runs that reached the most epochs first: "
            f"{sum(not run.record.settled for run in trained)} of {len(trained)}."
        ]

    def _table(self, rows: list[Row], survived: dict[Chain, Survival]) -> Table:
        body, columns = [], ["Pruning", "δ", "Dense training accuracy", "s, biased", "s, unbiased"]
        title, source = f"Levels survived at p = {self._factor:g}", ""
        if not self._task.own:
            columns.append("Published")
            title += ", beside Table 4.1"
            source = " The thesis has p = 0.5, and does not name its scope."
        for panel in self._panels:
            chains, published = self._twin_chains(panel), PUBLISHED.get(panel[0])
            dense = (find(rows, split="train", **chain.cell(0)) for chain in chains)
            body.append(
                [
                    self._label(panel),
                    f"{self._deltas[panel[0]]:g}",
                    " / ".join(row.number(row.mean) for row in dense),
                    *(_each_seed(survived[chain]) for chain in chains),
                    "{1} / {2} (δ = {0})".format(*published) if published else "–",
                ][: len(columns)]
            )
        return Table(
            title,
            columns,
            body,
            "Means, with each seed in brackets; ≥ marks a seed that survived the last level, or "
            f"ended with an emptied layer. Pairs are biased / unbiased.{source}",
        )

    def _emptied_table(
        self, emptied: dict[Chain, Emptied], survived: dict[Chain, Survival]
    ) -> Table:
        body, seeds = [], self._seeds
        for chain, first in emptied.items():
            if not first:
                continue
            levels = [first[seed][0] if seed in first else None for seed in seeds]
            ended = len(survival.ended_by(first, survived[chain].levels))
            body.append(
                [
                    self._chain_label(chain),
                    ", ".join(str(level or "–") for level in levels),
                    ", ".join(sorted({layer for _, layers in first.values() for layer in layers})),
                    f"{ended} of {len(seeds)}",
                ]
            )
        return Table(
            "Emptied layers",
            ["Pruning", "First level, each seed", "Layers emptied first", "Seeds that it ended"],
            body or [["No layer was emptied", "–", "–", "–"]],
            "Where an emptied layer ends a seed, s measures the pruning rule and not the solution.",
        )

    def _deltas_table(self, rows: list[Row]) -> Table:
        def means(chains: Sequence[Chain], delta: float) -> str:
            return " / ".join(_mean(self._survived(rows, chain, delta)) for chain in chains)

        return Table(
            "Mean levels survived at other thresholds",
            ["Pruning", *(f"δ = {delta:g}" for delta in _OTHER_DELTAS)],
            [
                [self._label(panel), *(means(self._twin_chains(panel), d) for d in _OTHER_DELTAS)]
                for panel in self._panels
            ],
            "Biased / unbiased. No verdict rests on these.",
        )

    def _density_figure(self, rows: list[Row]) -> "figures.Figure":
        layers = list(dict.fromkeys(row.cell["layer"] for row in rows if row.metric == "density"))
        x = np.arange(self._levels + 1)
        panels = {
            self._chain_label(chain): {
                name: figures.Curve(x, 100 * self._by_level(rows, chain, "density", layer=name))
                for name in layers
            }
            for chain in self._study.chains()
        }
        figure = figures.curve_panels(panels, "Level", "Weights kept, %", 2, percent=False)
        for ax in figure.axes:
            ax.set_yscale("symlog", linthresh=0.01)
            ax.set_ylim(0, 130)
            ax.yaxis.set_major_formatter("{x:g}")
        return figure

    def _accuracy_picture(self, rows: list[Row], columns: int) -> Picture:
        x = np.arange(self._levels + 1)
        accuracies = {
            self._label(panel): {
                f"{c.arm}, {split}": figures.Curve(x, self._by_level(rows, c, "accuracy", split))
                for split in ("train", "test")
                for c in self._twin_chains(panel)
            }
            for panel in self._panels
        }
        return views.curves_picture(
            "levels",
            "Accuracy against pruning level",
            accuracies,
            ("Level", "Accuracy"),
            "At the end of each level, on the whole training set and the "
            f"{self._task.words.unbiased}test set.",
            columns=columns,
            chance=self._task.chance,
        )

    def _survival_picture(self, survived: dict[Chain, Survival], columns: int) -> Picture:
        x = np.arange(self._levels + 1)

        def curve(levels: Row) -> figures.Curve:
            survivors = (np.array(levels.finite)[:, None] >= x).sum(0)
            return figures.Curve(x, survivors[None] / max(len(levels.finite), 1))

        panels = {
            self._label(panel): {c.arm: curve(survived[c].levels) for c in self._twin_chains(panel)}
            for panel in self._panels
        }
        figure = figures.curve_panels(panels, "Level", "Seeds that survive", columns, chance=None)
        caption = "The share of seeds whose s is at least the level."
        return Picture("levels", "Survival against pruning level", caption, figure, main=True)

    def _sections(self, rows: list[Row], survived: dict[Chain, Survival]) -> list[Section]:
        scopes = len(self._study.config.pruning.scopes)
        columns = scopes if scopes > 1 else 3
        return [
            Section(
                "Level by level",
                "A solution survives a level while its training accuracy stays within δ points of "
                "the dense network's. Twins share their initial weights and data order.",
                # Where seeds end early, a mean over the rest would mislead, and so would another δ.
                [self._survival_picture(survived, columns)]
                if self._study.config.pruning.until_failure
                else [self._accuracy_picture(rows, columns), self._deltas_table(rows)],
            ),
            Section(
                "What is left of each layer",
                "Global pruning ranks all weights together, so it takes most from the layers whose "
                "weights start smallest. Readout-sparing pruning does so among the convolutions "
                "alone. Per-layer pruning thins all layers alike.",
                [
                    Picture(
                        "densities",
                        "Density by layer and level",
                        "Means over seeds with 95% intervals. The scale is linear below 0.01%.",
                        self._density_figure(rows),
                    )
                ],
            ),
        ]


def _mean(levels: Row) -> str:
    return f"{levels.mean:.1f}" if levels.finite else "n/a"


def _each_seed(survived: Survival) -> str:
    row = survived.levels
    each = (
        ("≥" if seed in survived.cut_short else "") + row.number(s)
        for seed, s in zip(row.seeds, row.values, strict=True)
    )
    return f"{_mean(row)} ({', '.join(each)})"
