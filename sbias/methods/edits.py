"""Training on edited images, in which a region no longer predicts the class.

Every image comes in two versions, with the region erased and with it pasted in. Both must get the
same logits, as in conditional variance regularisation (Heinze-Deml and Meinshausen 2021). Tying
them to the unedited image too did worse where the classes are hard to tell apart.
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
    """L = the versions' mean cross-entropy + λ ‖z_erased − z_pasted‖², with λ = knobs["pairing"].

    The logits z are centred over the classes.
    """

    def loss(
        self, variables: Variables, batch: Batch, inputs: Inputs[Knobs]
    ) -> tuple[jax.Array, Variables]:
        rows = jnp.asarray(inputs.knobs["other_version"])[batch.examples.row]
        others = inputs.data.images(inputs.pool, batch.examples._replace(row=rows))
        logits, updated = self.forward(variables, jnp.concatenate([batch.images, others]))
        both = (logits - logits.mean(-1, keepdims=True)).reshape(2, len(others), -1)
        pairing = inputs.knobs["pairing"] * jnp.square(both[0] - both[1]).sum(-1)
        return batch.mean(cross_entropy(both, batch.examples.label).mean(0) + pairing), updated


def by_group(given: Supplies) -> dict[str, Any]:
    """For data whose groups are known, which are then drawn equally often."""
    return {"other_version": given.other_version}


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
