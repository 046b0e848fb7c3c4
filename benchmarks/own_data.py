"""Memory and time of a run on a Waterbirds-sized set of generated files, and on a tenth of it.

    python benchmarks/own_data.py [--json FILE] [--config.FIELD=VALUE ...]

Each run is a process of its own that starts with empty caches. It needs 2.5 GB in $TMPDIR.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

SIDE = 224
# Waterbirds' images by split, label and place (Sagawa et al. 2020).
GROUPS = np.array([[[3498, 184], [56, 1057]], [[467, 466], [133, 133]], [[2255, 2255], [642, 642]]])
# A small network, so that reading the data is a large share of the work.
SETTINGS = ("seeds=0", "train.epochs=1", "model.widths=4,", f"data.image_size={SIDE}")


def generate(folder: Path) -> list[str]:
    """Saves JPEGs of a bar, which lies or stands, on green or blue. Returns their table rows."""
    rng, rows = np.random.default_rng(0), []
    for (split, label, place), count in np.ndenumerate(GROUPS):
        for _ in range(count):
            coarse = rng.integers(80, size=(14, 14, 3), dtype=np.uint8)
            coarse[..., 1 + place] += 120
            y, x = rng.integers(8, size=2)
            coarse[y : y + (2, 6)[label], x : x + (6, 2)[label]] = 255
            name = f"{len(rows):05}.jpg"
            Image.fromarray(coarse).resize((SIDE, SIDE), Image.Resampling.NEAREST).save(
                folder / name
            )
            rows.append(f"{name},{label},{split},{place}")
    return rows


def measure(folder: Path, rows: list[str], overrides: list[str]) -> dict[str, float]:
    table = folder / "metadata.csv"
    table.write_text("\n".join(["img_filename,y,split,place", *rows]))
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "sbias.main", "--config=bias_demo"]
        command += [f"--config.{setting}" for setting in (*SETTINGS, f"data.path={table}")]
        caches = {
            name: f"{scratch}/{name}" for name in ("SBIAS_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
        }
        began = time.perf_counter()
        process = subprocess.Popen(
            [*command, *overrides, f"--workdir={scratch}/run"],
            env=os.environ | caches,
            stdout=sys.stderr,
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        sys.exit("The run failed; its error is above.")
    return {
        "images": len(rows),
        "wall_s": round(seconds, 1),
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_memory_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--json", type=Path)
    arguments, overrides = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = generate(Path(folder))
        tenth, whole = (measure(Path(folder), rows[::step], overrides) for step in (10, 1))
    ratios = {key: round(whole[key] / tenth[key], 2) for key in whole}
    text = json.dumps({"tenth": tenth, "whole": whole, "ratio": ratios}, indent=2)
    print(text)
    if arguments.json:
        arguments.json.write_text(text + "\n")


if __name__ == "__main__":
    main()
