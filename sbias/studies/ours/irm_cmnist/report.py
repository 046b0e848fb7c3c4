"""The words, table and figure of the Colored MNIST study."""

from collections.abc import Callable, Sequence

from sbias.core import views
from sbias.core.findings import Curves, Findings
from sbias.reporting.page import Section
from sbias.reporting.results import Claim, Row, find
from sbias.reporting.tables import Table
from sbias.studies.ours.irm_cmnist.claims import NAMES, PUBLISHED
from sbias.training.jobs import Outcome, by_cell


def findings(
    rows: list[Row],
    claims: list[Claim],
    runs: list[Outcome],
    curves_of: Callable[[Outcome], Curves],
) -> Findings:
    arms = {seeds[0].cell["arm"]: seeds for seeds in by_cell(runs)}
    summary = " ".join(
        f"{NAMES[arm]} tests at {find(rows, arm=arm).text()} (published: {PUBLISHED[arm][1]}%)."
        for arm in arms
    )
    panels = {
        NAMES[arm]: {
            split: views.seed_curve(curves_of, seeds, split) for split in ("train", "test")
        }
        for arm, seeds in arms.items()
    }
    section = Section(
        "Learning curves",
        "Colour agrees with the label in 80% and 90% of the two training environments, and in "
        "10% of the test set. IRM follows it until its penalty is switched on.",
        [
            views.curves_picture(
                "curves", "Training and test accuracy", panels, ("Step", "Accuracy")
            )
        ],
    )
    notes = ["The source's authors tuned these settings on test accuracy. We use them as given."]
    return Findings(summary, rows, claims, [_table(rows, list(arms))], [section], notes)


def _table(rows: list[Row], arms: Sequence[str]) -> Table:
    return Table(
        "Accuracy at the last step",
        ["Arm", "Train", "Published", "Test", "Published", "Test, ours minus published"],
        [
            [
                NAMES[arm],
                find(rows, split="train", arm=arm).text(),
                f"{PUBLISHED[arm][0]}%",
                find(rows, arm=arm).text(),
                f"{PUBLISHED[arm][1]}%",
                f"{100 * find(rows, arm=arm).mean - PUBLISHED[arm][1]:+.1f} points",
            ]
            for arm in arms
        ],
        "A quarter of the labels are flipped, so shape alone reaches 75% at best.",
    )
