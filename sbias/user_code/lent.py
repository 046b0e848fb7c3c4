"""A model that a program passes as an object, and the text that stands for it in a config.

That text is `name@TOKEN`. The token is random: the object may hold a large network, so it is never
hashed or copied. A run knows the model by its outputs instead.
"""

import contextlib
import re
import secrets
import weakref
from typing import Any

from sbias.errors import UserError, require

# Weak, so that a loop over checkpoints does not keep every network on the GPU.
_lent: weakref.WeakValueDictionary[str, object] = weakref.WeakValueDictionary()
_latest: dict[str, object] = {}  # a config may outlive the lambda that it was given


def predictor_in(thing: object) -> Any:
    """What a `sbias.trained.Model` predicts with; None for anything else."""
    return thing._predictor if type(thing).__module__ == "sbias.trained" else None  # type: ignore[attr-defined]


def spec_of(model: object) -> str:
    global _latest
    require(
        callable(model) or predictor_in(model),
        f"The model is a {type(model).__name__}, which sbias cannot run. Give a function from a "
        "list of PIL images to their scores, an ONNX file, a Hugging Face name or folder, or an "
        "sbias model. Saved predictions go in data.prediction.",
    )
    name = str(getattr(model, "__name__", type(model).__name__)).strip("<>")
    spec = re.sub(r"\W", "_", name) + "@" + secrets.token_hex(8)
    with contextlib.suppress(TypeError):  # an object with __slots__
        _lent[spec] = model
    _latest = {spec: model}
    return spec


def find(spec: str) -> object:
    model = _latest.get(spec, _lent.get(spec))
    if model is None:
        name = spec.partition("@")[0]
        raise UserError(
            f"This run's model is {name}, an object from a notebook or script, which sbias does "
            "not store. Repeat the call there, with model= as before. Or define the model in a "
            "file, and add --config.model.path=FILE.py:NAME to this command."
        )
    return model
