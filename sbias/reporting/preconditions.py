"""When a run can test a claim at all: the task must be learnable, and a shortcut must do harm.

Each function gives a `Hypothesis.obstacle`, or "" if there is none. Scores are shares of the best
possible one.
"""

import dataclasses
from collections.abc import Iterable

from sbias.reporting.hypotheses import Hypothesis
from sbias.reporting.verdicts import exceeds

# What ERM must lose to a shortcut. So the unbiased control must lie this far above chance.
LEAST_LOSS = 0.15
NOT_LEARNED, NO_SHORTCUT, NO_CONTROL = REASONS = (
    "The task is not learned",
    "No shortcut to mitigate",
    "No unbiased control",
)
_POINTS = f"{100 * LEAST_LOSS:g} points"
_RULE = (
    f" A verdict needs a task that is learned to {_POINTS} above chance without the bias. For a "
    f"mitigation, ERM must also lose {_POINTS} to the shortcut."
)


def unlearned(control: float, chance: float = 0.5) -> str:
    """`control` is the test score after training without the bias."""
    if not exceeds(chance + LEAST_LOSS, control):
        return ""
    return (
        f"{NOT_LEARNED}: training without the bias reaches {control:.1%}, which is less than "
        f"{_POINTS} above chance."
    )


def nothing_to_mitigate(erm: float, control: float | None = None, chance: float = 0.5) -> str:
    """Without a `control`, ERM is compared with a perfect score."""
    best = 1.0 if control is None else control
    if reason := unlearned(best, chance):
        return reason
    if not exceeds(LEAST_LOSS, best - erm):
        return ""
    against = "a perfect score" if control is None else f"the unbiased control's {control:.1%}"
    return f"{NO_SHORTCUT}: ERM reaches {erm:.1%}, which is within {_POINTS} of {against}."


def unless(reason: str, hypotheses: Iterable[Hypothesis]) -> list[Hypothesis]:
    """With a `reason`, all of them are inconclusive."""
    return [
        dataclasses.replace(each, rule=each.rule + _RULE, obstacle=reason) if reason else each
        for each in hypotheses
    ]
