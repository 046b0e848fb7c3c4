"""The claim of a mitigation: whether its model still relies on a shortcut."""

import dataclasses
from collections.abc import Sequence

from sbias.data.source import Source
from sbias.reporting.results import OURS, Claim, Results
from sbias.tools import gaps
from sbias.tools.discover import claims
from sbias.tools.discover.claims import Judge
from sbias.tools.discover.ranking import Result


def reliance(source: Source, ranked: Sequence[Result], judge: Judge) -> Claim:
    """On the test split, over every suspect that is not cleared, removed or not."""
    claim = claims.reliance(source, [each for each in ranked if each.is_shown], judge, "")
    effect = gaps.points(judge.tolerance)
    return dataclasses.replace(claim, origin=OURS, primary=True, smallest_effect=effect)


def judge_again(stored: Results) -> list[Claim]:
    """The verdict needs the images, so the stored one stands."""
    return stored.claims
