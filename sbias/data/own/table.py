"""The one table that every reader gives: a row for each example, and text in every cell."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sbias.advice import some
from sbias.data.own.images.content import Content
from sbias.data.own.options import Options
from sbias.data.own.values import title_key
from sbias.errors import require

# The column that each field stands for when it is empty, the likeliest first.
USUAL = {
    "file_column": "img_filename filename file_name file filepath file_path image_path path image "
    "img image_id image_name img_name img_path",
    "label": "y label class target labels",
    "attribute": "a place attribute attr",
    "split_column": "split partition",
    "subject": "",
    "environment": "",
}
_OUTSIDE = re.compile(r"[a-zA-Z]+:[/\\]|[/\\~]|\.\.[/\\]")  # starts a path from outside the data


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    name: str  # as errors call it
    title: str
    form: str  # such as "a folder per class"
    frame: pd.DataFrame  # its index counts the rows as written, and outlasts any filter
    # These four go by that index.
    places: Sequence[str]  # where the user finds a row, as in "row 7 of birds.csv"
    folders: Sequence[Path] = ()  # where a row's file name starts from
    row_names: Sequence[str] = ()  # what results call a row
    stored: Callable[[], Iterator[Content]] | None = None  # images inside the data's own file

    usual: Mapping[str, str] = dataclasses.field(default_factory=dict)  # columns, before USUAL
    orders: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)  # stored classes
    # Columns on which two joined tables disagree, and the names of the two versions.
    clashes: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)
    has_headers: bool = True  # whether the columns' titles are the user's words
    keeps_case: bool = False  # of a title in the names of coded values, which is else lowered
    features: str = ""  # stands in for data.features
    split_lists: Sequence[str] = ()  # files beside it that list splits, and are not read
    notes: Sequence[str] = ()

    @property
    def titles(self) -> list[str]:
        return list(self.frame.columns)

    @property
    def names(self) -> list[str]:
        """Of the rows that are left."""
        return [self.row_names[row] for row in self.frame.index]

    def title_of(self, name: str) -> str:
        """The header that `name` spells, or ""."""
        found = [title for title in self.titles if title_key(title) == title_key(name)]
        require(len(found) <= 1, f"{self.name} has two columns named {name!r}. Rename one.")
        return found[0] if found else ""

    def column(self, name: str, field: str) -> pd.Series:
        title = self.title_of(name)
        require(
            title,
            f"{self.name} has no column {name!r}, which data.{field} names. Its columns are: "
            f"{some(self.titles, 50)}. If another table has it, name that in data.join.",
        )
        return self.frame[title]

    def asked(self, field: str, options: Options) -> str:
        """What the user gave for a field, else the column that usually holds it, else ""."""
        if given := getattr(options, field):
            return "" if given.lower() == "none" and field != "label" else given
        if field in self.usual:
            return self.usual[field]
        return next(filter(None, map(self.title_of, USUAL[field].split())), "")

    def place(self, rows: pd.Series | np.ndarray) -> str:
        """Of the first row that is marked."""
        return self.places[self.frame.index[int(np.argmax(rows))]]

    def having(self, columns: Mapping[str, Iterable[str] | str]) -> "Table":
        frame = self.frame.copy(deep=False)
        for name, cells in columns.items():
            frame[self.title_of(name) or name] = pd.Series(cells, frame.index, object)
        return dataclasses.replace(self, frame=frame)

    def using(self, **titles: str) -> "Table":
        return dataclasses.replace(self, usual={**self.usual, **titles})

    def only(self, rows: pd.Series | np.ndarray) -> "Table":
        return dataclasses.replace(self, frame=self.frame[np.asarray(rows, bool)])

    def noting(self, *notes: str) -> "Table":
        return dataclasses.replace(self, notes=[*self.notes, *notes])

    def with_row_names(self, options: Options) -> "Table":
        """A row's file, with its split where the splits share names, or else the row's place."""
        files = self.title_of(self.asked("file_column", options))
        splits = self.title_of(self.asked("split_column", options))
        names = _relative(self.frame[files]) if files else pd.Series("", self.frame.index, object)
        if splits and not names.is_unique:
            names = names.where(names == "", self.frame[splits] + "/" + names)
        is_shared = names.duplicated(keep=False) & bool(self.stored or options.features)
        names = names.mask((names == "") | is_shared, pd.Series(self.places, dtype=object))
        return dataclasses.replace(self, row_names=names.tolist())


def frame_of(columns: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    # Python's own strings, because Arrow's cannot hold every file name.
    return pd.DataFrame(columns, dtype=object)


def _relative(names: pd.Series) -> pd.Series:
    """Without the folders above the data. Reports get shared, and those can name a patient."""
    outside = {name: re.split(r"[/\\]", name) for name in names if _OUTSIDE.match(name)}
    levels = zip(*(parts[:-1] for parts in outside.values()), strict=False)
    depth = len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))
    inside = {name: "/".join(filter(None, parts[depth:])) for name, parts in outside.items()}
    return pd.Series([inside.get(name, name) for name in names], names.index, object)
