"""Every image that one seed examines, with the model's prediction."""

import dataclasses
import functools

import numpy as np

from sbias.reporting.sampling import Sample
from sbias.tools.discover.suspects import Estimate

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

    def balanced(self, correct: np.ndarray, where: np.ndarray) -> Estimate:
        """The mean over classes of the accuracy."""
        sample = Sample(self.label[where], self.subject[where], self.classes)
        each = np.bincount(sample.group, correct[where], self.classes) / sample.counts.clip(1)
        weights = (sample.counts > 0) / (sample.counts > 0).sum().clip(1)
        return Estimate(float(weights @ each), sample.error(each, weights))

    def counts(self, value: np.ndarray, values: int, where: np.ndarray) -> np.ndarray:
        """How many of these examples have each class and value."""
        cells = self.label[where] * values + value[where]
        return np.bincount(cells, minlength=self.classes * values).reshape(-1, values)


def stratified_parts(label: np.ndarray, subject: np.ndarray, parts: int, seed: int) -> np.ndarray:
    """Each image's part in a grouped, stratified split: a subject stays in one part."""
    _, first, inverse = np.unique(subject, return_index=True, return_inverse=True)
    order = np.random.RandomState([seed, parts]).permutation(len(first))
    part = np.empty(len(first), np.int32)
    part[np.lexsort((order, label[first]))] = np.arange(len(first)) % parts
    return part[inverse]
