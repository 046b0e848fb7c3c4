"""The test that gives each suspect a verdict in one seed. docs/studies/discover.md explains it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from sbias.tools import gaps
from sbias.tools.discover import probes
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.slices import SHARP, Slice
from sbias.tools.discover.suspects import PROBE, Estimate, Gap, Suspect, best_separated_class, gap
from sbias.tools.gaps import MIN_GAP, SIGNIFICANCE, WEAK_CORRELATION

FOUND, CLEARED, UNSETTLED = "found", "cleared", "not settled"
MIN_SLICE_GAP = 0.2  # a slice is fitted to the model's errors, so some gap is certain
MIN_CONFLICTING = 10  # with fewer bias-conflicting examples, the normal interval is too short
_MIN_PER_CLASS = 30
# Shares of the model's margin over chance that a probe must reach.
_PROBE_SHARE, _STRONG_PROBE_SHARE = 0.5, 0.7
_RESTATES_LABEL = 0.9  # share of the way from chance to perfect accuracy
_REVEALS_CLASS = 0.9  # balanced accuracy of one class against all others
_TYPICAL = 0.7  # share of a class that has its own value of a slice's attribute
# Below these values of `Slice.cosine`, a slice's images may, or do, lie between the two classes.
_MAYBE_HARD, _SURELY_HARD = -0.25, -0.4


class SeedResult(NamedTuple):
    suspect: Suspect
    gap: Gap
    verdict: str
    reason: str


@dataclasses.dataclass(frozen=True)
class ShortcutTest:
    """Tests suspects against one seed's predictions."""

    examples: Examples
    z: float  # standard errors to each side of an interval
    accuracy: Estimate  # of the model, as the mean over classes

    @classmethod
    def of(cls, examples: Examples, num_suspects: int) -> "ShortcutTest":
        """With Bonferroni's correction for the number of suspects."""
        z = float(special.ndtri(1 - SIGNIFICANCE / 2 / max(num_suspects, 1)))
        return cls(examples, z, Estimate(*examples.balanced(examples.correct, examples.scored)))

    @property
    def chance(self) -> float:
        return 1 / self.examples.classes

    @property
    def significance(self) -> float:
        """The level at which each suspect is tested."""
        return float(2 * special.ndtr(-self.z))

    def run(self, suspects: Sequence[Suspect]) -> list[SeedResult]:
        surroundings = self._surroundings(suspects)
        return [self._result(suspect, surroundings) for suspect in suspects]

    def revealed_class(self, suspect: Suspect) -> tuple[int, Estimate] | None:
        """One class of many that the files or the corners identify, and the accuracy at that.

        A mean over classes would hide it.
        """
        cannot_be_object = suspect.in_file or (
            suspect.kind == PROBE and suspect.name in (probes.FILE_PROPERTIES, probes.CORNERS)
        )
        if self.examples.classes == 2 or suspect.guess is None or not cannot_be_object:
            return None
        label, accuracy = best_separated_class(self.examples, suspect.guess)
        z = float(special.ndtri(1 - self.significance / 2 / self.examples.classes))
        return (label, accuracy) if accuracy.low(z) >= _REVEALS_CLASS else None

    def obstacles(self) -> list[str]:
        """Why the data cannot be cleared, even if every suspect is."""
        examples, found = self.examples, []
        scored = [examples.scored & (examples.label == c) for c in range(examples.classes)]
        if min(map(examples.units, scored)) < _MIN_PER_CLASS:
            found.append(
                f"A class has fewer than {_MIN_PER_CLASS} independent examples, which is too few "
                "to rule out a shortcut."
            )
        if not self.accuracy.low(1.96) > self.chance + MIN_GAP:
            found.append("The model is not clearly better than chance, so its errors say little.")
        return found

    def _surroundings(self, suspects: Sequence[Suspect]) -> str:
        """The verdict on whether the image around the object predicts the class."""
        by_name = {suspect.name: suspect for suspect in suspects if suspect.kind == PROBE}
        if probes.BORDER not in by_name:
            return CLEARED
        border, _ = self._probe(by_name[probes.BORDER])
        strong_border, _ = self._probe(by_name[probes.BORDER], _STRONG_PROBE_SHARE)
        corners, _ = self._probe(by_name[probes.CORNERS])
        if FOUND in (corners, strong_border):
            return UNSETTLED if by_name[probes.CORNERS].in_content else FOUND
        # An object may reach the border, but hardly the corners.
        return CLEARED if border == CLEARED else UNSETTLED

    def _result(self, suspect: Suspect, surroundings: str) -> SeedResult:
        if suspect.exclusion:
            return SeedResult(suspect, Gap(), CLEARED, suspect.exclusion)
        measured = gap(self.examples, suspect.alignment)
        if isinstance(suspect, Slice):
            verdict, reason = self._slice(suspect, measured)
        elif suspect.kind == PROBE:
            verdict, reason = self._probe(suspect)
            if verdict == FOUND and measured.size.value < MIN_GAP:
                reason += " This model hardly relies on it, but another model may."
        else:
            verdict, reason = self._attribute(suspect, measured)
        if verdict != FOUND and self.revealed_class(suspect):
            verdict, reason = FOUND, "The suspect alone identifies one of the classes."
        is_border = suspect.kind == PROBE and suspect.name == probes.BORDER
        if is_border and verdict == FOUND and surroundings == UNSETTLED:
            verdict = UNSETTLED
            reason = "The object may reach the border, since the corners predict the class worse."
        if suspect.in_content and verdict != CLEARED and surroundings != FOUND:
            verdict = surroundings
            reason = (
                "This may come from the object itself. Either the object fills the picture, or the "
                "area around it does not clearly predict the class."
            )
        return SeedResult(suspect, measured, verdict, reason)

    def _probe(self, suspect: Suspect, share: float = _PROBE_SHARE) -> tuple[str, str]:
        # A model that knows little must not make every probe look strong.
        margin = max(self.accuracy.value - self.chance, (1 - self.chance) / 2)
        needed = self.chance + share * margin
        if suspect.accuracy_alone.low(self.z) >= needed:
            return (
                FOUND,
                f"A shortcut needs {needed:.0%} from the suspect alone, and this has more.",
            )
        if suspect.accuracy_alone.high(self.z) < needed:
            return (
                CLEARED,
                f"A shortcut needs {needed:.0%} from the suspect alone, and this has less.",
            )
        return UNSETTLED, (
            f"A shortcut needs {needed:.0%} accuracy from the suspect alone, and the interval "
            "lies on both sides of that."
        )

    def _attribute(self, suspect: Suspect, measured: Gap) -> tuple[str, str]:
        (strength, p), size = suspect.association, measured.size
        nearly_perfect = self.chance + _RESTATES_LABEL * (1 - self.chance)
        restates_label = suspect.accuracy_alone.value >= nearly_perfect
        # What never varies within a class cannot show an association with the predictions.
        if p > self.significance and (self.examples.has_training or not restates_label):
            target = "the class" if self.examples.has_training else "the predictions"
            return CLEARED, f"The suspect is not clearly correlated with {target}."
        enough = measured.conflicting >= MIN_CONFLICTING
        if enough and size.value >= MIN_GAP and size.low(self.z) > 0:
            reason = "The model is clearly less accurate on bias-conflicting images."
            if size.value == 1:
                reason += (
                    " The suspect matches the predictions exactly: check that it is not a copy."
                )
            if restates_label and not suspect.in_file:
                reason += " The suspect nearly always matches the label, and may just restate it."
            return FOUND, reason
        if restates_label and (suspect.in_file or suspect.in_content):
            return FOUND, "The suspect alone predicts the class almost perfectly."
        if restates_label:
            return UNSETTLED, (
                "The suspect nearly always matches the label, so the model's errors cannot show "
                "whether the model uses it."
            )
        if enough and self.examples.classes > 2 and size.value < MIN_GAP:
            sizes, errors = np.transpose(measured.by_class)
            if gaps.hidden_by_the_mean(sizes, errors, self.significance).any():
                return UNSETTLED, (
                    "The mean gap is small, but a few classes have a clear gap. Search those "
                    "classes on their own."
                )
        if enough and size.high(self.z) < MIN_GAP:
            return CLEARED, "The model loses under 5 points of accuracy on bias-conflicting images."
        if strength < WEAK_CORRELATION and not size.value >= 2 * MIN_GAP:
            return CLEARED, "The suspect is only weakly correlated with the class."
        if enough:
            return UNSETTLED, "There are too few images to tell whether the gap is real."
        return UNSETTLED, (
            "The suspect is correlated with the class, but there are too few bias-conflicting "
            "images to measure a gap."
        )

    def _slice(self, suspect: Slice, measured: Gap) -> tuple[str, str]:
        size, auc = measured.size, suspect.class_auc
        sharp = suspect.separation >= SHARP
        typical = suspect.typical if self.examples.has_training else (1.0, 1.0)
        # Random label errors give an AUC of 0.5. An attribute that is not sharp gives more.
        classes_differ = auc.low(self.z) >= (0.55 if sharp else 0.8)
        if sum(typical) - 1 < WEAK_CORRELATION:
            return CLEARED, "The hidden attribute is about as common in one class as in the other."
        if suspect.cosine < (_SURELY_HARD if classes_differ else _MAYBE_HARD):
            return CLEARED, "The slice's images lie between the two classes: they are just hard."
        if auc.high(self.z) < 0.6:
            return CLEARED, (
                "The slice's images resemble the other class in every way, and may be mislabelled."
            )
        if size.high(self.z) < MIN_SLICE_GAP:
            return CLEARED, "The model loses under 20 points of accuracy on the slice."
        if math.isnan(auc.value) or measured.conflicting < MIN_CONFLICTING:
            if not sharp:
                return CLEARED, "The slice is only a few errors, with no clear attribute in common."
            return UNSETTLED, "There are too few bias-conflicting images to measure a gap."
        is_attribute = (sharp or min(typical) >= _TYPICAL) and suspect.cosine >= _MAYBE_HARD
        if is_attribute and classes_differ and size.low(self.z) >= MIN_SLICE_GAP:
            return FOUND, (
                "That attribute is typical of the other class. Neither wrong labels nor ambiguous "
                "images explain the drop."
            )
        return UNSETTLED, "The model fails on these images, but they may be mislabelled or hard."
