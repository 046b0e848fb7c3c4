"""A method's entry in the comparison, which declares what the method needs of the data."""

import dataclasses
import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from sbias.data.dataset import Dataset
from sbias.errors import require
from sbias.methods.tunable import Problem, Tunable
from sbias.methods.tuning import groups
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.supplies import Supplies
from sbias.methods.tuning.trials import Setting


class Need(enum.Enum):
    GROUP_LABELS = "training group labels"
    VALIDATION_LABELS = "unbiased validation labels"
    VALIDATION_GROUPS = "validation group labels"
    ENVIRONMENTS = "environments"
    UNLABELLED = "unlabelled target data"
    MINORITY = "minority examples"
    FEATURES = "frozen features"
    WEAK_BACKBONE = "a weaker backbone"
    CLASS_TOKEN = "a frozen ViT's class token"
    PATCH_MEAN = "a frozen ViT's mean patch token"
    REGIONS = "regions to edit"


class Reads(enum.Enum):
    """What a method's network is given."""

    BACKBONE = enum.auto()  # frozen features if there are any, or else pixels
    PIXELS = enum.auto()
    HEADS = enum.auto()  # a pretrained ViT's features, under masks of its last heads
    EDITED = enum.auto()  # as BACKBONE, but of edited images in training


@dataclasses.dataclass(frozen=True)
class Method:
    """An entry in the comparison. Methods with the same `learner` share a compiled program."""

    name: str
    learner: type[Tunable]
    needs: Sequence[Need] = ()
    settings: Sequence[Setting] = ({},)  # hyperparameters to try, the most promising first
    title: str = ""
    trains_on_validation: bool = False  # it gets half of the validation set as knobs["unbiased"]
    own_model: bool = False  # it ignores the backbone, and reads pixels
    # Runs on the host once for each seed. What it returns joins the knobs of every trial.
    prepare: Callable[[Supplies], Mapping[str, Any]] | None = None
    control_of: str = ""  # the method for which this one is a control, and so not a candidate
    reads: Reads = Reads.BACKBONE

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
        if self.own_model:
            object.__setattr__(self, "reads", Reads.PIXELS)

    def attributes_read(self, problem: Problem) -> list[str]:
        """The splits whose attributes the method trains with."""
        derives_environments = Need.ENVIRONMENTS in self.needs and not problem.has_environments
        reads = {
            "training": Need.GROUP_LABELS in self.needs or derives_environments,
            "validation": Need.VALIDATION_GROUPS in self.needs,
        }
        return [split for split, is_read in reads.items() if is_read]

    def obstacle(self, problem: Problem) -> str:
        """Why the method cannot work on this problem, or "" if it can."""
        data = problem.data
        reads_pixels = self.reads is Reads.PIXELS or Need.WEAK_BACKBONE in self.needs
        if reads_pixels and not problem.image_size:
            return "The method reads pixels, and the data are features without images."
        if Need.FEATURES in self.needs and not problem.frozen:
            return "The method works on frozen features: name pretrained weights in model.backbone."
        if Need.WEAK_BACKBONE in self.needs and not problem.has_weak_backbone:
            return "The method needs a second, weaker backbone: name one in model.weak_backbone."
        if Need.CLASS_TOKEN in self.needs and not problem.has_class_token:
            return "The method needs a frozen ViT with a class token, like facebook/dinov2-small."
        if Need.PATCH_MEAN in self.needs and not problem.has_patch_mean:
            return "The method needs frozen features with a mean patch token, as DINOv2's have."
        if Need.REGIONS in self.needs and not problem.has_regions:
            return (
                "The method needs a region that discover or audit found in your images: name "
                "that run in suspect.workdir."
            )
        if data.num_attributes == 1 and "training" in self.attributes_read(problem):
            return "The data name no attribute, so there are no groups or environments."
        if reason := self.learner.obstacle(problem):
            return reason
        if Need.ENVIRONMENTS in self.needs and not (
            problem.has_environments or groups.conflicting(data, data.train).any()
        ):
            return "There is one environment only: no training example conflicts with the bias."
        if Need.MINORITY in self.needs and groups.lacks_minority(data, data.train):
            return "There are no minority examples: every training example agrees with the bias."
        if Need.VALIDATION_LABELS in self.needs and groups.lacks_minority(data, data.val):
            return "The validation set is not unbiased: all of it agrees with the training bias."
        if self.halves_validation(problem.has_spare) and problem.fewest_units(data.val) < 2:
            return (
                "Training and selecting on separate validation examples takes two of each class, "
                "from different subjects and not copies of each other."
            )
        return ""

    def halves_validation(self, has_spare: bool) -> bool:
        return self.trains_on_validation or (Need.UNLABELLED in self.needs and not has_spare)

    def supply(self, given: Supplies, by_class: bool = False) -> tuple[Dataset, Knobs]:
        """The data set to train and select on, and the other inputs that the method needs.

        Unlabelled data is the spare images, else half of the validation set, and never the test
        set. With `by_class`, the halves are cut without a look at the attributes.
        """
        data, spare, knobs = given.data, given.spare, Knobs()
        if self.halves_validation(spare is not None):
            lent, kept = given.validation_halves(by_class)
            data, spare = dataclasses.replace(data, val=kept), lent if spare is None else spare
            if self.trains_on_validation:
                knobs["unbiased"] = lent
        if spare is not None and Need.UNLABELLED in self.needs:
            knobs["unlabelled"] = spare._replace(label=np.zeros_like(spare.label))
        if Need.ENVIRONMENTS in self.needs:
            knobs["environments"] = given.training_environments()
            if given.environments is None:
                knobs["environment_of_group"] = groups.minority_groups(data).astype(np.int32)
        if self.prepare:
            knobs |= self.prepare(
                dataclasses.replace(given, data=data, unbiased=knobs.get("unbiased"))
            )
        return data, knobs
