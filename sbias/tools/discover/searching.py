"""Looks for a shortcut that nobody labelled, and tests whether a model relies on it."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from sbias.advice import choices, flags, some
from sbias.core.findings import Curves, Findings
from sbias.core.predictor import Predictor
from sbias.core.study import GridStudy
from sbias.core.task import Request, Task
from sbias.data.own.fields import NO_ATTRIBUTE
from sbias.data.own.values import title_key
from sbias.defaults import AS_REGIONS
from sbias.errors import UserError, require
from sbias.host import counting
from sbias.reporting.results import Claim
from sbias.tools import gaps
from sbias.tools.discover import (
    attributes,
    baseline,
    claims,
    gallery,
    judging,
    kept,
    model,
    naming,
    next_steps,
    records,
    reference,
    regions,
    report,
    search,
    sentences,
    slices,
    testing,
    tokens,
)
from sbias.tools.discover.judging import Models
from sbias.tools.discover.kept import Kept, Suspects
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.regions import Finder, RegionSuspect
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.suspects import Suspect
from sbias.tools.discover.testing import Edits, Tester
from sbias.training.jobs import Cell, Job, Outcome
from sbias.training.sweep import Sweep

FOR_PHOTOGRAPHS = "microsoft/resnet-50"
_MOST_CLASSES, _FEWEST_PER_CLASS = 200, 6
_MOST_EDITED = 4


class Searching(GridStudy):
    title = "Shortcut search"
    question = (
        "Does this data hold a shortcut (spurious correlation), and does the model rely on it?"
    )
    x_name = "fit"
    extends_by_epochs = False
    _searches = True

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        require(config.probe_l2 > 0, f"probe_l2 must be above 0; got {config.probe_l2}.")
        require(2 <= config.folds <= 20, f"folds must lie between 2 and 20; got {config.folds}.")
        require(
            config.model.frozen,
            "model.frozen is false, but the search needs frozen features. Set model.frozen=true.",
        )
        require(
            config.regions.edits >= 20,
            f"regions.edits must be at least 20; got {config.regions.edits}.",
        )
        testing.check_answers(config)
        gaps.tolerance(config)
        is_shared = config.model.backbone == AS_REGIONS and config.regions.model != tokens.PIXELS
        backbone = tokens.model_name(config.regions.model) if is_shared else FOR_PHOTOGRAPHS
        return Request(
            [config.dataset],
            takes_features=True,
            takes_predictions=True,
            backbone=backbone if config.data.path else "cnn",
        )

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self._source, self._seeds, self._folder = task.source(), sorted(config.seeds), Path()
        columns = (
            ""
            if self._source.columns is None
            else self._source.columns.to_csv(None, lineterminator="\n")
        )
        notes = [note for note in self.data.notes if note != NO_ATTRIBUTE]  # it tries every column
        self.data = dataclasses.replace(self.data, notes=notes)
        self.data = self.data.covering(task.backbone.digest, columns)
        self._found_by = self._choose_tokens()
        if self._source.has_pixels:
            task.backbone.on_images(self._source)  # refuses one that cannot read these images
        if config.model.backbone == AS_REGIONS:
            self.task = task = tokens.in_one_pass(task, self._found_by[1])
        self._seed_data = {seed: SeedData(task, seed) for seed in self._seeds}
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
        self._is_users = bool(task.model) or self._source.predictions is not None
        self._trains = not small and self._source.pool.shape[-1] > 0
        # The user's model needs no training, and it may know the small classes.
        require(
            not small or (enough and self._is_users),
            f"The search needs {_FEWEST_PER_CLASS} training images of each class, each from a "
            f"different subject. These have fewer: {some(list(map(repr, small)), 10)}. Add images, "
            "or leave these classes out with data.keep."
            + choices(self._leaving_out(small) if enough else []),
        )

    def _choose_tokens(self) -> Sequence[str]:
        """The name and digest of the model that regions are found by."""
        self._tokens = tokens.for_task(self.config.regions.model, self.task)
        return self._tokens.name, self._tokens.digest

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
        return [{"fold": fold} for fold in range(self.config.folds if self._trains else 0)]

    def job(self, cell: Cell, seed: int) -> Job:
        data = self._seed_data[seed]
        examples, own = data.examples, data.folds(self.config.folds) == cell["fold"]
        fitted = examples.training & ~own
        fold = model.Fold.of(data.features, examples.label, fitted, own, data.components)
        return Job(
            cell, seed, model.LinearModel(examples.classes, self.config.probe_l2), 1, data=fold
        )

    def train(self, sweep: Sweep) -> list[Outcome]:
        self._folder = sweep.directory
        # The seed that sought the regions stays the first, or added seeds would renumber them.
        self._seeds.sort(key=lambda seed: not any(self._folder.glob(f"regions/seed-{seed}-*")))
        self._seed_data = {seed: self._seed_data[seed] for seed in self._seeds}
        outcomes = super().train(sweep)
        if sweep.team.part.of > 1 and self._source.has_pixels and self._searches:
            self._regions(self._finder())  # now, since one process alone writes the report
        return outcomes

    def predictor(self, sweep: Sweep, seed: int, wanted: Cell) -> Predictor:
        folds = sweep.run([self.job(cell, seed) for cell in self.cells()])
        return reference.predictor(self._seed_data[seed], folds, wanted)

    def curves(self, outcome: Outcome) -> Curves:
        curves = outcome.record.curves
        y = {(split, "class_mean_accuracy"): curves[split] for split in ("train", "val")}
        return Curves(np.arange(len(curves["loss"])), y | {("train", "loss"): curves["loss"]})

    def findings(self, outcomes: list[Outcome]) -> Findings:
        source, data = self._source, list(self._seed_data.values())
        models = judging.models(self.config, data, outcomes, self._folder)
        ranked, edits = self.ranked(models)
        examples, notes = models.judged, [models.judge.note]
        try:
            ranked = list(map(self._named, ranked))
        except UserError as error:  # the search is done, and is useful without names
            notes.append(f"Suspects have pictures but no names. {error}")
        found, rows = self._claims(ranked, models), records.rows(self._seeds, examples, ranked)
        suspects = [records.entry(source, result) for result in ranked]
        sections = gallery.sections(ranked, data, edits)
        findings = Findings(
            self._summary(found, ranked, models),
            rows,
            [claims.as_primary(found[0], suspects), *found[1:]],
            [report.table(source, ranked)],
            [*sections, report.overview(source, ranked, rows)],
            notes,
            suspects=suspects,
            steps=next_steps.steps(self.config, source, ranked, models.judge, self._folder.parent),
            files={
                records.EXAMPLES: records.examples_csv(source, examples[0], ranked),
                records.REGIONS: records.regions_csv(source, ranked),
                kept.FILE: self._kept(ranked).to_bytes(),
            },
        )
        if not models.baseline:
            return findings
        changes = list(baseline.of_suspects(source, ranked, edits, models.baseline, examples[0]))
        return baseline.added(findings, self.task, self._seeds, changes)

    def _summary(self, found: Sequence[Claim], ranked: Sequence[Result], models: Models) -> str:
        if ranked and ranked[0].is_shown:
            return claims.headline(self._source, found, ranked[0], models.judge)
        return found[0].measured

    def _kept(self, ranked: Sequence[Result]) -> Suspects:
        source, data = self._source, list(self._seed_data.values())
        each = [Kept.of(r, data[r.seed].keys, sentences.short_title(source, r)) for r in ranked]
        return Suspects(each, source.class_names, kept.columns_of(source), self._found_by)

    def ranked(self, models: Models) -> tuple[list[Result], Edits]:
        """Every suspect with its verdicts, the most harmful first; and the edits behind them."""
        found = self._regions(self._finder()) if self._source.has_pixels else []
        by_seed = self._other_suspects(models)
        known = {suspect.id for suspect in itertools.chain(found, *by_seed)}
        testing.check_answers(self.config, known)
        answers = self.config.suspect.accept, self.config.suspect.reject
        return Tester(models, *answers, self._edits_all, _MOST_EDITED).ranked(found, by_seed)

    def _finder(self) -> Finder:
        """Regions are sought once, among the first seed's examples."""
        seed = self._seeds[0]
        folder = self._folder / "regions" / f"seed-{seed}-{self._tokens.digest[:12]}"
        return Finder(self._seed_data[seed], self._tokens, folder)

    def _regions(self, finder: Finder) -> list[RegionSuspect]:
        return finder.suspects(regions.by_promise(finder.of_classes()))

    def _other_suspects(self, models: Models) -> list[list[Suspect]]:
        """For each seed."""
        source, by_seed, seen = self._source, [], b""
        seeds = counting.counted(self._seed_data.values(), "Listing suspects", len(self._seeds))
        for index, (data, examples) in enumerate(zip(seeds, models.judged, strict=True)):
            if data.key != seen:
                seen, table = data.key, data.properties
                shared = [*search.columns(source, examples), *search.of_images(table, examples)]
            found: list[Suspect] = [attributes.suspect(each, examples) for each in shared]
            if models.reference and data.features is not None:
                found += slices.slices(models.reference[index], data.features, source.class_names)
            if self._is_users and data.features is not None:
                found += slices.slices(
                    examples, data.features, source.class_names, slices.USERS_ERRORS
                )
            by_seed.append(found)
        return by_seed

    @property
    def _edits_all(self) -> bool:
        """A user's model may know a mark from other data."""
        return self._is_users

    def _claims(self, ranked: Sequence[Result], models: Models) -> list[Claim]:
        source, examples, limits = self._source, models.judged[0], []
        if not source.has_pixels:
            limits.append(
                "The data has no images, so regions and image properties were not tested."
            )
        elif not self._tokens.knows_overlays:
            limits.append(
                "Regions were sought in raw pixels, which show only fixed marks by the edge."
            )
        if source.pool.shape[-1] and examples.classes > slices.PARTNERS + 1:
            limits.append(
                f"Slices were sought between each class and the {slices.PARTNERS} that it is most "
                "confused with."
            )
        obstacle = claims.too_few(examples) if ranked else "there was no suspect to test."
        shown = [r for r in ranked if r.is_shown or (r.may_mislead and not examples.has_training)]
        return [
            claims.shortcut(source, ranked, obstacle, limits),
            claims.reliance(source, shown, models.judge, obstacle),
        ]

    def _named(self, result: Result) -> Result:
        suspect, data = result.suspect, self._seed_data[self._seeds[result.seed]]
        if not (self.config.words.model and self._source.has_pixels and result.is_shown):
            return result
        if isinstance(suspect, RegionSuspect):
            fit = naming.region_fit(suspect, data.picture, self._scorer)
            return dataclasses.replace(result, words=[naming.best_phrases(fit, self._phrases)])
        if isinstance(suspect, slices.Slice):

            def scores(positions: np.ndarray) -> np.ndarray:
                return self._scorer(map(data.picture, positions))

            words = naming.describe(suspect, result.measured.examples, scores, self._phrases)
            return dataclasses.replace(result, words=words)
        return result

    @functools.cached_property
    def _phrases(self) -> list[str]:
        return naming.vocabulary(self.config.words.add, self._source.class_names)

    @functools.cached_property
    def _scorer(self) -> naming.Scorer:
        counting.say(f"Naming suspects with {self.config.words.model}.")
        return naming.scorer(self.config.words.model, self._phrases)
