"""A grid of cells from delimited text, and where in a grid the header and the rows are."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from sbias.advice import flags
from sbias.data.own import limits
from sbias.data.own.files import is_image
from sbias.data.own.options import Options
from sbias.data.own.table import USUAL
from sbias.data.own.values import mapped, number, title_key
from sbias.errors import UserError, require

TITLE_ROWS = 50
HOW_TO = (
    "Save a table with a row for each image, as in "
    'pandas.DataFrame({"file": files, "label": labels}).to_csv("labels.csv").'
)
_DELIMITERS = ",;\t| "
_SPARE_CELLS = 16  # empty ones that a row may have beyond its header
_TOTAL = re.compile(r"(?i)(totals?|grand[ _-]total|sum):?")
_TOO_MANY = "There are more cells in row {} of {} than in its header. Quote cells with commas."
_UNCLOSED = "A quote in row {} of {} is not closed, and would swallow the next rows. Remove it."


def lines_of(path: Path, encoding: str, bounded: bool = True) -> list[str]:
    lines: list[str] = []
    try:
        with path.open(encoding=encoding) as file:
            while line := file.readline(limits.MAX_LINE + 1 if bounded else -1):
                if bounded and len(line) > limits.MAX_LINE:
                    raise UserError(
                        f"Row {len(lines) + 1} of {path} has more than {limits.MAX_LINE:,} "
                        "characters, the most that sbias takes. Remove its long cells."
                    )
                lines.append(line.strip("\ufeff\x1a").replace("\0", ""))
                if bounded and len(lines) > limits.MAX_IMAGES + TITLE_ROWS:
                    limits.check_count(len(lines), path)
    except (UnicodeError, LookupError):
        raise UserError(
            f"{path} is not text in {encoding}. Name its encoding, such as "
            f"{flags(encoding='cp1252')} for Excel's CSV on Windows, or {flags(encoding='utf-16')}."
        ) from None
    return lines


def header_of(rows: Sequence[Sequence[str]], options: Options) -> tuple[tuple[int, ...], int]:
    """How sure it is that these first rows are a table's, and which of them starts it."""
    files, labels = (
        set(map(title_key, [asked, *re.split("[,:=<>!]", asked)])) - {""}
        or set(USUAL[field].split())
        for field, asked in (("file_column", options.file_column), ("label", options.label))
    )
    widths = [sum(map(bool, row)) for row in rows]
    usual = sorted(widths)[len(widths) // 2] if rows else 0
    scores = []
    for row, width in zip(rows, widths, strict=True):
        titles = set(map(title_key, row)) if width > 1 else set()
        is_data = any(map(is_image, row)) and width > 1
        fullness = 1 if is_data else sum(width >= max(least, 2) for least in (usual, usual - 1))
        scores.append((bool(files & titles), bool(labels & titles), fullness))
        if is_data:
            break
    best = max(scores, default=(False, False, 0))
    return (*best, usual), scores.index(best) if scores else 0


def grid(path: Path, options: Options) -> pd.DataFrame:
    """The cells from the header on, indexed by the row's number in an editor."""
    lines = lines_of(path, options.encoding)
    found: list[tuple[tuple[int, ...], str, int, int]] = []
    for delimiter in _DELIMITERS:
        head = enumerate(_cells(line, delimiter) for line in lines[: 20 * TITLE_ROWS])
        rows = dict([(index, row) for index, row in head if any(row)][:TITLE_ROWS])
        score, start = header_of(list(rows.values()), options)
        # Spaces part cells only where nothing else does, since headers and values hold them too.
        if rows and (delimiter != " " or not any(any(each[0][:3]) for each in found)):
            found.append((score, delimiter, list(rows)[start], max(map(len, rows.values()))))
    if not found:
        return pd.DataFrame()
    _, delimiter, start, width = max(found, key=lambda each: each[0])
    lines = lines[start:]
    width = min(max(line.count(delimiter) + 1 for line in lines), width + _SPARE_CELLS)
    require(
        width <= limits.MAX_COLUMNS and width * len(lines) <= limits.MAX_CELLS,
        f"{path} has {len(lines):,} rows of {width:,} columns, and sbias takes at most "
        f"{limits.MAX_COLUMNS:,} columns and {limits.MAX_CELLS:,} cells. Remove unused columns.",
    )
    as_written = {"na_filter": False, "skip_blank_lines": False, "skipinitialspace": True}
    try:
        file = io.StringIO("".join(lines))
        cells = pd.read_csv(file, sep=delimiter, names=range(width), dtype=object, **as_written)
    except pd.errors.ParserError as error:
        is_open = "EOF inside string" in str(error)
        row = start + is_open + sum(map(int, re.findall(r"(?:line|row) (\d+)", str(error))))
        raise UserError((_UNCLOSED if is_open else _TOO_MANY).format(row, path.name)) from None
    cells, spans = cells.fillna(""), np.ones(len(cells), int)
    if len(cells) != len(lines):
        spans += cells.map(lambda cell: cell.count("\n")).sum(axis=1).to_numpy()
    starts = np.cumsum(spans) - spans
    # A cell may span lines, but not lines that are rows: two stray quotes would swallow those.
    known = [set(cells[column]) - {""} for column in cells] if spans.max() > 1 else []
    for first, span in zip(starts[spans > 1], spans[spans > 1], strict=True):
        for line in lines[first + 1 : first + span]:
            pairs = zip(_cells(line, delimiter), known, strict=False)
            is_row = sum(is_image(cell) or cell in seen for cell, seen in pairs) > 1
            require(not is_row, _UNCLOSED.format(start + first + 1, path.name))
    return cells.set_axis(starts + start + 1)


def _cells(line: str, delimiter: str) -> list[str]:
    line = line[: csv.field_size_limit() - 1]
    reader = csv.reader([line], delimiter=delimiter, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def body(cells: pd.DataFrame, name: str) -> tuple[pd.DataFrame, bool, list[int]]:
    """The rows under the grid's first, whether that is a header, and the rows that are remarks."""
    cells = cells.apply(mapped, function=str.strip)
    cells = cells[(cells != "").any(axis=1)]
    require(len(cells), f"{name} holds no images. Correct data.path.")
    header = cells.iloc[0].tolist()
    # A list may name its files without their extension, as in "beagle_12 4 1".
    is_listed = name.lower().endswith(".txt") and all(re.search(r"\d|^$", c) for c in header)
    has_header = not is_listed and not any(map(is_image, header))
    remarks = _remarks(cells) if sum(map(bool, header)) > 1 else []
    cells, width = cells.drop(remarks), np.flatnonzero(header)[-1] + 1
    if has_header:
        cells = cells[(cells != header).any(axis=1)]  # also where tables were pasted together
        beyond = cells.to_numpy()[:, width:] != ""
        if beyond.size and beyond[:, 0].all() and is_image(cells.iloc[0, 0]):
            header, width, beyond = ["file", *header], width + 1, beyond[:, 1:]  # as R writes
        if beyond.any():
            raise UserError(_TOO_MANY.format(cells.index[beyond.any(1).argmax()], name))
    else:  # the files, and after them the labels
        names = (index for index, cell in enumerate(header) if np.isnan(number(cell)))
        files = next((i for i, cell in enumerate(header) if is_image(cell)), next(names, 0))
        header = [{files: "file", files + 1: "label"}.get(i, "") for i in range(len(header))]
    titles: list[str] = []
    for index, title in enumerate(header[: cells.shape[1]]):
        title = title or f"column{index + 1}"
        while title in titles:
            title += " "  # still the same header, and so refused if it is asked for
        titles.append(title)
    used = (cells != "").any().to_numpy() | (np.arange(len(titles)) < width)
    return cells.set_axis(titles, axis=1).loc[:, used], has_header, remarks


def _remarks(cells: pd.DataFrame) -> list[int]:
    """Comments, and an export's totals and footer. A value that other rows have is none."""
    filled = cells.to_numpy() != ""
    lead = pd.Series(cells.to_numpy()[np.arange(len(cells)), filled.argmax(1)], cells.index, object)
    is_alone = filled.sum(1) == 1
    found = lead.index[is_alone & lead.str.startswith(("#", "```"))].tolist()
    for row, alone in zip(lead.index[:0:-1], is_alone[:0:-1], strict=True):
        is_end = row in found or (alone and " " in lead[row]) or _TOTAL.fullmatch(lead[row])
        if not is_end or any(map(is_image, cells.loc[row])) or (lead == lead[row]).sum() > 2:
            break
        found.append(row)
    return sorted(set(found))
