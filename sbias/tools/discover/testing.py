"""Tests a list of suspects against one model, with edits for the regions that matter."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from ml_collections import ConfigDict

from sbias.advice import some
from sbias.errors import require
from sbias.tools.discover import ranking, reliance
from sbias.tools.discover.judging import Models
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.reliance import Editor, Trials
from sbias.tools.discover.suspects import CLEARED, FOUND, Suspect
from sbias.tools.discover.verdicts import SeedResult, ShortcutTest

# By a region's id: its trials, and the classes that it may draw predictions to.
Edits = Mapping[str, tuple[Editor, Sequence[Trials], np.ndarray]]


def check_answers(config: ConfigDict, known: Collection[str] | None = None) -> None:
    """`known` are the ids that suspect.accept and suspect.reject may name."""
    accepted, rejected = set(config.suspect.accept), set(config.suspect.reject)
    both = sorted(accepted & rejected)
    require(not both, f"suspect.accept and suspect.reject both name {some(both, 5)}.")
    if known is not None:
        unknown = sorted((accepted | rejected) - set(known))
        require(
            not unknown,
            f"No suspect has the id {some(unknown, 5)}. "
            f"Choose from: {some(sorted(known, reverse=True), 30)}.",
        )


@dataclasses.dataclass(frozen=True)
class Tester:
    models: Models
    accepted: Collection[str] = ()
    rejected: Collection[str] = ()
    edits_all: bool = True  # also marks that this data links to no class
    most_edited: int | None = None  # regions

    def ranked(
        self, regions: Sequence[RegionSuspect], others: Sequence[Sequence[Suspect]]
    ) -> tuple[list[Result], Edits]:
        """The most harmful first, and the edits behind them. `others` has a list for each seed."""
        judge = self.models.judge
        answers = self.accepted, self.rejected, not judge.obstacle, judge.tolerance
        tests = [ShortcutTest(len(regions) + len(each), *answers) for each in others]
        results = [
            [test.run(suspect, examples) for suspect in suspects]
            for test, suspects, examples in zip(tests, others, self.models.judged, strict=True)
        ]
        of_regions, edits = self._of_regions(regions, tests[0])
        return ranking.rank([results[0] + of_regions, *results[1:]]), edits

    def _of_regions(
        self, regions: Sequence[RegionSuspect], test: ShortcutTest
    ) -> tuple[list[SeedResult], Edits]:
        """Edits those that may be shortcuts."""
        examples, editor = self.models.judged[0], self.models.editor
        results, edits = [test.run(region, examples) for region in regions], {}
        if editor is None:
            return results, {}
        is_linked = [test.linked(each.suspect, each.link).verdict != CLEARED for each in results]
        wanted = [
            index
            for index, (region, result) in enumerate(zip(regions, results, strict=True))
            if region.is_editable
            and result.foreign.verdict != CLEARED
            and (is_linked[index] or (self.edits_all and result.foreign.verdict == FOUND))
        ]
        wanted.sort(key=lambda index: (not results[index].is_accepted, not is_linked[index]))
        for index in (wanted := wanted[: self.most_edited]):
            region = regions[index]
            labels = reliance.classes_drawn_to(region, is_linked[index])
            edits[region.id] = editor, (trials := editor.trials(region, labels)), labels
            effect = reliance.effect(examples, trials, labels, len(wanted))
            results[index] = test.run(region, examples, effect)
        return results, edits
