"""The figures that studies share. Each returns a matplotlib Figure in the same style."""

from sbias.reporting.curves import Curve, bundle_panels, curve_panels
from sbias.reporting.grids import heatmap, sample_grid
from sbias.reporting.intervals import interval_plot
from sbias.reporting.style import COLOURS, new_figure

__all__ = [
    "COLOURS",
    "Curve",
    "bundle_panels",
    "curve_panels",
    "heatmap",
    "interval_plot",
    "new_figure",
    "sample_grid",
]
