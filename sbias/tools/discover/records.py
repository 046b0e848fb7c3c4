"""What a search leaves for programs: the suspects and rows of results.json, and two CSV files."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from sbias.data.own.values import title_key
from sbias.data.source import Source
from sbias.host.text import as_text
from sbias.regions import masks
from sbias.reporting.results import Row
from sbias.reporting.statistics import Z
from sbias.tools.discover import measures, ranking, sentences
from sbias.tools.discover.examples import Examples
from sbias.tools.discover.ranking import Result
from sbias.tools.discover.regions import RegionSuspect
from sbias.tools.discover.slices import Slice
from sbias.tools.discover.suspects import FOUND, Estimate
from sbias.tools.discover.verdicts import GAP, SeedResult

EXAMPLES, REGIONS = "examples.csv", "regions.csv"
GAP_METRIC, EDIT_METRIC, ALONE_METRIC = (
    "accuracy_difference",
    "prediction_rate_difference",
    "giveaway_accuracy",
)
_SPLITS = np.array(["train", "val", "test"])
_SIDES = ["left", "top", "right", "bottom"]


def entry(source: Source, result: Result) -> dict[str, Any]:
    """A suspect as results.json lists it."""
    suspect, measured, names = result.suspect, result.measured, source.class_names
    gap, effect, link, z = measured.gap, measured.effect, measured.link, measured.z
    alone, (label, *shares) = (
        measures.accuracy_alone(measured.examples, suspect),
        sentences.shares(result),
    )
    fields: dict[str, Any] = {
        "id": suspect.id,
        "kind": suspect.kind,
        "name": suspect.name,
        "class": names[result.label] if result.label >= 0 else None,
        "words": result.words_for(result.label),
        "verdict": result.shortcut.verdict,
        "reason": result.shortcut.reason,
        "accepted": measured.is_accepted,
        "foreign": measured.foreign.verdict,
        "link": link.size.value,
        "link_interval": bounds(link.size, z, -math.pi, math.pi),
        "link_class": names[label] if label >= 0 else None,
        "shares": shares,
        "model_relies": result.relies.verdict,
        "model_reason": result.relies.reason,
        "measured_by": effect.how,
        "effect": effect.size.value,
        "effect_interval": bounds(effect.size, effect.z),
        "examples": int(result.conflicting.sum()),
        "gap": gap.size.value,
        "gap_interval": bounds(gap.size, z),
        "accuracy_with": gap.accuracies[0],
        "accuracy_against": gap.accuracies[1],
        "giveaway": alone.value,
        "giveaway_interval": bounds(alone, z, 0),
        "remaining_gap": result.remaining.value,
        "same_as": result.same_as.suspect.name if result.same_as else None,
        "seeds_found": sum(each.shortcut.verdict == FOUND for each in result.by_seed.values()),
    }
    if isinstance(suspect, Slice):
        fields["words_by_class"] = {names[c]: result.words_for(c) for c in suspect.pair}
    if isinstance(suspect, RegionSuspect):
        region = suspect.region
        fields |= {"overlay_score": float(region.foreign), "pinned": float(region.pinned)}
    return fields


def bounds(estimate: Estimate, z: float, least: float = -1, most: float = 1) -> list[float]:
    return np.clip([estimate.low(z), estimate.high(z)], least, most).tolist()


def row(
    cell: dict[str, str], metric: str, seeds: Sequence[int], estimates: dict[int, Estimate]
) -> Row:
    """`estimates` are by the position among the seeds, and may lack some."""
    values, errors = np.transpose([estimates.get(i, Estimate()) for i in np.argsort(seeds)])
    margins = tuple((Z * error,) * 2 for error in errors)
    return Row(cell, metric, "held_out", "last", tuple(sorted(seeds)), values, sampling=margins)


def rows(seeds: Sequence[int], examples: Sequence[Examples], ranked: Sequence[Result]) -> list[Row]:
    """`examples` are each seed's. A seed that did not test a suspect has no value for it."""

    def figures(each: SeedResult) -> dict[str, Estimate]:
        return {
            GAP_METRIC: each.gap.size,
            EDIT_METRIC: Estimate() if each.effect.how == GAP else each.effect.size,
            ALONE_METRIC: measures.accuracy_alone(each.examples, each.suspect),
        }

    accuracies = dict(enumerate(each.balanced(each.correct, each.scored) for each in examples))
    found = [row({"kind": "model", "suspect": ""}, "class_mean_accuracy", seeds, accuracies)]
    for result in ranked:
        cell = {"kind": result.suspect.kind, "suspect": result.suspect.name}
        by_seed = {seed: figures(each) for seed, each in result.by_seed.items()}
        for metric in (GAP_METRIC, EDIT_METRIC, ALONE_METRIC):
            found.append(
                row(cell, metric, seeds, {seed: each[metric] for seed, each in by_seed.items()})
            )
    return [each for each in found if each.finite]


def file_name(source: Source, row: int) -> str:
    return source.files[row] if source.files else f"image {row}"


def groups_column(source: Source) -> str:
    """The column of examples.csv with the groups. A user's column of that name would hide it."""
    taken = set(map(title_key, [source.label_title, *getattr(source.columns, "columns", ())]))
    return "first_suspect" if "suspect" in taken else "suspect"


def examples_csv(source: Source, examples: Examples, ranked: Sequence[Result]) -> str:
    first = ranked[0] if ranked and ranked[0].is_shown else None
    examples, names = (
        first.measured.examples if first else examples,
        np.array(source.predicted_names),
    )
    table = {
        "file": [file_name(source, row) for row in examples.row],
        "split": _SPLITS[examples.split],
        "label": names[examples.label],
        "conflict": ranking.conflict(examples, ranked).round(6),
        "answer": names[examples.prediction],
        groups_column(source): np.array(first.suspect.value_names)[first.suspect.value]
        if first
        else "",
    }
    return pd.DataFrame(table).map(as_text).to_csv(index=False, lineterminator="\n")


def regions_csv(source: Source, ranked: Sequence[Result]) -> str:
    """The box is blank in an image that lacks the region."""
    parts = [",".join(["file", "suspect", "score", "present", *_SIDES]) + "\n"]
    for result in ranked:
        if isinstance(region := result.suspect, RegionSuspect):
            boxes = np.full((len(region.value), 4), np.nan)
            for each in region.present:
                boxes[each] = masks.box_of(region.mask(each))
            table = {
                "file": [as_text(file_name(source, row)) for row in result.measured.examples.row],
                "suspect": region.id,
                "score": region.scores.round(4),
                "present": region.value == 1,
            } | dict(zip(_SIDES, boxes.T, strict=True))
            parts.append(pd.DataFrame(table).to_csv(index=False, header=False, lineterminator="\n"))
    return "".join(parts)
