"""The user's own modules: which ones some code imports, and whether they were edited since."""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.util
import inspect
import linecache
import site
import sys
import sysconfig
import types
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import NamedTuple

import psutil

from sbias.errors import UserError
from sbias.user_code import walker

_LIBRARIES = (
    str(Path(__file__).parent.parent),
    sysconfig.get_path("stdlib"),
    *site.getsitepackages(),
    site.getusersitepackages(),
)


class File(NamedTuple):
    name: str  # of its module
    path: Path
    content: bytes

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()[:16]

    @property
    def module(self) -> types.ModuleType | None:
        module = sys.modules.get(self.name)
        return module if _file_of(module) == self.path else None


# Each module's file, with all the files that it imports, however indirectly, and itself.
Imports = dict[File, frozenset[File]]
# The files that a module was last known to agree with. A reload gives a module another spec.
_agreed: dict[Path, tuple[frozenset[File], ModuleSpec | None]] = {}
# The same for `edited`: the files as it first saw them after the module's import or reload.
_first_seen: dict[Path, tuple[frozenset[File], ModuleSpec | None]] = {}


def is_own(name: str | None) -> bool:
    """Whether the imported module of this name is the user's, and not a library."""
    if name == "__main__" or name not in sys.modules:
        return True
    package = name.partition(".")[0]
    file = _file_of(sys.modules[name]) or _file_of(sys.modules.get(package))
    return not _is_installed(file) if file else package not in sys.stdlib_module_names


@functools.lru_cache(maxsize=256)
def names_in(source: bytes, package: str = "") -> tuple[str, ...]:
    """The modules that the source may import."""
    return tuple(walker.imported_modules(compiled(source), package))


@functools.lru_cache(maxsize=256)
def compiled(source: bytes) -> types.CodeType:
    """Empty for a compiled extension, and for a mistake, which importing it will report."""
    with contextlib.suppress(SyntaxError, ValueError):
        return compile(source, "<own code>", "exec", dont_inherit=True)
    return compiled(b"")


def find(names: Iterable[str], held: Iterable[object] = (), beside: Path | None = None) -> Imports:
    """The user's modules with these names or these objects, and those that they import.

    `beside` is searched last, since a script often adds its own folder to `sys.path` as it runs.
    """
    importlib.invalidate_caches()
    located = functools.cache(_located)
    pending = [file for name in names for file in located(name, beside)]
    for thing in held:
        home = sys.modules.get(str(getattr(thing, "__module__", None)))
        module = thing if inspect.ismodule(thing) else home
        name, path = getattr(module, "__name__", "__main__"), _file_of(module)
        if path and name != "__main__" and getattr(module, "__spec__", None):
            pending += _files(name, path)
    direct: dict[File, list[File]] = {}
    while pending:
        if (file := pending.pop()) not in direct:
            package = file.name if file.path.stem == "__init__" else file.name.rpartition(".")[0]
            inner = names_in(file.content, package)
            direct[file] = [each for name in inner for each in located(name, file.path.parent)]
            pending += direct[file]
            pending += located(package, beside)
    return {file: _reachable(file, direct) for file in sorted(direct)}


def refresh(imports: Imports) -> bool:
    """Makes Python run these modules as their files are now. True if that took a reload."""
    unchecked = {f: files for f, files in imports.items() if not _agrees(f, files)}
    outdated = {file for file in unchecked if _discard_outdated_bytecode(file)}
    stale = [
        file
        for file, files in unchecked.items()
        if file.module and (file.path in _agreed or files & outdated or any(map(_is_recent, files)))
    ]
    _Reloader(stale).run()
    for file, files in imports.items():
        _agreed[file.path] = files, getattr(file.module, "__spec__", None)
    for file in unchecked:
        linecache.cache.pop(str(file.path), None)  # saving a model reads the source from there
    return bool(stale)


def edited(imports: Imports) -> set[File]:
    """The files whose imported modules predate an edit, to them or to a file that they import."""
    found = set()
    for file, files in imports.items():
        spec = getattr(file.module, "__spec__", None)
        known, as_of = _first_seen.get(file.path, (files, None))
        if _discard_outdated_bytecode(file) and spec:
            _first_seen[file.path] = frozenset([file._replace(content=b"")]), spec
            found.add(file)
        elif spec and spec is as_of and _differ(known, files):
            found.add(file)
        else:
            _first_seen[file.path] = files, spec
    return found


def _is_installed(path: Path) -> bool:
    in_packages = {"site-packages", "dist-packages"} & set(path.parts)
    return bool(in_packages) or any(map(path.is_relative_to, _LIBRARIES))


def _file_of(module: object) -> Path | None:
    file = getattr(module, "__file__", None)
    return Path(file).absolute() if isinstance(file, str) else None


def _files(name: str, path: Path) -> list[File]:
    is_wanted = path.is_file() and not _is_installed(path)
    return [File(name, path, path.read_bytes())] if is_wanted else []


def _located(name: str, beside: Path | None) -> list[File]:
    """The user's files that importing `name` runs: those of its packages, and its own."""
    found: list[File] = []
    parts, folders = name.split("."), [str(beside)] if beside else []
    for depth, part in enumerate(parts if all(parts) else (), 1):
        so_far = ".".join(parts[:depth])
        if so_far in sys.modules:
            spec = None if so_far == "__main__" else getattr(sys.modules[so_far], "__spec__", None)
        else:  # given a dotted name, `find_spec` would import the package
            spec = importlib.util.find_spec(part) if depth == 1 else None
            spec = spec or PathFinder.find_spec(part, folders)
        if spec is None:
            break
        if spec.has_location and spec.origin:
            found += _files(so_far, Path(spec.origin).absolute())
        folders = list(spec.submodule_search_locations or ())
    return found


@functools.lru_cache(maxsize=256)
def parsed(source: str | bytes) -> ast.Module:
    with contextlib.suppress(SyntaxError, ValueError):  # a mistake, or a cell of shell commands
        return ast.parse(source)
    return ast.Module([], [])


def _differ(old: frozenset[File], new: frozenset[File]) -> bool:
    """Whether a file that both have differs in more than comments and layout."""
    before = {file.path: file.content for file in old - new}
    pairs = ((before[file.path], file.content) for file in new if file.path in before)
    return any(ast.dump(parsed(a)) != ast.dump(parsed(b)) for a, b in pairs)


def _reachable(start: File, direct: dict[File, list[File]]) -> frozenset[File]:
    found, pending = set(), [start]
    while pending:
        if (file := pending.pop()) not in found:
            found.add(file)
            pending += direct[file]
    return frozenset(found)


def _agrees(file: File, files: frozenset[File]) -> bool:
    known, spec = _agreed.get(file.path, (None, None))
    return known == files and (spec is None or spec is getattr(file.module, "__spec__", None))


def _is_recent(file: File) -> bool:
    """Whether it may have changed since it was imported. A reload resets a module's state."""
    status = file.path.stat()
    return max(status.st_mtime, status.st_ctime) >= psutil.Process().create_time()


def _discard_outdated_bytecode(file: File) -> bool:
    """Python trusts a .pyc if the source has the same size and, to the second, the same time."""
    cached = Path(importlib.util.cache_from_source(str(file.path)))
    if file.path.suffix != ".py" or not cached.is_file():
        return False
    try:
        would_run = SourceFileLoader(file.name, str(file.path)).get_code(file.name)
        if would_run == compiled(file.content):
            return False
    except (SyntaxError, ValueError, EOFError):  # importing it will say so
        return False
    try:
        cached.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(
            f"Python would run {cached}, which is older than {file.path}, and sbias cannot "
            f"delete it ({error.strerror}). Delete that file."
        ) from None
    return True


class _Reloader:
    """Imports modules again into the same objects, so that a notebook's names for them hold.

    Unlike a loop over `importlib.reload`, it leaves the order to Python, and keeps no old names.
    """

    def __init__(self, files: list[File]) -> None:
        self._files = {file.name: file for file in files}
        self._modules = {name: sys.modules[name] for name in self._files}

    def run(self) -> None:
        for name, file in self._files.items():
            del sys.modules[name]
            _agreed[file.path] = frozenset(), None  # in case this fails halfway
        sys.meta_path.insert(0, self)
        try:
            for name in self._files:
                importlib.import_module(name)
        finally:
            sys.meta_path.remove(self)
            for name, module in self._modules.items():
                sys.modules.setdefault(name, module)

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._files:
            return None
        spec = importlib.util.spec_from_file_location(name, self._files[name].path)
        assert spec and spec.loader
        spec.loader.create_module = self._emptied  # type: ignore[method-assign]
        return spec

    def _emptied(self, spec: ModuleSpec) -> types.ModuleType:
        module = self._modules[spec.name]
        vars(module).clear()
        # `import a.b` sets no attribute of `a` if a.b is imported already.
        for name, inner in list(sys.modules.items()):
            package, _, last = name.rpartition(".")
            if package == spec.name:
                setattr(module, last, inner)
        return module
