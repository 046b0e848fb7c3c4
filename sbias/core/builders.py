"""Builders from which a study's report declares its tables and figures.

A query is a dict of cell keys, and optionally of "metric", "split" and "selection". A builder takes
a labelled set of queries for each of its dimensions (lines, columns, panels), and merges one from
each to look up an entry; later ones override earlier ones. What a run lacks is left out.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from sbias.core import views
from sbias.core.accuracy import group_metric
from sbias.core.findings import Curves
from sbias.errors import require
from sbias.reporting import figures
from sbias.reporting.page import Picture
from sbias.reporting.results import Row, select
from sbias.reporting.rows import describe
from sbias.reporting.tables import Table
from sbias.training.jobs import Cell, Outcome, by_cell

Query = Mapping[str, Any]
Labelled = Mapping[str, Query]
Column = Query | Callable[[Query], str]  # a function gets the line's query, and gives the text

SINGLE_PANEL: Labelled = {"": {}}
MISSING = "–"
_DEFAULTS = {"metric": "accuracy", "split": "test", "selection": "last"}
_HasCell = TypeVar("_HasCell", Row, Outcome)


def by(key: str, values: Iterable[Any], label: str = "{}") -> dict[str, Query]:
    """A query for each value of `key`. `values` may map each value to its name in `label`."""
    names = values if isinstance(values, Mapping) else {value: value for value in values}
    return {label.format(name): {key: value} for value, name in names.items()}


def cross(outer: Labelled, inner: Labelled) -> dict[str, Query]:
    """Every pair of queries, labelled "outer, inner"."""
    return {f"{a}, {b}": {**outer[a], **inner[b]} for a in outer for b in inner}


def labelled(
    cells: Iterable[Cell], names: Mapping[str, str] | None = None, omit: Sequence[str] = ()
) -> dict[str, Cell]:
    """Each cell, less the keys in `omit`, under a label such as "evolution, k=100".

    `names` has the display names of some values. Any other value is shown as it is.
    """

    def part(key: str, value: Any) -> str:
        return (names or {}).get(value, value) if isinstance(value, str) else f"{key}={value}"

    kept = ({k: v for k, v in cell.items() if k not in omit} for cell in cells)
    return {", ".join(part(*item) for item in cell.items()): cell for cell in kept}


@dataclasses.dataclass(frozen=True)
class View:
    """A finished run, to be looked up by queries."""

    rows: list[Row]
    outcomes: list[Outcome]
    curves_of: Callable[[Outcome], Curves]
    chance: float

    @property
    def cells(self) -> list[Cell]:
        return [seeds[0].cell for seeds in by_cell(self.outcomes)]

    def distinct(self, key: str) -> list[Any]:
        """The values of `key` among the trained cells."""
        return list(dict.fromkeys(cell[key] for cell in self.cells if key in cell))

    def row(self, *queries: Query) -> Row | None:
        cell, measure = _merge(queries)
        return next(iter(_closest(select(self.rows, **measure), cell)), None)

    def runs(self, *queries: Query) -> list[Outcome]:
        """The seeds of one cell."""
        return _closest(self.outcomes, _merge(queries)[0])

    def text(self, *queries: Query) -> str:
        """The mean and its interval."""
        row = self.row(*queries)
        return row.text() if row else MISSING

    def mean(self, *queries: Query) -> str:
        """The mean with its unit."""
        row = self.row(*queries)
        return row.amount(row.mean) if row else MISSING

    def table(
        self,
        title: str,
        corner: str,
        lines: Labelled,
        columns: Mapping[str, Column],
        caption: str = "",
    ) -> Table:
        body = [
            [label, *(c(line) if callable(c) else self.text(line, c) for c in columns.values())]
            for label, line in lines.items()
        ]
        return Table(title, [corner, *columns], body, caption)

    def intervals(
        self,
        name: str,
        title: str,
        caption: str,
        *,
        panels: Labelled = SINGLE_PANEL,
        lines: Labelled,
        colours: Labelled = SINGLE_PANEL,
        axis: str = "Test accuracy",
        marks: Mapping[str, float] | None = None,
        columns: int = 2,
        main: bool = True,
    ) -> Picture:
        """Means, intervals and seeds. `marks` names vertical lines, by default at chance."""

        def series(*queries: Query) -> dict[str, Row]:
            return {c: row for c, query in colours.items() if (row := self.row(*queries, query))}

        found = {
            heading: {label: series(panel, line) for label, line in lines.items()}
            for heading, panel in panels.items()
        }
        marks = {"chance": self.chance} if marks is None else marks
        caption = f"{caption} Means with 95% intervals, and a dot for each seed.".strip()
        figure = figures.interval_plot(found, axis, marks, columns)
        return Picture(name, title, caption, figure, main)

    def curve(self, *queries: Query) -> figures.Curve | None:
        """Each seed during training."""
        seeds, measure = self.runs(*queries), _merge(queries)[1]
        split, metric = measure["split"], measure["metric"]
        if not seeds or (split, metric) not in self.curves_of(seeds[0]).y:
            return None
        return views.seed_curve(self.curves_of, seeds, split, metric)

    def trend(self, key: str, values: Iterable[float], *queries: Query) -> figures.Curve | None:
        """Each seed's result against a key of the cells, with NaN where a seed has none."""
        found = {x: row for x in values if (row := self.row({key: x}, *queries))}
        seeds = dict.fromkeys(run.seed for run in self.outcomes)
        by_seed = [dict(zip(row.seeds, row.values, strict=True)) for row in found.values()]
        y = [[each.get(seed, np.nan) for each in by_seed] for seed in seeds]
        return figures.Curve(np.array(list(found)), np.array(y)) if found else None

    def curves(
        self,
        name: str,
        title: str,
        caption: str = "",
        *,
        panels: Labelled = SINGLE_PANEL,
        lines: Labelled,
        axes: tuple[str, str] = ("Epoch", "Test accuracy"),
        against: tuple[str, Sequence[float]] | None = None,
        **options: Any,
    ) -> Picture:
        """Over training, or `against` a key's values. `options` go to `views.curves_picture`."""

        def curve(*queries: Query) -> figures.Curve | None:
            return self.trend(*against, *queries) if against else self.curve(*queries)

        found = {
            heading: {label: c for label, line in lines.items() if (c := curve(panel, line))}
            for heading, panel in panels.items()
        }
        options.setdefault("chance", self.chance)
        return views.curves_picture(name, title, found, axes, caption, **options)

    def groups(
        self, panels: Labelled, colours: Labelled, caption: str, main: bool = False
    ) -> Picture:
        """Test accuracy on each group."""
        found, prefix = {}, group_metric("")
        for heading, panel in panels.items():
            rows = {c: row for c, query in colours.items() if (row := self.row(panel, query))}
            cells, first = {c: row.cell for c, row in rows.items()}, next(iter(rows.values()))
            metrics = dict.fromkeys(row.metric for row in select(self.rows, **first.cell))
            names = [metric.removeprefix(prefix) for metric in metrics if metric.startswith(prefix)]
            found[heading] = views.rows_by_group(self.rows, names, first.selection, cells)
        return views.groups_picture(found, names, caption, self.chance, main)

    def averages(self, lines: Labelled, selection: str = "last") -> Table:
        return views.averages_table(self.rows, {k: dict(v) for k, v in lines.items()}, selection)


def summary(finding: str, *details: str) -> str:
    """The finding, in one sentence, is a paragraph of its own: the terminal prints only that."""
    return f"{finding}\n\n{' '.join(filter(None, details))}".strip()


def _merge(queries: Iterable[Query]) -> tuple[Cell, dict[str, str]]:
    """The cell, and the metric, split and selection."""
    cell = {key: value for query in queries for key, value in query.items()}
    return cell, {key: cell.pop(key, default) for key, default in _DEFAULTS.items()}


def _closest(items: Iterable[_HasCell], wanted: Cell) -> list[_HasCell]:
    """The items of the cell that contradicts no wanted key, and lacks and adds the fewest keys.

    A cell may lack a key: ERM has no number of heads, and is the control for every number.
    """

    def distance(item: _HasCell) -> tuple[int, int]:
        return len(wanted.keys() - item.cell.keys()), len(item.cell.keys() - wanted.keys())

    fitting = [i for i in items if all(i.cell.get(k, v) == v for k, v in wanted.items())]
    least = min(map(distance, fitting), default=None)
    found = [item for item in fitting if distance(item) == least]
    require(
        all(item.cell == found[0].cell for item in found),
        f"Several cells fit ({describe(wanted)}) equally well. Name more keys.",
    )
    return found
