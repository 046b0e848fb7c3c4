"""Selection among a frozen ViT's last attention heads (Nicolicioiu et al. 2023).

A linear layer trains on the class token with all heads, and then reads it under masks of the last
block's heads. Examples are drawn as (batch, masks, width), in the order of `masks`.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from sbias.methods.class_balanced import ClassBalanced
from sbias.methods.needs import Method, Need, Reads
from sbias.methods.tuning.knobs import Knobs
from sbias.models.pretrained.last_heads import LastBlock
from sbias.training.classifier import Variables
from sbias.training.learner import Inputs, stream

_ROWS_AT_ONCE = 1024


def masks(heads: int) -> np.ndarray:
    """(2 · heads + 1, heads): all heads, then all but one, then each alone."""
    alone = np.eye(heads, dtype=np.float32)
    return np.concatenate([np.ones_like(alone[:1]), 1 - alone, alone])


def masked_tokens(block: LastBlock, columns: np.ndarray) -> np.ndarray:
    """From (rows, ..., head columns) to the class tokens, as (rows, ..., masks, width)."""
    kept = masks(block.heads)
    tokens = np.empty((*columns.shape[:-1], len(kept), columns.shape[-1] // 2), np.float32)
    for start in range(0, len(columns), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        tokens[rows] = _under_each(block, columns[rows], kept)
    return tokens


_under_each = jax.jit(jax.vmap(LastBlock.class_token, (None, None, 0), -2))


class LastHeads(ClassBalanced):
    """Each mask is a predictor, for validation data to choose from.

    In the controls, all predictors have the same mask: that of all heads (knobs["all_heads"]), or
    one of the others, drawn by the seed (knobs["random"]).
    """

    def init_variables(self, inputs: Inputs[Knobs]) -> Variables:
        tokens = inputs.data.images(inputs.pool, inputs.data.train.take(slice(1)))
        variables = self.model.init(stream(inputs.key, "weights"), tokens[:, 0])
        count, knobs = tokens.shape[1], inputs.knobs
        drawn = jax.random.randint(jax.random.split(stream(inputs.key, "method"))[0], (), 1, count)
        offered = jnp.where(knobs["random"], drawn, jnp.arange(count))
        return {**variables, "method": {"offered": jnp.where(knobs["all_heads"], 0, offered)}}

    def forward(self, variables: Variables, images: jax.Array) -> tuple[jax.Array, Variables]:
        return super().forward(variables, images[:, 0])

    def class_logits(
        self, variables: Variables, inputs: Inputs[Knobs], images: jax.Array
    ) -> jax.Array:
        logits = super().class_logits(variables, inputs, images.reshape(-1, images.shape[-1]))
        return logits.reshape(*images.shape[:2], -1).swapaxes(0, 1)[variables["method"]["offered"]]


METHOD = Method(
    "last_heads",
    LastHeads,
    [Need.CLASS_TOKEN, Need.VALIDATION_LABELS],
    [{"all_heads": 0, "random": 0}],
    "Last-head selection",
    reads=Reads.HEADS,
)
CONTROLS = tuple(
    dataclasses.replace(METHOD, name=name, title=title, settings=[setting], control_of=METHOD.name)
    for name, title, setting in (
        ("all_heads", "All heads", {"all_heads": 1, "random": 0}),
        ("random_heads", "Random heads", {"all_heads": 0, "random": 1}),
    )
)
