"""What the audit measures, from each seed's counts per group as (classes, attributes)."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from sbias.core import accuracy
from sbias.core.curves import SPLITS
from sbias.data.source import Source
from sbias.reporting.results import Row, find
from sbias.reporting.sampling import Sample
from sbias.reporting.statistics import Z
from sbias.tools.gaps import MIN_GAP, cramers_v
from sbias.tools.subsets import ALIGNED, CONFLICTING, Subsets
from sbias.training.jobs import Outcome

GAP = "group_accuracy_difference"
_WORST_SHOWN = 12


def counts_of(runs: Sequence[Outcome], split: str, source: Source) -> np.ndarray:
    """As (seeds, classes, attributes)."""
    counts = np.stack([run.record.last[f"{split}_count"] for run in runs])
    return counts.reshape(len(runs), len(source.class_names), -1)


@dataclasses.dataclass(frozen=True, eq=False)
class Measurements:
    """Of the last epoch of ERM, or of the predictions of a model that was trained elsewhere."""

    source: Source
    runs: Sequence[Outcome]
    alignment: np.ndarray  # of each group: +1 if bias-aligned, -1 if bias-conflicting, else 0
    scored: str = "test"  # the user's split that stands as the test set
    # If half of the test set decided the alignment: the other half, which measures the gap.
    held_back: Subsets | None = None
    memorised: str = ""  # why the model may have trained on the scored rows, and what to do
    tolerance: float = MIN_GAP  # the gap that is accepted

    @property
    def has_predictions(self) -> bool:
        return self.source.predictions is not None

    def counts(self, split: str) -> np.ndarray:
        """Of one seed, on average."""
        return counts_of(self.runs, split, self.source).mean(0)

    @functools.cached_property
    def samples(self) -> list[Sample]:
        """Each seed's test examples."""
        return [
            accuracy.sample_of(
                run.job.data, "test", run.record.last["test_count"], self.source.units
            )
            for run in self.runs
        ]

    @property
    def test_subjects(self) -> np.ndarray:
        return np.mean([sample.subjects for sample in self.samples], axis=0)

    @functools.cached_property
    def subsets(self) -> list[Subsets]:
        return [self.held_back] if self.held_back else self._all_subsets

    @functools.cached_property
    def _all_subsets(self) -> list[Subsets]:
        pairs = zip(self.samples, self.runs, strict=True)
        return [
            Subsets.of(self.alignment, each, run.record.last["test_correct"]) for each, run in pairs
        ]

    @functools.cached_property
    def worst_groups(self) -> list[int]:
        """The least accurate first, and those without test examples last."""
        records = [run.record.last for run in self.runs if not run.diverged]
        correct, total = np.zeros((2, self.alignment.size))
        for last in records:
            correct, total = correct + last["test_correct"].ravel(), total + last["test_count"]
        ranked = np.argsort(accuracy.group_accuracies(correct, total), kind="stable")
        return ranked[:_WORST_SHOWN].tolist()

    @property
    def named_groups(self) -> Sequence[int]:
        """The groups that have a row each: all, or the worst of very many."""
        return range(len(accuracy.named_groups(self.source.group_names))) or self.worst_groups

    def group_rows(self, readings: Sequence[dict[str, np.ndarray]], **keys: str) -> list[Row]:
        names = {group: self.source.group_names[group] for group in self.named_groups}
        return accuracy.group_rows(self.runs, readings, "last", names, self.source.units, **keys)

    @functools.cached_property
    def rows(self) -> list[Row]:
        runs, source, gaps = self.runs, self.source, [each.gap() for each in self.subsets]
        last = [accuracy.one_predictor(run.record.last, 0) for run in runs]
        rows = accuracy.reading_rows(runs, last, "last", (), source.units) + self.group_rows(last)
        if not self.has_predictions:
            names, chosen = source.group_names, ("val", "oracle")
            rows += accuracy.accuracy_rows(runs, names, selections=chosen, subjects=source.units)
        on_test = {
            "class_mean_accuracy": [each.class_mean() for each in self._all_subsets],
            "favoured_accuracy": [each.accuracy_on(ALIGNED) for each in self.subsets],
            "opposed_accuracy": [each.accuracy_on(CONFLICTING) for each in self.subsets],
            GAP: gaps,
        }
        rows += [accuracy.estimate_row(runs, m, "test", "last", e) for m, e in on_test.items()]
        errors = [gap.above / Z for gap in gaps]
        rows.append(accuracy.seed_row(runs, "gap_standard_error", "test", "last", errors))
        for split in SPLITS:
            strengths = list(map(cramers_v, counts_of(runs, split, source)))
            rows.append(accuracy.seed_row(runs, "cramers_v", split, "last", strengths))
        return rows

    def row(self, metric: str, split: str = "test") -> Row:
        return find(self.rows, metric, split, "last")

    @property
    def untested(self) -> np.ndarray:
        """Whether the test set lacks each class."""
        return self.counts("test").sum(1) == 0

    @property
    def uncompared(self) -> np.ndarray:
        """Whether each class is biased, but some seed lacks test examples to measure its gap."""
        return self.alignment.any(1) & ~np.all([each.compared for each in self.subsets], axis=0)

    def class_gaps(self) -> tuple[np.ndarray, np.ndarray]:
        """`Subsets.class_gaps`, as a mean over the seeds that did not diverge."""
        pairs = zip(self.runs, self.subsets, strict=True)
        gaps, errors = np.mean([each.class_gaps() for run, each in pairs if not run.diverged], 0)
        return gaps, errors
