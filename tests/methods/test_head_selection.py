import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sbias.errors import UserError
from sbias.methods.head_selection import best_head, best_subset, layer_masks, over_masks
from sbias.models.vit import ViT

MODEL = ViT(depth=2, heads=4)
SUBSETS = np.array(list(itertools.product((0, 1), repeat=4)))


def table_score(table):
    """Looks the last layer's mask up as a binary number."""
    return lambda mask: table[(mask[-1] @ jnp.array([8.0, 4, 2, 1])).astype(int)]


def test_searches_match_plain_loops_on_random_scores():
    @jax.jit
    def search(table):
        score = table_score(table)
        greedy = best_subset(score, MODEL, exhaustive_up_to=3)
        return best_head(score, MODEL), best_subset(score, MODEL), greedy

    greedy_fell_short = False
    for table in np.random.default_rng(0).random((30, 16)):
        path = [0]
        for _ in range(4):
            grown = [path[-1] | bit for bit in (8, 4, 2, 1) if not path[-1] & bit]
            path.append(max(grown, key=table.__getitem__))
        expected = (path[1], 1 + table[1:].argmax(), max(path[1:], key=table.__getitem__))
        for mask, index in zip(search(table), expected, strict=True):
            np.testing.assert_array_equal(mask, [np.ones(4), SUBSETS[index]])
        greedy_fell_short |= expected[1] != expected[2]
    assert greedy_fell_short


@pytest.mark.parametrize("exhaustive_up_to", [0, 4])
def test_ties_go_to_the_smallest_subset_and_nan_never_wins(exhaustive_up_to):
    score = table_score(jnp.zeros(16).at[8].set(jnp.nan))
    mask = jax.jit(lambda: best_subset(score, MODEL, exhaustive_up_to=exhaustive_up_to))()
    np.testing.assert_array_equal(mask[-1], [0, 1, 0, 0])


def test_a_batch_of_masks_equals_one_mask_at_a_time():
    model, rng = ViT(depth=2, width=8, patch=2), np.random.default_rng(0)
    images = rng.random((48, 2, 4, 1), np.float32)
    shapes = jax.eval_shape(model.init, jax.random.key(0), images)
    variables = jax.tree.map(lambda s: rng.normal(0, 0.5, s.shape).astype(np.float32), shapes)
    apply = jax.jit(lambda mask: model.apply(variables, images, mask))
    together = over_masks(apply, model, SUBSETS[1:], layer=0)
    alone = [apply(mask) for mask in layer_masks(model, SUBSETS[1:], layer=0)]
    np.testing.assert_allclose(together, alone, atol=1e-4)
    assert np.ptp(together, axis=0).max() > 1e-2


@pytest.mark.parametrize(("kept", "message"), [(SUBSETS, "is empty"), ([1, 0], "entry per head")])
def test_bad_masks_are_refused(kept, message):
    with pytest.raises(UserError, match=message):
        layer_masks(MODEL, kept)
