"""Giving a field's value its type, whether it was typed as a flag or passed from Python."""

import ast
import dataclasses
import itertools
import math
import numbers
import os
from collections.abc import Iterable, Set

import numpy as np

from sbias.configuration.limits import MOST_VALUES
from sbias.errors import UserError, require
from sbias.user_code import lent, plugins

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def convert(field: str, value: object, example: object) -> object:
    """`value` in the type of `example`. A user's own method, module or function becomes a spec."""
    if field == "data.channels":  # text, since it may be a word
        return ",".join(str(_plain(item)) for item in _items(field, _plain(value)))
    if field in ("model.path", "model.baseline") and not isinstance(value, str | os.PathLike):
        return lent.spec_of(value)
    if not isinstance(example, tuple):
        return _single(field, value, type(example))
    items = itertools.islice(_items(field, _plain(value)), MOST_VALUES + 1)  # enough to refuse
    return tuple(_single(field, item, type(example[0]) if example else str) for item in items)


def fits(value: object, example: object) -> bool:
    """Whether `value` has the type of `example` already. A whole number is a number too."""
    if isinstance(example, tuple):
        return isinstance(value, tuple) and all(fits(v, e) for v in value for e in example[:1])
    kind = int | float if isinstance(example, float) else type(example)
    return isinstance(value, kind) and isinstance(value, bool) == isinstance(example, bool)


def _plain(value: object) -> object:
    """A NumPy or JAX scalar as Python's. By way of its digits, so that 0.1 in float32 stays 0.1."""
    if getattr(value, "shape", None) != ():
        return value
    scalar = np.asarray(value)
    return float(str(scalar)) if scalar.dtype.kind == "f" else scalar.item()


def _items(field: str, value: object) -> Iterable[object]:
    """Of any collection; of text such as (1, 2), [1, 2], 1,2 and range(2); or a lone item."""
    if isinstance(value, Set):
        return sorted(value, key=str)  # a set's own order differs between processes
    if not isinstance(value, str):
        return value if isinstance(value, Iterable) else [value]
    text = value.strip()
    if text.startswith("range("):
        try:
            return range(*ast.literal_eval(text.removeprefix("range").replace(")", ",)")))
        except (ValueError, TypeError, SyntaxError):
            raise UserError(f"{field} cannot be {text!r}; write, say, range(10).") from None
    items = (item.strip().strip("'\"") for item in text.strip("()[]").split(","))
    return filter(None, items)


def _single(field: str, given: object, kind: type) -> object:
    value = _plain(given)
    if kind is str and (callable(value) or dataclasses.is_dataclass(value)):
        return plugins.spec_of(value)
    try:
        text = _as_flag(value, kind)
        typed = _TRUTH[text.strip().lower()] if kind is bool else kind(text)
    except (KeyError, ValueError, TypeError):
        expected = _KINDS.get(kind, kind.__name__)
        raise UserError(f"{field} takes {expected}, not {given!r:.80}.") from None
    require(kind is not float or math.isfinite(typed), f"{field} must be finite, not {given!r}.")
    return typed


def _as_flag(value: object, kind: type) -> str:
    if isinstance(value, float) and value.is_integer() and kind is int:
        return str(int(value))
    if isinstance(value, numbers.Real) and (kind is bool or not isinstance(value, bool)):
        return str(value)
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    raise TypeError(value)
