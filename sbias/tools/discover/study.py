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
from sbias.methods.shared.refit import logits_of
from sbias.tools import wording
from sbias.tools.discover import model, naming, next_steps, ranking, report, search
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.rules import CLEARED, SeedResult, ShortcutTest
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.slices import Slice
from sbias.training.jobs import Cell, Job, Outcome
from sbias.training.sweep import Sweep

_FOR_PHOTOGRAPHS = "microsoft/resnet-50"
_MOST_CLASSES, _FEWEST_PER_CLASS = 200, 6


class Discover(GridStudy):
    title = "Shortcut search"
    question = "Does this data hold a shortcut (spurious correlation), and what does it cost?"
    x_name = "fit"
    extends_by_epochs = False

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        require(config.probe_l2 > 0, f"probe_l2 must be above 0; got {config.probe_l2}.")
        require(2 <= config.folds <= 20, f"folds must lie between 2 and 20; got {config.folds}.")
        require(
            config.model.frozen,
            "model.frozen is false, but the search needs frozen features. Set model.frozen=true.",
        )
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
        self._seed_data = {seed: SeedData(task, seed) for seed in self._seeds}
        if self._source.has_pixels:
            task.backbone.on_images(self._source)  # refuses one that cannot read these images
        names = self._source.class_names
        require(
            len(names) <= _MOST_CLASSES,
            f"The search takes at most {_MOST_CLASSES} classes, and the data has {len(names):,}. "
            "Merge some, or choose some with data.keep.",
        )
        first = self._seed_data[self._seeds[0]].examples
        sizes = [first.units(first.training & (first.label == c)) for c in range(len(names))]
        small = [name for name, n in zip(names, sizes, strict=True) if n < _FEWEST_PER_CLASS]
        enough = len(names) - len(small) > 1
        # Given predictions need no training, and they may name the small classes.
        require(
            not small or (enough and self._source.predictions is not None),
            f"The search needs {_FEWEST_PER_CLASS} training images of each class, each from a "
            f"different subject. These have fewer: {some(list(map(repr, small)), 10)}. Add images, "
            "or leave these classes out with data.keep."
            + choices(self._leaving_out(small) if enough else []),
        )

    def _leaving_out(self, classes: list[str]) -> list[tuple[str, str]]:
        """The flag that leaves these classes out, if their names are the label column's cells."""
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
        data = self._seed_data[seed]
        examples, own = data.examples, data.folds(self.config.folds) == cell["fold"]
        fold = model.Fold.of(data.features, examples.label, examples.training & ~own, own)
        return Job(
            cell, seed, model.LinearModel(examples.classes, self.config.probe_l2), 1, data=fold
        )

    def train(self, sweep: Sweep) -> list[Outcome]:
        self._workdir = sweep.directory.parent
        return super().train(sweep)

    def curves(self, outcome: Outcome) -> Curves:
        curves = outcome.record.curves
        y = {(split, "class_mean_accuracy"): curves[split] for split in ("train", "val")}
        return Curves(np.arange(len(curves["loss"])), y | {("train", "loss"): curves["loss"]})

    def ranked(self, outcomes: list[Outcome]) -> list[ranking.Result]:
        """Every suspect with its verdict, the most harmful first."""
        return ranking.rank(*self._test_suspects(outcomes))

    def findings(self, outcomes: list[Outcome]) -> Findings:
        tests, by_seed = self._test_suspects(outcomes)
        ranked, notes = ranking.rank(tests, by_seed), []
        try:
            ranked = list(map(self._named, ranked))
        except UserError as error:  # the search is done, and is useful without names
            notes.append(f"Slices have pictures but no names. {error}")
        images = [data.images for data in self._seed_data.values()]
        view = report.Report(self._source, self._seeds, tests, by_seed, images, ranked)
        steps = next_steps.steps(self.config, self._source, ranked, self._workdir)
        return view.findings(self._model_note(), notes, steps)

    def _test_suspects(
        self, outcomes: list[Outcome]
    ) -> tuple[list[ShortcutTest], list[list[SeedResult]]]:
        """Each seed's test, and its results."""
        tests, by_seed, seen = [], [], b""
        for seed, data in self._seed_data.items():
            counting.say(f"Testing the suspects of seed {seed}.")
            if data.key != seen:
                seen, appearance = data.key, data.appearance()
            examples = self._with_predictions(data, [run for run in outcomes if run.seed == seed])
            suspects = list(search.suspects(self._source, examples, *appearance, seed))
            tests.append(ShortcutTest.of(examples, len(suspects)))
            by_seed.append(tests[-1].run(suspects))
        return tests, by_seed

    def _with_predictions(self, data: SeedData, runs: list[Outcome]) -> Examples:
        """A training image is predicted by the fold that left it out, and any other by all."""
        examples = dataclasses.replace(data.examples, features=data.features)
        if not runs:
            return examples
        folds = data.folds(self.config.folds)
        chances = np.zeros((len(folds), examples.classes))
        for run in runs:
            share = np.where(folds < 0, 1 / len(runs), folds == run.cell["fold"])[:, None]
            chances += share * special.softmax(logits_of(run.record.last, examples.features), 1)
        p_error = 1 - chances[np.arange(len(chances)), examples.label]
        return dataclasses.replace(examples, prediction=chances.argmax(1), p_error=p_error)

    def _named(self, result: ranking.Result) -> ranking.Result:
        suspect, name = result.suspect, self.config.words.model
        wanted = name and self._source.has_pixels and result.verdict != CLEARED
        if not (wanted and isinstance(suspect, Slice)):
            return result
        counting.say(f"Naming a slice with {name}.")
        phrases = naming.vocabulary(self.config.words.add, self._source.class_names)
        scores = naming.scorer(name, phrases, self._seed_data[self._seeds[result.seed]].images)
        found = naming.describe(suspect, result.test.examples, scores, phrases)
        return dataclasses.replace(result, words=found)

    def _model_note(self) -> str:
        if self._source.predictions is not None:
            return wording.predictions_note(self.config.data.prediction)
        backbone = self.task.backbone
        features = f"the frozen features of {backbone.name}"
        if backbone.is_given:
            features = "your features"
        elif not backbone.is_pretrained:
            features = f"the features of an untrained {backbone.name}"
        return (
            f"The model is a strongly regularised linear layer on {features}. It is weak on "
            "purpose, so a stronger model may lose less. It never predicts an image that it "
            "trained on."
        )


STUDY = Discover
