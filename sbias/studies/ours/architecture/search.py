"""Two ways to spend a budget of networks: drawing them at random, or mutating the best so far."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sbias.studies.ours.architecture.networks import Architecture, mutations

FAILED = -math.inf  # the score of a network that does not learn the task
Scores = Mapping[Architecture, float]  # in the order in which they were tried


def sample(space: Sequence[Architecture], count: int, seed: int) -> list[Architecture]:
    order = np.random.default_rng([seed, 0]).permutation(len(space))
    return [space[index] for index in order[:count]]


def evolve(
    space: Sequence[Architecture],
    start: Scores,
    score: Callable[[Architecture], float],
    budget: int,
    seed: int,
) -> Scores:
    """Changes one random factor of the best network that still has an untried mutation."""
    scores, rng = dict(start), np.random.default_rng([seed, 1])
    while len(scores) < budget:
        untried = [network for network in space if network not in scores]
        by_factor = next(filter(None, (mutations(parent, untried) for parent in _ranked(scores))))
        options = by_factor[rng.integers(len(by_factor))]
        child = options[rng.integers(len(options))]
        scores[child] = score(child)
    return scores


def winner(scores: Scores) -> Architecture | None:
    """The earliest of the best; None if no network learns the task."""
    return next((network for network in _ranked(scores) if scores[network] > FAILED), None)


def _ranked(scores: Scores) -> list[Architecture]:
    return sorted(scores, key=lambda network: -scores[network])
