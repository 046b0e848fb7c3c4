"""The search's answer in words, its table of suspects, its galleries and examples.csv."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sbias.core.findings import Findings
from sbias.data.source import Source
from sbias.host.text import as_text
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, Step
from sbias.reporting.tables import Table
from sbias.tools.discover import claims, cure, traits
from sbias.tools.discover.claims import CLEARED, FOUND, Case, Court, Ruling
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import COLUMN, PROBE, PROPERTY, Estimate

_SPLITS = np.array(["train", "val", "test"])
_MOST_GALLERIES, _MOST_LINES, _PER_LINE = 6, 12, 6


@dataclasses.dataclass(frozen=True)
class Report:
    source: Source
    seeds: Sequence[int]
    courts: Sequence[Court]  # one for each seed
    rulings: Sequence[Sequence[Ruling]]
    cases: Sequence[Case]
    images: Sequence[Callable[[np.ndarray], np.ndarray]]  # each seed's, by position

    def findings(self, notes: list[str], steps: list[Step]) -> Findings:
        open_cases = [case for case in self.cases if case.verdict != CLEARED]
        lead = self._sentence(open_cases[0]) if open_cases else ""
        claim = claims.claim(self.source, self.courts[0], self.cases, lead)
        suspects = [self._entry(case) for case in self.cases]
        shown = open_cases[:_MOST_GALLERIES]
        sections = [self._gallery(number, case) for number, case in enumerate(shown, 1)]
        sections.append(
            Section("Every suspect", "", [self._picture(), self._table(self.cases, True)])
        )
        return Findings(
            lead if claim.answer == claims.ANSWERS[FOUND] else claim.measured,
            self._rows(),
            [claims.as_primary(claim, suspects)],
            [self._table(self.cases[: max(len(open_cases), _MOST_LINES)])],
            sections,
            notes,
            suspects=suspects,
            steps=steps,
            files={cure.EXAMPLES: self._examples()},
        )

    def _words(self, case: Case, label: int) -> list[str]:
        """For the images of that class that go against the slice."""
        suspect = case.suspect
        if not (case.words and isinstance(suspect, Slice) and label in suspect.pair):
            return []
        return case.words[1 - suspect.pair.index(label)]

    def _sentence(self, case: Case) -> str:
        suspect, gap, examples = case.suspect, case.gap, case.court.examples
        given_away = case.court.given_away(suspect)
        if suspect.kind == PROBE or gap.opposed < claims.FEWEST or given_away:
            if isinstance(suspect, Slice):
                return f"A few images go against {suspect.name}."
            name = suspect.name if suspect.kind == PROBE else f"the {suspect.kind} “{suspect.name}”"
            overall = (
                f"{suspect.giveaway.value:.0%} right, where chance is {case.court.chance:.0%} and "
                f"the model has {case.court.accuracy.value:.0%}."
            )
            if given_away:
                return (
                    f"“{self.source.class_names[given_away[0]]}” can be told from the other "
                    f"classes by {name} alone: {given_away[1].value:.0%} right. Over all classes "
                    f"it is {overall}"
                )
            if case.verdict == FOUND:
                return f"The class can be told from {name} alone: {overall}"
            return f"A guess from {name} alone is {overall}"
        counts = np.bincount(suspect.value[(examples.label == gap.label) & (suspect.role < 0)])
        values = [suspect.value_names[v] for v in sorted(np.argsort(-counts)[:3]) if counts[v]]
        where = f"where {suspect.name} is {traits.either(values)}"
        if words := self._words(case, gap.label):
            where = f"when they show {' or '.join(words[:2])}"
        elif isinstance(suspect, Slice):
            other = self.source.class_names[sum(suspect.pair) - gap.label]
            where = f"when they have a trait that is typical of “{other}”"
        favoured, opposed = gap.accuracies
        # The worst of many classes is partly bad luck.
        mean = f" Over {len(gap.by_class)} classes, the gap is {100 * gap.size.value:.0f} points."
        return (
            f"Images of “{self.source.class_names[gap.label]}” are missed {where}: {opposed:.0%} "
            f"right, against {favoured:.0%} elsewhere.{mean if len(gap.by_class) > 2 else ''}"
        )

    def _entry(self, case: Case) -> dict[str, Any]:
        suspect, gap, z = case.suspect, case.gap, case.court.z
        names = self.source.class_names
        label, _ = case.court.given_away(suspect) or (gap.label, None)
        entry: dict[str, Any] = {
            "kind": suspect.kind,
            "name": suspect.name,
            "class": names[label] if label >= 0 else None,
            "words": self._words(case, gap.label),
            "examples": int(case.opposed.sum()),
            "verdict": case.verdict,
            "reason": case.reason,
            "gap": gap.size.value,
            "gap_interval": _bounds(gap.size, z, -1),
            "accuracy_with": gap.accuracies[0],
            "accuracy_against": gap.accuracies[1],
            "giveaway": suspect.giveaway.value,
            "giveaway_interval": _bounds(suspect.giveaway, z, 0),
            "remaining_gap": case.remaining.value,
            "same_as": self.cases[0].suspect.name if case.repeats else None,
            "seeds_found": case.seeds_found,
        }
        if isinstance(suspect, Slice):
            entry["words_by_class"] = {names[c]: self._words(case, c) for c in suspect.pair}
        return entry

    def _table(self, cases: Sequence[Case], reasons: bool = False) -> Table:
        def text(estimate: Estimate, z: float, least: float, form: str) -> str:
            if math.isnan(estimate.value):
                return "–"
            low, high = (format(100 * bound, form) for bound in _bounds(estimate, z, least))
            return f"{100 * estimate.value:{form}} [{low}, {high}]"

        body = []
        for case in cases:
            words = ", ".join(self._words(case, case.gap.label)[:3])
            body.append(
                [
                    f"{case.suspect.kind}: {words or case.suspect.name}",
                    f"{case.verdict}, as the first" if case.repeats else case.verdict,
                    text(case.gap.size, case.court.z, -1, "+z.0f"),
                    text(case.remaining, case.court.z, -1, "+z.0f"),
                    text(case.suspect.giveaway, case.court.z, 0, ".0f"),
                    *([case.reason] if reasons else []),
                ]
            )
        count = len(self.cases)
        return Table(
            f"Suspects, the most harmful first ({len(cases)} of {count})",
            ["Suspect", "Verdict", "Gap", "Gap left", "Alone, %", *(["Why"] if reasons else [])],
            body,
            "Gap: the points of accuracy lost where the suspect goes against the class. Gap left: "
            "the same with the first suspect held fixed; where little is left, the two are one "
            "thing. Alone: how well the suspect tells the class by itself. Intervals are widened "
            "for the number of suspects.",
        )

    def _rows(self) -> list[Row]:
        def row(cell: dict[str, str], metric: str, estimates: Sequence[Estimate]) -> Row:
            values, errors = np.transpose(estimates)
            margins = tuple((1.96 * error,) * 2 for error in errors)
            return Row(
                cell, metric, "held_out", "last", tuple(self.seeds), values, sampling=margins
            )

        accuracies = [court.accuracy for court in self.courts]
        rows = [row({"kind": "model", "suspect": ""}, "class_mean_accuracy", accuracies)]
        by_seed = [{(r.suspect.kind, r.suspect.name): r for r in each} for each in self.rulings]
        for kind, name in ((case.suspect.kind, case.suspect.name) for case in self.cases):
            found = [each.get((kind, name)) for each in by_seed]
            cell = {"kind": kind, "suspect": name}
            gaps = [ruling.gap.size if ruling else Estimate() for ruling in found]
            alone = [ruling.suspect.giveaway if ruling else Estimate() for ruling in found]
            rows += [row(cell, "accuracy_difference", gaps), row(cell, "giveaway_accuracy", alone)]
        return [row for row in rows if row.finite]

    def _picture(self) -> Picture:
        rows = self._rows()
        gaps = [row for row in rows if row.metric == "accuracy_difference"][:_MOST_LINES]
        lines = {f"{row.cell['kind']}: {row.cell['suspect']}": {"gap": row} for row in gaps}
        panel = lines or {"the model": {"accuracy": rows[0]}}
        axis = "Accuracy lost where it goes against the class" if lines else "Accuracy"
        caption = (
            "Means over seeds, with plain 95% intervals. A gap alone makes no shortcut: hard and "
            "mislabelled images have one too."
        )
        figure = figures.interval_plot({self.source.title: panel}, axis)
        return Picture("suspects", "What each suspect costs", caption, figure, main=True)

    def _gallery(self, number: int, case: Case) -> Section:
        """Never `main`: publishing must not copy a user's images."""
        suspect, examples = case.suspect, case.court.examples
        title = f"{number}. {suspect.kind.capitalize()}: {suspect.name} ({case.verdict})"
        text = f"{self._sentence(case)} {case.reason}"
        if case.repeats:
            text += " Little of its gap is left beside the first suspect: it is the same thing."
        if not self.source.has_pixels:
            return Section(title, text)
        # First the class that the sentence names.
        named, _ = case.court.given_away(suspect) or (case.gap.label, None)
        opposed = np.bincount(examples.label, case.opposed)
        labels = np.lexsort((-opposed, np.arange(len(opposed)) != named))[:2]
        lines, files = {}, {}
        for label in suspect.pair if isinstance(suspect, Slice) else sorted(labels):
            for side, chosen in (("with it", ~case.opposed), ("against it", case.opposed)):
                members = np.flatnonzero((examples.label == label) & chosen)
                # Evenly through the group, since its extremes would flatter the suspect.
                members = members[np.argsort(-suspect.against[members], kind="stable")]
                stride = max(len(members) // _PER_LINE, 1)
                picks = members[stride // 2 :: stride][:_PER_LINE]
                line = f"{self.source.class_names[label]}, {side}"
                shown = np.unique(suspect.value[picks])
                if suspect.kind in (COLUMN, PROPERTY) and len(shown) == 1:
                    line += f" ({suspect.value_names[shown[0]]})"
                lines[line] = (
                    self.images[case.seed](picks) if len(picks) else np.zeros((0, 1, 1, 3))
                )
                files[line] = [self._file(row) for row in examples.row[picks]]
        names = Table(
            "", ["Images", "Files, from the left"], [[k, "; ".join(v)] for k, v in files.items()]
        )
        words = [
            f"Against it, “{self.source.class_names[label]}” shows {', '.join(found)}."
            for label in range(examples.classes)
            if (found := self._words(case, label))
        ]
        grid = figures.sample_grid({line: {"": images} for line, images in lines.items()})
        picture = Picture(
            f"suspect_{number}", "Images with it and against it", " ".join(words), grid
        )
        return Section(title, text, [picture, names])

    def _file(self, row: int) -> str:
        return self.source.files[row] if self.source.files else f"image {row}"

    def _examples(self) -> str:
        first = self.cases[0] if self.cases and self.cases[0].verdict != CLEARED else None
        examples = (first.court if first else self.courts[0]).examples
        names = np.array(self.source.predicted_names)
        groups = np.array(first.suspect.value_names)[first.suspect.value] if first else ""
        table = {
            "file": [self._file(row) for row in examples.row],
            "split": _SPLITS[examples.split],
            "label": names[examples.label],
            "conflict": claims.conflict(examples, self.cases).round(6),
            "answer": names[examples.answer],
            cure.groups_column(self.source): groups,
        }
        return pd.DataFrame(table).map(as_text).to_csv(index=False, lineterminator="\n")


def _bounds(estimate: Estimate, z: float, least: float) -> list[float]:
    return np.clip([estimate.low(z), estimate.high(z)], least, 1).tolist()
