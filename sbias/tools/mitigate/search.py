"""Searches again, with a trained model. It never sees the test split."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from sbias.tools.discover import attributes, ranking, regions, search, sentences, slices
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.judging import Models
from sbias.tools.discover.kept import Kept, Suspects
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.regions import Finder, RegionSuspect
from sbias.tools.discover.reuse import Reuse
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import (
    CLEARED,
    FOUND,
    REGION,
    REJECTED,
    SLICE,
    UNSETTLED,
    Suspect,
)
from sbias.tools.discover.testing import Tester
from sbias.tools.discover.tokens import Tokens

_COVERED = 0.5  # of a region's patches lie in known regions, if it is one of them


@dataclasses.dataclass(frozen=True, eq=False)
class Search:
    seen: SeedData  # training and validation examples
    whole: SeedData
    tokens: Tokens
    folder: Path

    def again(self, earlier: Suspects, models: Models) -> Suspects:
        """The earlier suspects and any new ones, with the verdicts on this model."""
        examples, known = models.judged[0], {each.suspect.id: each for each in earlier.kept}
        reuse = Reuse(self.seen, examples, earlier.tokens)
        retested = [
            k for k in earlier.kept if k.verdict != CLEARED or k.suspect.foreign == REJECTED
        ]
        old_regions = reuse.regions(each for each in earlier.kept if each.is_editable)
        marks = [*reuse.regions(retested), *self._new_regions(old_regions, earlier.kept)]
        others = [reuse(each) for each in retested if each.suspect.kind != REGION]
        ranked, _ = Tester(models, edits_all=False).ranked(
            marks, [[*others, *self._new(earlier, examples)]]
        )
        rejected = [result for result in ranked if result.suspect.foreign == REJECTED]
        found = {}
        for result in ranked:
            if old := known.get(name := result.suspect.id):
                old = old._replace(is_repeat=bool(result.same_as))
                found[name] = old.judged(result.relies.verdict)
            elif _is_news(result) and not any(ranking.mark_alike(r, result) for r in rejected):
                found[name] = self._kept(result)
        rest = (each for name, each in known.items() if name not in found)
        return earlier._replace(kept=[*found.values(), *rest])

    @functools.cached_property
    def _regions(self) -> list[RegionSuspect]:
        """These do not depend on the model. Only its reliance on them does."""
        if not self.seen.task.source().has_pixels:
            return []
        finder = Finder(self.seen, self.tokens, self.folder)
        return finder.suspects(regions.by_promise(finder.of_classes()))

    def _new_regions(
        self, old: Sequence[RegionSuspect], known: Sequence[Kept]
    ) -> Iterator[RegionSuspect]:
        covered = functools.reduce(np.bitwise_or, map(_present, old), np.zeros((), np.uint8))
        centres = [k.suspect.region.centre for k in known if isinstance(k.suspect, RegionSuspect)]
        numbers = (int(k.suspect.id.split("-")[1]) for k in known if k.suspect.kind == REGION)
        number = max(numbers, default=0)
        for region in self._regions:
            own = _present(region)
            share = np.bitwise_count(own & covered).sum() / np.bitwise_count(own).sum()
            if share < _COVERED and not any(
                np.array_equal(region.region.centre, c) for c in centres
            ):
                number += 1
                yield dataclasses.replace(region, id=f"region-{number}", name=f"region {number}")

    def _new(self, earlier: Suspects, examples: Examples) -> Iterator[Suspect]:
        source = self.seen.task.source()
        known = {(each.suspect.kind, each.suspect.name) for each in earlier.kept}
        columns = (c for c in search.columns(source, examples) if c.name in earlier.columns)
        for each in (*columns, *search.of_images(self.seen.properties, examples)):
            if (each.kind, each.name) not in known:
                yield attributes.suspect(each, examples)
        assert self.seen.features is not None
        for found in slices.slices(
            examples, self.seen.features, source.class_names, slices.USERS_ERRORS
        ):
            yield dataclasses.replace(found, id=f"{found.id}-{len(earlier.kept) + 1}")

    def _kept(self, result: Result) -> Kept:
        title = sentences.short_title(self.seen.task.source(), result)
        kept = Kept.of(result, self.seen.keys, title)
        if not isinstance(found := kept.suspect, Slice):
            return kept
        # Only now can its rule be applied, and the test at the end needs a value for every image.
        label = self.whole.examples.label
        value = found.value_of(self.seen.components(self.whole.whole_features), label)
        signs = found.signs[0][label, value]
        found = dataclasses.replace(
            found, value=value, alignment=signs, tested=signs != 0, conflict=(1 - signs) / 2
        )
        return kept._replace(suspect=found, keys=self.whole.keys)


def _is_news(result: Result) -> bool:
    """Every model has a worst slice, and the few validation images would leave it open."""
    verdicts = (FOUND,) if result.suspect.kind == SLICE else (FOUND, UNSETTLED)
    return result.shortcut.verdict in verdicts and not result.same_as


def _present(region: RegionSuspect) -> np.ndarray:
    """Its masks, which are empty in the images that lack it."""
    return np.asarray(region.packed * (region.value == 1)[:, None])
