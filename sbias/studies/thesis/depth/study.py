"""Shallower CNNs keep the digit's shape more often than deeper ones (§3.1)."""

import functools
from typing import Any

from ml_collections import ConfigDict

from sbias.core import accuracy
from sbias.core.findings import Findings
from sbias.core.study import GridStudy, check_list
from sbias.core.task import DIGIT_SETS, Request, Task
from sbias.errors import require
from sbias.reporting.results import Row, select
from sbias.studies.thesis.depth import report
from sbias.studies.thesis.depth.claims import BASE, DEEP, JUDGED, SHALLOW, auc_row
from sbias.studies.thesis.depths import cnn_cost, cnn_names, named_cnn
from sbias.training.classifier import Classifier
from sbias.training.jobs import Cell, Job, Outcome

# Each factor's two values, and what a variant with that value is called.
_FACTORS: dict[str, dict[Any, str]] = {
    "readout": {"flatten": "flatten", "average": "average_pool"},
    "downsample": {"stride": "stride", "max_pool": "max_pool"},
    "batch_norm": {False: "no_batch_norm", True: "batch_norm"},
    "optimizer": {"sgd": "sgd", "adam": "adam"},
}


class Depth(GridStudy):
    title = "Depth and bias"
    question = "Do shallower CNNs learn the digit instead of the bias more often than deeper ones?"

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        check_list("datasets", config.datasets, DIGIT_SETS)
        check_list("models", config.models, cnn_names(config.model.widths))
        check_list("alphas", config.alphas)
        for alpha in config.alphas:
            require(0 <= alpha <= 1, f"Every alpha in alphas must lie in [0, 1], not {alpha}.")
        require(0 <= config.fitted <= 1, f"fitted must lie in [0, 1], not {config.fitted:g}.")
        if config.sensitivity.factors:
            check_list("sensitivity.factors", config.sensitivity.factors, _FACTORS)
        return Request(config.datasets, judges_claims=True)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)

        # An attribute that is the data's own has no intensity.
        planted = all(source.planted for source in self.task.sources.values())
        self._alphas = config.alphas if planted else (None,)
        self._compared = [("own", alpha) for alpha in self._alphas] if self.task.own else JUDGED
        self._learners = {(BASE, model): self._learner(model) for model in config.models}
        self._cells = [
            {"dataset": dataset, "alpha": alpha, "model": model, "variant": BASE}
            for dataset in self.task.sources
            for alpha in self._alphas
            for model in config.models
        ]
        if {SHALLOW, DEEP} <= set(config.models):
            for factor in config.sensitivity.factors:
                self._add_variant(factor)

    def _add_variant(self, factor: str) -> None:
        """Repeats the judged cells with one factor switched to its other value."""
        current = (
            self.config.train.optimizer if factor == "optimizer" else self.config.model[factor]
        )
        value = next(value for value in _FACTORS[factor] if value != current)
        variant = _FACTORS[factor][value]
        for model in (SHALLOW, DEEP):
            self._learners[variant, model] = self._learner(model, **{factor: value})
        self._cells += [
            cell | {"variant": variant}
            for cell in self._cells
            if cell["variant"] == BASE
            and cell["model"] in (SHALLOW, DEEP)
            and (cell["dataset"], cell["alpha"]) in self._compared
        ]

    def _learner(self, model: str, optimizer: str = "", **model_changes: Any) -> Classifier:
        other = {"name": optimizer, "learning_rate": self.config.sensitivity.learning_rate}
        settings = self.task.training.settings(**other if optimizer else {})
        return Classifier(named_cnn(self.task, model, **model_changes), **settings)

    def cells(self) -> list[Cell]:
        return list(self._cells)

    def cost(self, cell: Cell) -> float:
        learner = self._learners.get((cell["variant"], cell["model"]))
        per_pixel = cnn_cost(learner.model) if learner else 1
        return self.task.pixels_per_round(cell["dataset"]) * per_pixel

    def job(self, cell: Cell, seed: int) -> Job:
        learner = self._learners[cell["variant"], cell["model"]]
        return self.task.job(cell, seed, learner, **report.intensity(cell["alpha"]))

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        rows = accuracy.accuracy_rows(seeds, subjects=self.task.units)
        overall = select(rows, "accuracy", "test")
        kept = (row for row in rows if row.selection == "last" or row in overall)
        return [auc_row(seeds, self.task.units), *kept]

    def findings(self, outcomes: list[Outcome]) -> Findings:
        build = functools.partial(report.findings, self.task, self.config.fitted, self._compared)
        return self.report_grid(build, self._cells, outcomes)


STUDY = Depth
