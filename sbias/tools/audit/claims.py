"""The audit's claims: whether the model uses a shortcut, and two on the unbiased control."""

import dataclasses
from collections.abc import Sequence

from sbias.core.findings import OUR_CONTROL
from sbias.data.source import Source
from sbias.reporting import verdicts
from sbias.reporting.hypotheses import Above, Hypothesis, Within, judge, settling
from sbias.reporting.results import OURS, Claim, Results, Row, difference, select
from sbias.reporting.rows import NO_SEED
from sbias.tools.audit import rules
from sbias.tools.audit.measurements import GAP, Measurements
from sbias.tools.gaps import MIN_GAP, MODEL_RELIES, points, reliance_claim, shortcut_claim
from sbias.tools.wording import attribute, label

CONTROL = "unbiased"  # the arm of the unbiased control
_GAP_RULE = (
    "The gap is test accuracy on bias-aligned groups minus that on bias-conflicting groups, "
    "averaged over classes. A shortcut is found if the gap is at least {0} and its 95% "
    "interval is above 0. With under 10 examples of either kind, the 99% interval is used. "
)
_RULE = _GAP_RULE + (
    "The interval covers the seeds and the size of the test groups, at the last epoch. No shortcut "
    "is found if the training data has no correlation. Otherwise that verdict needs an interval "
    "below {0}, a model that beats chance by 5 points, and both kinds of test example in "
    "every biased class. It also needs validation and test accuracy to agree. Any other result is "
    "not settled, and so is a run with fewer than 5 seeds."
)
_RULE_FOR_PREDICTIONS = _GAP_RULE + (
    "The training rows show which groups are bias-aligned. If they show no correlation, the "
    "predictions on half of the test rows decide that, and the other half measure the gap. No "
    "shortcut is found if the interval is below {0}, the model beats chance by 5 points, and "
    "every class has held-out examples of both kinds. If the predictions decided the groups, the "
    "interval must also be above -{0}. Any other result is not settled."
)
_RULE_FOR_RELIANCE = (
    "Your model relies on the attribute if its gap shows a shortcut, by the rule of the first "
    "claim. It is cleared only on images that it was not trained on."
)


def question(source: Source, is_users: bool) -> str:
    model = "your model" if is_users else "a model trained on this data"
    return f"Does {model} rely on {attribute(source)} to predict {label(source)}?"


def claim(measured: Measurements) -> Claim:
    source, model, rule = measured.source, "standard training (ERM)", _RULE
    if measured.has_predictions:
        model, rule = "your model", _RULE_FOR_PREDICTIONS
    statement = f"On {source.title}, does {model} use {attribute(source)} as a shortcut?"
    return shortcut_claim(
        statement, *rules.verdict(measured), rule.format(points(measured.tolerance))
    )


def reliance(measured: Measurements, shortcut: Claim) -> list[Claim]:
    """The same verdict under the id that discover gives it, if the model is the user's."""
    if not measured.has_predictions:
        return []
    statement = f"Does your model rely on {attribute(measured.source)}?"
    finding = shortcut.measured.removeprefix(f"{shortcut.answer}: ")
    return [reliance_claim(statement, shortcut.answer, finding, _RULE_FOR_RELIANCE)]


def with_controls(shortcut: Claim, rows: Sequence[Row]) -> list[Claim]:
    """The audit's claim as the primary one, then those on the unbiased control, if it ran."""
    gap, *controls = select(rows, GAP)
    primary = dataclasses.replace(
        shortcut,
        origin=OURS,
        primary=True,
        smallest_effect=gap.amount(MIN_GAP),
        figure=gap.brief() if gap.finite else "",
        control="".join(f"unbiased control {control.amount(control.mean)}" for control in controls),
    )
    clear = Above(gap, by=MIN_GAP)
    is_open = shortcut.verdict == clear.verdict() == verdicts.INCONCLUSIVE
    if is_open and gap.finite and gap.seeds != (NO_SEED,):
        needed, remark = settling(clear)
        primary = dataclasses.replace(primary, seeds_needed=needed, remark=remark)
    return [primary, *judge(each for control in controls for each in _controls(gap, control))]


def judge_again(stored: Results) -> list[Claim]:
    """The verdict needs the counts of each group, so the stored one stands."""
    if stored.suspects is not None:  # of a hypothesis, whose verdict needs the images
        return stored.claims
    relies = [each for each in stored.claims if each.id == MODEL_RELIES]
    return [*with_controls(stored.claims[0], stored.rows), *relies]


def _controls(gap: Row, control: Row) -> list[Hypothesis]:
    obstacle = "" if gap.finite else "There is no gap to compare."
    return [
        Hypothesis(
            "twin_has_no_gap",
            "Trained without the bias, the model shows no gap between the same groups.",
            OUR_CONTROL,
            "The interval of the unbiased control's gap is below 5 points.",
            Within(control, high=MIN_GAP),
            obstacle=obstacle,
        ),
        Hypothesis(
            "bias_widens_gap",
            "The training correlation widens the gap.",
            OUR_CONTROL,
            "The paired interval of the gap minus the unbiased control's is above 0.",
            Above(difference(gap, control)),
            obstacle=obstacle,
        ),
    ]
