"""Rows side by side: means, intervals and the seeds behind them."""

import itertools
from collections.abc import Mapping

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle

from sbias.reporting import style
from sbias.reporting.figures import INTERVAL
from sbias.reporting.rows import NO_SEED, Row, is_fraction, is_points

_MARKERS = "osD^vP<"
_DASHES = ((0, (4, 3)), (0, (1, 1.5)), (0, (6, 2, 1, 2)), "-")
_Panel = Mapping[str, Mapping[str, Row]]


def interval_plot(
    panels: Mapping[str, _Panel],
    xlabel: str,
    reference: Mapping[str, float] | None = None,
    columns: int = 2,
) -> Figure:
    """Panel title -> category -> series -> row: its mean, 95% interval and each seed's value.

    `reference` names vertical lines.
    """
    categories = [series for panel in panels.values() for series in panel.values()]
    names = list(dict.fromkeys(name for series in categories for name in series))
    line_height = 0.2 + 0.14 * max(map(len, categories), default=1)
    height = 0.55 + line_height * max(map(len, panels.values()), default=1)
    figure, axes, columns = style.panel_grid(list(panels), columns, height)
    handles: dict[str, Artist] = {}
    lines: dict[str, Artist] = {}
    layouts = [list(panel) for panel in panels.values()]
    for index, (ax, panel) in enumerate(zip(axes, panels.values(), strict=True)):
        present = [name for name in names if any(name in series for series in panel.values())]
        for position, series in enumerate(panel.values()):
            if position % 2:
                stripe = Rectangle((0, position - 0.5), 1, 1, color="#f5f5f5", lw=0, zorder=0)
                ax.add_artist(stripe).set_transform(ax.get_yaxis_transform())
            for name, row in series.items():
                offset = 0.8 * ((present.index(name) + 0.5) / len(present) - 0.5)
                handles[name] = _draw_row(ax, row, position + offset, names.index(name))
        for order, (name, value) in enumerate((reference or {}).items()):
            dash = _DASHES[order % len(_DASHES)]
            lines[name] = ax.axvline(value, color=style.MUTED, lw=1, linestyle=dash, zorder=1)
        repeated = index % columns > 0 and layouts[index] == layouts[index - 1]
        _scale(ax, panel, show_categories=not repeated)
    fractions = [all(map(is_fraction, _metrics(panel))) for panel in panels.values()]
    style.percent_axes(itertools.compress(axes, fractions), "x")
    style.label_edges(axes, columns, xlabel, "")
    legend = {name: handles[name] for name in names if len(names) > 1}
    if any(row.seeds != (NO_SEED,) for series in categories for row in series.values()):
        legend["one seed"] = Line2D([], [], color=style.MUTED, marker=".", linestyle="", alpha=0.6)
    style.shared_legend(figure, legend | lines)
    return figure


def _draw_row(ax: Axes, row: Row, y: float, order: int) -> Line2D:
    colour, marker = style.COLOURS[order % len(style.COLOURS)], _MARKERS[order % len(_MARKERS)]
    ax.plot(row.interval, [y, y], color=colour, lw=1.6, solid_capstyle="butt", gid=INTERVAL)
    ax.plot(row.finite, np.full(len(row.finite), y), ".", color=colour, alpha=0.5, mew=0, ms=8)
    if row.diverged or not row.finite:
        note = f"{len(row.diverged)} of {len(row.seeds)} diverged" if row.diverged else "n/a"
        x, side = (0.99, "right") if is_fraction(row.metric) and row.mean < 0.7 else (0.01, "left")
        where = ax.get_yaxis_transform()
        ax.text(x, y, note, transform=where, ha=side, va="center", size=8, color=colour)
    return ax.plot([row.mean], [y], color=colour, marker=marker, ms=6.5, mec="white", mew=0.7)[0]


def _metrics(panel: _Panel) -> set[str]:
    return {row.metric for series in panel.values() for row in series.values()}


def _scale(ax: Axes, panel: _Panel, show_categories: bool) -> None:
    labels = [style.wrap(name, 26) if show_categories else "" for name in panel]
    ax.set_yticks(range(len(panel)), labels)
    ax.set_ylim(max(len(panel), 1) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.grid(False, axis="y")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    if all(map(is_points, _metrics(panel))):
        ax.xaxis.set_major_formatter(lambda value, _: f"{100 * value:z.4g}")
