"""Runs the trained models on held-out images and their edits. The backbone reads each once."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sbias.core.predictor import Predictor
from sbias.export import program
from sbias.models.pretrained import extraction
from sbias.tools import edited
from sbias.tools.discover import judging
from sbias.tools.discover.claims import Judge, near_chance
from sbias.tools.discover.judging import Models
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.reliance import Editor
from sbias.tools.discover.seed_data import SeedData


class _WithOwnDonors(Editor):
    def donors(self, region: RegionSuspect, labels: np.ndarray) -> np.ndarray:
        donors = super().donors(region, labels)
        return np.asarray(donors[self.examples.scored[donors]])


@dataclasses.dataclass(frozen=True, eq=False)
class Head:
    predictor: Predictor  # without a frozen backbone

    def probabilities(self, inputs: np.ndarray) -> np.ndarray:
        """For rows of `Edited.pool`."""
        parts = [np.zeros((0, len(self.predictor.class_names)))]
        for part in extraction.batches(inputs):
            examples = part / np.float32(255) if part.dtype == np.uint8 else part[:, 0]
            parts.append(self._classify(list(examples)).probabilities)
        return np.concatenate(parts)

    def classes(self, inputs: np.ndarray) -> np.ndarray:
        return np.asarray(self.probabilities(inputs).argmax(1))

    @functools.cached_property
    def _classify(self) -> Callable[[list[np.ndarray]], program.Predictions]:
        return program.on_batches(self.predictor)


@dataclasses.dataclass(frozen=True, eq=False)
class Bench:
    """One split of `data`, on which any number of models are judged alike."""

    data: SeedData
    split: int
    pool: np.ndarray  # `Edited.pool`
    folder: Path
    most: int  # images for each kind of edit
    tolerance: float

    def editor(self, head: Head) -> Editor:
        examples = self.data.examples
        held_out = np.flatnonzero(examples.split == self.split)
        chances = head.probabilities(self.pool[examples.row[held_out]])
        return _WithOwnDonors(
            judging.predicted(examples, held_out, chances),
            self.data.picture,
            lambda pictures, _: edited.inputs_of(self.data, pictures),
            self.folder,
            self.most,
            self.pool[0],
            head.classes,
        )

    def models(self, head: Head) -> Models:
        editor = self.editor(head)
        judge = Judge(
            "the mitigated model", "", False, "", self.tolerance, near_chance(editor.examples)
        )
        return Models(judge, [editor.examples], [], editor)
