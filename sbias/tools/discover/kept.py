"""A run's suspects as later runs use them, on the same images or on others: suspects.npz."""

import dataclasses
import hashlib
import io
import json
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sbias.data.source import Source
from sbias.errors import UserError, require
from sbias.regions.patterns import Pattern
from sbias.regions.search import Region
from sbias.regions.space import Space
from sbias.tools.discover import thresholds
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import (
    ACCEPTED,
    CLEARED,
    FOUND,
    NAMED,
    REGION,
    REJECTED,
    SLICE,
    UNSETTLED,
    Evidence,
    Suspect,
)
from sbias.tools.discover.verdicts import SeedResult

FILE = "suspects.npz"
_FORMAT = 1
_ARRAYS = ("value", "signs", "tested", "alignment", "conflict", "scores", "packed")
_PLAIN = ("id", "kind", "name", "value_names", "is_accepted", "is_directed", "pair", "origin")


class Kept(NamedTuple):
    """One suspect. Its `foreign` is the verdict of the run that kept it."""

    suspect: Suspect
    keys: np.ndarray  # `SeedData.keys` of the examples that its arrays are about
    title: str
    relies: str = UNSETTLED  # the verdict on that run's model
    words: Sequence[list[str]] = ()  # as in a `Result`
    is_repeat: bool = False  # another suspect marks the same images

    @classmethod
    def of(cls, result: Result, keys: np.ndarray, title: str) -> "Kept":
        suspect, measured, verdict = result.suspect, result.measured, result.shortcut
        if measured.is_accepted:
            verdict = measured.foreign
        elif result.is_blamed and verdict.verdict == CLEARED:
            verdict = Evidence(UNSETTLED, "A model relied on it, but it was not linked to a class.")
        is_linked = measured.link.size.value >= thresholds.LINK
        suspect = dataclasses.replace(
            suspect,
            foreign=verdict,
            is_accepted=measured.is_accepted,
            signs=np.stack([_signs(measured)] * 2),
            is_directed=bool(is_linked or result.relies.verdict == FOUND),
        )
        kept = cls(suspect, keys, title, words=result.words, is_repeat=bool(result.same_as))
        return kept.judged(result.relies.verdict)

    def judged(self, relies: str) -> "Kept":
        """With the verdict on another model. To name a suspect in an audit is only to ask."""
        suspect = self.suspect
        if suspect.foreign == NAMED and relies == FOUND:
            suspect = dataclasses.replace(suspect, foreign=Evidence(FOUND, "A model relied on it."))
        return self._replace(suspect=suspect, relies=relies)

    @property
    def verdict(self) -> str:
        return self.suspect.foreign.verdict

    @property
    def is_due(self) -> bool:
        """Whether to remove it."""
        return self.verdict == FOUND and self.suspect.foreign != NAMED

    @property
    def is_editable(self) -> bool:
        return isinstance(self.suspect, RegionSuspect) and self.suspect.is_editable

    def answered(self, accepted: Collection[str], rejected: Collection[str]) -> "Kept":
        name = self.suspect.id
        if name not in (*accepted, *rejected):
            return self
        foreign = ACCEPTED if name in accepted else REJECTED
        suspect = dataclasses.replace(self.suspect, foreign=foreign, is_accepted=name in accepted)
        return self._replace(suspect=suspect)


def _signs(measured: SeedResult) -> np.ndarray:
    """(classes, values): which values point to which class, in all later runs."""
    suspect, label = measured.suspect, measured.examples.label
    if isinstance(suspect, RegionSuspect) and suspect.is_editable:
        # Without a link its signs are luck, and its edits must try every class.
        return np.asarray(suspect.signs[0] * (measured.link.size.value >= thresholds.LINK))
    # In a balanced test set, it was the model's errors that showed the direction.
    votes = 0.5 * suspect.signs[0]
    np.add.at(votes, (label, suspect.value), suspect.alignment)
    return np.sign(votes).astype(int)


class Suspects(NamedTuple):
    """All that a run kept."""

    kept: Sequence[Kept]
    classes: Sequence[str]
    columns: Sequence[str]  # of the table, without any that held predictions
    tokens: Sequence[str] = ("", "")  # the name and digest of the model that regions were found by
    digest: str = ""  # of the file that they were read from

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {}
        kept = [_described(each, arrays, f"{number}/") for number, each in enumerate(self.kept)]
        about = self._asdict() | {"format": _FORMAT, "kept": kept, "digest": ""}
        np.savez_compressed(content := io.BytesIO(), about=json.dumps(about), **arrays)
        return content.getvalue()


def columns_of(source: Source) -> list[str]:
    return [] if source.columns is None else list(map(str, source.columns))


def read(workdir: Path) -> Suspects:
    path = workdir / FILE
    require(
        path.is_file(),
        f"{workdir} has no {FILE}. Name the workdir of a finished run of discover, audit or "
        f"mitigate. If an earlier release wrote it, add the file with: sbias --workdir={workdir} "
        "--rebuild\nIf that is refused, repeat the run in a new workdir.",
    )
    try:
        with np.load(path) as file:
            arrays = dict(file)
        about = json.loads(str(arrays["about"]))
        require(about.pop("format") <= _FORMAT, f"A newer sbias wrote {path}. Upgrade sbias.")
        kept = [_rebuilt(each, arrays, f"{i}/") for i, each in enumerate(about["kept"])]
        content = b"".join(array.tobytes() for array in arrays.values())
        return Suspects(
            **about | {"kept": kept, "digest": hashlib.sha256(content).hexdigest()[:16]}
        )
    except (ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(
            f"{path} is damaged. Write it again with: sbias --workdir={workdir} --rebuild"
        ) from error


def _described(kept: Kept, arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    suspect = kept.suspect
    own = {"keys": kept.keys} | {f: getattr(suspect, f) for f in _ARRAYS if hasattr(suspect, f)}
    if isinstance(suspect, RegionSuspect):
        space, parts, own["within"], own["usual"] = suspect.pattern
        own |= {f"space/{field}": array for field, array in space._asdict().items()}
        own |= {f"parts/{f}": np.array([getattr(p, f) for p in parts]) for f in Region._fields}
    arrays |= {prefix + name: array for name, array in own.items()}
    plain = {f: getattr(suspect, f) for f in (*_PLAIN, "foreign") if hasattr(suspect, f)}
    return {field: getattr(kept, field) for field in Kept._fields[2:]} | {"suspect": plain}


def _rebuilt(about: dict[str, Any], arrays: dict[str, np.ndarray], prefix: str) -> Kept:
    own = {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
    fields = about["suspect"] | {field: own[field] for field in _ARRAYS if field in own}
    fields["foreign"], kind = Evidence(*fields["foreign"]), fields["kind"]
    if kind == REGION:
        parts = zip(*(own[f"parts/{field}"] for field in Region._fields), strict=True)
        space = Space(*(own[f"space/{field}"] for field in Space._fields))
        pattern = Pattern(space, [Region(*each) for each in parts], own["within"], own["usual"])
        suspect: Suspect = RegionSuspect(**fields, pattern=pattern)
    elif kind == SLICE:
        suspect = Slice(**fields | {"pair": tuple(fields["pair"])})
    else:
        suspect = Suspect(**fields)
    return Kept(suspect, own["keys"], *(about[field] for field in Kept._fields[2:]))
