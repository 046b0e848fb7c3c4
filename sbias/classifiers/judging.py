"""The images on which the user's model is judged, and its predictions for them."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sbias.classifiers.classifier import Classifier
from sbias.data.own.values import SPLITS
from sbias.data.source import Source
from sbias.host.store import Store

MODEL = "model"  # the folder among a run's checkpoints for the predictions of the user's models


@dataclasses.dataclass(frozen=True, eq=False)
class Judged:
    rows: np.ndarray  # of the source's pool, ascending
    probabilities: np.ndarray  # for those rows, as from `Classifier.probabilities`
    is_unseen: bool  # whether the model cannot have memorised them, so that it can be cleared
    split: str  # the user's "test" or "val"; "" for all rows

    @property
    def images(self) -> str:
        """Such as "the 200 test images"."""
        kind = {"test": "the {:,} test", "val": "the {:,} validation", "": "all {:,}"}[self.split]
        return f"{kind.format(len(self.rows))} images"

    @property
    def obstacle(self) -> str:
        """Why the model cannot be cleared, and what to do; "" if it can. It has no capital."""
        if self.is_unseen:
            return ""
        images = "validation images" if self.split else "images"
        return (
            f"the data has no test split, and the model may have memorised these {images}. If it "
            "trained on none of them, set model.unseen=true. Otherwise give a test split."
        )

    def predictions(self, source: Source) -> np.ndarray:
        """For every row of the pool, as `Source.predictions`."""
        found = np.full(len(source.pool), -1, np.int32)
        found[self.rows] = self.probabilities.argmax(1)
        return found


def held_out(source: Source) -> tuple[np.ndarray, str]:
    """The rows of the user's test split, else of their validation split, else all; and its name.

    A split that sbias cut says nothing about what their model was trained on.
    """
    last = 0 if source.given_splits is None else int(source.given_splits.max())
    if not last:
        return np.arange(len(source.pool)), ""
    drawn = getattr(source.dataset(0), SPLITS[last]).row  # without subjects that training has
    return np.sort(drawn), SPLITS[last]


def judged(classifier: Classifier, source: Source, folder: Path) -> Judged:
    """Runs the model on what `folder` lacks. That folder must be for this model and data alone.

    A folder in a workdir's checkpoints is, since the workdir refuses any other.
    """
    rows, split = held_out(source)

    def compute(positions: np.ndarray) -> Iterator[np.ndarray]:
        return classifier.batches(map(source.whole, rows[positions]))

    store = Store.of(folder, "judged", (len(source.class_names) + 1,), np.dtype(np.float32))
    probabilities = store.load(rows.astype(np.uint64), compute, "Running your model")
    assert source.labels is not None
    classifier.check_order(probabilities[:, classifier.order.classes], source.labels[rows])
    # A final model is often trained on the validation images too.
    return Judged(rows, probabilities, split == "test" or classifier.unseen, split)
