"""The one use of the test split: each seed's model before and after, on the same images."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sbias.reporting.results import Row
from sbias.reporting.sampling import Estimate, Sample
from sbias.reporting.statistics import Z
from sbias.tools import edited
from sbias.tools.discover import baseline, records, reliance
from sbias.tools.discover.baseline import Change
from sbias.tools.discover.verdicts import GAP
from sbias.tools.mitigate.heads import Bench, Head
from sbias.tools.mitigate.removal import Removal, combined, group_names

ARMS = BEFORE, AFTER = "erm", "mitigated"
ACCURACY, WORST, WORST_EDITED = "accuracy", "worst_group_accuracy", "worst_edited_group_accuracy"


class Grouped(NamedTuple):
    """Test examples in groups, and whether each arm predicts them correctly."""

    sample: Sample
    names: Sequence[str]
    correct: Sequence[np.ndarray]

    def accuracies(self, arm: int) -> np.ndarray:
        hits = np.bincount(self.sample.group, self.correct[arm], self.sample.num_groups)
        return np.asarray(hits / self.sample.counts.clip(1))

    def worst(self, arm: int) -> Estimate:
        return self.sample.worst(self.accuracies(arm))

    def overall(self, arm: int) -> Estimate:
        return self.sample.overall(float(self.correct[arm].mean()))


class Measured(NamedTuple):
    """Of one seed."""

    effects: Sequence[Change]  # of the removed suspects
    accuracy: Change
    groups: Grouped  # of the unedited images
    edited: Grouped | None

    def figures(self, arm: int) -> dict[tuple[str, str], Estimate]:
        """By metric, and by what it is about."""
        found = {(ACCURACY, ""): self.groups.overall(arm), (WORST, ""): self.groups.worst(arm)}
        if self.edited:
            found[WORST_EDITED, ""] = self.edited.worst(arm)
        for effect in self.effects:
            value, error = (effect.before, effect.after)[arm]
            metric = records.GAP_METRIC if effect.how == GAP else records.EDIT_METRIC
            found[metric, f"{effect.id} {effect.how}"] = Estimate(value, Z * error, Z * error)
        return found


def measure(removal: Removal, bench: Bench, heads: Sequence[Head]) -> Measured:
    """`heads` has a model for each of `ARMS`."""
    before, after = map(bench.editor, heads)
    titles, effects = {kept.suspect.id: kept.title for kept in removal.removed}, []
    for region in removal.edited.regions:
        labels = reliance.classes_drawn_to(region, True)
        trials = after.trials(region, labels)
        effects += baseline.of_edits(
            region, titles[region.id], before, after.examples, trials, labels
        )
    both = before.examples, after.examples
    for suspect in removal.grouped:
        effects += baseline.of_gap(suspect.id, titles[suspect.id], suspect.alignment, *both)
    test = np.flatnonzero(after.examples.scored)
    values, names = combined([*removal.edited.regions, *removal.grouped], len(after.examples.row))
    groups = _grouped(removal, test, values[test], names, [each.correct[test] for each in both])
    edits = _under_edits(removal, test, heads) if removal.edited.regions else None
    return Measured(effects, baseline.of_accuracy(*both), groups, edits)


def _under_edits(removal: Removal, test: np.ndarray, heads: Sequence[Head]) -> Grouped:
    inputs, count = removal.edited.inputs(test), len(edited.VERSIONS)
    positions, (values, names) = test.repeat(count), removal.attribute
    labels = removal.reuse.examples.label[positions]
    correct = [head.classes(inputs.reshape(-1, *inputs.shape[2:])) == labels for head in heads]
    values = values[positions] * count + np.arange(len(positions)) % count
    return _grouped(removal, positions, values, group_names(names, edited.VERSIONS), correct)


def _grouped(
    removal: Removal,
    positions: np.ndarray,
    values: np.ndarray,
    names: Sequence[str],
    correct: Sequence[np.ndarray],
) -> Grouped:
    examples = removal.reuse.examples
    groups = group_names(removal.reuse.data.task.source().class_names, names)
    group = examples.label[positions] * len(names) + values
    return Grouped(Sample(group, examples.subject[positions], len(groups)), groups, correct)


def rows(by_seed: dict[int, Measured]) -> list[Row]:
    seeds, found = tuple(sorted(by_seed)), []
    for index, arm in enumerate(ARMS):
        figures = [by_seed[seed].figures(index) for seed in seeds]
        for metric, about in figures[0]:
            values, *margins = np.transpose([each[metric, about] for each in figures])
            cell, sampling = {"arm": arm, "suspect": about}, tuple(zip(*margins, strict=True))
            found.append(Row(cell, metric, "test", "val", seeds, values, sampling=sampling))
    return found
