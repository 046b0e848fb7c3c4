"""sbias's side: `python worker_sbias.py CASE DATA_FILE [OPTIONS]` sweeps once per line on stdin."""

import dataclasses
import json
import math
import resource
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from cases import BATCH_SIZE, CASES, PRUNING_FACTOR, Case, resolve

from sbias import backend
from sbias.host import compute
from sbias.methods import pruning
from sbias.rl import drawing
from sbias.training.chunk import Chunk
from sbias.training.jobs import Job
from sbias.training.parallel import Layout
from sbias.training.programs import compile_all

_prune = jax.jit(pruning.prune, static_argnames="factor")


def barely_evaluated(job: Job) -> Job:
    """PyTorch's side evaluates nothing. sbias's loop always does, so it gets one batch."""
    few = slice(BATCH_SIZE // 4)
    data = job.data.replace(val=job.data.val.take(few), test=job.data.test.take(few))
    learner = dataclasses.replace(job.learner, curve_train_examples=few.stop)
    return dataclasses.replace(job, data=data, learner=learner)


def next_level(chunk: Chunk, jobs: list[Job]) -> list[Job]:
    """Trains and examines a level of pruning, as a study does, and rewinds what is left."""
    (runs,) = chunk.train(math.inf, lambda *_: None)
    pruned = []
    for job, (carry, _) in zip(jobs, runs, strict=True):
        mask = _prune(carry.state.variables["params"], job.knobs.mask, PRUNING_FACTOR)
        pruned.append(dataclasses.replace(job, knobs=job.knobs._replace(mask=mask)))
    return pruned


def peer_data(job: Job, examples: int) -> dict[str, np.ndarray]:
    if job.data is None:  # an agent has no data set, and any frames take PyTorch as long
        random = np.random.RandomState(0)
        frames = random.rand(examples, drawing.HEIGHT, drawing.WIDTH, 3).astype(np.float32)
        return {"images": frames, "labels": random.randint(2, size=examples)}
    train = job.data.train
    return {"images": np.asarray(job.data.images(job.pool, train)), "labels": train.label}


def sweep(jobs: list[Job], layout: Layout, levels: int) -> dict:
    """Times the studies' own loop, from drawing the weights to the end of the last epoch."""
    began, pool, losses = time.perf_counter(), layout.share(jobs[0].pool), []
    with tempfile.TemporaryDirectory() as no_checkpoints:
        for first in range(0, len(jobs), layout.size):
            some = jobs[first:][: layout.size]
            folders = [Path(no_checkpoints)] * len(some)
            for _ in range(levels - 1):
                some = next_level(Chunk(some, folders, layout, pool), some)
            chunk = Chunk(some, folders, layout, pool)
            losses += list([chunk.train_round() for _ in range(some[0].rounds)][-1])
    return {"seconds": time.perf_counter() - began, "loss": float(np.mean(losses))}


def matmul_flops_per_s(layout: Layout) -> float:
    """The best rate of large float32 products on all devices at once."""
    rates = []
    runs = jax.sharding.PartitionSpec("runs")
    product = jax.jit(
        jax.shard_map(lambda a: a[0] @ a[0], mesh=layout.mesh, in_specs=runs, out_specs=runs)
    )
    for side in (1024, 2048):
        matrices = layout.stack([np.ones((side, side), np.float32)])
        for _ in range(8):
            began = time.perf_counter()
            product(matrices).block_until_ready()
            rates.append(2 * side**3 * layout.size / (time.perf_counter() - began))
    return max(rates)


def peak_memory_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def serve(case: Case, data_file: str, together: bool) -> None:
    """`together` puts all seeds under one vmap."""
    jobs = resolve(case.ours)(case, **case.options)
    if jobs[0].data is not None and not case.evaluated:
        jobs = [barely_evaluated(job) for job in jobs]
    layout = Layout(1, len(jobs)) if together else Layout.for_runs(len(jobs))
    np.savez(data_file, **peer_data(jobs[0], case.examples))
    began = time.perf_counter()
    compile_all(jobs[0], layout)
    compiling = time.perf_counter() - began
    sweep(jobs[: layout.size], layout, case.levels)
    print(json.dumps({"compile_s": compiling}), flush=True)
    for _ in sys.stdin:
        result = sweep(jobs, layout, case.levels)
        result["peak_memory_mb"] = peak_memory_mb()
        if not together:
            result["matmul_flops_per_s"] = matmul_flops_per_s(layout)
        print(json.dumps(result), flush=True)


def main() -> None:
    backend.configure()
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_default_matmul_precision", "float32")
    options = json.loads(sys.argv[3]) if sys.argv[3:] else {}
    together = options.pop("together", False)
    with compute.using("accelerator" if together else "auto"):
        serve(dataclasses.replace(CASES[sys.argv[1]], **options), sys.argv[2], together)


if __name__ == "__main__":
    main()
