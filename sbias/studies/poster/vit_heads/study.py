"""Head selection and the diversity loss on CI-MNIST (Nicolicioiu's poster; arXiv 2308.16274)."""

import dataclasses
import math
from typing import ClassVar

import numpy as np
from ml_collections import ConfigDict

from sbias.core.builders import View
from sbias.core.curves import SPLITS, epochs_axis
from sbias.core.findings import Curves, Findings
from sbias.core.predictor import Predictor
from sbias.core.study import GridStudy, check_list
from sbias.core.task import Request, Task
from sbias.errors import require
from sbias.methods import diversity, head_selection
from sbias.models.vit import ViT
from sbias.reporting.results import Row
from sbias.studies.poster.vit_heads import report
from sbias.studies.poster.vit_heads import rows as vit_heads_rows
from sbias.studies.poster.vit_heads.claims import OTHER_RATE, POSTER_FORMULA, claims
from sbias.studies.poster.vit_heads.data import Digits, Dominoes, Images, OwnImages
from sbias.studies.poster.vit_heads.learner import HeadSelector
from sbias.training.jobs import Cell, Job, Outcome

_OWN_QUESTION = (
    "When an attribute predicts the label, do some attention heads still use the object? Does "
    "keeping only those help, and does a loss that pushes heads apart help more?"
)


class VitHeads(GridStudy):
    title = "ViT heads on CI-MNIST"
    question = (
        "When the background predicts a digit's parity, do some attention heads still use the "
        "digit? Does keeping only those help, and does a loss that pushes heads apart help more?"
    )
    measure = ("Test accuracy", {"heads": "all"}, {})
    model_options: ClassVar = GridStudy.model_options | {
        "heads": tuple(name for name, arm in vit_heads_rows.ARMS.items() if not arm.averaged)
    }

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        """Own data only: CI-MNIST has two attributes, and the study builds it."""
        patch = max(config.model.patch, 1)
        return Request(needs_bias=True, judges_claims=True, side_multiple=patch)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        check_list("correlations", config.correlations)
        check_list("weights", config.weights)
        for weight in (*config.weights, config.loss.poster_weight):
            diversity.check_weight(weight)
        rate = config.train.other_learning_rate
        require(
            0 <= rate < math.inf and rate != config.train.learning_rate,
            f"train.other_learning_rate is {rate:g}. Give 0 for none, or a positive rate that is "
            "not train.learning_rate.",
        )
        for correlation in config.correlations:
            require(0 <= correlation <= 1, f"A correlation must lie in [0, 1], not {correlation}.")
        self._weights = [0.0, *(weight for weight in config.weights if weight > 0)]
        sizes = config.model.to_dict()
        model = ViT(**sizes | {name: sizes[name] or None for name in ("head_dim", "mlp_width")})
        built_in = Dominoes if config.data.cifar else Digits
        self._images: Images = OwnImages(config, task) if task.own else built_in(config)
        self.data = self._images.summary
        if not isinstance(self._images, Digits):
            self.title = "ViT heads" if task.own else "ViT heads on dominoes"
            self.question = _OWN_QUESTION
        model = model.clone(outputs=len(self._images.class_names))
        model.grid(*self._images.pool.shape[1:3])
        form = {name: config.loss[name] for name in ("normalise", "top", "exact_cosine")}
        self._learner = main = HeadSelector(
            model, **task.training.settings(), **config.heads, **form
        )
        other_rate = task.training.settings(learning_rate=rate) if rate else {}
        self._variants = {
            POSTER_FORMULA: dataclasses.replace(main, normalise=False, top="probability"),
            OTHER_RATE: dataclasses.replace(main, **other_rate),
        }
        for cell in self.cells():
            self._images.draw(cell, config.seeds[0])  # refuses ratios out of range

    def cells(self) -> list[Cell]:
        biased = [
            {"training": "biased", "correlation": correlation, "weight": weight}
            for correlation in self._images.correlations
            for weight in self._weights
        ]
        first, cells = biased[0], list(biased)
        if weight := self.config.loss.poster_weight:
            cells.append(first | {"training": POSTER_FORMULA, "weight": weight})
        if self.config.train.other_learning_rate:
            cells += [first | {"training": OTHER_RATE, "weight": w} for w in self._weights[:2]]
        correlation = self._images.unbiased_correlation
        if self.config.ceiling and correlation is not None:
            cells.append({"training": "unbiased", "correlation": correlation, "weight": 0.0})
        return cells

    def cost(self, cell: Cell) -> float:
        return 1.0 if cell["weight"] else 0.8

    def job(self, cell: Cell, seed: int) -> Job:
        data, knobs = self._images.draw(cell, seed)
        knobs = {"weight": np.float32(cell["weight"]), **knobs}
        learner = self._variants.get(cell["training"], self._learner)
        return Job(cell, seed, learner, self.config.train.epochs, self._images.pool, data, knobs)

    def model_of(self, run: Outcome, options: dict[str, str]) -> Predictor:
        found, trained, record = super().model_of(run, options), run.job.learner, run.record
        found = dataclasses.replace(found, class_names=self._images.class_names)
        if not isinstance(trained, HeadSelector):  # an added arm
            return found
        is_last = options["selection"] == "last"
        require(
            is_last or options["heads"] == "best_head",
            "A run keeps its last epoch, and the epoch of its best single head. Leave out "
            'selection="val", or add heads="best_head".',
        )
        epoch = record.rounds if is_last else record.chosen_round
        which = vit_heads_rows.shares(record, vit_heads_rows.ARMS[options["heads"]])[epoch].argmax()
        kept = record.curves["kept"][epoch, which]
        mask = head_selection.layer_masks(trained.model, kept, trained.layer)
        params = trained.model.with_mask(found.variables["params"], mask)
        return dataclasses.replace(found, variables={"params": params}, head=0)

    def curves(self, outcome: Outcome) -> Curves:
        record = outcome.record
        y = {("train", "loss"): record.curves["loss"]}
        for name, arm in vit_heads_rows.ARMS.items():
            metric = "accuracy" if name == "all" else f"{name}_accuracy"
            for split in (*SPLITS, "biased_test"):
                y[split, metric] = vit_heads_rows.arm_curve(record, arm, split)
        return Curves(epochs_axis(outcome), y)

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        own = self.task.source() if self.task.own else None
        return vit_heads_rows.cell_rows(seeds, own, self._images.group_names)

    def findings(self, outcomes: list[Outcome]) -> Findings:
        def build(view: View) -> Findings:
            judged = [] if self.task.own else claims(view.rows, self.config.to_dict())
            return report.findings(
                view, self._images, self.config.train.other_learning_rate, judged
            )

        return self.report_grid(build, VitHeads.cells(self), outcomes)


STUDY = VitHeads
