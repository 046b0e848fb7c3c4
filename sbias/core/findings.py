"""What a study makes of its outcomes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sbias.data.catalog import DATASETS
from sbias.reporting.page import Section
from sbias.reporting.results import Claim, Row, Step
from sbias.reporting.tables import Table

OUR_CONTROL = "not measured (our control)"  # the `published` text of a claim that we added
# The smallest gain of interest in escaping a shortcut: what takes an accuracy out of "chance".
ESCAPE = 0.05


def titles_of(rows: Sequence[Row]) -> dict[str, str]:
    """The titles of the data sets in stored rows, where no data is loaded."""
    names = (row.cell["dataset"] for row in rows)
    return {name: DATASETS[name].title if name in DATASETS else name for name in names}


@dataclasses.dataclass(frozen=True)
class Curves:
    x: np.ndarray
    y: dict[tuple[str, str], np.ndarray]  # by (split, metric), each as long as x


@dataclasses.dataclass(frozen=True)
class Findings:
    summary: str  # the finding in one sentence, and then any details
    rows: list[Row]
    claims: list[Claim] = dataclasses.field(default_factory=list)
    tables: list[Table] = dataclasses.field(default_factory=list)
    sections: list[Section] = dataclasses.field(default_factory=list)
    notes: Sequence[str] = ()
    suspects: list[dict[str, Any]] | None = None
    steps: list[Step] = dataclasses.field(default_factory=list)
    files: Mapping[str, str | bytes] = dataclasses.field(default_factory=dict)  # for the workdir
