"""Checks sbias's LfF where its authors report that it works: on ten-colour MNIST (Nam et al. 2020).

    python benchmarks/lff_check.py [--epochs 20] [--workdir runs/lff_check]

Each digit is drawn in its class's colour, but for 1% of the training set. Model, optimiser, batch
size and q are the authors'; the ten colours are our own draw. It needs full MNIST.
"""

import argparse
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from sbias import backend
from sbias.core.accuracy import accuracy_rows
from sbias.data.dataset import Dataset, Split
from sbias.data.mnist import Digits, load_mnist
from sbias.methods.lff import Lff
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.reporting.results import difference, find
from sbias.training.jobs import Job, by_cell
from sbias.training.optimizer import Optimizer
from sbias.training.sweep import Sweep

CLASSES, CORRELATION, COLOUR_NOISE, VALIDATION = 10, 0.99, 0.005, 1000


class Mlp(nn.Module):
    @nn.compact
    def __call__(self, images: jax.Array, train: bool = False) -> jax.Array:
        x = images.reshape(len(images), -1)
        for _ in range(3):
            x = nn.relu(nn.Dense(100)(x))
        return nn.Dense(CLASSES)(x)


def render(pixels: jax.Array, examples: Split, look: dict) -> jax.Array:
    colour = look["colours"][examples.attribute] + look["noise"][examples.row]
    return pixels[:, None, :, :, 0] / np.float32(255) * jnp.clip(colour, 0, 1)[:, :, None, None]


def dataset(digits: Digits, seed: int) -> Dataset:
    random = np.random.RandomState(seed)
    labels = np.concatenate([digits.train_labels, digits.test_labels]).astype(np.int32)

    def plant(rows: np.ndarray, agreement: float) -> Split:
        shift = random.randint(1, CLASSES, len(rows)) * (random.rand(len(rows)) > agreement)
        return Split(rows, labels[rows], (labels[rows] + shift) % CLASSES)

    known = random.permutation(len(digits.train_labels))
    look = {
        "colours": np.random.RandomState(0).rand(CLASSES, 3).astype(np.float32),
        "noise": random.normal(0, COLOUR_NOISE, (len(labels), 3)).astype(np.float32),
    }
    train, val = plant(known[VALIDATION:], CORRELATION), plant(known[:VALIDATION], 1 / CLASSES)
    test = plant(np.arange(len(known), len(labels)), 1 / CLASSES)
    return Dataset(train, val, test, look, render, CLASSES, CLASSES)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=20, help="the authors train for 100")
    parser.add_argument("--workdir", type=Path, default=Path("runs/lff_check"))
    arguments = parser.parse_args()
    backend.configure()
    digits = load_mnist()
    if digits.is_extract:
        parser.error("this needs full MNIST: python -m sbias.prepare mnist")
    pool = np.concatenate([digits.train_images, digits.test_images])[..., None]
    settings = {"batch_size": 256, "curve_test_examples": 256, "rule": "accuracy"}
    learners = {
        arm: kind(Mlp(), Optimizer("adam", 1e-3), **settings)
        for arm, kind in (("erm", Tunable), ("lff", Lff))
    }
    knobs = Knobs(q=np.float32(0.7))
    jobs = [
        Job({"arm": arm}, seed, learner, arguments.epochs, pool, dataset(digits, seed), knobs)
        for arm, learner in learners.items()
        for seed in range(5)
    ]
    outcomes = by_cell(Sweep(arguments.workdir).run(jobs))
    rows = [row for seeds in outcomes for row in accuracy_rows(seeds)]
    for selection in ("last", "val"):
        lff, erm = (find(rows, selection=selection, arm=arm) for arm in ("lff", "erm"))
        print(f"{selection}: LfF {lff.text()}, ERM {erm.text()}; {difference(lff, erm).text()}")


if __name__ == "__main__":
    main()
