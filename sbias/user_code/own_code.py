"""The source of a user's classes, with the imports, helpers and constants that they use.

Only those definitions are taken, so a script or notebook that trains is not run again on loading.
"""

import ast
import base64
import copy
import dataclasses
import inspect
import linecache
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from sbias.user_code import own_modules, walker
from sbias.user_code.own_modules import is_own

_HEADING = '''"""The user's own code in this model. Loading the model runs this file."""

from __future__ import annotations
'''
_PICKLED = """# {name} had no source, so this is its compiled code, with the values that it uses.
import base64, pickle, sys
if sys.version_info[:2] != ({major}, {minor}):
    raise ImportError("{name} was saved for Python {major}.{minor}")
{name} = pickle.loads(base64.b64decode({data!r}))"""
_LARGEST_CONSTANT = 10_000  # numbers; more is likely to be data

Scope = dict[str, Any]


@dataclasses.dataclass
class OwnCode:
    """Collects a saved model's code. Names in `left_out` matter only if predicting needs them."""

    statements: list[str] = dataclasses.field(default_factory=list)
    left_out: list[str] = dataclasses.field(default_factory=list)
    _bound: Scope = dataclasses.field(default_factory=dict)

    def text(self) -> str:
        imports = sorted(s for s in self.statements if s.startswith(("import ", "from ")))
        others = (f"\n\n{s}\n" for s in self.statements if s not in imports)
        return "".join([_HEADING, "\n", *(f"{line}\n" for line in imports), *others])

    def name_of(self, value: Any) -> str:
        """The name under which the text defines `value`."""
        name = next((name for name, bound in self._bound.items() if bound is value), "")
        if not name:
            name = getattr(value, "__name__", "")
            if not name.isidentifier() or name in self._bound:
                name = f"value_{len(self._bound)}"
            self._bind(name, value, {})
        if name in self.left_out:
            raise LookupError(f"it holds {value!r}")
        return name

    def _bind(self, name: str, value: Any, scope: Scope) -> None:
        if name in self._bound:
            return
        self._bound[name] = value
        statement = _import(name, value) or self._definition(name, value)
        statement = statement or self._constant(name, value) or self._assignment(name, value, scope)
        statement = statement or _pickled(name, value)
        if statement:
            self.statements.append(statement)
        else:
            self.left_out.append(name)

    def _definition(self, name: str, value: Any) -> str:
        if not (isinstance(value, type) or inspect.isfunction(inspect.unwrap(value))):
            return ""
        functions = _functions(value)
        node = _node(value, functions) if is_own(value.__module__) else None
        if node is None:
            return ""
        scope = dict(getattr(sys.modules.get(value.__module__), "__dict__", {}))
        for function in functions:
            scope |= {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
        if isinstance(node, ast.Lambda):
            return self._with_dependencies(f"{name} = {ast.unparse(node)}", scope)
        if name == node.name:
            hoisted = _Hoisted(scope).visit(copy.deepcopy(node))
            return self._with_dependencies(ast.unparse(hoisted), scope)
        self._bind(node.name, value, scope)
        return f"{name} = {node.name}"

    def _constant(self, name: str, value: Any) -> str:
        if hasattr(value, "__array__") and hasattr(value, "dtype") and not callable(value):
            array = np.asarray(value)
            if array.size > _LARGEST_CONSTANT or not _is_literal(array.tolist()):
                return ""
            return f"{name} = {self.name_of(np)}.array({array.tolist()}, {array.dtype.name!r})"
        return f"{name} = {value!r}" if _is_literal(value) else ""

    def _assignment(self, name: str, value: Any, scope: Scope) -> str:
        """For what calls made, such as an initialiser or a `functools.partial`; never for data."""
        if not (callable(value) or isinstance(value, dict)):
            return ""
        for tree in _trees(scope.get("__file__")):
            for node in reversed(tree.body):
                if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
                    return self._with_dependencies(ast.unparse(node), scope)
        return ""

    def _with_dependencies(self, statement: str, scope: Scope) -> str:
        """Binds the variables that the statement uses, so that the text defines them first."""
        for use in walker.uses(compile(statement, "<own code>", "exec")):
            if isinstance(use, walker.Variable) and use.name in scope and use.name[:2] != "__":
                self._bind(use.name, scope[use.name], scope)
        return statement


@dataclasses.dataclass
class _Hoisted(ast.NodeTransformer):
    """Moves what a function imports from the user's modules into `scope`, to be saved with it.

    Left in place, the import would run whatever has that name where the model is loaded.
    """

    scope: Scope

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.Import | ast.ImportFrom):
            return self.generic_visit(node)
        code = compile(ast.unparse(node), "<own code>", "exec")
        if not own_modules.find(walker.imported_modules(code, self.scope.get("__package__"))):
            return node
        exec(code, self.scope)
        return ast.Pass()


def _import(name: str, value: Any) -> str:
    if inspect.ismodule(value):
        return "" if is_own(value.__name__) else _as(f"import {value.__name__}", name)
    home, own_name = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if not isinstance(home, str) or is_own(home):
        return ""
    # Libraries move their private modules, so a public one that has the name comes first.
    package = home.partition(".")[0]
    public = (m for m in list(sys.modules) if m.partition(".")[0] == package and "._" not in m)
    for module in [*([] if "._" in home else [home]), *sorted(public, key=len), home]:
        if getattr(sys.modules.get(module), "__dict__", {}).get(own_name) is value:
            return _as(f"from {module} import {own_name}", name)
    return ""


def _pickled(name: str, value: Any) -> str:
    """The last resort for a class or function without source, as after `exec` or at a prompt."""
    is_code = inspect.isclass(value) or inspect.isfunction(value)
    # What belongs to a file would be pickled as a mere reference to that file.
    if not is_code or value.__module__ not in ("__main__", "builtins", None):
        return ""
    try:
        data = base64.b64encode(cloudpickle.dumps(value))
    except (TypeError, pickle.PicklingError):
        return ""
    # Otherwise loading in this process would overwrite the methods of the user's live class.
    cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
    return _PICKLED.format(
        name=name, major=sys.version_info[0], minor=sys.version_info[1], data=data
    )


def _as(statement: str, name: str) -> str:
    return statement if statement.endswith(f" {name}") else f"{statement} as {name}"


def _is_literal(value: Any) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


def _functions(value: Any) -> list[types.FunctionType]:
    """A function, or the methods that the user wrote into a class, without their wrappers."""
    members = vars(value).values() if isinstance(value, type) else [value]
    inner = (inspect.unwrap(getattr(member, "fget", member)) for member in members)
    return [
        function
        for function in filter(inspect.isfunction, inner)
        if function.__code__.co_qualname.startswith(value.__qualname__)
    ]


def _node(
    value: Any, functions: list[types.FunctionType]
) -> ast.ClassDef | ast.FunctionDef | ast.Lambda | None:
    """Its definition. `inspect.getsource` would not find a class of a notebook."""
    code = functions[0].__code__ if functions else None
    file = code.co_filename if code else getattr(sys.modules.get(value.__module__), "__file__", "")
    for tree in _trees(file):
        for node in reversed(list(ast.walk(tree))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.Lambda):
                first = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
                holds = not code or first <= code.co_firstlineno <= (node.end_lineno or first)
                if holds and getattr(node, "name", "<lambda>") == value.__name__:
                    return node
    return None


def _trees(file: str | None) -> Iterator[ast.Module]:
    """The file's syntax tree; without a file, those of a notebook's cells, the latest first."""
    cells = [name for name, entry in linecache.cache.items() if entry[1:2] == (None,)]
    for name in [file] if file else reversed(cells):
        source = "".join(linecache.getlines(name))
        if not source and sys.argv[:1] == ["-c"]:  # which `linecache` holds from Python 3.13 on
            source = sys.orig_argv[-len(sys.argv)]
        yield own_modules.parsed(source)
