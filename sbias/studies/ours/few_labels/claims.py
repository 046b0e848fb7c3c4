"""Our goals for distrust, and its controls."""

from collections.abc import Iterator, Mapping, Sequence

from sbias.core.findings import OUR_CONTROL, titles_of
from sbias.data.own.load import OWN
from sbias.reporting.hypotheses import Above, Hypothesis, Within, all_of, judge
from sbias.reporting.preconditions import nothing_to_mitigate, unless
from sbias.reporting.results import Claim, Results, Row, difference, find, select
from sbias.reporting.rows import mean_of
from sbias.reporting.verdicts import STAYS

NAMES = {
    "distrust": "distrust",
    "spectrum": "spectral distrust",
    "random_spectrum": "random frequencies erased",
    "val_only": "unbiased examples only",
    "both_sets": "biased and unbiased examples",
    "random_inputs": "random inputs erased",
    "erm": "ERM",
    "unbiased": "unbiased control",
}
_CONTROLS = ("val_only", "both_sets", "random_inputs")
_UNLABELLED = ("erm", "unbiased")
_GOALS, _GOAL_LABELS = {"color_mnist": 0.98, "two_bin_mnist": 0.90}, 199


def metric_of(rows: Sequence[Row]) -> str:
    """Where the attribute is the data's own, the test set may be as biased as training.

    Overall accuracy would then reward the shortcut. Only a planted attribute has a flip rate.
    """
    is_planted = not select(rows, dataset=OWN) or select(rows, "flip_rate")
    return "accuracy" if is_planted else "group_mean_accuracy"


def claims(
    rows: list[Row], titles: Mapping[str, str], arms: Sequence[str], labels: int
) -> list[Claim]:
    """Distrust's gain over the labels alone is primary on the data sets with a goal. Spectral
    distrust's goal is primary on the jittered ones. With neither kind, the first stands in."""
    moving = [name for name in titles if name.startswith("jittered_") and "spectrum" in arms]
    primary = [name for name in titles if name in _GOALS] or ([] if moving else list(titles)[:1])
    hypotheses: list[Hypothesis] = []
    metric = metric_of(rows)
    for name, title in titles.items():
        by_arm = {
            arm: find(
                rows, metric, dataset=name, arm=arm, labels=0 if arm in _UNLABELLED else labels
            )
            for arm in arms
        }
        means = {arm: row.mean for arm, row in by_arm.items()}
        can_tell = "erm" in arms and name != OWN  # whose level of chance the rows do not give
        obstacle = nothing_to_mitigate(means["erm"], means.get("unbiased")) if can_tell else ""
        if "distrust" in arms:
            hypotheses += unless(
                obstacle, _hypotheses(by_arm, name, title, labels, name in primary)
            )
        if "spectrum" in arms:
            hypotheses += unless(obstacle, _in_spectrum(by_arm, name, title, name in moving))
    return judge(hypotheses)


def judge_again(stored: Results) -> list[Claim]:
    rows, config = stored.rows, stored.config
    return claims(rows, titles_of(rows), config["arms"], max(config["labels"]))


def _hypotheses(
    by_arm: Mapping[str, Row], name: str, title: str, labels: int, primary: bool
) -> Iterator[Hypothesis]:
    ours = by_arm["distrust"]
    gains = {arm: difference(ours, row) for arm, row in by_arm.items() if arm in _CONTROLS}
    if alone := by_arm.get("val_only"):
        statement = f"On {title}, distrust beats training only on the {labels} unbiased examples."
        yield _beats(
            f"{name}_beats_labels_alone",
            statement,
            gains["val_only"],
            primary,
            _control_text(alone),
        )
    if name in _GOALS and labels == _GOAL_LABELS:
        yield Hypothesis(
            f"{name}_goal",
            f"On {title}, distrust reaches {_GOALS[name]:.0%} with {labels} labels.",
            "not measured (our goal)",
            f"The last epoch's interval is at least {_GOALS[name]:.0%}.",
            Within(ours, _GOALS[name]),
        )
    if gains:
        yield Hypothesis(
            f"{name}_controls",
            f"On {title}, distrust beats the other uses of the same {labels} labels.",
            "not measured (our controls)",
            "At the last epoch, every paired interval of the gain is above 0.",
            all_of(*(Above(gain, name=f"{NAMES[arm]}:") for arm, gain in gains.items())),
        )


def _in_spectrum(
    by_arm: Mapping[str, Row], name: str, title: str, primary: bool
) -> Iterator[Hypothesis]:
    ours = by_arm["spectrum"]
    if (alone := by_arm.get("val_only")) and (ceiling := by_arm.get("unbiased")):
        yield Hypothesis(
            f"{name}_spectrum_halves_the_gap",
            f"On {title}, spectral distrust closes half the gap to the unbiased control.",
            "not measured (our goal)",
            "At the last epoch, the paired interval of its lead over the midpoint between "
            "training only on the unbiased examples and the unbiased control is above 0.",
            Above(difference(ours, mean_of([alone, ceiling], {"arm": "midpoint"})), by=STAYS),
            primary=primary,
            control=_control_text(alone),
            figure=ours,
        )
    if scrambled := by_arm.get("random_spectrum"):
        statement = f"On {title}, spectral distrust beats erasing random frequencies."
        yield _beats(f"{name}_spectrum_control", statement, difference(ours, scrambled))


def _beats(
    name: str, statement: str, gain: Row, primary: bool = False, control: str = ""
) -> Hypothesis:
    rule = "At the last epoch, the paired interval of the gain is above 0."
    condition = Above(gain, by=STAYS if primary else 0)
    return Hypothesis(
        name, statement, OUR_CONTROL, rule, condition, primary=primary, control=control
    )


def _control_text(alone: Row) -> str:
    return f"unbiased examples only {alone.amount(alone.mean)}"
