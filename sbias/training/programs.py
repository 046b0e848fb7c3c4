"""The compiled programs that train a chunk of runs, built from shapes alone and side by side."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from sbias.backend import usable_cores
from sbias.training import loop
from sbias.training.jobs import Job
from sbias.training.parallel import Layout, over_runs


class Program(NamedTuple):
    name: str  # of a function of the loop
    function: Any  # under `jax.jit`
    arguments: tuple[Any, ...]  # as shapes

    def lowered(self) -> jax.stages.Lowered:
        return self.function.lower(*self.arguments)


def compile_all(job: Job, layout: Layout) -> dict[str, jax.stages.Compiled]:
    """By name. A `Chunk` of such jobs then compiles nothing."""
    # Tracing reads this thread's settings. Compiling does not, and lets go of the interpreter.
    with ThreadPoolExecutor(usable_cores()) as threads:
        compiling = {p.name: threads.submit(p.lowered().compile) for p in programs(job, layout)}
    return {name: future.result() for name, future in compiling.items()}


def programs(job: Job, layout: Layout) -> Iterator[Program]:
    inputs = (
        _abstract(job.pool, layout, stacked=False),
        _abstract((np.uint32(job.seed), job.data, job.knobs), layout, stacked=True),
    )
    start = over_runs(loop.start, job.learner, layout, brief=True)
    yield Program("start", start, inputs)
    carry = start.eval_shape(*inputs)
    assess = over_runs(loop.assess, job.learner, layout, consumes=True)
    yield Program("assess", assess, (*inputs, carry))
    train = over_runs(loop.train_round, job.learner, layout, consumes=True)
    yield Program("train_round", train, (*inputs, *assess.eval_shape(*inputs, carry)))
    yield Program("examine", over_runs(loop.examine, job.learner, layout), (*inputs, carry.chosen))


def training(job: Job, layout: Layout) -> Program:
    return next(each for each in programs(job, layout) if each.name == "train_round")


def _abstract(tree: Any, layout: Layout, stacked: bool) -> Any:
    sharding = NamedSharding(layout.mesh, PartitionSpec("runs") if stacked else PartitionSpec())
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(
            (layout.size,) * stacked + leaf.shape, leaf.dtype, sharding=sharding
        ),
        jax.eval_shape(lambda tree: tree, tree),
    )
