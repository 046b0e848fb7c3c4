"""The figures that studies share. Each returns a matplotlib Figure in the same style.

Their modules are imported on first use, because matplotlib would delay the start of training.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sbias.reporting.statistics import Curve as Curve

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Figure

    from sbias.reporting.curves import bundle_panels as bundle_panels
    from sbias.reporting.curves import curve_panels as curve_panels
    from sbias.reporting.grids import heatmap as heatmap
    from sbias.reporting.grids import sample_grid as sample_grid
    from sbias.reporting.intervals import interval_plot as interval_plot
    from sbias.reporting.style import new_figure as new_figure

MATRIX = "matrix"  # the id of an image in a figure that shows numbers, and no example
INTERVAL = "interval"  # the id of a bar or band, which a smoke run hides
_MODULES = {
    "bundle_panels": "curves",
    "curve_panels": "curves",
    "heatmap": "grids",
    "sample_grid": "grids",
    "interval_plot": "intervals",
    "new_figure": "style",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"sbias.reporting.{_MODULES[name]}"), name)
