"""Each suspect's verdict, and the answer. docs/studies/discover.md gives the reasons."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from sbias.data.source import Source
from sbias.reporting.results import OURS, Claim, Results
from sbias.tools import gaps
from sbias.tools.discover import probes
from sbias.tools.discover.examples import TRAIN, Examples
from sbias.tools.discover.slices import MOST_PAIRS, SHARP, Slice
from sbias.tools.discover.suspects import (
    COLUMN,
    PROBE,
    SLICE,
    Estimate,
    Gap,
    Suspect,
    gap,
    singled_out,
)

FOUND, CLEARED, UNSETTLED = "found", "cleared", "not settled"
ANSWERS = {FOUND: gaps.FOUND, CLEARED: gaps.NONE_FOUND, UNSETTLED: gaps.UNSETTLED}
_RULE = (
    "Each suspect is measured on images that did not suggest it, with intervals that are widened "
    "for the number tried (Bonferroni, 5% in all). A column or property is found if it goes with "
    "the class and the model loses at least 5 points where the two disagree. A probe is found if "
    "it has half of the model's margin over chance, and so are files or corners that give one "
    "class of many away. A slice is found if the model loses 20 points "
    "on it, its trait is typical of another class, and its images are neither mislabelled nor just "
    "hard. Each verdict is that of most seeds. No shortcut is found only if all are cleared."
)
_SIGNIFICANCE = 0.05
_MARGIN, _SLICE_MARGIN = 0.05, 0.2  # a slice is drawn around errors, so some gap is certain
FEWEST = 10  # examples against a suspect; with fewer, the normal interval is too short
_WEAK = 0.2  # Cramér's V
_SHARE, _LOUD = 0.5, 0.7  # of the model's margin over chance
_RESTATES = 0.9  # of the margin between chance and certainty
_SINGLES_OUT = 0.9  # balanced accuracy of one class against all others
_TYPICAL = 0.7
_ALONG_THE_CLASS, _FAR_ALONG = -0.25, -0.4  # cosines
_LEAST_PER_CLASS = 30


class Ruling(NamedTuple):
    suspect: Suspect
    gap: Gap
    verdict: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Court:
    """One seed's yardsticks."""

    examples: Examples
    z: float  # standard errors to each side of an interval
    accuracy: Estimate  # of the model, as the mean over classes

    @classmethod
    def of(cls, examples: Examples, tried: int) -> "Court":
        z = float(special.ndtri(1 - _SIGNIFICANCE / 2 / max(tried, 1)))
        return cls(examples, z, Estimate(*examples.balanced(examples.right, examples.scored)))

    @property
    def chance(self) -> float:
        return 1 / self.examples.classes

    @property
    def significance(self) -> float:
        """Each suspect's share."""
        return float(2 * special.ndtr(-self.z))

    def given_away(self, suspect: Suspect) -> tuple[int, Estimate] | None:
        """One class of many that the files or the corners betray, which a mean would hide."""
        is_no_object = suspect.in_file or (
            suspect.kind == PROBE and suspect.name in (probes.FILE_FACTS, probes.CORNERS)
        )
        if self.examples.classes == 2 or suspect.guess is None or not is_no_object:
            return None
        label, told = singled_out(self.examples, suspect.guess)
        z = float(special.ndtri(1 - self.significance / 2 / self.examples.classes))
        return (label, told) if told.low(z) >= _SINGLES_OUT else None

    def rule(self, suspects: Sequence[Suspect]) -> list[Ruling]:
        probed = {suspect.name: suspect for suspect in suspects if suspect.kind == PROBE}
        border = CLEARED
        if probes.BORDER in probed:
            border, corners = (self._probe(probed[n])[0] for n in (probes.BORDER, probes.CORNERS))
            loud = self._probe(probed[probes.BORDER], _LOUD)[0]
            if FOUND in (corners, loud):
                border = FOUND
            elif border != CLEARED:  # an object may reach the edge, but hardly the corners
                border = UNSETTLED
        return [self._ruling(suspect, border) for suspect in suspects]

    def _ruling(self, suspect: Suspect, border: str) -> Ruling:
        measured = gap(self.examples, suspect.role)
        if suspect.excuse:
            return Ruling(suspect, Gap(), CLEARED, suspect.excuse)
        if isinstance(suspect, Slice):
            verdict, reason = self._slice(suspect, measured)
        elif suspect.kind == PROBE:
            verdict, reason = self._probe(suspect)
            if verdict == FOUND and measured.size.value < _MARGIN:
                reason += " This model hardly leans on it, but another may."
        else:
            verdict, reason = self._trait(suspect, measured)
        if verdict != FOUND and self.given_away(suspect):
            verdict, reason = FOUND, "It gives one class away."
        if (suspect.kind, suspect.name, verdict, border) == (
            PROBE,
            probes.BORDER,
            FOUND,
            UNSETTLED,
        ):
            verdict, reason = UNSETTLED, "It may be the object's edge, since the corners say less."
        if suspect.in_content and verdict != CLEARED and border != FOUND:
            verdict = CLEARED if border == CLEARED else UNSETTLED
            reason = "It may be the object itself, since its surroundings do not clearly agree."
        return Ruling(suspect, measured, verdict, reason)

    def _probe(self, suspect: Suspect, share: float = _SHARE) -> tuple[str, str]:
        # A model that knows little must not make every probe look strong.
        margin = max(self.accuracy.value - self.chance, (1 - self.chance) / 2)
        bar, told = self.chance + share * margin, suspect.giveaway
        if told.low(self.z) >= bar:
            return FOUND, "The class can be told from it alone."
        if told.high(self.z) < bar:
            return CLEARED, "It says far less about the class than the model knows."
        return UNSETTLED, "It may have half of the model's margin over chance."

    def _trait(self, suspect: Suspect, measured: Gap) -> tuple[str, str]:
        (strength, p), size = suspect.link, measured.size
        restates = suspect.giveaway.value >= self.chance + _RESTATES * (1 - self.chance)
        # What never varies within a class cannot show a link with the answers.
        if p > self.significance and (self.examples.has_training or not restates):
            about = "the class" if self.examples.has_training else "the model's answers"
            return CLEARED, f"It has no clear link with {about}."
        enough = measured.opposed >= FEWEST
        if enough and size.value >= _MARGIN and size.low(self.z) > 0:
            caveat = " It nearly restates the label, and may be no more than that."
            reason = "The model does worse where it goes against the class."
            if size.value == 1:
                reason += " It matches the answers exactly: check that it is no copy of them."
            return FOUND, reason + caveat if restates and not suspect.in_file else reason
        if restates and (suspect.in_file or suspect.in_content):
            return FOUND, "It gives the class away."
        if restates:
            return UNSETTLED, "It restates the label, so no error can show whether it is used."
        if enough and self.examples.classes > 2 and size.value < _MARGIN:
            sizes, errors = np.transpose(measured.by_class)
            if gaps.hidden_by_the_mean(sizes, errors, self.significance, _MARGIN).any():
                return (
                    UNSETTLED,
                    "The mean hides a clear loss in a few classes. Search those.",
                )
        if enough and size.high(self.z) < _MARGIN:
            return CLEARED, "The model loses under 5 points where it goes against the class."
        if strength < _WEAK and not size.value >= 2 * _MARGIN:
            return CLEARED, "It says next to nothing about the class."
        if enough:
            return UNSETTLED, "There are too few examples to tell that loss from none."
        return UNSETTLED, "It goes with the class, and too few examples go against it to tell."

    def _slice(self, suspect: Slice, measured: Gap) -> tuple[str, str]:
        size, telling = measured.size, suspect.telling
        sharp = suspect.separation >= SHARP
        own = suspect.typical if self.examples.has_training else (1.0, 1.0)
        # Labels that are wrong at random give an AUC of 0.5; a blurred trait gives more by itself.
        distinct = telling.low(self.z) >= (0.55 if sharp else 0.8)
        if sum(own) - 1 < _WEAK:
            return CLEARED, "Its trait is about as common in both classes."
        if suspect.alignment < (_FAR_ALONG if distinct else _ALONG_THE_CLASS):
            return CLEARED, "Its images lie between the two classes: they are just hard."
        if telling.high(self.z) < 0.6:
            return CLEARED, "Its images are like the other class in all: they may be mislabelled."
        if size.high(self.z) < _SLICE_MARGIN:
            return CLEARED, "The model loses under 20 points on it."
        if math.isnan(telling.value) or measured.opposed < FEWEST:
            if not sharp:
                return CLEARED, "It is no more than a line drawn around a few errors."
            return UNSETTLED, "Too few images go against it."
        is_trait = (sharp or min(own) >= _TYPICAL) and suspect.alignment >= _ALONG_THE_CLASS
        if is_trait and distinct and size.low(self.z) >= _SLICE_MARGIN:
            return FOUND, "The model fails on images that have another class's typical trait."
        return UNSETTLED, "The model fails on it, but its images may be mislabelled or just hard."

    def doubts(self) -> list[str]:
        """What stands in the way of an all-clear, whatever the suspects' verdicts."""
        examples, found = self.examples, []
        scored = [examples.scored & (examples.label == c) for c in range(examples.classes)]
        if min(map(examples.units, scored)) < _LEAST_PER_CLASS:
            found.append(f"A class has under {_LEAST_PER_CLASS} examples, too few to clear it.")
        if not self.accuracy.low(1.96) > self.chance + _MARGIN:
            found.append("The model is not clearly better than guessing, so its errors say little.")
        return found


@dataclasses.dataclass(frozen=True)
class Case:
    """A suspect's verdict over all seeds, with the figures of the first seed that gave it."""

    suspect: Suspect
    gap: Gap
    verdict: str
    reason: str
    seed: int  # a position among the seeds
    court: Court
    seeds_found: int
    remaining: Estimate = dataclasses.field(default_factory=Estimate)  # beside the first suspect
    repeats: bool = False  # it is the first suspect in another form
    words: Sequence[list[str]] = ()  # for each value of a slice

    @property
    def opposed(self) -> np.ndarray:
        """Every example that goes against it, also those that suggested it."""
        suspect, label = self.suspect, self.court.examples.label
        if isinstance(suspect, Slice):
            return (suspect.value < 2) & (suspect.value != (label == suspect.pair[1]))
        return suspect.role < 0


def cases(courts: Sequence[Court], rulings: Sequence[Sequence[Ruling]]) -> list[Case]:
    """The most harmful first. A seed that did not suggest a slice counts as clearing it."""
    by_suspect: dict[tuple[str, str], dict[int, Ruling]] = collections.defaultdict(dict)
    for seed, each in enumerate(rulings):
        for ruling in each:
            by_suspect[ruling.suspect.kind, ruling.suspect.name][seed] = ruling
    ranked = sorted((_by_majority(each, courts) for each in by_suspect.values()), key=_harm)
    if not ranked or ranked[0].verdict == CLEARED:
        return ranked
    first = by_suspect[ranked[0].suspect.kind, ranked[0].suspect.name]
    return [ranked[0], *(_beside(case, first.get(case.seed)) for case in ranked[1:])]


def _by_majority(by_seed: dict[int, Ruling], courts: Sequence[Court]) -> Case:
    votes = collections.Counter(ruling.verdict for ruling in by_seed.values())
    votes[CLEARED] += len(courts) - len(by_seed)
    verdict = next((v for v in (FOUND, CLEARED) if 2 * votes[v] > len(courts)), UNSETTLED)
    seed = min(by_seed, key=lambda seed: by_seed[seed].verdict != verdict)
    suspect, measured, own, reason = by_seed[seed]
    if own != verdict:
        reason = "Most seeds do not suggest it." if verdict == CLEARED else "Seeds disagree."
    return Case(suspect, measured, verdict, reason, seed, courts[seed], votes[FOUND])


def _harm(case: Case) -> tuple[int, bool, float]:
    """By the accuracy that is surely lost; without a gap, by how much it surely gives away.

    A probe's gap counts for half, so that a named suspect comes before the probe that sees it.
    The thumbnail holds the object too, and comes last.
    """
    lost = case.gap.size.low(1.96)
    if case.gap.opposed < FEWEST:
        lost = case.suspect.giveaway.low(1.96) if case.verdict == FOUND else -1
    weight = 0.5 if case.suspect.kind == PROBE else 1
    is_thumbnail = case.suspect.kind == PROBE and case.suspect.in_content
    return (FOUND, UNSETTLED, CLEARED).index(case.verdict), is_thumbnail, -weight * lost


def _beside(case: Case, first: Ruling | None) -> Case:
    if first is None or math.isnan(case.gap.size.value):
        return case
    left = gap(case.court.examples, case.suspect.role, first.suspect.value).size
    whole = case.gap.size  # if that may be noise, so may its fall
    repeats = case.verdict != CLEARED and whole.low(1.96) > 0 and not left.value >= whole.value / 2
    return dataclasses.replace(case, remaining=left, repeats=repeats)


def claim(source: Source, court: Court, ranked: Sequence[Case], lead: str) -> Claim:
    """`lead` is the sentence on the first suspect, unless all are cleared."""
    verdict, doubts = ranked[0].verdict if ranked else UNSETTLED, court.doubts()
    examples = court.examples
    if source.predictions is not None and (examples.split[examples.scored] == TRAIN).all():
        doubts.append("Only training rows have answers, and the model may know them by heart.")
    facts = [
        f"All {len(ranked)} suspects are cleared." if ranked else "There is no suspect to try."
    ]
    if lead:
        facts = [lead, ranked[0].reason]
    if verdict == CLEARED and doubts:
        verdict = UNSETTLED
    if verdict != FOUND:
        facts += doubts
    pairs = math.comb(examples.classes, 2)
    if verdict == CLEARED and examples.features is not None and pairs > MOST_PAIRS:
        facts.append(f"Slices were sought in {MOST_PAIRS} of the {pairs:,} pairs of classes.")
    if verdict == CLEARED and not source.has_pixels:
        facts.append("Without images, their borders and properties were not tried.")
    words, statement = ANSWERS[verdict], f"Does {source.title} hold a shortcut?"
    measured = " ".join([f"{words}.", *facts])
    return Claim("shortcut", statement, "", measured, _RULE, gaps.VERDICTS[words], words)


def as_primary(claim: Claim, suspects: Sequence[Mapping[str, Any]]) -> Claim:
    """With the gap of the first of `suspects`, as results.json lists them, if that has one."""
    effect = f"+{100 * _MARGIN:g} points, and +{100 * _SLICE_MARGIN:g} for a slice"
    claim = dataclasses.replace(claim, origin=OURS, primary=True, smallest_effect=effect)
    first = suspects[0] if suspects else {}
    figures = [first.get("gap"), *(first.get("gap_interval") or ()), first.get("accuracy_with")]
    if len(figures) < 4 or not np.isfinite(np.array(figures, float)).all():
        return claim
    size, low, high, elsewhere = 100 * np.array(figures)
    figure = f"{size:+.1f} points [{low:+.1f}, {high:+.1f}]"
    return dataclasses.replace(claim, figure=figure, control=f"other images {elsewhere:.1f}%")


def judge_again(stored: Results) -> list[Claim]:
    """The answer needs the images, and stands."""
    return [as_primary(claim, stored.suspects or []) for claim in stored.claims]


def conflict(examples: Examples, ranked: Sequence[Case]) -> np.ndarray:
    """From 0 to 1, by the suspects that were found; without any, the model's own doubt.

    Slices rank best where the first suspect is one, or is one in another form.
    """
    doubt = np.nan_to_num(examples.doubt)
    found = [
        case
        for case in ranked
        if case.verdict != CLEARED and np.array_equal(case.court.examples.row, examples.row)
    ]
    if not found:
        return doubt
    first = found[0].suspect
    slices = [case.suspect.against for case in found if case.suspect.kind == SLICE]
    against = first.against
    if first.kind != COLUMN and slices:
        sliced = np.fmax.reduce(slices)
        against = np.where(np.isnan(sliced), against, sliced)
    return 0.99 * np.where(np.isnan(against), doubt, against) + 0.01 * doubt
