"""The thesis's claim that a CNN takes the shortcut (§2.3), and our control."""

from collections.abc import Mapping

from sbias.core.findings import OUR_CONTROL, titles_of
from sbias.reporting.hypotheses import SOURCE, Above, Hypothesis, Within, all_of, judge
from sbias.reporting.preconditions import unlearned, unless
from sbias.reporting.results import Claim, Results, Row, difference, find
from sbias.reporting.verdicts import CHANCE, PERFECT

_CLAIMED_FOR = ("color_mnist", "two_bin_mnist", "cats_and_dogs")


def claims(rows: list[Row], titles: Mapping[str, str], looks: int = 1) -> list[Claim]:
    judged = [name for name in titles if name in _CLAIMED_FOR]
    return judge((each for name in judged for each in _hypotheses(rows, name, titles[name])), looks)


def judge_again(stored: Results) -> list[Claim]:
    return claims(stored.rows, titles_of(stored.rows), stored.config["looks"])


def _hypotheses(rows: list[Row], name: str, title: str) -> list[Hypothesis]:
    train, test = (find(rows, split=s, dataset=name, arm="biased") for s in ("train", "test"))
    control = find(rows, dataset=name, arm="unbiased")
    shortcut, helps = (
        Hypothesis(
            f"{name}_shortcut",
            f"On {title}, a CNN fits biased data but tests at chance.",
            "perfect in training, chance in testing",
            "At the last epoch, the test interval lies within 45–55% and the training interval "
            "is at least 99%.",
            all_of(Within(test, *CHANCE, name="test"), Within(train, PERFECT, name="train")),
            SOURCE,
            primary=True,
            control=f"unbiased control {control.amount(control.mean)}",
        ),
        Hypothesis(
            f"{name}_control",
            f"On {title}, the same CNN has higher test accuracy if trained without the bias.",
            OUR_CONTROL,
            "The paired interval of unbiased minus biased, at the last epoch, is above 0.",
            Above(difference(control, test)),
        ),
    )
    return [*unless(unlearned(control.mean), [shortcut]), helps]
