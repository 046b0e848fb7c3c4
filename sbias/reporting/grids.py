"""Figures made of cells: sample images and annotated matrices."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from sbias.errors import require
from sbias.reporting import style
from sbias.reporting.figures import MATRIX


def sample_grid(
    rows: Mapping[str, Mapping[str, np.ndarray]], under: Mapping[str, str] | None = None
) -> Figure:
    """Row label -> group name -> images (n, height, width, 3) in [0, 1]; n may be 0.

    `under` gives some groups a line of text below their images.
    """
    columns = max([1, *map(len, rows.values())])
    slots = max([1, *(len(images) for groups in rows.values() for images in groups.values())])
    # All in one axes, measured in inches: an axes for each image would take seconds to lay out.
    margin, gap, label_height = 1.4, 0.15, 0.36
    group_width = (style.WIDTH - margin) / columns
    tile = min((group_width - gap) / slots, 1.1)
    row_height = max(tile, 0.4) + label_height + (0.12 if under else 0)
    height = max(len(rows), 1) * row_height + 0.1
    figure, axes = style.new_figure(1, 1, style.WIDTH, height)
    figure.set_layout_engine("none")
    ax = axes[0, 0]
    ax.set_position((0, 0, 1, 1))
    ax.set_axis_off()
    for line, (label, groups) in enumerate(rows.items()):
        top = line * row_height + label_height
        middle = top + tile / 2
        label = style.wrap(label, 15)
        ax.text(margin - gap, middle, label, ha="right", va="center", size=9, weight="bold")
        for column, (name, images) in enumerate(groups.items()):
            left = margin + column * group_width
            ax.text(left, top - 0.04, style.wrap(name, int(15 * group_width)), va="bottom", size=8)
            if under and name in under:
                ax.text(left, top + tile, under[name], va="top", size=7.5, color=style.MUTED)
            if len(images) == 0:
                ax.text(left, middle, "none", va="center", color=style.MUTED, style="italic")
            for slot, image in enumerate(np.clip(np.asarray(images, np.float32), 0, 1)):
                start = left + slot * tile
                tall, wide = 0.95 * tile * np.array(image.shape[:2]) / max(image.shape[:2])
                extent = (start, start + wide, top + tall, top)
                ax.imshow(image, extent=extent, aspect="auto", cmap="gray", vmin=0, vmax=1)
    ax.set(xlim=(0, style.WIDTH), ylim=(height, 0))
    return figure


def heatmap(
    panels: Mapping[str, np.ndarray],
    row_labels: Sequence[str],
    column_labels: Sequence[str],
    fmt: str = ".2f",
    vmin: float | None = None,
    vmax: float | None = None,
    columns: int = 3,
    xlabel: str = "",
    ylabel: str = "",
) -> Figure:
    """Matrices on one colour scale, each value written in `fmt` (".0%" or "{:.0%}").

    A scale that spans zero is centred on it.
    """
    shape = (len(row_labels), len(column_labels))
    matrices = [np.ma.masked_invalid(np.asarray(matrix, float)) for matrix in panels.values()]
    require(
        all(matrix.shape == shape for matrix in matrices),
        f"Each matrix needs the shape of its labels, {shape}.",
    )
    values = np.concatenate([np.zeros(0), *(matrix.compressed() for matrix in matrices)])
    low = min(values, default=0.0) if vmin is None else vmin
    high = max(values, default=1.0) if vmax is None else vmax
    colours = "Blues"
    if low < 0 < high:
        colours, low, high = "RdBu", -max(-low, high), max(-low, high)
    template = fmt if "{" in fmt else f"{{:{fmt}}}"
    figure, axes, columns = style.panel_grid(list(panels), columns, 0.7 + 0.36 * shape[0])
    cell_width = (figure.get_figwidth() / columns - 0.7) / max(shape[1], 1)
    crowded = 0.075 * max((len(str(label)) for label in column_labels), default=0) > cell_width
    for ax, matrix in zip(axes, matrices, strict=True):
        image = ax.imshow(matrix, cmap=colours, vmin=low, vmax=high, aspect="auto")
        image.set_gid(MATRIX)
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        ax.set_xticks(range(shape[1]), column_labels, **slant)
        ax.set_yticks(range(shape[0]), row_labels)
        ax.grid(False)
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
        dark = image.to_rgba(matrix)[..., :3] @ [0.299, 0.587, 0.114] < 0.5
        size = min(9.0, 22 * cell_width)
        for (row, column), value in np.ndenumerate(matrix.filled(np.nan)):
            text = "n/a" if np.isnan(value) else template.format(value)
            ink = "white" if dark[row, column] and not np.isnan(value) else style.INK
            ax.text(column, row, text, ha="center", va="center", size=size, c=ink, in_layout=False)
    style.label_edges(axes, columns, xlabel, ylabel)
    return figure
