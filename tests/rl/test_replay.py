import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sbias.rl import dqn, replay
from sbias.rl.environment import Transition

SLOTS, ENVIRONMENTS, HORIZON = 7, 2, 3


@pytest.mark.parametrize("written", [3, 7, 17])
def test_samples_are_exactly_the_stored_windows_cut_at_episode_ends(written):
    rng = np.random.default_rng(written)
    ended = rng.random((written, ENVIRONMENTS)) < 0.3
    failed = ended & (rng.random(ended.shape) < 0.5)
    names = np.arange(ended.size, dtype=np.int32).reshape(ended.shape)
    steps = list(map(Transition, names, names % 5, names + 1000, failed, ended))
    ring = replay.empty(steps[0], SLOTS)
    for time, step in enumerate(steps):
        ring = replay.add(ring, time, step)

    expected = []
    for time in range(max(written - SLOTS, 0), written - HORIZON + 1):
        for column in range(ENVIRONMENTS):
            end = time
            while not ended[end, column] and end < time + HORIZON - 1:
                end += 1
            first, last = names[time, column], names[end, column]
            expected.append((first, first % 5, last + 1000, failed[end, column], end - time + 1))

    sample = jax.jit(jax.vmap(lambda draw: replay.sample(ring, written, draw, HORIZON)))
    batch, lengths = sample(12345 + jnp.arange(len(expected)))
    assert sorted(zip(*map(np.asarray, (*batch[:4], lengths)), strict=True)) == expected


def test_targets_are_discounted_sums_of_the_games_rewards():
    discount, lengths, failed = 0.9, np.array([1, 4, 1, 4]), np.array([True, True, False, False])
    later = np.array([[3.0, 5.0], [2.0, 1.0], [6.0, 7.5], [9.0, 0.5]])
    rewards = np.array([sum(discount**k for k in range(n)) for n in lengths])
    expected = rewards + ~failed * discount**lengths * later.max(1)
    targets = dqn.bootstrap((1 - discount) * later - 1, failed, lengths, discount)
    np.testing.assert_allclose((targets + 1) / (1 - discount), expected, rtol=1e-5)
