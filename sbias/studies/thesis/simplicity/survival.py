"""What the rows of a pruning chain say of its simplicity, and where that is only a lower bound."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from sbias.methods import pruning
from sbias.reporting.results import Row, find, select
from sbias.studies.thesis.tickets import Chain

_ABOVE_CHANCE = 0.05  # an accuracy within this of chance has learned nothing
Emptied = dict[int, tuple[int, list[str]]]  # by seed: the first level without a layer, and which


class Survival(NamedTuple):
    """The levels that each seed of a chain survived."""

    levels: Row
    # Seeds that outlived the last level, or lost a whole layer: their solution may be simpler.
    cut_short: tuple[int, ...] = ()
    unfitted: tuple[int, ...] = ()  # these have no value


def fitted(accuracy: float, least: float, chance: float) -> bool:
    """Whether a dense network is a solution. One at chance would survive any pruning."""
    return accuracy >= least and accuracy > chance + _ABOVE_CHANCE


def unfitted(rows: Sequence[Row], chain: Chain, least: float, chance: float) -> dict[int, float]:
    """The dense network's training accuracy, for each seed in which that is no solution."""
    dense = find(rows, split="train", **chain.cell(0))
    return {
        seed: value
        for seed, value in zip(dense.seeds, dense.values, strict=True)
        if seed not in dense.diverged and not fitted(value, least, chance)
    }


def levels_survived(
    rows: Sequence[Row], chain: Chain, last_level: int, delta: float, left_out: Collection[int]
) -> Row:
    """Each seed's simplicity: the levels at which it lost at most `delta` points in training."""
    seeds = find(rows, split="train", **chain.cell(0)).seeds
    by_seed = np.full((len(seeds), last_level + 1), np.nan)  # NaN where a seed had ended
    for level in range(last_level + 1):
        for row in select(rows, "accuracy", "train", **chain.cell(level)):
            by_seed[[seeds.index(seed) for seed in row.seeds], level] = row.values
    values, diverged = [], []
    for seed, accuracies in zip(seeds, by_seed, strict=True):
        levels = pruning.simplicity(accuracies, delta)
        if seed not in left_out and np.isnan(accuracies[: levels + 2]).any():
            diverged.append(seed)
        values.append(np.nan if seed in left_out or seed in diverged else levels)
    cell = chain._asdict() | {"delta": delta}
    return Row(cell, "simplicity", "train", "last", seeds, tuple(values), None, tuple(diverged))


def emptied(rows: Sequence[Row], chain: Chain) -> Emptied:
    first: Emptied = {}
    densities = select(rows, "density", "train", **chain._asdict())
    for row in sorted(densities, key=lambda row: row.cell["level"]):
        level, layer = row.cell["level"], row.cell["layer"]
        for seed, density in zip(row.seeds, row.values, strict=True):
            if density == 0 and layer != "all" and first.setdefault(seed, (level, []))[0] == level:
                first[seed][1].append(layer)
    return first


def ended_by(first: Emptied, levels: Row) -> list[int]:
    """The seeds whose first failed level has an empty layer."""
    pairs = zip(levels.seeds, levels.values, strict=True)
    return [seed for seed, s in pairs if seed in first and first[seed][0] <= s + 1]


def cut_short(first: Emptied, levels: Row, last_level: int) -> tuple[int, ...]:
    pairs = zip(levels.seeds, levels.values, strict=True)
    return (*(seed for seed, s in pairs if s == last_level), *ended_by(first, levels))
