"""Every image that one seed examines, with the model's prediction."""

import dataclasses
import functools

import numpy as np

TRAIN = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Examples:
    """Arrays with an entry per image, in the order of the image array."""

    row: np.ndarray  # in the image array
    label: np.ndarray
    split: np.ndarray  # 0, 1 or 2
    subject: np.ndarray  # its unit: a subject, a cluster of copies, or the image itself
    half: np.ndarray  # 0 or 1: a suspect is fitted on one half and measured on the other
    prediction: np.ndarray  # by a model that did not train on the image; -1 if there is none
    p_error: np.ndarray  # 1 − the model's probability of the label
    classes: int
    features: np.ndarray | None = None  # principal components

    @functools.cached_property
    def has_training(self) -> bool:
        """Whether the model's training images are here, to show the correlations that it saw."""
        return bool((self.split == TRAIN).any())

    @functools.cached_property
    def training(self) -> np.ndarray:
        """The images on which correlations are measured: all, if none is marked as training."""
        return (self.split == TRAIN) | (not self.has_training)

    @functools.cached_property
    def scored(self) -> np.ndarray:
        return self.prediction >= 0

    @functools.cached_property
    def correct(self) -> np.ndarray:
        return self.prediction == self.label

    def units(self, where: np.ndarray) -> int:
        """How many independent examples these are."""
        return len(np.unique(self.subject[where]))

    def balanced(self, correct: np.ndarray, where: np.ndarray) -> tuple[float, float]:
        """The mean over classes of the accuracy, and its standard error."""
        shares = [
            self.share(correct, where & (self.label == c)) for c in np.unique(self.label[where])
        ]
        means, variances = np.transpose(shares)
        return float(means.mean()), float(np.sqrt(variances.sum()) / len(shares))

    def share(self, correct: np.ndarray, where: np.ndarray) -> tuple[float, float]:
        """The accuracy on these examples, and its variance."""
        sizes = np.unique(self.subject[where], return_counts=True)[1]
        mean, units = correct[where].mean(), sizes.sum() ** 2 / (sizes @ sizes)  # Kish (1965)
        # One more hit and one more miss, or a small group without mistakes would have no variance.
        adjusted = (mean * units + 1) / (units + 2)
        return float(mean), float(adjusted * (1 - adjusted) / units)


def stratified_parts(label: np.ndarray, subject: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """Each image's part in a grouped, stratified split: a subject stays in one part."""
    _, first, inverse = np.unique(subject, return_index=True, return_inverse=True)
    order = np.random.RandomState([seed, parts]).permutation(len(first))
    part = np.empty(len(first), np.int32)
    part[np.lexsort((order, label[first]))] = np.arange(len(first)) % parts
    return part[inverse]
