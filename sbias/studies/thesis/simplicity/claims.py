"""The thesis's claim that biased solutions are simpler (Table 4.1)."""

import dataclasses
import math
from collections.abc import Sequence

from sbias.core.findings import titles_of
from sbias.core.task import BIAS_ARMS
from sbias.reporting.hypotheses import OURS, SOURCE, Above, Condition, Hypothesis, Within, judge
from sbias.reporting.preconditions import unlearned, unless
from sbias.reporting.results import Claim, Results, Row, difference, find
from sbias.reporting.verdicts import INCONCLUSIVE, MIN_SEEDS, REPRODUCED
from sbias.studies.thesis.simplicity.survival import Survival, cut_short, emptied, unfitted
from sbias.studies.thesis.tickets import Chain

# Table 4.1: δ, s on biased data and s on unbiased data, all at p = 0.5.
PUBLISHED = {"color_mnist": (1, 7, 5), "two_bin_mnist": (1, 7, 6), "cats_and_dogs": (15, 3, 3)}
SCOPE_NAMES = {"global": "global", "layer": "per-layer", "spare_readout": "readout-sparing"}
PRIMARY_SCOPE = "layer"  # the only one that cannot end a seed by emptying a layer
_CHANCE = 0.5  # on each of the thesis's data sets


def hypotheses(rows: Sequence[Row], pair: Sequence[Survival], title: str) -> list[Hypothesis]:
    """From the levels survived on biased and on unbiased data."""
    biased, unbiased = (each.levels for each in pair)
    name, scope = biased.cell["dataset"], biased.cell["scope"]
    gap = difference(biased, unbiased)
    delta, *published = PUBLISHED[name]
    forms = {
        "at_least": ("at least as much", "at least 0", Within(gap, 0), SOURCE),
        "more": ("more", "above 0", Above(gap), OURS),
    }
    found = [
        Hypothesis(
            f"{name}_{scope}_{form}",
            f"On {title}, biased networks survive {words} {SCOPE_NAMES[scope]} pruning.",
            "{} levels against {} (p = 0.5, δ = {})".format(*published, delta),
            f"The paired interval of the levels survived, biased minus unbiased, is {bound}. "
            "Inconclusive if a count on the side that loses is only a lower bound.",
            condition,
            origin,
            primary=origin == SOURCE and scope == PRIMARY_SCOPE,
            control=f"unbiased control {unbiased.mean:.1f} levels",
            obstacle=_obstacle(condition, gap, *pair),
        )
        for form, (words, bound, condition, origin) in forms.items()
    ]
    dense = find(rows, dataset=name, arm="unbiased", level=0)
    return unless(unlearned(dense.mean, _CHANCE), found)


def judge_again(stored: Results) -> list[Claim]:
    how = stored.config["pruning"]
    found = (
        hypothesis
        for name, title in titles_of(stored.rows).items()
        if stored.claims and name in PUBLISHED
        for scope in how["scopes"]
        for hypothesis in hypotheses(
            stored.rows,
            [_stored(stored, Chain(name, arm, scope, how["factor"])) for arm in BIAS_ARMS],
            title,
        )
    )
    return judge(found, stored.config["looks"])


def _stored(stored: Results, chain: Chain) -> Survival:
    """Older runs counted levels for networks that had not fitted."""
    left_out = unfitted(stored.rows, chain, stored.config.get("fitted", 0), _CHANCE)
    row = find(stored.rows, "simplicity", "train", **chain._asdict())
    pairs = zip(row.seeds, row.values, strict=True)
    levels = dataclasses.replace(
        row, values=tuple(math.nan if i in left_out else s for i, s in pairs)
    )
    bounds = cut_short(emptied(stored.rows, chain), levels, stored.config["pruning"]["levels"])
    return Survival(levels, bounds, tuple(left_out))


def _obstacle(condition: Condition, gap: Row, biased: Survival, unbiased: Survival) -> str:
    if (biased.unfitted or unbiased.unfitted) and len(gap.finite) < MIN_SEEDS:
        return f"Fewer than {MIN_SEEDS} seeds have two dense networks that fit their data."
    verdict = condition.verdict()
    leads = verdict == REPRODUCED
    if verdict == INCONCLUSIVE:  # more seeds can settle it, unless most values are only bounds
        leads = gap.mean > 0 and 2 * len(biased.cut_short) < len(gap.finite)
    arm, loser = ("unbiased", unbiased) if leads else ("biased", biased)
    if not loser.cut_short:
        return ""
    return (
        f"The count of {len(loser.cut_short)} {arm} seed(s) is only a lower bound: they survived "
        "the last level, or pruning emptied a layer."
    )
