"""What the thesis's studies share: its data sets, its CNN and its training settings."""

from collections.abc import Sequence
from typing import Any

from ml_collections import ConfigDict

from sbias.data.catalog import load_sources
from sbias.data.dataset import Dataset
from sbias.errors import require
from sbias.experiments import accuracy
from sbias.experiments.study import Curves, DataSummary, Study
from sbias.models.cnn import CNN
from sbias.training import batches
from sbias.training.classifier import Classifier
from sbias.training.jobs import Outcome
from sbias.training.optimizer import Optimizer

_BIAS_FIELDS = ("correlation", "alpha")


def learner_settings(train: ConfigDict, **optimizer_changes: Any) -> dict[str, Any]:
    """The arguments of a `Classifier` that `defaults.train_config` sets."""
    optimizer = {
        "name": train.optimizer,
        "learning_rate": train.learning_rate,
        "momentum": train.momentum,
        "weight_decay": train.weight_decay,
    }
    return {
        "optimizer": Optimizer(**optimizer | optimizer_changes),
        "batch_size": train.batch_size,
        "curve_train_examples": train.curve_examples,
    }


class ThesisStudy(Study):
    """Loads the named data sets; those that are not available are missing from `sources`."""

    def __init__(self, config: ConfigDict, datasets: Sequence[str]):
        super().__init__(config)
        options = config.data.to_dict()
        self._bias = {field: options.pop(field) for field in _BIAS_FIELDS if field in options}
        catalog = load_sources(datasets, options.pop("dir"), **options)
        self.sources = catalog.sources
        sizes = {name: source.sizes for name, source in self.sources.items()}
        first = next(iter(sizes))
        self.data = DataSummary(
            catalog.source,
            sizes[first],
            catalog.fingerprint,
            catalog.notes,
            sizes if len(sizes) > 1 else {},
        )
        self.dataset(first, config.seeds[0])  # refuses a bias out of range

    def dataset(self, name: str, seed: int, **changes: Any) -> Dataset:
        return self.sources[name].dataset(seed, **self._bias | changes)

    def cnn(self, **changes: Any) -> CNN:
        model = CNN(**self.config.model.to_dict() | changes)
        for source in self.sources.values():
            model.check_fits(source.pool.shape[1:3])  # now, not after other cells have trained
        return model

    def classifier(self, dataset: str, **model_changes: Any) -> Classifier:
        """Plain training of the CNN on one data set."""
        return Classifier(self.cnn(**model_changes), **self.schedule(dataset))

    def schedule(self, dataset: str) -> dict[str, Any]:
        """A `Classifier`'s settings. An epoch of photographs is so short that a round has many."""
        train = self.config.train
        settings = learner_settings(train)
        if dataset == "cats_and_dogs":
            require(train.photo_epoch_factor >= 1, "train.photo_epoch_factor must be at least 1.")
            examples = self.sources[dataset].sizes["train"]
            per_epoch = batches.steps_per_epoch(examples, max(1, train.batch_size))
            settings["steps_per_round"] = per_epoch * train.photo_epoch_factor
        return settings

    def relative_cost(self, dataset: str) -> float:
        """Pixels trained on per round."""
        source = self.sources[dataset]
        repeats = self.config.train.photo_epoch_factor if dataset == "cats_and_dogs" else 1
        return source.sizes["train"] * source.pool[0, ..., 0].size * repeats

    def curves(self, outcome: Outcome) -> Curves:
        return accuracy.classifier_curves(outcome)
