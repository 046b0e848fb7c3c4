import io

import numpy as np
from PIL import Image

from sbias.core.findings import Curves, Findings
from sbias.core.study import GridStudy, Study
from sbias.core.task import DataSummary
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row
from sbias.training.jobs import Job, by_cell
from tests.toy.descent import Descent


class Toy(Study):
    title = question = "Toy"

    @classmethod
    def request(cls, config):
        return None

    def __init__(self, config, task):
        super().__init__(config, task)
        self.data = DataSummary("a formula", {"train": 1}, "toy")

    def cells(self):
        return [{"stage": 0}, {"stage": 1}]

    def job(self, cell, seed, target=1.0):
        rounds, target = self.config.train.epochs, np.float32(target + cell["stage"])
        return Job(cell, seed, Descent(0.3), rounds, None, target, np.float32(0.25))

    def curves(self, outcome):
        w = outcome.record.curves["w"]
        return Curves(np.arange(len(w)), {("train", "w"): w})

    def findings(self, outcomes):
        rows = []
        for runs in by_cell(outcomes):
            seeds, values = zip(*((run.seed, run.record.last["w"]) for run in runs), strict=True)
            rows.append(Row(runs[0].cell, "w", "train", "last", seeds, values))
        Image.new("L", (1, 1)).save(dot := io.BytesIO(), "gif")
        picture = Picture("dot", "Dot", "", dot.getvalue(), main=True)
        return Findings("", rows, [], [], [Section("", "", [picture])])


class STUDY(Toy, GridStudy):
    pass
