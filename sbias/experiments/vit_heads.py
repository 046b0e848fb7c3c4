"""Head selection and the diversity loss on CI-MNIST (Nicolicioiu's poster; arXiv 2308.16274)."""

import numpy as np
from ml_collections import ConfigDict

from sbias.data import ci_mnist
from sbias.data.dataset import Dataset
from sbias.data.digest import digest
from sbias.data.mnist import load_mnist
from sbias.data.splits import UNBIASED
from sbias.errors import require
from sbias.experiments import accuracy, vit_heads_claims, vit_heads_report, vit_heads_rows
from sbias.experiments.study import Curves, DataSummary, Findings, GridStudy, by_cell, check_list
from sbias.experiments.thesis import learner_settings
from sbias.experiments.vit_heads_learner import HeadSelector
from sbias.methods import diversity
from sbias.models.vit import ViT
from sbias.reporting.results import select
from sbias.training.jobs import Cell, Job, Outcome


class VitHeads(GridStudy):
    title = "ViT heads on CI-MNIST"
    question = (
        "When the background gives a digit's parity away, do some attention heads still read the "
        "digit? Does keeping only those help, and does a loss that pushes heads apart help more?"
    )

    def __init__(self, config: ConfigDict):
        super().__init__(config)
        check_list("correlations", config.correlations)
        check_list("weights", config.weights)
        for weight in config.weights:
            diversity.check_weight(weight)
        for correlation in config.correlations:
            require(0 <= correlation <= 1, f"A correlation must lie in [0, 1], not {correlation}.")
        self._weights = [0.0, *(weight for weight in config.weights if weight > 0)]
        sizes = config.model.to_dict()
        model = ViT(**sizes | {name: sizes[name] or None for name in ("head_dim", "mlp_width")})
        model.grid(ci_mnist.SIDE, ci_mnist.SIDE)
        self._learner = HeadSelector(
            model, **learner_settings(config.train), **config.heads, **config.loss
        )
        self._digits = ci_mnist.ci_mnist(
            load_mnist(config.data.dir),
            max_train=config.data.max_train,
            max_test=config.data.max_test,
        )
        for cell in self.cells():
            self._dataset(cell, config.seeds[0])  # refuses ratios out of range
        self.data = DataSummary(
            self._digits.source,
            {split: self._digits.sizes[split] for split in accuracy.SPLITS},
            digest(self._digits.pool, self._digits.even),
        )

    def cells(self) -> list[Cell]:
        biased = [
            {"training": "biased", "correlation": correlation, "weight": weight}
            for correlation in self.config.correlations
            for weight in self._weights
        ]
        return [*biased, {"training": "unbiased", "correlation": UNBIASED, "weight": 0.0}]

    def cost(self, cell: Cell) -> float:
        return 1.0 if cell["weight"] else 0.8

    def job(self, cell: Cell, seed: int) -> Job:
        data = self._dataset(cell, seed)
        biased = self._dataset(cell, seed, in_distribution=True)
        # The same digits validate either way, so that the two differ in their bias alone.
        biased = biased.replace(val=biased.val.take(slice(data.val.size)))  # type: ignore[attr-defined]
        knobs = {"weight": np.float32(cell["weight"]), "biased": biased}
        epochs = self.config.train.epochs
        return Job(cell, seed, self._learner, epochs, self._digits.pool, data, knobs)

    def curves(self, outcome: Outcome) -> Curves:
        record = outcome.record
        y = {("train", "loss"): record.curves["loss"]}
        for name, arm in vit_heads_rows.ARMS.items():
            metric = "accuracy" if name == "all" else f"{name}_accuracy"
            for split in (*accuracy.SPLITS, "biased_test"):
                y[split, metric] = vit_heads_rows.arm_curve(record, arm, split)
        return Curves(accuracy.epochs_axis(outcome), y)

    def findings(self, outcomes: list[Outcome]) -> Findings:
        rows = [row for seeds in by_cell(outcomes) for row in vit_heads_rows.cell_rows(seeds)]
        biased = select(rows, training="biased")
        claims = [
            claim
            for weight in self._weights[1:2]
            for index, correlation in enumerate(self.config.correlations)
            for claim in vit_heads_claims.claims(biased, correlation, weight, controls=index == 0)
        ]
        view = vit_heads_report.View(outcomes, rows, self.config.correlations, self._weights)
        notes = [
            f"{self.data.sizes['val']:,} validation digits choose the heads and the epoch. They "
            "are unbiased, except in the arms that select on biased data. Test digits choose "
            "nothing, except in figures marked oracle."
        ]
        return Findings(view.summary(), rows, claims, view.tables(), view.sections(), notes)

    def _dataset(self, cell: Cell, seed: int, in_distribution: bool = False) -> Dataset:
        blue = left = ci_mnist.UNBIASED
        if cell["training"] == "biased":
            correlation, offset = cell["correlation"], self.config.data.blue_offset
            blue = (round(correlation + offset, 9), round(1 - correlation + offset, 9))
            left = self.config.data.box_left
        return self._digits.dataset(seed, blue=blue, left=left, in_distribution=in_distribution)


STUDY = VitHeads
