"""Whether the architecture decides which signal is learned, and whether a search helps (§6.3)."""

import dataclasses
import math

from ml_collections import ConfigDict

from sbias.core.findings import Curves, Findings
from sbias.core.predictor import Predictor, chosen_cell
from sbias.core.study import Study, check_list
from sbias.core.task import DIGIT_SETS, Request, Task
from sbias.errors import require
from sbias.studies.ours.architecture import report
from sbias.studies.ours.architecture.networks import DEFAULT, NAMED_LEVELS, every_network
from sbias.studies.ours.architecture.trials import ARMS, Protocol, Trials
from sbias.training.classifier import Classifier
from sbias.training.jobs import Cell, Job, Outcome, cell_name
from sbias.training.sweep import Sweep


class ArchitectureStudy(Study):
    title = "Architecture and bias"
    question = (
        "Does the architecture decide whether a network takes a shortcut, and can a search find "
        "networks that resist one?"
    )
    extends_by_epochs = False

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        check_list("datasets", config.datasets, DIGIT_SETS)
        held_out = [config.held_out] if config.held_out else []
        check_list("datasets and held_out", [*config.datasets, *held_out], DIGIT_SETS)
        check_list("alphas", config.alphas)
        for alpha in config.alphas:
            require(0 < alpha <= 1, f"Every alpha in alphas must lie in (0, 1], not {alpha}.")
        require(0 <= config.learned <= 1, f"learned must lie in [0, 1], not {config.learned:g}.")
        for factor, levels in config.space.items():
            check_list(f"space.{factor}", levels, NAMED_LEVELS.get(factor))
            require(
                factor in NAMED_LEVELS or min(levels) >= 1,
                f"Every value in space.{factor} must be at least 1; got {levels}.",
            )
        search, size = config.search, len(every_network(config.space.to_dict()))
        require(
            1 <= search.start <= search.budget <= size,
            f"search.start ({search.start}) must lie between 1 and search.budget "
            f"({search.budget}), which cannot exceed the {size} networks in `space`.",
        )
        require(search.fresh_seeds >= 1, "search.fresh_seeds must be at least 1.")
        patches = config.space.patch if "vit" in config.space.family else ()
        return Request(
            [*config.datasets, *held_out], needs_bias=True, side_multiple=math.lcm(*patches)
        )

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        source = task.source()
        source.require_pixels("This study")
        require(
            source.planted,
            "This study varies the intensity of the bias, and an attribute of your own data has "
            "none. Leave out data.attribute, and plant one with data.plant.",
        )
        space = every_network(config.space.to_dict())
        shape = len(source.class_names), source.pool.shape[1:3]
        settings = task.settings() | {"curve_test_examples": config.train.curve_examples}
        self._protocol = Protocol(
            space,
            {net: Classifier(net.build(*shape), **settings) for net in [DEFAULT, *space]},
            list(task.sources) if task.own else config.datasets,
            sorted(config.alphas),
            config.learned,
            **config.search.to_dict(),
        )

    def cells(self) -> list[Cell]:
        """A place for each network, since the search decides which it is and at which alphas."""
        budget, start = self._protocol.budget, self._protocol.start
        return [
            *({"stage": "sample", "number": number} for number in range(budget)),
            *({"stage": "evolution", "number": number} for number in range(start, budget)),
            *({"stage": "test", "arm": arm} for arm in ARMS),
        ]

    def cost(self, cell: Cell) -> float:
        """In runs."""
        protocol, every = self._protocol, len(self.task.sources)
        steps = math.log2(len(protocol.alphas) + 1)
        biased = {
            "sample": every * steps,
            "evolution": len(protocol.searched) * steps,
            "test": every * protocol.fresh_seeds * (steps + 2),
        }
        return 1 + biased.get(cell.get("stage", ""), 0)

    def train(self, sweep: Sweep) -> list[Outcome]:
        # A network has only a few runs at a time, and each new layout would compile it again.
        devices, width = sweep.devices or 1, sweep.runs_per_device or 1
        sweep = dataclasses.replace(sweep, devices=devices, runs_per_device=width)
        outcomes: list[Outcome] = []
        for seed in self.config.seeds:
            trials = Trials(self.task, self._protocol, sweep.run, seed)
            trials.experiment()
            outcomes += trials.outcomes.values()
        return outcomes

    def curves(self, outcome: Outcome) -> Curves:
        found = super().curves(outcome)
        splits = ("train", "val", outcome.cell["measured_on"])
        return dataclasses.replace(found, y={k: y for k, y in found.y.items() if k[0] in splits})

    def findings(self, outcomes: list[Outcome]) -> Findings:
        finished = {(cell_name(run.cell), run.seed): run for run in outcomes}

        def replay(jobs: list[Job]) -> list[Outcome]:
            return [finished[cell_name(job.cell), job.seed] for job in jobs]

        experiments = {
            seed: Trials(self.task, self._protocol, replay, seed).experiment()
            for seed in self.config.seeds
        }
        task = self.task
        return report.findings(experiments, task.titles, self._protocol.searched, task.chance)

    def predictor(self, sweep: Sweep, seed: int, wanted: Cell) -> Predictor:
        """An arm's network on its first fresh seed: by default the one trained without a bias."""
        trials = Trials(self.task, self._protocol, sweep.run, seed)
        tested, fresh = trials.experiment().tested, trials.fresh_seeds()[0]
        runs = [
            (run, {"arm": arm, "dataset": run.cell["dataset"], "alpha": run.cell["alpha"]})
            for arm, trial in tested.items()
            for run in trials.outcomes.values()
            if run.seed == fresh and run.cell["network"] == trial.network.name
        ]
        choices = [
            cell | {"selection": selection}
            for _, cell in runs
            for selection in self.model_options["selection"]
        ]
        chosen = chosen_cell(choices, {"alpha": 0.0, "selection": "last"} | wanted)
        run = next(run for run, cell in runs if cell.items() <= chosen.items())
        return dataclasses.replace(self.model_of(run, chosen), cell=chosen, seed=seed)


STUDY = ArchitectureStudy
