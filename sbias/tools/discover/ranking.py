"""Combines the seeds' verdicts, and ranks the suspects and the images."""

import collections
import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np

from sbias.reporting.statistics import Z
from sbias.tools.discover import measures, properties, thresholds
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import (
    CLEARED,
    COLUMN,
    FOUND,
    PROPERTY,
    REGION,
    SLICE,
    UNSETTLED,
    VERDICTS,
    Estimate,
    Evidence,
    Suspect,
)
from sbias.tools.discover.verdicts import SeedResult
from sbias.tools.gaps import MIN_GAP

BySeed = dict[int, SeedResult]  # by the position among the seeds


@dataclasses.dataclass(frozen=True)
class Result:
    """A suspect's verdicts over all seeds."""

    by_seed: BySeed
    seed: int  # the first that agrees with the verdicts
    shortcut: Evidence
    relies: Evidence
    same_as: "Result | None" = None  # a suspect that marks the same images, and says more
    # The gap that is left after controlling for the first suspect.
    remaining: Estimate = dataclasses.field(default_factory=Estimate)
    words: Sequence[list[str]] = ()  # for a region, or for each value of a slice
    is_asked_for: bool = False  # the user's hypothesis

    @property
    def measured(self) -> SeedResult:
        return self.by_seed[self.seed]

    @property
    def suspect(self) -> Suspect:
        return self.measured.suspect

    @property
    def is_shown(self) -> bool:
        is_open = self.shortcut.verdict != CLEARED or self.is_blamed
        return self.is_asked_for or self.measured.is_accepted or (is_open and self.same_as is None)

    @property
    def is_blamed(self) -> bool:
        """A model may rely on something foreign that is no shortcut in this data."""
        if self.shortcut.verdict == CLEARED and self.suspect.kind != SLICE:
            return self.measured.foreign.verdict == self.relies.verdict == FOUND
        return self.shortcut.verdict == self.relies.verdict == FOUND

    @property
    def may_mislead(self) -> bool:
        """Without training examples, a missing link cannot excuse an effect of this size."""
        is_large = self.measured.effect.size.value >= MIN_GAP
        is_open = self.relies.verdict == UNSETTLED and self.shortcut.verdict == CLEARED
        return is_large and is_open and self.measured.foreign.verdict == FOUND

    @property
    def conflicting(self) -> np.ndarray:
        """A mask of all bias-conflicting examples, also those that suggested the suspect."""
        suspect, label = self.suspect, self.measured.examples.label
        if isinstance(suspect, Slice):
            return (suspect.value < 2) & (suspect.value != (label == suspect.pair[1]))
        return suspect.conflict > 0.5

    @property
    def label(self) -> int:
        """The class that a region points to; for other kinds, the class that loses most if any."""
        measured = self.measured
        if self.suspect.kind == REGION:
            examples, has = measured.examples, self.suspect.value
            shares = np.bincount(examples.label, has) / np.bincount(examples.label).clip(1)
            is_linked = measured.link.size.value >= thresholds.LINK
            return (
                int(shares.argmax())
                if is_linked or measured.effect.label < 0
                else measured.effect.label
            )
        return measured.gap.label if measured.gap.label >= 0 else measured.link.label

    def words_for(self, label: int) -> list[str]:
        """What the region is, or what a slice's bias-conflicting images of that class show."""
        if self.words and isinstance(self.suspect, Slice):
            pair = self.suspect.pair
            return self.words[1 - pair.index(label)] if label in pair else []
        return self.words[0] if self.words else []


def rank(by_seed: Sequence[Sequence[SeedResult]]) -> list[Result]:
    """The most harmful first, each followed by the suspects that mark the same images."""
    by_suspect: dict[str, BySeed] = collections.defaultdict(dict)
    for seed, tested in enumerate(by_seed):
        for each in tested:
            by_suspect[each.suspect.id][seed] = each
    results = sorted((_by_majority(each, len(by_seed)) for each in by_suspect.values()), key=_harm)
    distinct: list[Result] = []
    ranked = []
    for result in sorted(results, key=_vagueness):
        is_open = result.is_shown
        same = next((each for each in distinct if is_open and _stands_for(each, result)), None)
        distinct += [result] if is_open and not same else []
        ranked.append(dataclasses.replace(result, same_as=same))
    ranked.sort(key=lambda result: _harm(result.same_as or result))
    return [*ranked[:1], *(_controlled(result, ranked[0]) for result in ranked[1:])]


def _by_majority(by_seed: BySeed, seeds: int) -> Result:
    """Regions are sought once. A seed that did not propose a slice counts as clearing it."""
    first = next(iter(by_seed.values()))
    seeds = len(by_seed) if first.suspect.kind == REGION else seeds

    def majority(verdicts: Iterable[str]) -> str:
        votes = collections.Counter([*verdicts, *[CLEARED] * (seeds - len(by_seed))])
        return next((v for v in (FOUND, CLEARED) if 2 * votes[v] > seeds), UNSETTLED)

    shortcut = majority(each.shortcut.verdict for each in by_seed.values())
    relies = majority(each.relies.verdict for each in by_seed.values())
    seed, chosen = min(
        by_seed.items(),
        key=lambda item: (item[1].shortcut.verdict != shortcut, item[1].relies.verdict != relies),
    )

    def evidence(own: Evidence, verdict: str) -> Evidence:
        reason = "Most seeds do not find this slice." if verdict == CLEARED else "Seeds disagree."
        return own if own.verdict == verdict else Evidence(verdict, reason)

    return Result(
        by_seed, seed, evidence(chosen.shortcut, shortcut), evidence(chosen.relies, relies)
    )


def _harm(result: Result) -> tuple[int, bool, float]:
    """By the effect on the model if it relies on the suspect, and else by the link to the class."""
    relies, measured = result.relies.verdict == FOUND and result.is_shown, result.measured
    size = measured.effect.size if relies else measured.link.size
    return VERDICTS.index(result.shortcut.verdict), not relies, -np.nan_to_num(size.low(Z), nan=-9)


def _vagueness(result: Result) -> tuple[int, int]:
    """Of suspects that mark the same images, the one that points at a cause stands for them."""
    suspect, kinds = result.suspect, [REGION, COLUMN, PROPERTY, SLICE]
    is_large = isinstance(suspect, RegionSuspect) and not suspect.is_editable
    place = len(kinds) if is_large else kinds.index(suspect.kind)
    return VERDICTS.index(result.shortcut.verdict), place


def _stands_for(first: Result, second: Result) -> bool:
    """A model that is cleared of one suspect may still rely on another in the same images."""
    # An edit changes the pixels, and so it also tests what is measured from them.
    is_covered = second.suspect.kind == SLICE or (
        second.suspect.kind == PROPERTY and second.suspect.name in properties.OF_PIXELS
    )
    is_suspected = second.relies.verdict in ((FOUND,) if is_covered else (FOUND, UNSETTLED))
    return not (is_suspected and first.relies.verdict == CLEARED) and mark_alike(first, second)


def mark_alike(first: Result, second: Result) -> bool:
    """Two strong shortcuts agree through the class alone, so they must agree within classes too."""
    seed = next((seed for seed in second.by_seed if seed in first.by_seed), None)
    if seed is None:
        return False
    pair = first.by_seed[seed], second.by_seed[seed]
    examples, where = pair[0].examples, pair[0].suspect.tested & pair[1].suspect.tested
    if not where.any():
        return False
    label = examples.label[where]
    marks = [each.suspect.points_to(each.link.label, examples.half)[where] for each in pair]
    overall = [mark - mark.mean() for mark in marks]
    within = [
        mark - (np.bincount(label, mark) / np.bincount(label).clip(1))[label] for mark in marks
    ]
    return (
        _cosine(*overall) >= thresholds.SAME or _cosine(*within) >= thresholds.SAME_WITHIN_CLASSES
    )


def _cosine(first: np.ndarray, second: np.ndarray) -> float:
    return float(abs(first @ second) / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))


def _controlled(result: Result, first: Result) -> Result:
    """Adds the gap that is left among images with the same value of the first suspect."""
    fixed, measured = first.by_seed.get(result.seed), result.measured
    if not (first.is_shown and fixed) or math.isnan(measured.gap.size.value):
        return result
    left = measures.gap(measured.examples, result.suspect.alignment, fixed.suspect.value)
    return dataclasses.replace(result, remaining=left.size)


def conflict(examples: Examples, ranked: Sequence[Result]) -> np.ndarray:
    """How bias-conflicting each image is, from 0 to 1. Without a suspect, the chance of an error.

    Slices grade images finely, so they are used unless the first suspect is a column or a region.
    """
    p_error = np.nan_to_num(examples.p_error)
    suspects = [
        result.suspect
        for result in ranked
        if result.shortcut.verdict != CLEARED
        and np.array_equal(result.measured.examples.row, examples.row)
    ]
    if not suspects:
        return p_error
    scores = suspects[0].conflict
    slices = [suspect.conflict for suspect in suspects if suspect.kind == SLICE]
    if suspects[0].kind not in (COLUMN, REGION) and slices:
        by_slices = np.fmax.reduce(slices)
        scores = np.where(np.isnan(by_slices), scores, by_slices)
    return 0.99 * np.where(np.isnan(scores), p_error, scores) + 0.01 * p_error
