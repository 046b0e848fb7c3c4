"""The audit's summary, tables and sections."""

import dataclasses
from collections.abc import Sequence

from sbias.core import accuracy, views
from sbias.core.curves import SPLITS
from sbias.core.findings import Findings
from sbias.data.dataset import Dataset
from sbias.data.source import Source
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, difference, find, select
from sbias.reporting.tables import Table
from sbias.tools.audit import claims, pictures, rules
from sbias.tools.audit.measurements import GAP, Measurements
from sbias.tools.audit.mistakes import Mistake
from sbias.tools.wording import attribute, classes, label

_ALIGNMENT = {1: "aligned", -1: "conflicting", 0: "–"}


@dataclasses.dataclass(frozen=True)
class Report:
    measured: Measurements
    rows: list[Row]  # those of `measured`, and those of the probes
    model_note: str

    @property
    def source(self) -> Source:
        return self.measured.source

    @property
    def _arms(self) -> dict[str, dict[str, str]]:
        if self.measured.has_predictions:
            return {"Your model": {"arm": "given"}}
        return {"As trained": {"arm": "erm"}, "Last layer refitted": {"arm": "refit"}}

    def findings(
        self, data: Dataset, mistakes: Sequence[Mistake], curves: Picture | None = None
    ) -> Findings:
        claim, worst = claims.claim(self.measured), self.measured.worst_groups
        judged = [*claims.with_controls(claim, self.rows), *claims.reliance(self.measured, claim)]
        paragraphs = [rules.drop_to_test(self.measured), claim.measured, self._recovery(worst[0])]
        summary = "\n\n".join(filter(None, paragraphs))
        tables = [self._key_figures(), self._groups(sorted(worst))]
        sections = [self._by_group(), self._mistakes(mistakes), self._data(data)]
        if curves:
            training = Section(
                "Training", "Standard training (ERM), on class labels alone.", [curves]
            )
            sections += [*self._probe(), training]
        return Findings(summary, self.rows, judged, tables, sections, self._notes())

    def _row(self, metric: str, split: str = "test", arm: str = "") -> Row:
        return find(self.rows, metric, split, "last", arm=arm or self.measured.runs[0].cell["arm"])

    def _group(self, group: int, arm: str = "") -> Row:
        return self._row(accuracy.group_metric(self.source.group_names[group]), arm=arm)

    def _recovery(self, group: int) -> str:
        if not (worst := self._group(group)).finite:
            return ""
        name = f"“{self.source.group_names[group]}” ({worst.size_text()})"
        text = f"The worst group is {name}, with an accuracy of {worst.text()}."
        if self.measured.has_predictions:
            return text
        before, after = (self._row("worst_group_accuracy", arm=arm) for arm in ("erm", "refit"))
        return (
            f"{text} Refitting the last layer on validation data takes worst-group accuracy from "
            f"{before.mean:.1%} to {after.mean:.1%}, by {difference(after, before).text()}."
        )

    def _key_figures(self) -> Table:
        suspect, values = attribute(self.source), len(self.source.attribute_names)
        rows = {
            "Test accuracy on bias-aligned groups": self._row("favoured_accuracy"),
            "Test accuracy on bias-conflicting groups": self._row("opposed_accuracy"),
            "Gap between the two": self._row(GAP),
        }
        for gap in select(self.rows, GAP, arm=claims.CONTROL):
            rows["Gap of the unbiased control"] = gap
        for split, name in (("train", "Training"), ("val", "Validation"), ("test", "Test")):
            rows[f"{name} accuracy"] = self._row("accuracy", split)
        for flips in select(self.measured.rows, "flip_rate", "test", "last"):
            rows[f"Predictions that change when only {suspect} changes"] = flips
        if values > 1 and not self.measured.has_predictions:
            name = f"Accuracy of a probe for {suspect} (chance: {1 / values:.1%})"
            rows[name] = self._row("attribute_accuracy")
        for name, cell in self._arms.items():
            rows[f"Worst-group accuracy, {name.lower()}"] = self._row(
                "worst_group_accuracy", **cell
            )
        body = [[name, row.text()] for name, row in rows.items() if row.finite]
        if (strength := self._row("cramers_v", "train")).finite:
            name = "Correlation in training (Cramér's V: 0 none, 1 total)"
            body.append([name, f"{strength.mean:.2f}"])
        return Table("Key measurements", ["Measure", "Mean [95% interval]"], body)

    def _groups(self, groups: Sequence[int]) -> Table:
        alignment = self.measured.alignment
        sizes = {split: self.measured.counts(split).ravel() for split in SPLITS}
        if self.source.units is not None:
            sizes["independent in test"] = self.measured.test_subjects
        return Table(
            "Groups" if len(groups) == alignment.size else "The least accurate groups",
            ["Group", *sizes, "Bias", *self._arms],
            [
                [
                    self.source.group_names[group],
                    *(f"{size[group]:,.0f}" for size in sizes.values()),
                    _ALIGNMENT[alignment.flat[group]],
                    *(self._group(group, **cell).text() for cell in self._arms.values()),
                ]
                for group in groups
            ],
            "The number of examples in each split, and the test accuracy.",
        )

    def _notes(self) -> list[str]:
        notes = [self.model_note]
        if self.measured.untested.any():
            lacking = classes(self.source, self.measured.untested)
            notes.append(f"Test accuracies leave out {lacking}, which the test split lacks.")
        if self.measured.held_back and len(self.source.attribute_names) > 1:
            notes.append(
                "No training rows show a correlation. So half of the predictions decide which "
                f"class each value of {attribute(self.source)} points to, and the other half "
                "measure the gap."
            )
        if self.measured.scored != "test":
            notes.append(
                f"No test row has a prediction, so the {self.measured.scored} rows are used."
            )
        if not (self.measured.has_predictions or self.measured.counts("val").all()):
            notes.append(
                "Some groups have no validation examples. The refitted layer may keep the "
                f"shortcut, and the probe for {attribute(self.source)} may learn "
                f"{label(self.source)} instead."
            )
        return notes

    def _data(self, data: Dataset) -> Section:
        text = "Each class is one group."
        if data.num_attributes > 1:
            text = f"A group is a class with one value of {attribute(self.source)}."
        strengths = ", ".join(
            f"{row.mean:.2f} in {split}"
            for split in SPLITS
            if (row := self._row("cramers_v", split)).finite
        )
        if strengths:
            text += f" The correlation of the two (Cramér's V) is {strengths}."
        if self.measured.held_back and data.num_attributes > 1:
            text += " A group is bias-aligned if its value makes the model predict its class more."
        elif strengths:
            text += (
                " A group is bias-aligned if its value is more common in its class than in the "
                "average class. It is bias-conflicting if the value is less common."
            )
        items: list[Table | Picture] = []
        if self.source.has_pixels:
            items.append(pictures.samples(self.source, data))
        if len(self.measured.named_groups) > len(self.measured.worst_groups):
            items.append(self._groups(self.measured.named_groups))
        return Section("The data", text, items)

    def _by_group(self) -> Section:
        names = [self.source.group_names[group] for group in self.measured.named_groups]
        panel = {self.source.title: views.rows_by_group(self.rows, names, "last", self._arms)}
        text = ""
        caption = (
            "A group is a class with one value of the attribute. It is bias-aligned if the value "
            "points to that class, and bias-conflicting if not. Bars are 95% intervals."
        )
        if not self.measured.has_predictions:
            text = (
                "If refitting the last layer repairs the worst groups, the features are good "
                "enough and were only weighted badly. If not, the features must change."
            )
            caption += " The last layer is refitted on group-balanced validation data."
        picture = views.groups_picture(panel, names, caption, self.source.chance, main=True)
        averages = views.averages_table(self.rows, self._arms, "last")
        return Section("Averages over groups", text, [picture, averages])

    def _mistakes(self, mistakes: Sequence[Mistake]) -> Section:
        title, source = "The worst group's mistakes", self.source
        if not mistakes:
            return Section(title, "There are none to show.")
        group = source.group_names[self.measured.worst_groups[0]]
        text = f"The most confident mistakes of seed {mistakes[0].seed} on “{group}”."
        if self.measured.has_predictions:
            text = f"The first mistakes on “{group}”."
        listed = Table(
            "",
            ["", "File" if len(source.files) else "Example, from 0", "Prediction"],
            [
                [
                    str(number),
                    source.files[each.row] if len(source.files) else str(each.row),
                    pictures.prediction_text(source, each),
                ]
                for number, each in enumerate(mistakes, 1)
            ],
        )
        if not source.has_pixels:
            return Section(title, text, [listed])
        picture = pictures.mistakes(source, group, mistakes)
        return Section(title, text, [picture, listed] if len(source.files) else [picture])

    def _probe(self) -> list[Section]:
        suspect, values = attribute(self.source), len(self.source.attribute_names)
        if values < 2:
            return []
        text = (
            f"A linear probe predicts {suspect} from the model's features with a test accuracy of "
            f"{self._row('attribute_accuracy').text()}, averaged over groups. Chance is "
            f"{1 / values:.1%}. The probe shows that the last layer could use {suspect}, not that "
            "it does, so the probe plays no part in the verdict."
        )
        return [Section(f"Is {suspect} in the features?", text)]
