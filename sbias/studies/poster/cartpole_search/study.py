"""The search for a setting in which the dot is a shortcut, one factor at a time."""

import functools

from ml_collections import ConfigDict

from sbias.core.accuracy import seed_row
from sbias.core.findings import Findings
from sbias.core.study import check_list
from sbias.core.task import Task
from sbias.reporting.results import Row
from sbias.studies.poster.cartpole_search import report
from sbias.studies.poster.cartpole_search.claims import cell_of
from sbias.studies.poster.episodes import CartPoleStudy, Setting
from sbias.training.jobs import Cell, Outcome


class CartPoleSearch(CartPoleStudy):
    title = "CartPole: where the shortcut appears"
    question = (
        "In which settings does a biased agent rely on the dot, while an unbiased one learns?"
    )

    def __init__(self, config: ConfigDict, task: Task):
        centre = Setting.of(config)
        self._settings, self._weights = {"centre": centre}, {"λ = 0": centre}
        for name in Setting._fields:
            check_list(f"vary.{name}", config.vary[name])
            for value in config.vary[name]:
                setting = centre._replace(**{name: value})
                if setting.diversity_weight:
                    self._weights[f"λ = {value:g}"] = setting
                elif setting != centre:
                    self._settings[f"{name} = {value:g}"] = setting
        super().__init__(config, task)

    def cells(self) -> list[Cell]:
        arms = ("unbiased", "biased")
        cells = [cell_of(arm, setting) for setting in self._settings.values() for arm in arms]
        return cells + [cell_of("biased", s) for s in self._weights.values() if s.diversity_weight]

    def setting(self, cell: Cell) -> Setting:
        return Setting(*(cell[name] for name in Setting._fields))

    def cell_rows(self, seeds: list[Outcome]) -> list[Row]:
        means = [self.curves(run).y["val", "random_dot_return"][1:].mean() for run in seeds]
        return [*super().cell_rows(seeds), seed_row(seeds, "curve_return", "val", "last", means)]

    def findings(self, outcomes: list[Outcome]) -> Findings:
        build = functools.partial(report.findings, settings=self._settings, weights=self._weights)
        return self.report_grid(build, CartPoleSearch.cells(self), outcomes)


STUDY = CartPoleSearch
