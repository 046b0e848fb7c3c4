"""The report on a ViT's attention heads."""

import functools

import numpy as np

from sbias.core import views
from sbias.core.builders import Labelled, Query, View, by, cross, summary
from sbias.core.findings import Findings
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim
from sbias.reporting.tables import Table
from sbias.studies.poster.vit_heads.claims import OTHER_RATE, POSTER_FORMULA
from sbias.studies.poster.vit_heads.data import Images
from sbias.studies.poster.vit_heads.pictures import head_pictures
from sbias.studies.poster.vit_heads.rows import ARMS

_ARMS = {arm.label: {"heads": name, "selection": "val"} for name, arm in ARMS.items()}
_ALL, _BEST = _ARMS["all heads"], _ARMS["best head"]
_ALL_AND_BEST = {"All heads": _ALL, "Best head": _BEST}
_CURVES: Labelled = {
    "training data": {"split": "train"},
    "in distribution": {"split": "biased_test"},
    "out of distribution": {},
    "out of distribution, best head": {"metric": "best_head_accuracy"},
}


def findings(view: View, images: Images, other_rate: float, claims: list[Claim]) -> Findings:
    """Most figures show the first correlation, with λ = 0 and the next λ."""
    words, correlation = images.words, images.correlations[0]
    biased = [cell for cell in view.cells if cell["training"] == "biased"]
    first = [cell for cell in biased if cell["correlation"] == correlation]
    main = {f"λ = {cell['weight']:g}": cell for cell in first[:2]}
    variants = {POSTER_FORMULA: "the poster's formula", OTHER_RATE: f"rate {other_rate:g}"}
    shown = main | {
        f"λ = {cell['weight']:g}, {variants[cell['training']]}": cell
        for cell in view.cells
        if cell["training"] in variants
    }
    control = {f"{c['training']} control": c for c in view.cells if c["training"] == "unbiased"}
    marks = {label: row.mean for label, c in control.items() if (row := view.row(c, _ALL))}
    plot = functools.partial(view.intervals, marks=marks)
    arms = plot(
        "arms",
        "Test accuracy out of distribution and in distribution",
        f"At correlation {correlation:g}, with the epoch chosen on validation data.",
        panels=by("split", {"test": "Out of distribution", "biased_test": "In distribution"}),
        lines=_ARMS,
        colours=shown,
    )
    chosen = f"Head and epoch are chosen on {words.unbiased}validation data."
    sweep = plot(
        "sweep",
        "Out-of-distribution accuracy by correlation and λ",
        chosen,
        panels={title: {**heads, "training": "biased"} for title, heads in _ALL_AND_BEST.items()},
        lines=by("correlation", sorted(images.correlations), "correlation {:g}"),
        colours=by("weight", sorted(cell["weight"] for cell in first), "λ = {:g}"),
        axis=words.test_accuracy,
        main=len(biased) > len(main),
    )
    curves = view.curves(
        "curves",
        "Accuracy during training",
        "With all heads, except where marked.",
        panels=shown | control,
        lines=_CURVES,
        axes=("Epoch", "Accuracy"),
    )
    groups = view.groups(_ALL_AND_BEST, main, chosen)
    by_heads = cross(main, by("heads", {name: arm.label for name, arm in ARMS.items()}))
    sections = [
        Section(
            "The arms side by side",
            "λ is the weight of the diversity loss, so λ = 0 is ERM. Choosing heads masks the "
            "others in one trained network. All runs share their seeds, initial weights and data "
            "order. The random head is the mean over all single heads.",
            [_zoomed(arms), sweep, curves],
        ),
        Section(
            "Each head alone",
            "Head numbers mean nothing across seeds, so each seed's heads are ranked by their "
            f"{words.unbiased}validation accuracy at the last epoch.",
            head_pictures(view, shown, words),
        ),
        Section(
            "Which groups are misclassified",
            f"A network that predicts from the {words.attribute} fails on the bias-conflicting "
            "groups, which are rare in training.",
            [groups, view.averages(by_heads)],
        ),
        Section("The data", images.text, [_samples(view, images, first[0], control)]),
    ]
    scores = (
        f"{view.mean(cell, _ALL)} with all heads and {view.mean(cell, _BEST)} with the best head "
        + (f"under the diversity loss ({label})" if cell["weight"] else "under ERM")
        for label, cell in main.items()
    )
    text = summary(
        f"The ViT's {words.test_accuracy.lower()} is {', against '.join(scores)}.",
        f"In training, the attribute agrees with the label at correlation {correlation:g}.",
        *(f"Training without the bias reaches {view.text(c, _ALL)}." for c in control.values()),
    )
    note = (
        f"{images.summary.sizes['val']:,} validation {words.example}s choose the heads and the "
        f"epoch. They are {'unbiased' if words.unbiased else 'as given'}, except in the arms that "
        'select on biased data. The test set chooses nothing, except where marked "chosen on test".'
    )
    ordered = sorted(biased, key=lambda cell: (cell["correlation"], cell["weight"]))
    settings = {f"{cell['correlation']:g}, {cell['weight']:g}": cell for cell in ordered} | control
    tables = _tables(view, images, shown, settings)
    return Findings(text, view.rows, claims, tables, sections, [note])


def _tables(view: View, images: Images, shown: Labelled, settings: Labelled) -> list[Table]:
    test = "Unbiased" if images.words.unbiased else "As given"
    arms = view.table(
        f"Test accuracy of each arm at correlation {images.correlations[0]:g}",
        "Training, heads",
        cross(shown, _ARMS),
        {
            test: {},
            f"{test}, last epoch": {"selection": "last"},
            "In distribution": {"split": "biased_test"},
        },
        "Heads are chosen on the arm's validation data. So is the epoch, except where marked.",
    )
    columns = {label: _ARMS[label] for label in ("all heads", "best head", "best subset")}
    sweep = view.table(
        f"{images.words.test_accuracy} by correlation and λ",
        "Correlation, λ",
        settings,
        columns | {"best head, chosen on test": _BEST | {"selection": "oracle"}},
        "Heads and epoch are chosen on validation data, except in the last column.",
    )
    return [arms, sweep]


def _samples(view: View, images: Images, biased: Query, control: Labelled) -> Picture:
    classes, grid = images.class_names[:4], {}
    for label, cell in {"biased training": biased, **control}.items():
        job, by_class = view.runs(cell)[0].job, {}
        for index, name in enumerate(classes):
            members = np.flatnonzero(job.data.train.label == index)
            if images.words.own:  # whose splits begin with one image of each group
                members = np.random.RandomState(0).permutation(members)
            examples = job.data.train.take(members[: 20 // len(classes)])
            by_class[name] = np.asarray(job.data.images(job.pool, examples))
        grid[label] = by_class
    caption = f"Some training {images.words.example}s of seed {job.seed}."
    return Picture("samples", "Training samples", caption, figures.sample_grid(grid))


def _zoomed(picture: Picture) -> Picture:
    """Fits each panel's scale to its data: these arms differ by a few points."""
    from matplotlib import ticker  # late, like the other figures

    for ax in views.axes_of(picture):
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        ax.xaxis.set_major_formatter(ticker.PercentFormatter(1))
        ax.autoscale(axis="x")
    return picture
