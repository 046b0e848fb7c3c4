"""Compiling direct.cc for this CPU, once, and handing its functions to XLA."""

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

from sbias.errors import first_line
from sbias.host.cache import cache_folder
from sbias.host.files import write_cache

_SOURCE = Path(__file__).with_name("direct.cc")
_FLAGS = ("-std=c++17", "-O2", "-ffp-contract=fast", "-fno-strict-aliasing", "-shared", "-fPIC")


@functools.cache
def available() -> bool:
    if not (flags := _vector_flags()):
        return False
    try:
        register(load(_SOURCE, flags))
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


def load(source: Path, flags: tuple[str, ...]) -> ctypes.CDLL:
    """The library that these flags give, from the cache if a sound one is there."""
    command = [*shlex.split(os.environ.get("CXX") or "c++"), *_FLAGS, *flags]
    # Hosts that share a home folder may differ in any of these.
    recipe = repr((command, platform.libc_ver(), jaxlib.__version__, source.read_bytes()))
    cached = cache_folder("kernels") / hashlib.sha256(recipe.encode()).hexdigest()[:20]
    try:
        checksum, _, binary = cached.read_bytes().partition(b"\n")
    except OSError:
        checksum = binary = b""
    if checksum != _checksum(binary):  # loading a library that is cut short kills the process
        binary = _build(command, source)
        write_cache(cached, _checksum(binary) + b"\n" + binary)
    return _open(binary)


def _checksum(binary: bytes) -> bytes:
    return hashlib.sha256(binary).hexdigest().encode()


def _build(command: list[str], source: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        built = Path(folder, "direct.so")
        files = ["-I", jax.ffi.include_dir(), str(source), "-o", str(built)]
        compiler = subprocess.run([*command, *files], capture_output=True, errors="replace")
        if compiler.returncode:
            raise OSError(compiler.stderr or f"{command[0]} failed")
        return built.read_bytes()


def _open(binary: bytes) -> ctypes.CDLL:
    """From a private copy: the cache may be on a noexec disk, or be replaced by another host."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("sbias")
    else:
        descriptor, path = tempfile.mkstemp()
        os.unlink(path)
    with open(descriptor, "wb", closefd=False) as file:  # it stays open, or its name would recur
        file.write(binary)
    return ctypes.CDLL(f"/proc/self/fd/{descriptor}")


def _vector_flags() -> tuple[str, ...]:
    """Empty unless this is Linux on a CPU with AVX2, which the kernels are written for."""
    try:
        features = set(Path("/proc/cpuinfo").read_text().split())
    except OSError:
        return ()
    if {"avx512f", "fma"} <= features:
        return ("-mavx512f", "-mfma", "-DLANES=16")
    return ("-mavx2", "-mfma", "-DLANES=8") if {"avx2", "fma"} <= features else ()
