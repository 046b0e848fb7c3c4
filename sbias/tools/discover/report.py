"""The search's findings: its summary, its tables and plot of suspects, and examples.csv."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sbias.core.builders import summary
from sbias.core.findings import Findings
from sbias.data.source import Source
from sbias.host.text import as_text
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, Step, select
from sbias.reporting.tables import Table
from sbias.tools.discover import claims, gallery, next_steps, ranking, sentences
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.rules import CLEARED, SeedResult, ShortcutTest
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import Estimate

_SPLITS = np.array(["train", "val", "test"])
_GAP, _ALONE = "accuracy_difference", "giveaway_accuracy"  # metrics in results.json
_MOST_GALLERIES, _MOST_LINES = 6, 12
_COLUMNS = (
    "Gap: accuracy on bias-aligned images minus accuracy on bias-conflicting ones, in points and "
    "averaged over the classes. Gap left: the gap after controlling for suspect 1, in the first "
    "row. Accuracy alone: the class-balanced accuracy of predicting the class from the suspect, "
    "cross-validated on the training images. A dash was not measured. Brackets hold 95% intervals, "
    "widened for the number of suspects. Each row comes from the first seed that gave its verdict. "
    "Rows are ordered by verdict and then by gap, but probes rank lower, since they name no cause."
)
_KINDS = (
    "A suspect is a possible shortcut (spurious correlation). It is a column of your table, a "
    "property of the file or image, a probe (a small classifier that sees only part of the input), "
    "or a slice (images that share a hidden attribute, found from the model's errors). An image is "
    "bias-aligned if the suspect points to its class, and bias-conflicting if the suspect points "
    "to another class."
)


@dataclasses.dataclass(frozen=True)
class Report:
    source: Source
    seeds: Sequence[int]
    tests: Sequence[ShortcutTest]  # one for each seed, as are the next two
    by_seed: Sequence[Sequence[SeedResult]]
    images: Sequence[gallery.Images]
    ranked: Sequence[Result]

    def findings(self, model_note: str, notes: list[str], steps: list[Step]) -> Findings:
        not_cleared = [result for result in self.ranked if result.verdict != CLEARED]
        claim, rows = claims.claim(self.source, self.tests[0], self.ranked), self._rows()
        suspects = [self._entry(result) for result in self.ranked]
        distinct = [pair for pair in enumerate(not_cleared, 1) if not pair[1].same_as_first]
        sections = [
            gallery.section(self.source, number, result, self.images[result.seed])
            for number, result in distinct[:_MOST_GALLERIES]
        ]
        tally = f"Suspects tested: {len(self.ranked)}. Not cleared: {len(not_cleared)}"
        if repeats := len(not_cleared) - len(distinct):
            tally += f", of which {repeats} only reflect suspect 1"
        overview: list[Table | Picture] = [
            self._plot(rows),
            self._table(self.ranked, with_reasons=True),
        ]
        return Findings(
            summary(claim.measured, model_note, f"{tally}."),
            rows,
            [claims.as_primary(claim, suspects)],
            [self._table(self.ranked[: max(len(not_cleared), _MOST_LINES)])],
            [*sections, Section("All suspects", _KINDS, overview)],
            [model_note, *notes],
            suspects=suspects,
            steps=steps,
            files={next_steps.EXAMPLES: self._examples_csv()},
        )

    def _entry(self, result: Result) -> dict[str, Any]:
        """A suspect as results.json lists it."""
        suspect, gap, z = result.suspect, result.gap, result.test.z
        names, label = self.source.class_names, result.label
        entry: dict[str, Any] = {
            "kind": suspect.kind,
            "name": suspect.name,
            "class": names[label] if label >= 0 else None,
            "words": result.words_for(gap.label),
            "examples": int(result.conflicting.sum()),
            "verdict": result.verdict,
            "reason": result.reason,
            "gap": gap.size.value,
            "gap_interval": _bounds(gap.size, z, -1),
            "accuracy_with": gap.accuracies[0],
            "accuracy_against": gap.accuracies[1],
            "giveaway": suspect.accuracy_alone.value,
            "giveaway_interval": _bounds(suspect.accuracy_alone, z, 0),
            "remaining_gap": result.remaining.value,
            "same_as": self.ranked[0].suspect.name if result.same_as_first else None,
            "seeds_found": result.seeds_found,
        }
        if isinstance(suspect, Slice):
            entry["words_by_class"] = {names[c]: result.words_for(c) for c in suspect.pair}
        return entry

    def _table(self, results: Sequence[Result], with_reasons: bool = False) -> Table:
        header = ["Suspect", "Verdict", "Gap, points", "Gap left", "Accuracy alone, %"]
        body = [
            [
                sentences.short_title(self.source, result),
                f"{result.verdict}, due to suspect 1" if result.same_as_first else result.verdict,
                _with_interval(result.gap.size, result.test.z, -1, "+z.0f"),
                _with_interval(result.remaining, result.test.z, -1, "+z.0f"),
                _with_interval(result.suspect.accuracy_alone, result.test.z, 0, ".0f"),
            ]
            for result in results
        ]
        title, caption = "Possible shortcuts", _COLUMNS
        if len(results) < len(self.ranked):
            title += f" (the first {len(results)} of {len(self.ranked)})"
        if with_reasons:
            title, header = "The reason for each verdict", [*header, "Reason"]
            body = [[*line, result.reason] for line, result in zip(body, results, strict=True)]
        return Table(title, header, body, caption)

    def _rows(self) -> list[Row]:
        def row(cell: dict[str, str], metric: str, estimates: Sequence[Estimate]) -> Row:
            values, errors = np.transpose(estimates)
            margins = tuple((1.96 * error,) * 2 for error in errors)
            return Row(
                cell, metric, "held_out", "last", tuple(self.seeds), values, sampling=margins
            )

        accuracies = [test.accuracy for test in self.tests]
        rows = [row({"kind": "model", "suspect": ""}, "class_mean_accuracy", accuracies)]
        by_seed = [{result.suspect.key: result for result in each} for each in self.by_seed]
        for kind, name in (result.suspect.key for result in self.ranked):
            found = [each.get((kind, name)) for each in by_seed]
            cell = {"kind": kind, "suspect": name}
            gaps = [each.gap.size if each else Estimate() for each in found]
            alone = [each.suspect.accuracy_alone if each else Estimate() for each in found]
            rows += [row(cell, _GAP, gaps), row(cell, _ALONE, alone)]
        return [row for row in rows if row.finite]

    def _plot(self, rows: list[Row]) -> Picture:
        panels: dict[str, dict[str, dict[str, Row]]] = {}
        for panel, metric in (
            ("Gap, in points", _GAP),
            ("Accuracy from the suspect alone", _ALONE),
        ):
            lines = {}
            for result in self.ranked[:_MOST_LINES]:
                kind, name = result.suspect.key
                found = select(rows, metric, "held_out", "last", kind=kind, suspect=name)
                lines[sentences.short_title(self.source, result)] = {"": found[0]} if found else {}
            if any(lines.values()):
                panels[panel] = lines
        caption = (
            "A suspect is a possible shortcut. Its gap is the accuracy that the model loses on "
            "bias-conflicting images, where the suspect points to the wrong class. A gap alone "
            "does not prove a shortcut, since hard and mislabelled images cause gaps too. Large "
            "dots are means over seeds. Bars are 95% intervals, not widened for the number of "
            "suspects."
        )
        figure = figures.interval_plot(panels or {"Accuracy": {"the model": {"": rows[0]}}}, "")
        return Picture("suspects", "The effect of each suspect", caption, figure, main=True)

    def _examples_csv(self) -> str:
        first = self.ranked[0] if self.ranked and self.ranked[0].verdict != CLEARED else None
        examples = (first.test if first else self.tests[0]).examples
        names = np.array(self.source.predicted_names)
        groups = np.array(first.suspect.value_names)[first.suspect.value] if first else ""
        table = {
            "file": [gallery.file_name(self.source, row) for row in examples.row],
            "split": _SPLITS[examples.split],
            "label": names[examples.label],
            "conflict": ranking.conflict(examples, self.ranked).round(6),
            "answer": names[examples.prediction],
            next_steps.groups_column(self.source): groups,
        }
        return pd.DataFrame(table).map(as_text).to_csv(index=False, lineterminator="\n")


def _bounds(estimate: Estimate, z: float, least: float) -> list[float]:
    return np.clip([estimate.low(z), estimate.high(z)], least, 1).tolist()


def _with_interval(estimate: Estimate, z: float, least: float, form: str) -> str:
    if math.isnan(estimate.value):
        return "–"
    low, high = (format(100 * bound, form) for bound in _bounds(estimate, z, least))
    return f"{100 * estimate.value:{form}} [{low}, {high}]"
