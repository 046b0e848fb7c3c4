"""Our claims on the question that the thesis leaves open (§6.3)."""

from collections.abc import Sequence

from sbias.core.findings import titles_of
from sbias.data.source import OWN
from sbias.reporting.hypotheses import Above, Hypothesis, judge
from sbias.reporting.preconditions import NO_SHORTCUT, unlearned, unless
from sbias.reporting.results import Claim, Results, Row, difference, find, select
from sbias.reporting.rows import mean_of
from sbias.studies.ours.architecture.resistance import ABOVE
from sbias.studies.ours.architecture.rows import CENSORED, RESISTANCE
from sbias.studies.ours.architecture.trials import ARMS

_SMALLEST_GAIN = 0.5  # doublings of α: a bias about 1.4 times as strong
_PRIMARY = ("searched_default", "held_out_default", "searched_random_search")


def claims(rows: Sequence[Row], searched: Sequence[str], chance: float = 0.5) -> list[Claim]:
    """The data sets that were not `searched` are the held-out ones."""
    titles = titles_of(select(rows, RESISTANCE, arm="default"))
    held_out = [name for name in titles if name not in searched]
    places = {"searched": (searched, "the searched biases")}
    if held_out:
        places["held_out"] = (held_out, f"the held-out {titles[held_out[0]]}")
    hypotheses = [
        hypothesis
        for place, (names, words) in places.items()
        for control in ("default", "random_search", "unselected")
        for hypothesis in unless(
            _obstacle(rows, names, control, chance),
            [_hypothesis(rows, place, names, words, control)],
        )
    ]
    return judge(hypotheses)


def judge_again(stored: Results) -> list[Claim]:
    """Rows do not record the level of chance of a user's data, so its claims stay."""
    is_own = select(stored.rows, dataset=OWN)
    return stored.claims if is_own else claims(stored.rows, stored.config["datasets"])


def resistance_row(rows: Sequence[Row], arm: str, datasets: Sequence[str]) -> Row:
    """Each seed's mean over `datasets`."""
    return mean_of([find(rows, RESISTANCE, arm=arm, dataset=n) for n in datasets], {"arm": arm})


def _hypothesis(
    rows: Sequence[Row], place: str, datasets: Sequence[str], words: str, control: str
) -> Hypothesis:
    winner, other = (resistance_row(rows, arm, datasets) for arm in ("evolution", control))
    name = f"{place}_{control}"
    return Hypothesis(
        name,
        f"On {words}, {ARMS['evolution']} resists more than {ARMS[control]}.",
        "an open question",
        "On fresh seeds and test data, the paired interval of log₂ α at a flip rate of 50% is "
        "above 0. A censored network counts with the nearest of the alphas.",
        Above(difference(winner, other), by=_SMALLEST_GAIN),
        primary=name in _PRIMARY,
        control=f"α = {2**other.mean:.2g}",
    )


def _obstacle(rows: Sequence[Row], datasets: Sequence[str], control: str, chance: float) -> str:
    def censored(side: int, name: str, *arms: str) -> float:
        return min(find(rows, CENSORED[side], arm=arm, dataset=name).mean for arm in arms)

    if reason := unlearned(find(rows, arm="default").mean, chance):
        return reason
    if all(censored(ABOVE, name, "default") == 1 for name in datasets):
        return f"{NO_SHORTCUT}: the default CNN does not take it at any α."
    ties = (max(censored(s, name, "evolution", control) for s in CENSORED) for name in datasets)
    if min(ties) > 0.5:
        return "Both networks are censored on the same side in most runs, which hides any gain."
    return ""
