"""Saving and loading trees of NumPy arrays with Orbax, as one process on its own would.

Under `jax.distributed`, Orbax expects every process to save the same checkpoint, and writes NumPy
arrays from process 0 only. Ours each belong to one process, so there a child process, which is no
member of the cluster, makes the calls.
"""

import atexit
import functools
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any, cast

# Orbax numbers its operations globally: a load on one thread can derail a save on another.
_ONE_AT_A_TIME = threading.Lock()


def save(path: Path, tree: Any) -> None:
    _call("save", path.resolve(), tree)


def load(path: Path) -> Any:
    return _call("load", path.resolve())


def _call(name: str, *arguments: Any) -> Any:
    import jax

    with _ONE_AT_A_TIME:
        if not jax.distributed.is_initialized():
            return _call_here(name, *arguments)
        requests, replies = _child()
        try:
            _send(requests, (name, arguments))
            result, error = pickle.load(replies)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise ChildProcessError("The process that handles checkpoints has died.") from None
    if error:
        raise RuntimeError(error)
    return result


def _call_here(name: str, *arguments: Any) -> Any:
    # Its import takes seconds, which errors, dry runs and finished runs need not wait for.
    from orbax.checkpoint import v1

    logging.getLogger("absl").addFilter(_is_news)
    return getattr(v1, name)(*arguments)


def _is_news(record: logging.LogRecord) -> bool:
    """Orbax logs pages of traceback for each error that it also raises."""
    return record.levelno < logging.ERROR or "orbax" not in record.pathname


@functools.cache
def _child() -> tuple[IO[bytes], IO[bytes]]:
    child = subprocess.Popen(
        [sys.executable, "-P", __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"JAX_PLATFORMS": "cpu"},
    )
    atexit.register(child.communicate)
    return cast(IO[bytes], child.stdin), cast(IO[bytes], child.stdout)


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve() -> None:
    """Answers until the parent is gone. It must outlive a signal, for the parent's last save."""
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what libraries print must not reach the pipe
    try:
        while True:
            name, arguments = pickle.load(sys.stdin.buffer)
            try:
                reply = _call_here(name, *arguments), ""
            except Exception as error:
                reply = None, str(error) or repr(error)
            _send(replies, reply)
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        os._exit(0)


if __name__ == "__main__":
    _serve()
