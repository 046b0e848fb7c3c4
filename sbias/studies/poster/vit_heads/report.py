"""The words, tables and figures of the ViT study's report."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from sbias.core import views
from sbias.core.curves import epochs_axis
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, find
from sbias.reporting.tables import Table
from sbias.studies.poster.vit_heads import pictures
from sbias.studies.poster.vit_heads.claims import OTHER_RATE, POSTER_FORMULA
from sbias.studies.poster.vit_heads.data import Digits, Images
from sbias.studies.poster.vit_heads.rows import ARMS, arm_curve
from sbias.training.jobs import Cell, Outcome, matching

_CEILING = {"training": "unbiased"}
_SPLITS = {"test": "Out of distribution", "biased_test": "In distribution"}


def _cell(correlation: float, weight: float) -> Cell:
    return {"training": "biased", "correlation": correlation, "weight": weight}


@dataclasses.dataclass(frozen=True)
class View:
    """Views with room for one setting show the first correlation, with λ = 0 and the next λ."""

    outcomes: list[Outcome]
    rows: list[Row]
    images: Images
    weights: Sequence[float]
    train: ConfigDict

    @property
    def correlations(self) -> Sequence[float]:
        return self.images.correlations

    @property
    def _ceiling(self) -> dict[str, Cell]:
        """Empty where the data cannot be rebalanced."""
        return {"trained without bias": _CEILING} if matching(self.outcomes, **_CEILING) else {}

    @property
    def _ceiling_line(self) -> dict[str, float]:
        return {label: self._accuracy(cell, "all").mean for label, cell in self._ceiling.items()}

    @property
    def _main(self) -> dict[str, Cell]:
        return {f"λ = {w:g}": _cell(self.correlations[0], w) for w in self.weights[:2]}

    @property
    def _shown(self) -> dict[str, Cell]:
        """`_main`, and its variants."""
        names = {
            POSTER_FORMULA: "the poster's formula",
            OTHER_RATE: f"rate {self.train.other_learning_rate:g}",
        }
        return self._main | {
            f"λ = {run.cell['weight']:g}, {name}": run.cell
            for training, name in names.items()
            for run in matching(self.outcomes, training=training)
        }

    def _accuracy(self, cell: Cell, heads: str, split: str = "test", rule: str = "val") -> Row:
        return find(self.rows, "accuracy", split, rule, heads=heads, **cell)

    def summary(self) -> str:
        parts = [
            f"With {label}, it is {self._accuracy(cell, 'all').text()} with all heads and "
            f"{self._accuracy(cell, 'best_head').text()} with the best one."
            for label, cell in self._main.items()
        ]
        parts += [
            f"Training without the bias reaches {self._accuracy(cell, 'all').text()}."
            for cell in self._ceiling.values()
        ]
        words = self.images.words
        return (
            f"After training at correlation {self.correlations[0]:g}, accuracy is measured on "
            f"{words.unbiased}test {words.example}s. {' '.join(parts)}"
        )

    def tables(self) -> list[Table]:
        given = "unbiased" if self.images.words.unbiased else "given"
        columns = {f"{given}, {rule}": ("test", rule) for rule in ("val", "last")}
        columns["in distribution, val"] = ("biased_test", "val")
        arms = Table(
            f"Test accuracy of each arm at correlation {self.correlations[0]:g}",
            ["Training", "Heads", *columns],
            [
                [
                    label,
                    arm.label,
                    *(self._accuracy(cell, name, *c).text() for c in columns.values()),
                ]
                for label, cell in self._shown.items()
                for name, arm in ARMS.items()
            ],
            "val: the epoch is chosen on the arm's validation data. last: the last epoch. "
            "Heads are always chosen on validation data.",
        )
        cells = {
            (f"{correlation:g}", f"{weight:g}"): _cell(correlation, weight)
            for correlation in sorted(self.correlations)
            for weight in sorted(self.weights)
        } | ({("none", "0"): _CEILING} if self._ceiling else {})
        sweep = Table(
            f"{self.images.words.test_accuracy} by correlation and λ",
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
        words = self.images.words
        runs = {label: matching(self.outcomes, **cell) for label, cell in self._shown.items()}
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
                f"their {words.unbiased}validation accuracy at the last epoch.",
                pictures.head_pictures(runs, self.rows, words),
            ),
            Section(
                "Who is misclassified",
                "A network that follows the attribute fails on groups that are rare in training."
                if not isinstance(self.images, Digits)
                else "A network that follows the background fails on odd digits on blue and on "
                "even digits on red.",
                [self._groups(), views.averages_table(self.rows, by_arm, "last")],
            ),
            Section("The data", self.images.text, [self._samples()]),
        ]

    def _arms(self) -> Picture:
        panels = {
            title: {
                arm.label: {
                    label: self._accuracy(cell, name, split) for label, cell in self._shown.items()
                }
                for name, arm in ARMS.items()
            }
            for split, title in _SPLITS.items()
        }
        return Picture(
            "arms",
            "Test accuracy out of distribution and in distribution",
            f"Correlation {self.correlations[0]:g}, with the epoch chosen on validation data. "
            "Means with 95% intervals, and a dot per seed.",
            _zoomed(figures.interval_plot(panels, "Test accuracy", self._ceiling_line)),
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
        words = self.images.words
        return Picture(
            "sweep",
            "Out-of-distribution accuracy by correlation and λ",
            f"Head and epoch are chosen on {words.unbiased}validation data.",
            figures.interval_plot(panels, words.test_accuracy, self._ceiling_line),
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
        for title, cell in (self._shown | self._ceiling).items():
            seeds = matching(self.outcomes, **cell)
            panels[title] = {
                label: figures.Curve(
                    epochs_axis(seeds[0]),
                    np.stack([arm_curve(run.record, ARMS[name], split) for run in seeds]),
                )
                for label, (name, split) in lines.items()
            }
        axes, chance = ("Epoch", "Accuracy"), 1 / len(self.images.class_names)
        title, remark = "Accuracy during training", "With all heads, except where marked."
        return views.curves_picture("curves", title, panels, axes, remark, chance=chance)

    def _groups(self) -> Picture:
        panels = {
            ARMS[name].label.capitalize(): views.rows_by_group(
                self.rows,
                self.images.group_names,
                "val",
                {label: {**cell, "heads": name} for label, cell in self._main.items()},
            )
            for name in ("all", "best_head")
        }
        caption = f"Head and epoch are chosen on {self.images.words.unbiased}validation data."
        return views.groups_picture(panels, self.images.group_names, caption)

    def _samples(self) -> Picture:
        cells = {"biased training": _cell(self.correlations[0], 0.0)}
        cells |= {"unbiased training": _CEILING} if self._ceiling else {}
        classes, words = self.images.class_names[:4], self.images.words
        grid: dict[str, dict[str, np.ndarray]] = {label: {} for label in cells}
        for label, cell in cells.items():
            job = matching(self.outcomes, **cell)[0].job
            for index, name in enumerate(classes):
                members = np.flatnonzero(job.data.train.label == index)
                if words.own:  # whose splits begin with one image of each group
                    members = np.random.RandomState(0).permutation(members)
                first = members[: 20 // len(classes)]
                grid[label][name] = np.asarray(
                    job.data.images(job.pool, job.data.train.take(first))
                )
        return Picture(
            "samples",
            "Training samples",
            f"{'Some' if words.own else 'The first'} {words.example}s of seed {job.seed}"
            + (", with and without the bias." if self._ceiling else "."),
            figures.sample_grid(grid),
        )


def _zoomed(figure: "figures.Figure") -> "figures.Figure":
    """Fits each panel's scale to its data: these arms differ by a few points."""
    from matplotlib import ticker  # late, like the other figures

    for ax in figure.axes:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.autoscale(axis="x")
    return figure
