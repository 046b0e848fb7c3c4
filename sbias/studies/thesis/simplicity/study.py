"""Biased solutions are simpler: they survive more levels of pruning (§4.2.1, Table 4.1)."""

from ml_collections import ConfigDict

from sbias.core.accuracy import last_accuracy, seed_row
from sbias.core.builders import View
from sbias.core.curves import epochs_axis
from sbias.core.findings import Findings
from sbias.core.study import check_list
from sbias.core.task import BIAS_ARMS, Request, Task
from sbias.data.catalog import DATASETS
from sbias.errors import require
from sbias.methods import pruning
from sbias.reporting.results import Row
from sbias.studies.thesis.simplicity.report import SimplicityReport
from sbias.studies.thesis.simplicity.survival import fitted
from sbias.studies.thesis.tickets import Chain, PruningStudy, last_rows
from sbias.training.jobs import Outcome
from sbias.training.stopping import Stop


class Simplicity(PruningStudy):
    title = "Simplicity of a solution"
    question = (
        "Does a network trained on biased data survive more levels of pruning than one trained "
        "on unbiased data?"
    )

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        levels = config.pruning.levels
        check_list("datasets", config.datasets, DATASETS)
        check_list("pruning.scopes", config.pruning.scopes, pruning.SCOPES)
        require(levels >= 1, f"pruning.levels must be at least 1; got {levels}.")
        pruning.check_factor(config.pruning.factor, "pruning.factor")
        for field in ("delta", "photo_delta"):
            pruning.check_delta(config[field], field)
        patience = config.train.patience
        require(patience >= 0, f"train.patience must be 0 (every epoch) or more; got {patience}.")
        require(0 <= config.fitted <= 1, f"fitted must lie in [0, 1], not {config.fitted:g}.")
        return Request(config.datasets, needs_control=True, judges_claims=True)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self.stop = Stop(config.train.patience) if config.train.patience else None
        self._deltas = {
            name: config.photo_delta if name == "cats_and_dogs" else config.delta
            for name in task.sources
        }

    def chains(self) -> dict[Chain, int]:
        how = self.config.pruning
        return {
            Chain(name, arm, scope, how.factor): how.levels
            for name in self.task.sources
            for scope in how.scopes
            for arm in BIAS_ARMS
        }

    def goes_on(self, chain: Chain, level: int, seed: int) -> bool:
        if not self.config.pruning.until_failure:
            return True
        accuracies = []
        for before in range(level):
            accuracies.append(last_accuracy(self.finished(chain, before, seed), "train"))
            if pruning.simplicity(accuracies, self._deltas[chain.dataset]) < before or not fitted(
                accuracies[0], self.config.fitted, self.task.chance
            ):
                return False
        return True

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        if "rewind_step" in seeds[0].cell:
            return []
        epochs = [epochs_axis(run)[-1] for run in seeds]
        rows = last_rows(seeds, self.task.units)
        return [*rows, seed_row(seeds, "epochs", "train", "last", epochs)]

    def findings(self, outcomes: list[Outcome]) -> Findings:
        def build(view: View) -> Findings:
            return SimplicityReport(self, self._deltas, view).findings()

        chains = Simplicity.chains(self)
        grid = [chain.cell(level) for chain, last in chains.items() for level in range(last + 1)]
        return self.report_grid(build, [*grid, *self._rewind_cells()], outcomes)


STUDY = Simplicity
