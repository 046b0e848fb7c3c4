"""The search's report: the tables and the plot of all suspects."""

import math
from collections.abc import Sequence

from sbias.data.source import Source
from sbias.reporting import figures
from sbias.reporting.page import Picture, Section
from sbias.reporting.results import Row, select
from sbias.reporting.tables import Table
from sbias.tools.discover import records, sentences
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.suspects import CLEARED
from sbias.tools.discover.verdicts import GAP

_MOST_LINES = 12
_COLUMNS = (
    "In both verdicts, found means yes and cleared means no. The figures are of the first seed "
    "that gave the verdicts. "
    "Shares: how often the suspect occurs in the class that it points to, and in the other "
    "classes. Effect: for paste and erase, the change in the model's predictions under that edit, "
    "less the change under a control edit. For gap, accuracy on bias-aligned images minus accuracy "
    "on bias-conflicting ones. Brackets hold 95% intervals, widened for the number of tests. A "
    "dash was not measured, or does not apply."
)
_KINDS = (
    "A suspect is a possible shortcut (spurious correlation). It is a region that recurs in the "
    "images, a column of your table, a property of the file or image, or a slice (images that "
    "share a hidden attribute, such as a background). An image is bias-aligned if the suspect "
    "points to its class, and bias-conflicting if the suspect points to another class."
)


def table(source: Source, ranked: Sequence[Result]) -> Table:
    """The suspects that are not cleared, and a few more."""
    count = max(sum(result.shortcut.verdict != CLEARED for result in ranked), _MOST_LINES)
    title = "Suspects" + (f" (the first {count} of {len(ranked)})" if count < len(ranked) else "")
    header = ["Suspect", "Shortcut", "Shares, %", "Model relies", "Effect, points"]
    return Table(title, header, [_line(source, result) for result in ranked[:count]], _COLUMNS)


def _line(source: Source, result: Result) -> list[str]:
    effect, (_, inside, outside) = result.measured.effect, sentences.shares(result)
    verdict, relies, figure = result.shortcut.verdict, result.relies.verdict, "–"
    if verdict == CLEARED and effect.how == GAP and not (result.is_shown or result.may_mislead):
        relies = "–"  # a model may rely on the subject
    elif not math.isnan(effect.size.value):
        low, high = (100 * bound for bound in records.bounds(effect.size, effect.z))
        figure = f"{effect.how} {100 * effect.size.value:+z.0f} [{low:+z.0f}, {high:+z.0f}]"
    return [
        sentences.short_title(source, result),
        f"{verdict}, as {result.same_as.suspect.id}" if result.same_as else verdict,
        "–"
        if math.isnan(inside) or not inside + outside
        else f"{100 * inside:.0f} / {100 * outside:.0f}",
        relies,
        figure,
    ]


def overview(source: Source, ranked: Sequence[Result], rows: list[Row]) -> Section:
    body = [
        [sentences.short_title(source, r), r.shortcut.verdict, r.shortcut.reason] for r in ranked
    ]
    reasons = Table("The reason for each verdict", ["Suspect", "Shortcut", "Reason"], body)
    return Section("All suspects", _KINDS, [_plot(source, ranked[:_MOST_LINES], rows), reasons])


def _plot(source: Source, ranked: Sequence[Result], rows: list[Row]) -> Picture:
    def line(result: Result, metric: str) -> dict[str, Row]:
        cell = {"kind": result.suspect.kind, "suspect": result.suspect.name}
        found = select(rows, metric, "held_out", "last", **cell)
        return {"": found[0]} if found else {}

    names = [sentences.short_title(source, result) for result in ranked]
    effects = [line(r, records.EDIT_METRIC) or line(r, records.GAP_METRIC) for r in ranked]
    panels = {
        panel: dict(zip(names, lines, strict=True))
        for panel, lines in (
            ("Accuracy from the suspect alone", [line(r, records.ALONE_METRIC) for r in ranked]),
            ("Effect on the model, in points", effects),
        )
        if any(lines)
    }
    caption = (
        "A suspect is a possible shortcut. The effect is that of editing a region, or else the "
        "accuracy that the model loses on bias-conflicting images. Neither figure proves a "
        "shortcut, since a part of the subject predicts the class too. Large dots are means over "
        "seeds. Bars are 95% intervals, not widened for the number of suspects."
    )
    figure = figures.interval_plot(panels or {"Accuracy": {"the model": {"": rows[0]}}}, "")
    return Picture("suspects", "The effect of each suspect", caption, figure, main=True)
