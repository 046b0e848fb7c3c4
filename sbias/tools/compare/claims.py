"""A comparison's claims: that the chosen method beats ERM, and that methods beat their controls."""

from collections.abc import Mapping, Sequence

import numpy as np

from sbias.core.findings import ESCAPE, OUR_CONTROL, titles_of
from sbias.data.source import OWN
from sbias.methods.needs import Method, Need
from sbias.methods.registry import METHODS
from sbias.methods.tunable import Tunable
from sbias.reporting import verdicts
from sbias.reporting.hypotheses import Above, Hypothesis, all_of
from sbias.reporting.hypotheses import judge as judge_together
from sbias.reporting.preconditions import nothing_to_mitigate, unless
from sbias.reporting.results import Claim, Results, Row, difference, select
from sbias.reporting.rows import describe
from sbias.tools.compare.data_checks import DataProblem
from sbias.tools.compare.entries import SELECTION
from sbias.tools.compare.ranking import WORST, Ranking
from sbias.tools.wording import capitalised
from sbias.training.jobs import Cell, cell_name

_BASELINES = ("erm", "class_balanced")  # the first of these in a run is what a method must beat


def unsettled(ranking: Ranking, problem: DataProblem) -> Claim:
    return Claim(
        f"{cell_name(ranking.condition.cell)}/best",
        f"On {ranking.title}, one method mitigates the shortcut best.",
        "",
        capitalised(problem.reason),
        problem.requirement,
        verdicts.INCONCLUSIVE,
        "not settled",
    )


def claims(
    rows: Sequence[Row], methods: Mapping[str, Method], unsettled_claims: Sequence[Claim]
) -> list[Claim]:
    """A condition that has one of `unsettled_claims` gets no other claim."""
    conditions: dict[str, dict[str, Row]] = {}
    for row in select(rows, WORST, "test", "val"):
        if row.finite and f"{_prefix(row)}/best" not in (claim.id for claim in unsettled_claims):
            conditions.setdefault(_prefix(row), {})[row.cell["arm"]] = row
    hypotheses = []
    for worst in conditions.values():
        controlled = (
            _beats_control(worst[method.control_of], worst[name], methods, len(conditions) > 1)
            for name, method in methods.items()
            if name in worst and method.control_of in worst
        )
        hypotheses += unless(_obstacle(worst.get("erm")), controlled)
    pairs = [
        pair
        for worst in conditions.values()
        if (pair := _chosen_and_baseline(rows, worst, methods))
    ]
    if pairs:
        testable = [pair for pair in pairs if not _obstacle(pair[1])]
        obstacle = "" if testable else _obstacle(pairs[0][1])
        hypotheses += unless(obstacle, [_beats_baseline(testable or pairs, methods)])
    return [*unsettled_claims, *judge_together(hypotheses)]


def judge_again(stored: Results) -> list[Claim]:
    """A method of the user's own is known by its name only."""
    names = (row.cell["arm"] for row in stored.rows)
    methods = {name: METHODS.get(name) or Method(name, Tunable) for name in names}
    return claims(stored.rows, methods, [claim for claim in stored.claims if claim.answer])


def _obstacle(baseline: Row | None) -> str:
    """Only where we chose the data. On a user's own, any gain that is real is of use."""
    if baseline is None or baseline.cell["dataset"] == OWN:
        return ""
    return nothing_to_mitigate(baseline.mean)


def _condition(row: Row) -> Cell:
    return {key: value for key, value in row.cell.items() if key != "arm"}


def _prefix(row: Row) -> str:
    return cell_name(_condition(row))


def _title(row: Row, methods: Mapping[str, Method]) -> str:
    return methods[row.cell["arm"]].title or row.cell["arm"]


def _title_with_needs(row: Row, methods: Mapping[str, Method]) -> str:
    has_more = Need.UNLABELLED in methods[row.cell["arm"]].needs
    return _title(row, methods) + (f" with {Need.UNLABELLED.value}" if has_more else "")


def _beats_control(
    method: Row, control: Row, methods: Mapping[str, Method], of_several: bool
) -> Hypothesis:
    where = f" ({describe(_condition(method))})" if of_several else ""
    return Hypothesis(
        f"{_prefix(method)}/{method.cell['arm']}_beats_{control.cell['arm']}",
        f"“{_title(method, methods)}” beats its control, “{_title(control, methods)}”{where}.",
        OUR_CONTROL,
        "The paired interval of the gain in worst-group test accuracy is above 0.",
        Above(difference(method, control)),
    )


def _chosen_and_baseline(
    rows: Sequence[Row], worst: Mapping[str, Row], methods: Mapping[str, Method]
) -> tuple[Row, Row] | None:
    """The worst-group accuracy of the method that validation data chooses, and of the baseline."""

    def validation(row: Row) -> float:
        # The first release did not store the selection rule's metric.
        own = select(rows, SELECTION, "val", "val", **row.cell)
        return (own or select(rows, "accuracy", "val", "val", **row.cell))[0].mean

    baseline = next((name for name in _BASELINES if name in worst), "")
    candidates = [
        row for name, row in worst.items() if name != baseline and not methods[name].control_of
    ]
    return (max(candidates, key=validation), worst[baseline]) if baseline and candidates else None


def _beats_baseline(pairs: Sequence[tuple[Row, Row]], methods: Mapping[str, Method]) -> Hypothesis:
    """One claim for all conditions, which reports the smallest gain."""
    gains = [
        Above(difference(method, baseline), by=ESCAPE, name=f"{describe(method.cell)}:")
        for method, baseline in pairs
    ]
    least = int(np.argmin([gain.row.mean for gain in gains]))
    baseline = pairs[least][1]
    chosen = " or ".join(dict.fromkeys(_title_with_needs(method, methods) for method, _ in pairs))
    where = f" in all {len(pairs)} conditions" if len(pairs) > 1 else ""
    if len(pairs) == 1 and "correlation" in baseline.cell and baseline.cell["dataset"] != OWN:
        (title,) = titles_of([baseline]).values()
        where = f" on {title} at correlation {baseline.cell['correlation']:g}"
    return Hypothesis(
        "cure_beats_plain",
        f"{chosen}, chosen on validation, improves worst-group accuracy{where}.",
        "not measured (our comparison)",
        "The method with the best mean validation score is compared with ERM, or else with "
        "class-balanced training. The paired interval of its gain in worst-group test accuracy is "
        "above 0.",
        all_of(*gains),
        primary=True,
        control=f"{_title(baseline, methods)} {baseline.amount(baseline.mean)}",
        figure=gains[least].row,
    )
