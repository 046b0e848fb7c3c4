"""Which methods can run on which data, and what each of their runs is given."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sbias.core.task import Task
from sbias.data.dataset import Dataset, Split
from sbias.data.source import Source
from sbias.errors import require
from sbias.methods import last_heads, weak_groups
from sbias.methods.needs import Method, Need, Reads
from sbias.methods.tunable import Problem, Tunable
from sbias.methods.tuning import groups, selection
from sbias.methods.tuning.knobs import Knobs, Sets
from sbias.methods.tuning.standardised import standardised
from sbias.methods.tuning.supplies import Supplies
from sbias.methods.tuning.trials import Setting
from sbias.models.pretrained import last_heads as last_block
from sbias.tools.compare.tuning import Tuning
from sbias.training.jobs import Cell, Job


@dataclasses.dataclass(frozen=True, eq=False)
class Arm:
    """One method under one condition. It has a learner and trials, or else an obstacle."""

    condition: "Condition"
    method: Method
    labels: Mapping[str, str]  # those that it uses to "train" and to "select"
    obstacle: str
    learner: Tunable | None = None
    trials: Sequence[Setting] = ()

    @property
    def cell(self) -> Cell:
        return {**self.condition.cell, "arm": self.method.name}

    def job(self, trial: int, seed: int) -> Job[Knobs]:
        assert self.learner is not None
        pool, data, supplied = self.condition.supplied(self.method, seed)
        knobs = Knobs(supplied, **{k: np.float32(v) for k, v in self.trials[trial].items()})
        cell, epochs = {**self.cell, "trial": trial}, self.condition.task.training.epochs
        return Job(cell, seed, self.learner, epochs, pool, data, knobs)


class Condition:
    """One data set at one correlation. Costly values are computed on first use, once per seed."""

    def __init__(
        self,
        task: Task,
        tuning: Tuning,
        name: str,
        edited: Callable[[int], Source] | None = None,
        **bias: float,
    ):
        """`edited` gives a seed's source with edited training images."""
        self.task, self._tuning, self._bias, self._edited = task, tuning, bias, edited
        self.source, self.cell = task.source(name), {"dataset": name, **bias}
        self._supplied: dict[tuple[str, int], tuple[object, Dataset, Knobs]] = {}
        self._supplies = functools.cache(self._new_supplies)
        self._selection_sets = functools.cache(self._new_selection_sets)
        self.guesses = functools.cache(self._new_guesses)
        self.steps = tuning.steps(task.steps_per_epoch(name))
        self._backbone = task.backbone.to_train(self.source)
        self._problem = Problem(
            self.dataset(0),  # every seed has about the same group sizes
            self.source.group_names,
            self.source.pool.shape[1:3] if self.source.has_pixels else (),
            task.training.epochs,
            frozen=task.backbone.is_frozen,
            has_spare=self.spare(0) is not None,
            has_environments=self._count_environments() > 1,
            has_weak_backbone=task.weak is not None,
            has_class_token=task.backbone.has_class_token,
            has_patch_mean=task.backbone.patch_columns is not None,
            units=self.source.units,
            has_regions=edited is not None,
        )
        require(
            tuning.chooser.sets != selection.INFERRED or task.weak or self._problem.has_patch_mean,
            f"tuning.rule={tuning.rule} infers groups from the errors of DINOv2's mean patch token "
            "or of a weaker backbone. Name one in model.weak_backbone, or use "
            "tuning.rule=worst_class_accuracy.",
        )

    @property
    def title(self) -> str:
        return self.source.title + "".join(f", {k} {v:g}" for k, v in self._bias.items())

    def dataset(self, seed: int, source: Source | None = None) -> Dataset:
        return (source or self.source).dataset(seed, **{**self.task.bias, **self._bias})

    def arm(self, method: Method, was_trained: bool = False) -> Arm:
        """A method that `was_trained` is not checked for obstacles, so that its model opens."""
        problem = self._problem
        if self._is_group_free(method):
            without_groups = groups.without_attributes(problem.data)
            problem = problem._replace(data=without_groups, group_names=self.source.class_names)
        labels = self._labels(method)
        if not was_trained and (obstacle := method.obstacle(problem)):
            return Arm(self, method, labels, obstacle)
        settings = self.task.training.settings() | {
            "steps_per_round": self.steps,
            "curve_test_examples": self.task.training.curve_examples,
            "rule": self._tuning.rule,
        }
        learner = method.learner.build(self._backbone, self._problem, **settings)
        trials = self._tuning.settings(method, learner.uses_optimizer)
        return Arm(self, method, labels, "", learner, trials)

    def supplied(self, method: Method, seed: int) -> tuple[object, Dataset, Knobs]:
        """The images or features, data set and further inputs that a method's trials share."""
        if (method.name, seed) not in self._supplied:
            given = self._supplies(method.reads, seed)
            data, knobs = method.supply(given, by_class=self._is_group_free(method))
            own_sets = knobs.pop("selection_sets", None)
            if self._tuning.group_free:
                by_class = self._tuning.chooser.sets == selection.CLASSES
                knobs["selection_sets"] = (by_class and own_sets) or self._selection_sets(seed)
            elif self._tuning.chooser.sets == selection.POOLED:
                pooled = data.val, groups.pooled(data, data.val)
                knobs["selection_sets"] = Sets.of(len(given.pool), 2 * data.num_classes, pooled)
            self._supplied[method.name, seed] = given.pool, data, knobs
        return self._supplied[method.name, seed]

    def _is_group_free(self, method: Method) -> bool:
        return self._tuning.group_free and not method.attributes_read(self._problem)

    def _labels(self, method: Method) -> dict[str, str]:
        has_groups = self._problem.data.num_attributes > 1
        read = method.attributes_read(self._problem) if has_groups else []
        train = ["groups" if "training" in read else "classes"]
        if Need.ENVIRONMENTS in method.needs and self._problem.has_environments:
            train.append("environments")
        if "validation" in read:
            train.append("validation groups")
        elif method.trains_on_validation:
            train.append("validation classes")
        by_group = has_groups and not self._tuning.group_free
        return {"train": ", ".join(train), "select": "groups" if by_group else "classes"}

    def _new_supplies(self, reads: Reads, seed: int) -> Supplies:
        name, source = self.source.name, self.source
        if reads is Reads.EDITED:
            assert self._edited
            source = self._edited(seed)
        elif reads is not Reads.PIXELS:
            source = self._masked_tokens if reads is Reads.HEADS else self.task.encoded(name)
        data = self.dataset(seed, source)
        if self._problem.frozen and reads is not Reads.PIXELS and self._tuning.standardises:
            data = standardised(data, source.pool)
        environments = self.source.environments if self._problem.has_environments else None
        weak = functools.partial(self._weak_features, seed)
        patches, spare = self.task.backbone.patch_columns, self.spare(seed)
        given = Supplies(data, source.pool, seed, spare, environments, weak, patches, source.units)
        return dataclasses.replace(given, other_version=source.other_version)

    @functools.cached_property
    def _masked_tokens(self) -> Source:
        source, weights = self.task.head_outputs(self.source.name), self.task.backbone.weights
        assert weights
        pool = last_heads.masked_tokens(last_block.read(weights), source.pool)
        return dataclasses.replace(source, pool=pool)

    def _weak_features(self, seed: int, examples: Split) -> np.ndarray:
        source = self.task.weak_encoded(self.source.name)
        return np.asarray(self.dataset(seed, source).images(source.pool, examples))

    def _new_selection_sets(self, seed: int) -> Sets:
        given = self._supplies(Reads.BACKBONE, seed)
        if self._tuning.chooser.sets == selection.CLASSES:
            return given.classes_to_select()
        return given.inferred(None, self.guesses(seed)[1])["selection_sets"]

    def _new_guesses(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """The inferred attributes of training and validation examples."""
        given = self._supplies(Reads.BACKBONE, seed)
        view = given.patch_mean if given.patch_columns else given.weak
        assert view
        return weak_groups.guess_attributes(view, given.data, given.units)

    def halves_validation(self, method: Method) -> bool:
        return method.halves_validation(self._problem.has_spare)

    def selecting(self, method: Method, seed: int) -> Split:
        """The half of the validation set that scores such a method. This computes no features."""
        given = Supplies(self.dataset(seed), self.source.pool, seed, units=self.source.units)
        return given.validation_halves(self._is_group_free(method))[1]

    def spare(self, seed: int) -> Split | None:
        """Unused training images, unless they are too few to stand for the target data."""
        spare = self.source.spare(seed) if self.source.spare else None
        return spare if spare is not None and spare.size >= self.source.sizes["val"] else None

    def _count_environments(self) -> int:
        """Of the data's own, in training."""
        if self.source.environments is None:
            return 0
        count = len(np.unique(self.source.environments[self.dataset(0).train.row]))
        require(
            count > 1,
            "All training examples are in one environment. Name another column in "
            "data.environment, or none.",
        )
        return count
