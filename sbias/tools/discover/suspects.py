"""A suspect: anything that gives each image a value, and so may be a shortcut."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

REGION, COLUMN, PROPERTY, SLICE = "region", "column", "property", "slice"
FOUND, UNSETTLED, CLEARED = VERDICTS = "found", "not settled", "cleared"


class Estimate(NamedTuple):
    value: float = math.nan
    error: float = math.nan  # standard

    def low(self, z: float) -> float:
        return self.value - z * self.error

    def high(self, z: float) -> float:
        return self.value + z * self.error


class Evidence(NamedTuple):
    """The answer to one question about a suspect, and a sentence that says why."""

    verdict: str
    reason: str


ACCEPTED = Evidence(FOUND, "You said that it is foreign to the subject.")
NAMED = Evidence(FOUND, "You named it.")
REJECTED = Evidence(CLEARED, "You said that it is part of the subject.")


@dataclasses.dataclass(frozen=True, eq=False)
class Suspect:
    """Arrays have an entry per example, unless they say otherwise."""

    id: str  # the same in every seed
    kind: str
    name: str
    value: np.ndarray  # an index into `value_names`
    value_names: Sequence[str]
    # (halves, classes, values): +1 where a value points to a class, and -1 where it points away.
    # They were decided without the examples that they are used for.
    signs: np.ndarray
    tested: np.ndarray  # whether an example can test it: not one that suggested it
    foreign: Evidence  # is it foreign to the subject?
    # +1 for a bias-aligned example, -1 for a bias-conflicting one, and 0 if it is not tested.
    alignment: np.ndarray
    conflict: np.ndarray  # how bias-conflicting each example is, from 0 to 1; NaN where unknown
    guess: np.ndarray | None = None  # the class, predicted from the value alone
    raw: pd.DataFrame | None = None  # a property before it is cut into ranges: "value" and "text"
    is_accepted: bool = False  # the user named it, or accepted it in an earlier run
    linked: Evidence | None = None  # to the class, if an earlier run has decided that
    is_directed: bool = True  # False if neither that run's data nor its model showed the `signs`

    def points_to(self, label: int, half: np.ndarray) -> np.ndarray:
        return np.asarray(self.signs[half, label, self.value] > 0)
