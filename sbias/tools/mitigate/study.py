"""Trains a model without the shortcuts that were found, and searches again with that model."""

import dataclasses
import functools
import json
from pathlib import Path

from ml_collections import ConfigDict

from sbias.core.curves import classifier_curves
from sbias.core.findings import Curves, Findings
from sbias.core.predictor import Predictor, chosen_cell
from sbias.core.study import Study, check_list
from sbias.core.task import Request, Task
from sbias.data.own.fields import NO_ATTRIBUTE
from sbias.errors import require
from sbias.reporting.results import Results
from sbias.tools import gaps
from sbias.tools.compare.tuning import Tuning
from sbias.tools.discover import kept, reuse, tokens
from sbias.tools.discover.kept import Suspects
from sbias.tools.discover.reuse import Reuse
from sbias.tools.discover.searching import FOR_PHOTOGRAPHS
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.suspects import CLEARED, REGION
from sbias.tools.discover.testing import Tester
from sbias.tools.mitigate import candidates, claims, dataset, measures, removal, report
from sbias.tools.mitigate.heads import Bench, Head
from sbias.tools.mitigate.measures import AFTER, ARMS
from sbias.tools.mitigate.removal import Removal
from sbias.tools.mitigate.report import Round
from sbias.tools.mitigate.search import Search
from sbias.training.jobs import Cell, Outcome
from sbias.training.sweep import Sweep

_CHOSEN = "chosen.json"  # among the checkpoints: each seed's cell for each arm
_VAL, _TEST = 1, 2


class Mitigate(Study):
    """The first seed's model decides the rounds, and is the one that the verdict is about."""

    title = "Shortcut removal"
    question = "Does a model that is trained without the shortcuts still rely on them?"
    extends_by_epochs = False

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        require(config.rounds >= 1, f"rounds must be at least 1; got {config.rounds}.")
        check_list("arms", config.arms, candidates.GROUP_METHODS)
        require(
            config.suspect.workdir or not (config.suspect.accept or config.suspect.reject),
            "suspect.accept and suspect.reject name an earlier run's suspects. Give its workdir.",
        )
        gaps.tolerance(config)
        return Request(
            [config.dataset],
            takes_features=True,
            val_from_train=Tuning.of(config).validation == "from_train",
            backbone=FOR_PHOTOGRAPHS if config.data.path else "cnn",
        )

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self._source, self._tuning, self._whole = (
            task.source(),
            Tuning.of(config),
            SeedData(task, 0),
        )
        if not task.backbone.is_frozen:
            decays = tuple(config.end_to_end_decays)
            self._tuning = dataclasses.replace(self._tuning, weight_decays=decays)
        require(
            self._source.pool.shape[-1],
            "The data has neither images nor features to train on. Add either to its table.",
        )
        task.backbone.to_train(self._source)  # refuses one that cannot read these images
        notes = [note for note in self.data.notes if note != NO_ATTRIBUTE]
        notes = [note.replace("Each seed cuts", "All seeds cut the same") for note in notes]
        self.data = dataclasses.replace(self.data, notes=notes).covering(task.backbone.digest)

    @property
    def suspects_digest(self) -> str:
        if not self.config.suspect.workdir:
            return ""
        self._first_removal(self._earlier)  # refuses, before any work, to remove nothing
        answers = self.config.suspect.accept, self.config.suspect.reject
        return f"{self._earlier.digest} +{','.join(answers[0])} -{','.join(answers[1])}"

    @functools.cached_property
    def _earlier(self) -> Suspects:
        if self.config.suspect.workdir:
            return reuse.earlier(self.config, self._source)
        return Suspects([], self._source.class_names, kept.columns_of(self._source))

    @functools.cached_property
    def _tokens(self) -> tokens.Tokens:
        """The earlier run's, if it has regions: all in one file must be found by one model."""
        if any(each.suspect.kind == REGION for each in self._earlier.kept):
            return tokens.as_before(*self._earlier.tokens)
        return tokens.for_task(self.config.regions.model, self.task)

    @functools.cached_property
    def _on_all(self) -> Reuse:
        return Reuse(self._whole, self._whole.examples, (self._tokens.name, self._tokens.digest))

    def _first_removal(self, suspects: Suspects) -> list[str]:
        on_all = self._on_all
        chosen = removal.further(suspects.kept, {}, on_all)
        left = [each for each in suspects.kept if each.verdict != CLEARED][:5]
        reasons = "".join(f"\n  {each.title}. {removal.obstacle(each, on_all)}" for each in left)
        require(
            chosen,
            f"There is no shortcut that can be removed.{reasons}\nIf a suspect in the search's "
            "report is foreign to the subject, name its id in --config.suspect.accept.",
        )
        return chosen

    def cells(self) -> list[Cell]:
        """Those of ERM and of one round. How many rounds follow is not known beforehand."""
        return [{"arm": arm, "trial": i} for arm in ARMS for i in range(self._tuning.trials)]

    def train(self, sweep: Sweep) -> list[Outcome]:
        self._folder, seen = sweep.directory, SeedData(self.task, 0, (0, _VAL))
        known = self._earlier._replace(tokens=(self._tokens.name, self._tokens.digest))
        search = Search(seen, self._whole, self._tokens, self._folder / "regions" / "seed-0")
        self._rounds = [self._round(sweep, known, [])]
        bench = self._bench(seen, _VAL)

        def searched() -> Suspects:
            return search.again(known, bench.models(self.head(-1, self.config.seeds[0])))

        known = known if self.config.suspect.workdir else searched()
        self.removed = dict.fromkeys(self._first_removal(known), 1)
        for number in range(1, self.config.rounds + 1):
            self._rounds.append(self._round(sweep, known, list(self.removed)))
            known = searched()
            self._left = removal.further(known.kept, self.removed, self._on_all)
            if not self._left or number == self.config.rounds:
                break
            self.removed |= dict.fromkeys(self._left, number + 1)
        self._known = known
        return [run for each in self._rounds for run in each.runs]

    def _round(self, sweep: Sweep, known: Suspects, removed: list[str]) -> Round:
        without = Removal.of(self._on_all, known, removed, sweep.directory / "edited")
        jobs = candidates.jobs(without, self._tuning, self.config.arms, self.config.seeds)
        return Round(without, sweep.run(jobs))

    def head(self, number: int, seed: int) -> Head:
        """The chosen model of a round, after `train`. Round 0 is ERM."""
        return Head(candidates.of_run(self.task, self._rounds[number].chosen(seed), {}))

    def _bench(self, data: SeedData, split: int) -> Bench:
        pool, folder = self._rounds[0].removal.edited.pool, self._folder / f"edited-{split}"
        return Bench(
            data, split, pool, folder, self.config.regions.edits, gaps.tolerance(self.config)
        )

    def curves(self, outcome: Outcome) -> Curves:
        """No run has seen the test split."""
        curves = classifier_curves(outcome)
        return Curves(curves.x, {key: y for key, y in curves.y.items() if key[0] != "test"})

    def findings(self, outcomes: list[Outcome]) -> Findings:
        seeds, last, known = self.config.seeds, self._rounds[-1], self._known
        bench = self._bench(self._whole, _TEST)
        heads = {seed: [self.head(0, seed), self.head(-1, seed)] for seed in seeds}
        measured = {seed: measures.measure(last.removal, bench, heads[seed]) for seed in seeds}
        models, on_all = bench.models(heads[seeds[0]][1]), self._on_all
        still_open = [each for each in known.kept if each.verdict != CLEARED]
        others = [on_all(each) for each in still_open if each.suspect.kind != REGION]
        ranked, _ = Tester(models).ranked(on_all.regions(still_open), [others])
        words = {each.suspect.id: each.words for each in still_open}
        ranked = [dataclasses.replace(each, words=words[each.suspect.id]) for each in ranked]
        page = report.Report(self.config, self._rounds, self.removed, self._left, known, ranked)
        findings = page.findings(measured, claims.reliance(self._source, ranked, models.judge))
        both = dict(zip(ARMS, (self._rounds[0], last), strict=True))
        chosen = {
            seed: {arm: each.chosen(seed).cell for arm, each in both.items()} for seed in seeds
        }
        files: dict[str, str | bytes] = {
            kept.FILE: known.to_bytes(),
            f"{self._folder.name}/{_CHOSEN}": json.dumps(chosen),
        }
        return dataclasses.replace(findings, files=files)

    def predictor(self, sweep: Sweep, seed: int, wanted: Cell) -> Predictor:
        """The mitigated model, or in the arm "erm" the one before."""
        file = sweep.directory / _CHOSEN
        chosen = json.loads(file.read_bytes()) if file.is_file() else {}
        require(str(seed) in chosen, f"Seed {seed} is unfinished. Repeat the run's command.")
        cell = chosen_cell([{"arm": arm} for arm in ARMS], {"arm": AFTER} | wanted)
        return candidates.predictor(self.task, sweep, chosen[str(seed)][cell["arm"]], seed, cell)

    def write_dataset(self, workdir: Path, folder: Path) -> Path:
        """The data of the last round of the finished run in `workdir`."""
        removed = [each["id"] for each in Results.read(workdir).suspects or () if each["removed"]]
        known = kept.read(workdir)
        on_all = Reuse(self._whole, self._whole.examples, known.tokens)
        return dataset.write(Removal.of(on_all, known, removed, workdir), folder)


STUDY = Mitigate
