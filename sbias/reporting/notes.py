"""Which of a run's notes a reader must see. The others fold away in the report."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sbias.reporting.results import Results

_WARNING = re.compile(r"^Warning|diverged|figures do not apply")
# Notes on the user's data are shown unless they are listed here, so that a new one is never missed.
_ROUTINE = re.compile(
    r"^(Images by |Model: |The model is a strongly |Each seed cuts |All seeds cut "
    r"|Correlation and α |Every method gets |The published claims )| sees the images of "
)


def important_notes(results: "Results") -> list[str]:
    """Warnings, and for the user's own data every note on how it was read."""
    on_built_in_data = results.config and not results.config.get("data", {}).get("path")
    if on_built_in_data:
        return [note for note in results.notes if _WARNING.search(note)]
    return [note for note in results.notes if not _ROUTINE.search(note)]
