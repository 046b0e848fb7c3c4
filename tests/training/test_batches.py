import jax
import numpy as np
import pytest

from sbias.training import batches


def rounds(count, steps, key=0):
    plan = jax.jit(lambda r: batches.shuffled(jax.random.key(key), 10, 4, r, steps))
    return [np.concatenate(part) for part in zip(*map(plan, range(count)), strict=True)]


def test_every_epoch_sees_each_example_once_in_a_new_order():
    positions, weights = (part.reshape(3, 12) for part in rounds(3, steps=3))
    for epoch in range(3):
        assert sorted(positions[epoch][weights[epoch] == 1]) == list(range(10))
    assert len({tuple(order) for order in positions}) == 3
    assert (rounds(1, steps=3, key=1)[0].ravel() != positions[0]).any()


@pytest.mark.parametrize("steps", [1, 2, 5, 6])
def test_the_order_does_not_depend_on_how_rounds_are_cut(steps):
    np.testing.assert_array_equal(rounds(30 // steps, steps), rounds(10, steps=3))
