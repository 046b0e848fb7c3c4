"""The distance study's published figures, and the rule that judges each cell."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core.findings import titles_of
from sbias.core.task import BIAS_ARMS
from sbias.reporting import verdicts
from sbias.reporting.hypotheses import OURS, SOURCE, Above, Hypothesis, Within, judge, most_of
from sbias.reporting.results import Claim, Results, Row, difference, find
from sbias.reporting.rows import mean_of

_SMALLEST_EXCESS = 0.1  # of the unbiased distance over the biased one, as a share

# Simonovikj 2021, Table 3.1: (mean, standard deviation) of the biased and the unbiased arm.
PUBLISHED = {
    ("color_mnist", "conv-1"): ((4.26, 0.39), (8.31, 2.13)),
    ("color_mnist", "conv-2"): ((3.92, 0.32), (8.79, 0.13)),
    ("color_mnist", "conv-3"): ((4.04, 0.27), (11.31, 0.75)),
    ("color_mnist", "conv-4"): ((3.94, 0.25), (14.88, 4.21)),
    ("color_mnist", "resnet-18"): ((53.9, 21.77), (53.22, 20.17)),
    ("color_mnist", "resnet-34"): ((161.94, 177.01), (147.76, 99.78)),
    ("shape_mnist", "conv-1"): ((9.21, 0.19), (8.49, 0.19)),
    ("shape_mnist", "conv-2"): ((8.16, 1.14), (8.44, 0.05)),
    ("shape_mnist", "conv-3"): ((7.87, 4.74), (9.89, 1.65)),
    ("shape_mnist", "conv-4"): ((5.36, 0.53), (10.85, 4.05)),
    ("shape_mnist", "resnet-18"): ((29.03, 10.91), (33.05, 4.75)),
    ("shape_mnist", "resnet-34"): ((78.12, 37.85), (75.81, 23.4)),
    ("texture_mnist", "conv-1"): ((4.31, 0.07), (6.86, 0.33)),
    ("texture_mnist", "conv-2"): ((4.03, 0.19), (8.71, 0.11)),
    ("texture_mnist", "conv-3"): ((3.92, 0.07), (11.3, 0.12)),
    ("texture_mnist", "conv-4"): ((3.87, 0.1), (13.3, 2.46)),
    ("texture_mnist", "resnet-18"): ((102.16, 55.28), (40.61, 11.88)),
    ("texture_mnist", "resnet-34"): ((105.12, 106.73), (71.13, 5.89)),
}


def both_arms(
    rows: Sequence[Row], dataset: str, model: str, metric: str = "distance", split: str = "train"
) -> tuple[Row, Row]:
    biased, unbiased = (
        find(rows, metric, split, dataset=dataset, model=model, arm=a) for a in BIAS_ARMS
    )
    return biased, unbiased


def gap(rows: Sequence[Row], dataset: str, model: str) -> Row:
    """How much further the unbiased arm went, seed by seed."""
    biased, unbiased = both_arms(rows, dataset, model)
    return difference(unbiased, biased)


def ratio(rows: Sequence[Row], dataset: str, model: str) -> Row:
    """How many times as far the unbiased arm went, which compares between models."""
    biased, unbiased = both_arms(rows, dataset, model)
    values = tuple(np.divide(unbiased.values, biased.values))
    return dataclasses.replace(gap(rows, dataset, model), metric="distance_ratio", values=values)


def cell_hypothesis(rows: Sequence[Row], dataset: str, model: str, title: str) -> Hypothesis:
    biased, unbiased = both_arms(rows, dataset, model)
    further = gap(rows, dataset, model)
    unfit = " ".join(
        f"The {row.cell['arm']} arm's training accuracy is {row.text()}."
        for row in _unfit(rows, dataset, model)
    )
    return Hypothesis(
        f"{dataset}_{model}",
        f"On {title}, {model} ends closer to its initial weights if its data is biased.",
        _published_text(dataset, model),
        "The paired interval of unbiased minus biased is above 0. Inconclusive unless both "
        "training accuracy intervals are at least 99%.",
        Above(further),
        SOURCE if _published_closer(dataset, model) else OURS,
        measured=f"{biased.number(biased.mean)} against {unbiased.number(unbiased.mean)}: "
        f"{further.text()}",
        obstacle=unfit,
    )


def primary_hypotheses(rows: Sequence[Row], cells: Sequence[tuple[str, str]]) -> list[Hypothesis]:
    """The thesis finds the effect in most CNN cells, and mostly not in ResNets."""
    cnns = [cell for cell in cells if cell[1].startswith("conv")]
    resnets = [cell for cell in cells if cell not in cnns]
    return [_family(rows, each, each is cnns) for each in (cnns, resnets) if each]


def claims(rows: Sequence[Row], titles: Mapping[str, str], models: Sequence[str]) -> list[Claim]:
    """The primary claims, and then one for each model on each data set."""
    cells = [(name, model) for name in titles for model in models]
    each = (cell_hypothesis(rows, name, model, titles[name]) for name, model in cells)
    return judge([*primary_hypotheses(rows, cells), *each])


def judge_again(stored: Results) -> list[Claim]:
    if not stored.claims:
        return []
    return claims(stored.rows, titles_of(stored.rows), stored.config["models"])


def _family(rows: Sequence[Row], cells: Sequence[tuple[str, str]], are_cnns: bool) -> Hypothesis:
    ratios, bound = [ratio(rows, *cell) for cell in cells], 1 + _SMALLEST_EXCESS
    if are_cnns:
        name, statement = "cnns", "Biased CNNs mostly end closer to their initial weights."
        published, test = "closer in 11 of 12 cells", "above 1"
        condition = most_of(*(Above(row, 1, _SMALLEST_EXCESS) for row in ratios))
    else:
        name, statement = "resnets", "Biased ResNets mostly end no closer to their initial weights."
        published, test = "no closer in 5 of 6 cells", f"at most {bound:g}"
        condition = most_of(*(Within(row, high=bound) for row in ratios))
    means, unfit = [row.mean for row in ratios], sum(bool(_unfit(rows, *cell)) for cell in cells)
    return Hypothesis(
        name,
        statement,
        published,
        f"In more than half of the cells, the interval of the distance ratio (unbiased / "
        f"biased) is {test}. Inconclusive unless every cell has fitted its training data.",
        condition,
        SOURCE,
        primary=True,
        control="equal distances give 1",
        figure=mean_of(ratios, {}),
        measured=f"ratios of {min(means):.2f} to {max(means):.2f} in {len(cells)} cell(s)",
        obstacle=f"{unfit} cell(s) have not fitted their training data." if unfit else "",
    )


def _unfit(rows: Sequence[Row], dataset: str, model: str) -> list[Row]:
    return [
        row
        for row in both_arms(rows, dataset, model, "accuracy")
        if verdicts.at_least(row, verdicts.PERFECT) != verdicts.REPRODUCED
    ]


def _published_closer(dataset: str, model: str) -> bool:
    means = [mean for mean, _ in PUBLISHED.get((dataset, model), ())]
    return bool(means) and means[0] < means[1]


def _published_text(dataset: str, model: str) -> str:
    if (dataset, model) not in PUBLISHED:
        return "not measured"
    (biased, _), (unbiased, _) = PUBLISHED[dataset, model]
    remark = "" if _published_closer(dataset, model) else " (an exception to the claim)"
    return f"{biased} against {unbiased}{remark}"
