"""The distance study's tables and figures."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core import accuracy, views
from sbias.core.findings import Findings
from sbias.core.study import Study
from sbias.core.task import TWINS
from sbias.reporting import figures, verdicts
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim, Row
from sbias.reporting.tables import Table
from sbias.studies.thesis.distance import claims as distance_claims
from sbias.studies.thesis.distance.claims import PUBLISHED, both_arms
from sbias.training.jobs import Cell, Outcome, by_cell, matching

_Pairs = Mapping[str, tuple[str, str]]  # a label for each (data set, model)


def findings(study: Study, outcomes: list[Outcome], notes: Sequence[str]) -> Findings:
    rows = []
    for seeds in by_cell(outcomes):
        distances = [run.record.curves["distance"][-1] for run in seeds]
        rows.append(accuracy.seed_row(seeds, "distance", "train", "last", distances))
        rows += accuracy.accuracy_rows(seeds, selections=("last",), subjects=study.task.units)
    pairs = {
        f"{study.task.sources[dataset].title}, {model}": (dataset, model)
        for dataset, model in itertools.product(study.task.sources, study.config.models)
    }
    titles, models = study.task.titles, study.config.models
    claims = [] if study.task.own else distance_claims.claims(rows, titles, models)
    cells = [claim for claim in claims if not claim.primary]
    distances_table = (
        _own_table(rows, pairs) if study.task.own else _distance_table(rows, pairs, cells)
    )
    tables = [distances_table, _accuracy_table(rows, pairs, study.task.words)]
    summary = _own_summary(rows, pairs) if study.task.own else _summary(cells)
    sections = _sections(study, outcomes, rows, pairs)
    for measure in (distance_claims.gap, distance_claims.ratio):
        rows += [measure(rows, *pair) for pair in pairs.values()]
    return Findings(summary, rows, claims, tables, sections, notes)


def _summary(claims: Sequence[Claim]) -> str:
    count = [claim.verdict for claim in claims].count
    return (
        f"From the same initial weights, biased training ends closer to them in "
        f"{count(verdicts.REPRODUCED)} of {len(claims)} cells, and does not in "
        f"{count(verdicts.NOT_REPRODUCED)}. Inconclusive cells: {count(verdicts.INCONCLUSIVE)}."
    )


def _own_summary(rows: Sequence[Row], pairs: _Pairs) -> str:
    gaps = (f"{pair[1]}, {distance_claims.gap(rows, *pair).text()}" for pair in pairs.values())
    return f"How much further unbiased training moves the weights than biased: {'; '.join(gaps)}."


def _own_table(rows: Sequence[Row], pairs: _Pairs) -> Table:
    return Table(
        "Distance from the initial weights",
        ["", "Biased", "Unbiased", "Unbiased minus biased"],
        [
            [
                label,
                *(r.text() for r in (*both_arms(rows, *pair), distance_claims.gap(rows, *pair))),
            ]
            for label, pair in pairs.items()
        ],
        "The difference is paired by seed. It says little unless both arms fit their data.",
    )


def _mean_and_deviation(row: Row) -> str:
    text = f"{row.mean:.2f}" if row.finite else "n/a"
    if len(row.finite) > 1:
        text += f" ± {np.std(row.finite, ddof=1):.2f}"
    return f"{text} ({len(row.diverged)} diverged)" if row.diverged else text


def _distance_table(rows: Sequence[Row], pairs: _Pairs, claims: Sequence[Claim]) -> Table:
    body = []
    for (label, pair), claim in zip(pairs.items(), claims, strict=True):
        measured = map(_mean_and_deviation, both_arms(rows, *pair))
        published = [f"{mean} ± {deviation}" for mean, deviation in PUBLISHED.get(pair, ())]
        body.append([label, *measured, *(published or ["–", "–"]), claim.verdict])
    return Table(
        "Distance from the initial weights, beside the published one (Table 3.1)",
        ["", "Biased", "Unbiased", "Published biased", "Published unbiased", "Verdict"],
        body,
        "Mean ± standard deviation over seeds. The published runs have α = 1 and unknown widths, "
        "rates and epochs: compare the order of the arms, not the sizes.",
    )


def _accuracy_table(rows: Sequence[Row], pairs: _Pairs, words: views.Words) -> Table:
    return views.rows_table(
        "What each arm learned: accuracy at the end of training",
        rows,
        {label: {"dataset": dataset, "model": model} for label, (dataset, model) in pairs.items()},
        {
            f"{a.capitalize()}, {s}": {"arm": a, "split": s}
            for s in ("train", "test")
            for a in TWINS
        },
        f"Test data is unbiased. A biased arm that tests well has learned the {words.thing}, not "
        "the bias."
        if words.unbiased
        else "Test data keeps its own group shares.",
    )


def _path(study: Study, seeds: Sequence[Outcome]) -> figures.Curve:
    """A run that ended before the others stays where it is."""
    curves = [study.curves(run) for run in seeds]
    x = max((curve.x for curve in curves), key=len)
    paths = [np.pad(c.y["train", "distance"], (0, len(x) - len(c.x)), "edge") for c in curves]
    return figures.Curve(x, np.stack(paths))


def _sections(
    study: Study, outcomes: list[Outcome], rows: Sequence[Row], pairs: _Pairs
) -> list[Section]:
    ends: dict[str, dict[str, dict[str, Row]]] = {}
    cells: dict[str, Cell] = {}
    paths = {}
    for label, (dataset, model) in pairs.items():
        arms = dict(zip(TWINS, both_arms(rows, dataset, model), strict=True))
        ends.setdefault(study.task.sources[dataset].title, {})[model] = arms
        cells |= {f"{label}, {arm}": row.cell for arm, row in arms.items()}
    for model in study.config.models:
        for dataset, source in study.task.sources.items():
            paths[f"{source.title}, {model}"] = {
                arm: _path(study, matching(outcomes, dataset=dataset, model=model, arm=arm))
                for arm in TWINS
            }
    columns = len(study.task.sources)
    return [
        Section(
            "Where training ends",
            "For each seed, both arms start from the same weights and see the same "
            + (
                f"{study.task.words.example}s in the same order. Only the attributes differ."
                if study.task.words.unbiased
                else "labels in the same order."
            ),
            [
                Picture(
                    "distance",
                    "Distance from the initial weights",
                    "At the end of training: means, 95% intervals and each seed.",
                    figures.interval_plot(ends, "Distance", {"initial weights": 0.0}, columns),
                    main=True,
                ),
                views.averages_table(rows, cells, "last"),
            ],
        ),
        Section(
            "How it gets there",
            "Weights stop moving once the loss is near zero.",
            [
                Picture(
                    "curves",
                    "Distance during training",
                    "Means over seeds with 95% intervals. A network that trains for a set number "
                    "of steps is measured at its start and end only.",
                    figures.curve_panels(paths, "Epoch", "Distance", columns, percent=False),
                )
            ],
        ),
    ]
