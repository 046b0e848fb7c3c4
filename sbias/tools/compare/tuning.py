"""The config's `tuning` fields: the budget and the rule that all methods share."""

import dataclasses
from typing import ClassVar

from ml_collections import ConfigDict

from sbias.core.study import check_list
from sbias.errors import require
from sbias.methods.needs import Method
from sbias.methods.tuning import selection
from sbias.methods.tuning.trials import Setting, grid, paired

_MOST_TRIALS = 1000
_LEAST_STEPS = 50  # in an epoch, since a pass over a small data set learns almost nothing
_VALIDATION = ("given", "from_train")


@dataclasses.dataclass(frozen=True)
class Tuning:
    trials: int
    rate_factors: tuple[float, ...]
    weight_decays: tuple[float, ...]
    rule: str
    validation: str
    epoch_steps: int
    standardises: ClassVar[bool] = True  # frozen features; the first release's runs did not

    @classmethod
    def of(cls, config: ConfigDict) -> "Tuning":
        return cls(**config.tuning.to_dict(), epoch_steps=config.train.epoch_steps)

    def __post_init__(self) -> None:
        require(
            1 <= self.trials <= _MOST_TRIALS,
            f"tuning.trials must be at least 1 and at most {_MOST_TRIALS:,}; got {self.trials:,}.",
        )
        require(
            len(self.rate_factors) * len(self.weight_decays) <= _MOST_TRIALS,
            f"tuning.rate_factors and tuning.weight_decays make over {_MOST_TRIALS:,} pairs. "
            "Give fewer values.",
        )
        check_list("tuning.rate_factors", self.rate_factors)
        check_list("tuning.weight_decays", self.weight_decays)
        check_list("tuning.validation", [self.validation], _VALIDATION)
        require(min(self.rate_factors) > 0, "Every one of tuning.rate_factors must be above 0.")
        require(min(self.weight_decays) >= 0, "tuning.weight_decays cannot be negative.")
        require(self.epoch_steps >= 0, "train.epoch_steps cannot be negative.")
        require(self.epoch_steps <= 10**6, "train.epoch_steps can be a million at most.")
        selection.named(self.rule)

    @property
    def chooser(self) -> selection.Rule:
        return selection.named(self.rule)

    @property
    def group_free(self) -> bool:
        """Whether no attribute takes part in selecting, nor in cutting the data."""
        return self.chooser.sets not in (selection.GROUPS, selection.POOLED)

    def steps(self, per_pass: int) -> int:
        """Of an epoch, given those of one pass over the training data."""
        return self.epoch_steps or max(per_pass, _LEAST_STEPS)

    def settings(self, method: Method, uses_optimizer: bool) -> list[Setting]:
        """A method's trials: fewer than `trials` only if these are its whole grid."""
        if not uses_optimizer:
            return list(method.settings[: self.trials])
        shared = grid(rate_factor=self.rate_factors, added_decay=self.weight_decays)
        return paired(method.settings, shared, self.trials)
