"""What a study asks for, and what it is handed: the data, the backbone and how to train."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sbias.core import accuracy, views
from sbias.core.backbones import Backbone
from sbias.core.curves import SELECTIONS
from sbias.core.training import Training
from sbias.data.catalog import DATASETS
from sbias.data.dataset import Dataset
from sbias.data.source import OWN, Source
from sbias.errors import UserError
from sbias.models.cnn import CNN
from sbias.reporting.results import Row
from sbias.training import batches
from sbias.training.classifier import Classifier
from sbias.training.jobs import Cell, Job, Outcome, by_cell
from sbias.training.learner import Learner

if TYPE_CHECKING:
    from sbias import classifiers

C = TypeVar("C", bound=Classifier)

DIGIT_SETS = tuple(name for name in DATASETS if name != "cats_and_dogs")
BIAS_ARMS = ("biased", "unbiased")  # the arms of a study that trains with and without the bias


@dataclasses.dataclass(frozen=True)
class Request:
    """The data that a study wants. A user's own, in `data.path`, takes the place of `datasets`."""

    datasets: Sequence[str] = ()
    needs_bias: bool = False  # own data without an attribute gets a planted one
    needs_control: bool = False  # it trains without the bias too, and cannot do otherwise
    judges_claims: bool = False  # of a publication, so that own data gets a note instead
    side_multiple: int = 1  # of the size that own images get, unless the user sets one
    takes_features: bool = False  # it trains on `Task.encoded`, so `data.features` will do
    by_class: bool = False  # own data's attribute has no say in how it is split
    val_from_train: bool = False  # own data's validation set is cut from training, even if given
    # It can judge `Source.predictions` or `Task.model` in place of training. With either, no split
    # is cut or capped, and own data without splits is all test data.
    takes_predictions: bool = False
    backbone: str = "cnn"  # what model.backbone="auto" means where the data has images
    needs_weights: bool = False  # it never trains the backbone, so "cnn" means that one too


@dataclasses.dataclass(frozen=True)
class DataSummary:
    source: str = ""
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    fingerprint: str = ""
    notes: Sequence[str] = ()
    datasets: dict[str, dict[str, int]] = dataclasses.field(default_factory=dict)
    units: str = ""  # these two as in a `Catalog`
    names: str = ""

    def covering(self, *digests: str) -> "DataSummary":
        """With a fingerprint that also changes with these hashes of weights or code."""
        joined = "".join([self.fingerprint, *digests])
        return dataclasses.replace(self, fingerprint=hashlib.sha256(joined.encode()).hexdigest())


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """`sources` lacks the data sets that are not available, and holds own data alone, as "own".

    Built-in digits with `data.plant` count as own data. All sources have the same classes.
    A `name` of "" stands for the first.
    """

    sources: Mapping[str, Source] = dataclasses.field(default_factory=dict)
    summary: DataSummary = DataSummary()
    bias: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # correlation and alpha
    backbone: Backbone = dataclasses.field(default_factory=Backbone)
    training: Training = dataclasses.field(default_factory=Training)
    seeds: Sequence[int] | None = None  # whose examples get frozen features; None: all examples
    weak: "Task | None" = None  # the same rows, for `model.weak_backbone` and in its framing
    model: "classifiers.Classifier | None" = None  # the user's own, from `model.path`
    baseline: "classifiers.Classifier | None" = None  # an earlier version of that model

    @property
    def own(self) -> bool:
        return OWN in self.sources

    @property
    def chance(self) -> float:
        return self.source().chance

    @property
    def words(self) -> views.Words:
        return views.words(self.source())

    @property
    def units(self) -> np.ndarray | None:
        """Of own data, for the rows whose intervals count them."""
        return self.source().units

    @property
    def backbone_reading(self) -> str:
        """`Backbone.reading`, of the weak backbone too."""
        return self.backbone.reading + (self.weak.backbone.reading if self.weak else "")

    @property
    def titles(self) -> dict[str, str]:
        return {name: source.title for name, source in self.sources.items()}

    def source(self, name: str = "") -> Source:
        return self.sources[name or next(iter(self.sources))]

    def dataset(self, name: str, seed: int, **bias: Any) -> Dataset:
        """One seed's splits. `bias` changes the config's, as in `Source.dataset`."""
        return self.source(name).dataset(seed, **{**self.bias, **bias})

    def encoded(self, name: str = "") -> Source:
        """The source to train the backbone on: frozen features, if any, in place of the pixels."""
        if self.backbone.is_given or not self.backbone.is_frozen:
            return self.source(name)
        return self._frozen(name, self.seeds)

    def weak_encoded(self, name: str = "") -> Source:
        """The same for the weak backbone, with every row of the pool."""
        if self.weak is None:
            raise UserError("This needs a second backbone. Name one in model.weak_backbone.")
        return self.weak._frozen(name, None)

    def head_outputs(self, name: str = "") -> Source:
        """A source of what `models.last_heads` reads, with every row of the pool."""
        return self._frozen(name, None, heads=True)

    def _frozen(self, name: str, seeds: Sequence[int] | None, heads: bool = False) -> Source:
        """On first use, so that a dry run or a finished one computes no features."""
        source, alpha = self.source(name), self.bias.get("alpha", 1.0)
        key = source.name, heads, seeds is None
        if key not in self._encoded:
            encoding = self.backbone.encoding(source, alpha, heads)
            self._encoded[key] = encoding.source(seeds, **self.bias)
        return self._encoded[key]

    @functools.cached_property
    def _encoded(self) -> dict[tuple[str, bool, bool], Source]:
        return {}

    def cnn(self, **changes: Any) -> CNN:
        """The CNN that the config's `model` describes, with an output for each class."""
        changes.setdefault("outputs", len(self.source().class_names))
        model = self.backbone.cnn.clone(**changes)
        for source in self.sources.values():
            source.require_pixels("The CNN")
            model.check_fits(source.pool.shape[1:3])  # now, not after other cells have trained
        return model

    def settings(self, name: str = "") -> dict[str, Any]:
        """A `Classifier`'s arguments on one data set, apart from its model."""
        settings = self.training.settings()
        if self._epochs_per_round(name) > 1:
            settings["steps_per_round"] = self.steps_per_round(name)
        return settings

    def classifier(self, name: str = "", **model_changes: Any) -> Classifier:
        """ERM with the CNN."""
        return self.learner(Classifier, name, **model_changes)

    def learner(self, kind: type[C], name: str = "", **model_changes: Any) -> C:
        return kind(self.cnn(**model_changes), **self.settings(name))

    def job(self, cell: Cell, seed: int, learner: Learner, knobs: Any = None, **bias: Any) -> Job:
        """Training on the pixels of the cell's "dataset", for the config's epochs."""
        name = cell.get("dataset", "")
        data = self.dataset(name, seed, **bias)
        knobs = {} if knobs is None else knobs  # a `Tunable` looks its settings up there
        return Job(cell, seed, learner, self.training.epochs, self.source(name).pool, data, knobs)

    def rows(
        self, outcomes: Sequence[Outcome], selections: Sequence[str] = SELECTIONS
    ) -> list[Row]:
        """Every cell's accuracies, with a row for each group of its data set."""
        rows = []
        for seeds in by_cell(outcomes):
            names = self.source(seeds[0].cell.get("dataset", "")).group_names
            rows += accuracy.accuracy_rows(seeds, names, selections=selections, subjects=self.units)
        return rows

    def steps_per_epoch(self, name: str = "") -> int:
        examples = self.source(name).sizes["train"]
        return batches.steps_per_epoch(examples, max(1, self.training.batch_size))

    def steps_per_round(self, name: str = "") -> int:
        return self.steps_per_epoch(name) * self._epochs_per_round(name)

    def pixels_per_round(self, name: str = "") -> int:
        source = self.source(name)
        pixels = source.sizes["train"] * math.prod(source.pool.shape[1:3])
        return pixels * self._epochs_per_round(name)

    def _epochs_per_round(self, name: str) -> int:
        """An epoch of the thesis's photographs is so short that a round has many."""
        return self.training.photo_epoch_factor if self.source(name).name == "cats_and_dogs" else 1


def control_notes(source: Source) -> list[str]:
    """For a study that trains without the bias, on data whose attribute cannot be redrawn."""
    if source.name != OWN or source.planted or source.no_control:
        return []
    return [
        "The unbiased control resamples each class evenly over the attribute values that all "
        "classes have, so it repeats the images of rare groups."
    ]
