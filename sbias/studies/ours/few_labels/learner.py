"""The ways to use a few unbiased labels. Arms differ in hyperparameters, so they compile once."""

import dataclasses

import jax
import jax.numpy as jnp

from sbias.data.dataset import Split
from sbias.methods.distrust import Trust, erase, find_trust, group_members
from sbias.methods.shared.spectrum import erase_frequencies, trusted_frequencies
from sbias.methods.tunable import Tunable
from sbias.training import batches
from sbias.training.classifier import Classifier, Variables
from sbias.training.learner import Inputs, stream


@dataclasses.dataclass(frozen=True)
class FewLabels(Classifier):
    """Its hyperparameters, in `Inputs.knobs`:

    labels        how many validation examples it may use; every prefix keeps the groups' shares
    significance  of `find_trust`; 0 erases nothing
    scramble      erases as many inputs, but at random
    share         of each batch that is drawn from those examples
    independent   which of them `find_trust` counts; all, if this is not given
    """

    def members(self, inputs: Inputs) -> jax.Array:
        usable = jnp.arange(inputs.data.val.size) < inputs.knobs["labels"]
        return group_members(inputs.data, inputs.data.val, inputs.knobs.get("independent")) * usable

    def trust(self, inputs: Inputs, images: jax.Array) -> Trust:
        """From the validation `images`."""
        trust = find_trust(images, self.members(inputs), inputs.knobs["significance"])
        return trust | {"keep": _scrambled_if_asked(trust["keep"], inputs)}

    def init_variables(self, inputs: Inputs) -> Variables:
        trust = self.trust(inputs, inputs.data.images(inputs.pool, inputs.data.val))
        return {**super().init_variables(inputs), "trust": trust}

    def forward(self, variables: Variables, images: jax.Array) -> tuple[jax.Array, Variables]:
        return super().forward(variables, erased(variables["trust"], images))

    def predict(self, variables: Variables, inputs: Inputs, images: jax.Array) -> jax.Array:
        return super().predict(variables, inputs, erased(variables["trust"], images))

    def plan(self, inputs: Inputs, round_index: jax.Array) -> tuple[Split, jax.Array]:
        biased, weights = super().plan(inputs, round_index)
        key = jax.random.fold_in(stream(inputs.key, "method"), 1 + round_index)
        positions = jax.random.randint(key, weights.shape, 0, inputs.knobs["labels"])
        drawn = inputs.data.val.take(positions), jnp.ones_like(weights)
        return batches.mixed((biased, weights), drawn, inputs.knobs["share"])


@dataclasses.dataclass(frozen=True)
class FewLabelsInSpectrum(FewLabels):
    """Erases frequencies first, since holes in the image would smear them. Inputs come second."""

    def trust(self, inputs: Inputs, images: jax.Array) -> Trust:
        keep = trusted_frequencies(images, self.members(inputs), inputs.knobs["significance"])
        trust = super().trust(inputs, erase_frequencies(keep, images))
        return trust | {"frequencies": _scrambled_if_asked(keep, inputs)}


class Erasing(Tunable):
    """What either learner predicts with, as a saved model holds it."""

    def class_logits(self, variables: Variables, inputs: Inputs, images: jax.Array) -> jax.Array:
        return super().class_logits(variables, inputs, erased(variables["trust"], images))


def erased(trust: Trust, images: jax.Array) -> jax.Array:
    if "frequencies" in trust:
        images = erase_frequencies(trust["frequencies"], images)
    return erase(trust, images)


def _scrambled_if_asked(keep: jax.Array, inputs: Inputs) -> jax.Array:
    key = jax.random.fold_in(stream(inputs.key, "method"), 0)
    scrambled = jax.random.permutation(key, keep.ravel()).reshape(keep.shape)
    return jnp.where(inputs.knobs["scramble"], scrambled, keep)
