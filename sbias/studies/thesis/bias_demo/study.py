"""A CNN trained on biased data fits it perfectly, and is at chance without the bias (§2.3)."""

from ml_collections import ConfigDict

from sbias.core.findings import Findings
from sbias.core.study import GridStudy, check_list
from sbias.core.task import BIAS_ARMS, Request, Task
from sbias.data.catalog import DATASETS
from sbias.studies.thesis.bias_demo import report
from sbias.training.jobs import Cell, Job, Outcome


class BiasDemo(GridStudy):
    title = "Simplicity bias"
    question = "Does a CNN learn the background instead of the object when both predict the label?"

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        check_list("datasets", config.datasets, DATASETS)
        return Request(config.datasets, judges_claims=True)

    def __init__(self, config: ConfigDict, task: Task):
        super().__init__(config, task)
        self._learners = {name: self.task.classifier(name) for name in self.task.sources}
        self._arms = BIAS_ARMS[:1] if task.source().no_control else BIAS_ARMS

    def cells(self) -> list[Cell]:
        return [{"dataset": name, "arm": arm} for name in self.task.sources for arm in self._arms]

    def cost(self, cell: Cell) -> float:
        return self.task.pixels_per_round(cell["dataset"])

    def job(self, cell: Cell, seed: int) -> Job:
        name = cell["dataset"]
        return self.task.job(cell, seed, self._learners[name], biased=cell["arm"] == "biased")

    def findings(self, outcomes: list[Outcome]) -> Findings:
        return report.findings(self.task, self.view(outcomes), self.config.looks)


STUDY = BiasDemo
