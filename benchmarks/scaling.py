"""Start-up time, and how time and memory grow with the seeds, through the real command line.

python benchmarks/scaling.py [--json FILE] [--seeds 8 80] [--epochs 2] [--repeats 3]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

# sbias's own command, which leaves as soon as its first training step has been handed to a device.
_UNTIL_FIRST_STEP = """
import os, sys, time
from sbias import main
from sbias.training import chunk, loop

def call(self, function, *args, original=chunk.Chunk._call, **options):
    result = original(self, function, *args, **options)
    if function is loop.train_round:
        print(time.time(), flush=True)
        os._exit(0)
    return result

chunk.Chunk._call = call
main.main(sys.argv[1:])
"""


def first_step_s(flags: list[str]) -> float:
    began = time.time()
    command = [sys.executable, "-c", _UNTIL_FIRST_STEP, *flags]
    child = subprocess.run(command, capture_output=True, text=True)
    if child.returncode:
        sys.exit(child.stderr)
    return float(child.stdout) - began


def whole_run(flags: list[str]) -> dict:
    began = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(
            [sys.executable, "-m", "sbias.main", *flags], stdout=log, stderr=log
        )
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read())
    return {
        "seconds": time.perf_counter() - began,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_memory_mb": usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--json", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[8, 80])
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3, help="of each start; the median counts")
    args, passed_on = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:

        def flags(folder: str, seeds: int, epochs: int = args.epochs) -> list[str]:
            return [
                "--config=evo_heads",
                "--config.arms=evolution",
                f"--config.seeds=range({seeds})",
                f"--config.train.epochs={epochs}",
                f"--workdir={scratch}/{folder}",
                *passed_on,
            ]

        whole_run(flags("warm", 2))  # fills the compilation cache, and leaves a run to resume
        starts = {"new_workdir": flags("new", 2), "resumed": flags("warm", 2, args.epochs + 1)}
        results: dict = {"first_step_s": {}, "sweeps": []}
        for name, start in starts.items():
            seconds = statistics.median(first_step_s(start) for _ in range(args.repeats))
            results["first_step_s"][name] = seconds
            print(f"First step, {name.replace('_', ' ')}: {seconds:.1f} s", flush=True)
        for seeds in args.seeds:
            run = {"seeds": seeds, **whole_run(flags(f"seeds-{seeds}", seeds))}
            results["sweeps"].append(run)
            print(
                f"{seeds} seeds: {run['seconds']:.1f} s with the report "
                f"({run['seconds'] / seeds:.2f} s a seed), {run['peak_memory_mb']:.0f} MB",
                flush=True,
            )
    if args.json:
        args.json.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
