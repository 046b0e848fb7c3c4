"""Kept suspects on the examples of a later run. An image is known by its content and class."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from sbias.advice import some
from sbias.data.source import Source
from sbias.errors import UserError, require
from sbias.host import counting
from sbias.host.files import local_path
from sbias.tools.discover import attributes, kept, search, testing, tokens
from sbias.tools.discover.attributes import Attribute
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.kept import Kept, Suspects
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.suspects import COLUMN, FOUND, PROPERTY, REGION, Evidence, Suspect

ATTRIBUTE = "attribute"  # the id of the suspect in `data.attribute`
_EARLIER = Evidence(FOUND, "It is a suspect of an earlier run.")
_UNKNOWN = {"tested": False, "alignment": 0, "conflict": np.nan}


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


def audited(data: SeedData, foreign: Evidence) -> Attribute:
    source = data.task.source()
    name = source.attribute_title or ATTRIBUTE
    return Attribute(ATTRIBUTE, COLUMN, name, data.attribute, source.attribute_names, foreign)


@dataclasses.dataclass(frozen=True, eq=False)
class Reuse:
    data: SeedData
    examples: Examples  # those of `data`, with any predictions
    found_by: Sequence[str]  # `Suspects.tokens`

    def __call__(self, earlier: Kept) -> Suspect:
        old = earlier.suspect
        order = np.argsort(earlier.keys)
        at = order[np.searchsorted(earlier.keys, self.data.keys, sorter=order) % len(order)]
        is_known = earlier.keys[at] == self.data.keys
        if isinstance(old, RegionSuspect):
            new: Suspect = self._region(old, at, is_known)
        elif attribute := self._attribute(old, is_known):
            new = attributes.suspect(attribute, self.examples)
        else:
            new = self._looked_up(old, at, is_known)
        verdicts: dict[str, Any] = {"foreign": old.foreign, "is_accepted": old.is_accepted}
        return dataclasses.replace(new, id=old.id, linked=_EARLIER, **verdicts)

    def regions(self, earlier: Iterable[Kept]) -> list[RegionSuspect]:
        """Of those that are regions."""
        found = (self(each) for each in earlier if each.suspect.kind == REGION)
        return [each for each in found if isinstance(each, RegionSuspect)]

    def _region(self, old: RegionSuspect, at: np.ndarray, is_known: np.ndarray) -> RegionSuspect:
        self.data.task.source().require_pixels(f"The test of {old.id}")
        scores, packed, new = old.scores[at], old.packed[at], np.flatnonzero(~is_known)
        parts = tokens.batches(new) if len(new) else []
        for part in counting.counted(parts, f"Locating {old.id}", len(new), size=len):
            frames = self.data.frames(part, self._tokens.side)
            scores[part], packed[part] = old.pattern.located(self._tokens(frames))
        value, tested = (scores > old.region.threshold).astype(int), old.tested[at] | ~is_known
        alignment = old.signs[0][self.examples.label, value]
        return dataclasses.replace(
            old,
            value=value,
            tested=tested,
            alignment=alignment * tested,
            conflict=(1 - alignment) / 2,
            guess=None,
            scores=scores,
            packed=packed,
        )

    def _attribute(self, old: Suspect, is_known: np.ndarray) -> Attribute | None:
        """Measured again: a column always, and a property if some images are new."""
        source = self.data.task.source()
        if old.kind == PROPERTY and not is_known.all():
            return next((each for each in self._properties if each.name == old.name), None)
        if old.kind != COLUMN:
            return None
        if old.id == ATTRIBUTE:
            found, field = [audited(self.data, old.foreign)], "Name it in data.attribute"
        else:
            found, field = list(search.columns(source, self.examples)), "Add it to the table"
        for attribute in found:
            if attribute.name == old.name and len(attribute.value_names) > 1:
                return attribute._replace(is_excluded=False)
        raise UserError(
            f"The suspect {old.id} is the column “{old.name}”, and this data has no such column "
            f"with several values. {field}, or set suspect.reject={old.id}."
        )

    def _looked_up(self, old: Suspect, at: np.ndarray, is_known: np.ndarray) -> Suspect:
        """A new image gets the last value, which is "other", and tests nothing."""
        unknown = _UNKNOWN | {"value": len(old.value_names) - 1}
        arrays: dict[str, Any] = {
            field: np.where(is_known, getattr(old, field)[at], absent)
            for field, absent in unknown.items()
        }
        return dataclasses.replace(old, guess=None, raw=None, **arrays)

    @functools.cached_property
    def _properties(self) -> list[Attribute]:
        return list(search.of_images(self.data.properties, self.examples))

    @functools.cached_property
    def _tokens(self) -> tokens.Tokens:
        return tokens.as_before(*self.found_by)
