"""The search for a setting in which the dot is a shortcut, one factor at a time."""

from ml_collections import ConfigDict

from sbias.core.accuracy import seed_row
from sbias.core.findings import Findings
from sbias.core.study import check_list
from sbias.core.task import Task
from sbias.reporting.page import Section
from sbias.studies.poster.cartpole_search import report
from sbias.studies.poster.cartpole_search.claims import RULE, cell_of, choice
from sbias.studies.poster.episodes import CartPoleStudy, Setting
from sbias.training.jobs import Cell, Outcome, by_cell


class CartPoleSearch(CartPoleStudy):
    title = "CartPole: where the shortcut appears"
    question = "Which settings make an agent rely on the dot, while one without its help learns?"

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

    def findings(self, outcomes: list[Outcome]) -> Findings:
        rows = []
        for seeds in by_cell(outcomes):
            means = [self.curves(run).y["val", "random_dot_return"][1:].mean() for run in seeds]
            rows += [*self.rows(seeds), seed_row(seeds, "curve_return", "val", "last", means)]
        summary = choice(rows, self._settings, self._weights)
        sections = [
            Section("Every setting", RULE, [report.picture(self.curves, outcomes, self._settings)])
        ]
        notes = [summary, "A search judges no claim: cartpole does, on other seeds."]
        tables = report.tables(rows, self._settings, self._weights)
        return Findings(summary, rows, [], tables, sections, notes)


STUDY = CartPoleSearch
