"""What the CartPole studies share: from a config to jobs, and from outcomes to rows."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from sbias.core.accuracy import seed_row
from sbias.core.curves import until_diverged
from sbias.core.findings import Curves
from sbias.core.predictor import Predictor
from sbias.core.study import GridStudy
from sbias.core.task import DataSummary, Task
from sbias.core.views import axes_of
from sbias.errors import UserError, require
from sbias.methods import diversity
from sbias.models.vit import ViT
from sbias.reporting.page import Picture
from sbias.reporting.results import Row
from sbias.rl import drawing, oracle
from sbias.rl.agent import View
from sbias.rl.dqn import DQN, Knobs
from sbias.rl.environment import DOTS, STEP_LIMIT
from sbias.rl.trials import VALIDATION_DOTS
from sbias.training.jobs import Cell, Job, Outcome
from sbias.training.learner import Metrics
from sbias.training.optimizer import Optimizer
from sbias.training.sweep import Sweep

SOLVED = 180
SELECTIONS = {"val": "best validation checkpoint", "last": "end of training"}
# For each arm, the dot in training and in the episodes that choose its checkpoint.
ARMS = {
    "unbiased": ("random", "random"),
    "biased": ("biased", "biased"),
    "diversity": ("biased", "biased"),
    "unbiased_checkpoint": ("biased", "random"),
}


def returns(dot: str) -> dict[str, str]:
    """The query for the test return under a dot."""
    return {"metric": "return", "dot": dot, "heads": "all"}


def return_curve(dot: str) -> dict[str, str]:
    """The query for the validation return during training."""
    return {"split": "val", "metric": f"{dot}_dot_return"}


class Setting(NamedTuple):
    """What may differ between the runs of a study."""

    motion_contrast: float
    dot_radius: float
    discount: float
    horizon: int
    diversity_weight: float = 0.0

    @classmethod
    def of(cls, config: ConfigDict) -> "Setting":
        view, dqn = config.view, config.dqn
        return cls(view.motion_contrast, view.dot_radius, dqn.discount, dqn.horizon)

    def check(self) -> None:
        contrast, radius = self.motion_contrast, self.dot_radius
        require(contrast >= 0, f"motion_contrast must be 0 or more; got {contrast}.")
        require(
            0 < radius <= drawing.MAX_DOT_RADIUS,
            f"dot_radius must be above 0 and at most {drawing.MAX_DOT_RADIUS:g} pixels, "
            f"to fit beside the pole; got {radius}.",
        )
        require(0 < self.discount < 1, f"discount must lie between 0 and 1; got {self.discount}.")
        diversity.check_weight(self.diversity_weight)


class CartPoleStudy(GridStudy):
    x_name = "update"
    measure = ("Return with a random dot", returns("random"), return_curve("random"))

    @classmethod
    def request(cls, config: ConfigDict) -> None:
        """The game is simulated."""

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        Setting.of(config).check()
        settings = [self.setting(cell) for cell in self.cells()]
        for setting in settings:
            setting.check()
        self._diversifies = any(setting.diversity_weight for setting in settings)
        dqn = {name: value for name, value in config.dqn.items() if name != "discount"}
        learner = DQN(
            ViT(outputs=2, **config.model),
            Optimizer("adam", config.train.learning_rate),
            frames=config.view.frames,
            batch_size=config.train.batch_size,
            steps_per_epoch=config.train.steps_per_epoch,
            val_episodes=config.val_episodes,
            test_episodes=config.test_episodes,
            normalise_diversity=config.diversity.normalise,
            selects_heads=config.get("select_heads", False),
            **dqn,
        )
        self._learners = {s: dataclasses.replace(learner, horizon=s.horizon) for s in settings}
        self.data = DataSummary(
            f"simulated CartPole, drawn as {drawing.HEIGHT}×{drawing.WIDTH} frames",
            {"val episodes": config.val_episodes, "test episodes": config.test_episodes},
            fingerprint="",
        )

    @abc.abstractmethod
    def setting(self, cell: Cell) -> Setting: ...

    def cost(self, cell: Cell) -> float:
        return 1.7 if self.setting(cell).diversity_weight else 1.0

    def job(self, cell: Cell, seed: int) -> Job:
        setting = self.setting(cell)
        dot, validation_dot = ARMS[cell["arm"]]
        knobs = Knobs(
            np.int32(DOTS.index(dot)),
            np.int32(VALIDATION_DOTS.index(validation_dot)),
            View(np.float32(setting.dot_radius), np.float32(setting.motion_contrast)),
            np.float32(setting.discount),
            np.float32(setting.diversity_weight) if self._diversifies else None,
        )
        learner, epochs = self._learners[setting], self.config.train.epochs
        return Job(cell, seed, learner, epochs, oracle.solve(), knobs=knobs)

    def predictor(self, sweep: Sweep, seed: int, wanted: Cell) -> Predictor:
        raise UserError(
            "CartPole trains an agent, which values actions and classifies no images. Open its "
            "checkpoints with Orbax, as docs/checkpoints.md shows."
        )

    def curves(self, outcome: Outcome) -> Curves:
        record = outcome.record
        epochs = np.arange(record.rounds + 1)
        y = {("train", "loss"): record.curves["loss"]}
        for metric in ("return", "follow_rate"):
            for dot, values in zip(VALIDATION_DOTS, record.curves[metric].T, strict=True):
                y["val", f"{dot}_dot_{metric}"] = until_diverged(record, values)
        return Curves(epochs * self.config.train.steps_per_epoch, y)

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        """The test results of one cell, which gains the keys `heads` and `dot`."""
        updates = [self.curves(run).x[run.record.chosen_round] for run in seeds]
        rows = [seed_row(seeds, "updates", "val", "val", updates)]
        for selection in SELECTIONS:
            each_seed = [dict(_test_figures(examined(run, selection))) for run in seeds]
            for heads, metric, dot in each_seed[0]:
                values = [each[heads, metric, dot] for each in each_seed]
                rows.append(
                    seed_row(seeds, metric, "test", selection, values, heads=heads, dot=dot)
                )
        return rows


def on_return_scale(picture: Picture, axis: str) -> Picture:
    for ax in axes_of(picture):
        ax.set(**{f"{axis}lim": (0, STEP_LIMIT + 5)})
    return picture


def examined(run: Outcome, selection: str) -> Metrics:
    return run.record.chosen if selection == "val" else run.record.last


def _test_figures(measured: Metrics) -> Iterator[tuple[tuple[str, str, str], float]]:
    """One run's figures by (heads, metric, dot)."""
    by_dot = {("all", name): measured[name] for name in ("return", "follow_rate", "flip_rate")}
    for metric in ("return", "follow_rate") if "best_head" in measured else ():
        each_head = measured[f"head_{metric}"]
        by_dot["random_head", metric] = each_head.mean(axis=0)
        for index, data in enumerate(("biased", "unbiased")):
            by_dot[f"{data}_head", metric] = each_head[measured["best_head"][index]]
            by_dot[f"{data}_subset", metric] = measured[f"subset_{metric}"][index]
    for (heads, metric), values in by_dot.items():
        for dot, value in zip(DOTS, values, strict=True):
            if metric == "return" or dot != "absent":
                yield (heads, metric, dot), value
