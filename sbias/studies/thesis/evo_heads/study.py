"""Evolutionary heads against their controls (§5.1)."""

import dataclasses

import numpy as np
from ml_collections import ConfigDict

from sbias.core import accuracy
from sbias.core.curves import SELECTIONS, accuracy_curves, choose, choose_round, classifier_curves
from sbias.core.findings import Curves, Findings
from sbias.core.predictor import Predictor
from sbias.core.study import GridStudy, check_list
from sbias.core.task import DIGIT_SETS, Request, Task
from sbias.errors import require
from sbias.methods import evolution
from sbias.methods.evolution import (
    HEADS,
    Evolution,
    EvolutionaryHeads,
    EvolvingHeads,
    FrozenTrunk,
    OwnRule,
    Rules,
)
from sbias.reporting.results import Row
from sbias.studies.thesis.evo_heads import own_rules, report
from sbias.studies.thesis.evo_heads.claims import claims
from sbias.training.classifier import Classifier
from sbias.training.jobs import Cell, Job, Outcome
from sbias.user_code import plugins

_RULES = {
    "evolution": Rules(),
    "random_survivors": Rules(random_survivors=True),
    "no_evolution": Rules(replace_heads=False),
    "frozen_trunk": Rules(),
}
_BUILT_IN = (*_RULES, "erm")
_OF_ALL_HEADS = ("mean_head_accuracy", "vote_accuracy", "mean_probability_accuracy")


class EvoHeads(GridStudy):
    title = "Evolutionary heads"
    question = (
        "Ordinary training (ERM) takes a shortcut. Can a network avoid it by selecting and "
        "mutating many output heads on a few unbiased examples?"
    )

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        check_list("arms", config.arms)
        for arm in (arm for arm in config.arms if not plugins.is_spec(arm)):
            check_list("arms", [arm], [*_BUILT_IN, "path/to/file.py:name"])
        check_list("k", config.k)
        check_list("dataset", [config.dataset], DIGIT_SETS)
        heads = config.heads
        require(heads.features >= 1, f"heads.features must be at least 1; got {heads.features}.")
        return Request([config.dataset], judges_claims=True)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self.source, heads = task.source(), config.heads
        classes = len(self.source.class_names)
        require(
            classes == 2,
            f"Evolutionary heads tell two classes apart, and {self.source.title} has "
            f"{classes}. Give data with two classes, or choose another study.",
        )
        erm = self.task.training.settings(learning_rate=config.train.erm_learning_rate)
        self._erm = Classifier(self.task.cnn(), **erm)
        self._learners = {
            (kind, k): kind(
                self.task.cnn(outputs=heads.features, readout_bias=False),
                **self.task.training.settings(),
                k=k,
                head_scale=heads.scale,
                evolution=Evolution(heads.drop_share, heads.noise_variance, heads.temperature),
            )
            for kind in (EvolvingHeads, FrozenTrunk)
            for k in config.k
        }
        rules = {arm: own_rules.load(arm) for arm in config.arms if plugins.is_spec(arm)}
        self._arms = [rules[arm].name if arm in rules else arm for arm in config.arms]
        self._own: dict[str, OwnRule] = {}
        for rule in rules.values():
            require(
                rule.name not in (*_BUILT_IN, *self._own),
                f"{rule.role} has the name of another arm, {rule.name}. Rename the function.",
            )
            for k in config.k:
                own_rules.check(rule, k, heads.features)
            self._own[rule.name] = OwnRule(rule.call)
            self.data = self.data.covering(rule.digest)

    def cells(self) -> list[Cell]:
        arms = self._arms
        cells = [{"arm": arm, "k": k} for k in self.config.k for arm in arms if arm != "erm"]
        return [*cells, {"arm": "erm"}] if "erm" in arms else cells

    def cost(self, cell: Cell) -> float:
        return 0.25 if cell.get("arm") == "frozen_trunk" else 1.0

    def job(self, cell: Cell, seed: int) -> Job:
        arm = cell["arm"]
        if arm == "erm":
            return self.task.job(cell, seed, self._erm)
        learner = self._learners[FrozenTrunk if arm == "frozen_trunk" else EvolvingHeads, cell["k"]]
        if arm in self._own:
            learner = dataclasses.replace(learner, evolution=self._own[arm])
        return self.task.job(cell, seed, learner, _RULES.get(arm, Rules()))

    def model_of(self, run: Outcome, options: dict[str, str]) -> Predictor:
        """The head that validation data chose."""
        found, heads = super().model_of(run, options), run.job.learner
        if not isinstance(heads, EvolvingHeads):
            return found
        head = choose(run.record, options["selection"], HEADS).predictor
        learner = EvolutionaryHeads(heads.model, k=heads.k)
        return dataclasses.replace(found, learner=learner, head=head)

    def curves(self, outcome: Outcome) -> Curves:
        if not isinstance(outcome.job.learner, EvolvingHeads):
            return classifier_curves(outcome)
        chosen = accuracy_curves(outcome.record, "val")[:, HEADS].argmax(1)
        return classifier_curves(
            outcome,
            accuracy=lambda curves: curves[np.arange(len(curves)), chosen],
            mean_head_accuracy=lambda curves: curves[:, HEADS].mean(1),
            vote_accuracy=lambda curves: curves[:, evolution.VOTE],
            mean_probability_accuracy=lambda curves: curves[:, evolution.MEAN_PROBABILITY],
        )

    def findings(self, outcomes: list[Outcome]) -> Findings:
        view, config = self.view(outcomes), self.config
        judged = [] if self.task.own else claims(view.rows, config.arms, config.k, config.looks)
        return report.findings(self.task, view, judged, list(self._own))

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        names, subjects = self.source.group_names, self.source.units
        if not isinstance(seeds[0].job.learner, EvolvingHeads):
            return accuracy.accuracy_rows(seeds, names, subjects=subjects)
        rows = accuracy.accuracy_rows(seeds, names, among=HEADS, subjects=subjects)
        curves = [self.curves(run).y for run in seeds]
        for selection in SELECTIONS:
            for metric in _OF_ALL_HEADS:
                values = [_select(c["val", metric], c["test", metric], selection) for c in curves]
                rows.append(accuracy.share_row(seeds, metric, "test", selection, values, subjects))
            epochs = [choose(run.record, selection, HEADS).round for run in seeds]
            rows.append(accuracy.seed_row(seeds, "epoch", "test", selection, epochs))
        return rows


def _select(val: np.ndarray, test: np.ndarray, selection: str) -> float:
    """A test curve's value at the trained epoch that a selection rule picks."""
    return test[choose_round(test if selection == "oracle" else val, selection)]


STUDY = EvoHeads
