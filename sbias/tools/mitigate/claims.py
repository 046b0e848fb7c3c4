"""The claim of a mitigation: whether its model still relies on a shortcut."""

import dataclasses
from collections.abc import Sequence

from sbias.data.source import Source
from sbias.reporting.results import OURS, Claim, Results
from sbias.reporting.verdicts import NOT_REPRODUCED, REPRODUCED
from sbias.tools import gaps
from sbias.tools.discover import claims
from sbias.tools.discover.claims import Judge
from sbias.tools.discover.ranking import Result

_ANSWERS = {NOT_REPRODUCED: "Shortcut removed", REPRODUCED: "A shortcut remains"}


def reliance(source: Source, ranked: Sequence[Result], judge: Judge) -> Claim:
    """On the test split, over every suspect that is not cleared, removed or not."""
    shown = [each for each in ranked if each.is_shown]
    claim = claims.reliance(source, shown, judge, "")
    answer = _ANSWERS.get(claim.verdict, claim.answer)
    finding = claim.measured.removeprefix(claim.answer)
    if claim.verdict == NOT_REPRODUCED:
        finding = ": the new model is cleared of every suspect."
    return dataclasses.replace(
        claim,
        answer=answer,
        measured=answer + finding,
        origin=OURS,
        primary=True,
        smallest_effect=gaps.points(judge.tolerance),
    )


def judge_again(stored: Results) -> list[Claim]:
    """The verdict needs the images, so the stored one stands."""
    return stored.claims
