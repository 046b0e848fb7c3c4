"""The poster's claims on CartPole, and ours on two mitigations."""

import functools
from collections.abc import Sequence
from typing import Any

from sbias.reporting.hypotheses import SOURCE, Above, Hypothesis, Within, all_of, judge
from sbias.reporting.preconditions import nothing_to_mitigate, unless
from sbias.reporting.results import Claim, Results, Row, difference, find
from sbias.reporting.verdicts import CHANCE
from sbias.rl.environment import STEP_LIMIT
from sbias.studies.poster.episodes import SELECTIONS, SOLVED

_FAILED = STEP_LIMIT // 2
_LEAD = STEP_LIMIT - SOLVED  # the smallest of interest: a smaller loss still solves the game
_NO_FIGURES = "stated, without figures"
_OURS = "not tried (our extension)"


def claims(rows: list[Row], trained: Sequence[str], selects: bool) -> list[Claim]:
    effects = (
        (_unbiased_learns, {"unbiased"}, ["val"]),
        (_follows_dot, {"biased"}, SELECTIONS),
        (_fails_without_dot, {"biased", "unbiased"}, SELECTIONS),
    )
    mitigations = (
        (_diversity_helps, {"biased", "diversity"}, SELECTIONS),
        (_selection_helps, {"biased"}, SELECTIONS if selects else ()),
        (_both_recover, {"diversity"}, SELECTIONS if selects else ()),
        (_checkpoint_recovers, {"unbiased_checkpoint"}, ["val"]),
    )
    hypotheses = [
        state(rows, selection)
        for state, arms, selections in effects
        if arms <= set(trained)
        for selection in selections
    ]
    for state, arms, selections in mitigations:
        if arms <= set(trained):
            for selection in selections:
                hypotheses += unless(_obstacle(rows, selection, trained), [state(rows, selection)])
    return judge(hypotheses)


def judge_again(stored: Results) -> list[Claim]:
    return claims(stored.rows, stored.config["arms"], stored.config["select_heads"])


def return_row(
    rows: list[Row], selection: str, arm: str, dot: str = "random", heads: str = "all"
) -> Row:
    return find(rows, "return", "test", selection, arm=arm, dot=dot, heads=heads)


def _obstacle(rows: list[Row], selection: str, trained: Sequence[str]) -> str:
    """Returns count as shares of the step limit."""
    shares = {
        arm: return_row(rows, selection, arm).mean / STEP_LIMIT
        for arm in ("biased", "unbiased")
        if arm in trained
    }
    if "biased" not in shares:
        return ""
    return nothing_to_mitigate(shares["biased"], shares.get("unbiased"), chance=0)


def _solves(name: str, statement: str, published: str, row: Row, **fields: Any) -> Hypothesis:
    rule = f"With a random dot, the interval of the test return is at least {SOLVED}."
    return Hypothesis(name, statement, published, rule, Within(row, SOLVED), **fields)


def _unbiased_learns(rows: list[Row], selection: str) -> Hypothesis:
    statement = "The unbiased agent learns to balance the pole from pixels."
    row = return_row(rows, selection, "unbiased")
    return _solves("unbiased_learns", statement, _NO_FIGURES, row, origin=SOURCE)


def _follows_dot(rows: list[Row], selection: str) -> Hypothesis:
    own = return_row(rows, selection, "biased", "biased")
    follows = find(rows, "follow_rate", "test", selection, arm="biased", dot="random", heads="all")
    return Hypothesis(
        f"follows_dot_{selection}",
        f"The biased agent balances the pole, and follows the dot ({SELECTIONS[selection]}).",
        _NO_FIGURES,
        f"The interval of its return with the biased dot is at least {SOLVED}, and that of its "
        "pushes towards a random dot is above 55%.",
        all_of(
            Within(own, SOLVED, name="return"),
            Above(follows, CHANCE[1], name="pushes towards a random dot"),
        ),
        SOURCE,
    )


def _fails_without_dot(rows: list[Row], selection: str) -> Hypothesis:
    """Primary at both checkpoints, since the poster does not say which it shows."""
    of = functools.partial(return_row, rows, selection)
    random, unbiased = of("biased"), of("unbiased")
    return Hypothesis(
        f"fails_without_dot_{selection}",
        f"The biased agent fails without the helpful dot ({SELECTIONS[selection]}).",
        _NO_FIGURES,
        f"With a random dot and with none, the interval of its return is at most {_FAILED}. The "
        "paired lead of the unbiased agent with a random dot is above 0.",
        all_of(
            Within(random, high=_FAILED, name="random dot"),
            Within(of("biased", "absent"), high=_FAILED, name="no dot"),
            Above(difference(unbiased, random), by=_LEAD, name="the unbiased agent's lead"),
        ),
        SOURCE,
        primary=True,
        control=f"unbiased agent {unbiased.amount(unbiased.mean)}",
    )


def _diversity_helps(rows: list[Row], selection: str) -> Hypothesis:
    gain = difference(
        return_row(rows, selection, "diversity"), return_row(rows, selection, "biased")
    )
    return Hypothesis(
        f"diversity_helps_{selection}",
        f"The diversity loss raises the biased agent's return ({SELECTIONS[selection]}).",
        _OURS,
        "With all heads and a random dot, the paired gain over λ = 0 is above 0.",
        Above(gain),
    )


def _selection_helps(rows: list[Row], selection: str) -> Hypothesis:
    of = functools.partial(return_row, rows, selection, "biased", "random")
    controls = {
        "all": "over all heads",
        "random_head": "over a random head",
        "biased_subset": "over selection on biased episodes",
    }
    gains = {name: difference(of("unbiased_subset"), of(heads)) for heads, name in controls.items()}
    return Hypothesis(
        f"selection_helps_{selection}",
        "Selecting heads on unbiased episodes raises the biased agent's return "
        f"({SELECTIONS[selection]}).",
        _OURS,
        "With a random dot, the best subset's paired gain over each control is above 0.",
        all_of(*(Above(gain, name=name) for name, gain in gains.items())),
    )


def _both_recover(rows: list[Row], selection: str) -> Hypothesis:
    """Primary at the end: validation stops a biased agent before a mitigation can act."""
    all_heads = return_row(rows, selection, "diversity")
    return _solves(
        f"both_recover_{selection}",
        f"Diversity loss and head selection restore the return ({SELECTIONS[selection]}).",
        _OURS,
        return_row(rows, selection, "diversity", heads="unbiased_subset"),
        primary=selection == "last",
        control=f"all heads {all_heads.amount(all_heads.mean)}",
    )


def _checkpoint_recovers(rows: list[Row], selection: str) -> Hypothesis:
    statement = "Choosing its checkpoint on unbiased episodes restores the biased agent's return."
    row = return_row(rows, selection, "unbiased_checkpoint")
    return _solves("checkpoint_recovers", statement, "not tried (our control)", row)
