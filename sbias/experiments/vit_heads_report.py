"""The words, tables and figures of the ViT study's report."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sbias.data.ci_mnist import GROUP_NAMES
from sbias.experiments import accuracy, views, vit_heads_pictures
from sbias.experiments.study import matching
from sbias.experiments.vit_heads_rows import ARMS, arm_curve
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, find
from sbias.reporting.tables import Table
from sbias.training.jobs import Cell, Outcome

_CEILING = {"training": "unbiased"}
_SPLITS = {"test": "Out of distribution", "biased_test": "In distribution"}


def _cell(correlation: float, weight: float) -> Cell:
    return {"training": "biased", "correlation": correlation, "weight": weight}


@dataclasses.dataclass(frozen=True)
class View:
    """Views with room for one setting show the first correlation, with λ = 0 and the next λ."""

    outcomes: list[Outcome]
    rows: list[Row]
    correlations: Sequence[float]
    weights: Sequence[float]

    @property
    def _main(self) -> dict[str, Cell]:
        return {f"λ = {w:g}": _cell(self.correlations[0], w) for w in self.weights[:2]}

    @property
    def _with_ceiling(self) -> dict[str, Cell]:
        return self._main | {"trained without bias": _CEILING}

    def _accuracy(self, cell: Cell, heads: str, split: str = "test", rule: str = "val") -> Row:
        return find(self.rows, "accuracy", split, rule, heads=heads, **cell)

    def summary(self) -> str:
        parts = [
            f"With {label}, it is {self._accuracy(cell, 'all').text()} with all heads and "
            f"{self._accuracy(cell, 'best_head').text()} with the best one."
            for label, cell in self._main.items()
        ]
        return (
            f"After training at correlation {self.correlations[0]:g}, accuracy is measured on "
            f"unbiased test digits. {' '.join(parts)} Training without the bias reaches "
            f"{self._accuracy(_CEILING, 'all').text()}."
        )

    def tables(self) -> list[Table]:
        arms = Table(
            f"Test accuracy of each arm at correlation {self.correlations[0]:g}",
            ["Training", "Heads", "unbiased, val", "unbiased, last", "in distribution, val"],
            [
                [
                    label,
                    arm.label,
                    self._accuracy(cell, name).text(),
                    self._accuracy(cell, name, rule="last").text(),
                    self._accuracy(cell, name, "biased_test").text(),
                ]
                for label, cell in self._main.items()
                for name, arm in ARMS.items()
            ],
            "val: the epoch is chosen on the arm's validation data. last: the last epoch. "
            "Heads are always chosen on validation data.",
        )
        cells = {
            (f"{correlation:g}", f"{weight:g}"): _cell(correlation, weight)
            for correlation in sorted(self.correlations)
            for weight in sorted(self.weights)
        } | {("none", "0"): _CEILING}
        sweep = Table(
            "Unbiased test accuracy by correlation and λ",
            ["Correlation", "λ", "all heads", "best head", "best subset", "best head, oracle"],
            [
                [
                    *labels,
                    *(self._accuracy(cell, h).text() for h in ("all", "best_head", "best_subset")),
                    self._accuracy(cell, "best_head", rule="oracle").text(),
                ]
                for labels, cell in cells.items()
            ],
            "Chosen on validation data, except for oracle: the maximum over heads and epochs on "
            "the test set.",
        )
        return [arms, sweep]

    def sections(self) -> list[Section]:
        runs = {label: matching(self.outcomes, **cell) for label, cell in self._main.items()}
        by_arm = {
            f"{label}, {arm.label}": {**cell, "heads": name}
            for label, cell in self._main.items()
            for name, arm in ARMS.items()
        }
        return [
            Section(
                "The arms side by side",
                "A choice of heads masks the others in one trained network. Runs with and "
                "without the loss share their seeds, initial weights, data order and learning "
                "rate. The random head is the expectation over a head drawn uniformly.",
                [self._arms(), self._sweep(), self._curves()],
            ),
            Section(
                "Each head alone",
                "Head numbers mean nothing across seeds, so each seed's heads are ranked by "
                "their unbiased validation accuracy at the last epoch.",
                vit_heads_pictures.head_pictures(runs, self.rows),
            ),
            Section(
                "Who is misclassified",
                "A network that follows the background fails on odd digits on blue and on even "
                "digits on red.",
                [self._groups(), views.averages_table(self.rows, by_arm, "last")],
            ),
            Section(
                "The data",
                "In training most even digits are on blue, and most odd ones on red. In unbiased "
                "data neither the background nor the grey box says anything.",
                [self._samples()],
            ),
        ]

    def _arms(self) -> Picture:
        panels = {
            title: {
                arm.label: {
                    label: self._accuracy(cell, name, split) for label, cell in self._main.items()
                }
                for name, arm in ARMS.items()
            }
            for split, title in _SPLITS.items()
        }
        ceiling = {"trained without bias": self._accuracy(_CEILING, "all").mean}
        return Picture(
            "arms",
            "Test accuracy out of distribution and in distribution",
            f"Correlation {self.correlations[0]:g}, with the epoch chosen on validation data. "
            "Means with 95% intervals, and a dot per seed.",
            _zoomed(figures.interval_plot(panels, "Test accuracy", ceiling)),
            main=True,
        )

    def _sweep(self) -> Picture:
        panels = {
            ARMS[name].label.capitalize(): {
                f"correlation {correlation:g}": {
                    f"λ = {weight:g}": self._accuracy(_cell(correlation, weight), name)
                    for weight in sorted(self.weights)
                }
                for correlation in sorted(self.correlations)
            }
            for name in ("all", "best_head")
        }
        ceiling = {"trained without bias": self._accuracy(_CEILING, "all").mean}
        return Picture(
            "sweep",
            "Out-of-distribution accuracy by correlation and λ",
            "Head and epoch are chosen on unbiased validation data.",
            figures.interval_plot(panels, "Unbiased test accuracy", ceiling),
            main=len(self.correlations) > 1 or len(self.weights) > 2,
        )

    def _curves(self) -> Picture:
        lines = {
            "training data": ("all", "train"),
            "in distribution": ("all", "biased_test"),
            "out of distribution": ("all", "test"),
            "out of distribution, best head": ("best_head", "test"),
        }
        panels = {}
        for title, cell in self._with_ceiling.items():
            seeds = matching(self.outcomes, **cell)
            panels[title] = {
                label: figures.Curve(
                    accuracy.epochs_axis(seeds[0]),
                    np.stack([arm_curve(run.record, ARMS[name], split) for run in seeds]),
                )
                for label, (name, split) in lines.items()
            }
        return Picture(
            "curves",
            "Accuracy during training",
            "With all heads, except where marked. Means over seeds with 95% intervals.",
            figures.curve_panels(panels, "Epoch", "Accuracy"),
            main=True,
        )

    def _groups(self) -> Picture:
        panels = {
            ARMS[name].label.capitalize(): views.rows_by_group(
                self.rows,
                GROUP_NAMES,
                "val",
                {label: {**cell, "heads": name} for label, cell in self._main.items()},
            )
            for name in ("all", "best_head")
        }
        return Picture(
            "groups",
            "Test accuracy per group",
            "Head and epoch are chosen on unbiased validation data.",
            figures.interval_plot(panels, "Test accuracy"),
        )

    def _samples(self) -> Picture:
        cells = {"biased training": _cell(self.correlations[0], 0.0), "unbiased training": _CEILING}
        grid: dict[str, dict[str, np.ndarray]] = {label: {} for label in cells}
        for label, cell in cells.items():
            job = matching(self.outcomes, **cell)[0].job
            for parity, name in enumerate(("odd", "even")):
                first = np.flatnonzero(job.data.train.label == parity)[:10]
                grid[label][name] = np.asarray(
                    job.data.images(job.pool, job.data.train.take(first))
                )
        return Picture(
            "samples",
            "Training samples",
            f"The first digits of seed {job.seed}, with and without the bias.",
            figures.sample_grid(grid),
        )


def _zoomed(figure: Figure) -> Figure:
    """Fits each panel's scale to its data: these arms differ by a few points."""
    for ax in figure.axes:
        ax.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(PercentFormatter(1))
        ax.autoscale(axis="x")
    return figure
