"""How often `discover` finds a planted shortcut, and how often one that is not there.

    python benchmarks/discovery.py planted --mnist DIR [--json FILE]
    python benchmarks/discovery.py clean --mnist DIR [--pets ZIP] [--json FILE]

Each draw is a data set of its own, made of training images only, and searched with one seed and no
attribute. Digits go through the untrained CNN, and photographs through the default ResNet-50.
"""

import argparse
import collections
import contextlib
import io
import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import sbias
from sbias import backend, runner, settings
from sbias.data.catalog import load_sources
from sbias.data.mnist import load_mnist
from sbias.training.sweep import Sweep

BIASES = ("color_mnist", "shape_mnist", "texture_mnist", "two_bin_mnist")
TROUBLES = ("none", "label noise", "a hard class", "both")
DIGITS = ((2, 6), (4, 9), (3, 8), (7, 1), (3, 5, 8))
SIZE, COLUMNS, NOISE = 1500, 40, 0.1


def search(path, seed, backbone="cnn"):
    """The verdict, and the kinds of suspect that were found."""
    fields = {"data.path": path, "seeds": [seed], "model.backbone": backbone}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        study = runner.load_study(settings.load_config("discover", fields))
        ranked = study.ranked(study.train(Sweep(Path(folder) / "checkpoints")))
    return ranked[0].verdict, {each.suspect.kind for each in ranked if each.verdict == "found"}


def planted(arguments):
    sources = load_sources(BIASES, arguments.mnist, max_train=2 * SIZE).sources
    for name, source in sources.items():
        for correlation in (0.9, 0.99, 1.0):
            for seed in arguments.seeds[:10]:
                data = source.dataset(seed, correlation=correlation)
                images = np.asarray(data.images(source.pool, data.train))
                path = sbias.from_arrays(images, data.train.label)
                yield f"{name} at {correlation:g}", *search(path, seed)


def table(images, labels, trouble, random):
    """With random columns: half categories, half numbers."""
    classes = labels.max() + 1
    if trouble in ("label noise", "both"):
        others = (labels + random.integers(1, classes, len(labels))) % classes
        labels = np.where(random.random(len(labels)) < NOISE, others, labels)
    columns = {
        f"kind {i}": random.integers(2 + i % 5, size=len(labels)) for i in range(COLUMNS // 2)
    }
    columns |= {f"number {i}": random.normal(size=len(labels)) for i in range(COLUMNS // 2)}
    return sbias.from_frame(pd.DataFrame({"image": list(images), "label": labels, **columns}))


def clean(arguments):
    digits = load_mnist(arguments.mnist)
    for draw, seed in enumerate(arguments.seeds[:80]):
        random, trouble = np.random.default_rng(seed), TROUBLES[draw % len(TROUBLES)]
        chosen = DIGITS[draw % len(DIGITS)]
        rows = random.choice(np.flatnonzero(np.isin(digits.train_labels, chosen)), SIZE, False)
        images = digits.train_images[rows].astype(float)
        labels = np.array([chosen.index(digit) for digit in digits.train_labels[rows]])
        if trouble in ("a hard class", "both"):  # its images fade into those of the other classes
            hard = np.flatnonzero(labels == 0)
            share = 0.6 * random.random((len(hard), 1, 1))
            others = images[random.choice(np.flatnonzero(labels != 0), len(hard))]
            images[hard] = (1 - share) * images[hard] + share * others
        path = table(images.round().astype(np.uint8), labels, trouble, random)
        yield f"digits, {trouble}", *search(path, seed)
    if arguments.pets:
        with zipfile.ZipFile(arguments.pets) as archive:
            names = sorted(name for name in archive.namelist() if name.endswith(".jpg"))
            photos = np.array([archive.read(name) for name in names], object)
        dogs = np.array(["Dog" in name for name in names], int)
        for draw, seed in enumerate(arguments.seeds[:20]):
            random, trouble = np.random.default_rng(seed), TROUBLES[draw % 2]
            rows = random.choice(len(photos), SIZE // 2, False)
            path = table(photos[rows], dogs[rows], trouble, random)
            yield f"cats and dogs, {trouble}", *search(path, seed, "auto")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("planted", "clean"))
    parser.add_argument("--mnist", default="", help="a folder with full MNIST")
    parser.add_argument("--pets", help="a zip with Cat/ and Dog/, for 20 more clean draws")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=80, help="at most, of each kind")
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    arguments.seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    backend.configure(1)
    counts = collections.defaultdict(collections.Counter)
    for setting, verdict, kinds in {"planted": planted, "clean": clean}[arguments.what](arguments):
        counts[setting].update(["draws", verdict, *(f"by a {kind}" for kind in kinds)])
        print(f"{setting}: {verdict} {sorted(kinds) or ''}", flush=True)
    text = json.dumps(counts, indent=1, sort_keys=True)
    print(text)
    if arguments.json:
        arguments.json.write_text(text + "\n")


if __name__ == "__main__":
    main()
