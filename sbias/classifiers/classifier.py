"""The user's model as a function from whole images to probabilities of the data's classes."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from sbias.advice import some
from sbias.classifiers import scores
from sbias.classifiers.scores import Scorer
from sbias.data.own import class_order
from sbias.data.own.class_order import Classes, ScoreOrder


@dataclasses.dataclass(frozen=True, eq=False)
class Classifier:
    scorer: Scorer
    classes: Classes  # of the data
    order: ScoreOrder
    width: int  # the model's scores for one image; 1 stands for two classes
    gives_logits: bool
    unseen: bool  # `model.unseen`
    signature: str = ""  # its outputs on the probe; see identity.py

    @property
    def title(self) -> str:
        """For the middle of a sentence, such as "your function `predict`"."""
        return self.scorer.title

    @property
    def note(self) -> str:
        """How its scores were read."""
        kind = "logits" if self.gives_logits else "probabilities"
        opening = f"The scores of {self.title} are read as {kind} of"
        if self.width == 1:
            return f"{opening} the class “{self.order.names[1]}”."
        pairs = zip(self.order.names, self.order.classes, strict=True)
        shared = [name for name, index in pairs if index >= 0]
        note = f"{opening} these classes, in order: {some(shared, 10, '; ')}."
        if others := self.width - len(shared):
            note += f" The data lacks {others:,} of its classes, which count as errors."
        return note

    def probabilities(self, images: Iterable[Image.Image]) -> np.ndarray:
        """As (images, classes + 1). Each row sums to 1, and its largest is the model's prediction.

        The last column is for the classes that the data lacks. Only the likeliest of them counts,
        since many unlikely ones together could outweigh the model's first choice.
        """
        return np.concatenate([np.zeros((0, self._columns), np.float32), *self.batches(images)])

    def batches(self, images: Iterable[Image.Image]) -> Iterator[np.ndarray]:
        """The same, with only one batch of the images in memory."""
        return map(self.read, self.scorer.batches(images, self.width))

    def read(self, given: np.ndarray) -> np.ndarray:
        """From the model's own scores to `probabilities`."""
        own = scores.probabilities(given, self.gives_logits, self.title)
        found = np.zeros((self._columns, len(own)))
        np.maximum.at(found, self.order.classes, own.T)  # -1 is the last column
        return (found / found.sum(0)).T.astype(np.float32)

    def check_order(self, own: np.ndarray, labels: np.ndarray) -> None:
        """Refuses an order of the classes that was only guessed, if another fits much better.

        `own` has a probability for each of the model's classes, in its order.
        """
        class_order.check_scores(self.title, own.argmax(1), labels, self.order, self.classes)

    @property
    def _columns(self) -> int:
        return max(self.classes.known.values()) + 2
