"""The CNNs of the thesis's chapter 3: conv-k has the first k of `model.widths`."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn

from sbias.core.task import Task
from sbias.models.cnn import CNN


def cnn_names(widths: Sequence[int]) -> list[str]:
    return [f"conv-{layers}" for layers in range(1, len(widths) + 1)]


def named_cnn(task: Task, name: str, **changes: Any) -> CNN:
    widths = task.backbone.cnn.widths
    return task.cnn(widths=widths[: cnn_names(widths).index(name) + 1], **changes)


def cnn_cost(model: nn.Module) -> float:
    """A rough time per image on a CPU, where the default conv-3 takes 1."""
    if not isinstance(model, CNN):
        return 1.0
    return (1 + len(model.widths)) / 4 * (4 if model.downsample == "max_pool" else 1)
