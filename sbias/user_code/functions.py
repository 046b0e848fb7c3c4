"""A user's pure JAX function: loading it, and trying it before anything trains."""

import dataclasses
import traceback
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np

from sbias.errors import UserError, first_line, require
from sbias.user_code import plugins

_TRACED = (
    "JAX traces it, so its arguments have no values yet. Write jnp for np, jnp.where for if, "
    "x.at[i].set(v) for x[i] = v, and jnp.array(values)[i] for values[i]."
)


@dataclasses.dataclass(frozen=True)
class OwnFunction:
    name: str
    call: Callable[..., Any]
    digest: str  # of its code, for a run's fingerprint
    role: str  # what messages call it, as in "The bias mine.py:frame"
    contract: str  # a sentence on what it must take and return

    @classmethod
    def load(cls, spec: str, kind: str, contract: str) -> Self:
        found, name = plugins.load_object(spec), plugins.name_in(spec).strip("_")
        role = f"The {kind} {name if plugins.is_live(spec) else spec}"
        require(callable(found), f"{role} is a {type(found).__name__}. {contract}")
        return cls(name, found, plugins.source_digest(spec), role, contract)

    def require(self, condition: object, problem: str) -> None:
        require(condition, f"{self.role} {problem}.\n{self.contract}")

    def compiled(self, shape: tuple[int, ...]) -> Callable[..., np.ndarray]:
        """The function over a batch of each argument. It refuses all but finite arrays of `shape`.

        It also refuses random numbers that do not come from the key. Those are fixed in tracing,
        so each compiled program would get others.
        """

        def one(*arguments: Any) -> Any:
            result = self.call(*arguments)
            is_array = isinstance(result, jax.Array | np.ndarray)
            self.require(is_array, f"returns a {type(result).__name__}, and not an array")
            self.require(result.shape == shape, f"returns the shape {result.shape}, not {shape}")
            return result

        traced_twice = [jax.jit(jax.vmap(one)) for _ in range(2)]

        def checked(*batches: Any) -> np.ndarray:
            try:
                first, second = (np.asarray(each(*batches), np.float32) for each in traced_twice)
            except UserError:
                raise
            except Exception as error:  # the user's own code
                raise UserError(self._failure(error)) from error
            self.require(np.isfinite(first).all(), "returns NaN or infinity")
            self.require(
                np.allclose(first, second, atol=1e-5),
                "gives two results for the same arguments. Draw random numbers from its key, with "
                "jax.random",
            )
            return first

        return checked

    def _failure(self, error: Exception) -> str:
        file = getattr(getattr(self.call, "__code__", None), "co_filename", None)
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        where = f" in line {lines[-1]}" if lines else ""
        cause = f"{type(error).__name__}: {first_line(error)}"
        return f"{self.role} failed{where}: {cause}\n{self.contract}\n{_TRACED}"
