"""The runs behind the thesis's open questions (§6.3), for one ticket.

Can a ticket be found from a few unbiased examples? Can a guard keep it from the shortcut?
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from sbias.errors import UserError, require
from sbias.methods.pruning import Ticket, dense_mask
from sbias.studies.thesis import tickets
from sbias.studies.thesis.lottery import learners
from sbias.studies.thesis.tickets import Chain, PruningStudy
from sbias.training.classifier import Classifier
from sbias.training.jobs import Cell, Job, Outcome
from sbias.training.sweep import Sweep

FEW_TICKETS = ("few_ticket", "learned_ticket")  # these are trained on biased data like any other
NETWORKS = ("ticket", "dense")  # that each guard is tried on


class Guard(NamedTuple):
    kind: str
    amount: float

    @classmethod
    def parse(cls, label: str) -> "Guard":
        kind, _, number = str(label).partition("/")
        most = {"pull": 1e6, "share": 1.0, "frozen": 100.0}
        try:
            guard, limit = cls(kind, float(number)), most[kind]
        except (ValueError, KeyError):
            raise UserError(
                f"questions.guards cannot hold {label!r}. Write pull/0.1, share/0.125 or frozen/2."
            ) from None
        require(0 < guard.amount <= limit, f"The number in {label} must lie in (0, {limit:g}].")
        require(kind != "frozen" or guard.amount.is_integer(), f"{label} needs whole layers.")
        return guard

    def __str__(self) -> str:
        return f"{self.kind}/{self.amount:g}"


@dataclasses.dataclass(frozen=True)
class Questions:
    """`chains` has, by data set, the search on unbiased data whose `level` is the ticket."""

    study: PruningStudy
    chains: dict[str, Chain]
    level: int
    steps: int  # of each run on the few examples
    guards: Sequence[Guard]

    def cells(self, dataset: str) -> list[Cell]:
        searches: list[Cell] = [{"arm": "few", "level": level} for level in range(self.level)]
        guarded = [_guarded_cell(guard, network) for guard in self.guards for network in NETWORKS]
        cells: list[Cell] = [*searches, {"arm": "fine_tuned"}, {"arm": "learned_mask"}, *guarded]
        return [{"dataset": dataset, **cell} for cell in cells]

    def search(self, sweep: Sweep, dataset: str) -> tuple[list[Outcome], dict[int, list[Ticket]]]:
        """Trains on the few examples alone. Also gives each seed's `FEW_TICKETS`."""
        study, chain, seeds = self.study, self.chains[dataset], self.study.config.seeds
        learner = study.learner(dataset, steps_per_round=self.steps)

        def run(learner: Classifier, knobs: Sequence[Ticket], **cell: object) -> list[Outcome]:
            pool, cell = study.task.sources[dataset].pool, {"dataset": dataset, **cell}
            draws = (study.data_of(dataset, "biased", seed) for seed in seeds)
            return sweep.run(
                [
                    Job(cell, seed, learner, 1, pool, dataclasses.replace(data, train=data.val), k)
                    for seed, data, k in zip(seeds, draws, knobs, strict=True)
                ]
            )

        # The other searches' dense start, which has seen no unbiased example even if it is rewound.
        biased = chain._replace(arm="biased")
        few, outcomes = [study.ticket(biased, 0, seed) for seed in seeds], []
        for level in range(self.level):
            trained = run(learner, few, arm="few", level=level)
            few = [tickets.cut(each, chain, each.job.knobs.variables) for each in trained]
            outcomes += trained
        biased_networks = [tickets.trained(study.finished(biased, 0, seed)) for seed in seeds]
        outcomes += run(learner, biased_networks, arm="fine_tuned")
        scored = run(
            tickets.recast(learner, learners.MaskLearner),
            [
                whole._replace(mask=cut.mask)
                for whole, cut in zip(biased_networks, few, strict=True)
            ],
            arm="learned_mask",
        )
        found = {r.seed: [cut, _learned(r, cut)] for r, cut in zip(scored, few, strict=True)}
        return outcomes + scored, found

    def guarded_jobs(self, dataset: str) -> Iterator[Job]:
        study = self.study
        learner = tickets.recast(study.learner(dataset), learners.Guarded)
        pool, off = study.task.sources[dataset].pool, dict.fromkeys(("pull", "share", "frozen"), 0)
        for seed in study.config.seeds:
            data = study.data_of(dataset, "biased", seed)
            mask, variables = study.ticket(self.chains[dataset], self.level, seed)
            masks = {"ticket": mask, "dense": dense_mask(variables["params"])}
            for guard in self.guards:
                amounts = jax.tree.map(np.float32, off | {guard.kind: guard.amount})
                for network in NETWORKS:
                    cell = {"dataset": dataset, **_guarded_cell(guard, network)}
                    knobs = learners.GuardedTicket(masks[network], variables, **amounts)
                    yield Job(cell, seed, learner, study.config.train.epochs, pool, data, knobs)


def _guarded_cell(guard: Guard, network: str) -> Cell:
    return {"arm": "guarded", "guard": str(guard), "network": network}


def _learned(run: Outcome, like: Ticket) -> Ticket:
    """The mask that `run` learned, over the starting weights."""
    scores = run.checkpoint()["state"]["variables"]["params"]
    mask = jax.device_get(learners.learned_mask(scores, like.mask))
    return Ticket(mask, tickets.spoiled_like((scores, run.job.knobs), like.variables))
