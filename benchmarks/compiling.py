"""`accelerator.py --compile-only`: the paper presets and the backbones, without a device.

XLA's own GPU compiler builds each program for an H100 and a T4. For a TPU it is only lowered.
"""

import collections
import functools
import json
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import costs
import jax
import numpy as np
import paper_jobs
from jax.sharding import SingleDeviceSharding
from targets import GPU, GPUS

from sbias.backend import usable_cores
from sbias.errors import UserError, first_line
from sbias.host import compute
from sbias.models.pretrained import extraction, transformer_files
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.model_files import ModelFiles
from sbias.models.pretrained.text_tower import TextTower
from sbias.models.pretrained.weights import find_weights
from sbias.training import memory, timing
from sbias.training.jobs import cell_name
from sbias.training.parallel import Layout, over_runs
from sbias.training.programs import Program, compile_all, programs, training

BACKBONES = (
    "microsoft/resnet-50",
    "facebook/dinov2-small",
    "facebook/dinov2-base",
    "google/siglip-base-patch16-224",
)
DEVICES = (*GPUS, "TPU")
_MOST_PROCESSES = 8


def on_gpu(group: paper_jobs.Group, gpu: GPU) -> dict:
    """At the width that a sweep would choose. The other convolution must compile too."""
    job, device = group.job, gpu.device()
    layout = Layout(1, group.width, device)
    if not group.width:
        layout = memory.widest_layout(job, group.runs, 1, gpu.gigabytes, device)
    plan = paper_jobs.shapes_of(lambda inputs: job.learner.plan(inputs, 0), job)
    steps, train = len(jax.tree.leaves(plan)[0]), training(job, layout)
    figures = {
        "width": layout.width,
        "gigabytes": memory.bytes_per_device(job, layout) / 1e9,
        "kernels": costs.kernels(compile_all(job, layout)[train.name].as_text()) / steps,
        "gflop": _flops(train) / steps / 1e9,
    }
    if timing.convolves(job, layout):
        with compute.convolving("product"):
            compiled = training(job, layout).lowered().compile()
        figures["kernels_as_product"] = costs.kernels(compiled.as_text()) / steps
    return figures


def _flops(program: Program) -> int:
    return costs.flops(program.function.trace(*program.arguments).jaxpr.jaxpr)


def for_tpu(each: Program) -> None:
    jax.export.export(each.function, platforms=["tpu"])(*each.arguments)


def _group_for_tpu(group: paper_jobs.Group) -> None:
    layout = Layout(1, group.width or min(group.runs, memory.WIDEST))
    for each in programs(group.job, layout):
        for_tpu(each)
    if timing.convolves(group.job, layout):
        with compute.convolving("product"):
            for_tpu(training(group.job, layout))


def checked(on_gpu: Callable[[GPU], dict], lower: Callable[[], None]) -> dict:
    """Each device's figures, with an "error" if the program fails there."""

    def fitting(gpu: GPU) -> dict:
        figures = on_gpu(gpu)
        if figures["gigabytes"] > gpu.gigabytes:
            figures["error"] = f"needs {figures['gigabytes']:.1f} GB, of {gpu.gigabytes:.1f} GB"
        return figures

    checks = {name: functools.partial(fitting, gpu) for name, gpu in GPUS.items()}
    found = {}
    for name, check in (checks | {"TPU": lambda: lower() or {}}).items():
        try:
            with compute.using("accelerator"), jax.default_matmul_precision("float32"):
                found[name] = check()
        except Exception as error:  # the other programs can still be checked
            found[name] = {"error": f"{type(error).__name__}: {first_line(error)}"}
    return found


def of_study(name: str, largest: bool) -> list[dict]:
    try:
        groups, rows = paper_jobs.groups_of(f"{name}:paper"), []
    except UserError as error:
        failure = dict.fromkeys(DEVICES, {"error": first_line(error)})  # noqa: RUF024
        return [_said({"study": name, "program": "all", "cell": ""} | failure)]
    kinds = collections.Counter(group.kind for group in groups)
    if largest:
        groups = list({each.kind: each for each in sorted(groups, key=paper_jobs.weights)}.values())
    for group in groups:
        row = {"study": name, "program": group.kind, "cell": cell_name(group.job.cell)}
        row["stands_for"] = kinds[group.kind] if largest else 1
        row |= checked(functools.partial(on_gpu, group), functools.partial(_group_for_tpu, group))
        rows.append(_said(row))
        over_runs.cache_clear()  # hundreds of programs would fill the memory
        jax.clear_caches()
    return rows


def of_backbone(name: str) -> list[dict]:
    weights, config = find_weights(name), ModelFiles.of(name).read("config.json")
    network, batch = Pretrained(weights, "native"), extraction.DEVICE_BATCH
    images = jax.ShapeDtypeStruct((batch, *weights.preprocessing.size, 3), np.uint8)
    shapes = weights.shapes()
    named = {kind: {weights.design.name: tree} for kind, tree in shapes.items()}
    passes = {"features": (extraction.pretrained_features, (network, True), (named, images))}
    if config["model_type"] == "dinov2":
        passes["tokens"] = extraction.patch_tokens, (weights,), (shapes, images)
    if config["model_type"] == "siglip":
        tower = TextTower(transformer_files.read_text_design(config))
        texts = jax.ShapeDtypeStruct((batch, tower.design.length), np.int32)
        variables = jax.eval_shape(tower.init, jax.random.key(0), texts)
        passes["texts"] = extraction.text_features, (tower,), (variables, texts)
    rows = []
    for kind, (function, static, arguments) in passes.items():
        each = Program(kind, jax.jit(functools.partial(function, *static)), arguments)
        found = checked(functools.partial(_pass_on_gpu, each), functools.partial(for_tpu, each))
        rows.append(_said({"study": name, "program": kind, "cell": "", "stands_for": 1} | found))
    return rows


def _pass_on_gpu(each: Program, gpu: GPU) -> dict:
    sharding = SingleDeviceSharding(gpu.device())
    arguments = jax.tree.map(lambda like: like.update(sharding=sharding), each.arguments)
    compiled = each._replace(arguments=arguments).lowered().compile()
    return {
        "width": extraction.DEVICE_BATCH,
        "gigabytes": memory.peak(compiled.memory_analysis()) / 1e9,
        "kernels": costs.kernels(compiled.as_text()),
        "gflop": _flops(each) / 1e9,
    }


def _said(row: dict) -> dict:
    def outcome(found: dict) -> str:
        if "error" in found or not found:
            return f"FAILS: {found['error']}" if found else "lowers"
        other = found.get("kernels_as_product")
        line = "{width} at once, {gigabytes:.2f} GB, {gflop:.3g} GFLOP, {kernels:.0f} kernels"
        return line.format(**found) + (f" ({other:.0f} as products)" if other else "")

    lines = (f"  {device:5}{outcome(row[device])}" for device in DEVICES)
    print("{study}: {program} {cell}".format(**row), *lines, sep="\n", flush=True)
    return row


def main(studies: list[str], backbones: list[str], largest: bool, out: Path) -> None:
    os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1"}
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")  # it says at length that there is no GPU
    spawn, rows = multiprocessing.get_context("spawn"), []
    with ProcessPoolExecutor(min(usable_cores(), _MOST_PROCESSES), spawn) as workers:
        tasks = [workers.submit(of_study, name, largest) for name in studies]
        for task in tasks + [workers.submit(of_backbone, name) for name in backbones]:
            rows += task.result()
            out.write_text(json.dumps({"jax": jax.__version__, "programs": rows}, indent=1) + "\n")
    print(f"The figures are in {out}.")
    failed = [row for row in rows if any("error" in row[device] for device in DEVICES)]
    if failed:
        sys.exit(
            "These did not pass: " + ", ".join("{study} {program}".format(**r) for r in failed)
        )
