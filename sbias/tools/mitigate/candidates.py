"""Trains the candidates of one round, and lets validation data choose among them."""

import dataclasses
from collections.abc import Sequence

from sbias.core.backbones import Backbone
from sbias.core.predictor import Frozen, Predictor
from sbias.core.task import Task
from sbias.errors import require
from sbias.methods import edits
from sbias.methods.needs import Method, Reads
from sbias.methods.registry import METHODS
from sbias.methods.tuning.standardised import units
from sbias.models.network import Network
from sbias.tools.compare.entries import failure
from sbias.tools.compare.plan import Condition
from sbias.tools.compare.tuning import Tuning
from sbias.tools.mitigate.removal import Removal
from sbias.training.jobs import Cell, Job, Outcome
from sbias.training.sweep import Sweep

GROUP_METHODS = ("group_balanced", "group_dro", "leace")
# Here all data is edited already, and its groups are known.
_EDITS = dataclasses.replace(edits.METHOD, needs=(), reads=Reads.BACKBONE, prepare=edits.by_group)


def methods(removal: Removal, arms: Sequence[str]) -> list[Method]:
    if removal.edited.regions:
        return [_EDITS]
    return [METHODS[arm] for arm in (arms if removal.grouped else ["erm"])]


def jobs(removal: Removal, tuning: Tuning, arms: Sequence[str], seeds: Sequence[int]) -> list[Job]:
    """Seeds share the splits and the edits, and differ in their weights and batches."""
    task, source = removal.reuse.data.task, removal.source()
    if task.backbone.is_frozen:
        source = dataclasses.replace(source, has_pixels=False)
        task = dataclasses.replace(task, backbone=Backbone(task.backbone.name, is_given=True))
    condition = Condition(
        dataclasses.replace(task, sources={source.name: source}), tuning, source.name
    )
    planned = [condition.arm(method) for method in methods(removal, arms)]
    require(
        any(arm.trials for arm in planned),
        f"No method in arms can run on this data. {planned[0].obstacle}",
    )
    shared = (arm.job(trial, 0) for arm in planned for trial in range(len(arm.trials)))
    return [
        dataclasses.replace(
            job, cell=cell(removal.digest, job.cell["arm"], job.cell["trial"]), seed=seed
        )
        for job in shared
        for seed in seeds
    ]


def cell(data: str, arm: str, trial: int) -> Cell:
    return {"data": data, "arm": arm, "trial": trial}


def predictor(task: Task, sweep: Sweep, trained: Cell, seed: int, named: Cell) -> Predictor:
    """Of a finished run. It needs neither the suspects nor any features."""
    source = task.source()
    network = Network(task.backbone.to_train(source), len(source.class_names))
    learner = METHODS[trained["arm"]].learner(network)
    (run,) = sweep.run([Job(trained, seed, learner, task.training.epochs)])
    return dataclasses.replace(of_run(task, run, named), frozen=Frozen.of(task.backbone, source))


def of_run(task: Task, run: Outcome, named: Cell) -> Predictor:
    """Without its frozen backbone, so that it reads what training read."""
    variables, scale = run.checkpoint()["chosen"], units(run.record.chosen)
    fields = {"cell": named, "learner": run.job.learner, "variables": variables, "units": scale}
    return Predictor.of(task.source(), run, failure(run), **fields)
