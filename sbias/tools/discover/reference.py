"""The reference model as `load_model` gives it: the mean of all folds, for new images."""

from collections.abc import Sequence

import flax.linen as nn
import numpy as np

from sbias.core.features import Unchanged
from sbias.core.predictor import Frozen, Predictor, require_model
from sbias.errors import require
from sbias.methods.tunable import Tunable
from sbias.models.linear_folds import LinearFolds
from sbias.tools.discover import model, seed_data
from sbias.training.jobs import Cell, Outcome, cell_name


def predictor(data: seed_data.SeedData, folds: Sequence[Outcome], wanted: Cell) -> Predictor:
    require(folds, "This search trained no reference model, so it holds no model.")
    require(not wanted, f"A search has one model for each seed. Leave out {cell_name(wanted)}.")
    for run in folds:
        require_model(run)
    backbone, source, components = data.task.backbone, data.task.source(), data.components
    params = {name: array.astype(np.float32) for name, array in components._asdict().items()}
    readouts = [components.readout(run.record.last) for run in folds]
    params |= {name: np.stack([each[name] for each in readouts]) for name in ("kernel", "bias")}
    module: nn.Module = Unchanged()
    variables = {"params": params}
    if not backbone.is_frozen:  # an untrained network
        module, drawn = data.network
        variables = {name: {"backbone": tree} for name, tree in drawn.items()}
        variables["params"] = variables.get("params", {}) | params
    learner = Tunable(LinearFolds(module, len(components.mean) > model.COMPONENTS))
    frozen = Frozen.of(backbone, source)
    return Predictor.of(
        source, folds[0], cell={}, learner=learner, variables=variables, frozen=frozen
    )
