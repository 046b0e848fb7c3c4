"""Figures of curves over training."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sbias.errors import require
from sbias.reporting import style
from sbias.reporting.figures import INTERVAL
from sbias.reporting.statistics import Curve, mean_band

_DASHES = ("-", "--", ":", "-.")
_CHANCE_LINE: dict[str, Any] = {"color": style.MUTED, "linewidth": 0.9, "linestyle": (0, (4, 3))}
_MAX_LINES = 500


def curve_panels(
    panels: Mapping[str, Mapping[str, Curve]],
    xlabel: str,
    ylabel: str,
    columns: int = 3,
    percent: bool = True,
    chance: float | None = 0.5,
    log_x: bool = False,
    show_seeds: bool = False,
    levels: Collection[str] = (),
) -> Figure:
    """For each panel title and legend label, the mean over seeds with its 95% band.

    With `percent`, panels share one scale and mark `chance`; without, each has its own scale.
    Labels in `levels` are references that do not depend on x, drawn so as to hide no other curve.
    """
    figure, axes, columns = style.panel_grid(list(panels), columns, 2.5 + 0.6 * (len(panels) == 1))
    labels = list(dict.fromkeys(label for curves in panels.values() for label in curves))
    handles: dict[str, Line2D] = {}
    for ax, curves in zip(axes, panels.values(), strict=True):
        for label, curve in curves.items():
            x, y = _arrays(curve)
            cycle, index = divmod(labels.index(label), len(style.COLOURS))
            colour = style.COLOURS[index]
            mean, low, high = mean_band(y)
            if percent:
                low, high = np.clip(low, 0, 1), np.clip(high, 0, 1)
            ax.fill_between(x, low, high, color=colour, alpha=0.16, linewidth=0, gid=INTERVAL)
            if show_seeds:
                _draw_lines(ax, x, y, colour, alpha=0.35)
            handles[label] = _draw_mean(ax, x, mean, colour, _DASHES[cycle % len(_DASHES)])
            if label in levels:
                handles[label].set(marker="", linestyle=":")
        _scale_x(ax, [curve.x for curve in curves.values()], log_x)
    style.label_edges(axes, columns, xlabel, ylabel)
    if percent:
        handles |= _scale_percent(axes, chance)
    style.shared_legend(figure, handles)
    return figure


def bundle_panels(
    panels: Mapping[str, Curve],
    xlabel: str,
    ylabel: str,
    columns: int = 2,
    percent: bool = True,
    chance: float | None = 0.5,
    log_x: bool = False,
    line_label: str = "each head",
) -> Figure:
    """Many thin lines to a panel (at most 500, evenly spread), under the mean of all of them."""
    figure, axes, columns = style.panel_grid(list(panels), columns, 2.4)
    for ax, curve in zip(axes, panels.values(), strict=True):
        x, y = _arrays(curve)
        shown = y[np.linspace(0, len(y) - 1, min(len(y), _MAX_LINES)).round().astype(int)]
        alpha = float(np.clip(2 / np.sqrt(max(len(shown), 1)), 0.08, 0.7))
        _draw_lines(ax, x, shown, style.COLOURS[0], alpha)
        _draw_mean(ax, x, mean_band(y)[0], style.COLOURS[1], "-")
        _scale_x(ax, [x], log_x)
    style.label_edges(axes, columns, xlabel, ylabel)
    handles = {
        line_label: Line2D([], [], color=style.COLOURS[0], linewidth=0.7),
        "mean": Line2D([], [], color=style.COLOURS[1], linewidth=1.8),
    }
    if percent:
        handles |= _scale_percent(axes, chance)
    style.shared_legend(figure, handles)
    return figure


def _arrays(curve: Curve) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.asarray(curve.x, float), np.atleast_2d(np.asarray(curve.y, float))
    require(
        y.shape[1:] == x.shape,
        f"A curve needs x of shape (points,) and y of (lines, points), not {x.shape}, {y.shape}.",
    )
    return x, np.where(np.isfinite(y), y, np.nan)


def _draw_mean(ax: Axes, x: np.ndarray, mean: np.ndarray, colour: str, dash: str) -> Line2D:
    marker = "o" if np.isfinite(mean).sum() <= 12 else ""
    return ax.plot(x, mean, color=colour, linestyle=dash, lw=1.8, marker=marker, markersize=3.5)[0]


def _draw_lines(ax: Axes, x: np.ndarray, y: np.ndarray, colour: str, alpha: float) -> None:
    if len(x) == 1:
        ax.plot(np.repeat(x, len(y)), y[:, 0], ".", color=colour, alpha=alpha)
        return
    segments = list(np.stack(np.broadcast_arrays(x, y), axis=-1))
    ax.add_collection(
        LineCollection(segments, colors=colour, alpha=alpha, linewidths=0.6, zorder=1)
    )


def _scale_x(ax: Axes, xs: list[np.ndarray], log_x: bool) -> None:
    x = np.concatenate([np.zeros(0), *xs])
    if log_x and (x > 0).all() and x.size:
        ax.set_xscale("log")
        if x.max() < 30 * x.min():
            ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_minor_locator(ticker.NullLocator())
    elif log_x and (x > 0).any():
        # Step 0, before any training, has no place on a purely logarithmic axis.
        ax.set_xscale("symlog", linthresh=10 ** np.round(np.log10(x[x > 0].min())), linscale=0.4)
    else:
        whole = bool((x == x.round()).all())
        ax.xaxis.set_major_locator(
            ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1 if whole else 2)
        )
    ax.margins(x=0.02)
    ax.autoscale_view()


def _scale_percent(axes: np.ndarray, chance: float | None) -> dict[str, Line2D]:
    """Returns the legend's entry for the chance line, if there is one."""
    handles = {}
    if chance is not None:
        for ax in axes:
            handles["chance"] = ax.axhline(chance, zorder=1.5, **_CHANCE_LINE)
    style.percent_axes(axes, "y")
    return handles
