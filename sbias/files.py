"""Writing files that a kill cannot leave half done."""

import contextlib
import os
from pathlib import Path

from sbias.errors import UserError


def write_atomically(path: Path, content: str | bytes) -> None:
    # A fixed name, so that the next attempt replaces what a killed one left.
    partial = path.with_name(f".{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise UserError(
            f"Cannot write {path}: {error.strerror}. Check the folder's permissions and free space."
        ) from error
