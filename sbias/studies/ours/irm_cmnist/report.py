"""The report on Colored MNIST."""

from sbias.core.builders import MISSING, Column, Query, View, by, labelled
from sbias.core.findings import Findings
from sbias.reporting.page import Section
from sbias.reporting.results import Claim
from sbias.studies.ours.irm_cmnist.claims import NAMES, PUBLISHED


def findings(view: View, claims: list[Claim]) -> Findings:
    arms = labelled(view.cells, NAMES)

    def excess(cell: Query) -> str:
        row, published = view.row(cell), PUBLISHED.get(cell["arm"])
        return f"{100 * row.mean - published[1]:+.1f} points" if row and published else MISSING

    columns: dict[str, Column] = {
        "Train": {"split": "train"},
        "Published train": lambda cell: _published(cell, 0),
        "Test": {},
        "Published test": lambda cell: _published(cell, 1),
        "Test, ours minus published": excess,
    }
    caption = "A quarter of the labels are flipped, so the digit's shape gives 75% at best."
    table = view.table("Accuracy at the last step", "Arm", arms, columns, caption)
    splits, axes = by("split", ("train", "test")), ("Step", "Accuracy")
    section = Section(
        "Learning curves",
        "Colour agrees with the label in 80% and 90% of the two training environments, and in "
        "10% of the test set. IRM relies on colour until its penalty is switched on.",
        [view.curves("curves", "Training and test accuracy", panels=arms, lines=splits, axes=axes)],
    )
    each = (
        f"{view.mean(c)} for {name} (published: {_published(c, 1)})" for name, c in arms.items()
    )
    text = f"Test accuracy is {', '.join(each)}."
    note = "The paper tuned these hyperparameters on test accuracy. We use them as published."
    return Findings(text, view.rows, claims, [table], [section], [note])


def _published(cell: Query, index: int) -> str:
    return f"{PUBLISHED[cell['arm']][index]}%" if cell["arm"] in PUBLISHED else MISSING
