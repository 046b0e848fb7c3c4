"""Looks for a shortcut that nobody labelled: in columns, properties, probes and slices."""

import dataclasses
import re
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict
from scipy import special

from sbias.advice import choices, flags, some
from sbias.core.findings import Curves, Findings
from sbias.core.study import GridStudy
from sbias.core.task import Request, Task
from sbias.data.own.fields import NO_ATTRIBUTE
from sbias.data.own.values import title_key
from sbias.errors import UserError, require
from sbias.host import counting
from sbias.tools.discover import claims, cure, model, report, search, words
from sbias.tools.discover.claims import Court, Ruling
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.material import Material
from sbias.tools.discover.slices import Slice
from sbias.training.jobs import Cell, Job, Outcome
from sbias.training.sweep import Sweep

_FOR_PHOTOGRAPHS = "microsoft/resnet-50"
_MOST_CLASSES, _FEWEST_PER_CLASS = 200, 6


class Discover(GridStudy):
    title = "Shortcut search"
    question = "Is there a shortcut in this data, what is it, what does it cost, and what cures it?"
    x_name = "fit"
    extends_by_epochs = False

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        require(config.probe_l2 > 0, f"probe_l2 must be above 0; got {config.probe_l2}.")
        require(2 <= config.folds <= 20, f"folds must lie between 2 and 20; got {config.folds}.")
        require(config.model.frozen, "The search reads frozen features. Unset model.frozen.")
        return Request(
            [config.dataset],
            takes_features=True,
            takes_predictions=True,
            backbone=_FOR_PHOTOGRAPHS if config.data.path else "cnn",
        )

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self._source, self._seeds, self._workdir = task.source(), sorted(config.seeds), Path()
        columns = (
            ""
            if self._source.columns is None
            else self._source.columns.to_csv(None, lineterminator="\n")
        )
        notes = [note for note in self.data.notes if note != NO_ATTRIBUTE]  # it tries every column
        self.data = dataclasses.replace(self.data, notes=notes)
        self.data = self.data.covering(task.backbone.digest, columns)
        self._material = {seed: Material(task, seed) for seed in self._seeds}
        if self._source.has_pixels:
            task.backbone.on_images(self._source)  # refuses one that cannot read these images
        names = self._source.class_names
        require(
            len(names) <= _MOST_CLASSES,
            f"The search takes at most {_MOST_CLASSES} classes, and the data has {len(names):,}. "
            "Merge some, or choose some with data.keep.",
        )
        first = self._material[self._seeds[0]].examples
        sizes = [first.units(first.training & (first.label == c)) for c in range(len(names))]
        small = [name for name, n in zip(names, sizes, strict=True) if n < _FEWEST_PER_CLASS]
        enough = len(names) - len(small) > 1
        # Given answers need no training, and leaving out a class would orphan those that name it.
        require(
            not small or (enough and self._source.predictions is not None),
            f"The search needs {_FEWEST_PER_CLASS} training images of each class, of as many "
            f"subjects. These have fewer: {some(list(map(repr, small)), 10)}. Add some, or leave "
            "them out with data.keep." + choices(self._leaving_out(small) if enough else []),
        )

    def _leaving_out(self, classes: list[str]) -> list[tuple[str, str]]:
        """The flag, where the classes are a column's cells as they are written."""
        data, title = self.config.data, self._source.label_title
        if data.names or title_key(data.label) not in ("", title_key(title)):
            return []
        coded = re.compile(rf"(?i)({re.escape(title)}|class) (?=-?\d+$)")
        cells = "|".join(coded.sub("", name) for name in classes)
        keep = ",".join(filter(None, [data.keep, f"{title or 'label'}!={cells}"]))
        return [("leave them out", flags(keep=keep))]

    def cells(self) -> list[Cell]:
        trains = self._source.predictions is None
        return [{"fold": fold} for fold in range(self.config.folds if trains else 0)]

    def job(self, cell: Cell, seed: int) -> Job:
        material = self._material[seed]
        examples, own = material.examples, material.folds(self.config.folds) == cell["fold"]
        fold = model.Fold.of(material.features, examples.label, examples.training & ~own, own)
        return Job(cell, seed, model.Probe(examples.classes, self.config.probe_l2), 1, data=fold)

    def train(self, sweep: Sweep) -> list[Outcome]:
        self._workdir = sweep.directory.parent
        return super().train(sweep)

    def curves(self, outcome: Outcome) -> Curves:
        curves = outcome.record.curves
        y = {(split, "class_mean_accuracy"): curves[split] for split in ("train", "val")}
        return Curves(np.arange(len(curves["loss"])), y | {("train", "loss"): curves["loss"]})

    def cases(self, outcomes: list[Outcome]) -> list[claims.Case]:
        """Every suspect with its verdict, the most harmful first."""
        return claims.cases(*self._trials(outcomes))

    def findings(self, outcomes: list[Outcome]) -> Findings:
        courts, rulings = self._trials(outcomes)
        cases, notes = claims.cases(courts, rulings), [self._model_note()]
        try:
            cases = list(map(self._named, cases))
        except UserError as error:  # names are a nicety, and the search is done
            notes.append(f"Slices have pictures but no names. {error}")
        images = [material.images for material in self._material.values()]
        view = report.Report(self._source, self._seeds, courts, rulings, cases, images)
        return view.findings(notes, cure.advice(self.config, self._source, cases, self._workdir))

    def _trials(self, outcomes: list[Outcome]) -> tuple[list[Court], list[list[Ruling]]]:
        """Each seed's court, and its rulings."""
        courts, rulings, seen = [], [], b""
        for seed, material in self._material.items():
            counting.say(f"Trying the suspects of seed {seed}.")
            if material.key != seen:
                seen, appearance = material.key, material.appearance()
            examples = self._answered(material, [run for run in outcomes if run.seed == seed])
            suspects = list(search.suspects(self._source, examples, *appearance, seed))
            courts.append(Court.of(examples, len(suspects)))
            rulings.append(courts[-1].rule(suspects))
        return courts, rulings

    def _answered(self, material: Material, runs: list[Outcome]) -> Examples:
        """A training image is answered by the fold that left it out, and any other by all."""
        examples = dataclasses.replace(material.examples, features=material.features)
        if not runs:
            return examples
        folds = material.folds(self.config.folds)
        chances = np.zeros((len(folds), examples.classes))
        for run in runs:
            share = np.where(folds < 0, 1 / len(runs), folds == run.cell["fold"])[:, None]
            chances += share * special.softmax(model.logits(run.record.last, examples.features), 1)
        doubt = 1 - chances[np.arange(len(chances)), examples.label]
        return dataclasses.replace(examples, answer=chances.argmax(1), doubt=doubt)

    def _named(self, case: claims.Case) -> claims.Case:
        suspect, name = case.suspect, self.config.words.model
        wanted = name and self._source.has_pixels and case.verdict != claims.CLEARED
        if not (wanted and isinstance(suspect, Slice)):
            return case
        counting.say(f"Naming a slice with {name}.")
        phrases = words.vocabulary(self.config.words.add, self._source.class_names)
        scores = words.scorer(name, phrases, self._material[self._seeds[case.seed]].images)
        found = words.describe(suspect, case.court.examples, scores, phrases)
        return dataclasses.replace(case, words=found)

    def _model_note(self) -> str:
        if self._source.predictions is not None:
            return f"The model is the one whose answers are in {self.config.data.prediction}."
        backbone = self.task.backbone
        features = f"the frozen features of {backbone.name}"
        if backbone.is_given:
            features = "your features"
        elif not backbone.is_pretrained:
            features = f"the features of an untrained {backbone.name}"
        return (
            f"The model is a strongly regularised linear layer on {features}, and answers each "
            "image without having trained on it. A stronger model may lean on a shortcut less."
        )


STUDY = Discover
