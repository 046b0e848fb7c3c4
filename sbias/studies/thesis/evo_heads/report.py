"""The report on evolutionary heads."""

from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core import views
from sbias.core.builders import SINGLE_PANEL, Labelled, Query, View, by, cross, labelled, summary
from sbias.core.curves import SPLITS, accuracy_curves
from sbias.core.findings import Findings
from sbias.core.task import Task
from sbias.methods.evolution import HEADS, EvolvingHeads
from sbias.reporting import figures, verdicts
from sbias.reporting.hypotheses import Above
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Claim
from sbias.reporting.tables import Table
from sbias.studies.thesis.evo_heads.claims import CONTROLS, gain_over, main_k
from sbias.training.jobs import by_cell

_ARMS = {
    "evolution": "keeps the heads that validate best, and mutates them",
    "random_survivors": "keeps and mutates random heads",
    "no_evolution": "never replaces a head",
    "frozen_trunk": "evolves heads on an untrained trunk",
    "erm": "ordinary training (ERM) of one head",
}
_COMPARISON = {
    verdicts.REPRODUCED: "Evolution beats",
    verdicts.NOT_REPRODUCED: "Evolution gains little or nothing over",
    verdicts.INCONCLUSIVE: "This run does not settle whether evolution beats",
}
_CHOSEN = {"selection": "val"}
_CHECKPOINTS = by("selection", views.CHECKPOINTS)
_WITHOUT_TEST_LABELS = by("selection", {s: views.CHECKPOINTS[s] for s in ("val", "last")})


def findings(task: Task, view: View, claims: list[Claim], rules: Sequence[str]) -> Findings:
    """`rules` names the arms that are the user's selection rules."""
    described = _ARMS | dict.fromkeys(rules, "your selection rule")
    source, sizes, cells = task.source(), view.distinct("k"), labelled(view.cells)
    k = main_k([cell["k"] for cell in view.cells if "k" in cell and cell.get("arm") in described])
    lines = labelled(view.cells, omit=["k"])
    main: dict[str, Query] = {}  # each arm once, with k heads if it has such a cell
    for cell in sorted(view.cells, key=lambda cell: cell.get("k", k) != k):
        (label,) = labelled([cell], omit=["k"])
        main.setdefault(label, cell)
    arms = view.intervals(
        "arms",
        "Test accuracy of each arm",
        "Choosing on the test set is an oracle: it needs the test labels.",
        panels={source.title: {}},
        lines=cells,
        colours=_CHECKPOINTS,
        marks={"chance": view.chance} | ({} if task.own else {"published peak": 0.75}),
    )
    curves = view.curves(
        "curves",
        "Test accuracy during training",
        "Each epoch shows the head with the best validation accuracy.",
        panels=by("k", sizes, "k={}") or SINGLE_PANEL,
        lines=lines,
        log_x=view.outcomes[0].record.rounds > 100,
    )
    caption = "For the head with the best validation accuracy."
    groups = view.groups(_WITHOUT_TEST_LABELS, main, caption)
    sections = [
        Section(
            "The arms side by side",
            "An arm is one way of training, and k is its number of heads. All arms share their "
            "seeds, data order and initial convolutions.",
            [arms, *_against_k(view, lines), curves],
        ),
        *_every_head(view),
        Section(
            "Which groups are misclassified",
            f"A head that predicts from the {task.words.attribute} is accurate on the bias-aligned "
            "groups, and fails on the bias-conflicting ones.",
            [groups, view.averages(cells, "val")],
        ),
        views.data_section([(source, view.outcomes[0].job.data)], SPLITS),
    ]
    note = (
        f"The same {source.sizes['val']} {task.words.unbiased}validation examples drive the "
        "evolution and choose the head and epoch. The test set chooses nothing, except where a "
        'result is marked "chosen on test".'
    )
    text, tables = _summary(task, view, main, claims, rules), _tables(task, view, main, described)
    return Findings(text, view.rows, claims, tables, sections, [note])


def _against_k(view: View, lines: Labelled) -> list[Picture]:
    sizes = sorted(view.distinct("k"))
    if len(sizes) < 2:
        return []
    picture = view.curves(
        "k",
        "Test accuracy against the number of heads",
        "The accuracy of one head. A maximum over more heads is higher by luck alone, so choosing "
        "on the test set flatters a large k.",
        panels=_CHECKPOINTS,
        lines=lines,
        axes=("Heads (k)", "Test accuracy"),
        against=("k", sizes),
        log_x=True,
        levels=list(labelled(cell for cell in view.cells if "k" not in cell)),
    )
    for ax in views.axes_of(picture):
        ax.set_xticks(sizes, [str(k) for k in sizes])
    return [picture]


def _summary(
    task: Task, view: View, main: Labelled, claims: list[Claim], rules: Sequence[str]
) -> str:
    accuracy = task.words.test_accuracy.lower()
    if not (method := main.get("evolution")):
        each = (f"{view.mean(c, _CHOSEN)} for {CONTROLS.get(a, a)}" for a, c in main.items())
        return f"The {accuracy} is {', '.join(each)}."
    k, judged = method["k"], {claim.id: claim.verdict for claim in claims}
    against = " and ".join(
        f"{view.mean(main[arm], _CHOSEN)} for {CONTROLS[arm]}"
        for arm in ("erm", "random_survivors")
        if arm in main
    )

    def comparison(arm: str) -> str:
        unjudged = Above(gain_over(view.rows, k, arm)).verdict()  # a user's data has no claims
        verdict = judged.get(f"beats_{arm}_k{k}", unjudged)
        return (
            f"{_COMPARISON[verdict]} {CONTROLS[arm]}, which scores {view.text(main[arm], _CHOSEN)}."
        )

    def own_rule(arm: str) -> str:
        gain = gain_over(view.rows, k, "evolution", of=arm)
        return (
            f"Your rule {arm} scores {view.text(main[arm], _CHOSEN)}. Paired by seed, its gain "
            f"over evolution is {gain.text()}."
        )

    return summary(
        f"Evolution with {k} heads reaches {view.mean(method, _CHOSEN)} {accuracy}, against "
        f"{against or '50% for chance'}.",
        "The head and the epoch are chosen on validation data, and chance is 50%.",
        *(comparison(arm) for arm in CONTROLS if arm in main),
        *map(own_rule, rules),
        f"If chosen on test data, evolution peaks at "
        f"{view.text(method, {'selection': 'oracle'})}. Its average head ends at "
        f"{view.text(method, {'metric': 'mean_head_accuracy'})}.",
    )


def _tables(task: Task, view: View, main: Labelled, described: Mapping[str, str]) -> list[Table]:
    cells, vote = labelled(view.cells), {"metric": "vote_accuracy"}
    headline = view.table(
        f"{task.words.test_accuracy} on {task.source().title}",
        "Arm",
        main,
        {"What it does": lambda c: described.get(c.get("arm", ""), ""), "Accuracy": _CHOSEN},
        "Means over seeds with 95% intervals. Head and epoch are chosen on validation data.",
    )
    single = view.table(
        "Test accuracy of one head",
        "Arm",
        cells,
        _CHECKPOINTS,
        "At the last epoch, the head is chosen on validation data. The other columns choose both "
        "the head and the epoch.",
    )
    together = view.table(
        "Test accuracy of all heads together",
        "Arm",
        {label: cell for label, cell in cells.items() if view.row(cell, vote)},
        cross(
            {"vote": vote, "mean": {"metric": "mean_probability_accuracy"}}, _WITHOUT_TEST_LABELS
        ),
        "The heads predict by majority vote, or by the class with the higher mean probability.",
    )
    return [table for table in (headline, single, together) if table.body]


def _every_head(view: View) -> list[Section]:
    """The first seed's heads, as in the thesis's Figure 5-2: one picture per arm."""
    by_arm: dict[str, dict[str, figures.Curve]] = {}
    for run, *_ in by_cell(view.outcomes):
        if not isinstance(run.job.learner, EvolvingHeads):
            continue
        (arm,) = labelled([run.cell], omit=["k"])
        for split in ("train", "test"):
            heads = accuracy_curves(run.record, split)[:, HEADS].T
            curve = figures.Curve(np.arange(heads.shape[1]), heads)
            by_arm.setdefault(arm, {})[f"k={len(heads)}, {split}"] = curve
    first = view.outcomes[0]
    pictures = [
        Picture(
            f"heads_{arm}",
            f"Every head: {arm}",
            f"Seed {first.seed}, measured before the heads are replaced. Training accuracy is "
            f"measured on {first.record.curves['train_count'][0].sum():,} training examples.",
            figures.bundle_panels(panels, "Epoch", "Accuracy"),
            main=arm == "evolution",
        )
        for arm, panels in by_arm.items()
    ]
    text = (
        "Each thin line is one of the k heads and its replacements, as in Figure 5-2 of the "
        "thesis. The published peak is the highest point of any test line."
    )
    return [Section("Every head", text, pictures)] if pictures else []
