"""Where modules and names that users' stored code may mention have moved since a release.

The code in a saved model is read with today's paths. A digest uses the old paths, so that a move
inside sbias does not make a notebook's object look changed.
"""

import importlib
import io
import pickle
import re
from typing import Any

MOVED = {
    "sbias.data.own.frames.from_frame": "sbias.data.own.arrays.from_frame",
    "sbias.host.backend": "sbias.backend",
    "sbias.methods.diversity_training": "sbias.methods.shared.diversity_training",
    "sbias.methods.evolution.BredHeads": "sbias.methods.evolution.EvolutionaryHeads",
    "sbias.methods.groups.by_set": "sbias.methods.tuning.cuts.by_set",
    "sbias.methods.groups": "sbias.methods.tuning.groups",
    "sbias.methods.invariance": "sbias.methods.shared.invariance",
    "sbias.methods.knobs": "sbias.methods.tuning.knobs",
    "sbias.methods.lasso": "sbias.methods.shared.lasso",
    "sbias.methods.last_layer": "sbias.methods.shared.last_layer",
    "sbias.methods.refit": "sbias.methods.shared.refit",
    "sbias.methods.selection": "sbias.methods.tuning.selection",
    "sbias.methods.spectrum": "sbias.methods.shared.spectrum",
    "sbias.methods.standardised": "sbias.methods.tuning.standardised",
    "sbias.methods.supplies": "sbias.methods.tuning.supplies",
    "sbias.methods.trials": "sbias.methods.tuning.trials",
    "sbias.models.convolution": "sbias.models.kernels.convolution",
    "sbias.models.direct": "sbias.models.kernels.direct",
    "sbias.models.direct_library": "sbias.models.kernels.direct_library",
    "sbias.models.extraction": "sbias.models.pretrained.extraction",
    "sbias.models.image_text": "sbias.models.pretrained.image_text",
    "sbias.models.last_heads": "sbias.models.pretrained.last_heads",
    "sbias.models.pooling": "sbias.models.kernels.pooling",
    "sbias.models.preprocessing": "sbias.models.pretrained.preprocessing",
    "sbias.models.pretrained.Pretrained": "sbias.models.pretrained.backbone.Pretrained",
    "sbias.models.pretrained_files": "sbias.models.pretrained.weights",
    "sbias.models.resnet_files": "sbias.models.pretrained.resnet_files",
    "sbias.models.small_products": "sbias.models.kernels.small_products",
    "sbias.models.tensors": "sbias.models.pretrained.tensors",
    "sbias.models.text_tower": "sbias.models.pretrained.text_tower",
    "sbias.models.transformer": "sbias.models.pretrained.transformer",
    "sbias.models.transformer_files": "sbias.models.pretrained.transformer_files",
    "sbias.protocol.defaults": "sbias.defaults",
    "sbias.protocol.features": "sbias.core.features",
    "sbias.protocol.findings": "sbias.core.findings",
    "sbias.protocol.study": "sbias.core.study",
    "sbias.protocol.task": "sbias.core.task",
    "sbias.runs.runner": "sbias.runner",
    "sbias.runs.settings": "sbias.settings",
    "sbias.runs.trained": "sbias.trained",
}
_MOVED_FROM = {new: old for old, new in MOVED.items()}


def current_path(path: str) -> str:
    return _translate(path, MOVED)


def original_path(path: str) -> str:
    return _translate(path, _MOVED_FROM)


def _translate(path: str, table: dict[str, str]) -> str:
    """Replaces the longest start of a dotted path that is in the table."""
    if path in table or "." not in path:
        return table.get(path, path)
    start, _, last = path.rpartition(".")
    return f"{_translate(start, table)}.{last}"


def with_current_paths(source: str) -> str:
    """A saved model's code, in which each import is one line. Line numbers are kept."""

    def imports(line: re.Match[str]) -> str:
        statements = []
        for words in map(str.split, line[2].split(",")):  # NAME, or NAME as ALIAS
            module, _, name = current_path(f"{line[1]}.{words[0]}").rpartition(".")
            statements.append(f"from {module} import {name} as {words[-1]}")
        return "; ".join(statements)

    source = re.sub(r"(?m)from (sbias[\w.]*) import ([\w, ]*\w)$", imports, source)
    source = re.sub(r"\bsbias(\.\w+)+", lambda path: current_path(path[0]), source)
    unpickling = rf"from {__name__} import unpickle; \1 = unpickle("
    return re.sub(r"(?m)^(\w+) = pickle\.loads\(", unpickling, source)


def unpickle(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("cloudpickle") and name == "subimport":  # how it stores a module
            return lambda path: importlib.import_module(current_path(path))
        outer, dot, inner = name.partition(".")
        module, _, outer = current_path(f"{module}.{outer}").rpartition(".")
        return super().find_class(module, outer + dot + inner)
