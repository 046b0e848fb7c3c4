"""Tables and pictures of samples, groups and curves that studies and tools share."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sbias.core import accuracy
from sbias.core.findings import Curves
from sbias.data.dataset import Dataset
from sbias.data.source import OWN, Source
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, find, select
from sbias.reporting.tables import Table
from sbias.training.jobs import Cell, Outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHECKPOINTS = {"last": "last epoch", "val": "chosen on validation", "oracle": "chosen on test"}
_MOST_SAMPLED, _MOST_PLOTTED = 6, 16  # groups that a figure has room for


class Words(NamedTuple):
    """What a report calls things. The defaults fit the built-in data sets."""

    own: bool = False
    unbiased: str = "unbiased "  # before "test set" or "validation data", where that is true
    example: str = "digit"
    thing: str = "digit"  # what the label is about
    attribute: str = "background"

    @property
    def test_accuracy(self) -> str:
        return f"{self.unbiased}test accuracy".capitalize()


def words(source: Source | None) -> Words:
    if source is None or source.name != OWN:
        return Words()
    return Words(True, "unbiased " if source.planted else "", "image", "object", "attribute")


def data_text(source: Source) -> str:
    """How the attribute relates to the label."""
    if source.planted:
        return "The attribute predicts the label in biased training data, and not in unbiased data."
    if len(source.attribute_names) == 1:
        return "The data has no attribute, so each class is one group."
    return "The attribute comes with the data, and every split keeps the data's group shares."


def group_samples(
    data: Dataset, pool: np.ndarray, group_names: Sequence[str], split: str, each: int = 4
) -> dict[str, np.ndarray]:
    """The first few images of every group of a split, exactly as the network sees them.

    Of many groups, those that are commonest and rarest in training.
    """
    examples, shown = getattr(data, split), np.arange(len(group_names))
    if len(shown) > _MOST_SAMPLED:
        shown = np.union1d(data.group(data.train), data.group(data.test))
        trained_on = np.bincount(data.group(data.train), minlength=len(group_names))
        ranked, half = shown[np.argsort(-trained_on[shown], kind="stable")], _MOST_SAMPLED // 2
        shown, each = np.union1d(ranked[:half], ranked[-half:]), min(each, 3)
    return {
        group_names[group]: np.asarray(
            data.images(pool, examples.take(np.flatnonzero(data.group(examples) == group)[:each]))
        )
        for group in shown.tolist()
    }


def groups_sampled(group_names: Sequence[str]) -> str:
    """The end of a caption for `group_samples`."""
    if len(group_names) <= _MOST_SAMPLED:
        return ""
    return f" Of {len(group_names):,} groups, only the commonest and the rarest are shown."


def samples_picture(
    samples: Mapping[str, Mapping[str, np.ndarray]], group_names: Sequence[str], caption: str
) -> Picture:
    """A line of the picture for each labelled result of `group_samples`."""
    caption += groups_sampled(group_names)
    return Picture("samples", "Samples of every group", caption, figures.sample_grid(samples))


def data_section(drawn: Sequence[tuple[Source, Dataset]], splits: Sequence[str]) -> Section:
    """Samples of these splits, for each source with its first seed's data."""
    samples = {
        f"{source.title}, {split}": group_samples(data, source.pool, source.group_names, split)
        for source, data in drawn
        for split in splits
    }
    source = drawn[0][0]
    picture = samples_picture(
        samples, source.group_names, "Images of the first seed, as the network sees them."
    )
    return Section("The data", data_text(source), [picture])


def seed_curve(
    curves_of: Callable[[Outcome], Curves],
    seeds: Sequence[Outcome],
    split: str = "test",
    metric: str = "accuracy",
) -> figures.Curve:
    """One named curve for all seeds of a cell. A seed that stopped early keeps its last value."""
    curves = [curves_of(run) for run in seeds]
    x = max((curve.x for curve in curves), key=len)
    padded = [np.pad(c.y[split, metric], (0, len(x) - len(c.x)), "edge") for c in curves]
    return figures.Curve(x, np.stack(padded))


def curves_picture(
    name: str,
    title: str,
    panels: Mapping[str, Mapping[str, figures.Curve]],
    axes: tuple[str, str],
    remark: str = "",
    main: bool = True,
    **options: Any,
) -> Picture:
    """`options` are those of `figures.curve_panels`."""
    caption = f"{remark} Means with 95% intervals over seeds.".strip()
    return Picture(name, title, caption, figures.curve_panels(panels, *axes, **options), main)


def axes_of(picture: Picture) -> list["Axes"]:
    """For a study that changes the scales of a picture."""
    return [] if isinstance(picture.figure, bytes) else picture.figure.axes


def averages_table(rows: Sequence[Row], cells: Mapping[str, Cell], selection: str) -> Table:
    """Every named average of test accuracy, for each labelled cell."""

    def entry(metric: str, cell: Cell) -> str:
        wanted = {"metric": metric, "split": "test", "selection": selection, **cell}
        return find(rows, **wanted).text() if select(rows, **wanted) else "–"

    columns = dict(accuracy.AVERAGES)
    caption = "The flip rate is how often swapping only the attribute changes the prediction."
    if not select(rows, "flip_rate"):  # only a planted attribute can be swapped
        del columns["flip_rate"]
        caption = ""
    title = f"Test accuracy, averaged in several ways ({CHECKPOINTS.get(selection, selection)})"
    body = [[label, *(entry(metric, cell) for metric in columns)] for label, cell in cells.items()]
    return Table(title, ["", *columns.values()], body, caption)


def rows_by_group(
    rows: Sequence[Row], group_names: Sequence[str], selection: str, series: Mapping[str, Cell]
) -> dict[str, dict[str, Row]]:
    """One panel of `figures.interval_plot`: a line per group, and a colour per labelled cell.

    Of many groups, the worst of the first cell; of very many, their mean and their worst.
    """
    metrics = {name: accuracy.group_metric(name) for name in accuracy.named_groups(group_names)}
    if len(metrics) > _MOST_PLOTTED:
        first = next(iter(series.values()))
        means = {n: find(rows, m, "test", selection, **first).mean for n, m in metrics.items()}
        worst = sorted(means, key=lambda name: np.nan_to_num(means[name], nan=np.inf))
        metrics = {name: metrics[name] for name in worst[:_MOST_PLOTTED]}
    averages = ("group_mean_accuracy", "worst_group_accuracy")
    return {
        name: {
            label: find(rows, metric, "test", selection, **cell) for label, cell in series.items()
        }
        for name, metric in (metrics or {accuracy.AVERAGES[m]: m for m in averages}).items()
    }


def groups_picture(
    panels: Mapping[str, Mapping[str, Mapping[str, Row]]],
    group_names: Sequence[str],
    caption: str,
    chance: float | None = None,
    main: bool = False,
) -> Picture:
    """A panel for each titled result of `rows_by_group`."""
    lines = {} if chance is None else {"chance": chance}
    figure = figures.interval_plot(panels, "Test accuracy", lines)
    if len(accuracy.named_groups(group_names)) > _MOST_PLOTTED:
        caption += f" The {_MOST_PLOTTED} worst of {len(group_names):,} groups are shown."
    return Picture("groups", "Test accuracy per group", caption, figure, main)
