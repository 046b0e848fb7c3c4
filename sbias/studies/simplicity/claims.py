"""The thesis's claim that biased solutions are simpler (Table 4.1)."""

from collections.abc import Sequence
from typing import NamedTuple

from sbias.reporting.hypotheses import OURS, SOURCE, Above, Condition, Hypothesis, Within
from sbias.reporting.results import Row, difference
from sbias.reporting.verdicts import MIN_SEEDS, REPRODUCED

# Table 4.1: δ, s on biased data and s on unbiased data, all at p = 0.5.
PUBLISHED = {"color_mnist": (1, 7, 5), "two_bin_mnist": (1, 7, 6), "cats_and_dogs": (15, 3, 3)}
SCOPE_NAMES = {"global": "global", "layer": "per-layer", "spare_readout": "readout-sparing"}
PRIMARY_SCOPE = "spare_readout"
_ABOVE_CHANCE = 0.05  # an accuracy within this of chance has learned nothing


class Survival(NamedTuple):
    """The levels that each seed of a chain survived."""

    levels: Row
    # Seeds that outlived the last level, or lost a whole layer: their solution may be simpler.
    cut_short: tuple[int, ...] = ()
    unfitted: tuple[int, ...] = ()  # these have no value


def fitted(accuracy: float, least: float, chance: float) -> bool:
    """Whether a dense network is a solution. One at chance would survive any pruning."""
    return accuracy >= least and accuracy > chance + _ABOVE_CHANCE


def hypotheses(twins: Sequence[Survival], title: str) -> list[Hypothesis]:
    """From the levels survived on biased and on unbiased data."""
    biased, unbiased = (twin.levels for twin in twins)
    name, scope = biased.cell["dataset"], biased.cell["scope"]
    gap = difference(biased, unbiased)
    delta, *published = PUBLISHED[name]
    forms = {
        "at_least": ("at least as much", "at least 0", Within(gap, 0), SOURCE),
        "more": ("more", "above 0", Above(gap), OURS),
    }
    return [
        Hypothesis(
            f"{name}_{scope}_{form}",
            f"On {title}, biased networks survive {words} {SCOPE_NAMES[scope]} pruning.",
            "{} against {} (p = 0.5, δ = {})".format(*published, delta),
            f"The paired interval of s(biased) − s(unbiased) is {bound}. Inconclusive if an s of "
            "the side that loses is only a lower bound.",
            condition,
            origin,
            primary=origin == SOURCE and scope == PRIMARY_SCOPE,
            control=f"unbiased {unbiased.mean:.1f} levels",
            obstacle=_obstacle(condition, gap, *twins),
        )
        for form, (words, bound, condition, origin) in forms.items()
    ]


def _obstacle(condition: Condition, gap: Row, biased: Survival, unbiased: Survival) -> str:
    if (biased.unfitted or unbiased.unfitted) and len(gap.finite) < MIN_SEEDS:
        return f"Fewer than {MIN_SEEDS} seeds have two dense networks that fit their data."
    arm, loser = ("unbiased", unbiased) if condition.verdict() == REPRODUCED else ("biased", biased)
    if not loser.cut_short:
        return ""
    return (
        f"The s of {len(loser.cut_short)} {arm} seed(s) is only a lower bound: they survived the "
        "last level, or pruning emptied a layer."
    )
