"""A run's report: its figures, one self-contained HTML page, and results.json."""

import base64
import dataclasses
import io
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from sbias.errors import require
from sbias.host.files import write_atomically
from sbias.reporting.results import Results
from sbias.reporting.rows import Row, describe
from sbias.reporting.tables import Table
from sbias.reporting.terminal import data_text
from sbias.reporting.verdicts import MIN_SEEDS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_DPI = 140
_FONT_TYPE = 42  # TrueType
_FONT_SETTING = threading.Lock()  # matplotlib has only a global one


@dataclasses.dataclass(frozen=True)
class Picture:
    """A matplotlib figure or the bytes of a GIF. The `main` ones are published under results/."""

    name: str
    title: str
    caption: str
    figure: "Figure | bytes"
    main: bool = False

    @property
    def file(self) -> str:
        """Its path within a workdir; characters unsafe in file names and links become "_"."""
        stem = re.sub(r"[^A-Za-z0-9_.-]", "_", self.name)
        return f"figures/{stem}.{'gif' if isinstance(self.figure, bytes) else 'png'}"


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    text: str
    items: Sequence[Table | Picture] = ()


@dataclasses.dataclass(frozen=True)
class Report:
    title: str
    question: str
    summary: str
    results: Results
    sections: Sequence[Section] = ()


def write_report(report: Report, settings: Mapping[str, Any], directory: Path) -> Results:
    """Writes figures/, report.html and results.json, and returns the results as written.

    results.json comes last, so that its presence means the report is complete.
    """
    directory = Path(directory)
    items = [item for section in report.sections for item in section.items]
    pictures = [item for item in items if isinstance(item, Picture)]
    files = [picture.file.lower() for picture in pictures]
    repeated = sorted({file for file in files if files.count(file) > 1})
    require(not repeated, f"Several pictures would be saved as {repeated}. Name each differently.")
    results = dataclasses.replace(
        report.results,
        title=report.results.title or report.title,
        figures=[
            {"file": picture.file, "title": picture.title, "caption": picture.caption}
            for picture in pictures
            if picture.main
        ],
    )
    results_json = results.to_json()
    images = {picture.file: _encode(picture.figure) for picture in pictures}
    html = _render(report, settings, images)
    for picture in pictures:
        write_atomically(directory / picture.file, images[picture.file])
        if not isinstance(picture.figure, bytes):
            write_atomically((directory / picture.file).with_suffix(".pdf"), _pdf(picture.figure))
    write_atomically(directory / "report.html", html)
    write_atomically(directory / "results.json", results_json)
    return results


def _encode(figure: "Figure | bytes") -> bytes:
    if isinstance(figure, bytes):
        return figure
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DPI, metadata={"Software": None})
    return buffer.getvalue()


def _pdf(figure: "Figure") -> bytes:
    """With TrueType fonts, which publishers ask for, and without a date."""
    import matplotlib

    buffer = io.BytesIO()
    figure.set_layout_engine("none")  # the PNG's layout stands
    with _FONT_SETTING, matplotlib.rc_context({"pdf.fonttype": _FONT_TYPE}):
        figure.savefig(buffer, format="pdf", dpi=2 * _DPI, metadata={"CreationDate": None})
    return buffer.getvalue()


def _render(report: Report, settings: Mapping[str, Any], images: dict[str, bytes]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sbias.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda item: isinstance(item, Table)
    return environment.get_template("report.html").render(
        report=report,
        results=report.results,
        data=data_text(report.results.data),
        images={
            file: f"data:image/{file[-3:]};base64,{base64.b64encode(image).decode()}"
            for file, image in images.items()
        },
        all_rows=_rows_table(report.results.rows),
        settings=Table("", ["Setting", "Value"], list(_flatten(settings))),
        min_seeds=MIN_SEEDS,
    )


def _rows_table(rows: Sequence[Row]) -> Table:
    header = ["Cell", "Metric", "Split", "Selection", "Mean [95% interval]", "Each seed"]
    body = [
        [describe(row.cell), row.metric, row.split, row.selection, row.text(), _each_seed(row)]
        for row in rows
    ]
    return Table("", header, body)


def _each_seed(row: Row) -> str:
    text = ", ".join(map(row.number, row.values))
    return f"{text} ({row.size_text()})" if row.size_text() else text


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[list[str]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield [f"{prefix}{key}", str(value)]
