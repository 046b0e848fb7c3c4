"""Claims before their verdicts: what each tests, as data, and the one place that judges them.

docs/running.md, "Claims and verdicts", states the rules.
"""

import abc
import bisect
import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence

from sbias.errors import require
from sbias.reporting import verdicts
from sbias.reporting.results import OURS, SOURCE, Claim
from sbias.reporting.rows import Row
from sbias.reporting.statistics import RISK
from sbias.reporting.verdicts import INCONCLUSIVE, MIN_SEEDS, NOT_REPRODUCED, REPRODUCED

__all__ = ["OURS", "SOURCE", "Above", "Hypothesis", "Within", "all_of", "judge", "most_of"]

NEEDS_DATA = "If the mean stayed, no number of seeds would settle it without more test data."
HOLM = " Holm's correction makes its intervals"  # what `judge` adds to a rule starts so
_MOST_SEEDS = 10_000  # beyond these, the spread over seeds is not what keeps a claim open


class Condition(abc.ABC):
    @abc.abstractmethod
    def verdict(self, risk: float = RISK, seeds: int | None = None) -> str:
        """On intervals that miss with chance `risk`; with `seeds`, as so many would give them."""

    @abc.abstractmethod
    def parts(self) -> Iterator["Above | Within"]: ...


@dataclasses.dataclass(frozen=True)
class Above(Condition):
    """An effect: the row exceeds `threshold`, and `by` is the smallest excess of interest."""

    row: Row
    threshold: float = 0.0
    by: float = 0.0
    name: str = ""  # of the row, where a claim has several

    def verdict(self, risk: float = RISK, seeds: int | None = None) -> str:
        (start, end), wanted = self.row.interval_at(risk, seeds), self.threshold + self.by
        large = not verdicts.exceeds(wanted, self.row.mean)
        return verdicts.decide(
            _counted(self.row, seeds),
            holds=verdicts.exceeds(start, self.threshold) and large,
            fails=verdicts.exceeds(wanted, end) or not verdicts.exceeds(end, self.threshold),
        )

    def parts(self) -> Iterator["Above"]:
        yield self

    @property
    def margin(self) -> str:
        return _named(self.row, self.row.amount(self.threshold + self.by))


@dataclasses.dataclass(frozen=True)
class Within(Condition):
    """A level: the row lies in [low, high]. The bounds say what departure is of interest."""

    row: Row
    low: float = -math.inf
    high: float = math.inf
    name: str = ""

    def verdict(self, risk: float = RISK, seeds: int | None = None) -> str:
        interval = self.row.interval_at(risk, seeds)
        return verdicts.locate(_counted(self.row, seeds), interval, self.low, self.high)

    def parts(self) -> Iterator["Within"]:
        yield self

    @property
    def margin(self) -> str:
        sides = {"under": self.low, "over": self.high}
        beyond = (f"{s} {self.row.amount(v)}" for s, v in sides.items() if abs(v) < math.inf)
        return _named(self.row, " or ".join(beyond))


@dataclasses.dataclass(frozen=True)
class _AtLeast(Condition):
    needed: int
    conditions: tuple[Condition, ...]

    def verdict(self, risk: float = RISK, seeds: int | None = None) -> str:
        each = [condition.verdict(risk, seeds) for condition in self.conditions]
        if each.count(REPRODUCED) >= self.needed:
            return REPRODUCED
        possible = len(each) - each.count(NOT_REPRODUCED)
        return NOT_REPRODUCED if possible < self.needed else INCONCLUSIVE

    def parts(self) -> Iterator[Above | Within]:
        for condition in self.conditions:
            yield from condition.parts()


def _named(row: Row, amount: str) -> str:
    """After the metric's name, where it has no unit to tell it by."""
    return amount if row.in_percent else f"{row.metric.replace('_', ' ')} {amount}"


def _counted(row: Row, seeds: int | None) -> int:
    """One seed has no spread from which to foresee more."""
    return seeds if seeds and len(row.finite) > 1 else len(row.finite)


def all_of(first: Condition, *others: Condition) -> Condition:
    return _AtLeast(1 + len(others), (first, *others))


def most_of(first: Condition, *others: Condition) -> Condition:
    """More than half of them hold."""
    return _AtLeast((1 + len(others)) // 2 + 1, (first, *others))


@dataclasses.dataclass(frozen=True)
class Hypothesis:
    """A primary one's `statement`, `control` and `figure` are a line of docs/findings.md, which
    has room for about ten words and three."""

    id: str
    statement: str
    published: str
    rule: str  # what is compared; `judge` adds the intervals' level
    condition: Condition
    origin: str = OURS
    primary: bool = False
    control: str = ""
    figure: Row | None = None  # by default the condition's first row
    measured: str = ""  # by default each of the condition's rows, after its name
    obstacle: str = ""  # why this run can give no verdict, whatever its rows say

    def __post_init__(self) -> None:
        require(self.origin in (SOURCE, OURS), f"The origin of {self.id} is {SOURCE} or {OURS}.")
        effects = [part.by for part in self.condition.parts() if isinstance(part, Above)]
        require(
            not self.primary or all(by > 0 for by in effects),
            f"{self.id} is primary, so give each Above its smallest effect of interest, `by`.",
        )

    def verdict(self, risk: float) -> str:
        return INCONCLUSIVE if self.obstacle else self.condition.verdict(risk)


def judge(hypotheses: Iterable[Hypothesis], looks: int = 1) -> list[Claim]:
    """The claims of one run. Give them all at once: the primary ones share their risk of error.

    `looks` counts the runs that test the same claims, which share that risk equally too.
    """
    hypotheses, risk = list(hypotheses), RISK / looks
    if looks > 1:
        shared = f" The 5% risk of error is divided among {looks} runs that test this claim."
        hypotheses = [dataclasses.replace(each, rule=each.rule + shared) for each in hypotheses]
    risks = iter(_holm([each for each in hypotheses if each.primary], risk))
    return [_claim(each, next(risks) if each.primary else risk) for each in hypotheses]


def _holm(family: Sequence[Hypothesis], risk: float) -> list[float]:
    """Holm's method: each claim's error rate. The inconclusive claims share `risk` equally."""
    risks, unsettled = [risk] * len(family), list(range(len(family)))
    while unsettled:
        for index in unsettled:
            risks[index] = risk / len(unsettled)
        left = [i for i in unsettled if family[i].verdict(risks[i]) == INCONCLUSIVE]
        unsettled = left if left != unsettled else []
    return risks


def settling(condition: Condition, risk: float = RISK) -> tuple[int | None, str]:
    """How many seeds would give a verdict if their mean and spread stayed, and that in words."""
    rows = [part.row for part in condition.parts()]
    have = min(len(row.finite) for row in rows)
    if have < 2:
        return MIN_SEEDS, f"A verdict needs at least {MIN_SEEDS} seeds that do not diverge."
    counts = range(max(have + 1, MIN_SEEDS), _MOST_SEEDS + 1)
    index = bisect.bisect(counts, False, key=lambda n: condition.verdict(risk, n) != INCONCLUSIVE)
    if index < len(counts):
        needed = counts[index]
        return needed, f"About {needed:,} seeds would settle it, if the mean and spread stayed."
    if any(row.sampling for row in rows):
        return None, NEEDS_DATA
    return None, "The mean lies on the bound, so no number of seeds would settle it."


def _claim(hypothesis: Hypothesis, risk: float) -> Claim:
    verdict, parts = hypothesis.verdict(risk), list(hypothesis.condition.parts())
    needed, remark = None, hypothesis.obstacle
    if verdict == INCONCLUSIVE and not remark:
        needed, remark = settling(hypothesis.condition, risk)
    elif verdict == NOT_REPRODUCED:
        remark = _too_small_remark(hypothesis.condition, risk)
    measured = "; ".join(f"{part.name} {part.row.text(risk)}".strip() for part in parts)
    claim = Claim(
        hypothesis.id,
        hypothesis.statement,
        hypothesis.published,
        hypothesis.measured or measured,
        hypothesis.rule,
        verdict,
        origin=hypothesis.origin,
        seeds_needed=needed,
        remark=remark,
    )
    if not hypothesis.primary:
        return claim
    figure = hypothesis.figure or parts[0].row
    level = f"{HOLM} {100 * (1 - risk):.3g}% ones."
    return dataclasses.replace(
        claim,
        primary=True,
        rule=claim.rule + (level if risk < RISK else ""),
        smallest_effect="; ".join(dict.fromkeys(part.margin for part in parts)),
        figure=_named(figure, figure.brief(risk)),
        control=hypothesis.control,
    )


def _too_small_remark(condition: Condition, risk: float) -> str:
    """A remark for an effect that fails only by being too small, since it may still be real."""
    for part in condition.parts():
        if isinstance(part, Above) and part.verdict(risk) == NOT_REPRODUCED:
            bare = dataclasses.replace(part, by=0.0).verdict(risk)
            if bare != NOT_REPRODUCED:
                effect = "There is an effect, but it" if bare == REPRODUCED else "Any effect"
                return f"{effect} falls short of {part.margin}, the smallest of interest."
    return ""
