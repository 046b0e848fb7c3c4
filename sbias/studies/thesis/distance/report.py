"""The report on the distance from the initial weights."""

import functools

import numpy as np

from sbias.core.builders import MISSING, Column, Labelled, Query, View, by, cross, summary
from sbias.core.findings import Findings
from sbias.core.task import BIAS_ARMS, Task
from sbias.reporting import verdicts
from sbias.reporting.page import Section
from sbias.reporting.results import Claim, find
from sbias.reporting.tables import Table
from sbias.studies.thesis.distance.claims import PUBLISHED, claims, gap, ratio

_TITLE = "Distance from the initial weights"
_ARMS = {arm: {"arm": arm, "metric": "distance", "split": "train"} for arm in BIAS_ARMS}


def findings(task: Task, notes: list[str], view: View) -> Findings:
    datasets, models = by("dataset", task.titles), by("model", view.distinct("model"))
    pairs, words = cross(datasets, models), task.words
    judged = [] if task.own else claims(view.rows, task.titles, list(models))
    learned = view.table(
        "Accuracy at the end of training",
        "",
        pairs,
        cross(by("split", ("train", "test")), by("arm", BIAS_ARMS)),
        f"The test set is unbiased. A biased arm that tests well has learned the {words.thing}."
        if words.unbiased
        else "The test set keeps the data's group shares.",
    )
    ends = view.intervals(
        "distance",
        _TITLE,
        "At the end of training.",
        panels=datasets,
        lines=models,
        colours=_ARMS,
        axis="Distance",
        marks={"initial weights": 0.0},
        columns=len(datasets),
    )
    paths = view.curves(
        "curves",
        "Distance during training",
        "A network that trains for a set number of steps is measured only at its start and end.",
        panels=cross(models, datasets),
        lines=_ARMS,
        axes=("Epoch", "Distance"),
        main=False,
        columns=len(datasets),
        percent=False,
    )
    seen = f"{words.example}s, with other attributes," if words.unbiased else "labels"
    sections = [
        Section(
            "Where training ends",
            f"For each seed, both arms start from the same weights and see the same {seen} in the "
            "same order.",
            [ends, view.averages(cross(pairs, by("arm", BIAS_ARMS)))],
        ),
        Section("During training", "Weights stop moving once the loss is near zero.", [paths]),
    ]
    gaps, ratios = ([of(view.rows, **pair) for pair in pairs.values()] for of in (gap, ratio))
    low, high = (f"{bound(row.mean for row in ratios):.2f}" for bound in (min, max))
    count = [claim.verdict for claim in judged if not claim.primary].count
    text = summary(
        f"Training without the bias moves the weights {low if low == high else f'{low} to {high}'} "
        "times as far from their initial values as training with it.",
        f"Of {len(pairs)} pairs of data set and model, biased training ends closer in "
        f"{count(verdicts.REPRODUCED)}, and no closer in {count(verdicts.NOT_REPRODUCED)}."
        if judged
        else "",
    )
    tables = [_distances(view, pairs, judged), learned]
    return Findings(text, [*view.rows, *gaps, *ratios], judged, tables, sections, notes)


def _distances(view: View, pairs: Labelled, judged: list[Claim]) -> Table:
    if not judged:
        columns: dict[str, Column] = {arm.capitalize(): query for arm, query in _ARMS.items()}
        columns["Unbiased minus biased"] = lambda pair: gap(view.rows, **pair).text()
        caption = (
            "The difference is paired by seed. It says little unless both arms fit their data."
        )
        return view.table(_TITLE, "", pairs, columns, caption)

    def measured(pair: Query, arm: str) -> str:
        row = find(view.rows, "distance", "train", arm=arm, **pair)
        text = f"{row.mean:.2f}" if row.finite else "n/a"
        if len(row.finite) > 1:
            text += f" ± {np.std(row.finite, ddof=1):.2f}"
        return f"{text} ({len(row.diverged)} diverged)" if row.diverged else text

    def published(pair: Query, arm: str) -> str:
        both = PUBLISHED.get((pair["dataset"], pair["model"]))
        return "{} ± {}".format(*both[BIAS_ARMS.index(arm)]) if both else MISSING

    by_id = {claim.id: claim.verdict for claim in judged}
    columns = {arm.capitalize(): functools.partial(measured, arm=arm) for arm in BIAS_ARMS}
    columns |= {f"Published {arm}": functools.partial(published, arm=arm) for arm in BIAS_ARMS}
    columns["Verdict"] = lambda pair: by_id[f"{pair['dataset']}_{pair['model']}"]
    return view.table(
        f"{_TITLE}, beside the published one (Table 3.1)",
        "",
        pairs,
        columns,
        "Mean ± standard deviation over seeds. The published runs have α = 1 and unknown widths, "
        "learning rates and epochs. So compare which arm moves further, and not how far.",
    )
