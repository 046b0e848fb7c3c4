"""Trains a classifier by ERM, or takes the user's, and tests whether it uses a shortcut."""

import dataclasses
import functools
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from sbias import classifiers
from sbias.core import accuracy
from sbias.core.findings import Findings
from sbias.core.predictor import Frozen, Predictor, chosen_cell
from sbias.core.study import GridStudy, Study
from sbias.core.task import Request, Task
from sbias.data.dataset import Split
from sbias.errors import require
from sbias.methods.tunable import Tunable
from sbias.models.network import Network
from sbias.models.pretrained.extraction import Extractor, extractor
from sbias.reporting.results import Row
from sbias.tools import gaps, wording
from sbias.tools.audit import claims, follow_up, hypothesis, mistakes, pictures, predictions, probes
from sbias.tools.audit.measurements import Measurements, counts_of
from sbias.tools.audit.mistakes import Mistake
from sbias.tools.audit.probes import Reading
from sbias.tools.audit.report import Report
from sbias.tools.discover.recheck import Recheck
from sbias.tools.discover.seed_data import SeedData
from sbias.training.classifier import Classifier
from sbias.training.jobs import Cell, Job, Outcome, matching
from sbias.training.sweep import Sweep

_MISTAKES_SHOWN = 6


class Audit(GridStudy):
    title = "Shortcut audit"

    @classmethod
    def for_config(cls, config: ConfigDict) -> type[Study]:
        if hypothesis.stated(config):
            return hypothesis.Hypothesis
        return Recheck if config.suspect.workdir else cls

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        require(config.refit_l2 > 0, f"refit_l2 must be above 0; got {config.refit_l2}.")
        gaps.tolerance(config)
        return Request([config.dataset], takes_features=True, takes_predictions=True)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        ((self._name, self._source),) = self.task.sources.items()
        self._is_users = bool(task.model) or self._source.predictions is not None
        self.question = claims.question(self._source, self._is_users)
        if config.control:
            self._check_control()
        self._settings = self.task.settings(self._name)
        self._frozen = task.backbone.is_frozen
        if self._source.has_pixels and not self._is_users:
            self._backbone = task.backbone.on_images(self._source)
        if digest := task.backbone.digest:
            self.data = self.data.covering(digest)

    def _check_control(self) -> None:
        source, obstacle = self._source, self._source.no_control
        if self._is_users:
            obstacle = "with model.path or data.prediction nothing is trained"
        elif len(source.attribute_names) < 2:
            obstacle = "the data has no attribute"
        require(
            not obstacle,
            f"The unbiased control trains on rebalanced data, but {obstacle}. Set control=false.",
        )

    def cells(self) -> list[Cell]:
        if self._is_users:
            return []
        arms = ("erm", claims.CONTROL) if self.config.control else ("erm",)
        return [{"dataset": self._name, "arm": arm} for arm in arms]

    def job(self, cell: Cell, seed: int) -> Job:
        backbone, source = self.task.backbone.to_train(self._source), self.task.encoded()
        data = source.dataset(seed, **self.task.bias, biased=cell["arm"] != claims.CONTROL)
        learner = Classifier(Network(backbone, data.num_classes), **self._settings)
        return Job(cell, seed, learner, self.config.train.epochs, source.pool, data)

    def train(self, sweep: Sweep) -> list[Outcome]:
        if self.task.model:
            folder = sweep.directory / classifiers.MODEL
            self._judged = classifiers.judged(self.task.model, self._source, folder)
        self._folder = sweep.directory
        return super().train(sweep)

    def findings(self, outcomes: list[Outcome]) -> Findings:
        findings, alignment = self._findings(outcomes)
        data = SeedData(self.task, min(self.config.seeds))
        return follow_up.added(findings, self.config, data, alignment, self._folder)

    def _findings(self, outcomes: list[Outcome]) -> tuple[Findings, np.ndarray]:
        """With the alignment of each group."""
        if self.task.model:
            note = f"Evaluating {self.task.model.title} on {self._judged.images}."
            predicted = self._judged.predictions(self._source)
            return self._of_predictions(predicted, note, self._judged.obstacle)
        if self._source.predictions is not None:
            note = wording.predictions_note(self.config.data.prediction)
            return self._of_predictions(self._source.predictions, note)
        outcomes, controls = (matching(outcomes, arm=arm) for arm in ("erm", claims.CONTROL))
        readings = [self._read(run) for run in outcomes]
        alignment = gaps.alignment(counts_of(outcomes, "train", self._source).sum(0))
        tolerance = gaps.tolerance(self.config)
        measured = Measurements(self._source, outcomes, alignment, tolerance=tolerance)
        rows = measured.rows + _probe_rows(measured, readings)
        if controls:  # with the biased data's alignment, since unbiased data has none
            rows += Measurements(self._source, controls, alignment).rows
        report = Report(measured, rows, f"Model: {self._model()}.")
        return report.findings(
            self.task.dataset(self._name, outcomes[0].seed),
            self._mistakes(outcomes, readings, measured.worst_groups[0]),
            pictures.curves(self.curves, outcomes, self.task.chance),
        ), alignment

    def _of_predictions(
        self, predicted: np.ndarray, note: str, memorised: str | None = None
    ) -> tuple[Findings, np.ndarray]:
        source = dataclasses.replace(self._source, predictions=predicted)
        measured = predictions.measure(source, predicted, memorised)
        measured = dataclasses.replace(measured, tolerance=gaps.tolerance(self.config))
        data = measured.runs[0].job.data
        group = measured.worst_groups[0]
        shown, wrong = predictions.mistakes(data, predicted, group, _MISTAKES_SHOWN)
        if wrong and self._source.has_pixels:
            pairs = zip(wrong, np.asarray(data.images(self._source.pool, shown)), strict=True)
            wrong = [dataclasses.replace(mistake, image=image) for mistake, image in pairs]
        return Report(measured, measured.rows, note).findings(data, wrong), measured.alignment

    def _model(self) -> str:
        backbone = self.task.backbone
        if not self._source.has_pixels:
            return "a linear layer on your features"
        if self._frozen:
            return f"{backbone.name}, frozen, under a linear layer"
        return f"{backbone.name}, fine-tuned" if backbone.is_pretrained else backbone.name

    def predictor(self, sweep: Sweep, seed: int, wanted: Cell) -> Predictor:
        """From a run's last state: as trained, or in the arm "refit" with the refitted layer."""
        require(
            self.cells(),
            "This audit evaluated your own model or its predictions, and holds no model.",
        )
        trained, source = self.cells()[0], self._source
        cell = chosen_cell([trained, trained | {"arm": "refit"}], {"arm": "erm"} | wanted)
        learner = Tunable(Network(self.task.backbone.to_train(source), len(source.class_names)))
        job: Job = Job(trained, seed, learner, self.config.train.epochs)
        (run,) = sweep.run([job if cell == trained else self._on_validation(seed)])
        variables = run.checkpoint()["state"]["variables"]
        if cell != trained:
            variables["params"]["readout"] = self._read(run).refit
        frozen = Frozen.of(self.task.backbone, source)
        return Predictor.of(
            source, run, cell=cell, learner=learner, variables=variables, frozen=frozen
        )

    def _on_validation(self, seed: int) -> Job:
        """A seed's job with only the examples of the refit, so that no others are encoded."""
        data = self.task.dataset(self._name, seed)
        data = dataclasses.replace(data, train=data.val, test=data.val.take(slice(1)))
        source = dataclasses.replace(self._source, draw=lambda *_: data)
        task = dataclasses.replace(self.task, sources={self._name: source})
        return Audit(self.config, task).job(self.cells()[0], seed)

    def _network(self, run: Outcome) -> tuple[Extractor, dict[str, Any]]:
        """A run's last state: from images to features, and from those to logits."""
        variables = run.checkpoint()["state"]["variables"]
        if self._frozen:
            return self._frozen_extractor, variables["params"]["readout"]
        own = {name: tree["backbone"] for name, tree in variables.items() if "backbone" in tree}
        return extractor(self._backbone, own), variables["params"]["readout"]

    @functools.cached_property
    def _frozen_extractor(self) -> Extractor:
        return extractor(self._backbone, self._backbone.read_variables())

    def _read(self, run: Outcome) -> Reading:
        def inputs(examples: Split) -> np.ndarray:
            return np.asarray(run.job.data.images(run.job.pool, examples))

        data, l2 = run.job.data, self.config.refit_l2
        if self._frozen:
            readout = run.checkpoint()["state"]["variables"]["params"]["readout"]
            return probes.read(data, inputs, readout, l2)
        extract, readout = self._network(run)
        return probes.read(data, lambda examples: extract(inputs(examples)), readout, l2)

    def _mistakes(self, runs: list[Outcome], readings: list[Reading], group: int) -> list[Mistake]:
        """The most confident ones of the first seed that makes mistakes in the group."""
        for run, reading in zip(runs, readings, strict=True):
            wrong = mistakes.in_group(run.job.data, reading.logits, group)[:_MISTAKES_SHOWN]
            if len(wrong) and not run.diverged:
                examples = run.job.data.test.take(wrong)
                found = mistakes.described(run.seed, examples, reading.logits[wrong])
                return (
                    self._with_saliency(run, examples, found) if self._source.has_pixels else found
                )
        return []

    def _with_saliency(self, run: Outcome, examples: Split, found: list[Mistake]) -> list[Mistake]:
        data, pool = self.task.dataset(self._name, run.seed), self._source.pool
        images, neutral = (
            np.asarray(data.images(pool, examples)),
            mistakes.average_image(data, pool),
        )
        extract, readout = self._network(run)
        return [
            mistakes.with_saliency(mistake, image, neutral, extract, readout)
            for mistake, image in zip(found, images, strict=True)
        ]


def _probe_rows(measured: Measurements, readings: list[Reading]) -> list[Row]:
    runs, refits, probed = measured.runs, [], []
    for sample, reading in zip(measured.samples, readings, strict=True):
        refits.append({"test_correct": reading.refit_correct, "test_count": sample.counts})
        by_group = accuracy.group_accuracies(reading.attribute_correct, sample.counts)
        probed.append(sample.average(by_group, np.ones(len(by_group))))
    return [
        accuracy.estimate_row(runs, "attribute_accuracy", "test", "last", probed),
        *accuracy.rows_on_test(runs, refits, "last", (), measured.source.units, arm="refit"),
        *measured.group_rows(refits, arm="refit"),
    ]


STUDY = Audit
