"""A user's own code, and the text that stands for it in a config.

That spec is `path/to/file.py:Name`, or `Name@DIGEST` for an object that a program handed over.
"""

import hashlib
import importlib
import inspect
import linecache
import re
import sys
import threading
import traceback
import types
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, NamedTuple

from sbias.errors import UserError, require
from sbias.user_code import own_modules, walker
from sbias.user_code.code_digest import Digests, own_parts
from sbias.user_code.own_modules import File, Imports


class Loaded(NamedTuple):
    code: bytes
    imports: Imports
    module: types.ModuleType


_LIVE = re.compile(r"(\w+)@([0-9a-f]{16})")
_loading = threading.RLock()  # so that runs in several threads get the same classes
_loaded: dict[Path, Loaded] = {}
_handed_over: dict[str, object] = {}
_compiled_as: dict[object, str] = {}  # the digests of users' classes, functions and files


def is_spec(text: str) -> bool:
    """Whether `text` is meant as a spec, even if it forgets the name."""
    return text.endswith(".py") or ".py:" in text or bool(_LIVE.fullmatch(text))


def is_live(text: str) -> bool:
    """Whether `text` stands for an object that a program handed over."""
    return bool(_LIVE.fullmatch(text))


def name_in(text: str) -> str:
    """The name of the object in a spec; "" if `text` names none."""
    live = _LIVE.fullmatch(text)
    return live[1] if live else text.partition(".py:")[2]


def spec_of(thing: object) -> str:
    """The spec of a live object. The spec changes when the object's code or settings do."""
    _require_current(own_parts(thing))
    return _registered(thing)


def load_file(file: str) -> types.ModuleType:
    """A file runs again only after an edit to it, or to a user's module that it imports."""
    path, _, code = _read(f"{file}:_")
    return load_source(path, code).module


def load_object(spec: str, anew: bool = False) -> Any:
    """The live object, or what the file calls `Name`. `anew` runs even an unchanged file again."""
    if _LIVE.fullmatch(spec):
        return _live_object(spec)
    path, name, code = _read(spec)
    if anew:
        _loaded.pop(path, None)
    module = load_source(path, code).module
    own = [
        key
        for key, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and not key.startswith("_")
    ]
    require(
        hasattr(module, name),
        f"{path} has no {name!r}. It defines: {', '.join(own) or 'no class or function'}.",
    )
    return getattr(module, name)


def source_digest(spec: str) -> str:
    """A hash of the file or object, by which a run notices that the code has changed."""
    live = _LIVE.fullmatch(spec)
    return live[2] if live else hashlib.sha256(_read(spec)[2]).hexdigest()


def import_digests(values: Iterable[object]) -> dict[str, str]:
    """By name, a hash of each of the user's modules that the specs among `values` import.

    `source_digest` leaves these out, so that workdirs which did not record them still open.
    """
    files: set[File] = set()
    for value in values:
        items = value if isinstance(value, tuple | list) else [value]
        for spec in (item for item in items if isinstance(item, str) and name_in(item)):
            if _LIVE.fullmatch(spec):
                files.update(_live_imports(own_parts(_live_object(spec))))
            else:
                path, _, code = _read(spec)
                files.update(load_source(path, code).imports)
    found: dict[str, str] = {}
    for file in sorted(files, key=lambda file: (file.name, file.digest)):
        found[file.name] = found.get(file.name, "") + file.digest  # two folders may share a name
    return found


def _live_imports(own: list[object]) -> Imports:
    """The modules that live code holds or imports, of which it may use more than it names."""
    return own_modules.find(_imported_names(own), filter(inspect.ismodule, own))


def _imported_names(own: list[object]) -> set[str]:
    return {
        name
        for function in filter(inspect.isfunction, own)
        if own_modules.is_own(function.__globals__.get("__name__"))
        for name in walker.imported_modules(
            function.__code__, function.__globals__.get("__package__")
        )
    }


def _spec(thing: object) -> str:
    return f"{_name_of(thing)}@{Digests().of(thing)[:16]}"


def _registered(thing: object) -> str:
    own = own_parts(thing)
    imports = _live_imports(own)
    # The digest follows `from package import module` only once that has run, as in training.
    names = _imported_names(own) - set(sys.modules)
    for file in imports:
        if file.name in names and file.name.rpartition(".")[0] in sys.modules:
            importlib.import_module(file.name)
            return _registered(thing)
    _handed_over[spec := _spec(thing)] = thing
    # A class stays the same object when a constant or module that it reads is changed, and JAX
    # would go on with the program that it compiled before.
    now = {code: Digests().of(code) for code in own} | {f.path: f.digest for f in imports}
    if any(_compiled_as.get(code, digest) != digest for code, digest in now.items()):
        import jax

        jax.clear_caches()
    _compiled_as.update(now)
    return spec


def _require_current(own: list[object]) -> None:
    """Refuses code that was edited since its import: a reload misses the notebook's objects."""
    imports = own_modules.find((), own) | _live_imports(own)
    edited = own_modules.edited(imports)
    functions = list(filter(inspect.isfunction, own))
    for file in imports:
        # Another loader may rewrite the code, as pytest's and type checkers' do.
        if type(getattr(file.module, "__loader__", None)) is SourceFileLoader:
            held = [f.__code__ for f in functions if Path(f.__code__.co_filename) == file.path]
            if held and not _defines(file, held):
                edited.add(file)
    if edited:
        stale = [file for file, files in imports.items() if file.module and files & edited]
        names = [file.name for file in sorted(stale, key=lambda file: len(imports[file]))]
        reloads = "; ".join(f"reload(import_module({name!r}))" for name in names)
        raise UserError(
            f"Your code has changed since Python imported {', '.join(names)}, so this run would "
            "use the old code. Restart Python, or run\n"
            f"  from importlib import import_module, reload; {reloads}\n"
            "and then import and define again whatever uses that code."
        )


def _defines(file: File, codes: list[types.CodeType]) -> bool:
    digests = Digests()
    written = set(map(digests.of, walker.nested(own_modules.compiled(file.content))))
    return written.issuperset(map(digests.of, codes))


def _name_of(thing: object) -> str:
    names = (getattr(thing, "name", None), getattr(thing, "__name__", None), type(thing).__name__)
    return re.sub(r"\W", "_", next(name for name in names if name and isinstance(name, str)))


def _live_object(spec: str) -> object:
    """After a restart, the notebook may have defined it again without handing it over."""
    name = name_in(spec)
    defined = list(vars(sys.modules["__main__"]).values())
    for thing in [_handed_over.get(spec), *defined]:
        # Earlier releases took the digest without the imports that `_registered` makes.
        if _name_of(thing) == name and spec in (_spec(thing), _registered(thing)):
            return thing
    raise UserError(
        f"This run uses {name}, an object from a notebook or script, which is not defined here as "
        "it was then. Define it, and the constants and functions that it uses, as they were; then "
        "repeat the call that made the run."
    )


def _read(spec: str) -> tuple[Path, str, bytes]:
    file, _, name = spec.rpartition(":")  # a Windows drive has a colon too
    require(
        file.endswith(".py") and name.isidentifier(),
        f"{spec!r} names no object in a Python file. Write it as path/to/file.py:Name.",
    )
    path = Path(file).expanduser().resolve()
    try:
        return path, name, path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Correct {spec!r}.") from None


def load_source(path: Path, code: bytes) -> Loaded:
    """Runs `code` as the content of that file, unless it has run and nothing has changed."""
    with _loading:
        try:
            _loaded[path] = _up_to_date(path, code, _loaded.pop(path, None))
        except Exception as error:  # the user's own code
            frames = traceback.extract_tb(error.__traceback__)
            lines = [frame.lineno for frame in frames if frame.filename == str(path)]
            where = f" in line {lines[-1]}" if lines else ""
            raise UserError(f"{path} failed{where}: {type(error).__name__}: {error}") from error
        return _loaded[path]


def _up_to_date(path: Path, code: bytes, known: Loaded | None) -> Loaded:
    known = known if known and known.code == code else None
    imports = _imports(path, code, known.module if known else None)
    reloaded = own_modules.refresh(imports)
    if known and known.imports == imports and not reloaded:
        return known
    module = _run(path, code)
    # Only now are the modules known that it finds by changing `sys.path`.
    imports = _imports(path, code, module)
    if own_modules.refresh(imports):
        module = _run(path, code)
    return Loaded(code, imports, module)


def _imports(path: Path, code: bytes, module: types.ModuleType | None) -> Imports:
    held = list(vars(module).values()) if module else []
    return own_modules.find(own_modules.names_in(code), held, path.parent)


def _run(path: Path, code: bytes) -> types.ModuleType:
    # Registered, because dataclasses look their module up; under a name that shadows no package.
    name = f"sbias_plugin_{hashlib.sha256(bytes(path) + code).hexdigest()[:12]}"
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path)
    linecache.cache.pop(str(path), None)  # saving a model reads the source from there
    exec(compile(code, path, "exec"), vars(module))
    return module
