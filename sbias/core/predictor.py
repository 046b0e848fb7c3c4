"""What a study hands over of one trained run, so that it can classify new examples."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from sbias.advice import some
from sbias.core.backbones import Backbone
from sbias.data.dataset import Dataset
from sbias.data.framing import Framing
from sbias.data.source import Source
from sbias.errors import require
from sbias.methods.last_heads import masked_tokens, masks
from sbias.methods.tuning.standardised import units
from sbias.models.pretrained import last_heads
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import Extractor, extractor
from sbias.training.classifier import Classifier, Variables
from sbias.training.jobs import Cell, Outcome, cell_name


class Frozen(NamedTuple):
    """A backbone whose features the learner was given in place of the images."""

    module: Pretrained
    variables: Variables
    heads: bool = False  # it gives the class token under masks of the last heads

    @classmethod
    def of(cls, backbone: Backbone, source: Source, heads: bool = False) -> Self | None:
        module = backbone.on_images(source) if source.has_pixels else None
        if backbone.frozen and isinstance(module, Pretrained):
            return cls(module, module.read_variables(), heads)
        return None

    @property
    def shape(self) -> tuple[int, ...]:
        """Of what it gives for one image."""
        if self.heads:
            return len(masks(self._block.heads)), self._block.design.width
        return (self.module.weights.features,)

    @property
    def _block(self) -> last_heads.LastBlock:
        weights = self.module.weights
        return last_heads.read(weights, self.variables["params"][weights.design.name])

    def features(self, images: jax.Array) -> jax.Array:
        """What `extractor` gives, as a function that JAX can trace."""
        features = jnp.asarray(self.module.apply(self.variables, images, heads=self.heads))
        if not self.heads:
            return features
        under_each = jax.vmap(self._block.class_token, (None, 0), -2)
        kept = jnp.asarray(masks(self._block.heads))
        return under_each(features[:, self.module.weights.features :], kept)

    def extractor(self) -> Extractor:
        """By the fastest way that this machine has."""
        extract = extractor(self.module, self.variables, self.heads)
        if not self.heads:
            return extract
        features = self.module.weights.features
        return lambda images: masked_tokens(self._block, extract(images)[:, features:])


@dataclasses.dataclass(frozen=True, eq=False)
class Predictor:
    """A saved model holds these fields by name, so they may grow but never change."""

    class_names: tuple[str, ...]
    input_shape: tuple[int, ...]  # (height, width, channels), or (features,) for embeddings
    framing: Framing | None  # None for embeddings
    cell: Cell
    seed: int
    learner: Classifier  # only a `Tunable` has probabilities other than 0 and 1
    variables: Variables
    head: int = 0  # which of the learner's predictors
    frozen: Frozen | None = None
    units: dict[str, Any] = dataclasses.field(default_factory=dict)  # that `standardise` reads
    # The run's `Inputs`, which a user's learner may read when it predicts.
    knobs: dict[str, Any] = dataclasses.field(default_factory=dict)
    data: Dataset | None = None
    pool: Any = None

    @classmethod
    def of(cls, source: Source, run: Outcome, failure: str = "", **fields: Any) -> Self:
        """For new examples like those of `source`, which is not encoded."""
        require_model(run, failure)
        data = source.dataset(run.seed)
        fields.setdefault("units", units(data.look))
        shape = np.shape(data.images(source.pool, data.train.take(slice(1))))[1:]
        framing = (source.framing or stretching(shape)) if source.has_pixels else None
        return cls(source.class_names, shape, framing, seed=run.seed, **fields)


def stretching(shape: Sequence[int]) -> Framing:
    """For images that came without a recipe, as the built-in ones do."""
    return Framing(shape[0], shape[1], draft=True)


def require_model(run: Outcome, failure: str = "") -> None:
    problem = "It diverged." if run.diverged else failure
    name = f"Seed {run.seed} of {cell_name(run.cell)}"
    require(not problem, f"{name} has no model. {problem} Choose another.")


def chosen_cell(cells: Sequence[Cell], wanted: Cell) -> Cell:
    """The one cell that has the wanted values."""
    if wanted in cells:  # even if other cells have these values and more
        return cells[cells.index(wanted)]
    fitting = [cell for cell in cells if wanted.items() <= cell.items()]
    names = some([cell_name(cell) for cell in fitting or cells], 30, "; ")
    asked = cell_name(wanted) or "without a choice"
    require(len(fitting) == 1, f"{len(fitting)} cells match {asked}. Name one of: {names}.")
    return fitting[0]
