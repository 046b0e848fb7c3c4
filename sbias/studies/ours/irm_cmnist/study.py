"""A check against outside results: the Colored MNIST table of Arjovsky et al. (2019)."""

from typing import ClassVar, cast

import numpy as np
from ml_collections import ConfigDict

from sbias.core import accuracy
from sbias.core.findings import Curves, Findings
from sbias.core.predictor import Predictor, stretching
from sbias.core.study import GridStudy, check_list
from sbias.core.task import DataSummary, Task
from sbias.data import irm_cmnist, mnist
from sbias.data.digest import digest
from sbias.methods.tunable import Tunable
from sbias.models.colour_mlp import ColourMLP
from sbias.reporting.results import Row
from sbias.reporting.sampling import share
from sbias.studies.ours.irm_cmnist import report
from sbias.studies.ours.irm_cmnist.claims import NAMES, OTHER_DATA, claims
from sbias.studies.ours.irm_cmnist.learner import STEPS_PER_ROUND, InvariantMLP
from sbias.training.jobs import Cell, Job, Outcome

_FULL_SIZES = {"train": 50_000, "test": 10_000}
_SPLITS = ("train", "test")
_CLASS_NAMES = ("high digit", "low digit")


class IrmCmnist(GridStudy):
    title = "IRM on Colored MNIST"
    question = "Does sbias reproduce the accuracies that Arjovsky et al. (2019) published?"
    x_name = "step"
    extends_by_epochs = False
    model_options: ClassVar = {"selection": ("last",)}  # the protocol has no validation data

    @classmethod
    def request(cls, config: ConfigDict) -> None:
        """Its digits come in environments, which a `Source` does not plant."""

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        check_list("arms", config.arms, NAMES)
        self._learners = {arm: InvariantMLP(**config[arm], grey=arm == "grey") for arm in NAMES}
        digits = mnist.load_mnist(config.data.dir)
        self._digits = irm_cmnist.load(digits, config.data.max_train, config.data.max_test)
        self._image_shape = (*digits.train_images.shape[1:3], 3)
        sizes = {"train": self._digits.train, "test": self._digits.test}
        self._comparable = digits.is_mnist and sizes == _FULL_SIZES
        fingerprint = digest(self._digits.pool, self._digits.low.astype(np.uint8))
        notes = [] if self._comparable else [OTHER_DATA]
        self.data = DataSummary(digits.source, sizes, fingerprint, notes)

    def cells(self) -> list[Cell]:
        return [{"arm": arm} for arm in self.config.arms]

    def cost(self, cell: Cell) -> float:
        learner = self._learners.get(cell["arm"], self._learners["erm"])
        pixels = self._digits.pool.shape[1]
        return learner.steps * learner.width * (2 * pixels + 3 * learner.width)

    def job(self, cell: Cell, seed: int) -> Job:
        learner = self._learners[cell["arm"]]
        return Job(cell, seed, learner, learner.rounds, self._digits.pool, self._digits.draw(seed))

    def model_of(self, run: Outcome, options: dict[str, str]) -> Predictor:
        trained, shape = cast(InvariantMLP, run.job.learner), self._image_shape
        learner = Tunable(ColourMLP(trained.width, trained.grey))
        variables = {"params": run.checkpoint()["state"]["params"]}
        framing = stretching(shape)
        return Predictor(_CLASS_NAMES, shape, framing, run.cell, run.seed, learner, variables)

    def curves(self, outcome: Outcome) -> Curves:
        curves = outcome.record.curves
        # The loop averages a round's loss over all its slots, also those that a short one skips.
        taken = np.diff(curves["step"], prepend=-1)
        y = {("train", "loss"): curves["loss"] * STEPS_PER_ROUND / taken}
        return Curves(
            curves["step"], y | {(s, "accuracy"): curves[f"{s}_accuracy"] for s in _SPLITS}
        )

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        train, test = ([run.record.curves[f"{s}_accuracy"][-1] for run in seeds] for s in _SPLITS)
        estimates = [share(value, self._digits.test) for value in test]
        return [
            accuracy.seed_row(seeds, "accuracy", "train", "last", train),
            accuracy.estimate_row(seeds, "accuracy", "test", "last", estimates),
        ]

    def findings(self, outcomes: list[Outcome]) -> Findings:
        view = self.view(outcomes)
        return report.findings(view, claims(view.rows, self.config.arms, self._comparable))


STUDY = IrmCmnist
