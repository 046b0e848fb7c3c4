"""What a study provides. A config names its folder, whose study.py calls the class `STUDY`."""

import abc
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

from ml_collections import ConfigDict

from sbias import defaults
from sbias.core import classifier_runs
from sbias.core.builders import Query, View, labelled
from sbias.core.curves import classifier_curves
from sbias.core.findings import Curves, Findings
from sbias.core.predictor import Predictor, chosen_cell, require_model
from sbias.core.task import Request, Task
from sbias.errors import require
from sbias.reporting.page import Section
from sbias.reporting.results import Claim, Row
from sbias.reporting.rows import describe
from sbias.training.jobs import Cell, Job, Outcome, by_cell, cell_name
from sbias.training.sweep import Sweep


class Study(abc.ABC):
    """`request` and `__init__` check the config, so that mistakes end before training."""

    title: str
    question: str
    x_name: ClassVar[str] = "epoch"
    # Whether more epochs equal a longer run. Not so where one stage feeds the next.
    extends_by_epochs: bool = True
    # What `report_grid` shows of an added cell: a name, and its query in the rows and the curves.
    measure: ClassVar[tuple[str, Query, Query]] = ("Test accuracy", {}, {})
    # What `load_model` chooses beside the cell, and the values of each. The first is the default.
    model_options: ClassVar[dict[str, tuple[str, ...]]] = {"selection": ("last", "val")}

    def __init__(self, config: ConfigDict, task: Task):
        self.config, self.task = config, task
        self.data = task.summary  # a study that builds its own data replaces this
        if task.training.schedule.falls:  # the number of epochs sets every step's rate
            self.extends_by_epochs = False

    @property
    def suspects_digest(self) -> str:
        """Of what it takes from `suspect.workdir`. Its models open without that workdir."""
        return ""

    @classmethod
    def get_config(cls, preset: str) -> ConfigDict:
        """The config of a study that is named in place of a config file."""
        epochs = defaults.by_preset(preset, smoke=2, quick=10, paper=30)
        train = defaults.train_config(epochs, "adam", 1e-3)
        config = defaults.thesis_config(cls.__name__, preset, train)
        config.dataset = "color_mnist"
        return config

    @classmethod
    def for_config(cls, config: ConfigDict) -> type["Study"]:
        """The class that runs this config, if some field calls for another."""
        return cls

    @classmethod
    def request(cls, config: ConfigDict) -> Request | None:
        """The data to load into the task; None if the study simulates or builds its own."""
        return Request(config.datasets if "datasets" in config else [config.dataset])

    @abc.abstractmethod
    def cells(self) -> list[Cell]:
        """Every cell that is trained, once for each seed."""

    @abc.abstractmethod
    def train(self, sweep: Sweep) -> list[Outcome]:
        """Hands its jobs to `sweep.run`, in stages if some need the outcomes of others."""

    def curves(self, outcome: Outcome) -> Curves:
        """A run's curves for metrics.csv and TensorBoard. The run may be unfinished."""
        return classifier_curves(outcome)

    def claims(self, rows: list[Row]) -> list[Claim]:
        """The verdicts of `findings`, unless that is overridden."""
        return []

    def findings(self, outcomes: list[Outcome]) -> Findings:
        """For classifiers: every cell's accuracies and curves, and the claims."""
        view = self.view(outcomes)
        claims, cells = self.claims(view.rows), {describe(cell): cell for cell in self.cells()}
        axes = (self.x_name.capitalize(), "Test accuracy")
        return Findings(
            " ".join(f"{c.statement} {c.verdict.capitalize()}: {c.measured}." for c in claims),
            view.rows,
            claims,
            [view.averages(cells, selection) for selection in ("last", "val")],
            [Section("Training", "", [view.curves("curves", axes[1], lines=cells, axes=axes)])],
        )

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        """What is measured of one cell."""
        return self.task.rows(seeds)

    def view(self, outcomes: list[Outcome]) -> View:
        rows = [row for seeds in by_cell(outcomes) for row in self.cell_rows(seeds)]
        return View(rows, outcomes, self.curves, self.task.chance if self.task.sources else 0.5)

    def report_grid(
        self, report: Callable[[View], Findings], grid: Sequence[Cell], outcomes: list[Outcome]
    ) -> Findings:
        """For a report whose layout fits only the cells of `grid`.

        Any other cells, which a subclass added, get a table and a figure of their own.
        """
        found = report(self.view([run for run in outcomes if run.cell in grid]))
        added = self.view([run for run in outcomes if run.cell not in grid])
        if not added.outcomes:
            return found
        lines, (name, in_rows, in_curves) = labelled(added.cells), self.measure
        table = added.table("Added arms", "Arm", lines, {f"{name} at the end": in_rows})
        picture = added.curves(
            "added",
            "Added arms during training",
            panels={"": in_curves},
            lines=lines,
            axes=(self.x_name.capitalize(), name),
            percent="accuracy" in name,
        )
        return dataclasses.replace(
            found,
            rows=[*found.rows, *added.rows],
            tables=[*found.tables, table],
            sections=[*found.sections, Section("Added arms", "", [picture])],
        )

    def cost(self, cell: Cell) -> float:
        """The work of one seed of this cell relative to the others, for the time left."""
        return 1.0

    def predictor(self, sweep: Sweep, seed: int, wanted: Cell) -> Predictor:
        """The model that `load_model` gives. This `sweep` reads finished jobs, and trains none."""
        cells = self.cells()
        options = {name: values[0] for name, values in self.model_options.items()}
        asked = {name: wanted[name] for name in wanted.keys() & options.keys() - cells[0].keys()}
        for name, value in asked.items():
            check_list(name, [value], self.model_options[name])
        cell = chosen_cell(cells, {key: wanted[key] for key in wanted if key not in asked})
        runs = [run for run in self.finished_runs(sweep, cell, seed) if run.cell == cell]
        require(runs, f"The study did not train seed {seed} of {cell_name(cell)}. Choose another.")
        require_model(runs[0])
        options |= asked
        return dataclasses.replace(self.model_of(runs[0], options), cell=cell | asked)

    def finished_runs(self, sweep: Sweep, cell: Cell, seed: int) -> list[Outcome]:
        """Runs of this seed, with that of the cell among them if it was trained."""
        return [run for run in self.train(sweep) if run.seed == seed]

    def model_of(self, run: Outcome, options: dict[str, str]) -> Predictor:
        """`options` has a value for each of `model_options`."""
        return classifier_runs.predictor(self.task, run, options["selection"])


class GridStudy(Study):
    """A study whose runs do not depend on each other."""

    @abc.abstractmethod
    def job(self, cell: Cell, seed: int) -> Job: ...

    def train(self, sweep: Sweep) -> list[Outcome]:
        return sweep.run(
            [self.job(cell, seed) for cell in self.cells() for seed in self.config.seeds]
        )

    def finished_runs(self, sweep: Sweep, cell: Cell, seed: int) -> list[Outcome]:
        return sweep.run([self.job(cell, seed)])


def check_list(field: str, values: Sequence[Any], allowed: Iterable[Any] | None = None) -> None:
    """Refuses a list field that is empty, repeats itself, or strays from `allowed`."""
    require(len(values), f"{field} is empty; give at least one value.")
    require(len(set(values)) == len(values), f"{field} repeats a value: {tuple(values)}.")
    allowed = list(values if allowed is None else allowed)
    for value in values:
        require(
            value in allowed,
            f"Unknown value {value!r} in {field}; choose from {', '.join(map(str, allowed))}.",
        )
