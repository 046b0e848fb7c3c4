"""Tests a model against the suspects of an earlier run, and searches for nothing."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from ml_collections import ConfigDict

from sbias.core.task import Request, Task
from sbias.reporting.results import Claim
from sbias.tools.discover import claims, reuse
from sbias.tools.discover.judging import Models
from sbias.tools.discover.kept import Suspects
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.reuse import Reuse
from sbias.tools.discover.searching import Searching
from sbias.tools.discover.suspects import CLEARED, REGION, SLICE, UNSETTLED
from sbias.tools.discover.testing import Edits, Tester


class Recheck(Searching):
    title = "Shortcut check"
    question = "Does the model rely on a suspect of the earlier run?"
    _searches = False

    @classmethod
    def request(cls, config: ConfigDict) -> Request:
        request = super().request(config)
        if config.model.path or config.data.prediction:  # then no features are needed
            return dataclasses.replace(request, backbone="cnn")
        needs_weights = bool(config.data.path) and config.preset != "smoke"
        return dataclasses.replace(request, needs_weights=needs_weights)

    def __init__(self, config: ConfigDict, task: Task):
        self._earlier = reuse.earlier(config, task.source())
        super().__init__(config, task)
        self._trains &= not self._is_users
        self._open = {k.suspect.id: k for k in self._earlier.kept if k.verdict != CLEARED}
        keys = self._seed_data[self._seeds[0]].keys
        for name, kept in list(self._open.items()):
            if kept.suspect.kind == SLICE and not np.isin(keys, kept.keys).any():
                note = f"{name} can be tested only on the images that it was found in."
                if kept.verdict == UNSETTLED or kept.is_repeat:
                    del self._open[name]
                    note += " It is left out, since it is not settled or repeats another suspect."
                self.data = dataclasses.replace(self.data, notes=[*self.data.notes, note])

    @property
    def suspects_digest(self) -> str:
        return self._earlier.digest

    def _choose_tokens(self) -> Sequence[str]:
        return self._earlier.tokens

    def ranked(self, models: Models) -> tuple[list[Result], Edits]:
        first, *others = (
            Reuse(data, examples, self._earlier.tokens)
            for data, examples in zip(self._seed_data.values(), models.judged, strict=True)
        )
        rest = [each for each in self._open.values() if each.suspect.kind != REGION]
        by_seed = [list(map(reused, rest)) for reused in (first, *others)]
        return Tester(models).ranked(first.regions(self._open.values()), by_seed)

    def _named(self, result: Result) -> Result:
        return dataclasses.replace(result, words=self._open[result.suspect.id].words)

    def _summary(self, found: Sequence[Claim], ranked: Sequence[Result], models: Models) -> str:
        return found[1].measured  # what the data holds is known already

    def _kept(self, ranked: Sequence[Result]) -> Suspects:
        relies = {result.suspect.id: result.relies.verdict for result in ranked}
        kept = [each.judged(relies.get(each.suspect.id, UNSETTLED)) for each in self._earlier.kept]
        return self._earlier._replace(kept=kept)

    def _claims(self, ranked: Sequence[Result], models: Models) -> list[Claim]:
        shown = [result for result in ranked if result.is_shown]
        obstacle = "" if shown else "the earlier run left no suspect to test. Run discover instead."
        relies = claims.reliance_on(self._source, shown, models.judge, obstacle)
        if self.config.experiment == "audit":
            return claims.of_an_audit(self._source, models.judge, relies)
        return [
            claims.shortcut(self._source, ranked, "", []),
            claims.reliance(self._source, shown, models.judge, obstacle),
        ]
