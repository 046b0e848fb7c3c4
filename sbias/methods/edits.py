"""Training on edited images, in which a region no longer predicts the class.

Each edited image must also get the logits of its original, as in conditional variance
regularisation (Heinze-Deml and Meinshausen 2021). That teaches the model about the real region,
which only the originals show.
"""

from typing import Any

import jax
import jax.numpy as jnp

from sbias.methods.group_balanced import GroupBalanced
from sbias.methods.needs import Method, Need, Reads
from sbias.methods.tunable import cross_entropy
from sbias.methods.tuning.knobs import Knobs, Sets
from sbias.methods.tuning.supplies import Supplies
from sbias.methods.tuning.trials import grid
from sbias.training.classifier import Batch, Variables
from sbias.training.learner import Inputs


class Edits(GroupBalanced):
    """L = cross-entropy(z_edited) + λ ‖z_edited − z_original‖², with λ = knobs["pairing"].

    The logits z are centred over the classes.
    """

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        rows = jnp.asarray(inputs.knobs["edited_from"])[batch.examples.row]
        originals = inputs.data.images(inputs.pool, batch.examples._replace(row=rows))
        logits, updated = self.forward(variables, jnp.concatenate([batch.images, originals]))
        edited, original = jnp.split(logits - logits.mean(-1, keepdims=True), 2)
        pairing = inputs.knobs["pairing"] * jnp.square(edited - original).sum(-1)
        return batch.mean(cross_entropy(edited, batch.examples.label) + pairing), updated


def by_group(given: Supplies) -> dict[str, Any]:
    """For data whose groups are known, which are then drawn equally often."""
    return {"edited_from": given.edited_from}


def by_class(given: Supplies) -> dict[str, Any]:
    train = given.data.train
    classes = Sets.of(len(given.pool), given.data.num_classes, (train, train.label))
    return by_group(given) | {"inferred_groups": classes}


METHOD = Method(
    "edits",
    Edits,
    [Need.REGIONS],
    grid(pairing=(1.0, 0.3, 3.0)),
    "Edited images",
    prepare=by_class,
    reads=Reads.EDITED,
)
