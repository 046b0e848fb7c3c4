"""The report on a few unbiased labels."""

import jax.numpy as jnp
import numpy as np

from sbias.core import views
from sbias.core.builders import Labelled, Query, View, labelled, summary
from sbias.core.findings import Findings
from sbias.core.task import Task
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim
from sbias.studies.ours.few_labels.claims import NAMES, metric_of
from sbias.studies.ours.few_labels.learner import erased
from sbias.training.jobs import Outcome

_ERASING = ("distrust", "spectrum")
_TITLES = {"accuracy": "Test accuracy", "group_mean_accuracy": "Mean test accuracy over groups"}


def findings(task: Task, view: View, claims: list[Claim], notes: list[str]) -> Findings:
    metric, counts = metric_of(view.rows), sorted(set(view.distinct("labels")) - {0}) or [0]
    measure, kind = _TITLES[metric], "unbiased" if metric == "accuracy" else "validation"
    datasets = {title: {"dataset": name, "metric": metric} for name, title in task.titles.items()}
    arms = labelled(view.cells, NAMES, omit=["dataset", "labels"])
    # An arm that uses no labels is the same at every count, and is drawn as a level line.
    levels = {
        label: {**arm, "labels": 0}
        for label, arm in arms.items()
        if {**arm, "labels": 0, "dataset": task.source().name} in view.cells
    }
    at_most = {label: {**arm, "labels": counts[-1]} for label, arm in arms.items()} | levels
    table = view.table(
        f"{measure} with {counts[-1]} {kind} labels",
        "Method",
        at_most,
        datasets,
        "At the last epoch. The unbiased control trains on unbiased data, and is the ceiling.",
    )
    by_labels = view.curves(
        "labels",
        f"{measure} against the number of unbiased labels",
        panels=datasets,
        lines=arms | levels,
        axes=("Unbiased labels", measure),
        against=("labels", counts),
        columns=2,
        log_x=True,
        levels=levels,
    )
    headline = [cell for cell in view.cells if cell.get("labels", 0) in (0, counts[-1])]
    erased = [view.runs(cell)[0] for cell in headline if cell.get("arm") in _ERASING]
    sections = [
        *([_erased(task, erased)] if erased else []),
        Section(
            "How many labels it takes",
            "With too few labels, distrust misses some inputs that carry the attribute, and the "
            "network learns to use them.",
            [by_labels, view.averages(labelled(headline, NAMES | task.titles))],
        ),
    ]
    each = (_sentence(view, title, query, at_most) for title, query in datasets.items())
    return Findings(summary(*each), view.rows, claims, [table], sections, notes)


def _sentence(view: View, title: str, dataset: Query, arms: Labelled) -> str:
    shown = [NAMES[arm] for arm in (*_ERASING, "val_only", "unbiased") if NAMES[arm] in arms]
    each = (f"{view.mean(dataset, arms[name])} ({name})" for name in shown or arms)
    return f"On {title}, the {_TITLES[dataset['metric']].lower()} is {', '.join(each)}."


def _erased(task: Task, runs: list[Outcome]) -> Section:
    samples = {}
    for run in runs:
        source, trust = task.source(run.cell["dataset"]), run.checkpoint()["chosen"]["trust"]
        images = views.group_samples(run.job.data, source.pool, source.group_names, "test", 3)
        samples[source.title] = images
        samples[f"{source.title}, {NAMES[run.cell['arm']]}"] = {
            group: np.clip(erased(trust, jnp.asarray(batch)), 0, 1)
            for group, batch in images.items()
        }
    caption = "Test images of the first seed, before and after. Every image loses the same inputs."
    return Section(
        "What distrust erases",
        "On the unbiased examples, distrust tests whether each input depends on the attribute, "
        "given the class. It sets those that do to zero, in training and in testing. Spectral "
        "distrust first does the same with the amplitude of each frequency.",
        [Picture("erased", "What the network sees", caption, figures.sample_grid(samples), True)],
    )
