"""A user's images at their own size, in any order."""

import dataclasses
import io
import tempfile
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image

from sbias.data.framing import Framing
from sbias.data.own.images import cache, decoding
from sbias.data.own.images.content import Content, Images
from sbias.errors import UserError, first_line
from sbias.host import counting


class Originals:
    """From a row to its image. `paths` is empty if the images lie inside the data's own file."""

    def __init__(self, images: Images, framing: Framing, paths: Sequence[Path]):
        self._images, self._framing = images, dataclasses.replace(framing, draft=False)
        self._contents = paths or _Unpacked(images)

    def __call__(self, row: int) -> Image.Image:
        content = self._contents[row]
        try:
            image = decoding.whole(content, self._framing)
        except Exception as error:  # decoders raise errors of many types on broken files
            raise UserError(
                f"The image of {self._images.place(row)} can no longer be read: "
                f"{first_line(error)}. Put it back, and run again."
            ) from None
        image.info.clear()  # so that no transform turns it a second time
        return image


class _Unpacked:
    """Archives and Parquet files are read from the start, so the first use copies their images.

    The copy is a temporary file, which goes when this object does.
    """

    def __init__(self, images: Images):
        self._images, self._lock = images, threading.Lock()
        self._file: IO[bytes] | None = None
        self._entries: list[Path | tuple[int, int]] = []  # a file, or a start and a length

    def __getitem__(self, row: int) -> Content:
        with self._lock:
            self._file = self._file or self._unpack()
            if isinstance(entry := self._entries[row], Path):
                return entry
            self._file.seek(entry[0])
            content = self._file.read(entry[1])
        is_array = content.startswith(np.lib.format.MAGIC_PREFIX)
        return np.load(io.BytesIO(content)) if is_array else content

    def _unpack(self) -> IO[bytes]:
        contents = counting.counted(self._images.contents(), "Unpacking images", self._images.size)
        with cache.writing():
            file = tempfile.TemporaryFile(dir=cache.folder())  # noqa: SIM115
            weakref.finalize(self, file.close)
            self._entries = [_written(content, file) for content in contents]
            file.flush()
        return file


def _written(content: Content, file: IO[bytes]) -> Path | tuple[int, int]:
    if isinstance(content, Path):
        return content
    if isinstance(content, np.ndarray):
        np.save(buffer := io.BytesIO(), content)
        content = buffer.getvalue()
    return file.tell(), file.write(content)
