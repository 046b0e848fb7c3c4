"""The model in a finished run of a `Classifier`, for any study that has no rule of its own."""

import dataclasses

import numpy as np

from sbias.core.curves import choose
from sbias.core.predictor import Frozen, Predictor, stretching
from sbias.core.task import Task
from sbias.errors import UserError, require
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.standardised import units
from sbias.training.classifier import Classifier, Variables
from sbias.training.jobs import Outcome, cell_name


def predictor(task: Task, run: Outcome, selection: str) -> Predictor:
    """Of several heads, validation data picks one. Without a source, classes are numbered."""
    job, learner = run.job, run.job.learner
    if not isinstance(learner, Classifier):
        raise UserError(
            f"The cell {cell_name(run.cell)} trains a {type(learner).__name__}, which is not a "
            "classifier. Open its checkpoints with Orbax, as docs/checkpoints.md shows."
        )
    shape = np.shape(job.data.images(job.pool, job.data.train.take(slice(1))))[1:]
    found = Predictor(
        tuple(map(str, range(job.data.num_classes))),
        shape,
        stretching(shape) if len(shape) == 3 else None,
        run.cell,
        run.seed,
        learner,
        _variables(run, selection),
        _head(run, selection),
        units=units(job.data.look),
    )
    if type(learner).predict is Classifier.predict:  # a `Tunable` adds the probabilities
        found = dataclasses.replace(found, learner=Tunable(learner.model))
    else:
        knobs = job.knobs if isinstance(job.knobs, dict) else {}
        found = dataclasses.replace(found, knobs=knobs, data=job.data, pool=job.pool)
    return _for_source(found, task, run) if task.sources else found


def _variables(run: Outcome, selection: str) -> Variables:
    tree = run.checkpoint()
    return tree["chosen"] if selection == "val" else tree["state"]["variables"]


def _head(run: Outcome, selection: str) -> int:
    examined = run.record.chosen if selection == "val" else run.record.last
    if "val_scores" in examined:  # by a `Tunable`'s own rule
        return int(examined["val_scores"].argmax())
    return choose(run.record, selection).predictor


def _for_source(found: Predictor, task: Task, run: Outcome) -> Predictor:
    """With the source's names and preprocessing, and the frozen backbone if it read features."""
    source = task.source(run.cell.get("dataset", ""))
    frozen = None
    if source.has_pixels and found.framing is None:
        frozen = Frozen.of(task.backbone, source)
    given = Predictor.of(source, run, cell=run.cell, learner=found.learner, variables={})
    require(
        found.input_shape == (frozen.shape if frozen else given.input_shape),
        f"The cell {cell_name(run.cell)} trained on examples of shape {found.input_shape}, which "
        f"its study made from {source.title}. sbias cannot make such examples from new images. "
        "Open the checkpoints with Orbax, as docs/checkpoints.md shows.",
    )
    names = source.class_names
    return dataclasses.replace(
        found,
        class_names=names if len(names) == len(found.class_names) else found.class_names,
        input_shape=given.input_shape,
        framing=given.framing,
        frozen=frozen,
    )
