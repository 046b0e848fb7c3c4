"""A run's report: its figures, one self-contained HTML page, and results.json."""

import dataclasses
import io
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sbias.errors import UserError, require
from sbias.host.files import write_atomically
from sbias.reporting import exports, paths, rehearsal
from sbias.reporting.figures import INTERVAL, MATRIX
from sbias.reporting.notes import important_notes
from sbias.reporting.results import Results, Step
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

    @property
    def shows_images(self) -> bool:
        """Whether it may show examples. It asks the figure, so that no study can forget to say."""
        from matplotlib.image import AxesImage, BboxImage, FigureImage

        if isinstance(self.figure, bytes):
            return True
        drawn = self.figure.findobj(lambda a: isinstance(a, AxesImage | BboxImage | FigureImage))
        return any(image.get_gid() != MATRIX for image in drawn)


@dataclasses.dataclass(frozen=True)
class Section:
    title: str
    text: str
    items: Sequence[Table | Picture] = ()
    opens: bool = False  # the summary is its text, so only its items are shown, right below that


@dataclasses.dataclass(frozen=True)
class Report:
    title: str
    question: str
    summary: str
    results: Results
    sections: Sequence[Section] = ()
    repeat: Step | None = None  # in place of the results' command
    images: bool = True  # False leaves out the pictures that show examples


def write_report(report: Report, settings: Mapping[str, Any], directory: Path) -> Results:
    """Writes figures/, report.html and results.json, and returns the results as written.

    None of them has an absolute path. results.json comes last, so that its presence means the
    report is complete.
    """
    directory = Path(directory)
    report = paths.without_paths(report, paths.data_folders(settings))
    items = [item for section in report.sections for item in section.items]
    pictures = [item for item in items if isinstance(item, Picture)]
    files = [picture.file.lower() for picture in pictures]
    repeated = sorted({file for file in files if files.count(file) > 1})
    require(not repeated, f"Several pictures would be saved as {repeated}. Name each differently.")
    if not report.images:
        left_out = [picture for picture in pictures if picture.shows_images]
        pictures = [picture for picture in pictures if picture not in left_out]
        _remove_earlier(directory, left_out)
    results = dataclasses.replace(
        report.results,
        title=report.results.title or report.title,
        figures=[
            {"file": picture.file, "title": picture.title, "caption": picture.caption}
            for picture in pictures
            if picture.main
        ],
    )
    if rehearsal.is_rehearsal(results):
        notes = list(dict.fromkeys([*results.notes, rehearsal.NOTICE]))
        results = dataclasses.replace(results, notes=notes)
        report = _as_rehearsal(report)
    results_json = results.to_json()
    images = {picture.file: _encode(picture.figure) for picture in pictures}
    html = _render(report, paths.shown_settings(settings), images, directory)
    for picture in pictures:
        write_atomically(directory / picture.file, images[picture.file])
        if not isinstance(picture.figure, bytes):
            write_atomically((directory / picture.file).with_suffix(".pdf"), _pdf(picture.figure))
    write_atomically(directory / "report.html", html)
    write_atomically(directory / "results.json", results_json)
    return results


def _as_rehearsal(report: Report) -> Report:
    """The page without verdicts. The figures lose their intervals in place."""
    results = report.results

    def text(words: str) -> str:
        return rehearsal.shown_text(words, results)

    def shown(item: Table | Picture) -> Table | Picture:
        if isinstance(item, Table):
            return rehearsal.shown_table(item, results)
        if rehearsal.hides_intervals(results) and not isinstance(item.figure, bytes):
            for interval in item.figure.findobj(lambda artist: artist.get_gid() == INTERVAL):
                interval.set_visible(False)
        return dataclasses.replace(item, title=text(item.title), caption=text(item.caption))

    sections = [
        dataclasses.replace(
            each, title=text(each.title), text=text(each.text), items=list(map(shown, each.items))
        )
        for each in report.sections
    ]
    return dataclasses.replace(
        report, summary=rehearsal.NOTICE, results=rehearsal.shown(results), sections=sections
    )


def _remove_earlier(directory: Path, left_out: Sequence[Picture]) -> None:
    """Also the pictures that this report no longer has. Ours are a PNG beside its PDF."""
    pairs = [pdf.with_suffix(".png") for pdf in directory.glob("figures/*.pdf")]
    for path in [*filter(Path.exists, pairs), *(directory / each.file for each in left_out)]:
        try:
            path.unlink(missing_ok=True)
            path.with_suffix(".pdf").unlink(missing_ok=True)
        except OSError as error:
            raise UserError(f"Cannot remove {path}: {error.strerror}. Delete it.") from error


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


def _render(
    report: Report, settings: Mapping[str, Any], images: dict[str, bytes], directory: Path
) -> str:
    results = report.results
    all_rows = _rows_table(results.rows)
    if rehearsal.is_rehearsal(results):
        all_rows = rehearsal.shown_table(all_rows, results)
    opening, sections = _opening_picture(report.sections, images)
    return exports.template("report.html").render(
        report=report,
        results=results,
        is_rehearsal=rehearsal.is_rehearsal(results),
        opening=opening,
        sections=sections,
        important=important_notes(results),
        repeat=report.repeat or Step("", results.command),
        from_workdir=paths.shown_workdir(directory) == Path(),
        data=data_text(results.data),
        images={file: exports.data_url(file, image) for file, image in images.items()},
        all_rows=all_rows,
        settings=Table("", ["Setting", "Value"], list(_flatten(settings))),
        min_seeds=MIN_SEEDS,
    )


def _opening_picture(
    sections: Sequence[Section], images: Mapping[str, bytes]
) -> tuple[Picture | None, list[Section]]:
    """The first main picture, which moves to the top of the page, and the sections without it."""
    remaining = list(sections)
    if any(section.opens for section in sections):
        return None, remaining
    for index, section in enumerate(sections):
        for item in section.items:
            if isinstance(item, Picture) and item.main and item.file in images:
                if others := [other for other in section.items if other is not item]:
                    remaining[index] = dataclasses.replace(section, items=others)
                    return item, remaining
                del remaining[index]
                caption = f"{section.text} {item.caption}".strip()
                return dataclasses.replace(item, caption=caption), remaining
    return None, remaining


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
