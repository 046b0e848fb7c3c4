"""The time and peak memory of `discover` on a wide table, or on so many rows of a table of images.

    python benchmarks/discovery_scale.py
    python benchmarks/discovery_scale.py images.csv --rows 2000

Run it twice to measure with the features and tokens in the cache. With --cold, it names the
suspects too, starts from empty caches, and then times one plain `transformers` pass of DINOv2.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from huggingface_hub import constants


def wide_table(rows=10_000):
    """200 further columns: a shortcut that half of the predictions follow, codes and numbers."""
    random, label = np.random.default_rng(0), np.arange(rows) % 2
    site = label ^ (random.random(rows) < 0.1)
    columns = {
        "label": label,
        "said": np.where(random.random(rows) < 0.5, site, label),
        "site": site,
    }
    columns |= {f"code {i}": random.integers(2 + i % 7, size=rows) for i in range(99)}
    return pd.DataFrame(columns | {f"number {i}": random.normal(size=rows) for i in range(100)})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="?", help="with the columns file (absolute) and label")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--peer-python", default=sys.executable, help="if PyTorch has its own")
    parser.add_argument("--peer-rows", type=int, help="time the peer on so many, and scale up")
    parser.add_argument("--backbone", default="auto", help="the search's model.backbone")
    arguments = parser.parse_args()
    if arguments.images:
        table = pd.read_csv(arguments.images).sample(arguments.rows, random_state=0)
        flags = [] if arguments.cold else ["--config.words.model="]
        flags.append(f"--config.model.backbone={arguments.backbone}")
    else:
        table, flags = wide_table(), ["--config.data.prediction=said"]
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder) / "table.csv", index=False)
        command = [
            sys.executable,
            "-m",
            "sbias.main",
            "discover",
            path,
            f"--workdir={folder}/run",
            *flags,
        ]
        # The downloads stay where they are.
        empty = {"XDG_CACHE_HOME": folder, "SBIAS_CACHE_DIR": "", "HF_HOME": constants.HF_HOME}
        began = time.monotonic()
        subprocess.run(command, check=True, env=os.environ | (empty if arguments.cold else {}))
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
        print(f"{len(table):,} rows: {time.monotonic() - began:.0f} s, {peak:.2f} GiB at most")
        if arguments.cold:
            (some := table[: arguments.peer_rows]).to_csv(path, index=False)
            peer = [arguments.peer_python, Path(__file__).with_name("plain_pass.py"), path]
            seconds = float(subprocess.check_output(peer)) * len(table) / len(some)
            print(f"One transformers pass: {seconds:.0f} s, from {len(some):,} rows")


if __name__ == "__main__":
    main()
