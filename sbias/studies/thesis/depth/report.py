"""The report on depth and bias."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from sbias.core import views
from sbias.core.builders import MISSING, Column, Labelled, Query, View, by, cross, summary
from sbias.core.findings import Findings
from sbias.core.task import Task
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim, difference, find, select
from sbias.reporting.tables import Table
from sbias.studies.thesis.depth import claims as depth_claims
from sbias.studies.thesis.depth.claims import BASE, DEEP, SHALLOW, both_depths, place, published_auc
from sbias.studies.thesis.depth.crossing import CROSSING, crossing_row
from sbias.training.jobs import Cell

_AUC = {"metric": "auc"}
_NOT_JUDGED = (
    f"Verdicts need {SHALLOW} and {DEEP}, with two alphas above 0, or on Color MNIST at α = 0.01 "
    "or Texture MNIST at α = 0.05, which this grid lacks."
)


def intensity(alpha: float | None) -> dict[str, float]:
    return {} if alpha is None else {"alpha": alpha}


def findings(task: Task, fitted: float, places: Sequence[tuple[str, Any]], view: View) -> Findings:
    """`places` are the data sets and alphas at which the two depths are compared."""
    rows, alphas, models = view.rows, view.distinct("alpha"), by("model", view.distinct("model"))
    grid = [{"dataset": name, "alpha": a, "variant": BASE} for name in task.titles for a in alphas]
    lines = {place(line, task.titles): line for line in grid}
    tables = [_auc_table(task, view, lines, models)]
    sections = [
        _data_section(task, alphas, view.outcomes[0].seed),
        _grid_section(task, view, lines, models),
        _curves_section(task, view, lines, models),
    ]
    if sum(map(bool, alphas)) > 1:
        swept = ({"dataset": d, "model": m, "variant": BASE} for d in task.titles for m in models)
        rows += [crossing_row(rows, cell, fitted) for cell in swept]
        tables.insert(0, _crossing_table(task, view, models, fitted))
        sections.insert(1, _crossing_section(task, view, models))
    claims = [] if task.own else depth_claims.claims(rows, task.titles)
    compared = depth_claims.comparisons(rows, places)
    if any(where["variant"] != BASE for where in compared):
        tables.append(_sensitivity_table(task, view, compared, claims))
        sections.append(_sensitivity_section(task, view, compared))
    paired = depth_claims.swept_pairs(rows)
    text = _summary(task, view, lines, models, claims)
    rows += [difference(*both_depths(rows, {"dataset": name}, CROSSING)) for name in paired]
    rows += [difference(*both_depths(rows, where)) for where in compared]
    notes = [] if claims or task.own else [_NOT_JUDGED]
    return Findings(text, rows, claims, tables, sections, notes)


def _summary(task: Task, view: View, lines: Labelled, models: Labelled, claims: list[Claim]) -> str:
    def each_model(query: Query) -> str:
        return ", ".join(f"{view.mean(query, model)} for {name}" for name, model in models.items())

    sentences = []
    for name, title in task.titles.items():
        crossings = select(view.rows, CROSSING, dataset=name)
        if crossings and all(row.finite for row in crossings):
            each = each_model({"dataset": name, "metric": CROSSING})
            sentences.append(f"On {title}, CNNs take the shortcut from a bias intensity of {each}.")
    if not sentences:
        sentences = [
            f"On {label}, mean test accuracy over training is {each_model({**at, **_AUC})}."
            for label, at in list(lines.items())[: None if task.own else 1]
        ]
    leading = [claim for claim in claims if claim.primary] or claims
    verdicts = (f"{c.statement} {c.verdict.capitalize()}: {c.measured}." for c in leading)
    return summary(*sentences, *verdicts, f"Chance is {task.chance:.0%}.")


def _crossing_table(task: Task, view: View, models: Labelled, fitted: float) -> Table:
    def entry(line: Query, model: str) -> str:
        row = find(view.rows, CROSSING, model=model, **line)
        whole = len(row.finite) == len(row.seeds)
        return row.text() + ("" if whole else f" ({len(row.finite)} of {len(row.seeds)} seeds)")

    return view.table(
        "The bias intensity α at which the flip rate reaches 50%",
        "Trained on",
        by("dataset", task.titles),
        {model: functools.partial(entry, model=model) for model in models},
        "A larger α means that the network resists a stronger bias. It is interpolated for each "
        f"seed, between networks with a training accuracy of at least {fitted:.0%}.",
    )


def _crossing_section(task: Task, view: View, models: Labelled) -> Section:
    picture = view.curves(
        "flips",
        "Flip rate against the intensity of the bias",
        f"At the last epoch. If the claim holds, {SHALLOW} lies furthest to the right.",
        panels=by("dataset", task.titles),
        lines={name: {**m, "variant": BASE, "metric": "flip_rate"} for name, m in models.items()},
        axes=("α", "Flip rate"),
        against=("alpha", sorted(filter(None, view.distinct("alpha")))),
        chance=None,
        log_x=True,
    )
    text = "The flip rate is how often swapping only the attribute changes the prediction."
    return Section("Where the shortcut appears", text, [picture])


def _auc_table(task: Task, view: View, lines: Labelled, models: Labelled) -> Table:
    title, caption = "Area under the test accuracy curve", "The area covers the trained epochs."
    if task.own:
        metrics = by("metric", {"auc": "AUC", "worst_group_accuracy": "worst group"})
        title += ", and the worst group at the last epoch"
        return view.table(title, "Trained on", cross(lines, metrics), models, caption)

    def entry(line: Query, model: str) -> str:
        published = published_auc(line["dataset"], line["alpha"], model)
        return f"{view.text(line, models[model], _AUC)} / {published or MISSING}"

    return view.table(
        f"{title}: measured / published (Figure 3-3)",
        "Trained on",
        lines,
        {model: functools.partial(entry, model=model) for model in models},
        "Training data is biased and test data is not. So 50% means that the network learned the "
        f"bias, and 100% that it learned the digit. {caption}",
    )


def _sensitivity_table(task: Task, view: View, compared: list[Cell], claims: list[Claim]) -> Table:
    def means(metric: str, split: str = "test") -> Column:
        def entry(where: Query) -> str:
            measure = {"metric": metric, "split": split}
            return "/".join(view.mean(where, measure, {"model": m}) for m in (SHALLOW, DEEP))

        return entry

    columns: dict[str, Column] = {
        "Training accuracy": means("accuracy", "train"),
        "Flip rate": means("flip_rate"),
        "AUC": means("auc"),
        "AUC difference": lambda where: difference(*both_depths(view.rows, dict(where))).text(),
    }
    if claims:
        judged = {claim.id: claim.verdict for claim in claims}
        columns["Verdict"] = lambda where: judged[f"{where['dataset']}_{where['variant']}"]
    return view.table(
        f"Sensitivity: {SHALLOW}/{DEEP}, with one factor changed at a time",
        "Trained on, variant",
        {f"{place(where, task.titles)}, {where['variant']}": where for where in compared},
        columns,
        "Training accuracy and flip rate are those of the last epoch. A low AUC shows a shortcut "
        "only where the flip rate is high; with low training accuracy it shows underfitting.",
    )


def _sensitivity_section(task: Task, view: View, compared: list[Cell]) -> Section:
    picture = view.intervals(
        "sensitivity",
        "Test AUC of each variant",
        f"The claim holds where {SHALLOW} lies to the right of {DEEP}.",
        panels={place(where, task.titles): where | _AUC for where in compared},
        lines=by("variant", view.distinct("variant")),
        colours=by("model", (SHALLOW, DEEP)),
        axis="Test AUC",
    )
    text = (
        "The thesis names no architecture. Each variant changes one factor of the main grid, and "
        "keeps its seeds, splits and data order."
    )
    return Section("Other architectures", text, [picture])


def _data_section(task: Task, alphas: Sequence[Any], seed: int) -> Section:
    samples: dict[str, dict[str, np.ndarray]] = {title: {} for title in task.titles.values()}
    for name, source in task.sources.items():
        for alpha in alphas:
            data = task.dataset(name, seed, **intensity(alpha))
            groups = views.group_samples(data, source.pool, source.group_names, "train", each=1)
            together = {f"α = {alpha or 0:g}": np.concatenate(list(groups.values()))}
            samples[source.title] |= groups if alpha is None else together
    text, caption = views.data_text(source), "One training image of each group."
    if source.planted:
        text = f"The intensity α fades the attribute, and never the {task.words.thing}."
        caption += " At α = 0.01 the attribute spans under three grey levels."
    return Section("The data", text, [views.samples_picture(samples, source.group_names, caption)])


def _grid_section(task: Task, view: View, lines: Labelled, models: Labelled) -> Section:
    cells = cross(lines, models)
    measured = [100 * find(view.rows, "auc", **cell).mean for cell in cells.values()]
    panels = {"Measured": np.reshape(measured, (len(lines), -1))}
    if not task.own:
        published = [published_auc(c["dataset"], c["alpha"], c["model"]) for c in cells.values()]
        panels["Published"] = np.array(published, float).reshape(len(lines), -1)
    picture = Picture(
        "auc",
        "Test AUC" if task.own else "Test AUC beside the published table",
        "Area under the mean test accuracy curve, in percent (the thesis's Figure 3-3).",
        figures.heatmap(panels, list(lines), list(models), ".1f", 100 * task.chance, 100, 2),
        main=True,
    )
    text = (
        "Depth can matter only where the bias is neither too faint to learn nor too strong to miss."
    )
    return Section("The grid", text, [picture, view.averages(cells)])


def _curves_section(task: Task, view: View, lines: Labelled, models: Labelled) -> Section:
    alphas, words = view.distinct("alpha"), task.words
    faintest = {"alpha": min(alphas), "variant": BASE}
    cells = cross(by("dataset", task.titles), models)
    every_seed = Picture(
        "faintest",
        "Every seed" if min(alphas) is None else f"Every seed at α = {min(alphas):g}",
        f"{words.test_accuracy} of each seed, and their mean (the thesis's Figure 3-2).",
        figures.bundle_panels(
            {label: curve for label, c in cells.items() if (curve := view.curve(c, faintest))},
            "Epoch",
            "Test accuracy",
            min(len(models), 4),
            chance=task.chance,
            line_label="each seed",
        ),
        main=True,
    )
    panels = {label.replace(" = ", "\xa0=\xa0"): line for label, line in lines.items()}
    columns = min(len(alphas), 4)
    whole = view.curves("curves", "The whole grid", panels=panels, lines=models, columns=columns)
    text = (
        f"A curve that rises and then falls shows a network that learns the {words.thing} first "
        "and the bias later."
    )
    return Section("Learning curves", text, [every_seed, whole])
