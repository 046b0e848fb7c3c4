"""Today's verdicts on a stored results.json, from its rows alone."""

import dataclasses
import importlib

import numpy as np

from sbias.reporting.hypotheses import HOLM
from sbias.reporting.results import JUDGED_AGAIN, Claim, Results, Row, select
from sbias.reporting.sampling import Estimate, Sample, share
from sbias.runs import specs
from sbias.studies.reworded import in_todays_words

_COMPLETED = (
    "This run stored no error of its test set. Its rows and claims have that from the set's size; "
    "its tables and figures show intervals over seeds alone."
)


def judged_again(stored: Results) -> Results | None:
    """None if its study's claims.py has no `judge_again`. `stored` needs its config."""
    if stored.experiment not in specs.shipped_configs():
        return None
    module = importlib.import_module(f"{specs.PACKAGES[stored.experiment]}.claims")
    if not hasattr(module, "judge_again"):
        return None if stored.claims else stored
    notes = list(stored.notes)
    if not any(row.sampling for row in stored.rows) and "test" in stored.data["sizes"]:
        stored = dataclasses.replace(stored, rows=[_with_sampling(r, stored) for r in stored.rows])
        notes.append(_COMPLETED)
    claims = module.judge_again(stored)
    notes += late_rules(stored, claims)
    return dataclasses.replace(stored, claims=claims, notes=list(dict.fromkeys(notes)))


def late_rules(stored: Results, claims: list[Claim]) -> list[str]:
    """The note that is due where a run gets other primary rules, and ever after."""
    changed = _primary_rules(claims) != _primary_rules(stored.claims)
    return [JUDGED_AGAIN] if changed or JUDGED_AGAIN in stored.notes else []


def _primary_rules(claims: list[Claim]) -> list[tuple[str, str]]:
    """Without the intervals' level, which more seeds change under the same rule."""
    primary = (claim for claim in claims if claim.primary)
    return [(in_todays_words(c.rule.partition(HOLM)[0]), c.smallest_effect) for c in primary]


def _with_sampling(row: Row, stored: Results) -> Row:
    """For the kinds of row that claims read, as a run of today would store it."""
    if not row.split.endswith("test"):
        return row
    size = _test_size(row, stored)
    if row.metric == "accuracy":
        estimates = [share(value, size) for value in row.values]
    elif row.metric == "spurious_accuracy_range":
        estimates = _ranges(row, stored, size)
    elif row.metric == "worst_group_accuracy":
        estimates = _worst_groups(row, stored)
    else:
        return row
    margins = tuple((each.below, each.above) for each in estimates)
    return dataclasses.replace(row, sampling=margins or None)


def _test_size(row: Row, stored: Results) -> int:
    sizes = stored.data.get("datasets", {}).get(row.cell.get("dataset"), stored.data["sizes"])
    from_curves = row.selection == "oracle" or row.cell.get("arm") == "untrained"
    prefix = stored.config.get("train", {}).get("curve_test_examples", 0) if from_curves else 0
    return min(sizes["test"], prefix or sizes["test"])


def _ranges(row: Row, stored: Results, size: int) -> list[Estimate]:
    cell = {key: value for key, value in row.cell.items() if key != "heads"}
    heads = np.array([each.values for each in select(stored.rows, "spurious_accuracy", **cell)])
    return [share(max(seed), size).minus(share(min(seed), size)) for seed in heads.T]


def _worst_groups(row: Row, stored: Results) -> list[Estimate]:
    """None where the groups were not stored with their sizes."""
    alike = select(stored.rows, None, row.split, row.selection, **row.cell)
    groups = [each for each in alike if each.metric.startswith("accuracy/") and each.counts]
    values, counts = np.array([g.values for g in groups]), np.array([g.counts for g in groups])
    return [Sample.independent(n).worst(p) for p, n in zip(values.T, counts.T, strict=True)]
