"""The rows of results.json: the sampled networks, each factor's effect, and the tested winners."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from sbias.reporting.rows import NO_SEED, Row
from sbias.studies.ours.architecture.effects import effects
from sbias.studies.ours.architecture.networks import Architecture
from sbias.studies.ours.architecture.resistance import ABOVE, BELOW
from sbias.studies.ours.architecture.trials import ARMS, Experiment, Trial
from sbias.training.jobs import Cell

RESISTANCE = "log2_alpha"
EFFECT = f"{RESISTANCE}_difference"
CENSORED = {ABOVE: "never_follows_rate", BELOW: "always_follows_rate"}


def kept(experiments: Iterable[Experiment]) -> list[Trial]:
    """The sampled networks that learn the unbiased task, once for each seed that drew them."""
    return [trial for each in experiments for trial in each.sample if trial.resistance]


def all_rows(experiments: Mapping[int, Experiment], datasets: Sequence[str]) -> list[Row]:
    sampled: dict[Architecture, dict[int, Trial | None]] = {}
    for seed, experiment in experiments.items():
        for trial in experiment.sample:
            sampled.setdefault(trial.network, {})[seed] = trial
    rows = []
    for arm in ARMS:
        tested = {seed: experiment.tested.get(arm) for seed, experiment in experiments.items()}
        rows += _trial_rows({"arm": arm}, "test", tested, datasets)
    for name in datasets:
        rows += _effect_rows(kept(experiments.values()), name)
    for network, trials in sampled.items():
        found = _trial_rows({"network": network.name}, "val", trials, datasets)
        rows += [row for row in found if row.finite]
    return rows


def _trial_rows(
    cell: Cell, split: str, trials: Mapping[int, Trial | None], datasets: Sequence[str]
) -> list[Row]:
    """A censored network counts with the strongest or the faintest α."""

    def row(metric: str, values: Iterable[Sequence[float]], **keys: str) -> Row:
        means = tuple(float(np.mean(each)) if each else math.nan for each in values)
        return Row(cell | keys, metric, split, "last", tuple(trials), means)

    rows = [row("accuracy", ([trial.accuracy] if trial else [] for trial in trials.values()))]
    for name in datasets:
        found = [trial.resistance.get(name, []) if trial else [] for trial in trials.values()]
        rows.append(row(RESISTANCE, ([r.log2_alpha for r in each] for each in found), dataset=name))
        for side, metric in CENSORED.items():
            shares = ([r.censored == side for r in each] for each in found)
            rows.append(row(metric, shares, dataset=name))
    return rows


def _effect_rows(trials: Sequence[Trial], name: str) -> list[Row]:
    """All seeds' networks enter one regression, so the interval is over networks."""
    fitted = effects([t.network for t in trials], [t.resistance[name][0] for t in trials])
    return [
        Row(
            {"factor": term, "dataset": name},
            EFFECT,
            "val",
            "last",
            (NO_SEED,),
            (effect.value,),
            sampling=((effect.margin, effect.margin),),
        )
        for term, effect in fitted.items()
    ]
