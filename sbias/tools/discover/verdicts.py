"""The one test of every suspect. docs/studies/discover.md explains it.

A shortcut is linked to the class and foreign to the subject, so a suspect gets the weaker of those
two verdicts. Whether the model relies on it is a verdict of its own.
"""

import dataclasses
import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from scipy import special

from sbias.reporting.statistics import Z
from sbias.tools import gaps
from sbias.tools.discover import measures, thresholds
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.measures import Gap, Link
from sbias.tools.discover.suspects import (
    ACCEPTED,
    CLEARED,
    COLUMN,
    FOUND,
    PROPERTY,
    REJECTED,
    UNSETTLED,
    VERDICTS,
    Estimate,
    Evidence,
    Suspect,
)
from sbias.tools.gaps import MIN_GAP, SIGNIFICANCE

PASTE, ERASE, GAP = "paste", "erase", "gap"


class Effect(NamedTuple):
    """What a suspect does to the model's predictions, as a share of the images."""

    how: str = GAP  # or the edit
    size: Estimate = Estimate()
    z: float = Z  # standard errors to each side of its interval
    units: int = 0  # independent examples that were edited, or are bias-conflicting
    label: int = -1  # the class that the region draws predictions to
    most: float = math.nan  # the upper end of the interval, or the highest if there are several


class SeedResult(NamedTuple):
    suspect: Suspect
    examples: Examples
    z: float
    link: Link
    gap: Gap
    effect: Effect
    foreign: Evidence
    shortcut: Evidence
    relies: Evidence
    is_accepted: bool


def z_among(tests: int) -> float:
    """With Bonferroni's correction."""
    return float(special.ndtri(1 - SIGNIFICANCE / 2 / max(tests, 1)))


def _doubt(suspect: Suspect) -> float:
    """Where each half sets the other's direction, luck in both can double the variance around 0."""
    return math.sqrt(2) if suspect.kind in (COLUMN, PROPERTY) else 1


@dataclasses.dataclass(frozen=True)
class ShortcutTest:
    suspects: int  # that are tested in all
    accepted: Collection[str] = ()  # ids that the user says are foreign to the subject
    rejected: Collection[str] = ()
    is_unseen: bool = True  # whether the model cannot have memorised the images
    tolerance: float = MIN_GAP

    def run(self, suspect: Suspect, examples: Examples, edits: Effect | None = None) -> SeedResult:
        """Without `edits`, the model's reliance is its gap."""
        z, foreign = z_among(self.suspects), self.foreign(suspect)
        link, gap = measures.link(examples, suspect), measures.gap(examples, suspect.alignment)
        effect = edits or self._of_gap(gap, suspect.is_directed)
        linked = self.linked(suspect, link)
        relies = self._relies(effect, 1 if linked.verdict == FOUND else _doubt(suspect))
        if linked.verdict != FOUND and relies.verdict == FOUND and not examples.has_training:
            # A test set is often balanced, and then only the model shows what training was like.
            linked = Evidence(FOUND, "The model's predictions follow it.")
        verdict = max(linked.verdict, foreign.verdict, key=VERDICTS.index)
        if not suspect.tested.any():
            reasons = [foreign.reason]
        else:
            reasons = [each.reason for each in (linked, foreign) if each.verdict == verdict]
        shortcut = Evidence(verdict, " ".join(reasons[:1] if verdict == CLEARED else reasons))
        is_accepted = foreign.verdict == FOUND and (
            suspect.is_accepted or suspect.id in self.accepted
        )
        return SeedResult(
            suspect, examples, z, link, gap, effect, foreign, shortcut, relies, is_accepted
        )

    def foreign(self, suspect: Suspect) -> Evidence:
        if suspect.id in self.accepted:
            return ACCEPTED
        if suspect.id in self.rejected:
            return REJECTED
        return suspect.foreign

    def linked(self, suspect: Suspect, link: Link) -> Evidence:
        if suspect.linked:
            return suspect.linked
        if not link.size.value >= thresholds.LINK:
            return Evidence(CLEARED, "Its link to any class is weak or absent.")
        if link.size.low(_doubt(suspect) * z_among(self.suspects * link.classes)) > 0:
            return Evidence(FOUND, "It is clearly more common in one class.")
        return Evidence(
            UNSETTLED, "There are too few images to tell its link to a class from luck."
        )

    def _of_gap(self, gap: Gap, is_directed: bool) -> Effect:
        z = z_among(self.suspects)
        most = gap.size.high(z) if is_directed else abs(gap.size.value) + z * gap.size.error
        if len(gap.by_class) > 2:  # a mean over many classes would hide a loss in a few
            sizes, errors = np.transpose(gap.by_class)
            hidden = gaps.hidden_by_the_mean(
                sizes, errors, SIGNIFICANCE / self.suspects, self.tolerance
            )
            most = max([most, *sizes[hidden]])
        return Effect(GAP, gap.size, z, gap.conflicting, most=most)

    def _relies(self, effect: Effect, doubt: float) -> Evidence:
        what = "gap" if effect.how == GAP else "effect of the edits"
        images = "bias-conflicting images" if effect.how == GAP else "edited images"
        if effect.units < thresholds.FEWEST_CONFLICTING:
            return Evidence(UNSETTLED, f"There are too few {images}.")
        limit = gaps.points(self.tolerance)
        if effect.size.value >= self.tolerance and effect.size.low(doubt * effect.z) > 0:
            return Evidence(FOUND, f"The {what} is at least {limit}, and clearly above 0.")
        if not effect.most < self.tolerance:
            return Evidence(
                UNSETTLED, f"There are too few {images} to tell whether the {what} is {limit}."
            )
        if not self.is_unseen:
            return Evidence(UNSETTLED, f"The {what} is small, but the model may know the images.")
        return Evidence(CLEARED, f"The {what} is clearly below {limit}.")
