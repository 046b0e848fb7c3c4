"""Controlled studies of shortcut learning. docs/api.md describes the public names."""

import importlib
from typing import TYPE_CHECKING, Any

from sbias.version import __version__ as __version__

# Each is imported when it is first used, since JAX alone takes seconds.
_PUBLIC = {
    "run": "sbias.api",
    "audit": "sbias.api",
    "discover": "sbias.api",
    "mitigate": "sbias.api",
    "compare": "sbias.api",
    "load_model": "sbias.trained",
    "write_dataset": "sbias.trained",
    "Results": "sbias.reporting.results",
    "UserError": "sbias.errors",
    "from_arrays": "sbias.data.own.arrays",
    "from_frame": "sbias.data.own.arrays",
    "Method": "sbias.methods.needs",
    "Need": "sbias.methods.needs",
    "Tunable": "sbias.methods.tunable",
    "cross_entropy": "sbias.methods.tunable",
    "Study": "sbias.core.study",
    "GridStudy": "sbias.core.study",
    "Findings": "sbias.core.findings",
    "Claim": "sbias.reporting.results",
    "find": "sbias.reporting.results",
    "difference": "sbias.reporting.results",
    "verdicts": "sbias.reporting",
}
__all__ = list(_PUBLIC)

if TYPE_CHECKING:  # for editors, which do not run __getattr__
    from sbias.api import audit, compare, discover, mitigate, run  # noqa: F401
    from sbias.trained import load_model, write_dataset  # noqa: F401


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'sbias' has no attribute {name!r}")
    home = importlib.import_module(_PUBLIC[name])
    return getattr(home, name, None) or importlib.import_module(f"{home.__name__}.{name}")


def __dir__() -> list[str]:
    return [*_PUBLIC, "__version__"]
