"""A run's results as plain text, at three lengths."""

import dataclasses
import re
import textwrap
from typing import TYPE_CHECKING, Any

from sbias.reporting import rehearsal
from sbias.reporting.notes import important_notes
from sbias.reporting.tables import WIDTH, Table, printable, without_intervals

if TYPE_CHECKING:
    from sbias.reporting.results import Claim, Results, Step

_OPENING_LENGTH = 3 * WIDTH
_TABLE_LINES = 14
_FEWEST_ROWS = 5
_MOST_CLAIMS = 6


def short_text(results: "Results") -> str:
    """For `repr`: the summary, and a line for each claim."""
    results = rehearsal.shown(results)
    claims = [f"[{claim.label}] {claim.statement}" for claim in results.claims]
    if len(claims) > _MOST_CLAIMS:
        claims[_MOST_CLAIMS:] = [f"and {len(claims) - _MOST_CLAIMS} more claims"]
    lines = [
        _title(results),
        *textwrap.wrap(printable(results.summary), WIDTH, max_lines=8),
        *(textwrap.shorten(printable(claim), WIDTH) for claim in claims),
        f"{len(results.rows):,} rows: see .to_frame(), or print() this for its tables.",
    ]
    if results.report:
        lines.append(f"Report: {results.report}")
    return "\n".join(lines)


def brief_text(results: "Results") -> str:
    """What a command ends with: the finding, the first table, important notes and next steps."""
    results = rehearsal.shown(results)
    notes = [_wrap("Data: ", str(results.data.get("source", "not recorded")))]
    notes += [_wrap("Note: ", note) for note in important_notes(results)]
    blocks = [
        _wrap("", _finding(results)),
        *map(_brief_table, results.tables[:1]),
        "\n".join(notes),
        *map(_step_text, results.steps),
    ]
    return "\n\n".join(blocks)


def summary_text(results: "Results") -> str:
    """For `print` and sbias.show: the summary, with every note, table and claim."""
    results = rehearsal.shown(results)
    head = [_title(results)]
    head += [_wrap("", paragraph) for paragraph in results.summary.split("\n\n") if paragraph]
    head += [_wrap("Data: ", data_text(results.data))]
    head += [_wrap("Note: ", note) for note in results.notes]
    blocks = ["\n".join(head), *(table.text() for table in results.tables)]
    blocks += [*map(_claim_text, results.claims), *map(_step_text, results.steps)]
    return "\n\n".join(blocks)


def _title(results: "Results") -> str:
    return _wrap("", f"{results.title or results.experiment} ({results.preset})")


def _finding(results: "Results") -> str:
    """The sentences that open the summary, after a tool's answer if they do not give it."""
    first, *others = re.split(r"(?<=\.) (?=[A-Z“])", results.summary.partition("\n\n")[0])
    opening = first
    for sentence in others:
        if len(opening) + len(sentence) > _OPENING_LENGTH:
            break
        opening += f" {sentence}"
    answer = results.claims[0].answer if results.claims else ""
    if answer not in opening:
        return f"{answer}. {opening}"
    return opening or _title(results)  # the first release stored no summary


def _brief_table(table: Table) -> str:
    """What fits a screen: a long table loses the intervals that wrap it, then its last rows."""

    def height(table: Table) -> int:
        return len(table.text().splitlines())

    shown, left_out = dataclasses.replace(table, caption=""), []
    is_wrapped = height(shown) > len(shown.body) + 3  # a title, a header and a rule
    if is_wrapped and height(shown) > _TABLE_LINES:
        body = [[_bare(cell) for cell in line] for line in shown.body]
        if body != shown.body:
            header = list(map(without_intervals, shown.header))
            shown, left_out = Table(shown.title, header, body), ["the intervals"]
    rows = min(len(shown.body), _TABLE_LINES)
    while rows > _FEWEST_ROWS:
        if height(dataclasses.replace(shown, body=shown.body[:rows])) <= _TABLE_LINES:
            break
        rows -= 1
    if rows < len(shown.body) - 1:
        left_out.append(f"{len(shown.body) - rows} more rows")
        shown = dataclasses.replace(shown, body=shown.body[:rows])
    if left_out:
        shown = dataclasses.replace(shown, caption=f"The report has {' and '.join(left_out)}.")
    return shown.text()


def _bare(cell: str) -> str:
    """Without its interval and the size of its sample."""
    return re.sub(r" \(n = [^;)]*\)", "", without_intervals(cell))


def _step_text(step: "Step") -> str:
    return f"{_wrap('', step.text)}\n  {printable(step.command)}".rstrip()


def data_text(data: dict[str, Any]) -> str:
    """The source and the sizes of its splits, in one line."""
    source = str(data.get("source", "not recorded"))
    datasets = data.get("datasets")
    if isinstance(datasets, dict) and len(datasets) > 1:
        sizes = "; ".join(f"{name}: {_sizes_text(each)}" for name, each in datasets.items())
    else:
        sizes = _sizes_text(data.get("sizes", {}))
    return f"{source.rstrip('.')}. Sizes: {sizes}." if sizes else source


def _sizes_text(sizes: Any) -> str:
    if not isinstance(sizes, dict):
        return f"{sizes:,}" if isinstance(sizes, int) else str(sizes)
    return ", ".join(f"{split} {_sizes_text(size)}" for split, size in sizes.items())


def _claim_text(claim: "Claim") -> str:
    lines = [_wrap(f"[{printable(claim.label).upper()}] ", claim.statement, indent=2)]
    lines += [_wrap(f"  {name + ':':<11}", text) for name, text in claim.details.items()]
    return "\n".join(lines)


def _wrap(label: str, text: str, indent: int | None = None) -> str:
    margin = " " * (len(label) if indent is None else indent)
    return textwrap.fill(
        printable(text),
        WIDTH,
        initial_indent=label,
        subsequent_indent=margin,
        break_on_hyphens=False,
    )
