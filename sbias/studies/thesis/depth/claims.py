"""The thesis's claim that shallower CNNs resist a bias better (§3.1), and its figures."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sbias.core import accuracy
from sbias.core.curves import accuracy_curves
from sbias.core.findings import titles_of
from sbias.reporting.hypotheses import OURS, SOURCE, Above, Hypothesis, judge
from sbias.reporting.results import Claim, Results, Row, difference, find, select
from sbias.reporting.statistics import area_under_curve
from sbias.studies.thesis.depth.crossing import CROSSING, middle_alpha
from sbias.training.jobs import Cell, Outcome

BASE = "base"  # the variant of the main grid
SHALLOW, DEEP = "conv-1", "conv-4"
JUDGED = (("color_mnist", 0.01), ("texture_mnist", 0.05))
_SMALLEST_SHIFT = 0.01  # of α: the faintest bias that the thesis tries
_LEAST_FLIPS = 0.05  # with fewer, a network has taken no shortcut

# Simonovikj 2021, Figure 3-3: AUC in percent.
_PUBLISHED_MODELS = ("conv-1", "conv-2", "conv-3", "conv-4")
_PUBLISHED = {
    ("color_mnist", 0.01): (61.87, 51.67, 50.74, 50.71),
    ("color_mnist", 0.05): (50.75, 50, 50, 50),
    ("color_mnist", 0.5): (50, 50, 50, 50),
    ("color_mnist", 1.0): (50, 50, 50, 50),
    ("shape_mnist", 0.01): (97.83, 99.62, 99.65, 99.5),
    ("shape_mnist", 0.05): (97.83, 99.62, 99.74, 99.53),
    ("shape_mnist", 0.5): (97.83, 99.57, 98.45, 94.35),
    ("shape_mnist", 1.0): (97.79, 99.1, 97.48, 93.6),
    ("texture_mnist", 0.01): (97.83, 99.58, 99.16, 98.69),
    ("texture_mnist", 0.05): (97.87, 66.54, 52.02, 50.29),
    ("texture_mnist", 0.5): (50.92, 50, 50, 50),
    ("texture_mnist", 1.0): (50, 50, 50, 50),
}


def published_auc(dataset: str, alpha: float, model: str) -> float | None:
    """In percent; None for a cell that the thesis did not run."""
    line = _PUBLISHED.get((dataset, alpha), ())
    return dict(zip(_PUBLISHED_MODELS, line, strict=False)).get(model)


def auc_row(seeds: Sequence[Outcome], subjects: np.ndarray | None = None) -> Row:
    """Each seed's area over the trained epochs. Their mean is the area under the mean curve."""
    areas = [area_under_curve(accuracy_curves(run.record, "test")[1:, 0]) for run in seeds]
    return accuracy.share_row(seeds, "auc", "test", "last", list(map(float, areas)), subjects)


def claims(rows: Sequence[Row], titles: Mapping[str, str]) -> list[Claim]:
    swept = (each for name in swept_pairs(rows) for each in sweep_hypotheses(rows, name, titles))
    return judge([*swept, *(cell_hypothesis(rows, where, titles) for where in comparisons(rows))])


def judge_again(stored: Results) -> list[Claim]:
    return claims(stored.rows, titles_of(stored.rows)) if stored.claims else []


def swept_pairs(rows: Sequence[Row]) -> list[str]:
    """The data sets on which both depths were trained at several alphas."""
    names = (row.cell["dataset"] for row in select(rows, CROSSING, model=SHALLOW))
    return [name for name in names if select(rows, CROSSING, dataset=name, model=DEEP)]


def comparisons(rows: Sequence[Row], places: Sequence[tuple[str, Any]] = JUDGED) -> list[Cell]:
    """The judged data sets and alphas, once for each variant that has both depths."""
    found = [
        {"dataset": dataset, "alpha": alpha, "variant": row.cell["variant"]}
        for dataset, alpha in places
        for row in select(rows, "auc", dataset=dataset, alpha=alpha, model=SHALLOW)
    ]
    return [where for where in found if select(rows, "auc", model=DEEP, **where)]


def both_depths(
    rows: Sequence[Row], where: Cell, metric: str = "auc", split: str = "test"
) -> tuple[Row, Row]:
    shallow, deep = (find(rows, metric, split, model=model, **where) for model in (SHALLOW, DEEP))
    return shallow, deep


def place(where: Cell, titles: Mapping[str, str]) -> str:
    title, alpha = titles[where["dataset"]], where["alpha"]
    return title if alpha is None else f"{title} at α = {alpha:g}"


def cell_hypothesis(rows: Sequence[Row], where: Cell, titles: Mapping[str, str]) -> Hypothesis:
    """The thesis's measure at one α."""
    dataset, alpha, variant = where["dataset"], where["alpha"], where["variant"]
    shallow, deep = both_depths(rows, where)
    gap, flips = difference(shallow, deep), both_depths(rows, where, "flip_rate")
    areas = [published_auc(dataset, alpha, model) for model in (SHALLOW, DEEP)]
    is_published = variant == BASE and None not in areas
    change = "" if variant == BASE else f" in the {variant} variant"
    no_shortcut = (
        f"Neither depth takes the shortcut here (flip rates {_means(*flips)}), so this cell says "
        "nothing about depth."
    )
    return Hypothesis(
        f"{dataset}_{variant}",
        f"On {place(where, titles)}, {SHALLOW} has a higher test AUC than {DEEP}{change}.",
        "{}% against {}%".format(*areas) if is_published else "not measured",
        f"The paired interval of {SHALLOW}'s AUC minus {DEEP}'s is above 0. Inconclusive unless "
        f"one of them has a flip rate of {_LEAST_FLIPS:.0%}.",
        Above(gap),
        SOURCE if is_published else OURS,
        measured=f"{_means(shallow, deep)}: {gap.text()}",
        obstacle=no_shortcut if all(row.mean < _LEAST_FLIPS for row in flips) else "",
    )


def sweep_hypotheses(
    rows: Sequence[Row], dataset: str, titles: Mapping[str, str]
) -> list[Hypothesis]:
    """The claim where the shortcut appears: by the crossing, and by the thesis's measure."""
    where = {"dataset": dataset, "variant": BASE}
    shallow, deep = both_depths(rows, where, CROSSING)
    gap, primary = difference(shallow, deep), dataset in dict(JUDGED)
    unknown = len(gap.seeds) - len(gap.finite)
    by_crossing = Hypothesis(
        f"{dataset}_crossing",
        f"On {titles[dataset]}, {SHALLOW} resists a stronger bias than {DEEP}.",
        "shallower networks keep the digit's shape more often",
        f"The paired interval of the α at which the flip rate reaches 50%, for {SHALLOW} minus "
        f"{DEEP}, is above 0. Inconclusive unless every seed has both.",
        Above(gap, by=_SMALLEST_SHIFT if primary else 0),
        SOURCE,
        primary,
        control=f"{DEEP}, α = {deep.number(deep.mean)}",
        obstacle=f"In {unknown} seed(s), the networks that fit their training data have flip rates "
        "on only one side of 50%. Add alphas, or train for longer."
        if unknown
        else "",
    )
    by_area = cell_hypothesis(rows, where | {"alpha": middle_alpha(rows, **where)}, titles)
    rule = f"At the α where the mean flip rate of all depths is nearest 50%. {by_area.rule}"
    return [by_crossing, dataclasses.replace(by_area, id=f"{dataset}_middle", rule=rule)]


def _means(*rows: Row) -> str:
    return " against ".join(row.amount(row.mean) for row in rows)
