"""The config's `train` fields, as a value."""

import dataclasses
from typing import Any

from ml_collections import ConfigDict

from sbias.errors import require
from sbias.training.augmentation import Augmentation
from sbias.training.optimizer import Optimizer
from sbias.training.schedule import Schedule


@dataclasses.dataclass(frozen=True)
class Training:
    epochs: int = 1
    batch_size: int = 64
    optimizer: Optimizer = dataclasses.field(default_factory=Optimizer)
    curve_examples: int = 1024
    photo_epoch_factor: int = 1
    schedule: Schedule = dataclasses.field(default_factory=Schedule)
    augmentation: Augmentation = dataclasses.field(default_factory=Augmentation)

    @classmethod
    def of(cls, train: ConfigDict) -> "Training":
        """From the fields of `defaults.train_config`."""
        factor = train.get("photo_epoch_factor", 1)
        require(factor >= 1, "train.photo_epoch_factor must be at least 1.")
        optimizer = Optimizer(
            train.optimizer, train.learning_rate, train.momentum, train.weight_decay
        )
        schedule = Schedule(train.schedule, train.warmup_epochs, train.epochs)
        augmentation = Augmentation(train.flip, train.crop)
        return cls(
            train.epochs,
            train.batch_size,
            optimizer,
            train.curve_examples,
            factor,
            schedule,
            augmentation,
        )

    def settings(self, **optimizer_changes: Any) -> dict[str, Any]:
        """The arguments of a `Classifier`, apart from its model."""
        return {
            "optimizer": dataclasses.replace(self.optimizer, **optimizer_changes),
            "batch_size": self.batch_size,
            "curve_train_examples": self.curve_examples,
            "rate_schedule": self.schedule,
            "augmentation": self.augmentation,
        }
