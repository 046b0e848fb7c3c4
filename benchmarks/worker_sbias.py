"""sbias's side: `python worker_sbias.py CASE DATA_FILE` sweeps once for each line on stdin."""

import dataclasses
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from cases import BATCH_SIZE, CASES, resolve

from sbias import backend
from sbias.training.chunk import Chunk
from sbias.training.jobs import Job
from sbias.training.parallel import Layout


def barely_evaluated(job: Job) -> Job:
    """PyTorch's side evaluates nothing. sbias's loop always does, so it gets one batch."""
    few = slice(BATCH_SIZE // 4)
    data = job.data.replace(val=job.data.val.take(few), test=job.data.test.take(few))
    learner = dataclasses.replace(job.learner, curve_train_examples=few.stop)
    return dataclasses.replace(job, data=data, learner=learner)


def sweep(jobs: list[Job], layout: Layout) -> dict:
    """Times the studies' own loop, from drawing the weights to the end of the last epoch."""
    began, pool, losses = time.perf_counter(), layout.share(jobs[0].pool), []
    with tempfile.TemporaryDirectory() as no_checkpoints:
        for first in range(0, len(jobs), layout.size):
            some = jobs[first:][: layout.size]
            chunk = Chunk(some, [Path(no_checkpoints)] * len(some), layout, pool)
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


def main() -> None:
    backend.configure()
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_default_matmul_precision", "float32")
    case = CASES[sys.argv[1]]
    jobs = [barely_evaluated(job) for job in resolve(case.ours)(case)]
    layout = Layout.for_runs(len(jobs))
    train = jobs[0].data.train
    images = np.asarray(jobs[0].data.images(jobs[0].pool, train))
    np.savez(sys.argv[2], images=images, labels=train.label)
    cold, warm = (sweep(jobs[: layout.size], layout)["seconds"] for _ in range(2))
    print(json.dumps({"compile_s": cold - warm}), flush=True)
    for _ in sys.stdin:
        result = sweep(jobs, layout)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        result["peak_memory_mb"] = peak / (2**20 if sys.platform == "darwin" else 2**10)
        result["matmul_flops_per_s"] = matmul_flops_per_s(layout)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
