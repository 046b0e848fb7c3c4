"""The depth study's tables and figures."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sbias.core import accuracy, views
from sbias.core.findings import Findings
from sbias.core.study import Study
from sbias.reporting import figures
from sbias.reporting.hypotheses import judge
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim, Row, difference, find, select
from sbias.reporting.tables import Table
from sbias.studies.thesis.depth import claims as depth_claims
from sbias.studies.thesis.depth.claims import BASE, DEEP, SHALLOW, both_depths, place, published_auc
from sbias.studies.thesis.depth.crossing import CROSSING, crossing_row, flip_rows
from sbias.training.jobs import Cell, Outcome, by_cell

_NOT_JUDGED = (
    f"Verdicts need {SHALLOW} and {DEEP}, with two alphas above 0, or on Color MNIST at α = 0.01 "
    "or Texture MNIST at α = 0.05, which this grid lacks."
)


def intensity(alpha: float | None) -> dict[str, float]:
    return {} if alpha is None else {"alpha": alpha}


def findings(
    study: Study,
    outcomes: list[Outcome],
    alphas: Sequence[Any],
    places: Sequence[tuple[str, Any]],
) -> Findings:
    """`places` are the data sets and alphas at which the two depths are compared."""
    titles = study.task.titles
    rows = [row for seeds in by_cell(outcomes) for row in _cell_rows(seeds, study.task.units)]
    compared = depth_claims.comparisons(rows, places)
    swept = list(titles) if sum(map(bool, alphas)) > 1 else []
    rows += [
        crossing_row(rows, {"dataset": name, "model": model, "variant": BASE}, study.config.fitted)
        for name in swept
        for model in study.config.models
    ]
    paired = swept if {SHALLOW, DEEP} <= set(study.config.models) else []
    claims = []
    if not study.task.own:
        claims = judge(
            [each for name in paired for each in depth_claims.sweep_hypotheses(rows, name, titles)]
            + [depth_claims.cell_hypothesis(rows, where, titles) for where in compared]
        )
    grid = [
        {"dataset": dataset, "alpha": alpha, "variant": BASE}
        for dataset, alpha in itertools.product(titles, alphas)
    ]
    lines = {place(line, titles): line for line in grid}
    tables = [(_own_table if study.task.own else _auc_table)(study, rows, lines)]
    sections = [
        _data_section(study, alphas),
        _grid_section(study, rows, lines),
        _curves_section(study, outcomes, lines, alphas),
    ]
    if swept:
        tables.insert(0, _crossing_table(study, rows))
        sections.insert(1, _crossing_section(study, rows))
    if any(where["variant"] != BASE for where in compared):
        tables.append(_sensitivity_table(rows, compared, claims[-len(compared) :], titles))
        sections.append(_sensitivity_section(rows, compared, titles, study.task.chance))
    summary = _own_summary(study, rows, lines) if study.task.own else _summary(claims)
    rows += [difference(*both_depths(rows, {"dataset": name}, CROSSING)) for name in paired]
    rows += [difference(*both_depths(rows, where)) for where in compared]
    notes = [] if claims or study.task.own else [_NOT_JUDGED]
    return Findings(summary, rows, claims, tables, sections, notes)


def _cell_rows(seeds: Sequence[Outcome], subjects: np.ndarray | None) -> list[Row]:
    chosen = accuracy.accuracy_rows(seeds, selections=("val", "oracle"), subjects=subjects)
    return [
        depth_claims.auc_row(seeds, subjects),
        *accuracy.accuracy_rows(seeds, selections=("last",), subjects=subjects),
        *select(chosen, "accuracy", "test"),
    ]


def _summary(claims: Sequence[Claim]) -> str:
    leading = [claim for claim in claims if claim.primary] or claims
    sentences = (f"{c.statement} {c.verdict.capitalize()}: {c.measured}." for c in leading)
    return " ".join(sentences) or _NOT_JUDGED


def _crossing_table(study: Study, rows: Sequence[Row]) -> Table:
    def entry(dataset: str, model: str) -> str:
        row = find(rows, CROSSING, dataset=dataset, model=model)
        whole = len(row.finite) == len(row.seeds)
        return row.text() + ("" if whole else f" ({len(row.finite)} of {len(row.seeds)} seeds)")

    models = study.config.models
    return Table(
        "The α at which the flip rate reaches 50%",
        ["Trained on", *models],
        [[title, *(entry(name, m) for m in models)] for name, title in study.task.titles.items()],
        "A larger α means that the network resists a stronger bias. It is interpolated for each "
        f"seed, between networks with a training accuracy of at least {study.config.fitted:.0%}.",
    )


def _crossing_section(study: Study, rows: Sequence[Row]) -> Section:
    def curve(dataset: str, model: str) -> figures.Curve:
        flips = flip_rows(rows, dataset=dataset, model=model, variant=BASE)
        alphas = np.array([row.cell["alpha"] for row in flips])
        return figures.Curve(alphas, np.transpose([row.values for row in flips]))

    panels = {
        title: {model: curve(name, model) for model in study.config.models}
        for name, title in study.task.titles.items()
    }
    picture = views.curves_picture(
        "flips",
        "Flip rate against the bias's intensity",
        panels,
        ("α", "Flip rate"),
        f"At the last epoch. The claim puts {SHALLOW} furthest to the right.",
        chance=None,
        log_x=True,
    )
    text = "The flip rate is how often swapping only the attribute changes the prediction."
    return Section("Where the shortcut appears", text, [picture])


def _own_summary(study: Study, rows: Sequence[Row], lines: Mapping[str, Cell]) -> str:
    def areas(line: Cell) -> str:
        each = {model: find(rows, "auc", model=model, **line) for model in study.config.models}
        return ", ".join(f"{row.number(row.mean)}% for {model}" for model, row in each.items())

    sentences = [f"On {label}, the test AUC is {areas(line)}." for label, line in lines.items()]
    return " ".join([*sentences, f"Chance is {study.task.chance:.0%}."])


def _own_table(study: Study, rows: Sequence[Row], lines: Mapping[str, Cell]) -> Table:
    models, metrics = study.config.models, {"auc": "AUC", "worst_group_accuracy": "worst group"}
    return views.rows_table(
        "Area under the test accuracy curve, and the worst group at the last epoch",
        rows,
        {
            f"{at}, {name}": {**lines[at], "metric": m}
            for at in lines
            for m, name in metrics.items()
        },
        {model: {"model": model} for model in models},
        "The area covers the trained epochs.",
        "Trained on",
    )


def _auc_table(study: Study, rows: Sequence[Row], lines: Mapping[str, Cell]) -> Table:
    models = study.config.models

    def entry(line: Cell, model: str) -> str:
        published = published_auc(line["dataset"], line["alpha"], model)
        measured = find(rows, "auc", model=model, **line).text()
        return f"{measured} / {'–' if published is None else published}"

    return Table(
        "Area under the test accuracy curve: measured / published (Figure 3-3)",
        ["Trained on", *models],
        [[label, *(entry(line, model) for model in models)] for label, line in lines.items()],
        "Training data is biased and test data is not: 50% means that the bias was learned, and "
        "100% that the digit was. The area covers the trained epochs.",
    )


def _sensitivity_table(
    rows: Sequence[Row],
    compared: Sequence[Cell],
    claims: Sequence[Claim],
    titles: Mapping[str, str],
) -> Table:
    def means(where: Cell, metric: str, split: str) -> str:
        if not select(rows, metric, split, **where):
            return "–"
        pair = both_depths(rows, where, metric, split)
        return "/".join(row.number(row.mean) for row in pair)

    return Table(
        f"Sensitivity: {SHALLOW}/{DEEP}, one factor changed at a time",
        ["Trained on", "Variant", "Train %", "Flip %", "AUC %", "AUC difference"]
        + (["Verdict"] if claims else []),
        [
            [
                place(where, titles),
                where["variant"],
                means(where, "accuracy", "train"),
                means(where, "flip_rate", "test"),
                means(where, "auc", "test"),
                difference(*both_depths(rows, where)).text(),
                *(claim.verdict for claim in claims[index : index + 1]),
            ]
            for index, where in enumerate(compared)
        ],
        "Training accuracy and flip rate are those of the last epoch. A low AUC shows a shortcut "
        "only where the flip rate is high; with low training accuracy it shows underfitting.",
    )


def _data_section(study: Study, alphas: Sequence[Any]) -> Section:
    samples: dict[str, dict[str, np.ndarray]] = {}
    for name, source in study.task.sources.items():
        samples[source.title] = {}
        for alpha in alphas:
            data = study.task.dataset(name, study.config.seeds[0], **intensity(alpha))
            groups = views.group_samples(data, source.pool, source.group_names, "train", each=1)
            if alpha is None:
                grid = figures.sample_grid({source.title: groups})
                caption = "One of each group." + views.groups_sampled(source.group_names)
                picture = Picture("samples", "Training images", caption, grid)
                return Section("The data", views.data_text(source), [picture])
            samples[source.title][f"α = {alpha:g}"] = np.concatenate(list(groups.values()))
    picture = Picture(
        "samples",
        "Training images at each intensity",
        "One image of each group. At α = 0.01 the attribute spans under three grey levels."
        + views.groups_sampled(source.group_names),
        figures.sample_grid(samples),
    )
    return Section(
        "The data",
        f"The intensity α fades the attribute and never the {study.task.words.thing}.",
        [picture],
    )


def _grid_section(study: Study, rows: Sequence[Row], lines: Mapping[str, Cell]) -> Section:
    models = study.config.models
    measured = [
        [100 * find(rows, "auc", model=model, **line).mean for model in models]
        for line in lines.values()
    ]
    published = [
        [published_auc(line["dataset"], line["alpha"], model) for model in models]
        for line in lines.values()
    ]
    panels = {"Measured": np.array(measured)}
    if not study.task.own:
        panels["Published"] = np.array(published, float)
    cells = {
        f"{label}, {model}": line | {"model": model}
        for label, line in lines.items()
        for model in models
    }
    return Section(
        "The grid",
        "Depth can matter only where the bias is neither too faint to learn nor too plain to miss.",
        [
            Picture(
                "auc",
                "Test AUC" if study.task.own else "Test AUC beside the published table",
                "Area under the mean test accuracy curve, in percent (the thesis's Figure 3-3).",
                figures.heatmap(
                    panels, list(lines), models, ".1f", 100 * study.task.chance, 100, columns=2
                ),
                main=True,
            ),
            views.averages_table(rows, cells, "last"),
        ],
    )


def _curves_section(
    study: Study, outcomes: list[Outcome], lines: Mapping[str, Cell], alphas: Sequence[Any]
) -> Section:
    models, words = study.config.models, study.task.words
    curves = {
        label: views.seed_curves(study.curves, outcomes, {m: line | {"model": m} for m in models})
        for label, line in lines.items()
    }
    faintest = {
        f"{study.task.sources[line['dataset']].title}, {model}": curves[label][model]
        for label, line in lines.items()
        if line["alpha"] == min(alphas)
        for model in models
    }
    panels = {label.replace(" = ", "\xa0=\xa0"): panel for label, panel in curves.items()}
    axes = ("Epoch", "Test accuracy")
    return Section(
        "Learning curves",
        f"A curve that rises and then falls is a network that learns the {words.thing} first and "
        "the bias later.",
        [
            Picture(
                "faintest",
                "Every seed" if min(alphas) is None else f"Every seed at α = {min(alphas):g}",
                f"{words.test_accuracy} of each seed, and their mean (the thesis's Figure 3-2).",
                figures.bundle_panels(
                    faintest,
                    *axes,
                    min(len(models), 4),
                    chance=study.task.chance,
                    line_label="each seed",
                ),
                main=True,
            ),
            views.curves_picture(
                "curves",
                "The whole grid",
                panels,
                axes,
                columns=min(len(alphas), 4),
                chance=study.task.chance,
            ),
        ],
    )


def _sensitivity_section(
    rows: Sequence[Row], compared: Sequence[Cell], titles: Mapping[str, str], chance: float
) -> Section:
    panels: dict[str, dict[str, dict[str, Row]]] = {}
    for where in compared:
        pair = dict(zip((SHALLOW, DEEP), both_depths(rows, where), strict=True))
        panels.setdefault(place(where, titles), {})[where["variant"]] = pair
    return Section(
        "Which architectures",
        "The thesis names no architecture. Each variant changes one factor of the main grid, and "
        "keeps its seeds, splits and data order.",
        [
            Picture(
                "sensitivity",
                "Test AUC of each variant",
                f"The claim holds where {SHALLOW} lies to the right of {DEEP}.",
                figures.interval_plot(panels, "Test AUC", {"chance": chance}),
                main=True,
            )
        ],
    )
