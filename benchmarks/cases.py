"""The benchmark's cases. Each side imports only its own framework, in its own process."""

import dataclasses
import importlib
from typing import Any

BATCH_SIZE = 64
LEARNING_RATE = 1e-3
DIVERSITY_WEIGHT = 6.25
PRUNING_FACTOR = 0.5
HEAD_FEATURES = 64
EVALUATION_BATCH = 128  # PyTorch's


@dataclasses.dataclass(frozen=True)
class Case:
    """`ours` and `peer` name functions as "module:function".

    ours(case, **options) -> one sbias `Job` per seed
    peer(**options) -> a torch module whose forward(images, labels) is the training loss
    """

    name: str
    ours: str
    peer: str
    examples: int  # a whole number of batches, so that torch.compile sees one shape
    epochs: int
    seeds: range = range(8)
    levels: int = 1  # of pruning, the dense network included
    evaluated: bool = False  # sbias evaluates as in a study
    peer_evaluates: int = 0  # images for each seed, through the peer's `correct(images, labels)`
    options: dict[str, int] = dataclasses.field(default_factory=dict)

    @property
    def images(self) -> int:
        return len(self.seeds) * self.examples * self.epochs * self.levels


_HEADS = ("conv_sbias:heads", "conv_torch:Heads", 2944, 1)
CASES = {
    case.name: case
    for case in (
        Case("cnn", "conv_sbias:cnn", "conv_torch:cnn", 5888, 3),
        Case("cnn_max_pool", "conv_sbias:cnn_max_pool", "conv_torch:cnn_max_pool", 2944, 1),
        Case("resnet18", "conv_sbias:resnet18", "conv_torch:resnet18", 1024, 1),
        Case("vit_diversity", "vit_sbias:vit", "vit_torch:DiverseViT", 5888, 1),
        Case("cnn_one_seed", "conv_sbias:cnn", "conv_torch:cnn", 5888, 3, seeds=range(1)),
        Case("heads_10", *_HEADS, evaluated=True, options={"k": 10}),
        Case("heads_500", *_HEADS, evaluated=True, options={"k": 500}),
        Case("pruning", "conv_sbias:tickets", "conv_torch:Pruned", 1024, 1, levels=3),
        Case("dqn", "dqn_sbias:dqn", "dqn_torch:DQN", 100 * BATCH_SIZE, 1),
    )
}
# The same work for sbias. PyTorch evaluates too, on whole batches and so on a few images fewer.
_CURVE_POINT = 1024 + 199 + 1791
for name, images in (("heads_10", _CURVE_POINT), ("heads_500", _CURVE_POINT), ("pruning", 1024)):
    twice = 2 * images // EVALUATION_BATCH * EVALUATION_BATCH
    case = dataclasses.replace(CASES[name], name=f"{name}_evaluated", peer_evaluates=twice)
    CASES[case.name] = case
FEATURE_CASES = {
    "features_resnet50": "microsoft/resnet-50",
    "features_dinov2": "facebook/dinov2-small",
}
FEATURE_IMAGES = 32


def resolve(name: str) -> Any:
    module, function = name.split(":")
    return getattr(importlib.import_module(module), function)
