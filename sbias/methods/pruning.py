"""Magnitude pruning: masks, training under a mask, and simplicity as Simonovikj (2021) defines it.

A mask is a pytree of booleans, True where a weight is kept. It has the nesting of the parameters
but only the leaves that may be pruned. The mask functions are written for one seed, and can be
jitted and vmapped.
"""

import dataclasses
import fractions
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.flatten_util import ravel_pytree

from sbias.errors import require
from sbias.training.classifier import Variables
from sbias.training.learner import Inputs, Metrics
from sbias.training.stopping import StoppingClassifier

Mask = dict[str, Any]
SCOPES = ("global", "layer", "spare_readout")

_LARGEST_DENOMINATOR = 40_000  # its square fits an int32


def dense_mask(params: dict[str, Any]) -> Mask:
    """Keeps every weight of every `kernel`. Biases and normalisation are never pruned."""
    leaves = flatten_dict(params)
    kernels = {path: leaf for path, leaf in leaves.items() if path[-1] == "kernel"}
    require(kernels, "No parameter is named 'kernel'. Build the mask of this model yourself.")
    return unflatten_dict({path: np.ones(leaf.shape, bool) for path, leaf in kernels.items()})


def apply_mask(tree: dict[str, Any], mask: Mask) -> dict[str, Any]:
    """Parameters, gradients or updates with exact zeros where the mask prunes, even for NaN."""
    leaves = flatten_dict(tree, keep_empty_nodes=True)
    masked = {path: jnp.where(kept, leaves[path], 0) for path, kept in flatten_dict(mask).items()}
    return unflatten_dict(leaves | masked)


def magnitudes(params: dict[str, Any], mask: Mask) -> dict[str, Any]:
    """|weight| in the mask's structure. Pruned weights score -1, below any that remains."""
    leaves = flatten_dict(params)
    return unflatten_dict(
        {
            path: jnp.where(kept, jnp.nan_to_num(jnp.abs(leaves[path])), -1)
            for path, kept in flatten_dict(mask).items()
        }
    )


def top_k(scores: Any, count: Any) -> Any:
    """True for exactly the `count` highest scores in a pytree. A tie goes to the lower index."""
    flat, unravel = ravel_pytree(scores)
    # Integers in the floats' order, whose threshold is found bit by bit: XLA sorts slowly on a CPU.
    bits = jnp.where(flat == 0, 0, flat).astype(jnp.float32).view(jnp.uint32)
    keys = jnp.where(bits >> 31, ~bits, bits | np.uint32(1 << 31))

    def refine(step: jax.Array, least: jax.Array) -> jax.Array:
        higher = least | (np.uint32(1 << 31) >> step.astype(jnp.uint32))
        return jnp.where((keys >= higher).sum() >= count, higher, least)

    least = jax.lax.fori_loop(jnp.int32(0), 32, refine, jnp.uint32(0))
    above, tied = keys > least, keys == least
    kept = above | (tied & (tied.cumsum() <= count - above.sum()))
    return jax.tree.map(lambda leaf: leaf > 0, unravel(kept.astype(flat.dtype)))


def prune(params: dict[str, Any], mask: Mask, factor: float, scope: str = "global") -> Mask:
    """The next level's mask: of n remaining weights, the ⌊factor · n⌋ smallest go.

    With scope "layer" each layer is counted and ranked alone, so none is ever emptied. With
    "spare_readout" the layer named "readout" stays whole, and the others are ranked together.
    """
    check_factor(factor)
    require(scope in SCOPES, f"Unknown pruning scope {scope!r}; choose {' or '.join(SCOPES)}.")
    if scope == "spare_readout":
        hidden = {layer: kept for layer, kept in mask.items() if layer != "readout"}
        require(0 < len(hidden) < len(mask), "spare_readout needs a layer 'readout', and another.")
        return mask | prune(params, hidden, factor)
    # In floating point, 0.29 × 100 is below 29.
    share = fractions.Fraction(float(factor)).limit_denominator(_LARGEST_DENOMINATOR)
    share = min(share, 1 - fractions.Fraction(1, _LARGEST_DENOMINATOR))

    def shrink(scores: Any, kept: Any) -> Any:
        remaining = sum(jnp.sum(leaf) for leaf in jax.tree.leaves(kept))
        whole, rest = jnp.divmod(remaining, share.denominator)
        removed = whole * share.numerator + rest * share.numerator // share.denominator
        return top_k(scores, remaining - removed)

    scores = magnitudes(params, mask)
    return shrink(scores, mask) if scope == "global" else jax.tree.map(shrink, scores, mask)


def shuffle_mask(key: jax.Array, mask: Mask) -> Mask:
    """A random mask that keeps exactly as many weights in each layer."""
    flat, structure = jax.tree.flatten(mask)
    # One draw for all layers compiles far faster than a permutation for each.
    draws = jax.random.uniform(key, (sum(leaf.size for leaf in flat),))
    parts = jnp.split(draws, np.cumsum([leaf.size for leaf in flat])[:-1])
    scores = [part.reshape(leaf.shape) for part, leaf in zip(parts, flat, strict=True)]
    return jax.tree.map(top_k, jax.tree.unflatten(structure, scores), jax.tree.map(jnp.sum, mask))


def masked(optimizer: optax.GradientTransformation, mask: Mask) -> optax.GradientTransformation:
    """`optimizer`, neither seeing the gradients of pruned weights nor ever moving them."""
    zero_pruned = optax.stateless(lambda updates, _: apply_mask(updates, mask))
    return optax.chain(zero_pruned, optimizer, zero_pruned)


class Ticket(NamedTuple):
    """A subnetwork, and the unmasked variables that it starts from."""

    mask: Mask
    variables: Variables


@dataclasses.dataclass(frozen=True)
class PrunedClassifier(StoppingClassifier):
    """Trains the `Ticket` in `Inputs.knobs`, and stores its mask as the collection "mask".

    `examine` adds `kept/<layer>` and `weights/<layer>`, the counts behind each layer's density.
    """

    def init_variables(self, inputs: Inputs[Ticket]) -> Variables:
        mask, variables = inputs.knobs[:2]
        return {**variables, "params": apply_mask(variables["params"], mask), "mask": mask}

    def transformation(self, inputs: Inputs[Ticket]) -> optax.GradientTransformation:
        return masked(super().transformation(inputs), inputs.knobs.mask)

    def examine(self, snapshot: Variables, inputs: Inputs[Ticket]) -> Metrics:
        metrics = super().examine(snapshot, inputs)
        for path, kept in flatten_dict(snapshot["mask"], sep="/").items():
            layer = path.removesuffix("/kernel")
            metrics |= {f"kept/{layer}": kept.sum(), f"weights/{layer}": jnp.int32(kept.size)}
        return metrics


def layer_counts(examined: Metrics) -> dict[str, tuple[int, int]]:
    """Each layer's kept and total weights in a run's `Record.last`; empty without a mask."""
    layers = [name.removeprefix("kept/") for name in examined if name.startswith("kept/")]
    return {
        layer: (int(examined[f"kept/{layer}"]), int(examined[f"weights/{layer}"]))
        for layer in layers
    }


def simplicity(train_accuracies: Sequence[float] | np.ndarray, delta: float) -> int:
    """Definition 1: the levels survived before accuracy ends over `delta` points under level 0's.

    `train_accuracies` are fractions, one for each level from the dense network on. A level that
    recovers after a failure does not count, and NaN is a failure. If no level fails, the result
    is only a lower bound.
    """
    check_delta(delta)
    accuracies = np.asarray(train_accuracies, float)
    require(
        accuracies.ndim == 1
        and accuracies.size
        and not ((accuracies < 0) | (accuracies > 1)).any(),
        "Give one training accuracy in [0, 1] for each level, starting with the dense network's.",
    )
    drops = np.round(100 * (accuracies[0] - accuracies[1:]), 4)  # a drop of exactly δ survives
    return int(np.cumprod(drops <= delta).sum())


def check_factor(factor: float, name: str = "A pruning factor") -> None:
    require(
        0 < factor < 1,
        f"{name} must lie in (0, 1), not {factor:g}. "
        "It is the share of the remaining weights that each level removes, such as 0.5.",
    )


def check_delta(delta: float, name: str = "delta") -> None:
    require(
        0 < delta < 50,
        f"{name} must lie in (0, 50), not {delta:g}. "
        "This δ is a drop of training accuracy in percentage points, such as 1.",
    )
