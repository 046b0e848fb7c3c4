"""The jobs that a study would train, found without training any."""

import contextlib
import dataclasses
import io
import tempfile
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import serialization

from sbias import runner, settings
from sbias.core.study import GridStudy
from sbias.errors import UserError
from sbias.training import loop
from sbias.training.checkpoints import Record
from sbias.training.jobs import Job, Outcome
from sbias.training.learner import Inputs
from sbias.training.sweep import Sweep, signature_of


class Group(NamedTuple):
    """Jobs that share their programs."""

    job: Job
    runs: int  # the most that train together
    width: int  # that the study asks for; 0: as many as fit

    @property
    def kind(self) -> str:
        learner = self.job.learner
        model = getattr(learner, "model", None)
        model = getattr(model, "backbone", model)
        return " ".join(type(each).__name__ for each in (learner, model) if each is not None)


@dataclasses.dataclass(frozen=True, eq=False)
class _Pretended(Outcome):
    carry: Any

    def checkpoint(self) -> dict[str, Any]:
        return serialization.to_state_dict(self.carry)


@dataclasses.dataclass(frozen=True)
class _Listing(Sweep):
    """Answers with ones of the right shapes, so that a study goes on to its later stages."""

    groups: dict[Hashable, Group] = dataclasses.field(default_factory=dict)
    answers: dict[Hashable, tuple[Record, Any]] = dataclasses.field(default_factory=dict)
    pretends: bool = True

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        signatures = list(map(signature_of, jobs))
        for signature, job in dict(zip(signatures, jobs, strict=True)).items():
            earlier = self.groups[signature].runs if signature in self.groups else 0
            runs = max(earlier, signatures.count(signature))
            self.groups[signature] = Group(job, runs, self.runs_per_device)
            if self.pretends and signature not in self.answers:
                self.answers[signature] = _ones(job)
        answers = (self.answers[each] for each in signatures if self.pretends)
        return [
            _Pretended(job, record, self.directory, carry)
            for job, (record, carry) in zip(jobs, answers, strict=False)
        ]


def shapes_of(function: Callable[[Inputs], Any], job: Job) -> Any:
    arrays = job.pool, job.data, job.knobs
    return jax.eval_shape(lambda *each: function(Inputs(jax.random.key(0), *each)), *arrays)


def _ones(job: Job) -> tuple[Record, Any]:
    def measured(inputs: Inputs) -> Any:
        carry, metrics = loop.assess(job.learner, inputs, loop.start(job.learner, inputs))
        return carry, metrics, loop.examine(job.learner, inputs, carry.chosen)

    shapes = shapes_of(measured, job)
    carry, metrics, last = jax.tree.map(lambda like: np.ones(like.shape, like.dtype), shapes)
    curves = {name: np.stack([value] * (job.rounds + 1)) for name, value in metrics.items()}
    return Record(curves | {"loss": np.ones(job.rounds + 1)}, last, last, job.rounds, 0), carry


def groups_of(spec: str) -> list[Group]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        config = settings.load_config(spec)
        is_grid = issubclass(runner.study_class(config), GridStudy)
        seeds = len(config.seeds) if is_grid else 1
        if is_grid:  # its seeds all train alike, so one is enough
            config = settings.with_overrides(config, {"seeds": config.seeds[:1]})
        sweep = _Listing(Path(folder), pretends=not is_grid)
        (study := runner.load_study(config)).train(sweep)
    missing = set(config.get("datasets", ())) - set(study.task.sources)
    if study.task.sources and missing:
        raise UserError(
            f"{spec} lacks {', '.join(missing)}. Set $SBIAS_DATA_DIR; see docs/data.md."
        )
    return [group._replace(runs=group.runs * seeds) for group in sweep.groups.values()]


def weights(group: Group) -> int:
    """The size of a run's state."""
    state = shapes_of(group.job.learner.init, group.job)
    return sum(leaf.size for leaf in jax.tree.leaves(state))
