"""Kept suspects on the examples of a later run. An image is known by its content and class."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from sbias.advice import some
from sbias.data.source import Source
from sbias.errors import UserError, require
from sbias.host import counting
from sbias.host.files import local_path
from sbias.host.overlap import overlapped
from sbias.models.pretrained import extraction
from sbias.tools.discover import attributes, kept, testing, tokens
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.kept import Kept, Suspects
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.suspects import COLUMN, FOUND, PROPERTY, REGION, SLICE, Evidence, Suspect

ATTRIBUTE = "attribute"  # the id of the suspect in `data.attribute`
_EARLIER = Evidence(FOUND, "It is a suspect of an earlier run.")


def earlier(config: ConfigDict, source: Source) -> Suspects:
    """Those of `suspect.workdir`, with the user's answers."""
    found = kept.read(local_path(config.suspect.workdir))
    require(
        tuple(found.classes) == source.class_names,
        f"The suspects of {config.suspect.workdir} are about the classes {some(found.classes, 10)}"
        f", and this data has {some(source.class_names, 10)}. Give data with the same classes.",
    )
    testing.check_answers(config, [each.suspect.id for each in found.kept])
    answers = config.suspect.accept, config.suspect.reject
    return found._replace(kept=[each.answered(*answers) for each in found.kept])


@dataclasses.dataclass(frozen=True, eq=False)
class Reuse:
    data: SeedData
    examples: Examples  # those of `data`, with any predictions
    found_by: Sequence[str]  # `Suspects.tokens`

    def __call__(self, earlier: Kept) -> Suspect:
        old = earlier.suspect
        if old not in self._made:
            order = np.argsort(earlier.keys)
            at = order[np.searchsorted(earlier.keys, self.data.keys, sorter=order) % len(order)]
            is_known = earlier.keys[at] == self.data.keys
            is_region = isinstance(old, RegionSuspect)
            self._made[old] = (self._region if is_region else self._other)(old, at, is_known)
        return self._made[old]

    @functools.cached_property
    def _made(self) -> dict[Suspect, Suspect]:
        return {}

    def regions(self, earlier: Iterable[Kept]) -> list[RegionSuspect]:
        """Of those that are regions."""
        found = (self(each) for each in earlier if each.suspect.kind == REGION)
        return [each for each in found if isinstance(each, RegionSuspect)]

    def _region(self, old: Suspect, at: np.ndarray, is_known: np.ndarray) -> Suspect:
        assert isinstance(old, RegionSuspect)
        self.data.task.source().require_pixels(f"The test of {old.id}")
        scores, packed, new = old.scores[at], old.packed[at], np.flatnonzero(~is_known)
        parts = extraction.batches(new)
        frames = overlapped(lambda part: self.data.frames(part, self._tokens.side), parts)
        counted = counting.counted(parts, f"Locating {old.id}", len(new), size=len)
        for part, each in zip(counted, frames, strict=True):
            scores[part], packed[part] = old.pattern.located(self._tokens(each))
        value = (scores > old.region.threshold).astype(int)
        found = dataclasses.replace(old, scores=scores, packed=packed)
        return self._with_values(found, value, old.tested[at] | ~is_known)

    def _other(self, old: Suspect, at: np.ndarray, is_known: np.ndarray) -> Suspect:
        """A column is read again. A new image gets its properties measured, and is in no slice."""
        other = len(old.value_names) - 1
        value = np.where(is_known, old.value[at], other)
        if old.kind == COLUMN:
            value = attributes.recoded(self._column(old), old.value_names)
        elif old.kind == PROPERTY and not is_known.all() and old.name in self.data.properties:
            value = attributes.recoded(self.data.properties[old.name], old.value_names)
        return self._with_values(
            old, value, (old.tested[at] | (old.kind != SLICE)) & (value != other)
        )

    def _with_values(self, old: Suspect, value: np.ndarray, tested: np.ndarray) -> Suspect:
        """Each value points to the class that it did before, however this data leans."""
        alignment = old.signs[0][self.examples.label, value]
        return dataclasses.replace(
            old,
            value=value,
            tested=tested,
            alignment=alignment * tested,
            conflict=(1 - alignment) / 2,
            guess=None,
            raw=None,
            linked=_EARLIER,
        )

    def _column(self, old: Suspect) -> pd.Series:
        source = self.data.task.source()
        if old.id == ATTRIBUTE and old.name == (source.attribute_title or ATTRIBUTE):
            return pd.Series(np.array(source.attribute_names, object)[self.data.attribute])
        if old.id != ATTRIBUTE and source.columns is not None and old.name in source.columns:
            return source.columns[old.name].iloc[self.examples.row]
        remedy = "Name it in data.attribute" if old.id == ATTRIBUTE else "Add it to the table"
        raise UserError(
            f"The suspect {old.id} is the column “{old.name}”, which this data lacks. {remedy}, "
            f"or set suspect.reject={old.id}."
        )

    @functools.cached_property
    def _tokens(self) -> tokens.Tokens:
        return tokens.as_before(*self.found_by)
