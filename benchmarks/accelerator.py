"""Checks JAX's default device: each smoke preset against the CPU, then its speed beside PyTorch.

    pip install torch==2.13.0
    python benchmarks/accelerator.py

With --compile-only it needs no accelerator: it compiles the paper presets for an H100 and a T4.

It exits with status 1 if a preset fails or strays. docs/clusters.md explains the output.
"""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import agreement
import compiling
import targets
from cases import CASES, Case
from contender import Contender

import sbias
from sbias import settings
from sbias.backend import usable_cores
from sbias.errors import first_line

TIMED = ("cnn", "heads_500", "vit_diversity")
PEERS = {"in turn": {}, "compiled": {"compile": True}, "under one vmap": {"together": True}}
_REPEATS = 3
_EXAMPLES_ON_A_CPU = 128  # where the accelerator's code is slow, and is only rehearsed
_TORCH_DEVICES = {"cpu": "cpu", "gpu": "cuda"}
_CORES_PER_PROCESS, _MOST_PROCESSES = 4, 4


def default_device() -> tuple[str, str]:
    """Its platform and model. Another process asks, because the one that does holds a TPU."""
    code = "import jax; d = jax.devices()[0]; print(d.platform, d.device_kind)"
    answer = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)
    if answer.returncode:
        sys.exit("JAX cannot start; its error is above.")
    platform, _, model = answer.stdout.splitlines()[-1].partition(" ")
    return platform, model


def run_smoke(name: str, folder: Path, path: str, platforms: str) -> Path:
    """In a worker, all of whose calls name the same platforms."""
    os.environ["JAX_PLATFORMS"] = platforms
    import jax

    jax.config.update("jax_platforms", platforms)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{name}.log").open("w") as log, contextlib.redirect_stderr(log):
        fields = {"runtime.path": path, "runtime.devices": 1}  # so all seeds share a vmap
        sbias.run(f"{name}:smoke", workdir=folder / name, overrides=fields)
    jax.clear_caches()
    return folder / name


def check_presets(names: list[str], workdir: Path, platform: str) -> dict[str, dict]:
    processes = min(max(usable_cores() // _CORES_PER_PROCESS, 1), _MOST_PROCESSES)
    spawn, own, checks = multiprocessing.get_context("spawn"), os.getenv("JAX_PLATFORMS", ""), {}
    with (
        ProcessPoolExecutor(processes, spawn) as cpu,
        ProcessPoolExecutor(1 if platform == "tpu" else processes, spawn) as device,
    ):
        pairs = {
            name: (
                cpu.submit(run_smoke, name, workdir / "cpu", "cpu", "cpu"),
                device.submit(run_smoke, name, workdir / "device", "accelerator", own),
            )
            for name in names
        }
        for name, pair in pairs.items():
            try:
                found = agreement.of_workdirs(*(side.result() for side in pair))
                checks[name], line = {"agrees": found.agrees, **found._asdict()}, str(found)
            except Exception as error:  # the other presets can still be checked
                line = f"FAILS: {type(error).__name__}: {first_line(error)}"
                checks[name] = {"agrees": False, "error": str(error)}
            print(f"{name:16} {line}", flush=True)
    return checks


def images_per_s(case: Case, platform: str, peer_python: str | None) -> dict[str, float]:
    if platform == "cpu":
        case = dataclasses.replace(case, examples=_EXAMPLES_ON_A_CPU)
    environment = {"JAX_PLATFORMS": os.getenv("JAX_PLATFORMS", "")}
    with contextlib.ExitStack() as stack:
        data = f"{stack.enter_context(tempfile.TemporaryDirectory())}/data.npz"
        ours = json.dumps({"together": True, "examples": case.examples})
        sides = {"sbias": Contender([["worker_sbias.py", case.name, data, ours]], environment)}
        stack.callback(sides["sbias"].close)
        for name, changes in PEERS.items() if peer_python else ():
            options = {"core": None, "channels_last": False, "compile": False} | changes
            options |= {"seeds": list(case.seeds), "device": _TORCH_DEVICES[platform]}
            command = ["worker_torch.py", case.name, data, json.dumps(options)]
            sides[name] = Contender([command], {}, peer_python)
            stack.callback(sides[name].close)
        for side in [*sides.values()] * _REPEATS:
            side.run()
    return {name: case.images / side.median("seconds") for name, side in sides.items()}


def speed_line(speeds: dict[str, float]) -> str:
    ours = speeds["sbias"]
    ratios = (f"{ours / speeds[name]:.2f}× PyTorch {name}" for name in PEERS if name in speeds)
    return ", ".join([f"{ours:,.0f} images/s", *ratios])


def has_torch(python: str, platform: str) -> bool:
    code = f"import torch; torch.zeros(1, device={_TORCH_DEVICES[platform]!r})"
    found = shutil.which(python)
    return bool(found) and not subprocess.run([python, "-c", code], capture_output=True).returncode


def new_workdir() -> Path:
    Path("runs").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="accelerator-", dir="runs"))


def main() -> None:
    configs = settings.shipped_configs()
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--configs", nargs="*", choices=configs, default=configs)
    parser.add_argument("--cases", nargs="*", choices=TIMED, default=TIMED)
    parser.add_argument("--peer-python", default=sys.executable, help="if PyTorch has its own")
    parser.add_argument("--allow-cpu", action="store_true", help="rehearse without an accelerator")
    parser.add_argument("--compile-only", action="store_true", help="for GPUs that are absent")
    parser.add_argument("--largest", action="store_true", help="compile one program of each kind")
    parser.add_argument("--backbones", nargs="*", default=compiling.BACKBONES, help="to compile")
    arguments, began = parser.parse_args(), time.monotonic()
    if arguments.compile_only:
        if not importlib.util.find_spec("jax_cuda12_plugin"):
            parser.error(f"XLA's GPU compiler is missing: pip install --no-deps {targets.PLUGIN}")
        out = new_workdir() / "compiled.json"
        return compiling.main(arguments.configs, arguments.backbones, arguments.largest, out)
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # several processes share the GPU
    platform, model = default_device()
    if platform == "cpu" and not arguments.allow_cpu:
        parser.error(
            'JAX sees no accelerator. Install ".[cuda]" or ".[tpu]", or add --allow-cpu to run '
            "the accelerator's code on the CPU."
        )
    peer_python = arguments.peer_python if platform in _TORCH_DEVICES else None
    if arguments.cases and peer_python and not has_torch(peer_python, platform):
        parser.error(
            f"{peer_python} has no PyTorch that runs on the {platform.upper()}. Install torch, "
            "name another Python in --peer-python, or give an empty --cases to time nothing."
        )
    workdir = new_workdir()
    print(f"Checking the {platform.upper()} ({model}). Runs and logs go to {workdir}.", flush=True)
    presets = check_presets(arguments.configs, workdir, platform)
    speeds, failed = {}, [name for name, check in presets.items() if not check["agrees"]]
    for name in arguments.cases:
        try:
            speeds[name] = images_per_s(CASES[name], platform, peer_python)
            print(f"{name:16} {speed_line(speeds[name])}", flush=True)
        except ChildProcessError as error:
            print(f"{name:16} FAILS: {error}.", flush=True)
            failed.append(name)
    seconds = time.monotonic() - began
    figures = {"device": model, "seconds": seconds, "presets": presets, "images_per_s": speeds}
    (workdir / "check.json").write_text(json.dumps(figures, indent=2) + "\n")
    print(f"That took {seconds:.0f} s. The figures are in {workdir / 'check.json'}.")
    if failed:
        sys.exit(f"These did not pass: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
