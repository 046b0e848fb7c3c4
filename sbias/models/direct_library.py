"""Compiling direct.cc for this CPU, once, and handing its functions to XLA."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jaxlib

from sbias.cache import cache_folder
from sbias.errors import first_line

_SOURCE = Path(__file__).with_name("direct.cc")
_FLAGS = ("-std=c++17", "-O2", "-ffp-contract=fast", "-fno-strict-aliasing", "-shared", "-fPIC")


@functools.cache
def available() -> bool:
    flags = _vector_flags()
    if not flags:
        return False
    try:
        register(load(flags))
    except OSError as error:
        print(
            "Convolutions will be slower, because their C++ kernel did not build "
            f"({first_line(error)}). Install g++, or name a compiler in $CXX.",
            file=sys.stderr,
        )
        return False
    return True


def register(library: ctypes.CDLL, prefix: str = "sbias") -> None:
    for part in ("outputs", "inputs", "kernel"):
        function = jax.ffi.pycapsule(getattr(library, f"sbias_{part}"))
        jax.ffi.register_ffi_target(f"{prefix}_{part}", function, platform="cpu")


def load(flags: tuple[str, ...]) -> ctypes.CDLL:
    """The library that these flags give, from the cache if a sound one is there."""
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *_FLAGS, *flags]
    # Hosts that share a home folder may differ in any of these.
    recipe = repr((command, platform.libc_ver(), jaxlib.__version__, _SOURCE.read_bytes()))
    cached = cache_folder("kernels") / f"{hashlib.sha256(recipe.encode()).hexdigest()[:20]}.so"
    with contextlib.suppress(OSError):
        return ctypes.CDLL(str(cached))
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        scratch, keep = tempfile.TemporaryDirectory(dir=cached.parent), True
    except OSError:  # a read-only home costs a build at every start
        scratch, keep = tempfile.TemporaryDirectory(), False
    with scratch as folder:
        built = Path(folder, cached.name)
        files = ["-I", jax.ffi.include_dir(), str(_SOURCE), "-o", str(built)]
        compiler = subprocess.run([*command, *files], capture_output=True, errors="replace")
        if compiler.returncode:
            raise OSError(compiler.stderr or f"{command[0]} failed")
        library = ctypes.CDLL(str(built))
        if keep:
            with built.open("rb") as file:
                os.fsync(file.fileno())
            built.replace(cached)
    return library


def _vector_flags() -> tuple[str, ...]:
    """Empty unless this is Linux on a CPU with AVX2, which the kernels are written for."""
    try:
        features = set(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        return ()
    if {"avx512f", "fma"} <= features:
        return ("-mavx512f", "-mfma", "-DLANES=16")
    return ("-mavx2", "-mfma", "-DLANES=8") if {"avx2", "fma"} <= features else ()
