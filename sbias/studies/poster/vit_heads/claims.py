"""The poster's claims, and ours about its controls."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from sbias.core.findings import ESCAPE, OUR_CONTROL
from sbias.reporting.hypotheses import OURS, SOURCE, Above, Hypothesis, Within, judge
from sbias.reporting.preconditions import NO_CONTROL, nothing_to_mitigate, unless
from sbias.reporting.results import Claim, Results, Row, difference, find, select
from sbias.reporting.verdicts import STAYS

POSTER_FORMULA, OTHER_RATE = "poster_formula", "other_rate"  # values of a cell's `training`
_ON_VALIDATION = "With heads and epoch chosen on validation data, the paired interval"


def claims(rows: Sequence[Row], config: Mapping[str, Any]) -> list[Claim]:
    """At the first λ above 0. The first correlation has the primary claims and the controls.

    Dominoes are the follow-up's data, and so carry no primary claim of the poster's.
    """
    correlations, weights = config["correlations"], [w for w in config["weights"] if w > 0]
    if not weights:
        return []
    main = _Setting(rows, correlations[0], weights[0], bool(config["data"].get("cifar")))
    found = main.if_testable([*main.of_the_poster(), *main.controls()])
    for correlation in correlations[1:]:
        other = dataclasses.replace(main, correlation=correlation, is_first=False)
        found += other.if_testable(other.of_the_poster())
    if weight := config["loss"].get("poster_weight"):
        poster = dataclasses.replace(main, weight=weight, training=POSTER_FORMULA)
        found += poster.variant("in the poster's formula")
    if rate := config["train"].get("other_learning_rate"):
        other = dataclasses.replace(main, training=OTHER_RATE)
        found += other.variant(f"at a learning rate of {rate:g}")
        found += main.if_testable(other.across_rates(main, config["train"]["learning_rate"], rate))
    return judge(found, config["looks"])


def judge_again(stored: Results) -> list[Claim]:
    return claims(stored.rows, stored.config) if stored.claims else []


@dataclasses.dataclass(frozen=True)
class _Setting:
    rows: Sequence[Row]
    correlation: float
    weight: float
    on_dominoes: bool
    is_first: bool = True  # then effects must be of a size that is of interest
    training: str = "biased"

    def of_the_poster(self) -> list[Hypothesis]:
        with_loss, without = self._row("all"), self._row("all", 0.0)
        best, raises = self._row("best_head"), "the diversity loss raises unbiased test accuracy"
        further = "the best head beats all heads together"
        return [
            self._specialise(),
            self._stays(),
            self._rises("loss_helps", raises, with_loss, without, control_name="ERM"),
            self._rises("selection_helps", further, best, with_loss, control_name="all heads"),
        ]

    def if_testable(self, hypotheses: Sequence[Hypothesis]) -> list[Hypothesis]:
        controls = select(self.rows, "accuracy", "test", "val", training="unbiased", heads="all")
        control = controls[0].mean if controls else None
        reason = nothing_to_mitigate(self._row("all", 0.0).mean, control)
        if not (reason or controls):
            reason = f"{NO_CONTROL}: nothing shows that this ViT can learn the task. Set ceiling."
        return unless(reason, hypotheses)

    def variant(self, words: str) -> list[Hypothesis]:
        return [
            dataclasses.replace(
                each,
                id=f"{each.id}_{self.training}",
                statement=f"{each.statement.removesuffix('.')}, {words}.",
                primary=False,
            )
            for each in self.if_testable(self.of_the_poster())
        ]

    def across_rates(self, main: "_Setting", main_rate: float, rate: float) -> list[Hypothesis]:
        """The follow-up raises the learning rate with the loss. These separate the two."""
        (low, slow), (high, fast) = sorted([(rate, self), (main_rate, main)], key=lambda p: p[0])
        erm, against = slow._row("all", 0.0), f"at a rate of {high:g} beats ERM at {low:g}"
        return [
            main._rises(
                "loss_and_rate_help", f"the diversity loss {against}", fast._row("all"), erm
            ),
            main._rises("rate_helps", f"ERM {against}", fast._row("all", 0.0), erm, OURS),
        ]

    def controls(self) -> list[Hypothesis]:
        without = self._row("all", 0.0)
        best, best_without = self._row("best_head"), self._row("best_head", 0.0)
        return [
            self._rises(
                "selection_helps_alone",
                "without the diversity loss, the best head beats all heads together",
                best_without,
                without,
            ),
            self._rises(
                "loss_helps_selection",
                "the best head is better with the diversity loss than without",
                best,
                best_without,
            ),
            self._rises(
                "beats_random_head",
                "the best head beats a random one",
                best,
                self._row("random_head"),
                OURS,
            ),
            self._rises(
                "needs_unbiased_validation",
                "selection on unbiased data beats selection on biased data",
                best,
                self._row("biased_head"),
                OURS,
            ),
        ]

    def _row(self, heads: str, weight: float | None = None, *where: str) -> Row:
        shares_control = weight == 0 and self.training == POSTER_FORMULA
        cell: dict[str, Any] = {
            "training": "biased" if shares_control else self.training,
            "correlation": self.correlation,
            "weight": self.weight if weight is None else weight,
        }
        return find(self.rows, *where or ("accuracy", "test", "val"), heads=heads, **cell)

    def _claim(self, name: str, text: str, origin: str = SOURCE, **fields: Any) -> Hypothesis:
        rule = f"At λ = {self.weight:g}. {fields.pop('rule')}"
        source = f"claimed by the {'follow-up' if self.on_dominoes else 'poster'}"
        return Hypothesis(
            f"{name}_at_{self.correlation:g}",
            f"At correlation {self.correlation:g}, {text}.",
            source if origin == SOURCE else OUR_CONTROL,
            rule,
            origin=origin,
            **fields,
        )

    def _specialise(self) -> Hypothesis:
        where = ("spurious_accuracy_range", "test", "last")
        spread, without = (self._row("each", weight, *where) for weight in (self.weight, 0.0))
        return self._claim(
            "heads_specialise",
            "the diversity loss makes heads specialise",
            rule="At the last epoch, the range over heads of how often a head predicts the "
            f"{'digit' if self.on_dominoes else 'colour'} is wider than with λ = 0: the paired "
            "interval is above 0.",
            condition=Above(difference(spread, without), by=ESCAPE if self.is_first else 0),
            primary=self.is_first and not self.on_dominoes,
            control=f"ERM's range {without.amount(without.mean)}",
        )

    def _stays(self) -> Hypothesis:
        where = ("accuracy", "biased_test", "val")
        change = difference(*(self._row("all", weight, *where) for weight in (self.weight, 0.0)))
        return self._claim(
            "in_distribution_stays",
            "the diversity loss does not change in-distribution accuracy",
            rule=f"{_ON_VALIDATION} of the change, with all heads, lies within one point of 0.",
            condition=Within(change, -STAYS, STAYS),
        )

    def _rises(
        self,
        name: str,
        text: str,
        row: Row,
        control: Row,
        origin: str = SOURCE,
        control_name: str = "",
    ) -> Hypothesis:
        """`control_name` is given for a claim that is primary at the first correlation."""
        sized = self.is_first and bool(control_name)
        return self._claim(
            name,
            text,
            origin,
            rule=f"{_ON_VALIDATION} of the gain in unbiased test accuracy is above 0.",
            condition=Above(difference(row, control), by=STAYS if sized else 0),
            primary=sized and not self.on_dominoes,
            control=f"{control_name} {control.amount(control.mean)}",
        )
