"""A digest of a live object's code and settings, for objects that no file defines.

It follows the user's classes and functions into the helpers and constants that they use. Installed
code counts by its name alone. Addresses, file names and line numbers do not count, so the same
notebook gives the same digest after a restart, under the same version of Python.

Workdirs store these digests, so the parts that are hashed, and their order, must not change.
"""

import contextlib
import dataclasses
import functools
import hashlib
import importlib
import sys
import types
from collections.abc import Iterator, Mapping, Set

from sbias.user_code import moved, walker
from sbias.user_code.own_modules import is_own

_PLAIN = (type(None), type(...), bool, int, float, complex, str)


class Digests:
    """`own` collects the user's classes, functions and modules that `of` has come across."""

    def __init__(self) -> None:
        self.own: list[object] = []
        # With the object, so that its id is not given to another.
        self._known: dict[int, tuple[object, str]] = {}

    def of(self, thing: object) -> str:
        if type(thing) in _PLAIN:
            return repr(thing)
        if isinstance(thing, bytes):
            return hashlib.sha256(thing).hexdigest()
        if id(thing) not in self._known:
            self._known[id(thing)] = thing, "itself"  # where it refers to itself
            parts = [self.of(part) for part in self._parts(thing)]
            self._known[id(thing)] = thing, hashlib.sha256(repr(parts).encode()).hexdigest()
        return self._known[id(thing)][1]

    def _parts(self, thing: object) -> list[object]:
        if name := _installed_name(thing):
            return [name]
        is_own_module = isinstance(thing, types.ModuleType) and is_own(thing.__name__)
        if is_own_module or isinstance(thing, type | types.FunctionType):
            self.own.append(thing)
        match thing:
            case type():
                members = {k: v for k, v in vars(thing).items() if _is_written(k, v)}
                return [thing.__name__, thing.__bases__, members]
            case types.FunctionType():
                return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, *_reads(thing)]
            case types.CodeType():
                names = thing.co_names, thing.co_varnames, thing.co_freevars
                return [thing.co_code, thing.co_exceptiontable, thing.co_consts, *names]
            case types.ModuleType():
                return [moved.original_path(thing.__name__)]
            case classmethod() | staticmethod():
                return [thing.__func__]
            case property():
                return [thing.fget]
            case functools.cached_property():
                return [thing.func]
            case list() | tuple():
                return [type(thing), *thing]
            case Set():
                return [type(thing), *sorted(map(self.of, thing))]
            case Mapping():
                return [type(thing), *thing.items()]
        return [type(thing), *_state(thing)]


def own_parts(thing: object) -> list[object]:
    """The user's classes, functions and modules that a live object reaches."""
    digests = Digests()
    digests.of(thing)
    return digests.own


def _state(thing: object) -> list[object]:
    if dataclasses.is_dataclass(thing):
        return [getattr(thing, field.name, None) for field in dataclasses.fields(thing)]
    if callable(thing) and hasattr(thing, "__wrapped__"):  # as by jax.jit, whose caches change
        return [thing.__wrapped__, *filter(callable, getattr(thing, "__dict__", {}).values())]
    try:
        recipe = thing.__reduce_ex__(4)  # what pickle would store, such as an array's bytes
    except (TypeError, RuntimeError):  # a lock or an open file, which holds no setting
        return []
    return [list(part) if isinstance(part, Iterator) else part for part in recipe]


def _is_written(name: str, member: object) -> bool:
    """Whether a class's member was written by its author, and is not Python's bookkeeping."""
    return callable(member) or not name.startswith(("__", "_abc_"))


def _reads(function: types.FunctionType) -> Iterator[object]:
    """The values that a function takes from its closure, its globals and its imports."""
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            yield cell.cell_contents
    if not is_own(function.__globals__.get("__name__")):
        return
    names = walker.names(function.__code__)
    for use in walker.uses(function.__code__):
        if isinstance(use, walker.Variable) and not use.is_appended_to:  # a log is not a setting
            value = function.__globals__.get(use.name)
        elif isinstance(use, walker.Import) and use.name is not None:
            value = _own_import(use.name)
        else:
            continue
        yield value
        yield from _members(value, names)


def _own_import(name: str) -> types.ModuleType | None:
    """Imported now, so that the digest is the same before and after the function has run."""
    with contextlib.suppress(ImportError, ValueError):
        module = importlib.import_module(name)
        return module if is_own(name) else None
    return None


def _members(module: object, names: list[str]) -> Iterator[object]:
    """What a function with these names can reach in a module of the user's."""
    if isinstance(module, types.ModuleType) and is_own(module.__name__):
        for name in names:
            yield (member := vars(module).get(name))
            yield from _members(member, [other for other in names if other != name])


def _installed_name(thing: object) -> str:
    """The name by which anyone can import `thing`; "" if there is none."""
    if not callable(thing):
        return ""
    module, name = (str(getattr(thing, key, "")) for key in ("__module__", "__qualname__"))
    if is_own(module):
        return ""
    found: object = sys.modules[module]
    for part in name.split("."):
        found = getattr(found, part, None)
    return moved.original_path(f"{module}.{name}") if found is thing else ""
