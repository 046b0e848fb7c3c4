"""What a method needs from the data: declaring it, checking for it, and handing it over."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sbias.data import splits
from sbias.data.dataset import Dataset, Split
from sbias.errors import require
from sbias.methods.tunable import Problem, Tunable

_HALVES = 7  # a random stream that no data set uses


class Need(enum.Enum):
    GROUP_LABELS = "training group labels"
    VALIDATION_LABELS = "unbiased validation labels"
    ENVIRONMENTS = "environments"
    UNLABELLED = "unlabelled target data"
    MINORITY = "minority examples"


@dataclasses.dataclass(frozen=True)
class Method:
    """An entry in the comparison. Methods with the same `learner` share a compiled program."""

    name: str
    learner: type[Tunable]
    needs: Sequence[Need] = ()
    # Candidates for `Inputs.knobs`, the most promising first.
    settings: Sequence[Mapping[str, float]] = ({},)
    title: str = ""
    trains_on_validation: bool = False  # it gets half of the validation set as knobs["unbiased"]
    own_model: bool = False  # it ignores the backbone, and reads pixels

    def __post_init__(self) -> None:
        require(
            isinstance(self.learner, type) and issubclass(self.learner, Tunable),
            f"The learner of the method {self.name!r} must be a subclass of Tunable.",
        )
        require(
            isinstance(self.needs, list | tuple) and all(isinstance(n, Need) for n in self.needs),
            f"The needs of the method {self.name!r} must be a list, such as [Need.MINORITY].",
        )
        require(
            isinstance(self.settings, list | tuple)
            and self.settings
            and all(isinstance(setting, Mapping) for setting in self.settings)
            and all(isinstance(v, int | float) for s in self.settings for v in s.values()),
            f"The settings of the method {self.name!r} must be a list of dicts of numbers, such "
            'as [{"weight": 1.0}, {"weight": 10.0}].',
        )

    def trials(self, count: int, rate_factors: Sequence[float]) -> list[dict[str, float]]:
        """The first `count` settings to try: all its own, then those again at each other rate."""
        return [
            {**setting, "rate_factor": setting.get("rate_factor", 1.0) * factor}
            for factor in rate_factors
            for setting in self.settings
        ][:count]

    def obstacle(self, problem: Problem, has_spare: bool = False) -> str:
        """Why the method cannot work on this problem, or "" if it can."""
        data = problem.data
        if data.num_attributes == 1 and {Need.GROUP_LABELS, Need.ENVIRONMENTS} & set(self.needs):
            return "The data name no attribute, so there are no groups or environments."
        if reason := self.learner.obstacle(problem):
            return reason
        if Need.ENVIRONMENTS in self.needs and not conflicting(data, data.train).any():
            return "There is one environment only: no training example conflicts with the bias."
        if Need.MINORITY in self.needs and lacks_minority(data, data.train):
            return "There are no minority examples: every training example agrees with the bias."
        if Need.VALIDATION_LABELS in self.needs and lacks_minority(data, data.val):
            return "The validation set is not unbiased: all of it agrees with the training bias."
        fewest = np.bincount(data.val.label, minlength=data.num_classes).min()
        if self.halves_validation(has_spare) and fewest < 2:
            return "Training and selecting on separate validation examples takes two of each class."
        return ""

    def halves_validation(self, has_spare: bool) -> bool:
        return self.trains_on_validation or (Need.UNLABELLED in self.needs and not has_spare)

    def supply(
        self, data: Dataset, seed: int, spare: Split | None = None
    ) -> tuple[Dataset, dict[str, Any]]:
        """The data set to train and select on, and the knobs that hold what else it needs.

        Unlabelled data is `spare`, else half of the validation set. It is never the test set.
        """
        knobs: dict[str, Any] = {}
        if self.halves_validation(spare is not None):
            given, kept = halves(data, seed)
            data, spare = dataclasses.replace(data, val=kept), given if spare is None else spare
            if self.trains_on_validation:
                knobs["unbiased"] = given
        if spare is not None and Need.UNLABELLED in self.needs:
            knobs["unlabelled"] = spare._replace(label=np.zeros_like(spare.label))
        if Need.ENVIRONMENTS in self.needs:
            knobs["environment_of_group"] = minority_groups(data).astype(np.int32)
        return data, knobs


def minority_groups(data: Dataset) -> np.ndarray:
    """For each group, whether training has less of it than if label and attribute were independent.

    Such groups conflict with the bias, and the others agree with it.
    """
    counts = np.bincount(data.group(data.train), minlength=data.num_groups)
    table = counts.reshape(data.num_classes, data.num_attributes)
    return (table * table.sum() < np.outer(table.sum(1), table.sum(0))).ravel()


def conflicting(data: Dataset, examples: Split) -> np.ndarray:
    return minority_groups(data)[data.group(examples)]


def lacks_minority(data: Dataset, examples: Split) -> bool:
    """Whether training has a known bias, with which all of `examples` agree."""
    return bool(minority_groups(data).any() and not conflicting(data, examples).any())


def halves(data: Dataset, seed: int) -> tuple[Split, Split]:
    """The validation set in two parts, which divide every group as evenly as it can be."""
    order = splits.shuffled(np.arange(data.val.size), seed, _HALVES)
    order = order[np.argsort(data.group(data.val)[order], kind="stable")]
    return data.val.take(order[::2]), data.val.take(order[1::2])
