"""A predictor as a JAX program, and the arrays that this program reads."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Var

from sbias.core.predictor import Predictor
from sbias.host import compute
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.standardised import standardise
from sbias.training.classifier import Classifier
from sbias.training.learner import Inputs

BATCH_SIZE = 32
_ARRAY_FIELDS = ("variables", "units", "knobs", "data")


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Unread:
    """Stands for an array that only training needs, such as the labels."""

    shape: tuple[int, ...]
    dtype: str


class Predictions(NamedTuple):
    classes: Any
    probabilities: Any


class _Fixed(NamedTuple):
    """What keys a compiled program."""

    learner: Classifier
    head: int
    classes: int


def predict(predictor: Predictor, examples: np.ndarray) -> Predictions:
    """For a batch of what the learner takes: images, or a frozen backbone's features."""
    with _portable():
        return jax.device_get(_predict(*_arguments(predictor), examples))


def on_batches(
    predictor: Predictor, size: int = BATCH_SIZE
) -> Callable[[Sequence[np.ndarray]], Predictions]:
    """For 1 to `size` preprocessed examples, which first pass through a frozen backbone."""
    encode = predictor.frozen.extractor() if predictor.frozen else np.asarray
    on_device = dataclasses.replace(predictor, variables=jax.device_put(predictor.variables))

    def classify(batch: Sequence[np.ndarray]) -> Predictions:
        padded = encode(np.stack(batch))[np.arange(size) % len(batch)]  # to compile once
        return Predictions(*(part[: len(batch)] for part in predict(on_device, padded)))

    return classify


def without_unread(predictor: Predictor) -> Predictor:
    """Without the arrays on which no prediction depends. Fails if it needs training images."""
    data = predictor.data and dataclasses.replace(predictor.data, look={}, render=None)  # type: ignore[arg-type]
    predictor = dataclasses.replace(predictor, data=data, pool=None)
    leaves, structure = jax.tree.flatten(_arrays(predictor))
    kept = [
        leaf if is_read else Unread(np.shape(leaf), jnp.result_type(leaf).name)
        for leaf, is_read in zip(leaves, _reads(predictor), strict=True)
    ]
    return dataclasses.replace(predictor, **jax.tree.unflatten(structure, kept))


def check_whole(predictor: Predictor) -> None:
    """Raises unless the learner runs on these arrays, and needs none that were left out."""
    if frozen := predictor.frozen:
        images = jax.ShapeDtypeStruct((1, *predictor.input_shape), np.float32)
        with _portable():
            jax.eval_shape(frozen.module.apply, frozen.variables, images)
    leaves = jax.tree.leaves(_arrays(predictor), _is_unread)
    filled = jax.tree.map(_shape_of, _arrays(predictor), is_leaf=_is_unread)
    reads = _reads(dataclasses.replace(predictor, **filled))
    if any(is_read and _is_unread(leaf) for leaf, is_read in zip(leaves, reads, strict=True)):
        raise ValueError("its method reads an array that was not saved")


def as_text(predictor: Predictor) -> str:
    """Equal for two predictors that compute the same from equal arrays."""
    with _portable():
        return _predict.lower(*_arguments(predictor), _example(predictor)).as_text()


def for_one_example(predictor: Predictor) -> tuple[ClosedJaxpr, list[Any]]:
    """From a preprocessed example to its probabilities; and the arguments after that example."""
    fixed, *arrays = _arguments(predictor)
    frozen = predictor.frozen

    def probabilities(example: jax.Array, backbone: Any, *arrays: Any) -> jax.Array:
        batch = example[None]
        if frozen:
            batch = frozen._replace(variables=backbone).features(batch)
        return _compute(fixed, *arrays, examples=batch).probabilities[0]  # type: ignore[misc]

    example = jax.ShapeDtypeStruct(predictor.input_shape, np.float32)
    arguments = frozen and frozen.variables, *arrays
    with _portable():
        return jax.make_jaxpr(probabilities)(example, *arguments), jax.tree.leaves(arguments)


def needed_values(jaxpr: Jaxpr) -> set[Var]:
    """Those on which its results depend."""
    needed = {value for value in jaxpr.outvars if isinstance(value, Var)}
    for step in reversed(jaxpr.eqns):
        if needed.intersection(step.outvars):
            needed.update(value for value in step.invars if isinstance(value, Var))
    return needed


def _portable() -> Any:
    """XLA's own operations: they need no C++ compiler, and outside a loop they are fast."""
    return compute.using("accelerator")


def _arrays(predictor: Predictor) -> dict[str, Any]:
    return {name: getattr(predictor, name) for name in _ARRAY_FIELDS}


def _arguments(predictor: Predictor) -> tuple[Any, ...]:
    fixed = _Fixed(predictor.learner, predictor.head, len(predictor.class_names))
    return fixed, _arrays(predictor), np.uint32(predictor.seed), predictor.pool


def _compute(
    fixed: _Fixed, arrays: dict[str, Any], seed: jax.Array, pool: Any, examples: jax.Array
) -> Predictions:
    arrays = jax.tree.map(_zeros_if_unread, arrays, is_leaf=_is_unread)
    learner, head, classes = fixed
    inputs = Inputs(jax.random.key(seed), pool, arrays["data"], Knobs(arrays["knobs"]))
    examples = standardise(examples, arrays["units"])
    if isinstance(learner, Tunable):
        probabilities = learner.probabilities(arrays["variables"], inputs, examples)
    else:
        decided = learner.predict(arrays["variables"], inputs, examples)
        probabilities = jax.nn.one_hot(decided.astype(jnp.int32), classes)
    if probabilities.shape[1:] != (len(examples), classes) or head >= len(probabilities):
        raise ValueError(
            f"shape {probabilities.shape} holds no predictor {head} of {classes} classes"
        )
    chosen = learner.predict(arrays["variables"], inputs, examples)
    return Predictions(chosen[head].astype(jnp.int32), probabilities[head].astype(jnp.float32))


_predict = jax.jit(_compute, static_argnums=0)


def _example(predictor: Predictor) -> jax.ShapeDtypeStruct:
    shape = predictor.frozen.shape if predictor.frozen else predictor.input_shape
    return jax.ShapeDtypeStruct((2, *shape), np.float32)


def _reads(predictor: Predictor) -> list[bool]:
    """For each leaf of `_arrays`, whether the predictions depend on it."""
    with _portable():
        jaxpr = _predict.trace(*_arguments(predictor), _example(predictor)).jaxpr.jaxpr
    needed = needed_values(jaxpr)
    count = len(jax.tree.leaves(_arrays(predictor)))
    return [value in needed for value in jaxpr.invars[:count]]


def _is_unread(leaf: object) -> bool:
    return isinstance(leaf, Unread)


def _zeros_if_unread(leaf: Any) -> Any:
    return jnp.zeros(leaf.shape, leaf.dtype) if _is_unread(leaf) else leaf


def _shape_of(leaf: Any) -> Any:
    return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if _is_unread(leaf) else leaf
