"""The one walker of users' code: which global variables it reads, and which modules it imports.

Digests, saved models and the check for edited modules all follow these uses. The walker reads
bytecode, so it runs nothing, needs no source, and sees the imports inside functions too.
"""

import contextlib
import dis
import importlib.util
from collections.abc import Iterator
from types import CodeType
from typing import NamedTuple

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
_IMPORTERS = {"import_module", "__import__"}


class Variable(NamedTuple):
    name: str
    is_appended_to: bool


class Import(NamedTuple):
    name: str | None  # as the statement has it; None for a string that `import_module` may get
    candidates: list[str]  # in `from a import b`, a.b may be a module too


def uses(code: CodeType) -> Iterator[Variable | Import]:
    for block in nested(code):
        steps = [step for step in dis.get_instructions(block) if step.opname != "EXTENDED_ARG"]
        imports_by_string = _IMPORTERS.intersection(block.co_names)
        for index, step in enumerate(steps):
            if step.opname in _LOADS:
                after = steps[index + 1]
                yield Variable(
                    step.argval, after.opcode in dis.hasname and after.argval == "append"
                )
            elif step.opname == "IMPORT_NAME":
                level, members = steps[index - 2].argval, steps[index - 1].argval or ()
                start = "." * level + (f"{step.argval}." if step.argval else "")
                yield Import(step.argval, [start + member for member in members] or [step.argval])
            elif imports_by_string and step.opname == "LOAD_CONST" and isinstance(step.argval, str):
                yield Import(None, [step.argval])


def imported_modules(code: CodeType, package: str | None = None) -> Iterator[str]:
    """The absolute names of all that the code may import."""
    for use in uses(code):
        for name in use.candidates if isinstance(use, Import) else ():
            with contextlib.suppress(ImportError):  # a relative name that leads nowhere
                yield importlib.util.resolve_name(name, package)


def names(code: CodeType) -> list[str]:
    """Every global and attribute name in the code, in the order of first use."""
    steps = (step for block in nested(code) for step in dis.get_instructions(block))
    return list(dict.fromkeys(step.argval for step in steps if step.opcode in dis.hasname))


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of the functions and classes inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)
