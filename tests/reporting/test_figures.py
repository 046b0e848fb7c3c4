import numpy as np
import pytest

from sbias.errors import UserError
from sbias.reporting import figures
from sbias.reporting.figures import Curve
from sbias.reporting.results import Row, difference

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")

# Drawing this as mathtext raises an error.
ODD = r"_cost $\nope^$"
X = np.arange(3)


def drawn(figure):
    figure.canvas.draw()
    return figure


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_curves_show_the_mean_of_finite_seeds_in_one_colour_per_label():
    curve = Curve(X, np.array([[0.2, 0.4, np.inf], [0.4, np.nan, np.nan]]))
    panels = {ODD: {"a": curve, ODD: curve}, "second": {ODD: curve}}
    figure = drawn(figures.curve_panels(panels, ODD, ODD, log_x=True, show_seeds=True))
    first, second = figure.axes
    np.testing.assert_allclose(first.lines[0].get_ydata(), [0.3, 0.4, np.nan])
    assert first.lines[0].get_color() != first.lines[1].get_color() == second.lines[0].get_color()
    assert texts(figure.legends[0].get_texts()) == ["a", ODD, "chance"]
    assert first.get_xlim()[0] <= 0


@pytest.mark.parametrize("level", [0.1, 0.45, 0.9])
def test_the_shared_percent_scale_hides_nothing(level):
    lines = Curve(X, np.array([[level] * 3, [1.0] * 3]))
    figure = figures.bundle_panels({"a": Curve(X, np.ones((2, 3))), "b": lines}, "x", "y")
    assert figure.axes[0].get_ylim() == figure.axes[1].get_ylim()
    assert figure.axes[0].get_ylim()[0] < min(level, 0.5)


@pytest.mark.parametrize("y", [np.full((2, 3), np.nan), np.ones((1, 1)), np.ones((0, 3))])
def test_curves_without_an_interval_still_draw(y):
    curve = Curve(np.arange(y.shape[1]), y)
    figure = figures.curve_panels({"a": {"b": curve}}, "x", "y", percent=False, show_seeds=True)
    assert np.isfinite(drawn(figure).axes[0].get_ylim()).all()


def test_a_bundle_thins_its_lines_but_averages_all():
    y = np.random.default_rng(0).random((700, 3))
    (ax,) = drawn(figures.bundle_panels({ODD: Curve(X, y)}, "x", "y")).axes
    assert len(ax.collections[0].get_segments()) == 500
    np.testing.assert_allclose(ax.lines[0].get_ydata(), y.mean(axis=0))


def test_interval_plot_draws_the_whole_interval_each_seed_and_divergence():
    row = Row(
        {}, "accuracy", "test", "last", (0, 1, 2), (0.7, 0.72, np.nan), None, (2,), [(0.2, 0.1)] * 3
    )
    panels = {"a": {ODD: {"last": row}}, "b": {"gap": {"last": difference(row, row)}}}
    figure = drawn(figures.interval_plot(panels, "x", {ODD: 0.5}))
    ax, gaps = figure.axes
    marks = {tuple(line.get_xdata()) for line in ax.lines}
    assert marks == {row.interval, (0.7, 0.72), (row.mean,), (0.5, 0.5)}
    assert texts(ax.texts) == ["1 of 3 diverged"]
    assert ODD in texts(figure.legends[0].get_texts())
    assert gaps.get_xlim()[0] < 0
    assert float(gaps.xaxis.get_major_formatter()(0.25)) == 25


def test_sample_grid_marks_empty_groups():
    groups = {"full": np.full((2, 4, 4, 3), 0.25), ODD: np.zeros((0, 4, 4, 3))}
    (ax,) = drawn(figures.sample_grid({"train": groups})).axes
    assert [image.get_array().mean() for image in ax.images] == [0.25, 0.25]
    assert texts(ax.texts) == ["train", "full", ODD, "none"]


def test_sample_grid_keeps_an_images_proportions():
    (ax,) = drawn(figures.sample_grid({"train": {"tall": np.zeros((1, 8, 4, 3))}})).axes
    left, right, bottom, top = ax.images[0].get_extent()
    assert (bottom - top) / (right - left) == pytest.approx(2)


@pytest.mark.parametrize("fmt", [".0%", "{:.0%}"])
def test_heatmap_writes_each_value_in_its_cell(fmt):
    matrix = np.array([[0.1, np.nan], [-0.5, 1]])
    (ax,) = drawn(figures.heatmap({"a": matrix}, ["r", ODD], ["c", ODD], fmt)).axes
    written = {text.get_position(): text.get_text() for text in ax.texts}
    assert written == {(0, 0): "10%", (1, 0): "n/a", (0, 1): "-50%", (1, 1): "100%"}
    assert ax.images[0].get_clim() == (-1, 1)


def test_own_plots_get_plain_text_also_on_logarithmic_axes():
    figure, axes = figures.new_figure(1, 1, 4, 3)
    axes[0, 0].loglog([1, 1000], [1, 1000], label="a" + ODD)
    axes[0, 0].legend()
    assert "100" in texts(drawn(figure).axes[0].get_xticklabels())


def test_wrong_shapes_are_named():
    with pytest.raises(UserError, match=r"\(3, 2\)"):
        figures.bundle_panels({"a": Curve(X, np.ones((3, 2)))}, "x", "y")
    with pytest.raises(UserError, match=r"\(1, 2\)"):
        figures.heatmap({"a": np.ones((2, 1))}, ["r"], ["c", "d"])
