"""Tests a model against the suspects of an earlier run, and searches for nothing."""

import dataclasses
from collections.abc import Sequence

from ml_collections import ConfigDict

from sbias.core.task import Request, Task
from sbias.reporting.results import Claim
from sbias.tools.discover import claims, reuse
from sbias.tools.discover.judging import Models
from sbias.tools.discover.kept import Suspects
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.reuse import Reuse
from sbias.tools.discover.study import Discover
from sbias.tools.discover.suspects import CLEARED, REGION
from sbias.tools.discover.testing import Edits, Tester


class Recheck(Discover):
    title = "Shortcut check"
    question = "Does the model rely on a suspect of the earlier run?"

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

    def _kept(self, ranked: Sequence[Result]) -> Suspects:
        return self._earlier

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
