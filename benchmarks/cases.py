"""The benchmark's cases. Each side imports only its own framework, in its own process."""

import dataclasses
import importlib
from typing import Any

SEEDS = tuple(range(8))
BATCH_SIZE = 64
LEARNING_RATE = 1e-3
DIVERSITY_WEIGHT = 6.25


@dataclasses.dataclass(frozen=True)
class Case:
    """`ours` and `peer` name functions as "module:function".

    ours(case) -> one sbias `Job` per seed
    peer() -> a torch module whose forward(images, labels) is the training loss
    """

    name: str
    ours: str
    peer: str
    examples: int  # a whole number of batches, so that torch.compile sees one shape
    epochs: int

    @property
    def images(self) -> int:
        return len(SEEDS) * self.examples * self.epochs


CASES = {
    case.name: case
    for case in (
        Case("cnn", "conv_sbias:cnn", "conv_torch:cnn", 5888, 3),
        Case("cnn_max_pool", "conv_sbias:cnn_max_pool", "conv_torch:cnn_max_pool", 5888, 1),
        Case("resnet18", "conv_sbias:resnet18", "conv_torch:resnet18", 1024, 1),
        Case("vit_diversity", "vit_sbias:vit", "vit_torch:DiverseViT", 5888, 3),
    )
}


def resolve(name: str) -> Any:
    module, function = name.split(":")
    return getattr(importlib.import_module(module), function)
