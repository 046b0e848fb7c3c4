"""The report on how much pruning a network survives."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from sbias.core import views
from sbias.core.builders import MISSING, Column, Query, View, by, cross, summary
from sbias.core.findings import Findings
from sbias.core.task import BIAS_ARMS
from sbias.reporting import figures
from sbias.reporting.hypotheses import judge
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, difference
from sbias.reporting.tables import Table
from sbias.studies.thesis.simplicity import survival
from sbias.studies.thesis.simplicity.claims import PUBLISHED, SCOPE_NAMES, hypotheses
from sbias.studies.thesis.simplicity.survival import Survival
from sbias.studies.thesis.tickets import Chain, PruningStudy

_OTHER_DELTAS = (1.0, 2.0, 5.0, 15.0, 30.0)


class SimplicityReport:
    """A panel is a data set and a scope of pruning. It has a biased and an unbiased chain."""

    def __init__(self, study: PruningStudy, deltas: Mapping[str, float], view: View):
        self._study, self._task, self._deltas, self._view = study, study.task, deltas, view
        self._how = how = study.config.pruning
        scopes = by("scope", {scope: SCOPE_NAMES[scope] for scope in how.scopes})
        self._panels = cross(by("dataset", study.task.titles), scopes)
        self._chains = cross(self._panels, by("arm", BIAS_ARMS))
        self._survived = {c: self._survival(c) for c in map(self._chain, self._chains.values())}

    def findings(self) -> Findings:
        pairs = {label: self._pair(panel) for label, panel in self._panels.items()}
        found = (
            hypothesis
            for label, panel in self._panels.items()
            if panel["dataset"] in PUBLISHED
            for hypothesis in hypotheses(
                self._view.rows, pairs[label], self._task.titles[panel["dataset"]]
            )
        )
        judged = judge(found, self._study.config.looks)
        sentences = (
            f"Biased networks survive {_mean(biased.levels)} levels of pruning on average, and "
            f"unbiased ones {_mean(unbiased.levels)} ({label} pruning)."
            for label, (biased, unbiased) in pairs.items()
        )
        text = summary(*sentences)
        rows = [each.levels for each in self._survived.values()]
        rows += [difference(biased.levels, other.levels) for biased, other in pairs.values()]
        tables = [self._levels_table(), self._emptied_table()]
        rows += self._view.rows
        return Findings(text, rows, judged, tables, self._sections(), self._notes())

    def _chain(self, query: Query, **arm: str) -> Chain:
        return Chain(**query, **arm, factor=self._how.factor)

    def _pair(self, panel: Query) -> list[Survival]:
        return [self._survived[self._chain(panel, arm=arm)] for arm in BIAS_ARMS]

    def _unfitted(self, chain: Chain) -> dict[int, float]:
        least = self._study.config.fitted
        return survival.unfitted(self._view.rows, chain, least, self._task.chance)

    def _levels(self, chain: Chain, delta: float) -> Row:
        rows, unfitted = self._view.rows, self._unfitted(chain)
        return survival.levels_survived(rows, chain, self._how.levels, delta, unfitted)

    def _survival(self, chain: Chain) -> Survival:
        levels = self._levels(chain, self._deltas[chain.dataset])
        emptied = survival.emptied(self._view.rows, chain)
        cut_short = survival.cut_short(emptied, levels, self._how.levels)
        return Survival(levels, cut_short, tuple(self._unfitted(chain)))

    def _notes(self) -> list[str]:
        notes = [self._study.length_note()]
        if stop := self._study.stop:
            trained = [run for run in self._view.outcomes if "level" in run.cell]
            notes.append(
                "A level trains until its training accuracy is perfect, or has not risen for "
                f"{stop.patience} evaluations. {sum(not run.record.settled for run in trained)} of "
                f"{len(trained)} runs reached the limit on epochs first."
            )
        notes += (
            f"On {chain.arm} {self._task.titles[chain.dataset]}, the dense network of seed {seed} "
            f"has not fitted its data (training accuracy {value:.1%}), so the seed is left out. "
            "Train for longer, or lower train.learning_rate."
            for chain in self._survived
            for seed, value in self._unfitted(chain).items()
        )
        if any(survival.emptied(self._view.rows, chain) for chain in self._survived):
            notes.append(
                "In some runs pruning removed a whole layer, which cuts the network off from its "
                'input. See the table "Emptied layers".'
            )
        return list(dict.fromkeys(notes))  # scopes share their dense network

    def _levels_table(self) -> Table:
        def dense(panel: Query) -> str:
            where = {"level": 0, "split": "train"}
            return " / ".join(self._view.mean(panel, where, {"arm": arm}) for arm in BIAS_ARMS)

        def published(panel: Query) -> str:
            known = PUBLISHED.get(panel["dataset"])
            return "{1} / {2} (δ = {0})".format(*known) if known else MISSING

        columns: dict[str, Column] = {
            "δ": lambda panel: f"{self._deltas[panel['dataset']]:g}",
            "Dense training accuracy": dense,
            "Levels, biased": lambda panel: _each_seed(self._pair(panel)[0]),
            "Levels, unbiased": lambda panel: _each_seed(self._pair(panel)[1]),
        }
        caption = (
            "A network survives a level if it loses at most δ points of training accuracy. Each "
            "mean has its seeds in brackets; ≥ marks a seed that survived the last level, or ended "
            "with an emptied layer. Pairs are biased / unbiased."
        )
        if not self._task.own:
            columns["Published"] = published
            caption += " The thesis (Table 4.1) removes 50% a level, and does not name its scope."
        title = (
            f"Pruning levels survived, where each removes {100 * self._how.factor:g}% of weights"
        )
        return self._view.table(title, "Pruning", self._panels, columns, caption)

    def _emptied_table(self) -> Table:
        body, seeds = [], self._study.config.seeds
        for label, query in self._chains.items():
            chain = self._chain(query)
            if first := survival.emptied(self._view.rows, chain):
                levels = (str(first[seed][0]) if seed in first else MISSING for seed in seeds)
                layers = sorted({layer for _, layers in first.values() for layer in layers})
                ended = len(survival.ended_by(first, self._survived[chain].levels))
                body.append(
                    [label, ", ".join(levels), ", ".join(layers), f"{ended} of {len(seeds)}"]
                )
        return Table(
            "Emptied layers",
            ["Pruning", "First level, each seed", "Layers emptied first", "Seeds that it ended"],
            body or [["No layer was emptied", MISSING, MISSING, MISSING]],
            "Where an emptied layer ends a seed, the count measures the pruning rule, and not how "
            "simple the solution is.",
        )

    def _deltas_table(self) -> Table:
        def means(panel: Query, delta: float) -> str:
            chains = (self._chain(panel, arm=arm) for arm in BIAS_ARMS)
            return " / ".join(_mean(self._levels(chain, delta)) for chain in chains)

        columns = {f"δ = {d:g}": functools.partial(means, delta=d) for d in _OTHER_DELTAS}
        title = "Mean levels survived at other thresholds"
        caption = "Biased / unbiased. No verdict rests on these."
        return self._view.table(title, "Pruning", self._panels, columns, caption)

    def _survival_picture(self, columns: int) -> Picture:
        x = np.arange(self._how.levels + 1)

        def curve(levels: Row) -> figures.Curve:
            survivors = (np.array(levels.finite)[:, None] >= x).sum(0)
            return figures.Curve(x, survivors[None] / max(len(levels.finite), 1))

        panels = {
            label: {each.levels.cell["arm"]: curve(each.levels) for each in self._pair(panel)}
            for label, panel in self._panels.items()
        }
        figure = figures.curve_panels(panels, "Level", "Seeds that survive", columns, chance=None)
        caption = "The share of seeds that survive at least this many levels."
        return Picture("levels", "Survival against pruning level", caption, figure, main=True)

    def _by_level(self, name: str, title: str, caption: str, **options: Any) -> Picture:
        levels = ("level", range(self._how.levels + 1))
        return self._view.curves(name, title, caption, against=levels, **options)

    def _densities(self) -> Picture:
        layers = dict.fromkeys(r.cell["layer"] for r in self._view.rows if r.metric == "density")
        picture = self._by_level(
            "densities",
            "Density by layer and level",
            "The scale is linear below 0.01%.",
            panels=self._chains,
            lines={name: {"layer": name, "metric": "density", "split": "train"} for name in layers},
            axes=("Level", "Weights kept"),
            main=False,
            columns=2,
            percent=False,
        )
        for ax in views.axes_of(picture):
            ax.set_yscale("symlog", linthresh=1e-4)
            ax.set_ylim(0, 1.3)
            ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        return picture

    def _sections(self) -> list[Section]:
        columns = len(self._how.scopes) if len(self._how.scopes) > 1 else 3
        items: list[Picture | Table]
        if self._how.until_failure:
            # Seeds end early, so a mean over the rest would mislead, and so would another δ.
            items = [self._survival_picture(columns)]
        else:
            accuracies = self._by_level(
                "levels",
                "Accuracy against pruning level",
                "At the end of each level, on the whole training set and the "
                f"{self._task.words.unbiased}test set.",
                panels=self._panels,
                lines=cross(by("split", ("train", "test")), by("arm", BIAS_ARMS)),
                axes=("Level", "Accuracy"),
                columns=columns,
            )
            items = [accuracies, self._deltas_table()]
        return [
            Section(
                "Level by level",
                "A network survives a level while its training accuracy stays within δ points of "
                "the dense network's. The biased and the unbiased network of a seed share their "
                "initial weights and data order.",
                items,
            ),
            Section(
                "What is left of each layer",
                "Global pruning ranks all weights together, so it takes most from the layers whose "
                "weights start smallest. Readout-sparing pruning does so among the convolutions "
                "alone. Per-layer pruning thins all layers alike.",
                [self._densities()],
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
