"""CI-MNIST (Reddy et al. 2021): a digit's parity, which a background or a box may give away.

The label is 1 for an even digit, and the attribute 1 for a blue background and 0 for a red one.
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from sbias.data import mnist, splits
from sbias.data.dataset import Dataset, Split
from sbias.errors import require

SIDE = 32
GROUP_NAMES = ("odd on red", "odd on blue", "even on red", "even on blue")

Ratios = tuple[float, float]  # the probability given an even digit, and given an odd one
UNBIASED: Ratios = (0.5, 0.5)

_RECOLOURED = 1000
_BOX_SIDE, _BOX_LEFT, _BOX_RIGHT, _BOX_GREY = 4, 6, 22, 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class CIMnist:
    """The digits, from which every seed draws its own splits. Made by `ci_mnist`."""

    pool: np.ndarray = dataclasses.field(repr=False)  # uint8 (N, 32, 32, 1); test digits last
    even: np.ndarray = dataclasses.field(repr=False)
    first_test_row: int
    sizes: dict[str, int]  # of train, val, biased_val and test
    source: str

    def dataset(
        self,
        seed: int,
        *,
        blue: Ratios = (0.9, 0.1),
        left: Ratios = UNBIASED,
        in_distribution: bool = False,
    ) -> Dataset:
        """One seed's splits; their digits and order depend on the seed alone.

        `blue` and `left` give the training ratios of the background and of the box. Test ratios
        are 0.5, and validation is the first 1,000 validation digits, drawn without bias. With
        `in_distribution`, all validation and test digits are drawn with the training ratios.
        """
        for name, ratios in (("a blue background", blue), ("a box on the left", left)):
            require(
                len(ratios) == 2 and all(0 <= ratio <= 1 for ratio in ratios),
                f"The probabilities of {name}, given even and given odd, are {ratios}. "
                "Give two numbers in [0, 1].",
            )
        known = splits.shuffled(np.arange(self.first_test_row), seed, 0)
        test = splits.shuffled(np.arange(self.first_test_row, len(self.pool)), seed, 1)
        box_is_left = np.zeros(len(self.pool), bool)

        def plant(rows: np.ndarray, stream: int, blue: Ratios, left: Ratios) -> Split:
            label = self.even[rows]
            colour = _hand_out(label, blue, seed, stream, 0)
            for value in (0, 1):  # within each colour, so that the two are independent
                same = colour == value
                box_is_left[rows[same]] = _hand_out(label[same], left, seed, stream, 1 + value)
            return Split(rows.astype(np.int32), label, colour)

        # Validation takes the far end, so that it stays the same whatever the training size.
        val = known[::-1][: self.sizes["biased_val" if in_distribution else "val"]]
        held_out = (blue, left) if in_distribution else (UNBIASED, UNBIASED)
        return Dataset(
            train=plant(known[: self.sizes["train"]], 2, blue, left),
            val=plant(val, 3, *held_out),
            test=plant(test[: self.sizes["test"]], 4, *held_out),
            look={
                "box_is_left": box_is_left,
                "salt": np.random.RandomState([seed, 5]).randint(2**32, dtype=np.uint32),
            },
            render=_render,
        )


def ci_mnist(digits: mnist.Digits, *, max_train: int = 0, max_test: int = 0) -> CIMnist:
    """A sixth of the training digits validate. A limit of 0 keeps a whole split."""
    require(min(max_train, max_test) >= 0, "max_train and max_test cannot be negative; 0 is all.")
    parts = [(digits.train_images, digits.train_labels), (digits.test_images, digits.test_labels)]
    source = f"CI-MNIST from {digits.source}"
    if digits.is_extract:
        counts = (mnist.EXTRACT_TRAIN, mnist.EXTRACT_TEST)
        keep = map(mnist.first_of_each, (digits.train_labels, digits.test_labels), counts)
        parts = [(images[k], labels[k]) for (images, labels), k in zip(parts, keep, strict=True)]
        source += ", a sixth the size of the published data set"
    for _, labels in parts:
        require(
            np.bincount(labels % 2, minlength=2).min() >= 12,
            f"CI-MNIST needs at least 12 even and 12 odd labels for training and for testing, "
            f"and {digits.source} has fewer. Use more data.",
        )
    known, test = (len(labels) for _, labels in parts)
    return CIMnist(
        pool=np.concatenate([_silhouettes(images) for images, _ in parts]),
        even=np.concatenate([labels % 2 == 0 for _, labels in parts]).astype(np.int32),
        first_test_row=known,
        sizes={
            "train": splits.capped(known - known // 6, max_train),
            "val": min(known // 6, _RECOLOURED),
            "biased_val": known // 6,
            "test": splits.capped(test, max_test),
        },
        source=source,
    )


def _hand_out(label: np.ndarray, ratios: Ratios, seed: int, *stream: int) -> np.ndarray:
    """Zeros and ones whose share of ones, in each class and in every prefix, is its ratio."""
    ones = np.zeros(len(label), np.int32)
    for value, ratio in zip((1, 0), ratios, strict=True):
        # Rows are already shuffled. The phase decides only how the last fraction is rounded.
        phase = np.random.RandomState([seed, *stream, value]).uniform()
        running = np.floor(phase + ratio * np.arange((label == value).sum() + 1))
        ones[label == value] = np.diff(running)
    return ones


def _silhouettes(images: np.ndarray) -> np.ndarray:
    """Images resized bilinearly to 32×32 and thresholded at half their range."""

    def weights(size: int) -> np.ndarray:
        centres = np.clip((np.arange(SIDE) + 0.5) * size / SIDE - 0.5, 0, size - 1)
        return np.maximum(0, 1 - abs(centres[:, None] - np.arange(size))).astype(np.float32)

    rows, columns = weights(images.shape[1]), weights(images.shape[2])
    chunks = np.array_split(images, len(images) // 4096 + 1)
    lit = np.concatenate([rows @ chunk.astype(np.float32) @ columns.T > 127.5 for chunk in chunks])
    return lit[..., None] * np.uint8(255)


def _render(pixels: jax.Array, examples: Split, look: Any) -> jax.Array:
    y, x, channel = (jax.lax.broadcasted_iota(int, (1, SIDE, SIDE, 3), axis) for axis in (1, 2, 3))
    row, attribute = (
        jnp.asarray(a)[:, None, None, None] for a in (examples.row, examples.attribute)
    )
    lit = (pixels > 0) | (channel == 2 * attribute)
    place = ((row * SIDE + y) * SIDE + x) * 3 + channel
    images = 0.9 * lit + 0.1 * _uniform(place.astype(jnp.uint32) + look["salt"])
    box = jnp.where(jnp.asarray(look["box_is_left"])[row], _BOX_LEFT, _BOX_RIGHT)
    return jnp.where((y < _BOX_SIDE) & (box <= x) & (x < box + _BOX_SIDE), _BOX_GREY, images)


def _uniform(counter: jax.Array) -> jax.Array:
    """U[0, 1) by MurmurHash3's finaliser; `jax.random` would cost as much as a training step."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        counter = (counter ^ (counter >> shift)) * np.uint32(factor)
    return (counter >> 8).astype(jnp.int32).astype(jnp.float32) / 2**24
