"""The words, tables and figures of the study of a few unbiased labels."""

from collections.abc import Mapping, Sequence
from typing import cast

import jax.numpy as jnp
import numpy as np

from sbias.core import views
from sbias.data.source import Source
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, find, select
from sbias.reporting.tables import Table
from sbias.studies.ours.few_labels.claims import NAMES, metric_of
from sbias.studies.ours.few_labels.learner import FewLabels
from sbias.training.jobs import Cell, Outcome, matching

_Sources = Mapping[str, Source]
_ERASING = ("distrust", "spectrum")
_TITLES = {"accuracy": "Test accuracy", "group_mean_accuracy": "Mean test accuracy over groups"}


def summary(sources: _Sources, cells: Sequence[Cell], rows: list[Row]) -> str:
    shown = [cell for cell in cells if cell["arm"] in (*_ERASING, "val_only", "unbiased")] or cells
    metric = metric_of(rows)
    measure = "" if metric == "accuracy" else ", as a mean over groups"
    return " ".join(
        f"On {source.title}{measure}: "
        + ", ".join(
            f"{NAMES[cell['arm']]} {find(rows, metric, **cell).text()}"
            for cell in shown
            if cell["dataset"] == name
        )
        + "."
        for name, source in sources.items()
    )


def tables(sources: _Sources, cells: Sequence[Cell], rows: list[Row]) -> list[Table]:
    labels = {cell["arm"]: cell["labels"] for cell in cells}
    metric = metric_of(rows)
    kind = "unbiased" if metric == "accuracy" else "validation"
    return [
        views.rows_table(
            f"{_TITLES[metric]} with {max(labels.values())} {kind} labels",
            rows,
            {NAMES[arm]: {"arm": arm, "labels": count} for arm, count in labels.items()},
            {source.title: {"dataset": name, "metric": metric} for name, source in sources.items()},
            "At the last epoch. Unbiased training, the ceiling, has every training image unbiased.",
        )
    ]


def sections(
    sources: _Sources, cells: Sequence[Cell], rows: list[Row], outcomes: list[Outcome]
) -> list[Section]:
    labelled = {f"{sources[c['dataset']].title}, {NAMES[c['arm']]}": c for c in cells}
    erased = [matching(outcomes, **cell)[0] for cell in cells if cell["arm"] in _ERASING]
    return [
        *([_erased(sources, erased)] if erased else []),
        Section(
            "How many labels it takes",
            "With too few labels the test misses inputs that carry the attribute, and the network "
            "finds them.",
            [_by_labels(sources, rows), views.averages_table(rows, labelled, "last")],
        ),
    ]


def _erased(sources: _Sources, runs: list[Outcome]) -> Section:
    samples = {}
    for run in runs:
        source, trust = sources[run.cell["dataset"]], run.checkpoint()["chosen"]["trust"]
        images = views.group_samples(run.job.data, source.pool, source.group_names, "test", 3)
        samples[source.title] = images
        samples[f"{source.title}, {NAMES[run.cell['arm']]}"] = {
            group: np.clip(cast(FewLabels, run.job.learner).erased(trust, jnp.asarray(batch)), 0, 1)
            for group, batch in images.items()
        }
    caption = "Test images of the first seed, before and after. Inputs are erased alike in all."
    return Section(
        "What distrust erases",
        "Each input is tested for a link with the attribute, given the class, on the unbiased "
        "examples. Those that show one are set to zero, in training and in testing. "
        "Spectral distrust first does the same with the size of each frequency.",
        [Picture("erased", "What the network sees", caption, figures.sample_grid(samples), True)],
    )


def _by_labels(sources: _Sources, rows: list[Row]) -> Picture:
    counts = sorted({row.cell["labels"] for row in rows} - {0}) or [0]
    metric = metric_of(rows)
    panels: dict[str, dict[str, figures.Curve]] = {}
    for name, source in sources.items():
        panels[source.title] = {}
        for arm, label in NAMES.items():
            found = select(rows, metric, "test", "last", dataset=name, arm=arm)
            x = [row.cell["labels"] for row in found]
            if x == [0]:  # an arm that uses no labels is a level line
                x, found = counts, found * len(counts)
            if found:
                y = np.array([row.values for row in found]).T
                panels[source.title][label] = figures.Curve(np.array(x), y)
    levels = {NAMES[row.cell["arm"]] for row in rows if not row.cell["labels"]}
    title = f"{_TITLES[metric]} against the number of unbiased labels"
    axes = ("Unbiased labels", _TITLES[metric])
    return views.curves_picture("labels", title, panels, axes, columns=2, log_x=True, levels=levels)
