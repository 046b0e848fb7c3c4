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
from sbias.tools.audit import claims, pictures
from sbias.tools.audit.evidence import GAP, Evidence
from sbias.tools.audit.probes import Mistake
from sbias.tools.audit.words import attribute, classes, label, sentence

_ROLES = {1: "favoured", -1: "opposed", 0: "–"}


@dataclasses.dataclass(frozen=True)
class Report:
    evidence: Evidence
    rows: list[Row]  # the evidence's, and those of the probes
    model: str  # in words

    @property
    def source(self) -> Source:
        return self.evidence.source

    @property
    def _arms(self) -> dict[str, dict[str, str]]:
        if self.evidence.is_given:
            return {"Your model": {"arm": "given"}}
        return {"As trained": {"arm": "erm"}, "Last layer refitted": {"arm": "refit"}}

    def findings(
        self, data: Dataset, mistakes: Sequence[Mistake], curves: Picture | None = None
    ) -> Findings:
        claim, worst = claims.claim(self.evidence), self.evidence.worst_groups
        judged = claims.with_controls(claim, self.rows)
        paragraphs = [claims.fall(self.evidence), claim.measured, self._recovery(worst[0])]
        summary = "\n\n".join(filter(None, paragraphs))
        tables = [self._key_figures(claim.answer), self._groups(sorted(worst))]
        sections = [self._data(data), self._by_group(), self._mistakes(mistakes)]
        if curves:
            training = Section("Training", "Plain training, on class labels alone.", [curves])
            sections += [*self._probe(), training]
        return Findings(summary, self.rows, judged, tables, sections, self._notes())

    def _row(self, metric: str, split: str = "test", arm: str = "") -> Row:
        return find(self.rows, metric, split, "last", arm=arm or self.evidence.runs[0].cell["arm"])

    def _group(self, group: int, arm: str = "") -> Row:
        return self._row(accuracy.group_metric(self.source.group_names[group]), arm=arm)

    def _recovery(self, group: int) -> str:
        if not (worst := self._group(group)).finite:
            return ""
        name = self.source.group_names[group]
        text = f"The least accurate group is “{name}” ({worst.size_text()}), at {worst.text()}."
        if self.evidence.is_given:
            return text
        before, after = (self._row("worst_group_accuracy", arm=arm) for arm in ("erm", "refit"))
        return (
            f"{text} Refitting the last layer on validation data takes each seed's worst group "
            f"from {before.mean:.1%} to {after.mean:.1%}, by {difference(after, before).text()}."
        )

    def _key_figures(self, answer: str) -> Table:
        suspect, values = attribute(self.source), len(self.source.attribute_names)
        rows = {
            "Training accuracy": self._row("accuracy", "train"),
            "Validation accuracy": self._row("accuracy", "val"),
            "Test accuracy": self._row("accuracy"),
            "Test accuracy on favoured groups": self._row("favoured_accuracy"),
            "Test accuracy on opposed groups": self._row("opposed_accuracy"),
            "Gap": self._row(GAP),
        }
        for gap in select(self.rows, GAP, arm=claims.TWIN):
            rows["Gap after training without the bias"] = gap
        for flips in select(self.evidence.rows, "flip_rate", "test", "last"):
            rows[f"Answers that change when only {suspect} does"] = flips
        if values > 1 and not self.evidence.is_given:
            name = sentence(f"{suspect} read from the features (chance: {1 / values:.1%})")
            rows[name] = self._row("attribute_accuracy")
        for name, cell in self._arms.items():
            rows[f"Worst group, {name.lower()}"] = self._row("worst_group_accuracy", **cell)
        body = [[name, row.text()] for name, row in rows.items() if row.finite]
        if (strength := self._row("cramers_v", "train")).finite:
            name = "Correlation in training (Cramér's V: 0 none, 1 total)"
            body.insert(0, [name, f"{strength.mean:.2f}"])
        return Table(f"Answer: {answer.lower()}", ["Measure", "Mean [95% interval]"], body)

    def _groups(self, groups: Sequence[int]) -> Table:
        signs = self.evidence.signs
        sizes = {split: self.evidence.counts(split).ravel() for split in SPLITS}
        if self.source.units is not None:
            sizes["test units"] = self.evidence.test_subjects
        return Table(
            "Groups" if len(groups) == signs.size else "The least accurate groups",
            ["Group", *sizes, "Role", *self._arms],
            [
                [
                    self.source.group_names[group],
                    *(f"{size[group]:,.0f}" for size in sizes.values()),
                    _ROLES[signs.flat[group]],
                    *(self._group(group, **cell).text() for cell in self._arms.values()),
                ]
                for group in groups
            ],
            "Examples in each split, and test accuracy.",
        )

    def _notes(self) -> list[str]:
        notes = [f"Model: {self.model}."]
        if self.evidence.untested.any():
            lacking = classes(self.source, self.evidence.untested)
            notes.append(f"Test figures leave out {lacking}, which the test split lacks.")
        if self.evidence.held_back and len(self.source.attribute_names) > 1:
            notes.append(
                "No training rows show a correlation, so half of the answers say which class each "
                f"value of {attribute(self.source)} favours, and the other half measure the gap."
            )
        if self.evidence.scored != "test":
            notes.append(f"No test row has an answer, so the {self.evidence.scored} rows stand in.")
        if not (self.evidence.is_given or self.evidence.counts("val").all()):
            notes.append(
                "With groups missing from validation, the refit may keep the shortcut, and the "
                f"probe for {attribute(self.source)} may read {label(self.source)} instead."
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
            text += f" Cramér's V between the two is {strengths}."
        if self.evidence.held_back and data.num_attributes > 1:
            text += " A group is favoured if its value draws the model's answers towards its class."
        elif strengths:
            text += (
                " A group is favoured if its value is more common in its class than in the average "
                "class, and opposed if less."
            )
        items: list[Table | Picture] = []
        if self.source.has_pixels:
            items.append(pictures.samples(self.source, data))
        if len(self.evidence.named_groups) > len(self.evidence.worst_groups):
            items.append(self._groups(self.evidence.named_groups))
        return Section("The data", text, items)

    def _by_group(self) -> Section:
        names = [self.source.group_names[group] for group in self.evidence.named_groups]
        panel = {self.source.title: views.rows_by_group(self.rows, names, "last", self._arms)}
        title, text, caption = "Who is misclassified", "", "With 95% intervals."
        if not self.evidence.is_given:
            title += ", and what a refit recovers"
            text = (
                "If a new last layer repairs the worst groups, the features hold the class and "
                "only their weighting was wrong. If not, the features themselves must change."
            )
            caption = (
                "As trained, and with the last layer refitted on group-balanced validation data."
            )
        picture = views.groups_picture(panel, names, caption, self.source.chance, main=True)
        return Section(title, text, [picture, views.averages_table(self.rows, self._arms, "last")])

    def _mistakes(self, mistakes: Sequence[Mistake]) -> Section:
        title, source = "The worst group's mistakes", self.source
        if not mistakes:
            return Section(title, "There are none to show.")
        group = source.group_names[self.evidence.worst_groups[0]]
        text = f"The most confident mistakes of seed {mistakes[0].seed} on “{group}”."
        if self.evidence.is_given:
            text = f"The first mistakes on “{group}”."
        listed = Table(
            "",
            ["", "File" if len(source.files) else "Example, from 0", "Answer given"],
            [
                [
                    str(number),
                    source.files[each.row] if len(source.files) else str(each.row),
                    pictures.answer_text(source, each),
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
            f"A linear probe, fitted on the validation examples' features, gets {suspect} right "
            f"for {self._row('attribute_accuracy').text()} of test examples, as a mean over "
            f"groups; chance is {1 / values:.1%}. That shows what the last layer could use, not "
            "what it does use, so it plays no part in the answer."
        )
        return [Section(f"Is {suspect} in the features?", text)]
