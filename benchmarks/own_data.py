"""Memory and time of a run on generated image files, and on a tenth of them.

    python benchmarks/own_data.py {features,pixels} [--json FILE] [--config.FIELD=VALUE ...]

features: `audit` on a frozen backbone, with 100,000 images of 64×64.
pixels: `bias_demo`, which trains on the pixels, with Waterbirds' 11,788 images of 224×224.

Each size runs twice, in processes of its own: from empty caches, and again in a new workdir.
It needs 2.5 GB in $TMPDIR.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from flax import traverse_util
from PIL import Image
from safetensors.numpy import save_file

from sbias.models.pretrained import resnet_files
from sbias.models.pretrained.weights import Weights
from sbias.models.resnet import ResNetDesign

# Waterbirds' images by split, label and place (Sagawa et al. 2020).
GROUPS = np.array([[[3498, 184], [56, 1057]], [[467, 466], [133, 133]], [[2255, 2255], [642, 642]]])
SETTINGS = ("seeds=0", "train.epochs=1", "data.max_train=0", "data.max_test=0")


class Case(NamedTuple):
    """Its network is small, so that the data is a large share of the work and of the memory."""

    study: str
    images: int
    side: int
    settings: tuple[str, ...]


CASES = {
    "features": Case("audit", 100_000, 64, ("model.backbone={folder}",)),
    "pixels": Case("bias_demo", int(GROUPS.sum()), 224, ("model.widths=4,", "data.image_size=224")),
}


def generate(folder: Path, case: Case) -> list[str]:
    """Saves JPEGs of a bar, which lies or stands, on green or blue. Returns their table rows."""
    rng, rows = np.random.default_rng(0), []
    ends = GROUPS.cumsum() * case.images // GROUPS.sum()
    for (split, label, place), end in zip(np.ndindex(GROUPS.shape), ends, strict=True):
        while len(rows) < end:
            coarse = rng.integers(80, size=(14, 14, 3), dtype=np.uint8)
            coarse[..., 1 + place] += 120
            y, x = rng.integers(8, size=2)
            coarse[y : y + (2, 6)[label], x : x + (6, 2)[label]] = 255
            name = f"{len(rows):06}.jpg"
            image = Image.fromarray(coarse).resize((case.side,) * 2, Image.Resampling.NEAREST)
            image.save(folder / name)
            rows.append(f"{name},{label},{split},{place}")
    return rows


def save_checkpoint(folder: Path, side: int) -> None:
    """A ResNet-18 of a quarter of the usual width, with random weights, in timm's layout."""
    rng, tensors = np.random.default_rng(0), {}
    for path, leaf in traverse_util.flatten_dict(Weights(ResNetDesign(18, 16)).shapes()).items():
        array = np.full(leaf.shape, path[-1] in ("scale", "var"), np.float32)
        if path[-1] == "kernel":
            array = rng.normal(0, (leaf.size / leaf.shape[-1]) ** -0.5, leaf.shape)
            array = np.ascontiguousarray(array.transpose(3, 2, 0, 1), np.float32)
        tensors[resnet_files.tensor_name(*path[1:])] = array
    save_file(tensors, folder / "model.safetensors")
    config = {"architecture": "resnet18", "pretrained_cfg": {"input_size": [3, side, side]}}
    (folder / "config.json").write_text(json.dumps(config))


def measure(folder: Path, case: Case, rows: list[str], overrides: list[str]) -> dict[str, Any]:
    table = folder / "metadata.csv"
    table.write_text("\n".join(["img_filename,y,split,place", *rows]))
    settings = [*SETTINGS, *(s.format(folder=folder) for s in case.settings), f"data.path={table}"]
    command = [sys.executable, "-m", "sbias.main", f"--config={case.study}"]
    command += [*(f"--config.{setting}" for setting in settings), *overrides]
    with tempfile.TemporaryDirectory() as scratch:
        names = ("XDG_CACHE_HOME", "SBIAS_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR")
        caches = {name: f"{scratch}/{name}" for name in names}
        runs = {
            n: timed([*command, f"--workdir={scratch}/{n}"], caches) for n in ("first", "again")
        }
    return {"images": len(rows), "decoded_mb": round(len(rows) * case.side**2 * 3 / 1e6), **runs}


def timed(command: list[str], environment: dict[str, str]) -> dict[str, float]:
    began = time.perf_counter()
    process = subprocess.Popen(command, env=os.environ | environment, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("The run failed; its error is above.")
    return {
        "wall_s": round(time.perf_counter() - began, 1),
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_memory_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("case", choices=CASES)
    parser.add_argument("--json", type=Path)
    arguments, overrides = parser.parse_known_args()
    case = CASES[arguments.case]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = generate(folder, case)
        save_checkpoint(folder, case.side)
        sizes = [measure(folder, case, rows[::step], overrides) for step in (10, 1)]
    text = json.dumps(sizes, indent=2)
    print(text)
    if arguments.json:
        arguments.json.write_text(text + "\n")


if __name__ == "__main__":
    main()
