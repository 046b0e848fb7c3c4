"""One seed's experiment: a random sample of networks, a search, and the test of their winners."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sbias.core.accuracy import last_accuracy
from sbias.core.task import Task
from sbias.studies.ours.architecture import search
from sbias.studies.ours.architecture.networks import DEFAULT, Architecture
from sbias.studies.ours.architecture.resistance import Resistance, finer, next_alpha, resistance
from sbias.training.classifier import Classifier
from sbias.training.jobs import Job, Outcome, cell_name

ARMS = {
    "evolution": "evolution's winner",
    "random_search": "random search's winner",
    "unselected": "a random network",
    "default": "the default CNN",
}
_NO_BIAS = 0.0  # the α of the unbiased task


@dataclasses.dataclass(frozen=True)
class Protocol:
    space: Sequence[Architecture]
    learners: Mapping[Architecture, Classifier]
    searched: Sequence[str]  # data sets; the task's others are held out
    alphas: Sequence[float]
    learned: float
    budget: int
    start: int
    fresh_seeds: int


class Trial(NamedTuple):
    network: Architecture
    accuracy: float  # on the unbiased task
    resistance: dict[str, list[Resistance]]  # by data set, for each seed; empty if it is left out


class Experiment(NamedTuple):
    sample: list[Trial]  # on validation data
    tested: dict[str, Trial]  # by arm, on fresh seeds and test data


class Trials:
    """Each step depends only on the outcomes so far, so finished runs replay the experiment."""

    def __init__(
        self, task: Task, protocol: Protocol, train: Callable[[list[Job]], list[Outcome]], seed: int
    ):
        self._task, self._protocol, self._train, self._seed = task, protocol, train, seed
        self.outcomes: dict[tuple[str, int], Outcome] = {}
        self._dataset = functools.cache(task.dataset)

    def experiment(self) -> Experiment:
        protocol, seed, every = self._protocol, self._seed, list(self._task.sources)
        drawn = search.sample(protocol.space, protocol.budget, seed)
        sample = [self._trial(network, every, "val") for network in drawn]
        at_random = {trial.network: self._score(trial) for trial in sample}
        evolved = search.evolve(
            protocol.space,
            {network: at_random[network] for network in drawn[: protocol.start]},
            lambda network: self._score(self._trial(network, protocol.searched, "val")),
            protocol.budget,
            seed,
        )
        arms = {
            "evolution": search.winner(evolved),
            "random_search": search.winner(at_random),
            "unselected": next((trial.network for trial in sample if trial.resistance), None),
            "default": DEFAULT,
        }
        tested = {arm: self._trial(net, every, "test") for arm, net in arms.items() if net}
        return Experiment(sample, tested)

    def _score(self, trial: Trial) -> float:
        if not trial.resistance:
            return search.FAILED
        return float(np.mean([trial.resistance[n][0].log2_alpha for n in self._protocol.searched]))

    def _trial(self, network: Architecture, datasets: Sequence[str], split: str) -> Trial:
        seeds = [self._seed] if split == "val" else self.fresh_seeds()
        (control,) = self._run([self._job(network, datasets[0], _NO_BIAS, split, seeds[0])])
        accuracy = _accuracy(control, "test")
        if split == "val" and accuracy < self._protocol.learned:
            return Trial(network, accuracy, {})
        alphas = self._protocol.alphas if split == "val" else finer(self._protocol.alphas)
        fitted = (self._task.chance + _accuracy(control, "train")) / 2
        flips: dict[tuple[str, int], dict[float, float]] = {
            (name, seed): {} for name in datasets for seed in seeds
        }
        while jobs := [
            self._job(network, name, alpha, split, seed)
            for (name, seed), seen in flips.items()
            if (alpha := next_alpha(alphas, seen))
        ]:
            for run in self._run(jobs):
                flips[run.cell["dataset"], run.seed][run.cell["alpha"]] = _flip_rate(run, fitted)
        found = {name: [resistance(flips[name, seed]) for seed in seeds] for name in datasets}
        return Trial(network, accuracy, found)

    def fresh_seeds(self) -> list[int]:
        return (
            np.random.SeedSequence(self._seed).generate_state(self._protocol.fresh_seeds).tolist()
        )

    def _job(self, network: Architecture, name: str, alpha: float, split: str, seed: int) -> Job:
        # A fresh seed keeps the search's splits, so no image that chose a winner also tests it.
        data = self._dataset(name, self._seed, alpha=alpha, biased=alpha != _NO_BIAS)
        if split == "val":  # flips are counted on the test split, and the search never has that
            data = dataclasses.replace(data, test=data.val)
        cell = {"network": network.name, "dataset": name, "alpha": alpha, "measured_on": split}
        learner, pool = self._protocol.learners[network], self._task.source(name).pool
        return Job(cell, seed, learner, self._task.training.epochs, pool, data, {})

    def _run(self, jobs: Sequence[Job]) -> list[Outcome]:
        keys = [(cell_name(job.cell), job.seed) for job in jobs]
        new = {key: job for key, job in zip(keys, jobs, strict=True) if key not in self.outcomes}
        self.outcomes |= zip(new, self._train(list(new.values())), strict=True)
        return [self.outcomes[key] for key in keys]


def _flip_rate(run: Outcome, fitted: float) -> float:
    """A run that stays near chance flips little, and must not count as resisting."""
    if _accuracy(run, "train") < fitted:
        return 1.0
    return float(run.record.last["test_flips"].sum() / run.record.last["test_count"].sum())


def _accuracy(run: Outcome, split: str) -> float:
    return 0.0 if run.diverged else last_accuracy(run, split)
