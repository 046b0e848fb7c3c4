"""The search's claims: whether the data holds a shortcut, and whether the model relies on one."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from sbias.data.source import Source
from sbias.reporting import verdicts
from sbias.reporting.results import OURS, Claim, Results
from sbias.reporting.statistics import Z
from sbias.tools import gaps
from sbias.tools.discover import sentences, thresholds
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.suspects import CLEARED, FOUND, UNSETTLED, VERDICTS, Evidence
from sbias.tools.wording import capitalised

ANSWERS = {FOUND: gaps.FOUND, UNSETTLED: gaps.UNSETTLED, CLEARED: gaps.NONE_FOUND}
_RULE = (
    "A suspect is a shortcut if it is linked to the class and foreign to the subject. It is linked "
    "if its shares in one class and in the others differ by a Cohen's h of 0.4, as 60% and 40% do, "
    "or if there is no training split and the model relies on it. Each suspect is tested on "
    "images that did not suggest it. "
    "Intervals are widened for the number of suspects (Bonferroni, 5% in all), and a "
    "suspect gets the verdict of most seeds. “No shortcut found” needs every suspect to be cleared."
)


class Judge(NamedTuple):
    """Whose predictions are judged."""

    title: str  # for the middle of a sentence
    note: str
    is_users: bool
    obstacle: str = ""  # why it cannot be cleared, without a capital
    tolerance: float = gaps.MIN_GAP  # the effect that is accepted
    weakness: str = ""  # another such reason, from `near_chance`

    @property
    def rule(self) -> str:
        limit = gaps.points(self.tolerance)
        return (
            "For a region, the effect is the change in predictions when the region is pasted or "
            "erased, less the change under a control edit. For other suspects, it is the gap in "
            "accuracy between bias-aligned and bias-conflicting images. The model relies on a "
            f"shortcut if the effect is at least {limit} and its interval is above 0. It is "
            f"cleared if every interval is below {limit}, on images that it was not trained on."
        )


def near_chance(examples: Examples) -> str:
    """Why a model cannot be cleared, as in an audit; or "". No edit moves a broken one."""
    accuracy = examples.balanced(examples.correct, examples.scored)
    if accuracy.low(Z) > 1 / len(np.unique(examples.label[examples.scored])) + gaps.MIN_GAP:
        return ""
    return (
        f"its mean accuracy over the classes is {accuracy.value:.0%}, which is not clearly better "
        "than chance, so it cannot be cleared."
    )


def too_few(examples: Examples) -> str:
    """Why the data cannot be cleared, even if every suspect is; or ""."""
    sizes = (
        examples.units(examples.training & (examples.label == c)) for c in range(examples.classes)
    )
    if min(sizes) >= thresholds.FEWEST_PER_CLASS:
        return ""
    return (
        f"a class has under {thresholds.FEWEST_PER_CLASS} independent examples, which is too few "
        "to rule out a shortcut."
    )


def shortcut(
    source: Source, ranked: Sequence[Result], obstacle: str, limits: Sequence[str]
) -> Claim:
    """`limits` say what was not searched."""
    if not ranked:
        verdict, finding = UNSETTLED, "the data has no suspect to test."
    elif ranked[0].shortcut.verdict != CLEARED:
        verdict, reason = ranked[0].shortcut
        finding = f"{sentences.in_the_data(source, ranked[0])}. {reason}"
    elif obstacle:
        verdict, finding = UNSETTLED, f"every suspect is cleared, but {obstacle}"
    else:
        count = f"all {len(ranked)} suspects are" if len(ranked) > 1 else "the only suspect is"
        verdict, finding = CLEARED, " ".join([f"{count} cleared.", *limits])
    statement = f"Does {source.title} hold a shortcut?"
    return gaps.shortcut_claim(statement, ANSWERS[verdict], finding, _RULE)


def reliance(source: Source, shown: Sequence[Result], judge: Judge, obstacle: str) -> Claim:
    verdict, finding = reliance_on(source, shown, judge, obstacle)
    statement = f"Does {judge.title} rely on a shortcut?"
    return gaps.reliance_claim(statement, ANSWERS[verdict], finding, judge.rule)


def of_an_audit(source: Source, judge: Judge, relies: Evidence) -> list[Claim]:
    """In every audit, `shortcut` says whether the model uses the suspect."""
    answer = ANSWERS[relies.verdict], relies.reason, judge.rule
    use = f"On {source.title}, does {judge.title} use the suspect as a shortcut?"
    statement = f"Does {judge.title} rely on the suspect?"
    return [gaps.shortcut_claim(use, *answer), gaps.reliance_claim(statement, *answer)]


def reliance_on(source: Source, shown: Sequence[Result], judge: Judge, obstacle: str) -> Evidence:
    """A model is blamed only for what is foreign, and cleared only of all in `shown`."""

    def verdict_of(result: Result) -> str:
        is_open = result.relies.verdict == FOUND and not result.is_blamed
        return UNSETTLED if is_open else result.relies.verdict

    worst = min(shown, key=lambda result: VERDICTS.index(verdict_of(result)), default=None)
    verdict, finding = CLEARED, "no shortcut was found for it to rely on."
    if worst:
        verdict, effect = verdict_of(worst), sentences.on_the_model(source, worst)
        parts = [
            f"the suspect is {sentences.title(source, worst)}.",
            effect and f"{capitalised(effect)}.",
        ]
        parts.append(worst.relies.reason)
        if worst.relies.verdict == FOUND != verdict:
            parts.append("It is not settled whether that suspect is a shortcut.")
        if worst.is_blamed and worst.shortcut.verdict == CLEARED:
            parts.append(
                "It is foreign to the subject, although this data hardly links it to a class."
            )
        finding = " ".join(filter(None, parts))
    if verdict != FOUND and (obstacle := judge.obstacle or judge.weakness or obstacle):
        verdict, finding = UNSETTLED, f"{finding} {capitalised(obstacle)}"
    return Evidence(verdict, finding)


def headline(source: Source, both: Sequence[Claim], first: Result, judge: Judge) -> str:
    """The verdicts on the first suspect in one sentence, and a warning if others change them."""
    effect = sentences.on_the_model(source, first)
    clause = {
        FOUND: f"and {judge.title} relies on it: {effect}",
        CLEARED: f"but {judge.title} does not rely on it",
        UNSETTLED: f"and it is open whether {judge.title} relies on it",
    }[first.relies.verdict]
    if first.measured.foreign.verdict == UNSETTLED:
        clause = "but only you can say whether it belongs to the subject"
    elif first.measured.foreign.verdict == CLEARED:
        clause = "but you said that it belongs to the subject"
    text = f"{both[0].answer}: {sentences.in_the_data(source, first)}, {clause}."
    if both[1].verdict == verdicts.REPRODUCED and not first.is_blamed:
        return f"{text} The model relies on another suspect, which is shown below."
    if both[1].verdict == verdicts.INCONCLUSIVE and first.relies.verdict == CLEARED:
        return f"{text} The model is not cleared of every suspect."
    return text


def as_primary(claim: Claim, suspects: Sequence[Mapping[str, Any]]) -> Claim:
    """Adds the first suspect's gap, if it has one. `suspects` are as results.json lists them."""
    effect = f"+{100 * gaps.MIN_GAP:g} points, and +{100 * thresholds.SLICE_GAP:g} for a slice"
    claim = dataclasses.replace(claim, origin=OURS, primary=True, smallest_effect=effect)
    first = suspects[0] if suspects else {}
    figures = [first.get("gap"), *(first.get("gap_interval") or ()), first.get("accuracy_with")]
    if len(figures) < 4 or not np.isfinite(np.array(figures, float)).all():
        return claim
    size, low, high, elsewhere = 100 * np.array(figures)
    figure = f"{size:+.1f} points [{low:+.1f}, {high:+.1f}]"
    return dataclasses.replace(claim, figure=figure, control=f"other images {elsewhere:.1f}%")


def judge_again(stored: Results) -> list[Claim]:
    """The verdicts need the images, so the stored ones stand."""
    return [as_primary(stored.claims[0], stored.suspects or []), *stored.claims[1:]]
