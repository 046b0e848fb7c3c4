"""Checks, before training, whether the validation and test data can show which method is best."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sbias.data.dataset import Dataset
from sbias.data.source import Source
from sbias.methods.needs import Method
from sbias.methods.tuning import cuts, groups, selection
from sbias.tools.compare.plan import Condition
from sbias.tools.wording import attribute

_MOST_NAMED = 4
# One example may decide at most 1/16 of a mean over groups: with four groups, each needs four.
_LEAST_UNITS = 16


class DataProblem(NamedTuple):
    reason: str  # with the fix; it continues a sentence, and so has no capital
    requirement: str  # what a verdict needs


class _Grouping(NamedTuple):
    """How a selection rule groups one seed's examples."""

    of_row: np.ndarray  # the set of each validation example, by its row in the image array
    needed: np.ndarray  # the sets that the rule's metric covers
    names: Sequence[str]


def find(
    condition: Condition, methods: Sequence[Method], rule: selection.Rule, seeds: Sequence[int]
) -> DataProblem | None:
    """`methods` are those that train under this condition."""
    for seed in seeds:
        if why := _untested(condition.dataset(seed), condition.source):
            return DataProblem(why, "The test set has bias-conflicting examples of every class.")
    if why := _unmeasured(condition, methods, rule, seeds):
        return DataProblem(why, "Validation data covers every group in the selection rule.")
    return None


def _untested(data: Dataset, source: Source) -> str:
    """Why this test set cannot show whether a method uses the shortcut; or ""."""
    if data.num_attributes == 1:
        return (
            "the data has no attribute, so test accuracy cannot show whether a method uses a "
            "shortcut. Name the attribute's column in data.attribute."
        )
    tested = groups.group_table(data, data.test)
    is_conflicting = groups.minority_groups(data).reshape(tested.shape)
    blind = (tested * is_conflicting).sum(1) == 0
    lacking = np.flatnonzero((blind & is_conflicting.any(1)) | (tested.sum(1) == 0))
    if not lacking.size:
        return ""
    names = _some([source.class_names[label] for label in lacking])
    return (
        f"the test set has no bias-conflicting example of {names}. A model that uses "
        f"{attribute(source)} as a shortcut could then score as well as one that does not. Add "
        "such test examples."
    )


def _unmeasured(
    condition: Condition, methods: Sequence[Method], rule: selection.Rule, seeds: Sequence[int]
) -> str:
    """Why the rule's metric cannot be measured for some method; or ""."""
    groupings = {seed: _grouping(condition, rule, seed) for seed in seeds}
    fixes = ["add such validation examples"]
    if condition.source.given_splits is not None and (condition.source.given_splits == 1).any():
        fixes.append("cut new splits with --config.data.split_column=none")
    elif condition.source.labels is not None:  # the user's own examples
        fixes.append("raise --config.data.val_share")
    data = condition.dataset(seeds[0])
    if rule.sets == selection.GROUPS and data.num_attributes > 2:
        fixes.append("pool rare groups with --config.tuning.rule=pooled_group_mean_accuracy")

    def explained(subject: str, lack: str) -> str:
        return (
            f"{subject} has {lack}, so its {rule.title} cannot be measured. Selection "
            f"could then favour a model that uses the shortcut. To fix this, {', or '.join(fixes)}."
        )

    whole = {seed: condition.dataset(seed).val.row for seed in seeds}
    if lack := _empty(groupings, whole) or _thin(groupings, whole, condition.source.units):
        return explained("the validation set", lack)
    lacks = {}
    for method in filter(condition.halves_validation, methods):
        half = {seed: condition.selecting(method, seed).row for seed in seeds}
        if lack := _empty(groupings, half):
            lacks[method.name] = lack
    if not lacks:
        return ""
    fixes.append(f"leave {', '.join(lacks)} out of --config.arms")
    name, lack = next(iter(lacks.items()))
    return explained(f"the half of the validation set that scores {name}", lack)


def _empty(groupings: Mapping[int, _Grouping], rows: Mapping[int, np.ndarray]) -> str:
    """Each seed chooses a model, so the rows of each must have every set."""
    for seed, (of_row, needed, names) in groupings.items():
        if (empty := np.setdiff1d(needed, of_row[rows[seed]])).size:
            return f"no example of {_some([repr(names[index]) for index in empty])}"
    return ""


def _thin(
    groupings: Mapping[int, _Grouping], rows: Mapping[int, np.ndarray], units: np.ndarray | None
) -> str:
    """The mean over seeds chooses the method, so the units of all seeds count together."""
    _, needed, names = next(iter(groupings.values()))
    sets = np.concatenate([each.of_row[rows[seed]] for seed, each in groupings.items()])
    seen = np.concatenate([rows[seed] for seed in groupings])
    counts = cuts.count_units(sets, seen if units is None else units[seen], len(names))
    least = -(-_LEAST_UNITS // len(needed))
    thin = [repr(names[index]) for index in needed if counts[index] < least]
    return f"fewer than {least} independent examples of {_some(thin)}" if thin else ""


def _grouping(condition: Condition, rule: selection.Rule, seed: int) -> _Grouping:
    """A set that is neither validated nor tested is no part of any metric, and is not needed."""
    data, source = condition.dataset(seed), condition.source
    val, test = data.val, data.test
    pairs = [
        f"{name}, {side}"
        for name in source.class_names
        for side in ("bias-aligned", "bias-conflicting")
    ]
    names: Sequence[str]
    if rule.sets == selection.GROUPS:
        sets, others, names = data.group(val), data.group(test), source.group_names
    elif rule.sets == selection.POOLED:
        sets, others, names = groups.pooled(data, val), groups.pooled(data, test), pairs
    elif rule.sets == selection.CLASSES:
        sets, others, names = val.label, test.label, source.class_names
    else:  # nothing is inferred of test examples, so training says which groups there are
        labelled = zip((data.train.label, val.label), condition.guesses(seed), strict=True)
        others, sets = (2 * label + (guess != label) for label, guess in labelled)
        names = [f"{pair} as inferred" for pair in pairs]
    of_row = np.zeros(len(source.pool), int)
    of_row[val.row] = sets
    return _Grouping(of_row, np.union1d(sets, others), names)


def _some(names: Sequence[str]) -> str:
    more = [f"{len(names) - _MOST_NAMED:,} more"] if len(names) > _MOST_NAMED else []
    return " or ".join([*names[:_MOST_NAMED], *more])
