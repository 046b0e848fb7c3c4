import fractions
import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from sbias.errors import UserError
from sbias.methods import pruning

prune = jax.jit(pruning.prune, static_argnames=("factor", "scope"))


def random_params(seed):
    """Whole numbers, so that nearly every threshold falls on a tie."""
    draw = np.random.default_rng(seed).integers
    params = {
        "a": {"kernel": draw(-2, 3, (2, 5, 3)), "bias": draw(1, 3, 3)},
        "block": {"b": {"kernel": draw(-9, 10, (35, 2))}, "norm": {"scale": draw(1, 3, 2)}},
    }
    return jax.tree.map(np.float32, params)


def kernels(tree):
    return [np.ravel(tree["a"]["kernel"]), np.ravel(tree["block"]["b"]["kernel"])]


def reference(weights, kept, factor):
    """Removes the smallest one at a time; of equals, the last."""
    kept = kept.copy()
    for _ in range(int(fractions.Fraction(str(factor)) * int(kept.sum()))):
        kept[min(np.flatnonzero(kept), key=lambda i: (abs(weights[i]), -i))] = False
    return kept


@pytest.mark.parametrize(("scope", "factor"), [("global", 0.29), ("layer", 0.5)])
def test_every_level_removes_exactly_the_smallest_remaining_weights(scope, factor):
    mask = pruning.dense_mask(random_params(0))
    for level in range(12):
        # Weights are drawn anew, so pruned ones are often larger than those that remain.
        params = random_params(level)
        weights, before = kernels(params), kernels(mask)
        if scope == "global":
            weights, before = [np.concatenate(weights)], [np.concatenate(before)]
        mask = prune(params, mask, factor, scope)
        after = np.concatenate(kernels(mask))
        expected = [reference(w, kept, factor) for w, kept in zip(weights, before, strict=True)]
        np.testing.assert_array_equal(after, np.concatenate(expected))
        assert not (after & ~np.concatenate(before)).any()
    if scope == "layer":
        assert [layer.sum() for layer in kernels(mask)] == [1, 1]


@pytest.mark.parametrize("value", [0.0, 1.0, np.nan, np.inf])
def test_equal_weights_give_an_exact_count_and_keep_the_first(value):
    params = jax.tree.map(lambda leaf: np.full_like(leaf, value), random_params(0))
    mask = prune(params, pruning.dense_mask(params), 0.29, "global")
    np.testing.assert_array_equal(np.concatenate(kernels(mask)), np.arange(100) < 71)


def test_each_seed_gets_its_own_mask_under_vmap():
    params = [random_params(seed) for seed in range(3)]
    masks = [pruning.dense_mask(p) for p in params]
    masks[1] = prune(params[0], masks[1], 0.29, "global")  # so that the counts differ too
    stacked = (jax.tree.map(lambda *leaves: np.stack(leaves), *trees) for trees in (params, masks))
    together = jax.jit(jax.vmap(functools.partial(pruning.prune, factor=0.29)))(*stacked)
    for seed in range(3):
        own = jax.tree.map(lambda leaf, seed=seed: np.asarray(leaf)[seed], together)
        alone = prune(params[seed], masks[seed], 0.29, "global")
        jax.tree.map(np.testing.assert_array_equal, own, alone)


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.adamw(0.1, weight_decay=0.1),
        optax.chain(optax.add_decayed_weights(0.1), optax.adam(0.1)),
        # Noise moves a weight even when it and its gradient are zero.
        optax.chain(optax.trace(0.9), optax.stateless(lambda u, _: jax.tree.map(jnp.cos, u))),
    ],
)
def test_pruned_weights_stay_exactly_zero_and_the_rest_train_as_if_alone(optimizer):
    start = np.linspace(1, 2, 6, dtype=np.float32)
    kept = np.array([[1, 0, 1, 0, 1, 0], [0, 0, 0, 1, 1, 1]], bool)

    def train(optimizer, params):
        def step(carry, _):
            params, state = carry
            gradients = jax.tree.map(lambda leaf: leaf - 3, params)
            updates, state = optimizer.update(gradients, state, params)
            return (optax.apply_updates(params, updates), state), None

        return jax.lax.scan(step, (params, optimizer.init(params)), length=20)[0][0]

    def train_masked(kept):
        mask = {"kernel": kept}
        params = pruning.apply_mask({"kernel": start, "bias": start}, mask)
        return train(pruning.masked(optimizer, mask), params)

    run = jax.jit(lambda: (jax.vmap(train_masked)(kept), train(optimizer, start)))
    trained, dense = jax.device_get(run())
    assert (trained["kernel"][~kept] == 0).all()
    np.testing.assert_allclose(trained["kernel"], kept * dense, rtol=1e-4)
    np.testing.assert_allclose(trained["bias"], [dense, dense], rtol=1e-4)


def test_gradients_of_pruned_weights_never_reach_the_optimizer():
    optimizer = pruning.masked(optax.clip_by_global_norm(1.0), {"kernel": np.array([True, False])})
    gradients = {"kernel": np.float32([0.5, np.nan])}
    updates, _ = jax.jit(optimizer.update)(gradients, optimizer.init(gradients))
    np.testing.assert_array_equal(updates["kernel"], [0.5, 0])


def test_a_shuffled_mask_keeps_each_layers_count_and_favours_no_position():
    mask = {"a": np.arange(8).reshape(2, 4) < 2, "b": np.arange(4) < 3, "c": np.zeros(2, bool)}
    draw = jax.vmap(lambda seed: pruning.shuffle_mask(jax.random.key(seed), mask))
    draws = jax.device_get(jax.jit(draw)(np.arange(1000)))
    for name, layer in mask.items():
        assert (draws[name].reshape(1000, -1).sum(1) == layer.sum()).all()
        np.testing.assert_allclose(draws[name].mean(0), layer.mean(), atol=0.06)


@pytest.mark.parametrize(
    ("accuracies", "delta", "levels"),
    [
        ([1.0, 1.0, 0.995, 0.98, 0.5], 1, 2),
        ([1.0, 0.5, 1.0, 1.0], 1, 0),  # recovering does not count
        (np.float32([1.0, 0.99, 0.9899]), 1, 1),  # a drop of exactly δ survives
        ([0.8, 0.9, 0.66, 0.64], 15, 2),  # points under the dense network, not the best or a ratio
        ([1.0, 1.0, np.nan, 1.0], 1, 1),
        ([1.0, 1.0, 1.0], 1, 2),
        ([1.0], 1, 0),
    ],
)
def test_simplicity_counts_the_levels_before_the_first_failure(accuracies, delta, levels):
    assert pruning.simplicity(accuracies, delta) == levels


def test_mistakes_are_named():
    params = random_params(0)
    mask = pruning.dense_mask(params)
    for factor in (0, 1, -0.1, 50, np.nan):
        with pytest.raises(UserError, match=r"pruning factor must lie in \(0, 1\)"):
            pruning.prune(params, mask, factor)
    for delta in (0, 50, -1, np.nan):
        with pytest.raises(UserError, match=r"delta must lie in \(0, 50\)"):
            pruning.simplicity([1.0, 1.0], delta)
    for accuracies in ([], [100, 99], [[1.0, 1.0]]):
        with pytest.raises(UserError, match="one training accuracy"):
            pruning.simplicity(accuracies, 1)
    with pytest.raises(UserError, match="global or layer"):
        pruning.prune(params, mask, 0.5, "local")
    with pytest.raises(UserError, match="kernel"):
        pruning.dense_mask({"w": np.ones(2)})


def test_sparing_the_readout_ranks_the_other_layers_together():
    layers = {"conv1": [0.9, -0.2], "conv2": [0.3, -0.8], "readout": [0.01, 0.02]}
    params = {name: {"kernel": np.array(weights)} for name, weights in layers.items()}
    mask = pruning.prune(params, pruning.dense_mask(params), 0.75, "spare_readout")
    kept = {name: layer["kernel"].tolist() for name, layer in mask.items()}
    assert kept == {"conv1": [True, False], "conv2": [False, False], "readout": [True, True]}
    del params["readout"]
    with pytest.raises(UserError, match="needs a layer 'readout'"):
        pruning.prune(params, pruning.dense_mask(params), 0.5, "spare_readout")


@pytest.mark.parametrize("seed", range(3))
def test_top_k_equals_a_stable_sort(seed):
    random = np.random.default_rng(seed)
    special = [0.0, -0.0, np.inf, -np.inf, 1e-30, -1e-30, 1, -1]
    scores = random.permutation([*random.normal(size=20), *special, *special]).astype(np.float32)
    order, top_k = np.argsort(-scores, kind="stable"), jax.jit(pruning.top_k)
    for count in range(len(scores) + 2):
        assert set(np.flatnonzero(top_k(scores, count))) == set(order[:count])
