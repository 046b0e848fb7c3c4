"""Which suspects are removed, and the data that is left when they are."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sbias.data.dataset import Split
from sbias.data.own.values import SPLITS
from sbias.data.source import Source
from sbias.host.store import hashed
from sbias.tools.discover import thresholds
from sbias.tools.discover.kept import Kept, Suspects
from sbias.tools.discover.reuse import Reuse
from sbias.tools.discover.suspects import ACCEPTED, CLEARED, FOUND, Suspect
from sbias.tools.edited import Edited

Rounds = Mapping[str, int]  # from the id of each removed suspect to the round that added it


def obstacle(kept: Kept, reuse: Reuse) -> str:
    """Why it cannot be removed, as a sentence; or ""."""
    if not kept.is_due:
        return "It is neither found nor accepted."
    if kept.is_editable:
        return ""
    examples = reuse.examples
    conflicting = examples.units(examples.training & (reuse(kept).conflict > 0.5))
    if conflicting >= thresholds.FEWEST_CONFLICTING:
        return ""
    return (
        f"It cannot be edited, and a group method needs {thresholds.FEWEST_CONFLICTING} "
        f"bias-conflicting training examples, where the data has {conflicting}."
    )


def further(known: Sequence[Kept], removed: Rounds, reuse: Reuse) -> list[str]:
    """The ids to remove next. `known` starts with the most harmful.

    All regions go at once, since removing one strengthens the others. Each other suspect divides
    the groups further, so those go one at a time.
    """
    due = [k for k in known if k.suspect.id not in removed and not obstacle(k, reuse)]
    chosen = [
        kept
        for kept in due
        if kept.suspect.foreign == ACCEPTED
        or (kept.is_editable and not (removed and kept.relies == CLEARED))
    ]
    others = [kept for kept in due if not (kept.is_editable or kept.is_repeat)]
    relied_on = [kept for kept in others if kept.relies == FOUND]
    chosen += (relied_on if chosen or removed else relied_on or others)[:1]
    return list(dict.fromkeys(kept.suspect.id for kept in chosen))


@dataclasses.dataclass(frozen=True, eq=False)
class Removal:
    """Regions are edited, and the values of other suspects make groups."""

    reuse: Reuse  # on all splits
    removed: Sequence[Kept]
    folder: Path

    @classmethod
    def of(cls, reuse: Reuse, known: Suspects, ids: Sequence[str], folder: Path) -> "Removal":
        """In the order of the ids, since that order decides each image's donors."""
        by_id = {each.suspect.id: each for each in known.kept}
        return cls(reuse, [by_id[name] for name in sorted(ids)], folder)

    @functools.cached_property
    def edited(self) -> Edited:
        regions = self.reuse.regions(kept for kept in self.removed if kept.is_editable)
        return Edited(self.reuse.data, regions, self.folder)

    @functools.cached_property
    def grouped(self) -> list[Suspect]:
        return [self.reuse(kept) for kept in self.removed if not kept.is_editable]

    @functools.cached_property
    def attribute(self) -> tuple[np.ndarray, list[str]]:
        """Each example's combination of values, and their names."""
        return combined(self.grouped, len(self.reuse.examples.row))

    @property
    def digest(self) -> str:
        """Tells this training data from that of another round, or of other suspects."""
        arrays = self.attribute[0], *(region.packed for region in self.edited.regions)
        return f"{hashed(b''.join(array.tobytes() for array in arrays)):016x}"[:8]

    def source(self) -> Source:
        """To train and to select on. It holds no test example."""
        data, (values, names) = self.reuse.data, self.attribute
        drawn = data.task.dataset("", data.seed)

        def regrouped(split: str) -> Split:
            examples: Split = getattr(drawn, split)
            positions = np.searchsorted(data.examples.row, examples.row)
            return examples._replace(attribute=values[positions].astype(np.int32))

        train, val = map(regrouped, SPLITS[:2])
        drawn = dataclasses.replace(
            drawn, train=train, val=val, test=val.take(slice(1)), num_attributes=len(names)
        )
        source = self.edited.source(drawn, SPLITS[:2])
        groups = group_names(source.class_names, names)
        return dataclasses.replace(source, attribute_names=tuple(names), group_names=groups)


def combined(suspects: Sequence[Suspect], examples: int) -> tuple[np.ndarray, list[str]]:
    values = np.array([suspect.value for suspect in suspects], int).reshape(-1, examples)
    kinds, kind = np.unique(values.T, axis=0, return_inverse=True)
    names = [
        ", ".join(f"{s.id} {s.value_names[v]}" for s, v in zip(suspects, each, strict=True))
        for each in kinds
    ]
    return kind, names


def group_names(classes: Sequence[str], attributes: Sequence[str]) -> tuple[str, ...]:
    return tuple(", ".join(filter(None, [c, a])) for c in classes for a in attributes)
