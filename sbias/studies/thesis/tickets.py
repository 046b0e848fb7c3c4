"""Iterative magnitude pruning in stages: each level is a run of its own, saved and resumable."""

import abc
import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import flax.linen as nn
import jax
import numpy as np
from ml_collections import ConfigDict

from sbias.core import accuracy
from sbias.core.study import Study
from sbias.core.task import Task
from sbias.data.dataset import Dataset
from sbias.errors import require
from sbias.methods import pruning
from sbias.methods.pruning import PrunedClassifier, Ticket
from sbias.reporting.results import Row
from sbias.training.classifier import Classifier, Variables
from sbias.training.jobs import Cell, Job, Outcome, cell_name
from sbias.training.learner import stream
from sbias.training.stopping import Stop, until_settled
from sbias.training.sweep import Sweep

_prune = jax.jit(pruning.prune, static_argnames=("factor", "scope"))
_Kind = TypeVar("_Kind", bound=Classifier)


class Chain(NamedTuple):
    """One way of pruning, level after level, on the biased or unbiased version of a data set."""

    dataset: str
    arm: str
    scope: str
    factor: float

    def cell(self, level: int) -> Cell:
        """Level 0 is the dense network, which all scopes and factors share."""
        how = {"scope": self.scope, "factor": self.factor} if level else {}
        return {"dataset": self.dataset, "arm": self.arm, **how, "level": level}


class PruningStudy(Study):
    extends_by_epochs = False
    stop: Stop | None = None  # ends a level before its last epoch

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self.rewind_step = config.pruning.rewind_step
        for field, value in (
            ("pruning.rewind_step", self.rewind_step),
            ("train.curve_test_examples", config.train.curve_test_examples),
        ):
            require(value >= 0, f"{field} cannot be negative; got {value}.")
        self._data: dict[tuple[str, str, int], Dataset] = {}
        self._starts: dict[tuple[str, str, int], Variables] = {}
        self._finished: dict[tuple[str, int], Outcome] = {}
        for name, source in self.task.sources.items():
            steps = self.steps(name)
            require(
                self.rewind_step < steps,
                f"pruning.rewind_step is {self.rewind_step}, but a run on {source.title} has only "
                f"{steps} steps. Rewind to an earlier step, or train for longer.",
            )

    @abc.abstractmethod
    def chains(self) -> dict[Chain, int]:
        """Every chain, with the last level of it that is trained."""

    def goes_on(self, chain: Chain, level: int, seed: int) -> bool:
        """Whether a seed trains this pruned level, once the levels before it have finished."""
        return True

    def finished(self, chain: Chain, level: int, seed: int) -> Outcome:
        return self._finished[cell_name(chain.cell(level)), seed]

    def learner(self, dataset: str, steps_per_round: int = 0) -> PrunedClassifier:
        """Rounds of another length leave each step's learning rate as it is."""
        settings = self.task.settings(dataset)
        if steps_per_round:
            share = steps_per_round / self.task.steps_per_round(dataset)
            schedule = self.task.training.schedule.in_rounds_of(share)
            settings |= {"steps_per_round": steps_per_round, "rate_schedule": schedule}
        else:
            settings["stop"] = self.stop
        prefix = self.config.train.curve_test_examples
        return PrunedClassifier(self.task.cnn(), curve_test_examples=prefix, **settings)

    def steps(self, dataset: str) -> int:
        """The length of a level."""
        return self.config.train.epochs * self.task.steps_per_round(dataset)

    def data_of(self, dataset: str, arm: str, seed: int) -> Dataset:
        if (dataset, arm, seed) not in self._data:
            self._data[dataset, arm, seed] = self.task.dataset(
                dataset, seed, biased=arm == "biased"
            )
        return self._data[dataset, arm, seed]

    def draw_variables(self, dataset: str, key: jax.Array) -> Variables:
        """The weights that a `Classifier` with this key would start from."""
        data = self.data_of(dataset, "biased", self.config.seeds[0])
        images = data.images(self.task.sources[dataset].pool, data.train.take(slice(1)))
        return jax.device_get(_initialise(self.task.cnn(), stream(key, "weights"), images))

    def cells(self) -> list[Cell]:
        levels = [cell for level in self._stages() for cell in self._level_cells(level)]
        return [*self._rewind_cells(), *levels]

    def cost(self, cell: Cell) -> float:
        name = cell["dataset"]
        height, width = self.task.sources[name].pool.shape[1:3]
        return cell.get("rewind_step", self.steps(name)) * height * width

    def train(self, sweep: Sweep) -> list[Outcome]:
        seeds, outcomes = self.config.seeds, []
        for cell in self._level_cells(0):
            for seed in seeds:
                variables = self.draw_variables(cell["dataset"], jax.random.key(seed))
                self._starts[cell["dataset"], cell["arm"], seed] = variables
        # The dense level starts from the initial weights, and only later ones are rewound.
        dense = [self._dense_job(cell, seed) for cell in self._level_cells(0) for seed in seeds]
        early = [self._dense_job(cell, seed) for cell in self._rewind_cells() for seed in seeds]
        for run in sweep.run(early):
            self._starts[run.cell["dataset"], run.cell["arm"], run.seed] = trained(run).variables
            outcomes.append(run)
        for level in self._stages():
            jobs = self._pruned_jobs(level) if level else dense
            finished = [until_settled(run) for run in sweep.run(jobs)]
            self._finished |= {(cell_name(run.cell), run.seed): run for run in finished}
            outcomes += finished
        return outcomes

    def finished_runs(self, sweep: Sweep, cell: Cell, seed: int) -> list[Outcome]:
        """A level's job is cut from the levels before it, but from no other seed."""
        config = copy.deepcopy(self.config)
        config.seeds = (seed,)
        return type(self)(config, self.task).train(sweep)

    def ticket(self, chain: Chain, level: int, seed: int) -> Ticket:
        """The mask of a level, cut from the trained level before it, with its rewound weights."""
        start = self._starts[chain.dataset, chain.arm, seed]
        if level == 0:
            return Ticket(pruning.dense_mask(start["params"]), start)
        return cut(self.finished(chain, level - 1, seed), chain, start)

    def length_note(self) -> str:
        lengths = ", ".join(
            f"{source.title} {self.steps(name) // self.task.steps_per_epoch(name)} "
            f"({self.steps(name):,} steps)"
            for name, source in self.task.sources.items()
        )
        target = f"step {self.rewind_step}" if self.rewind_step else "the initial weights"
        epochs = "The limit on epochs" if self.stop else "Epochs"
        return f"Each level is rewound to {target}. {epochs} for each run: {lengths}."

    def _stages(self) -> range:
        return range(max(self.chains().values()) + 1)

    def _level_cells(self, level: int) -> list[Cell]:
        cells = [chain.cell(level) for chain, last in self.chains().items() if level <= last]
        return list({cell_name(cell): cell for cell in cells}.values())

    def _rewind_cells(self) -> list[Cell]:
        return [
            {"dataset": cell["dataset"], "arm": cell["arm"], "rewind_step": self.rewind_step}
            for cell in self._level_cells(0)
            if self.rewind_step
        ]

    def _dense_job(self, cell: Cell, seed: int) -> Job:
        start = self._starts[cell["dataset"], cell["arm"], seed]
        return self._job(cell, seed, Ticket(pruning.dense_mask(start["params"]), start))

    def _pruned_jobs(self, level: int) -> list[Job]:
        return [
            self._job(chain.cell(level), seed, self.ticket(chain, level, seed))
            for chain, last in self.chains().items()
            if level <= last
            for seed in self.config.seeds
            if self.goes_on(chain, level, seed)
        ]

    def _job(self, cell: Cell, seed: int, ticket: Ticket) -> Job:
        name = cell["dataset"]
        learner, rounds = self.learner(name), self.config.train.epochs
        if "rewind_step" in cell:
            learner, rounds = self.learner(name, steps_per_round=self.rewind_step), 1
        data = self.data_of(name, cell["arm"], seed)
        return Job(cell, seed, learner, rounds, self.task.sources[name].pool, data, ticket)


@functools.partial(jax.jit, static_argnums=0)
def _initialise(model: nn.Module, key: jax.Array, images: np.ndarray) -> Variables:
    return dict(model.init(key, images))


def trained(run: Outcome) -> Ticket:
    """A finished run's mask and last weights."""
    variables = run.checkpoint()["state"]["variables"]
    return Ticket(variables.pop("mask"), variables)


def cut(run: Outcome, chain: Chain, start: Variables) -> Ticket:
    """The level after `run`, rewound to `start`."""
    mask, variables = trained(run)
    mask = _prune(variables["params"], mask, chain.factor, chain.scope)
    return Ticket(jax.device_get(mask), spoiled_like(variables, start))


def recast(learner: Classifier, kind: type[_Kind]) -> _Kind:
    """Another kind of learner with the same settings."""
    return kind(**{field.name: getattr(learner, field.name) for field in dataclasses.fields(kind)})


def spoiled_like(origin: Any, variables: Variables) -> Variables:
    """`variables`, or NaN if `origin` diverged: what is cut from such a run must diverge too."""
    if all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(origin)):
        return variables
    return jax.tree.map(lambda leaf: np.full_like(leaf, np.nan), variables)


def density_rows(seeds: Sequence[Outcome]) -> list[Row]:
    """A cell's share of kept weights for each layer, and for the layer "all"."""
    counts = [pruning.layer_counts(run.record.last) for run in seeds]
    layers = {layer: np.array([run[layer] for run in counts]) for layer in counts[0]}
    if not layers:
        return []
    layers["all"] = np.sum(list(layers.values()), axis=0)
    ids = tuple(run.seed for run in seeds)
    return [
        Row(seeds[0].cell | {"layer": layer}, "density", "train", "last", ids, n[:, 0] / n[:, 1])
        for layer, n in layers.items()
    ]


def emptied_layers(run: Outcome) -> list[str]:
    """Layers without a weight left. Behind one, the network no longer sees its input."""
    return [layer for layer, (kept, _) in pruning.layer_counts(run.record.last).items() if not kept]


def last_rows(seeds: Sequence[Outcome], subjects: np.ndarray | None = None) -> list[Row]:
    """What is reported of a level: its accuracies at the end of training, and its densities."""
    accuracies = accuracy.accuracy_rows(seeds, selections=["last"], subjects=subjects)
    return accuracies + density_rows(seeds)
