"""An arm's runs after tuning: each seed's best trial, and its rows."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from sbias.core import accuracy
from sbias.methods.tunable import Tunable
from sbias.methods.tuning import selection
from sbias.methods.tuning.trials import Setting
from sbias.reporting.results import Row, find
from sbias.tools.compare.plan import Arm
from sbias.training.jobs import Outcome

SELECTION = (
    "selection_accuracy"  # the metric of the row that holds the selection rule's validation score
)


class Entry(NamedTuple):
    arm: Arm
    reason: str  # why the method could not run, or failed; or ""
    winners: Sequence[Outcome] = ()  # one trial for each seed
    rows: Sequence[Row] = ()

    @property
    def name(self) -> str:
        return self.arm.method.name

    @property
    def title(self) -> str:
        return self.arm.method.title or self.name

    @property
    def measured(self) -> bool:
        return bool(self.rows and self.validation.finite)

    @property
    def validation(self) -> Row:
        return find(self.rows, SELECTION, "val", "val")

    def test(self, metric: str) -> Row:
        return find(self.rows, metric, "test", "val")

    def setting(self, run: Outcome) -> Setting:
        return self.arm.trials[run.cell["trial"]]


def entry(arm: Arm, outcomes: Iterable[Outcome]) -> Entry:
    """From the outcomes of all of the arm's trials."""
    if arm.obstacle:
        return Entry(arm, arm.obstacle)
    by_seed = collections.defaultdict(list)
    for outcome in outcomes:
        by_seed[outcome.seed].append(outcome)
    winners = [winner(trials) for trials in by_seed.values()]
    failures, source, rows = list(map(failure, winners)), arm.condition.source, []
    for chosen_by, part in (("last", "last"), ("val", "chosen")):
        counts = [getattr(run.record, part) for run in winners]
        readings = [accuracy.one_predictor(c, c["val_scores"].argmax()) for c in counts]
        rows += accuracy.reading_rows(
            winners, readings, chosen_by, source.group_names, source.units
        )
    rows.append(accuracy.seed_row(winners, SELECTION, "val", "val", list(map(_score, winners))))
    has_failed = list(map(bool, failures))
    rows = [
        dataclasses.replace(
            row,
            cell=arm.cell,
            values=tuple(np.where(has_failed, np.nan, row.values)),
            labels=arm.labels,
        )
        for row in rows
    ]
    failed = list(filter(None, failures))
    reason = f"In {len(failed)} of {len(winners)} seeds: {failed[0]}" if failed else ""
    return Entry(arm, reason, winners, rows)


def winner(trials: Iterable[Outcome]) -> Outcome:
    """One seed's best trial on validation data, preferring any that did not fail or diverge."""

    def merit(run: Outcome) -> tuple[bool, float]:
        return not (run.diverged or failure(run)), float(run.record.chosen["val_scores"].max())

    return max(trials, key=merit)


def failure(run: Outcome) -> str:
    return _learner(run).failure({name: curve[-1] for name, curve in run.record.curves.items()})


def _score(run: Outcome) -> float:
    """The validation score on groups that all arms share, even if this arm infers its own."""
    chosen, rule = run.record.chosen, selection.named(_learner(run).rule)
    if rule.sets != selection.CLASSES:
        return float(chosen["val_scores"].max())
    correct, count = chosen["val_correct"][chosen["val_scores"].argmax()], chosen["val_count"]
    by_class = (each.reshape(run.job.data.num_classes, -1).sum(1) for each in (correct, count))
    return float(rule.summary(*by_class))


def _learner(run: Outcome) -> Tunable:
    assert isinstance(run.job.learner, Tunable)
    return run.job.learner
