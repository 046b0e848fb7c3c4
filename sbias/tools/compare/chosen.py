"""Rebuilds an arm's model from the trial, epoch and head that validation data chose."""

import functools

from sbias.core.predictor import Frozen, Predictor
from sbias.methods.needs import Reads
from sbias.methods.tuning.standardised import units
from sbias.tools.compare.entries import failure, winner
from sbias.tools.compare.plan import Arm
from sbias.training.jobs import Job
from sbias.training.sweep import Sweep


def predictor(arm: Arm, seed: int, sweep: Sweep) -> Predictor:
    task, source, reads = arm.condition.task, arm.condition.source, arm.method.reads
    # The built-in methods predict from their variables alone, so they need no features computed.
    is_built_in = arm.method.learner.__module__.startswith("sbias.methods.")
    job = functools.partial(_job_without_data, arm) if is_built_in else arm.job
    run = winner(sweep.run([job(trial, seed) for trial in range(len(arm.trials))]))
    frozen = None
    if reads is not Reads.PIXELS:
        frozen = Frozen.of(task.backbone, source, heads=reads is Reads.HEADS)
    return Predictor.of(
        source,
        run,
        failure(run),
        cell=arm.cell,
        learner=arm.learner,
        variables=run.checkpoint()["chosen"],
        head=int(run.record.chosen["val_scores"].argmax()),
        frozen=frozen,
        units=units(run.record.chosen),
        knobs=dict(run.job.knobs or {}),
        data=run.job.data,
        pool=run.job.pool,
    )


def _job_without_data(arm: Arm, trial: int, seed: int) -> Job:
    assert arm.learner is not None
    return Job({**arm.cell, "trial": trial}, seed, arm.learner, arm.condition.task.training.epochs)
