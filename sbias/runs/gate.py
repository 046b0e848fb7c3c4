"""`--gate`: a run's verdict on a model as an exit status, for a release pipeline."""

import textwrap

from ml_collections import ConfigDict

from sbias.errors import require
from sbias.reporting.results import Results
from sbias.reporting.tables import WIDTH, printable
from sbias.reporting.verdicts import NOT_REPRODUCED, REPRODUCED

CLEARED, RELIES, UNSETTLED = 0, 3, 4
_OPENINGS = {CLEARED: "Gate passed.", RELIES: "Gate failed.", UNSETTLED: "Gate not passed."}


def check(config: ConfigDict) -> None:
    """Refuses a run whose verdict would not be about a model that is to be released."""
    require(
        "gate" in config,
        f"--gate is for discover, audit and mitigate. {config.experiment} judges no model.",
    )
    require(
        config.preset != "smoke",
        "A smoke run is a rehearsal, and gives no verdict to gate on. Use the quick preset.",
    )
    require(
        config.model.get("path", True),
        "--gate runs the model itself, since stored predictions may be of another version. Name "
        "the model with --config.model.path.",
    )


def outcome(results: Results) -> tuple[int, str]:
    """The exit status, and a few lines that say why."""
    claim = next(claim for claim in results.claims if claim.id == "model_relies")
    status = {REPRODUCED: RELIES, NOT_REPRODUCED: CLEARED}.get(claim.verdict, UNSETTLED)
    reason = claim.measured
    if status == RELIES and results.suspects is not None:
        relied_on = [each for each in results.suspects if each["model_relies"] == "found"]
        if not any(each["verdict"] == "found" or each["accepted"] for each in relied_on):
            status = UNSETTLED
            reason += " Only a suspect that is found, or named in suspect.accept, fails a model."
    return status, textwrap.fill(printable(f"{_OPENINGS[status]} {reason}"), WIDTH)
