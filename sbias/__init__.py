"""Controlled studies of shortcut learning. docs/api.md describes the public names."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from sbias._forwarding import Forwarder

__version__ = "0.1.0"

# Each is imported when it is first used, since JAX alone takes seconds.
_PUBLIC = {
    "run": "sbias.api",
    "audit": "sbias.api",
    "discover": "sbias.api",
    "compare": "sbias.api",
    "load_model": "sbias.runs.trained",
    "Results": "sbias.reporting.results",
    "UserError": "sbias.errors",
    "from_arrays": "sbias.data.own.arrays",
    "from_frame": "sbias.data.own.arrays",
    "Method": "sbias.methods.needs",
    "Need": "sbias.methods.needs",
    "Tunable": "sbias.methods.tunable",
    "cross_entropy": "sbias.methods.tunable",
    "Study": "sbias.protocol.study",
    "GridStudy": "sbias.protocol.study",
    "Findings": "sbias.protocol.findings",
    "Claim": "sbias.reporting.results",
    "find": "sbias.reporting.results",
    "difference": "sbias.reporting.results",
    "verdicts": "sbias.reporting",
}
__all__ = list(_PUBLIC)

if TYPE_CHECKING:  # for editors, which do not run __getattr__
    from sbias.api import audit, compare, discover, run  # noqa: F401
    from sbias.runs.trained import load_model  # noqa: F401


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'sbias' has no attribute {name!r}")
    home = importlib.import_module(_PUBLIC[name])
    return getattr(home, name, None) or importlib.import_module(f"{home.__name__}.{name}")


def __dir__() -> list[str]:
    return [*_PUBLIC, "__version__"]


sys.meta_path.insert(0, Forwarder())
