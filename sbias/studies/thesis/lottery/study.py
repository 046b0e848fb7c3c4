"""A ticket found on unbiased data and trained on biased data peaks early, then falls (§4.3)."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from sbias.core import accuracy
from sbias.core.curves import accuracy_curves, choose, epochs_axis
from sbias.core.findings import Findings
from sbias.core.predictor import Predictor
from sbias.core.study import check_list
from sbias.core.task import BIAS_ARMS, DIGIT_SETS, Request, Task
from sbias.errors import UserError, require
from sbias.methods import pruning
from sbias.methods.pruning import Ticket
from sbias.reporting.results import Row
from sbias.studies.thesis import tickets
from sbias.studies.thesis.lottery import report
from sbias.studies.thesis.lottery.claims import CONTROLS
from sbias.studies.thesis.lottery.learners import (
    MaskLearner,
    OrderedTicket,
    Trial,
    Untrained,
    masked,
)
from sbias.studies.thesis.lottery.questions import FEW_TICKETS, Guard, Questions
from sbias.studies.thesis.tickets import Chain, PruningStudy
from sbias.training.jobs import Cell, Job, Outcome
from sbias.training.learner import stream
from sbias.training.sweep import Sweep

_OPTIONAL = tuple(arm for arm in CONTROLS if arm != "untrained")
_shuffle_mask = jax.jit(pruning.shuffle_mask)


class _Depth(NamedTuple):
    level: int
    factor: float


class Lottery(PruningStudy):
    """The arms `unbiased` and `biased` search for tickets. Trials train them on biased data."""

    title = "Lottery tickets under bias"
    question = (
        "A lottery ticket is a sparse network found by pruning. Does one found on unbiased data "
        "still use shape when it trains on biased data, and does it beat a random mask?"
    )

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        check_list("datasets", config.datasets, DIGIT_SETS)
        check_list("pruning.scope", [config.pruning.scope], pruning.SCOPES)
        if config.controls:
            check_list("controls", config.controls, _OPTIONAL)
        require(
            not config.questions.ticket or set(config.controls) == set(_OPTIONAL),
            "The open questions need every control. Turn them off with --config.questions.ticket=",
        )
        return Request(config.datasets, needs_control=True, judges_claims=True)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self._depths = _parse_tickets(config.tickets)
        self._arms = [arm for arm in report.PRUNED_ARMS if arm in ("ticket", *config.controls)]
        self._dense = "dense" in config.controls
        self._every = config.train.evaluate_every
        require(self._every >= 1, f"train.evaluate_every must be at least 1; got {self._every}.")
        self._untrained = self._depths if config.train.test_untrained else []
        self._questions = self._ask(config.questions) if config.questions.ticket else None

    def _ask(self, asked: ConfigDict) -> Questions:
        (depth,) = _parse_tickets([asked.ticket], "questions.ticket")
        depth = depth if depth in self._depths else self._depths[0]
        require(asked.steps >= 1, f"questions.steps must be at least 1; got {asked.steps}.")
        guards = [Guard.parse(label) for label in asked.guards]
        if guards:
            check_list("questions.guards", list(map(str, guards)))
        chains = {name: self._chain(name, "unbiased", depth.factor) for name in self.task.sources}
        return Questions(self, chains, depth.level, asked.steps, guards)

    def chains(self) -> dict[Chain, int]:
        # In ascending order, so that the deepest ticket of each factor has the last word.
        return {
            self._chain(name, arm, depth.factor): depth.level - 1
            for name in self.task.sources
            for arm in BIAS_ARMS
            if arm == "unbiased" or "biased_ticket" in self._arms
            for depth in sorted(self._depths)
        }

    def cells(self) -> list[Cell]:
        cells = super().cells()
        for name in self.task.sources:
            cells += self._trial_cells(name)
            cells += [_cell(name, "untrained", depth) for depth in self._untrained]
            cells += self._questions.cells(name) if self._questions else []
        return cells

    def cost(self, cell: Cell) -> float:
        arm, train = cell["arm"], self.config.train
        if arm in (*BIAS_ARMS, "guarded"):
            return super().cost(cell)
        if arm not in ("dense", *report.PRUNED_ARMS, *FEW_TICKETS):
            steps = 1 if arm == "untrained" else self.config.questions.steps
            return super().cost(cell) * steps / self.steps(cell["dataset"])
        sizes = self.task.sources[cell["dataset"]].sizes
        evaluated = train.curve_examples + sizes["val"]
        evaluated += train.curve_test_examples or sizes["test"]
        # A forward pass is about a third of a training step.
        return super().cost(cell) * (1 + evaluated / (3 * train.batch_size * self._every))

    def train(self, sweep: Sweep) -> list[Outcome]:
        outcomes = super().train(sweep)
        for name in self.task.sources:
            few: dict[int, list[Ticket]] = {}
            if self._questions:
                searches, few = self._questions.search(sweep, name)
                outcomes += searches + sweep.run(list(self._questions.guarded_jobs(name)))
            outcomes += sweep.run(list(self._trial_jobs(name, few)))
        return outcomes

    def _trial_jobs(self, dataset: str, few: Mapping[int, list[Ticket]]) -> Iterator[Job]:
        learner = tickets.recast(self.learner(dataset, steps_per_round=self._every), Trial)
        untrained = tickets.recast(learner, Untrained)
        rounds, pool = -(-self.steps(dataset) // self._every), self.task.sources[dataset].pool
        for seed in self.config.seeds:
            data = self.data_of(dataset, "biased", seed)
            order = jax.device_get(learner.order(jax.random.key(seed), data.train.size, rounds))
            trials = [*self._trial_tickets(dataset, seed), *few.get(seed, ())]
            for cell, ticket in zip(self._trial_cells(dataset), trials, strict=True):
                ordered = OrderedTicket(ticket.mask, ticket.variables, order)
                yield Job(cell, seed, learner, rounds, pool, data, ordered)
                if cell["arm"] == "ticket" and self._untrained:
                    yield Job(cell | {"arm": "untrained"}, seed, untrained, 1, pool, data, ticket)

    def model_of(self, run: Outcome, options: dict[str, str]) -> Predictor:
        found = super().model_of(run, options)
        if not isinstance(run.job.learner, MaskLearner):
            return found
        return dataclasses.replace(found, variables=masked(found.variables, run.job.knobs))

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        cell, subjects = seeds[0].cell, self.task.units
        if "rewind_step" in cell:
            return []
        if cell["arm"] not in ("dense", *report.PRUNED_ARMS, *FEW_TICKETS):
            return tickets.last_rows(seeds, subjects)
        epochs = [epochs_axis(run)[choose(run.record, "val").round] for run in seeds]
        rows = accuracy.accuracy_rows(seeds, subjects=subjects)
        rows += [accuracy.seed_row(seeds, "epoch", "val", "val", epochs)]
        if cell["arm"] == "ticket" and not self._untrained:
            rows.append(_untrained_row(seeds, subjects))
        return rows + tickets.density_rows(seeds)

    def findings(self, outcomes: list[Outcome]) -> Findings:
        depths = {f"{depth.level}/{depth.factor:g}": depth._asdict() for depth in self._depths}
        build = functools.partial(report.findings, self, depths)
        return self.report_grid(build, Lottery.cells(self), outcomes)

    def _chain(self, dataset: str, arm: str, factor: float) -> Chain:
        return Chain(dataset, arm, self.config.pruning.scope, factor)

    def _trial_cells(self, dataset: str) -> list[Cell]:
        pruned = [_cell(dataset, arm, d) for d in self._depths for arm in self._arms]
        if asked := self._questions:
            depth = _Depth(asked.level, asked.chains[dataset].factor)
            pruned += [_cell(dataset, arm, depth) for arm in FEW_TICKETS]
        return [{"dataset": dataset, "arm": "dense"}, *pruned] if self._dense else pruned

    def _trial_tickets(self, dataset: str, seed: int) -> list[Ticket]:
        """What each of `_trial_cells` trains, but for `FEW_TICKETS`."""
        mask_key, weights_key = jax.random.split(stream(jax.random.key(seed), "method"))
        fresh = self.draw_variables(dataset, weights_key)
        dense = self.ticket(self._chain(dataset, "unbiased", self._depths[0].factor), 0, seed)
        trials = [dense] if self._dense else []
        for level, factor in self._depths:
            found = self.ticket(self._chain(dataset, "unbiased", factor), level, seed)
            random_mask = jax.device_get(_shuffle_mask(mask_key, found.mask))
            arms = {
                "ticket": found,
                "random_mask": found._replace(mask=random_mask),
                "fresh_weights": found._replace(
                    variables=tickets.spoiled_like(found.variables, fresh)
                ),
            }
            if "biased_ticket" in self._arms:
                biased = self._chain(dataset, "biased", factor)
                arms["biased_ticket"] = self.ticket(biased, level, seed)
            trials += [arms[arm] for arm in self._arms]
        return trials


def _untrained_row(seeds: Sequence[Outcome], subjects: np.ndarray | None) -> Row:
    """From the first point of the ticket's curve. A seed that diverges later still has it."""
    before = tuple(accuracy_curves(run.record, "test")[0, 0] for run in seeds)
    sound = [
        dataclasses.replace(run, record=dataclasses.replace(run.record, diverged_round=0))
        for run in seeds
    ]
    return accuracy.share_row(sound, "accuracy", "test", "last", before, subjects, arm="untrained")


def _cell(dataset: str, arm: str, depth: _Depth) -> Cell:
    return {"dataset": dataset, "arm": arm, "factor": depth.factor, "level": depth.level}


def _parse_tickets(labels: Sequence[str], field: str = "tickets") -> list[_Depth]:
    depths = []
    for label in labels:
        levels, _, factor = str(label).partition("/")
        try:
            depth = _Depth(int(levels), float(factor))
        except ValueError:
            raise UserError(
                f"{field} cannot hold {label!r}. Write levels/factor, such as 4/0.5."
            ) from None
        require(depth.level >= 1, f"The ticket {label} needs at least 1 level.")
        pruning.check_factor(depth.factor, f"The pruning factor of the ticket {label}")
        depths.append(depth)
    check_list("tickets", [f"{level}/{factor:g}" for level, factor in depths])
    return depths


STUDY = Lottery
