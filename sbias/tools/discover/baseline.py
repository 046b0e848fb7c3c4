"""The user's model against an earlier version of it, paired on the same images and edits."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sbias.core.findings import Findings
from sbias.core.task import Task
from sbias.data.source import Source
from sbias.reporting.statistics import Z
from sbias.reporting.tables import Table
from sbias.tools.discover import measures, records, reliance, sentences, thresholds
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.reliance import Editor, Trials
from sbias.tools.discover.suspects import Estimate
from sbias.tools.discover.testing import Edits
from sbias.tools.discover.verdicts import GAP

ACCURACY = "accuracy"  # in place of a suspect's id
_CAPTION = (
    "Both models saw the same images and edits, so each change has a paired 95% interval. A "
    "suspect's figures are its effect on each model, in points."
)


class Change(NamedTuple):
    id: str
    title: str
    how: str
    before: Estimate
    after: Estimate
    change: Estimate


def of_suspects(
    source: Source, ranked: Sequence[Result], edits: Edits, earlier: Editor, now: Examples
) -> Iterator[Change]:
    for result in (result for result in ranked if result.is_shown):
        suspect, title = result.suspect, sentences.short_title(source, result)
        if isinstance(suspect, RegionSuspect) and suspect.id in edits:
            yield from of_edits(suspect, title, earlier, now, *edits[suspect.id][1:])
        else:
            yield from of_gap(suspect.id, title, suspect.alignment, earlier.examples, now)
    yield of_accuracy(earlier.examples, now)


def of_edits(
    region: RegionSuspect,
    title: str,
    earlier: Editor,
    now: Examples,
    trials: Sequence[Trials],
    labels: np.ndarray,
) -> list[Change]:
    """For each kind of edit that had enough images, on the class that it moves most."""
    changes = []
    for old, new in zip(earlier.trials(region, labels), trials, strict=True):
        for label in labels.tolist():
            counted, before = reliance.moves(earlier.examples, old, label)
            after = reliance.moves(now, new, label)[1]
            if now.units(new.images[counted]) >= thresholds.FEWEST_CONFLICTING:
                moves = before, after, after - before
                sizes = (reliance.mean_move(now, new, counted, moved) for moved in moves)
                changes.append(Change(region.id, title, new.how, *sizes))
    changes.sort(key=lambda each: -max(each.before.value, each.after.value))
    return [
        next(c for c in changes if c.how == how) for how in dict.fromkeys(c.how for c in changes)
    ]


def of_gap(
    name: str, title: str, alignment: np.ndarray, before: Examples, after: Examples
) -> list[Change]:
    """Empty if there is no gap to measure."""
    old, new = (measures.gap(each, alignment) for each in (before, after))
    if not new.by_class:
        return []
    group = 2 * after.label + (alignment < 0)
    where = after.scored & (alignment != 0) & np.isin(after.label, new.compared)
    change = _paired(before, after, where, group, alignment / len(new.compared))
    return [Change(name, title, GAP, old.size, new.size, change)]


def of_accuracy(before: Examples, after: Examples) -> Change:
    where, group = after.scored, np.zeros_like(after.label)
    old, new = (
        dataclasses.replace(each, label=group).balanced(each.correct, where)
        for each in (before, after)
    )
    change = _paired(before, after, where, group, group + 1)
    return Change(ACCURACY, "Accuracy, %", "", old, new, change)


def _paired(
    before: Examples, after: Examples, where: np.ndarray, group: np.ndarray, weights: np.ndarray
) -> Estimate:
    """The change in a weighted sum of group accuracies. `weights` are equal within a group."""
    group, gained = group[where], (after.correct * 1 - before.correct)[where]
    counts = np.bincount(group)[group]
    shares = weights[where] / counts
    luck = shares * (gained - np.bincount(group, gained)[group] / counts)
    # With one further image's worth in each group, or no change would give no error.
    variance = np.square(np.bincount(after.subject[where], luck)).sum() + (shares**2 / counts).sum()
    return Estimate(float(shares @ gained), math.sqrt(variance))


def added(
    findings: Findings, task: Task, seeds: Sequence[int], changes: Sequence[Change]
) -> Findings:
    """`seeds` are those of the findings' rows."""
    assert task.baseline
    header = ["Suspect", "Measured by", "Baseline", "Your model", "Change"]
    body = [
        [c.title, c.how or "–", *(f"{100 * e.value:z.1f}" for e in c[3:5]), text(c.change)]
        for c in changes
    ]
    table = Table("Against the baseline", header, body, _CAPTION)
    rows = [
        records.row(
            {"kind": f"baseline {c.how}".strip(), "suspect": c.id}, metric, seeds, {0: c.change}
        )
        for c in changes
        for metric in [records.EDIT_METRIC if c.how not in ("", GAP) else records.GAP_METRIC]
    ]
    entries = {
        c.id: {
            "measured_by": c.how,
            "effect": c.before.value,
            "effect_interval": records.bounds(c.before, Z),
            "change": c.change.value,
            "change_interval": records.bounds(c.change, Z),
        }
        for c in reversed(changes)  # so that a suspect has its largest
    }
    suspects = findings.suspects and [
        each | {"baseline": entries[each["id"]]} if each["id"] in entries else each
        for each in findings.suspects
    ]
    told = [f"the effect of {c.id} changes by {text(c.change)}" for c in changes[:-1][:1]]
    told.append(f"accuracy changes by {text(changes[-1].change)}")
    sentence = f"Against the baseline, {', and '.join(told)}."
    first, _, rest = findings.summary.partition("\n\n")
    return dataclasses.replace(
        findings,
        summary="\n\n".join(filter(None, [f"{first} {sentence}", rest])),
        rows=[*findings.rows, *rows],
        tables=[*findings.tables, table],
        notes=[*findings.notes, f"The baseline is {task.baseline.title}."],
        suspects=suspects,
    )


def text(change: Estimate) -> str:
    low, high = (100 * bound for bound in records.bounds(change, Z))
    return f"{100 * change.value:+z.1f} points [{low:+z.1f}, {high:+z.1f}]"
