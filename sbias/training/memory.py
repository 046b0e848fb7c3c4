"""Choosing how many runs an accelerator trains at once, from the compiler's account of memory."""

import dataclasses
from typing import Any

import jax

from sbias.training.jobs import Job
from sbias.training.parallel import Layout
from sbias.training.programs import compile_all

WIDEST = 64  # bounds the host's memory too, since a chunk is saved from there
_USABLE = 0.8  # the rest is for fragmentation and the libraries' own buffers
_UNREPORTED_BYTES = 1e9  # a CPU device names no limit


def widest_layout(
    job: Job, runs: int, devices: int, gigabytes: float = 0.0, target: jax.Device | None = None
) -> Layout:
    """For `runs` jobs like `job`. What it compiles is what trains, unless that proves too wide."""
    reported = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", _UNREPORTED_BYTES)
    shared = sum(leaf.nbytes for leaf in jax.tree.leaves(job.pool))
    room = _USABLE * (gigabytes * 1e9 or reported) - shared

    def at_most(width: int) -> Layout:
        return dataclasses.replace(Layout.for_runs(runs, devices, width), target=target)

    layout = at_most(WIDEST)
    while layout.width > 1:
        try:
            share = room / max(bytes_per_device(job, layout) - shared, 1)
        except jax.errors.JaxRuntimeError as error:
            if "RESOURCE_EXHAUSTED" not in str(error):
                raise
            share = 0.5  # a TPU's compiler refuses a program that cannot fit
        if share >= 1:
            break
        layout = at_most(max(1, int(layout.width * share)))
    return layout


def bytes_per_device(job: Job, layout: Layout) -> int:
    """The peak of training, evaluating and examining one chunk."""
    uses: dict[str, Any] = {n: p.memory_analysis() for n, p in compile_all(job, layout).items()}
    carry_bytes = uses["start"].output_size_in_bytes
    return max(peak(uses["assess"]), peak(uses["train_round"]), peak(uses["examine"]) + carry_bytes)


def peak(use: Any) -> int:
    held = use.argument_size_in_bytes + use.output_size_in_bytes - use.alias_size_in_bytes
    return held + use.temp_size_in_bytes
