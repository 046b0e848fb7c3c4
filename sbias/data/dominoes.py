"""MNIST-CIFAR dominoes (Shah et al. 2020): a digit 0 or 1 above a photograph of a car or a truck.

The label is the photograph's, 1 for a truck, and the attribute is the digit.
"""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from sbias.data import mnist, splits
from sbias.data.dataset import Dataset, Split
from sbias.errors import UserError, require

SIDE = 32
CLASS_NAMES = ("car", "truck")
GROUP_NAMES = tuple(f"{name} under a {digit}" for name in CLASS_NAMES for digit in (0, 1))

_CIFAR_CLASSES = {"automobile": 1, "truck": 9}
_BINARY_FILES = {"train": "data_batch_*.bin", "test": "test_batch.bin"}
_VALIDATES = 5  # one in so many of the test photographs


@dataclasses.dataclass(frozen=True, eq=False)
class Dominoes:
    # uint8 (N, 32, 32, 5): a photograph's three channels, then the 0 and the 1 that it may get.
    pool: np.ndarray = dataclasses.field(repr=False)
    train_rows: list[np.ndarray] = dataclasses.field(repr=False)  # per class
    test_rows: list[np.ndarray] = dataclasses.field(repr=False)
    sizes: dict[str, int]
    source: str

    def dataset(self, seed: int, correlation: float, in_distribution: bool = False) -> Dataset:
        """Held-out splits are unbiased, or `in_distribution`. The seed alone picks photographs."""
        train, test = (
            [splits.shuffled(rows, seed, stream, label) for label, rows in enumerate(piles)]
            for stream, piles in enumerate((self.train_rows, self.test_rows))
        )

        def plant(split: str, piles: list[np.ndarray], agreement: float) -> Split:
            counts = splits.apportion(self.sizes[split], [len(pile) for pile in piles])
            return splits.planted(piles, counts, agreement)

        held_out = correlation if in_distribution else splits.UNBIASED
        return Dataset(
            train=plant("train", train, correlation),
            val=plant("val", [pile[::-1] for pile in test], held_out),
            test=plant("test", test, held_out),
            look={},
            render=_render,
        )


def dominoes(digits: mnist.Digits, cifar: Path, max_train: int = 0, max_test: int = 0) -> Dominoes:
    """Photographs of each split get digits of the same split."""
    require(min(max_train, max_test) >= 0, "max_train and max_test cannot be negative; 0 is all.")
    require(digits.is_mnist, f"Dominoes need MNIST's digits, and not {digits.source}.")
    blocks: list[np.ndarray] = []
    rows = []
    for split in _BINARY_FILES:
        images, labels = (getattr(digits, f"{split}_{part}") for part in ("images", "labels"))
        padded = np.pad(images, ((0, 0), (2, 2), (2, 2)))
        for name in _CIFAR_CLASSES:
            photos, first = _photographs(cifar, split, name), sum(map(len, blocks))
            rows.append(first + np.arange(len(photos)))
            above = [padded[labels == digit].take(rows[-1], 0, mode="wrap") for digit in (0, 1)]
            blocks.append(np.concatenate([photos, np.stack(above, -1)], -1))
    held_out = 2 * min(map(len, rows[2:]))
    val = held_out // (2 * _VALIDATES) * 2
    sizes = {
        "train": splits.capped(sum(map(len, rows[:2])), max_train),
        "val": val,
        "test": splits.capped(held_out - val, max_test),
    }
    held = [pile[: held_out // 2] for pile in rows[2:]]
    source = f"dominoes from CIFAR-10 and {digits.source}"
    return Dominoes(np.concatenate(blocks), rows[:2], held, sizes, source)


def _photographs(folder: Path, split: str, name: str) -> np.ndarray:
    """One class as uint8 (N, 32, 32, 3), from CIFAR-10's binary version or from image files."""
    try:
        if batches := sorted(folder.glob(_BINARY_FILES[split])):
            records = np.concatenate([np.fromfile(path, np.uint8) for path in batches])
            records = records.reshape(-1, 1 + 3 * SIDE * SIDE)
            planes = records[records[:, 0] == _CIFAR_CLASSES[name], 1:].reshape(-1, 3, SIDE, SIDE)
            photos = planes.transpose(0, 2, 3, 1)
        else:
            files = sorted(folder.glob(f"{split}/{name}/[!.]*.png"))
            photos = np.array([Image.open(path).convert("RGB") for path in files])
    except (OSError, ValueError) as error:
        raise UserError(f"The {split} images of {folder} cannot be read: {error}") from None
    require(
        len(photos) >= 2 * _VALIDATES and photos.shape[1:] == (SIDE, SIDE, 3),
        f"data.cifar, {folder}, lacks CIFAR-10's {split} images of the class {name}. Give the "
        f"folder that holds {_BINARY_FILES[split]}, or 32×32 images as {split}/{name}/*.png.",
    )
    return photos


def _render(pixels: jax.Array, examples: Split, look: Any) -> jax.Array:
    is_one = jnp.asarray(examples.attribute, bool)[:, None, None, None]
    digit = jnp.where(is_one, pixels[..., 4:], pixels[..., 3:4])
    return jnp.concatenate([digit.repeat(3, -1), pixels[..., :3]], 1) / np.float32(255)
