"""The one look of all figures, without pyplot or changes to matplotlib's global settings."""

import textwrap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.text import Text

from sbias.reporting.paths import shortened

# Okabe and Ito's palette, which colour-blind readers can tell apart; its pale yellow is darkened.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#999933")
INK = "#222222"
MUTED = "#666666"
WIDTH = 9.0


class _PlainTextFigure(Figure):
    """Applies the text style when drawn, so that it also covers what a study adds later."""

    def draw(self, renderer: Any) -> None:
        for ax in self.axes:
            ax.title.set(fontsize=10, fontweight="bold", color=INK)
            for axis in (ax.xaxis, ax.yaxis):
                # The default labels of logarithmic axes are mathtext.
                if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
                    axis.set_major_formatter("{x:,g}")
                if isinstance(axis.get_minor_formatter(), ticker.LogFormatter):
                    axis.set_minor_formatter(ticker.NullFormatter())
        for text in self.findobj(Text):
            text.set_parse_math(False)
            text.set_usetex(False)
        super().draw(renderer)


def new_figure(
    rows: int = 1, columns: int = 1, width: float = WIDTH, height: float = 3.4
) -> tuple[Figure, np.ndarray]:
    """A figure of `width` by `height` inches in all, and its axes, always (rows, columns)."""
    layout = ConstrainedLayoutEngine(w_pad=0.07, h_pad=0.07)
    figure = _PlainTextFigure(figsize=(width, height), layout=layout, facecolor="white")
    FigureCanvasAgg(figure)
    axes = figure.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.spines[["left", "bottom"]].set_color("#999999")
        ax.tick_params(labelsize=9, color="#999999", labelcolor=INK, length=3)
        ax.grid(color="#e8e8e8", linewidth=0.7)
        ax.set_axisbelow(True)
    return figure, axes


def panel_grid(titles: list[str], columns: int, height: float) -> tuple[Figure, np.ndarray, int]:
    """One titled axes for each title, in rows `height` inches high; and the columns in use."""
    columns = max(1, min(columns, len(titles)))
    rows = max(1, -(-len(titles) // columns))
    width = max(WIDTH, 2.4 * columns)
    figure, grid = new_figure(rows, columns, width, rows * height + 0.6)
    axes = grid.ravel()
    for ax in axes[len(titles) :]:
        ax.remove()
    for ax, title in zip(axes, titles, strict=False):
        # A given height spares matplotlib from measuring the axis again on each draw.
        ax.set_title(wrap(title, int(9 * width / columns)), y=1.0, pad=7)
    return figure, axes[: len(titles)], columns


def label_edges(axes: np.ndarray, columns: int, xlabel: str, ylabel: str) -> None:
    for index, ax in enumerate(axes):
        if index + columns >= len(axes):
            ax.set_xlabel(wrap(xlabel, 100 // columns))
        if index % columns == 0:
            ax.set_ylabel(wrap(ylabel, 30))


def shared_legend(figure: Figure, handles: Mapping[str, Artist]) -> None:
    if not handles:
        return
    labels = [wrap(str(label), 50) for label in handles]
    inches = [0.65 + 0.07 * max(map(len, label.split("\n"))) for label in labels]
    # Columns are as wide as their longest label, so count on the widest ones.
    fitting = max(1, int((np.cumsum(sorted(inches, reverse=True)) < figure.get_figwidth()).sum()))
    lines = -(-len(labels) // fitting)
    figure.legend(
        list(handles.values()),
        labels,
        loc="outside upper center",
        ncols=-(-len(labels) // lines),
        frameon=False,
        fontsize=9,
    )
    figure.set_figheight(figure.get_figheight() + 0.2 * lines)


def percent_axes(axes: Iterable[Axes], name: str) -> None:
    """One scale up to 100% on the "x" or "y" axis, from 40% if nothing drawn lies lower."""
    axes = list(axes)
    lowest = min((getattr(ax.dataLim, f"{name}0") for ax in axes), default=0.0)
    ticks = np.linspace(0.4, 1, 7) if lowest >= 0.4 else np.linspace(0, 1, 5)
    margin = 0.03 * (1 - ticks[0])
    for ax in axes:
        axis = getattr(ax, f"{name}axis")
        axis.set_ticks(ticks)
        axis.set_major_formatter("{x:.0%}")
        ax.set(**{f"{name}lim": (ticks[0] - margin, 1 + margin)})


def wrap(text: str, width: int) -> str:
    """A label as it is drawn. Once it is pixels, the page can no longer take a path out of it."""
    return "\n".join(textwrap.fill(line, width) for line in shortened(str(text)).split("\n"))
