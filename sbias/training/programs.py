"""The compiled programs that train a chunk of runs, built from shapes alone and side by side."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from sbias.backend import usable_cores
from sbias.training import loop
from sbias.training.jobs import Job
from sbias.training.parallel import Layout, over_runs


def compile_all(job: Job, layout: Layout) -> dict[str, jax.stages.Compiled]:
    """By the name of each function of the loop. A `Chunk` of such jobs then compiles nothing."""
    # Tracing reads this thread's settings. Compiling does not, and lets go of the interpreter.
    with ThreadPoolExecutor(usable_cores()) as threads:
        compiling = {name: threads.submit(each.compile) for name, each in _lowered(job, layout)}
    return {name: future.result() for name, future in compiling.items()}


def _lowered(job: Job, layout: Layout) -> Iterator[tuple[str, jax.stages.Lowered]]:
    inputs = (
        _abstract(job.pool, layout, stacked=False),
        _abstract((np.uint32(job.seed), job.data, job.knobs), layout, stacked=True),
    )
    start = over_runs(loop.start, job.learner, layout, brief=True)
    yield "start", start.lower(*inputs)
    carry = start.eval_shape(*inputs)
    assess = over_runs(loop.assess, job.learner, layout, consumes=True)
    yield "assess", assess.lower(*inputs, carry)
    train = over_runs(loop.train_round, job.learner, layout, consumes=True)
    yield "train_round", train.lower(*inputs, *assess.eval_shape(*inputs, carry))
    yield "examine", over_runs(loop.examine, job.learner, layout).lower(*inputs, carry.chosen)


def _abstract(tree: Any, layout: Layout, stacked: bool) -> Any:
    sharding = NamedSharding(layout.mesh, PartitionSpec("runs") if stacked else PartitionSpec())
    return jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(
            (layout.size,) * stacked + leaf.shape, leaf.dtype, sharding=sharding
        ),
        jax.eval_shape(lambda tree: tree, tree),
    )
