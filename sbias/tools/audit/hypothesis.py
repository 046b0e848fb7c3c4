"""An audit of a hypothesis that has no column: a box, example images, or a phrase.

It is a search with one suspect, the region that fits the hypothesis best.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from pathlib import Path, PurePath

import numpy as np
from ml_collections import ConfigDict

from sbias.core.task import Request, Task
from sbias.data.own.values import number
from sbias.errors import require
from sbias.regions import masks
from sbias.regions.search import Region, Sample
from sbias.reporting.results import Claim
from sbias.tools.discover import claims, measures, naming, regions
from sbias.tools.discover.judging import Models
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.records import file_name
from sbias.tools.discover.regions import Finder, RegionSuspect
from sbias.tools.discover.searching import Searching
from sbias.tools.discover.suspects import FOUND, NAMED, UNSETTLED, Evidence, Suspect
from sbias.tools.discover.testing import Edits
from sbias.tools.discover.thresholds import LARGEST_EDIT, LINK
from sbias.tools.discover.tokens import GRID

_FIELDS = ("box", "examples", "words")
_FEWEST_EXAMPLES, _OTHERS = 3, 96
_SHARED = 0.8  # of the examples must have the region
_MOST_NAMED = 8  # regions that are compared with a phrase
_NAMED_AMONG = 10  # the phrase must fit a region as well as this many of the vocabulary


def stated(config: ConfigDict) -> list[str]:
    return [field for field in _FIELDS if config.get("suspect", {}).get(field)]


def _box(config: ConfigDict) -> masks.Box:
    advice = (
        f"suspect.box is {config.suspect.box}. Give left, top, right and bottom as shares of the "
        "image, such as 0.85,0,1,0.15 for the top right corner."
    )
    sides = [number(str(side)) for side in config.suspect.box]
    require(len(sides) == 4, advice)
    left, top, right, bottom = sides
    require(0 <= left < right <= 1 and 0 <= top < bottom <= 1, advice)
    return left, top, right, bottom


class Hypothesis(Searching):
    title = "Shortcut audit"
    question = "Does the model rely on what you suspect?"

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        given = " and ".join(f"suspect.{field}" for field in stated(config))
        require(len(stated(config)) == 1, f"An audit tests one hypothesis, and {given} are set.")
        require(
            not config.suspect.workdir,
            f"suspect.workdir gives the suspects of an earlier run. Unset it, or {given}.",
        )
        require(
            not config.control,
            f"The unbiased control needs an attribute. Unset control or {given}.",
        )
        require(
            config.words.model or not config.suspect.words,
            "suspect.words needs an image-text model. Name one in words.model.",
        )
        if config.suspect.box:
            area = masks.of_box(_box(config), GRID).mean()
            require(
                area <= LARGEST_EDIT,
                f"suspect.box covers {area:.0%} of the patches, which leaves no room for a control "
                f"edit. Give a box of at most {LARGEST_EDIT:.0%}.",
            )
        needs_weights = bool(config.data.path) and config.preset != "smoke"
        return dataclasses.replace(super().request(config), needs_weights=needs_weights)

    def __init__(self, config: ConfigDict, task: Task):
        task.source().require_pixels("A hypothesis about a region")
        super().__init__(config, task)
        self._trains &= not self._is_users
        self._positions(config.suspect.examples)  # refuses a wrong name before any work

    @functools.cached_property
    def _shown(self) -> np.ndarray:
        """Not before `train`, which may make another seed the first."""
        return self._positions(self.config.suspect.examples)

    def _positions(self, files: Sequence[str]) -> np.ndarray:
        """Among the first seed's examples."""
        require(
            not 0 < len(set(files)) < _FEWEST_EXAMPLES,
            f"suspect.examples needs {_FEWEST_EXAMPLES} files or more, to tell what they share.",
        )
        source, rows = self._source, self._seed_data[self._seeds[0]].examples.row
        found = []
        for file in files:
            parts, path = PurePath(file).parts, Path(file).expanduser().resolve()
            fits = [
                position
                for position, row in enumerate(rows)
                if PurePath(file_name(source, row)).parts[-len(parts) :] == parts
                or (
                    source.paths
                    and source.paths[row].name == path.name
                    and source.paths[row].resolve() == path
                )
            ]
            require(
                len(fits) == 1,
                f"suspect.examples names {file}, which fits {len(fits)} images of the data. Write "
                f"each as the data names it, such as {file_name(source, rows[0])}.",
            )
            found += fits
        return np.unique(np.array(found, int))

    def ranked(self, models: Models) -> tuple[list[Result], Edits]:
        ranked, edits = super().ranked(models)
        return [dataclasses.replace(result, is_asked_for=True) for result in ranked], edits

    def _regions(self, finder: Finder) -> list[RegionSuspect]:
        ways = {"box": self._in_box, "examples": self._in_examples, "words": self._of_words}
        found = ways[stated(self.config)[0]](finder)
        if not found:
            return []
        foreign, subject = NAMED, finder.data.examples.subject
        if not self.config.suspect.box and found[0].foreign.verdict != FOUND:
            # Examples and phrases fit many things, and the wrong one must not clear a model.
            foreign = Evidence(UNSETTLED, "It fits your hypothesis, but may not be what you mean.")
        tested = found[0].tested & ~np.isin(subject, subject[self._shown])
        region = dataclasses.replace(found[0], tested=tested, alignment=found[0].alignment * tested)
        return [
            dataclasses.replace(
                region,
                id="region-1",
                name="region 1",
                foreign=foreign,
                is_accepted=foreign.verdict == FOUND,
            )
        ]

    def _in_box(self, finder: Finder) -> list[RegionSuspect]:
        """What recurs in the box chooses the images. The edits take the whole box."""
        mask = masks.of_box(_box(self.config), GRID).ravel()
        finder = dataclasses.replace(finder, within=mask)
        found = finder.suspects(regions.by_promise(finder.of_classes())[:1])
        if not found:
            return []
        region, scores = found[0].region, found[0].scores
        is_linked = measures.link(finder.data.examples, found[0]).size.value >= LINK
        if not is_linked and found[0].foreign.verdict != FOUND:  # any half of the images will do
            region = region._replace(threshold=float(np.median(scores)))
        pattern = found[0].pattern._replace(parts=[region], usual=np.packbits(mask))
        return [finder.suspect(1, pattern, scores, masks.completed(found[0].packed, pattern.usual))]

    def _in_examples(self, finder: Finder) -> list[RegionSuspect]:
        def sample() -> Sample:
            label, others = (
                finder.data.examples.label,
                finder.sampled[~np.isin(finder.sampled, self._shown)],
            )
            # Those of other classes come first, since they are the likeliest to lack it.
            others = others[np.argsort(np.isin(label[others], label[self._shown]), kind="stable")][
                :_OTHERS
            ]
            frames = finder.frames(np.concatenate([self._shown, others]))
            return Sample(frames, finder.tokens(frames), np.arange(len(frames)) < len(self._shown))

        def shared(candidates: Sequence[Region]) -> list[Region]:
            best = ((points @ region.centre).max(1) > region.threshold for region in candidates)
            kept = itertools.compress(candidates, (has.mean() >= _SHARED for has in best))
            return regions.by_promise(list(kept))

        points = finder.space.embed(finder.tokens(finder.frames(self._shown)))
        # A mark that was grown on whole classes covers more of its forms than five images do.
        marks = [r for r in shared(finder.of_classes()) if regions.foreign(r).verdict == FOUND]
        return finder.suspects((marks or shared(finder.search("examples", sample)))[:1])

    def _of_words(self, finder: Finder) -> list[RegionSuspect]:
        found = finder.suspects(regions.by_promise(finder.of_classes(), _MOST_NAMED)[:_MOST_NAMED])
        fits = [naming.region_fit(each, finder.data.picture, self._scorer) for each in found]
        fitting = [
            i
            for i, fit in enumerate(fits)
            if fit[0] >= naming.LEAST_FIT and (fit > fit[0]).sum() < _NAMED_AMONG
        ]
        return [found[i] for i in sorted(fitting, key=lambda i: -fits[i][0])]

    @functools.cached_property
    def _phrases(self) -> list[str]:
        """The user's comes first."""
        built_in = naming.vocabulary(self.config.words.add, self._source.class_names)
        return list(dict.fromkeys(filter(None, [self.config.suspect.words, *built_in])))

    def _other_suspects(self, models: Models) -> list[list[Suspect]]:
        return [[] for _ in self._seeds]

    @property
    def _edits_all(self) -> bool:
        return True

    def _claims(self, ranked: Sequence[Result], models: Models) -> list[Claim]:
        verdict = UNSETTLED
        finding = f"no region fits suspect.{stated(self.config)[0]}. Point at it in another way."
        if ranked:
            verdict, finding = claims.reliance_on(self._source, ranked, models.judge, "")
            if (foreign := ranked[0].measured.foreign).verdict != FOUND:
                verdict, finding = UNSETTLED, f"the region is not confirmed. {foreign.reason}"
        return claims.of_an_audit(self._source, models.judge, Evidence(verdict, finding))
