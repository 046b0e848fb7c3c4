"""Times training and feature extraction in sbias and in its peers, in turns, on the CPU.

    pip install torch==2.13.0 transformers onnx onnxruntime
    python benchmarks/speed.py --json speed.json

docs/performance.md explains the method.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cases import CASES, FEATURE_CASES, FEATURE_IMAGES, Case
from contender import Contender

from sbias.backend import usable_cores

# All but the first run one single-threaded process per core, with fused Adam.
PEERS = {
    "plain": {"channels_last": False, "compile": False},
    "per core": {"channels_last": False, "compile": False},
    "per core, channels-last": {"channels_last": True, "compile": False},
    "per core, channels-last, compiled": {"channels_last": True, "compile": True},
}
FEATURE_PEERS = ("plain", "PyTorch", "ONNX Runtime")
TOKEN_CASE = "features_dinov2"
# Stops glibc from handing PyTorch's large buffers back to the system after every step.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**32)}


def start_peer(name: str, case: Case, data: str, python: str) -> Contender:
    seeds = list(case.seeds)
    processes = min(usable_cores(), len(seeds))
    shares = [{"core": core, "seeds": seeds[core::processes]} for core in range(processes)]
    if name == "plain":
        shares = [{"core": None, "seeds": seeds}]
    commands = [["worker_torch.py", case.name, data, json.dumps(PEERS[name] | s)] for s in shares]
    return Contender(commands, {} if name == "plain" else _KEEP_MEMORY, python)


def compare(
    images: int, ours: Contender, peers: dict[str, Contender], repeats: int, **beside: Contender
) -> dict:
    """Those `beside` take turns with the others, but compute in less precision."""
    contenders = {"sbias": ours, **peers, **beside}
    for contender in [*contenders.values()] * repeats:
        contender.run()
    speed = images / ours.median("seconds")
    speeds = {name: images / peer.median("seconds") for name, peer in peers.items()}
    best = max(speeds, key=speeds.__getitem__)
    return {
        "images_per_s": speed,
        "ratio_plain": speed / speeds["plain"],
        "ratio_best": speed / speeds[best],
        "compile_s": ours.facts["compile_s"],
        "peak_memory_mb": ours.runs[0]["peak_memory_mb"],
        "best_peer": best,
        "peer_images_per_s": speeds,
        "beside": {name: images / each.median("seconds") for name, each in beside.items()},
        "seconds": {name: [r["seconds"] for r in c.runs] for name, c in contenders.items()},
    }


def measure_features(case: str, repeats: int, python: str) -> dict:
    with contextlib.ExitStack() as stack:
        data = f"{stack.enter_context(tempfile.TemporaryDirectory())}/data.npz"
        ours = Contender([["features_sbias.py", case, data]], {})
        stack.callback(ours.close)
        peers = {}
        for name in FEATURE_PEERS:
            environment = {} if name == "plain" else _KEEP_MEMORY
            peers[name] = Contender([["features_peer.py", case, data, name]], environment, python)
            stack.callback(peers[name].close)
            if not peers[name].facts["difference"] < 1e-3:
                sys.exit(f"{case}: {name} gives other features than sbias.")
        beside = {}
        if case == TOKEN_CASE:
            beside["tokens"] = Contender([["features_sbias.py", case, data, "tokens"]], {})
            stack.callback(beside["tokens"].close)
            command = ["features_peer.py", case, data, "ONNX Runtime int8"]
            beside["int8_peer"] = Contender([command], _KEEP_MEMORY, python)
            stack.callback(beside["int8_peer"].close)
        figures = compare(FEATURE_IMAGES, ours, peers, 3 * repeats, **beside)  # turns are short
    return {"name": case, **figures, "peers": {name: peer.facts for name, peer in peers.items()}}


def measure(case: Case, repeats: int, python: str) -> dict:
    with contextlib.ExitStack() as stack:
        data = f"{stack.enter_context(tempfile.TemporaryDirectory())}/data.npz"
        ours = Contender([["worker_sbias.py", case.name, data]], {})
        stack.callback(ours.close)
        peers, failed = {}, []
        for name in PEERS:
            try:
                peers[name] = start_peer(name, case, data, python)
                stack.callback(peers[name].close)
            except ChildProcessError as error:
                if not PEERS[name]["compile"]:  # only that can lack something: a C++ compiler
                    raise
                print(f"Left out '{name}': {error}.", file=sys.stderr)
                failed.append(name)
        figures = compare(case.images, ours, peers, repeats)
    matmul = max(run["matmul_flops_per_s"] for run in ours.runs)
    flops = figures["images_per_s"] * peers["plain"].facts["flops_per_image"]
    return {
        "name": case.name,
        **figures,
        "share_of_matmul_peak": flops / matmul,
        "matmul_peak_gflops": matmul / 1e9,
        "peers_left_out": failed,
        "final_loss": {"sbias": ours.median("loss"), "plain": peers["plain"].median("loss")},
    }


def extra_cost(case: str, baseline: str, repeats: int) -> float:
    """Of one sbias case over another. They take turns, since the machine drifts between cases."""
    with contextlib.ExitStack() as stack:
        data = f"{stack.enter_context(tempfile.TemporaryDirectory())}/data.npz"
        pair = []
        for name in (case, baseline):
            pair.append(Contender([["worker_sbias.py", name, data]], {}))
            stack.callback(pair[-1].close)
        for contender in pair * repeats:
            contender.run()
    turns = zip(*(contender.runs for contender in pair), strict=True)
    return statistics.median(dear["seconds"] / cheap["seconds"] for dear, cheap in turns) - 1


def main() -> None:
    names = [*CASES, *FEATURE_CASES]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--json", type=Path, help="where to write the figures")
    parser.add_argument("--cases", nargs="+", choices=names, default=names)
    parser.add_argument("--peer-python", default=sys.executable, help="if the peers have their own")
    parser.add_argument("--repeats", type=int, default=3, help="the median of these counts")
    arguments = parser.parse_args()
    python, needed = arguments.peer_python, ["torch"]
    if set(arguments.cases) & set(FEATURE_CASES):
        needed += ["transformers", "onnx", "onnxruntime"]
    lacks = f"import importlib.util as u; exit(not all(map(u.find_spec, {needed})))"
    if not shutil.which(python) or subprocess.run([python, "-c", lacks]).returncode:
        parser.error(f"the peers need a Python with these: pip install {' '.join(needed)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    if arguments.json and not os.access(arguments.json.parent, os.W_OK):
        parser.error(f"cannot write to the folder of {arguments.json}")
    results = []
    for name in arguments.cases:
        if name in FEATURE_CASES:
            results.append(measure_features(name, arguments.repeats, python))
        else:
            results.append(measure(CASES[name], arguments.repeats, python))
        print(
            "{name}: {images_per_s:,.1f} images/s, {ratio_plain:.2f}× plain PyTorch, "
            "{ratio_best:.2f}× the best peer ({best_peer}), "
            "{compile_s:.0f} s to compile, {peak_memory_mb:,.0f} MB".format(**results[-1]),
            flush=True,
        )
        for side, speed in results[-1]["beside"].items():
            ratio = speed / max(results[-1]["peer_images_per_s"].values())
            print(
                f"  {side}: {speed:,.1f} images/s, {ratio:.2f}× the best float32 peer", flush=True
            )
        if arguments.json:
            arguments.json.write_text(json.dumps({"cases": results}, indent=2) + "\n")
    if {"heads_10", "heads_500"} <= set(arguments.cases):
        extra = extra_cost("heads_500", "heads_10", 3 * arguments.repeats)
        print(f"500 heads cost {extra:+.0%} against 10.")
        if arguments.json:
            figures = {"cases": results, "heads_500_extra_cost": extra}
            arguments.json.write_text(json.dumps(figures, indent=2) + "\n")


if __name__ == "__main__":
    main()
