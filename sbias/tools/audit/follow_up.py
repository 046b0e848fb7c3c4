"""What the audit of an attribute shares with a search: a kept suspect, and the baseline."""

import dataclasses
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from sbias import classifiers
from sbias.core.findings import Findings
from sbias.reporting.rows import NO_SEED
from sbias.tools import gaps
from sbias.tools.discover import baseline, claims, judging, kept, next_steps, reuse
from sbias.tools.discover.kept import Kept, Suspects
from sbias.tools.discover.seed_data import SeedData
from sbias.tools.discover.suspects import COLUMN, FOUND, NAMED, Suspect


def added(
    findings: Findings, config: ConfigDict, data: SeedData, alignment: np.ndarray, folder: Path
) -> Findings:
    """`alignment` is that of each group, and `folder` the run's checkpoints."""
    source, answer = data.task.source(), findings.claims[0].answer
    if len(source.attribute_names) < 2:
        return findings
    relies = next(verdict for verdict, each in claims.ANSWERS.items() if each == answer)
    examples, names = data.examples, [*source.attribute_names, "other"]
    counts = examples.counts(data.attribute, len(names) - 1, examples.training)
    is_linked = bool(gaps.cramers_v(counts) >= gaps.WEAK_CORRELATION)
    # The audit may have taken its alignment from the errors of a fair model, which show nothing.
    alignment = gaps.alignment(counts) if is_linked and relies != FOUND else alignment
    signs, by_example = (
        np.pad(alignment, ((0, 0), (0, 1))),
        alignment[examples.label, data.attribute],
    )
    suspect = Suspect(
        reuse.ATTRIBUTE,
        COLUMN,
        source.attribute_title or reuse.ATTRIBUTE,
        data.attribute,
        names,
        np.stack([signs, signs]),
        by_example != 0,
        NAMED,
        by_example,
        conflict=(1 - by_example) / 2,
        is_accepted=True,
        is_directed=is_linked or relies == FOUND,
    )
    title = f"{suspect.id}: {suspect.name}"
    suspects = Suspects(
        [Kept(suspect, data.keys, title).judged(relies)],
        source.class_names,
        kept.columns_of(source),
    )
    steps = (
        [next_steps.mitigation(config, folder.parent)]
        if answer == gaps.FOUND and source.pool.shape[-1]
        else []
    )
    findings = dataclasses.replace(findings, steps=steps, files={kept.FILE: suspects.to_bytes()})
    if not (earlier := judging.of_baseline(config, data, folder)):
        return findings
    assert data.task.model
    now = judging.of_users(data.task.model, data, folder / classifiers.MODEL, 0).examples
    changes = baseline.of_gap(suspect.id, title, by_example, earlier.examples, now)
    changes.append(baseline.of_accuracy(earlier.examples, now))
    return baseline.added(findings, data.task, [NO_SEED], changes)
