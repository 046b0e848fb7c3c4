"""Distrust: a few unbiased examples say which inputs carry the attribute, and those are erased.

The many biased examples then teach the class from the inputs that are left. Nothing here depends
on what the attribute looks like. It must only act on the same inputs in every image.
"""

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betainc

from sbias.data.dataset import Dataset, Split
from sbias.errors import require
from sbias.methods.needs import Method, Need
from sbias.methods.tunable import Problem, Tunable
from sbias.methods.tuning import cuts
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.supplies import Supplies
from sbias.methods.tuning.trials import grid
from sbias.training.classifier import Variables
from sbias.training.learner import Inputs

# "axes": an orthonormal (C, C) basis of the channels. "keep": 0 or 1 for each place and axis.
Trust = dict[str, jax.Array]

_VARIANCE_FLOOR = 1e-6  # an input that never varies within a group is not thereby suspect


def independent(data: Dataset, examples: Split, units: np.ndarray | None) -> dict[str, np.ndarray]:
    """An input that marks one example of each unit, since the F test takes them as independent."""
    if units is None:
        return {}
    return {"independent": cuts.first_of_unit(data.group(examples), units[examples.row])}


def group_members(data: Dataset, examples: Split, counted: jax.Array | None = None) -> jax.Array:
    """As (classes, attributes, examples): 1 where an example is in a group, and `counted`."""
    groups = jax.nn.one_hot(data.group(examples), data.num_groups, axis=0)
    if counted is not None:
        groups *= counted
    return groups.reshape(data.num_classes, data.num_attributes, -1)


def attribute_effects(x: jax.Array, members: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Splits the variation of (examples, inputs) `x` within each class, as in a nested ANOVA.

    `members` is from `group_members`. Returns √n times each group's offset from its class's mean,
    and the sum of squares within the groups.
    """
    counts = members.sum(-1, keepdims=True)
    means = members @ x / jnp.maximum(counts, 1)
    class_means = (counts * means).sum(1, keepdims=True) / jnp.maximum(
        counts.sum(1, keepdims=True), 1
    )
    residuals = x - jnp.einsum("yan,yai->ni", members, means)
    effects = jnp.sqrt(counts) * (means - class_means)
    return effects.reshape(-1, x.shape[1]), members.sum((0, 1)) @ residuals**2


def p_values(x: jax.Array, members: jax.Array) -> jax.Array:
    """For each input, the F test of "given the class, the attribute does not move its mean"."""
    effects, within = attribute_effects(x, members)
    filled = members.sum(-1) > 0
    between_freedom = jnp.maximum(filled.sum() - filled.any(1).sum(), 1)
    within_freedom = jnp.maximum(members.sum() - filled.sum(), 1)
    within += within_freedom * _VARIANCE_FLOOR
    return betainc(within_freedom / 2, between_freedom / 2, within / (within + (effects**2).sum(0)))


def find_trust(images: jax.Array, members: jax.Array, significance: float | jax.Array) -> Trust:
    """Keeps the inputs of (examples, ..., C) images whose p-value is at least `significance`.

    The channels are first turned so that the attribute's effect lies along as few axes as it can.
    Places count by how steady they are within groups, since there the effect is known best.
    """
    chex.assert_shape(members, (None, None, len(images)))
    examples, channels = len(images), images.shape[-1]
    effects, within = attribute_effects(images.reshape(examples, -1), members)
    noise = within.reshape(-1, channels).mean(-1, keepdims=True) / members.sum() + _VARIANCE_FLOOR
    steady = (effects.reshape(len(effects), -1, channels) / jnp.sqrt(noise)).reshape(-1, channels)
    _, axes = jnp.linalg.eigh(steady.T @ steady)
    keep = p_values((images @ axes).reshape(examples, -1), members) >= significance
    return {"axes": axes, "keep": keep.reshape(images.shape[1:]).astype(images.dtype)}


def erase(trust: Trust, images: jax.Array) -> jax.Array:
    """The images with every distrusted input set to zero."""
    x = jnp.swapaxes(images, 0, -1)  # channels first and batch last, as the convolutions want them
    turned = jnp.tensordot(trust["axes"].T, x, 1) * jnp.moveaxis(trust["keep"], -1, 0)[..., None]
    return jnp.swapaxes(jnp.tensordot(trust["axes"], turned, 1), 0, -1)


class Distrust(Tunable):
    """ERM on erased inputs. knobs["significance"] sets how much is erased.

    A frozen feature counts as a place with one channel.
    """

    @classmethod
    def obstacle(cls, problem: Problem) -> str:
        return "The data name no attribute to erase." if problem.data.num_attributes == 1 else ""

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        data, examples = inputs.data, inputs.knobs.unbiased
        images = _with_channels(data.images(inputs.pool, examples))
        members = group_members(data, examples, inputs.knobs.get("independent"))
        trust = find_trust(images, members, inputs.knobs["significance"])
        return {**super().init_variables(inputs), "method": trust}

    def forward(self, variables: Variables, images: jax.Array) -> tuple[jax.Array, Variables]:
        return super().forward(variables, _trusted(variables, images))

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        return super().class_logits(variables, inputs, _trusted(variables, images))


def _with_channels(images: jax.Array) -> jax.Array:
    return images[..., None] if images.ndim == 2 else images


def _trusted(variables: Variables, images: jax.Array) -> jax.Array:
    return erase(variables["method"], _with_channels(images)).reshape(images.shape)


def check_significance(significance: float) -> None:
    require(0 < significance < 1, f"significance must lie in (0, 1), not {significance}.")


def _prepare(given: Supplies) -> dict[str, np.ndarray]:
    assert given.unbiased is not None
    return independent(given.data, given.unbiased, given.units)


METHOD = Method(
    "distrust",
    Distrust,
    [Need.VALIDATION_LABELS, Need.VALIDATION_GROUPS],
    grid(significance=(0.05, 0.3, 0.001)),
    "Distrust",
    trains_on_validation=True,
    prepare=_prepare,
)
