"""Training on biased data ends closer to the initial weights than on unbiased data (§3.2)."""

import dataclasses
import functools
from typing import cast

import jax
from ml_collections import ConfigDict

from sbias.core import accuracy
from sbias.core.curves import classifier_curves, until_diverged
from sbias.core.findings import Curves, Findings
from sbias.core.study import GridStudy, check_list
from sbias.core.task import BIAS_ARMS, DIGIT_SETS, Request, Task
from sbias.data.dataset import Dataset
from sbias.errors import require
from sbias.models.resnet import ResNet
from sbias.reporting.results import Row
from sbias.studies.thesis.depths import cnn_cost, cnn_names, named_cnn
from sbias.studies.thesis.distance import report
from sbias.studies.thesis.distance.learner import DistanceClassifier
from sbias.training.classifier import Classifier
from sbias.training.jobs import Cell, Job, Outcome
from sbias.training.sweep import Sweep

_RESNETS = {"resnet-18": 18, "resnet-34": 34}
_SPLIT_CAPS = {"train": "max_train", "val": "max_val", "test": "max_test"}


class Distance(GridStudy):
    title = "Distance to initialisation"
    question = "Does a network that learns the bias stay closer to its initial weights?"

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        check_list("datasets", config.datasets, DIGIT_SETS)
        check_list("models", config.models, [*cnn_names(config.model.widths), *_RESNETS])
        require(config.resnet.steps >= 0, "resnet.steps must be 0 (train.epochs) or more.")
        for field in _SPLIT_CAPS.values():
            cap = config.resnet[field]
            require(
                cap == 0 or cap >= 8, f"resnet.{field} must be 0 (no cap) or at least 8, not {cap}."
            )
        return Request(config.datasets, needs_control=True, judges_claims=True)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self._learners = {model: self._learner(model) for model in config.models}

    def _learner(self, model: str) -> DistanceClassifier:
        resnet = self.config.resnet
        if model not in _RESNETS:
            return DistanceClassifier(named_cnn(self.task, model), **self.task.training.settings())
        settings = self.task.training.settings(learning_rate=resnet.learning_rate)
        if resnet.steps:
            # One round, whose end is examined on whole splits: its two-point curve needs little.
            settings |= {"curve_train_examples": 64, "curve_test_examples": 64}
            training = self.task.training
            settings["rate_schedule"] = training.schedule.in_rounds_of(training.epochs)
        network = ResNet(
            len(self.task.source().class_names), depth=_RESNETS[model], width=resnet.width
        )
        return DistanceClassifier(network, steps_per_round=resnet.steps, **settings)

    def cells(self) -> list[Cell]:
        return [
            {"dataset": dataset, "model": model, "arm": arm}
            for dataset in self.task.sources
            for model in self.config.models
            for arm in BIAS_ARMS
        ]

    def cost(self, cell: Cell) -> float:
        job = self.job(cell, self.config.seeds[0])
        learner = cast(Classifier, job.learner)
        images = job.rounds * (learner.steps_per_round * learner.batch_size or job.data.train.size)
        if isinstance(learner.model, ResNet):
            return images * 3 * learner.model.depth * (learner.model.width / 64) ** 2
        return images * cnn_cost(learner.model)

    def job(self, cell: Cell, seed: int) -> Job:
        name, learner = cell["dataset"], self._learners[cell["model"]]
        data = self.task.dataset(name, seed, biased=cell["arm"] == "biased")
        if cell["model"] in _RESNETS:
            data = self._capped(data)
        rounds = 1 if learner.steps_per_round else self.config.train.epochs
        return Job(cell, seed, learner, rounds, self.task.sources[name].pool, data)

    def _capped(self, data: Dataset) -> Dataset:
        """The start of each split, which keeps the shares of its groups."""
        splits = {
            split: getattr(data, split).take(slice(self.config.resnet[field] or None))
            for split, field in _SPLIT_CAPS.items()
        }
        return dataclasses.replace(data, **splits)

    def train(self, sweep: Sweep) -> list[Outcome]:
        jobs = [self.job(cell, seed) for cell in self.cells() for seed in self.config.seeds]
        outcomes = sweep.run([job for job in jobs if job.cell["model"] not in _RESNETS])
        if jax.default_backend() == "cpu":
            sweep = dataclasses.replace(sweep, devices=1)  # a ResNet for each core exceeds 4 GB
        return outcomes + sweep.run([job for job in jobs if job.cell["model"] in _RESNETS])

    def curves(self, outcome: Outcome) -> Curves:
        curves, record = classifier_curves(outcome), outcome.record
        if "distance" not in record.curves:  # an added arm with another kind of learner
            return curves
        distance = until_diverged(record, record.curves["distance"].astype(float))
        return Curves(curves.x, curves.y | {("train", "distance"): distance})

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        rows = accuracy.accuracy_rows(seeds, selections=("last",), subjects=self.task.units)
        if "distance" not in seeds[0].record.curves:
            return rows
        distances = [run.record.curves["distance"][-1] for run in seeds]
        return [accuracy.seed_row(seeds, "distance", "train", "last", distances), *rows]

    def findings(self, outcomes: list[Outcome]) -> Findings:
        build = functools.partial(report.findings, self.task, self._resnet_notes())
        return self.report_grid(build, Distance.cells(self), outcomes)

    def _resnet_notes(self) -> list[str]:
        resnet = self.config.resnet
        cuts = [f"{resnet.steps:,} steps"] if resnet.steps else []
        cuts += [
            f"at most {resnet[field]:,} {split} examples"
            for split, field in _SPLIT_CAPS.items()
            if resnet[field]
        ]
        if not set(self.config.models) & set(_RESNETS):
            return ["The ResNets are left out; add resnet-18 and resnet-34 to --config.models."]
        note = (
            f"The ResNets train briefly ({', '.join(cuts)}), so their distances compare between "
            "arms only, and not with the CNNs' or the published ones."
        )
        return [note] if cuts else []


STUDY = Distance
