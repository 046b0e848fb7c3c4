"""Choosing the form of an accelerator's convolutions, by timing both on that device."""

import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import jax

from sbias.host import compute
from sbias.training.chunk import Chunk
from sbias.training.jobs import Job
from sbias.training.parallel import Layout
from sbias.training.programs import compile_all, training

_TRIAL_ROUNDS = 4  # two of each form, since the first also warms the device up
_LIKELY_SAVING = 0.5  # of the training time, against which a trial's cost is weighed


class Choice(NamedTuple):
    form: str
    layout: Layout
    note: str = ""  # what was timed, if both forms were


def fastest_convolution(jobs: Sequence[Job], layout_of: Callable[[], Layout]) -> Choice:
    """XLA's own form, unless the other is faster and the jobs are long enough to find that out.

    `layout_of` answers for the form in use: the product holds more memory, so fewer runs may fit.
    """
    began, job = time.perf_counter(), jobs[0]
    with compute.convolving("native"):
        native = Choice("native", layout_of())
        compile_all(job, native.layout)
        compiling = time.perf_counter() - began
        if _LIKELY_SAVING * _rounds(jobs, native.layout) <= _TRIAL_ROUNDS or not convolves(
            job, native.layout
        ):
            return native
        seconds = _projected_seconds(jobs, native.layout)
    if _LIKELY_SAVING * seconds <= compiling:
        return native
    try:
        with compute.convolving("product"):
            product = Choice("product", layout_of())
            other = _projected_seconds(jobs, product.layout)
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        return native
    chosen = product if other < seconds else native
    return chosen._replace(
        note=f"These runs would take about {seconds:,.0f} s with native convolutions, and "
        f"{other:,.0f} s with matrix products. Using runtime.convolution={chosen.form}."
    )


def convolves(job: Job, layout: Layout) -> bool:
    return "stablehlo.convolution" in training(job, layout).lowered().as_text()


def _rounds(jobs: Sequence[Job], layout: Layout) -> int:
    return jobs[0].rounds * -(-len(jobs) // layout.size)


def _projected_seconds(jobs: Sequence[Job], layout: Layout) -> float:
    """From the second round of a chunk that is then thrown away."""
    some = jobs[: layout.size]
    with tempfile.TemporaryDirectory() as empty:
        chunk = Chunk(some, [Path(empty)] * len(some), layout, layout.share(jobs[0].pool))
    chunk.train_round()
    began = time.perf_counter()
    chunk.train_round()
    return (time.perf_counter() - began) * _rounds(jobs, layout)
