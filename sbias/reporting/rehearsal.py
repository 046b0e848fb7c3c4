"""What readers see of a smoke run: that it is a rehearsal, and no verdict.

The terminal, the page and a notebook all show `shown(results)`. results.json keeps everything,
because programs check their pipelines on smoke runs.
"""

import dataclasses
import re
from typing import TYPE_CHECKING

from sbias.reporting.tables import Table, without_intervals

if TYPE_CHECKING:
    from sbias.reporting.results import Results

NOTICE = (
    "This smoke run is only a rehearsal, and gives no verdict. It checks that everything runs, "
    "with too little training for its numbers to mean anything. For a result, use the quick preset."
)
NOT_JUDGED = "not judged"
_FEWEST_SEEDS = 3  # with two, Student's t interval reaches 12.7 standard errors each way
_VERDICTS = r"(not )?reproduced|inconclusive|not settled|cleared|((no )?shortcut )?found"
_VERDICT = re.compile(rf"(?i)({_VERDICTS})($|[.:;,]| \()")


def is_rehearsal(results: "Results") -> bool:
    return results.preset == "smoke"


def hides_intervals(results: "Results") -> bool:
    return is_rehearsal(results) and all(len(row.seeds) < _FEWEST_SEEDS for row in results.rows)


def shown(results: "Results") -> "Results":
    """The results as readers see them. Only a rehearsal's differ from what is stored."""
    if not is_rehearsal(results):
        return results
    claims = [
        dataclasses.replace(claim, verdict=NOT_JUDGED, answer="", measured="", remark="")
        for claim in results.claims
    ]
    return dataclasses.replace(
        results,
        summary=NOTICE,
        claims=claims,
        notes=[shown_text(note, results) for note in results.notes if note != NOTICE],
        tables=[shown_table(table, results) for table in results.tables],
    )


def shown_text(text: str, results: "Results") -> str:
    """A rehearsal's text, without its intervals and the verdicts that open its sentences."""
    if hides_intervals(results):
        text = without_intervals(text)
    parts = re.split(r"(?<=[.:] )", text)
    return "".join(part for part in parts if not _VERDICT.fullmatch(part.strip())).strip()


def shown_table(table: Table, results: "Results") -> Table:
    """A rehearsal's table, without its intervals and its rows or columns of verdicts."""
    answers = {claim.answer for claim in results.claims if claim.answer}

    def is_verdict(cell: str) -> bool:
        return cell in answers or bool(_VERDICT.match(cell))

    body = table.body
    if len(table.header) == 2:  # a list of names and values
        body = [line for line in body if not is_verdict(line[1])]
    columns = [i for i in range(len(table.header)) if not any(is_verdict(c[i]) for c in body)]
    return Table(
        "Measurements" if is_verdict(table.title.rpartition(": ")[2]) else table.title,
        [shown_text(table.header[i], results) for i in columns],
        [[shown_text(line[i], results) for i in columns] for line in body],
        shown_text(table.caption, results),
    )
