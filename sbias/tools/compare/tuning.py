"""The config's `tuning` fields: the budget and the rule that all methods share."""

import dataclasses
import math
import re
from collections.abc import Iterator
from typing import ClassVar

from ml_collections import ConfigDict

from sbias.core.study import check_list
from sbias.data.own.values import number
from sbias.errors import require
from sbias.methods.needs import Method
from sbias.methods.tuning import selection
from sbias.methods.tuning.trials import Setting, grid, paired

_MORE = re.compile(r"(.+):(\w+)=(.+)")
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
    more: tuple[str, ...] = ()  # further settings, each as METHOD:KNOB=VALUE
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
        for text in self.more:
            require(
                (parts := _MORE.fullmatch(text)) and math.isfinite(number(parts[3])),
                f"tuning.more has {text!r}. Write METHOD:KNOB=VALUE, such as dfr:c=3.",
            )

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
        own = [*method.settings, *self._more_of(method)]
        if not uses_optimizer:
            return own[: self.trials]
        shared = grid(rate_factor=self.rate_factors, added_decay=self.weight_decays)
        return paired(own, shared, self.trials)

    def _more_of(self, method: Method) -> Iterator[Setting]:
        """Each changes one hyperparameter of the method's first setting."""
        first = method.settings[0]
        for _, knob, value, _ in (
            _MORE.split(t)[1:] for t in self.more if t.startswith(f"{method.name}:")
        ):
            require(
                knob in first,
                f"tuning.more sets {knob}, and {method.name} has: {', '.join(first) or 'none'}.",
            )
            yield {**first, knob: number(value)}
