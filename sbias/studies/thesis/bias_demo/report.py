"""The report on a CNN trained with and without the bias."""

from sbias.core import views
from sbias.core.builders import Query, View, by, cross, labelled, summary
from sbias.core.findings import Findings
from sbias.core.task import Task, control_notes
from sbias.reporting.page import Section
from sbias.studies.thesis.bias_demo.claims import claims


def findings(task: Task, view: View, looks: int) -> Findings:
    source, datasets = task.source(), by("dataset", task.titles)
    cells, arms = labelled(view.cells, task.titles), labelled(view.cells, omit=["dataset"])
    caption = "The test set is always unbiased. " if task.words.unbiased else ""
    notes = control_notes(source)
    if source.no_control:
        notes = [
            f"There is no unbiased control, since {source.no_control}. The arm called biased "
            "trains on the data as it is. To plant a bias, add --config.data.plant=color."
        ]
    else:
        caption += "The arms share their seeds, initial weights and data order."
    tested = by("selection", views.CHECKPOINTS, "test, {}")
    columns = {"train, last epoch": {"split": "train"}, **tested}
    table = view.table("Accuracy", "Trained on", cells, columns, caption)
    curves = view.curves(
        "curves",
        "Training and test accuracy",
        panels=datasets,
        lines=cross(arms, by("split", ("test", "train"))),
        axes=("Epoch", "Accuracy"),
    )
    groups = view.groups(datasets, arms, "At the last epoch.", main=True)
    drawn = [(task.source(name), task.dataset(name, view.outcomes[0].seed)) for name in task.titles]
    sign = "test accuracy settles at chance" if task.words.unbiased else "rare groups fail"
    sections = [
        views.data_section(drawn, ("train", "test")),
        Section(
            "Learning curves",
            f"A network that takes the shortcut fits its training data while its {sign}.",
            [curves],
        ),
        Section(
            "Which groups are misclassified",
            "A network that takes the shortcut scores near 100% on bias-aligned groups and near 0% "
            "on bias-conflicting ones, and has a high flip rate.",
            [groups, view.averages(cells)],
        ),
    ]
    each = (_sentence(task, view, title, query) for title, query in datasets.items())
    text = summary(*each, f"Chance is {task.chance:.0%}.")
    return Findings(
        text, view.rows, claims(view.rows, task.titles, looks), [table], sections, notes
    )


def _sentence(task: Task, view: View, title: str, dataset: Query) -> str:
    def score(arm: str) -> str:
        overall = view.mean(dataset, {"arm": arm})
        worst = view.mean(dataset, {"arm": arm, "metric": "worst_group_accuracy"})
        return f"{overall} (worst group {worst})" if task.own else overall

    result = f"reaches {score('biased')} {task.words.test_accuracy.lower()}"
    if task.source().no_control:
        return f"On {title}, a CNN {result}."
    return (
        f"On {title}, a CNN trained on biased data {result}, against {score('unbiased')} when it "
        "is trained without the bias."
    )
