"""How far a few unbiased labels go, when all the training data is biased."""

import dataclasses
from typing import ClassVar, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from sbias.core.findings import Findings
from sbias.core.predictor import Predictor
from sbias.core.study import GridStudy, check_list
from sbias.core.task import DIGIT_SETS, Request, Task
from sbias.errors import require
from sbias.methods.distrust import check_significance, independent
from sbias.reporting.results import Row
from sbias.studies.ours.few_labels import report
from sbias.studies.ours.few_labels.claims import claims
from sbias.studies.ours.few_labels.learner import Erasing, FewLabels, FewLabelsInSpectrum
from sbias.training.jobs import Cell, Job, Outcome


class _Arm(NamedTuple):
    counts: slice  # the label counts at which it runs; it uses none if that is empty
    erases: bool = False
    scramble: bool = False
    share: float = 0.0
    learner: type[FewLabels] = FewLabels


_EVERY, _MOST, _NONE = slice(None), slice(-1, None), slice(0)
_ARMS = {
    "distrust": _Arm(_EVERY, erases=True),
    "spectrum": _Arm(_MOST, erases=True, learner=FewLabelsInSpectrum),
    "val_only": _Arm(_EVERY, share=1.0),
    "both_sets": _Arm(_MOST, share=0.5),
    "random_inputs": _Arm(_MOST, erases=True, scramble=True),
    "random_spectrum": _Arm(_MOST, erases=True, scramble=True, learner=FewLabelsInSpectrum),
    "erm": _Arm(_NONE),
    "unbiased": _Arm(_NONE),
}


class FewLabelsStudy(GridStudy):
    title = "A few unbiased labels"
    question = (
        "With fully biased training data and a few unbiased examples, how close can a network get "
        "to the accuracy of training without the bias?"
    )
    # The validation examples are trained on, so they choose no checkpoint.
    model_options: ClassVar = {"selection": ("last",)}

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        check_list("datasets", config.datasets, DIGIT_SETS)
        check_list("arms", config.arms, _ARMS)
        check_list("labels", config.labels)
        check_significance(config.significance)
        return Request(config.datasets)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self._counts = sorted(config.labels)
        for source in self.task.sources.values():
            least, most = len(source.group_names) + 1, source.sizes["val"]
            require(
                len(source.attribute_names) > 1,
                f"{source.title} has no attribute to erase. Name its column by data.attribute, or "
                "plant one with --config.data.plant=color.",
            )
            require(
                least <= self._counts[0] and self._counts[-1] <= most,
                f"On {source.title}, labels must lie between {least} and {most}, the size of its "
                f"validation set; got {config.labels}.",
            )
            require(
                not config.develop or (source.spare and source.spare(config.seeds[0]).size),
                f"{source.title} leaves no training images unused. Lower data.max_train, or set "
                "develop=false.",
            )
        self._learners = {
            (name, kind): task.learner(kind, name)
            for name in task.sources
            for kind in (FewLabels, FewLabelsInSpectrum)
        }

    def cells(self) -> list[Cell]:
        return [
            {"dataset": name, "arm": arm, "labels": labels}
            for name in self.task.sources
            for arm in self.config.arms
            for labels in self._counts[_ARMS[arm].counts] or [0]
        ]

    def cost(self, cell: Cell) -> float:
        return self.task.pixels_per_round(cell["dataset"])

    def job(self, cell: Cell, seed: int) -> Job:
        name, arm = cell["dataset"], _ARMS[cell["arm"]]
        source = self.task.sources[name]
        data = self.task.dataset(name, seed, biased=cell["arm"] != "unbiased")
        if self.config.develop and source.spare:
            data = dataclasses.replace(data, test=source.spare(seed).take(slice(data.test.size)))
        knobs = {
            "labels": np.int32(cell["labels"] or data.val.size),
            "significance": np.float32(self.config.significance * arm.erases),
            "scramble": np.bool_(arm.scramble),
            "share": np.float32(arm.share),
            **independent(data, data.val, source.units),
        }
        learner, epochs = self._learners[name, arm.learner], self.config.train.epochs
        return Job(cell, seed, learner, epochs, source.pool, data, knobs)

    def model_of(self, run: Outcome, options: dict[str, str]) -> Predictor:
        found = super().model_of(run, options)
        if type(found.learner).predict is not FewLabels.predict:  # an added arm
            return found
        return dataclasses.replace(found, learner=Erasing(found.learner.model))

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        return self.task.rows(seeds, selections=("last",))

    def findings(self, outcomes: list[Outcome]) -> Findings:
        view = self.view(outcomes)
        notes = ["The unbiased examples are used for training, so they choose no checkpoint."]
        if not self.task.words.unbiased:
            notes.append(
                "Here they are the first examples of the validation set, which keeps the data's "
                "own group shares. Methods are therefore compared by their mean over groups."
            )
        if self.config.develop:
            notes.append("A development run: unused training images stand in for the test set.")
        judged = claims(view.rows, self.task.titles, self.config.arms, self._counts[-1])
        return report.findings(self.task, view, judged, notes)


STUDY = FewLabelsStudy
