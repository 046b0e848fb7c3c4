"""What a mitigation reports: before and after, what was removed, and how the model was chosen."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from sbias.core.findings import Findings
from sbias.methods.registry import METHODS
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim, Row, Step, select
from sbias.reporting.sampling import Estimate
from sbias.reporting.tables import Table
from sbias.tools.compare.entries import winner
from sbias.tools.discover import baseline, records, region_pictures, sentences
from sbias.tools.discover.kept import Suspects
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.suspects import CLEARED, FOUND, UNSETTLED
from sbias.tools.discover.verdicts import ERASE, GAP, PASTE
from sbias.tools.mitigate import measures, removal
from sbias.tools.mitigate.measures import ACCURACY, ARMS, WORST, WORST_EDITED, Grouped, Measured
from sbias.tools.mitigate.removal import Removal, Rounds
from sbias.tools.wording import capitalised
from sbias.training.jobs import Outcome

_ARMS = "Before (ERM)", "After"
_METRICS = {
    WORST_EDITED: "Worst-group accuracy, edited images",
    WORST: "Worst-group accuracy",
    ACCURACY: "Accuracy",
}
_HOW = {PASTE: "pasted in", ERASE: "erased", GAP: "accuracy gap"}
_MOST_GROUPS, _MOST_SHOWN = 16, 2
_CAPTION = (
    "Of the first seed, on the test split, with 95% intervals. Before is standard training (ERM) "
    "with the same backbone, on the unedited images. Reliance is in points. For a region, it is "
    "how far that edit moves predictions towards the region's class, less the same for a control "
    "edit beside the region. Below 0, the control moved them further, and that is no reliance. "
    "For other suspects, it is the accuracy on bias-aligned images minus that on bias-conflicting "
    "ones. A group is a class with one value of each removed suspect. Ordinary accuracy may fall, "
    "because the shortcut also helps on a test split that has it."
)
_ANSWERS = {FOUND: "yes", CLEARED: "no", UNSETTLED: UNSETTLED}
_KNOBS = {"pairing": "λ", "added_decay": "weight decay", "rate_factor": "learning rate factor"}
_BEFORE_DEPLOYING = {
    "neutral": "To settle the verdict, add test images that have the open suspect, or decide on a "
    "suspect that is not settled with suspect.accept or suspect.reject.",
    "bad": "The new model still relies on a shortcut. The table of suspects says what was done.",
}
_STEPS = [
    Step('To deploy: sbias.load_model(WORKDIR).export("model.onnx") writes one ONNX file.', ""),
    Step(
        'Or train your own network on the edited data: sbias.write_dataset(WORKDIR, "folder").', ""
    ),
]


class Round(NamedTuple):
    """The first removes nothing, and trains ERM."""

    removal: Removal
    runs: Sequence[Outcome]

    def chosen(self, seed: int) -> Outcome:
        return winner(run for run in self.runs if run.seed == seed)


@dataclasses.dataclass(frozen=True)
class Report:
    config: ConfigDict
    rounds: Sequence[Round]
    removed: Rounds
    left: Sequence[str]  # ids that another round would remove
    known: Suspects
    ranked: Sequence[Result]  # on the test split, for the first seed's mitigated model

    def findings(self, by_seed: dict[int, Measured], claim: Claim) -> Findings:
        first, rows = by_seed[self.config.seeds[0]], measures.rows(by_seed)
        groups = [_groups("Groups of the test split", first.groups)]
        groups += [_groups("Groups of its edited images", first.edited)] if first.edited else []
        sections = [
            Section("", "", _plots(rows), opens=True),
            *self._edits(),
            Section("Accuracy by group", "", groups),
            Section("How the model was chosen", self._selection(), [self._candidates()]),
        ]
        return Findings(
            self._summary(first, claim),
            rows,
            [claim],
            [_before_and_after(first), self._suspects()],
            sections,
            self._notes(),
            suspects=[self._entry(result, first) for result in self.ranked],
            steps=[Step(_BEFORE_DEPLOYING[claim.tone], ""), *_STEPS]
            if claim.tone != "good"
            else _STEPS,
        )

    @property
    def _last(self) -> Removal:
        return self.rounds[-1].removal

    def _summary(self, first: Measured, claim: Claim) -> str:
        left = [r.suspect.id for r in self.ranked if r.is_shown and r.relies.verdict != CLEARED]
        state = f". It is not yet cleared of {', '.join(left)}" if left else ""
        removed = " and ".join(self.removed)
        told = [f"{claim.answer}: the new model was trained without {removed}{state}."]
        if first.effects:
            most = max(first.effects, key=lambda each: each.before.value)
            before, after = 100 * most.before.value, 100 * most.after.value
            told.append(f"Reliance on {most.id} goes from {before:z.0f} to {after:z.0f} points.")
        worst, edits = first.edited or first.groups, " on edited images" if first.edited else ""
        told.append(
            f"Worst-group accuracy{edits} goes from {worst.worst(0).value:.0%} to "
            f"{worst.worst(1).value:.0%}, and ordinary accuracy from "
            f"{first.accuracy.before.value:.0%} to {first.accuracy.after.value:.0%}."
        )
        why = "" if claim.tone == "good" else claim.measured.removeprefix(f"{claim.answer}: ")
        return f"{' '.join(told)}\n\n{why and capitalised(why)}".strip()

    def _notes(self) -> list[str]:
        backbone, seed = self._last.reuse.data.task.backbone, self.config.seeds[0]
        model = f"a linear layer on {backbone.name}" if backbone.is_frozen else backbone.name
        notes = [f"Model: {model}. Tables and verdicts are of seed {seed}, which model() gives."]
        if self.left:
            notes.append(
                f"Warning: the last search found {', '.join(self.left)}, and no round was left to "
                f"remove it. Run again with rounds={self.config.rounds + 1} in another workdir."
            )
        return notes

    def _entry(self, result: Result, first: Measured) -> dict[str, Any]:
        name, source = result.suspect.id, self._last.reuse.data.task.source()
        before = [e.before.value for e in first.effects if e.id == name]
        extra = {"removed": self.removed.get(name), "effect_before": max(before, default=None)}
        return records.entry(source, result) | extra

    def _suspects(self) -> Table:
        known, source = (
            {each.suspect.id: each for each in self.known.kept},
            self._last.reuse.data.task.source(),
        )

        def action(result: Result) -> str:
            kept = known[result.suspect.id]
            if number := self.removed.get(kept.suspect.id):
                return f"{'Edited' if kept.is_editable else 'Balanced'} from round {number}."
            if kept.suspect.id in self.left:
                return "Left: no round remained."
            unneeded = "Validation data showed no reliance on it."
            if result.same_as:
                unneeded = f"It marks the same images as {result.same_as.suspect.id}."
            return f"Left. {removal.obstacle(kept, self._last.reuse) or unneeded}"

        body = [
            [
                sentences.short_title(source, r),
                _ANSWERS[r.shortcut.verdict],
                action(r),
                _ANSWERS[r.relies.verdict],
            ]
            for r in self.ranked
        ]
        header = ["Suspect", "Is it a shortcut?", "What was done", "Does the new model rely on it?"]
        return Table("Suspects", header, body)

    def _edits(self) -> list[Section]:
        edited = self._last.edited
        if not edited.regions:
            return []
        examples, names = edited.data.examples, edited.data.task.source().class_names
        has, pictures = edited.regions[0].value == 1, []
        for number, chosen in enumerate((has, ~has)[:_MOST_SHOWN]):
            for position in np.flatnonzero(chosen & examples.training)[:1]:
                images = [edited.data.picture(position), *edited.versions(position)]
                titles = [f"Original, a “{names[examples.label[position]]}”", "Erased", "Pasted"]
                title = f"A training image {'without' if number else 'with'} {edited.regions[0].id}"
                pictures.append(
                    Picture(
                        f"edits_{number + 1}", title, "", region_pictures.row(images, titles, 7.5)
                    )
                )
        text = (
            "The model trained on two versions of every image, in every class: one with the "
            "regions erased, and one with a region pasted in. An image without a region has a "
            "similar area erased, so that the traces of erasing say nothing about the class."
        )
        return [Section("What the model trained on", text, pictures)]

    def _selection(self) -> str:
        edits = "edited " if self._last.edited.regions else ""
        end = "found more to remove" if self.left else "found nothing more to remove"
        return (
            f"Each round chose its method, hyperparameters and epoch on {edits}validation images. "
            f"It then searched the training and validation images again with that model. The "
            f"search after round {len(self.rounds) - 1} {end}."
        )

    def _candidates(self) -> Table:
        body, seed = [], self.config.seeds[0]
        for number, each in enumerate(self.rounds):
            for run in (run for run in each.runs if run.seed == seed):
                knobs = {k: v for k, v in run.job.knobs.items() if isinstance(v, np.float32)}
                body.append(
                    [
                        str(number or "Before"),
                        METHODS[run.cell["arm"]].title,
                        ", ".join(
                            f"{_KNOBS.get(name, name)} {value:g}" for name, value in knobs.items()
                        ),
                        f"{run.record.chosen['val_scores'].max():.1%}",
                        "chosen" if run is each.chosen(seed) else "",
                    ]
                )
        header = ["Round", "Method", "Hyperparameters", "Validation score", "Choice"]
        return Table(
            "Candidates",
            header,
            body,
            "Rounds have other validation images, so their scores cannot be compared.",
        )


def _percent(estimate: Estimate) -> str:
    value, below, above = (100 * each for each in estimate)
    return f"{value:.1f}% [{value - below:.1f}, {value + above:.1f}]"


def _before_and_after(first: Measured) -> Table:
    def points(estimate: Any) -> str:
        return baseline.text(estimate).replace(" points", "")

    body = [
        [f"Reliance on {e.id}, {_HOW[e.how]}", points(e.before), points(e.after), points(e.change)]
        for e in sorted(first.effects, key=lambda e: (e.id, e.how != PASTE))
    ]
    before, after = first.figures(0), first.figures(1)
    for metric, name in _METRICS.items():
        if (key := (metric, "")) in before:
            change = f"{100 * (after[key].value - before[key].value):+z.1f}"
            change = points(first.accuracy.change) if metric == ACCURACY else change
            body.append([name, _percent(before[key]), _percent(after[key]), change])
    return Table("Before and after", ["Measure", *_ARMS, "Change, points"], body, _CAPTION)


def _groups(title: str, grouped: Grouped) -> Table:
    counts, (before, after) = grouped.sample.counts, map(grouped.accuracies, (0, 1))
    present = np.flatnonzero(counts)
    shown = np.sort(present[np.argsort(np.minimum(before, after)[present])[:_MOST_GROUPS]])
    body = [[grouped.names[g], counts[g], f"{before[g]:.1%}", f"{after[g]:.1%}"] for g in shown]
    caption = "" if len(shown) == len(present) else f"The least accurate of {len(present):,}."
    return Table(title, ["Group", "Images", *_ARMS], body, caption)


def _plots(rows: Sequence[Row]) -> list[Picture]:
    def arms(metric: str, about: str) -> dict[str, Row]:
        found = (select(rows, metric, arm=arm, suspect=about)[0] for arm in ARMS)
        return dict(zip(_ARMS, found, strict=True))

    keys = dict.fromkeys((row.metric, row.cell["suspect"]) for row in rows)
    accuracies = {name: arms(m, "") for m, name in _METRICS.items() if (m, "") in keys}
    effects = {
        f"{about.partition(' ')[0]}, {_HOW[about.partition(' ')[2]]}": arms(metric, about)
        for metric, about in sorted(keys, key=lambda key: key[1])
        if about
    }
    caption = "On the test split. Large dots are means over seeds, and bars are 95% intervals."
    shown = (
        ("reliance", "Reliance before and after", effects, "Reliance, points"),
        ("accuracy", "Accuracy before and after", accuracies, "Test accuracy"),
    )
    return [
        Picture(name, title, caption, figures.interval_plot({"": lines}, axis, columns=1), True)
        for name, title, lines, axis in shown
        if lines
    ]
