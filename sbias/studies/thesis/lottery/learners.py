"""Ways to find and to train a ticket, beside magnitude pruning and ERM."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict

from sbias.methods import pruning
from sbias.methods.pruning import Mask, PrunedClassifier, Ticket
from sbias.training import batches
from sbias.training.classifier import Batch, Classifier, State, Variables
from sbias.training.learner import Inputs, stream


@dataclasses.dataclass(frozen=True)
class Untrained(PrunedClassifier):
    """Only measures its ticket, on whole splits."""

    def step(self, state: State, item: Any, inputs: Inputs) -> tuple[State, jax.Array]:
        return state, jnp.float32(0)


class OrderedTicket(NamedTuple):
    """A `Ticket`, and the batches of all its rounds."""

    mask: Mask
    variables: Variables
    order: tuple[Any, Any]  # positions and weights, each (rounds, steps, batch_size)


@dataclasses.dataclass(frozen=True)
class Trial(PrunedClassifier):
    """Trains the `OrderedTicket` in `Inputs.knobs`, on the batches of any `Classifier`.

    A round is a few steps, which take less time than it would to shuffle an epoch for them.
    """

    @functools.partial(jax.jit, static_argnames=("self", "examples", "rounds"))
    def order(self, key: jax.Array, examples: int, rounds: int) -> tuple[jax.Array, jax.Array]:
        steps = rounds * self.steps_per_round
        plan = batches.shuffled(
            stream(key, "order"), examples, self.batch_size, jnp.int32(0), steps
        )
        return jax.tree.map(lambda part: part.reshape(rounds, -1, self.batch_size), plan)

    def plan(self, inputs: Inputs[OrderedTicket], round_index: jax.Array) -> Any:
        positions, weights = inputs.knobs.order
        return inputs.data.train.take(positions[round_index]), weights[round_index]


class GuardedTicket(NamedTuple):
    """A `Ticket`, and the guards against taking the shortcut. Zeros turn a guard off."""

    mask: Mask
    variables: Variables
    pull: Any = 0.0  # the loss gains pull / 2 times the squared distance from the start
    share: Any = 0.0  # of each batch, drawn from the unbiased validation examples
    frozen: Any = 0.0  # convolutions that do not train, from the first on


@dataclasses.dataclass(frozen=True)
class Guarded(PrunedClassifier):
    """Trains the `GuardedTicket` in `Inputs.knobs`, so that all guards share one program."""

    def plan(self, inputs: Inputs, round_index: jax.Array) -> Any:
        val, key = inputs.data.val, stream(inputs.key, "method")
        positions, weights = batches.shuffled(
            key, val.size, self.batch_size, round_index, self.steps(inputs)
        )
        unbiased = val.take(positions), jnp.ones_like(weights)
        return batches.mixed(super().plan(inputs, round_index), unbiased, inputs.knobs.share)

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs
    ) -> tuple[jax.Array, Variables]:
        loss, updated = super().loss(variables, batch, inputs)
        moved = optax.tree.sub(variables["params"], self.init_variables(inputs)["params"])
        return loss + inputs.knobs.pull / 2 * optax.tree.norm(moved, squared=True), updated

    def transformation(self, inputs: Inputs) -> optax.GradientTransformation:
        def freeze(updates: Any, _: Any) -> Any:
            return {
                name: optax.tree.scale(_depth(name) > inputs.knobs.frozen, layer)
                for name, layer in updates.items()
            }

        return optax.chain(super().transformation(inputs), optax.stateless(freeze))


def _depth(layer: str) -> float:
    """Of a `CNN`'s conv<n> or norm<n>, from 1. The readout lies beyond them all."""
    return jnp.inf if layer == "readout" else int(layer[4:])


@dataclasses.dataclass(frozen=True)
class MaskLearner(Classifier):
    """Learns which weights to keep of the frozen `Ticket.variables` in `Inputs.knobs`.

    Each layer keeps its highest scores, as many as in `Ticket.mask`. Scores start at the weights'
    magnitudes, and their gradient passes straight through the choice (Ramanujan et al. 2020).
    """

    def init_variables(self, inputs: Inputs[Ticket]) -> Variables:
        frozen = inputs.knobs.variables
        scores = pruning.magnitudes(frozen["params"], pruning.dense_mask(frozen["params"]))
        return frozen | {"params": scores}  # batch statistics follow the mask

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Ticket]
    ) -> tuple[jax.Array, Variables]:
        return super().loss(masked(variables, inputs.knobs), batch, inputs)

    def _predictions(self, variables: Variables, inputs: Inputs[Ticket], splits: Any) -> Any:
        return super()._predictions(masked(variables, inputs.knobs), inputs, splits)


@jax.jit
def learned_mask(scores: Mask, like: Mask) -> Mask:
    return jax.tree.map(lambda layer, kept: pruning.top_k(layer, kept.sum()), scores, like)


def masked(variables: Variables, frozen: Ticket) -> Variables:
    """The network that a `MaskLearner`'s variables stand for."""
    scores = variables["params"]
    kept = flatten_dict(learned_mask(jax.lax.stop_gradient(scores), frozen.mask))
    params = flatten_dict(frozen.variables["params"])
    for path, score in flatten_dict(scores).items():
        params[path] *= kept[path] + (score - jax.lax.stop_gradient(score))
    return variables | {"params": unflatten_dict(params)}
