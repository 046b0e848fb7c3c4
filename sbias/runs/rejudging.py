"""Today's verdicts on a stored results.json, from its rows alone."""

import dataclasses
import importlib

from sbias.configuration import specs
from sbias.reporting.hypotheses import HOLM
from sbias.reporting.results import JUDGED_AGAIN, Claim, Results
from sbias.runs import migrate


def judged_again(stored: Results) -> Results | None:
    """None if its study's claims.py has no `judge_again`. `stored` needs its config."""
    if stored.experiment not in specs.shipped_configs():
        return None
    module = importlib.import_module(f"{specs.PACKAGES[stored.experiment]}.claims")
    if not hasattr(module, "judge_again"):
        return None if stored.claims else stored
    stored = migrate.with_sampling_errors(stored)
    claims = module.judge_again(dataclasses.replace(stored, config={"looks": 1} | stored.config))
    notes = [*stored.notes, *late_rules(stored, claims)]
    return dataclasses.replace(stored, claims=claims, notes=list(dict.fromkeys(notes)))


def late_rules(stored: Results, claims: list[Claim]) -> list[str]:
    """A note that the primary claims' rules changed after the run. Once added, it stays."""
    changed = _primary_rules(claims) != _primary_rules(stored.claims)
    return [JUDGED_AGAIN] if changed or JUDGED_AGAIN in stored.notes else []


def _primary_rules(claims: list[Claim]) -> list[tuple[str, str]]:
    """Leaves out the confidence level, since adding seeds can change that under the same rule."""
    primary = (claim for claim in claims if claim.primary)
    return [
        (migrate.in_todays_words(claim.rule.partition(HOLM)[0]), claim.smallest_effect)
        for claim in primary
    ]
