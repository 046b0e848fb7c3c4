"""Which code path JAX traces, in which precision it multiplies, and on how many devices."""

import contextlib
import contextvars
from collections.abc import Iterator

import jax

# Part of jit's cache key, so that a program traced one way is never reused for another.
_PATH = jax.make_user_context("auto")
_CONVOLUTION = jax.make_user_context("native")
_MOST_DEVICES = contextvars.ContextVar("most_devices", default=0)
_BFLOAT16 = "BF16_BF16_F32"  # operands in bfloat16, sums in float32


@contextlib.contextmanager
def using(path: str = "auto", precision: str = "float32") -> Iterator[None]:
    """The arguments are the config's `runtime.path` and `precision`."""
    rounds = precision == "bfloat16"
    with _PATH(path), jax.default_matmul_precision(_BFLOAT16) if rounds else in_float32():
        yield


@contextlib.contextmanager
def in_float32() -> Iterator[None]:
    """For matrix products, whatever `precision` says. Left alone, GPUs and TPUs round operands."""
    on_cpu = jax.default_backend() == "cpu"
    with contextlib.nullcontext() if on_cpu else jax.default_matmul_precision("float32"):
        yield


def convolving(form: str) -> contextlib.AbstractContextManager[None]:
    """How the accelerator path convolves: "native" is XLA's own way, and "product" a matmul."""
    return _CONVOLUTION(form)


def convolves_natively() -> bool:
    return not for_cpu() and _CONVOLUTION.value == "native"


@contextlib.contextmanager
def on_devices(most: int) -> Iterator[None]:
    """The argument is the config's `runtime.devices`."""
    token = _MOST_DEVICES.set(most)
    try:
        yield
    finally:
        _MOST_DEVICES.reset(token)


def devices() -> list[jax.Device]:
    return jax.local_devices()[: _MOST_DEVICES.get() or None]


def float32_kind() -> tuple[str, ...]:
    """For the key of a cache. Devices differ: a TPU makes float32 products of bfloat16 ones."""
    platform = jax.default_backend()
    return () if platform == "cpu" else (f"{platform}-float32",)


def for_cpu() -> bool:
    """Whether to use the formulations that are tuned for XLA's CPU compiler."""
    return jax.default_backend() == "cpu" if _PATH.value == "auto" else _PATH.value == "cpu"


def operand(x: jax.Array) -> jax.Array:
    """`x` as a native convolution should read it. Accelerators round for matrix products."""
    return x.astype("bfloat16") if jax.default_matmul_precision.value == _BFLOAT16 else x
