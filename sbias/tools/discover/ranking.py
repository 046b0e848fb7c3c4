"""Combines the seeds' verdicts, and ranks the suspects and the images."""

import collections
import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from sbias.tools.discover.examples import Examples
from sbias.tools.discover.rules import (
    CLEARED,
    FOUND,
    MIN_CONFLICTING,
    UNSETTLED,
    SeedResult,
    ShortcutTest,
)
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import COLUMN, PROBE, SLICE, Estimate, Gap, Suspect, gap


@dataclasses.dataclass(frozen=True)
class Result:
    """A suspect's verdict over all seeds, with the numbers of the first seed that gave it."""

    suspect: Suspect
    gap: Gap
    verdict: str
    reason: str
    seed: int  # a position among the seeds
    test: ShortcutTest
    seeds_found: int
    # The gap that is left after controlling for the first suspect.
    remaining: Estimate = dataclasses.field(default_factory=Estimate)
    same_as_first: bool = False
    words: Sequence[list[str]] = ()  # for each value of a slice

    @property
    def conflicting(self) -> np.ndarray:
        """A mask of all bias-conflicting examples, also those that a slice was fitted to."""
        suspect, label = self.suspect, self.test.examples.label
        if isinstance(suspect, Slice):
            return (suspect.value < 2) & (suspect.value != (label == suspect.pair[1]))
        return suspect.alignment < 0

    @property
    def label(self) -> int:
        """The class that the suspect reveals, or else the one that loses most; -1 if neither."""
        revealed = self.test.revealed_class(self.suspect)
        return revealed[0] if revealed else self.gap.label

    def words_for(self, label: int) -> list[str]:
        """What the bias-conflicting images of that class show, if this is a named slice."""
        if self.words and isinstance(self.suspect, Slice) and label in self.suspect.pair:
            return self.words[1 - self.suspect.pair.index(label)]
        return []


def rank(tests: Sequence[ShortcutTest], by_seed: Sequence[Sequence[SeedResult]]) -> list[Result]:
    """The most harmful first. A seed that did not propose a slice counts as clearing it."""
    by_suspect: dict[tuple[str, str], dict[int, SeedResult]] = collections.defaultdict(dict)
    for seed, results in enumerate(by_seed):
        for result in results:
            by_suspect[result.suspect.key][seed] = result
    ranked = sorted((_by_majority(each, tests) for each in by_suspect.values()), key=_harm)
    if not ranked or ranked[0].verdict == CLEARED:
        return ranked
    first = by_suspect[ranked[0].suspect.key]
    return [ranked[0], *(_controlled(result, first.get(result.seed)) for result in ranked[1:])]


def _by_majority(by_seed: dict[int, SeedResult], tests: Sequence[ShortcutTest]) -> Result:
    votes = collections.Counter(result.verdict for result in by_seed.values())
    votes[CLEARED] += len(tests) - len(by_seed)
    verdict = next((v for v in (FOUND, CLEARED) if 2 * votes[v] > len(tests)), UNSETTLED)
    seed = min(by_seed, key=lambda seed: by_seed[seed].verdict != verdict)
    suspect, measured, seed_verdict, reason = by_seed[seed]
    if seed_verdict != verdict:
        reason = "Most seeds do not find this slice." if verdict == CLEARED else "Seeds disagree."
    return Result(suspect, measured, verdict, reason, seed, tests[seed], votes[FOUND])


def _harm(result: Result) -> tuple[int, bool, float]:
    """Sorts by the lower bound of the gap, or else by that of the accuracy from the suspect alone.

    A probe's gap counts for half, so that a named suspect comes before the probe that sees it.
    The thumbnail shows the object too, and comes last.
    """
    lost = result.gap.size.low(1.96)
    if result.gap.conflicting < MIN_CONFLICTING:
        lost = result.suspect.accuracy_alone.low(1.96) if result.verdict == FOUND else -1
    weight = 0.5 if result.suspect.kind == PROBE else 1
    is_thumbnail = result.suspect.kind == PROBE and result.suspect.in_content
    return (FOUND, UNSETTLED, CLEARED).index(result.verdict), is_thumbnail, -weight * lost


def _controlled(result: Result, first: SeedResult | None) -> Result:
    """Adds the gap that is left among images with the same value of the first suspect."""
    if first is None or math.isnan(result.gap.size.value):
        return result
    left = gap(result.test.examples, result.suspect.alignment, first.suspect.value).size
    whole = result.gap.size  # if this gap may be noise, so may its decrease
    same = result.verdict != CLEARED and whole.low(1.96) > 0 and not left.value >= whole.value / 2
    return dataclasses.replace(result, remaining=left, same_as_first=same)


def conflict(examples: Examples, ranked: Sequence[Result]) -> np.ndarray:
    """How bias-conflicting each image is, from 0 to 1. Without a suspect, the chance of an error.

    Slices rank images best, so they are used unless the first suspect is a column.
    """
    p_error = np.nan_to_num(examples.p_error)
    suspects = [
        result.suspect
        for result in ranked
        if result.verdict != CLEARED and np.array_equal(result.test.examples.row, examples.row)
    ]
    if not suspects:
        return p_error
    scores = suspects[0].conflict
    slices = [suspect.conflict for suspect in suspects if suspect.kind == SLICE]
    if suspects[0].kind != COLUMN and slices:
        by_slices = np.fmax.reduce(slices)
        scores = np.where(np.isnan(by_slices), scores, by_slices)
    return 0.99 * np.where(np.isnan(scores), p_error, scores) + 0.01 * p_error
