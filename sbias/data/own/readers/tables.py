"""A file of rows and columns, in whichever format its name says."""

import dataclasses
import json
from pathlib import Path

import pandas as pd

from sbias.advice import choices, flags, some
from sbias.data.own.files import is_image, reading
from sbias.data.own.options import Options
from sbias.data.own.readers import arrow, text
from sbias.data.own.table import Table
from sbias.data.own.values import mapped, text_of
from sbias.errors import require

_SHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".txt", *arrow.SUFFIXES, *_JSON, *_SHEETS)
_GENERIC = ("metadata", "labels", "data")


def read(path: Path, options: Options) -> dict[str, Table]:
    """The file's table under the name "", or a workbook's under their sheets' names."""
    path, sheet = without_sheet(path)
    title = path.absolute().parent.name if path.stem.lower() in _GENERIC else path.stem
    blank = Table(str(path), title, "a table", pd.DataFrame(), ())
    with reading(path, "Save it again."):
        if path.suffix.lower() in arrow.SUFFIXES:
            tables = {"": arrow.read(path, blank, options)}
        elif path.suffix.lower() in _JSON:
            tables = {"": _numbered(blank, _records(path, options), path.name)}
        elif path.suffix.lower() in _SHEETS:
            tables = _sheets(path, sheet, blank, options)
        else:
            tables = {"": _from_grid(blank, text.grid(path, options), path.name)}
    return {name: _with_file_column(table, options) for name, table in tables.items()}


def without_sheet(path: Path) -> tuple[Path, str]:
    """Parts a path such as book.xlsx#Sheet2."""
    name, _, sheet = path.name.partition("#")
    return (path.with_name(name), sheet) if name.lower().endswith(_SHEETS) else (path, "")


def _numbered(blank: Table, frame: pd.DataFrame, name: str) -> Table:
    places = [f"row {number} of {name}" for number in frame.index]
    folders = [Path(blank.name).parent] * len(frame)
    frame = frame.reset_index(drop=True)
    return dataclasses.replace(blank, frame=frame, places=places, folders=folders)


def _from_grid(blank: Table, cells: pd.DataFrame, name: str) -> Table:
    if cells.empty:
        return blank
    frame, has_header, remarks = text.body(cells, name)
    table = dataclasses.replace(_numbered(blank, frame, name), has_headers=has_header)
    if remarks:
        table = table.noting(f"Rows {some(remarks)} of {name} are comments or totals.")
    # Without a header, any of several columns could be the label.
    return table if has_header or frame.shape[1] <= 2 else table.using(label="")


def _records(path: Path, options: Options) -> pd.DataFrame:
    """A list of objects, or an object on each line. Whole numbers stay text, as long ids must."""
    lines = text.lines_of(path, options.encoding, bounded=False)
    if path.suffix.lower() == ".json" and "".join(lines[:9]).lstrip().startswith("["):
        records = dict(enumerate(json.loads("".join(lines), parse_int=str), 1))
    else:
        numbered = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
        records = {number: json.loads(line, parse_int=str) for number, line in numbered}
    require(
        len(records) > 1 and all(isinstance(each, dict) for each in records.values()),
        f"{path} does not hold a JSON object for each image. {text.HOW_TO}",
    )
    frame = pd.json_normalize(list(records.values())).set_axis(list(records))
    return frame.map(text_of).astype(object)


def _sheets(path: Path, sheet: str, blank: Table, options: Options) -> dict[str, Table]:
    book = pd.read_excel(
        path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    require(
        not sheet or sheet in book,
        f"{path} has no sheet {sheet!r}. Choose one:"
        + choices((name, flags(path=f"{path}#{name}")) for name in book),
    )
    scores, grids = {}, {}
    for name in [sheet] if sheet else book:
        cells = book[name].map(text_of).astype(object)
        cells = cells.set_axis(cells.index + 1)[(cells != "").to_numpy().any(1)]
        score, start = text.header_of(cells[: text.TITLE_ROWS].values.tolist(), options)
        scores[name], grids[name] = (any(score[:2]), any(score[:3])), cells[start:]
    if others := [name for name in scores if scores[name] < max(scores.values())]:
        blank = blank.noting(f"These sheets name no files and no labels: {some(others)}.")
    return {
        name: _from_grid(blank, cells, f"sheet {name} of {path.name}")
        for name, cells in grids.items()
        if name not in others
    }


def _with_file_column(table: Table, options: Options) -> Table:
    """Where no header says so, the files are in the one column whose values are images' names."""
    if table.stored or table.frame.empty or table.asked("file_column", options):
        return table
    head = table.frame.head(20)
    found = [title for title in head if mapped(head[title], is_image, bool).mean() > 0.5]
    return table.using(file_column=found[0]) if len(found) == 1 else table
