"""The figures of Arjovsky et al. (2019), and the rule that compares ours with them."""

from collections.abc import Sequence

from sbias.reporting.hypotheses import SOURCE, Hypothesis, Within, judge
from sbias.reporting.results import Claim, Results, Row, find

NAMES = {"erm": "ERM", "irm": "IRM", "grey": "ERM on grey digits"}
# Training accuracy, test accuracy and its standard deviation over ten runs, in percent.
PUBLISHED = {"erm": (87.4, 17.1, 0.7), "irm": (70.8, 66.9, 2.5), "grey": (73.5, 73.0, 0.5)}
_MARGIN = 0.03
OTHER_DATA = (
    "This is not the source's 50,000 training and 10,000 test digits, so its figures do not apply "
    "and no claim is judged. Use the paper preset, after `python -m sbias.prepare mnist`."
)


def claims(rows: list[Row], arms: Sequence[str], comparable: bool) -> list[Claim]:
    return judge(_as_published(arm, find(rows, arm=arm), comparable) for arm in arms)


def judge_again(stored: Results) -> list[Claim]:
    return claims(stored.rows, stored.config["arms"], OTHER_DATA not in stored.notes)


def _as_published(arm: str, test: Row, comparable: bool) -> Hypothesis:
    _, published, deviation = PUBLISHED[arm]
    return Hypothesis(
        f"{arm}_as_published",
        f"{NAMES[arm]} is within 3 points of the published accuracy.",
        f"{published}% ± {deviation}",
        "On full MNIST, the interval at the last step lies within 3 points of that mean.",
        Within(test, published / 100 - _MARGIN, published / 100 + _MARGIN),
        SOURCE,
        primary=True,
        control=f"published {published}%",
        obstacle="" if comparable else OTHER_DATA,
    )
