"""Checking that no verdict depends on a column that was only guessed to name subjects."""

import dataclasses
import sys
from collections.abc import Callable, Sequence

from sbias.advice import choices, flags
from sbias.core.findings import Findings
from sbias.core.study import Study
from sbias.errors import require
from sbias.reporting.results import Claim, Results


def check_guess(
    findings: Findings, study: Study, run_without_subject: Callable[[], Results]
) -> Findings:
    """Refuses findings whose primary verdicts change if the guessed column is no subject."""
    column = next((source.guessed_subject for source in study.task.sources.values()), "")
    with_subject = _primary_verdicts(findings.claims)
    if not (column and with_subject):
        return findings
    print(f"{column} may be a subject. Checking the verdict if it is none.", file=sys.stderr)
    without_subject = _primary_verdicts(run_without_subject().claims)
    ways = [
        ("it names subjects", flags(subject=column)),
        ("it does not (give another workdir too)", flags(subject="none")),
    ]
    require(
        with_subject == without_subject,
        f"The rows that share a value of {column} nearly all share their class. The column may "
        "name subjects, such as patients, or it may be a shortcut, such as a camera. The result "
        f"depends on which.\n  As a subject: {with_subject}\n"
        f"  Otherwise: {without_subject or 'no verdict'}\nChoose:{choices(ways)}",
    )
    note = f"The verdict is the same if {column} is not a subject."
    return dataclasses.replace(findings, notes=[*findings.notes, note])


def _primary_verdicts(claims: Sequence[Claim]) -> str:
    return "; ".join(f"{claim.statement} {claim.label}" for claim in claims if claim.primary)
