"""The words, tables and figures of the demonstration."""

from collections.abc import Mapping

from sbias.core import views
from sbias.core.curves import SELECTIONS, classifier_curves
from sbias.core.task import Task, twin_notes
from sbias.reporting.page import Section
from sbias.reporting.results import Row, find
from sbias.reporting.tables import Table
from sbias.training.jobs import Cell, Outcome, matching


def summary(task: Task, rows: list[Row], name: str) -> str:
    def ends(arm: str) -> str:
        plain = find(rows, dataset=name, arm=arm).text()
        worst = find(rows, "worst_group_accuracy", dataset=name, arm=arm).text()
        return f"{plain} (worst group {worst})" if task.own else plain

    twin = "" if task.source().no_twin else f", against {ends('unbiased')} for the unbiased twin"
    chance = f" Chance is {task.chance:.0%}." if task.own else ""
    return (
        f"On {task.titles[name]}, training on {'biased' if twin else 'the'} data ends at "
        f"{ends('biased')} on the {task.words.unbiased}test set{twin}.{chance}"
    )


def notes(task: Task) -> list[str]:
    if not (reason := task.source().no_twin):
        return twin_notes(task.source())
    return [
        f"The data has no unbiased twin, since {reason}: the arm biased is the data as it is. "
        "--config.data.plant=color plants a bias."
    ]


def table(task: Task, rows: list[Row], cells: Mapping[str, Cell]) -> Table:
    columns = {"train, last": {"split": "train"}}
    columns |= {f"test, {rule}": {"selection": rule} for rule in SELECTIONS}
    caption = "Test data is always unbiased. " if task.words.unbiased else ""
    if not task.source().no_twin:
        caption += "Both arms share their seeds, initial weights and order."
    return views.rows_table("Accuracy", rows, cells, columns, caption, "Trained on")


def sections(
    task: Task, rows: list[Row], cells: Mapping[str, Cell], outcomes: list[Outcome]
) -> list[Section]:
    drawn, curves, groups = [], {}, {}
    for name, source in task.sources.items():
        arms = {cell["arm"]: cell for cell in cells.values() if cell["dataset"] == name}
        drawn.append((source, task.dataset(name, outcomes[0].seed)))
        curves[source.title] = {
            f"{arm}, {split}": views.seed_curve(
                classifier_curves, matching(outcomes, **cell), split
            )
            for arm, cell in arms.items()
            for split in ("test", "train")
        }
        groups[source.title] = views.rows_by_group(rows, source.group_names, "last", arms)
    sign = "test accuracy settles at chance" if task.words.unbiased else "rare groups fail"
    title, axes = "Training and test accuracy", ("Epoch", "Accuracy")
    caption = f"At the last epoch, for {' and '.join(arms)} training."
    return [
        views.data_section(drawn, ("train", "test")),
        Section(
            "Learning curves",
            f"A network that takes the shortcut fits its training data while its {sign}.",
            [views.curves_picture("curves", title, curves, axes, chance=task.chance)],
        ),
        Section(
            "Who is misclassified",
            "A shortcut shows as groups near 100% beside groups near 0%, and a high flip rate.",
            [
                views.groups_picture(groups, source.group_names, caption, task.chance, main=True),
                views.averages_table(rows, cells, "last"),
            ],
        ),
    ]
