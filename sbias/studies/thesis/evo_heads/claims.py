"""The thesis's claims on evolutionary heads (§5.1), and ours against their controls."""

from collections.abc import Sequence

from sbias.core.findings import ESCAPE, OUR_CONTROL
from sbias.reporting.hypotheses import OURS, SOURCE, Above, Hypothesis, Within, judge
from sbias.reporting.preconditions import nothing_to_mitigate, unless
from sbias.reporting.results import Claim, Results, Row, difference, find
from sbias.reporting.verdicts import CHANCE

CONTROLS = {
    "erm": "ERM",
    "random_survivors": "random selection of heads",
    "no_evolution": "heads that never evolve",
    "frozen_trunk": "evolution on an untrained trunk",
}


def claims(
    rows: list[Row], arms: Sequence[str], sizes: Sequence[int], looks: int = 1
) -> list[Claim]:
    """The thesis's claims are primary with the most heads, as in its figure; ours at `main_k`."""
    hypotheses, obstacle = [], ""
    if "erm" in arms:
        obstacle = nothing_to_mitigate(find(rows, arm="erm").mean)
        hypotheses.append(
            Hypothesis(
                "erm_at_chance",
                "ERM on the biased data ends with test accuracy at chance.",
                "50%",
                "The interval of the last epoch's test accuracy lies within 45–55%.",
                Within(find(rows, arm="erm"), *CHANCE),
                SOURCE,
            )
        )
    for k in sizes if "evolution" in arms else ():
        primary = {"erm": k == max(sizes), "random_survivors": k == main_k(sizes)}
        beats = (_beats(rows, k, c, primary.get(c, False)) for c in CONTROLS if c in arms)
        hypotheses += unless(obstacle, [_peak(rows, k, arms, primary["erm"]), *beats])
    return judge(hypotheses, looks)


def judge_again(stored: Results) -> list[Claim]:
    config = stored.config
    if not stored.claims:
        return []
    return claims(stored.rows, config["arms"], config["k"], config["looks"])


def main_k(sizes: Sequence[int]) -> int:
    """The number of heads nearest to the default of 100, which the headline reports."""
    return min(sizes, key=lambda k: abs(k - 100), default=0)


def gain_over(rows: list[Row], k: int, control: str, of: str = "evolution") -> Row:
    """An arm minus a control, paired by seed, with head and epoch chosen on validation data."""
    return difference(_chosen(rows, k, of), _chosen(rows, k, control))


def _chosen(rows: list[Row], k: int, arm: str) -> Row:
    if arm == "erm":
        return find(rows, selection="val", arm=arm)
    return find(rows, selection="val", arm=arm, k=k)


def _peak(rows: list[Row], k: int, arms: Sequence[str], primary: bool) -> Hypothesis:
    peak, control = find(rows, selection="oracle", arm="evolution", k=k), "published 75%"
    if "random_survivors" in arms:
        control_peak = find(rows, selection="oracle", arm="random_survivors", k=k)
        control = f"random selection {control_peak.amount(control_peak.mean)}"
    return Hypothesis(
        f"peak_k{k}",
        f"With {k} heads, test accuracy peaks near 75%.",
        "about 75%",
        "The interval of the best test accuracy of any head at any epoch lies within 70–80%.",
        Within(peak, 0.70, 0.80, name="oracle"),
        SOURCE,
        primary,
        control,
    )


def _beats(rows: list[Row], k: int, control: str, primary: bool) -> Hypothesis:
    other = _chosen(rows, k, control)
    return Hypothesis(
        f"beats_{control}_k{k}",
        f"With {k} heads, evolution beats {CONTROLS[control]}.",
        "about +25 points, at the peak" if control == "erm" else OUR_CONTROL,
        "With head and epoch chosen on validation data, the paired interval of the gain in test "
        "accuracy is above 0.",
        Above(gain_over(rows, k, control), by=ESCAPE if primary else 0),
        SOURCE if control == "erm" else OURS,
        primary,
        f"{CONTROLS[control]} {other.amount(other.mean)}",
    )
