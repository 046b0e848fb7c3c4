"""Every image that one seed examines, with the answer that the model gives it."""

import dataclasses
import functools

import numpy as np

TRAIN = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Arrays with an entry per image, in the order of the pool."""

    row: np.ndarray  # in the pool
    label: np.ndarray
    split: np.ndarray  # 0, 1 or 2
    subject: np.ndarray  # its unit: a subject, a cluster of copies, or the image itself
    half: np.ndarray  # 0 or 1: what one half suggests is measured on the other
    answer: np.ndarray  # by a model that did not train on the image; -1: it has none
    doubt: np.ndarray  # 1 − the model's probability of the label
    classes: int
    features: np.ndarray | None = None  # principal components

    @functools.cached_property
    def has_training(self) -> bool:
        """Whether the model's training images are here, to show what goes with each class."""
        return bool((self.split == TRAIN).any())

    @functools.cached_property
    def training(self) -> np.ndarray:
        """The images that show what goes with each class: all, if none is marked as training."""
        return (self.split == TRAIN) | (not self.has_training)

    @functools.cached_property
    def scored(self) -> np.ndarray:
        return self.answer >= 0

    @functools.cached_property
    def right(self) -> np.ndarray:
        return self.answer == self.label

    def units(self, where: np.ndarray) -> int:
        """How many independent examples these are."""
        return len(np.unique(self.subject[where]))

    def balanced(self, right: np.ndarray, where: np.ndarray) -> tuple[float, float]:
        """The mean over classes of the share that is right, and its standard error."""
        shares = [
            self.share(right, where & (self.label == c)) for c in np.unique(self.label[where])
        ]
        means, variances = np.transpose(shares)
        return float(means.mean()), float(np.sqrt(variances.sum()) / len(shares))

    def share(self, right: np.ndarray, where: np.ndarray) -> tuple[float, float]:
        """The share that is right, and its variance."""
        sizes = np.unique(self.subject[where], return_counts=True)[1]
        mean, units = right[where].mean(), sizes.sum() ** 2 / (sizes @ sizes)  # Kish (1965)
        # One more hit and one more miss, or a small group without mistakes would have no variance.
        adjusted = (mean * units + 1) / (units + 2)
        return float(mean), float(adjusted * (1 - adjusted) / units)


def deal(label: np.ndarray, subject: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """A part for each image. Subjects stay whole, and each class is spread evenly."""
    _, first, inverse = np.unique(subject, return_index=True, return_inverse=True)
    luck = np.random.RandomState([seed, parts]).permutation(len(first))
    part = np.empty(len(first), np.int32)
    part[np.lexsort((luck, label[first]))] = np.arange(len(first)) % parts
    return part[inverse]
