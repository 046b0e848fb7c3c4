"""Ranks mitigation methods under the same seeds, tuning budget and selection rule."""

import functools
import sys

import jax
import numpy as np
from ml_collections import ConfigDict

from sbias.core.curves import accuracy_curves, classifier_curves
from sbias.core.findings import Curves, Findings
from sbias.core.predictor import Predictor, chosen_cell
from sbias.core.study import GridStudy, check_list
from sbias.core.task import Request, Task
from sbias.data.source import Source
from sbias.errors import UserError, first_line, require
from sbias.methods.needs import Method
from sbias.methods.registry import METHODS
from sbias.tools.compare import chosen, claims, data_checks, ranking, report
from sbias.tools.compare.entries import entry
from sbias.tools.compare.plan import Arm, Condition
from sbias.tools.compare.tuning import Tuning
from sbias.tools.discover import reuse
from sbias.tools.discover.kept import Suspects
from sbias.tools.discover.reuse import Reuse
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.edited import Edited
from sbias.training import loop
from sbias.training.jobs import Cell, Job, Outcome, cell_name, matching
from sbias.training.learner import Inputs, Metrics
from sbias.training.sweep import Sweep
from sbias.user_code import plugins


class Compare(GridStudy):
    """A run's cell also has the key "trial". Rows have only each seed's best trial."""

    title = "Mitigation methods compared"
    question = (
        "Which method best mitigates the shortcut (spurious correlation), when all get the same "
        "seeds, tuning budget and selection rule?"
    )

    tuning_class = Tuning  # runs/migrate.py replaces it to open the first release's models

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        for field in ("datasets", "correlations", "arms"):
            check_list(field, config[field])
        tuning = cls.tuning_class.of(config)
        from_train = tuning.validation == "from_train"
        require(
            config.data.path or not from_train,
            "tuning.validation=from_train is for your own data. Give it with --config.data.path.",
        )
        return Request(
            config.datasets,
            takes_features=True,
            by_class=tuning.group_free,
            val_from_train=from_train,
        )

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self._tuning = self.tuning_class.of(config)
        methods = [_method(arm) for arm in config.arms]
        check_list("arms", [method.name for method in methods])
        for name in (text.rpartition(":")[0] for text in self._tuning.more):
            check_list("tuning.more", [name], [*METHODS, *(method.name for method in methods)])
        self.methods = {method.name: method for method in methods}
        code = [plugins.source_digest(arm) for arm in config.arms if plugins.is_spec(arm)]
        self.data = self.data.covering(task.backbone.digest, *code)

        self._has_suspects = bool(config.get("suspect", {}).get("workdir"))
        biases = [{"correlation": value} for value in config.correlations]
        self._conditions = [
            Condition(
                task, self._tuning, name, self._edited if self._has_suspects else None, **bias
            )
            for name, source in task.sources.items()
            for bias in (biases if source.planted else [{}])
        ]
        self._arms = [each.arm(method) for each in self._conditions for method in methods]
        reasons = "".join(f"\n  {arm.method.name}: {arm.obstacle}" for arm in self._arms)
        require(self.cells(), f"No method in arms can run on this data. Choose others.{reasons}")
        own = {m.name for arm, m in zip(config.arms, methods, strict=True) if arm not in METHODS}
        for arm in {
            a.method.name: a for a in self._arms if a.trials and a.method.name in own
        }.values():
            _trace(arm, config.seeds[0])

    @property
    def suspects_digest(self) -> str:
        if not self._has_suspects:
            return ""
        return " ".join([self._regions.digest, *(each.suspect.id for each in self._regions.kept)])

    @functools.cached_property
    def _regions(self) -> Suspects:
        """Those of `suspect.workdir` that the method "edits" removes."""
        require(
            self.task.own and not self.task.source().planted,
            "In compare, suspect.workdir is for your own images, without a planted bias. Unset it.",
        )
        earlier = reuse.earlier(self.config, self.task.source())
        regions = [each for each in earlier.kept if each.is_due and each.is_editable]
        require(
            regions,
            f"{self.config.suspect.workdir} found no region that can be edited. Name one in "
            "suspect.accept, or unset suspect.workdir.",
        )
        return earlier._replace(kept=regions)

    def _edited(self, seed: int) -> Source:
        data = SeedData(self.task, seed)
        regions = Reuse(data, data.examples, self._regions.tokens).regions(self._regions.kept)
        edited = Edited(data, regions, self._folder / "edited")
        return edited.source(self.task.dataset("", seed), ["train"])

    def cells(self) -> list[Cell]:
        return [{**arm.cell, "trial": i} for arm in self._arms for i in range(len(arm.trials))]

    def arm(self, cell: Cell) -> Arm:
        return next(arm for arm in self._arms if arm.cell.items() <= cell.items())

    def cost(self, cell: Cell) -> float:
        passes = {"lff": 2, "divdis": 2, "vit_head_selection": 3}.get(cell["arm"], 1)
        return self.arm(cell).condition.steps * passes

    def job(self, cell: Cell, seed: int) -> Job:
        return self.arm(cell).job(cell["trial"], seed)

    def train(self, sweep: Sweep) -> list[Outcome]:
        self._folder = sweep.directory
        for condition, problem in self._problems.items():
            if problem:  # now, since the user may prefer to fix the data first
                print(
                    f"On {condition.title}, no method can be recommended: {problem.reason}",
                    file=sys.stderr,
                )
        return super().train(sweep)

    @functools.cached_property
    def _problems(self) -> dict[Condition, data_checks.DataProblem | None]:
        return {
            condition: data_checks.find(
                condition,
                [arm.method for arm in self._arms if arm.condition is condition and arm.trials],
                self._tuning.chooser,
                self.config.seeds,
            )
            for condition in self._conditions
        }

    def curves(self, outcome: Outcome) -> Curves:
        """Those of the predictor that does best on validation data at each point."""
        best = accuracy_curves(outcome.record, "val").argmax(1)
        y = classifier_curves(outcome, accuracy=lambda c: c[np.arange(len(c)), best]).y
        return Curves(np.arange(len(best)), y)

    def predictor(self, sweep: Sweep, seed: int, wanted: Cell) -> Predictor:
        # The checkpoints say which arms have models: an earlier release had other obstacles.
        cells = [
            arm.cell
            for arm in self._arms
            if (sweep.directory / cell_name({**arm.cell, "trial": 0})).exists()
        ]
        if not any(wanted.items() <= cell.items() for cell in cells):
            cells = [arm.cell for arm in self._arms if arm.trials]
        arm = self.arm(chosen_cell(cells, wanted))
        return chosen.predictor(arm.condition.arm(arm.method, was_trained=True), seed, sweep)

    def findings(self, outcomes: list[Outcome]) -> Findings:
        entries = [entry(arm, matching(outcomes, **arm.cell)) for arm in self._arms]
        rankings, tables = [], []
        for condition in self._conditions:
            among = [each for each in entries if each.arm.condition is condition]
            data = condition.dataset(self.config.seeds[0])
            ranked = ranking.rank(among, self._tuning.rule, data, self._problems[condition])
            rankings.append(ranked)
            tables += [
                report.ranking_table(ranked, among),
                report.hyperparameters_table(ranked, self.task.training.optimizer),
            ]
        steps = [condition.steps for condition in self._conditions]
        rows = [row for each in entries for row in each.rows]
        unsettled = [claims.unsettled(each, each.problem) for each in rankings if each.problem]
        return Findings(
            "\n\n".join(each.summary for each in rankings),
            rows,
            claims.claims(rows, self.methods, unsettled),
            [table for table in (*tables, report.needs_table(entries)) if table.body],
            report.sections(rankings, self.curves, self.task.chance),
            [
                report.rules_note(self._tuning, self.task.training.epochs, steps),
                *report.unlabelled_notes(entries),
            ],
        )


def _method(arm: str) -> Method:
    if not plugins.is_spec(arm):
        check_list("arms", [arm], [*METHODS, "path/to/file.py:NAME"])
        return METHODS[arm]
    method = plugins.load_object(arm)
    require(
        isinstance(method, Method),
        f"{arm} is not a Method. Name an object such as Method('mine', MyLearner), made with "
        "sbias.methods.needs.Method.",
    )
    return method


def _trace(arm: Arm, seed: int) -> None:
    """Traces a user's method, so that its mistakes do not wait for the other arms to train."""
    knobs = list(arm.trials[0])

    def whole_run(inputs: Inputs) -> Metrics:
        carry, metrics = loop.assess(job.learner, inputs, loop.start(job.learner, inputs))
        carry, _ = loop.train_round(job.learner, inputs, carry, metrics)
        return loop.examine(job.learner, inputs, carry.chosen)

    try:
        job = arm.job(0, seed)
        knobs = list(job.knobs)
        jax.eval_shape(whole_run, Inputs(jax.random.key(0), job.pool, job.data, job.knobs))
    except UserError:
        raise
    except Exception as error:  # the user's own code
        raise UserError(
            f"The method {arm.method.name} failed: {type(error).__name__}: {first_line(error)}\n"
            f"Its hyperparameters (knobs) are {', '.join(knobs)}. See docs/own_methods.md."
        ) from error


STUDY = Compare
