"""The words, tables and figures of the evolutionary heads' report."""

from collections.abc import Callable

import numpy as np

from sbias.core import views
from sbias.core.curves import SELECTIONS, SPLITS, accuracy_curves
from sbias.core.findings import Curves
from sbias.data.source import Source
from sbias.methods.evolution import HEADS
from sbias.reporting import figures, verdicts
from sbias.reporting.hypotheses import Above
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim, Row, find
from sbias.reporting.tables import Table
from sbias.studies.thesis.evo_heads.claims import CONTROLS, gain_over, main_k
from sbias.training.jobs import Cell, Outcome, by_cell

_ARMS = {
    "evolution": "the published method",
    "random_survivors": "the same, but the survivors are drawn at random",
    "no_evolution": "the same heads, never replaced",
    "frozen_trunk": "evolution on an untrained trunk",
    "erm": "plain training of one head, at a usual learning rate",
}
_COMPARISON = {
    verdicts.REPRODUCED: "It beats",
    verdicts.NOT_REPRODUCED: "It gains nothing of interest over",
    verdicts.INCONCLUSIVE: "This run does not settle whether it beats",
}


def _label(cell: Cell) -> str:
    return f"{cell['arm']}, k={cell['k']}" if "k" in cell else cell["arm"]


def _main_cells(cells: list[Cell]) -> list[Cell]:
    k = main_k([cell["k"] for cell in cells if "k" in cell])
    return [cell for cell in cells if cell.get("k", k) == k]


def summary(cells: list[Cell], rows: list[Row], claims: list[Claim], words: views.Words) -> str:
    arms = {cell["arm"]: cell for cell in _main_cells(cells)}
    chosen = {arm: find(rows, selection="val", **cell) for arm, cell in arms.items()}
    if "evolution" not in arms:
        listed = "; ".join(f"{CONTROLS[arm]}, {row.text()}" for arm, row in chosen.items())
        return f"Test accuracy, with head and epoch chosen on validation data: {listed}."
    method = arms.pop("evolution")
    sentences = [
        f"With {method['k']} heads, and the head and epoch chosen on validation data, evolution "
        f"reaches {chosen['evolution'].text()} on the {words.unbiased}test set, where chance is "
        "50%."
    ]
    judged = {claim.id: claim.verdict for claim in claims}  # own data has no claims
    for arm in arms:
        plain = Above(gain_over(rows, method["k"], arm)).verdict()
        verdict = judged.get(f"beats_{arm}_k{method['k']}", plain)
        sentences.append(f"{_COMPARISON[verdict]} {CONTROLS[arm]}, at {chosen[arm].text()}.")
    sentences.append(
        f"Its peak is {find(rows, selection='oracle', **method).text()} if the test set itself "
        f"picks the head and epoch, and its average head ends at "
        f"{find(rows, 'mean_head_accuracy', **method).text()}."
    )
    return " ".join(sentences)


def tables(cells: list[Cell], rows: list[Row]) -> list[Table]:
    lines = {_label(cell): cell for cell in cells}
    single = views.rows_table(
        "Test accuracy of one head",
        rows,
        lines,
        {rule: {"selection": rule} for rule in SELECTIONS},
        "last: the last epoch's best head on validation data. val: head and epoch chosen on "
        "validation data. oracle: the maximum over heads and epochs on the test set.",
        "Arm",
    )
    ways = {"vote": "vote_accuracy", "mean prob.": "mean_probability_accuracy"}
    together = views.rows_table(
        "Test accuracy of all heads together",
        rows,
        {label: cell for label, cell in lines.items() if "k" in cell},
        {f"{w}, {s}": {"metric": ways[w], "selection": s} for w in ways for s in ("last", "val")},
        "Majority vote, and the class with the higher mean probability.",
        "Arm",
    )
    return [single, together] if together.body else [single]


def sections(
    source: Source, outcomes: list[Outcome], rows: list[Row], curves_of: Callable[[Outcome], Curves]
) -> list[Section]:
    words = views.words(source)
    cells = {_label(seeds[0].cell): seeds[0].cell for seeds in by_cell(outcomes)}
    main = {_label(cell): cell for cell in _main_cells(list(cells.values()))}
    arms = dict.fromkeys(cell["arm"] for cell in cells.values())
    side_by_side = {
        label: {rule: find(rows, selection=rule, **cell) for rule in SELECTIONS}
        for label, cell in cells.items()
    }
    groups = {
        title: views.rows_by_group(rows, source.group_names, selection, main)
        for title, selection in (("Chosen on validation data", "val"), ("Last epoch", "last"))
    }
    return [
        Section(
            "The arms side by side",
            " ".join(f"{arm}: {_ARMS[arm]}." for arm in arms)
            + " Arms share their seeds, data order and initial convolutions.",
            [
                Picture(
                    "arms",
                    "Test accuracy of each arm",
                    "Means with 95% intervals, and a dot per seed. Only last and val can be had "
                    "without test labels.",
                    figures.interval_plot(
                        {source.title: side_by_side},
                        "Test accuracy",
                        {"chance": 0.5} | ({} if words.own else {"published peak": 0.75}),
                    ),
                    main=True,
                ),
                _arm_curves(outcomes, curves_of),
            ],
        ),
        *_head_sections(outcomes),
        Section(
            "Who is misclassified",
            f"A head that follows the {words.attribute} is right on "
            f"{'some' if words.own else 'two'} groups and wrong on the others.",
            [
                views.groups_picture(
                    groups,
                    source.group_names,
                    "For the head chosen on validation data, at its best epoch and at the last.",
                    chance=0.5,
                ),
                views.averages_table(rows, cells, "val"),
            ],
        ),
        views.data_section([(source, outcomes[0].job.data)], SPLITS),
    ]


def _arm_curves(outcomes: list[Outcome], curves_of: Callable[[Outcome], Curves]) -> Picture:
    runs = by_cell(outcomes)
    sizes = list(dict.fromkeys(seeds[0].cell["k"] for seeds in runs if "k" in seeds[0].cell))
    panels = {
        f"k={k}" if k else "": {
            seeds[0].cell["arm"]: views.seed_curve(curves_of, seeds)
            for seeds in runs
            if seeds[0].cell.get("k", k) == k
        }
        for k in sizes or [0]
    }
    return views.curves_picture(
        "curves",
        "Test accuracy during training",
        panels,
        ("Epoch", "Test accuracy"),
        "At each epoch, the head that is best on validation data.",
        log_x=outcomes[0].record.rounds > 100,
    )


def _head_sections(outcomes: list[Outcome]) -> list[Section]:
    """The first seed's heads, as in the thesis's Figure 5-2: one picture per arm."""
    by_arm: dict[str, dict[str, figures.Curve]] = {}
    for run in (seeds[0] for seeds in by_cell(outcomes) if "k" in seeds[0].cell):
        for split in ("train", "test"):
            heads = accuracy_curves(run.record, split)[:, HEADS].T
            curve = figures.Curve(np.arange(heads.shape[1]), heads)
            by_arm.setdefault(run.cell["arm"], {})[f"k={run.cell['k']}, {split}"] = curve
    examples = outcomes[0].record.curves["train_count"][0].sum()
    pictures = [
        Picture(
            f"heads_{arm}",
            f"Every head: {arm}",
            f"Seed {outcomes[0].seed}, measured before the heads are replaced. Training accuracy "
            f"is on {examples:,} of the training examples.",
            figures.bundle_panels(panels, "Epoch", "Accuracy"),
            main=arm == "evolution",
        )
        for arm, panels in by_arm.items()
    ]
    text = (
        "Each thin line is one of the k places for a head, as in Figure 5-2 of the thesis. "
        "The published peak is the highest point of any test line."
    )
    return [Section("Every head", text, pictures)] if pictures else []
