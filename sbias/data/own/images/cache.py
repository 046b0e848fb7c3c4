"""Decodes each image once into a file of raw pixels, and hands them out whole or as a stream."""

import concurrent.futures
import contextlib
import hashlib
import io
import itertools
import math
import os
import shutil
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from sbias.backend import usable_cores
from sbias.data.framing import Framing
from sbias.data.own.images import channels, decoding, levels
from sbias.data.own.images.content import MIN_SIDE, Content, Images
from sbias.data.own.options import Options
from sbias.data.streamed import StreamedPool
from sbias.errors import UserError, require
from sbias.host import counting
from sbias.host.cache import cache_folder
from sbias.host.store import Batch, Compute, Store

_VERSION = 4  # of the decoding; a new one leaves old caches unused
_KEPT_SIDE, _USUAL_SIDE = 128, 64
_CPU_RESIDENT_BYTES = 1 << 30  # over all CPU devices, each of which holds a copy
_FACTS = np.dtype(list(decoding.Facts.__annotations__.items()))
_REMEDY = "Free some space, or name another folder in $SBIAS_CACHE_DIR."
_KEYS: weakref.WeakKeyDictionary[Images, np.ndarray] = weakref.WeakKeyDictionary()


class Decoded(NamedTuple):
    pool: StreamedPool
    hashes: np.ndarray  # uint64, of each image's pixels
    framing: Framing
    notes: list[str]


def folder() -> Path:
    path = Path(os.environ.get("SBIAS_CACHE_DIR") or cache_folder("images")).expanduser().absolute()
    with writing():
        path.mkdir(parents=True, exist_ok=True)
    return path


@contextlib.contextmanager
def writing(partial: Path | None = None) -> Iterator[None]:
    """Explains a failure to write, and leaves no `partial` file behind."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot write the image cache ({error}). {_REMEDY}") from None
    finally:
        if partial:
            with contextlib.suppress(OSError):
                partial.unlink()


def decoded(images: Images, options: Options, framing: Framing | None = None) -> Decoded:
    """The images in a backbone's `framing`, or else whole, as `options.image_size` says."""
    wanted = channels.VIEWER if options.legacy else options.channels
    channels.numbers(wanted)  # refuses a mistake before any image is read
    keys = content_keys(images)
    with writing(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL|pydicom")  # about irregular metadata
        # Every header comes first, so that a wrong or huge file is refused before any is decoded.
        known = Store.of(folder(), (_VERSION, "facts", wanted), (), _FACTS)
        inspect = _each(images, lambda each: np.array(decoding.inspect(each, wanted), _FACTS))
        facts = known.load(keys, inspect, "Checking images").view(np.recarray)
        notes = [] if wanted else _doubts(facts.is_doubtful, images)
        framing = (framing or _whole(facts)).at(options.image_size)
        framing = levels.scaled(replace(framing, channels=wanted), facts, options, images.place)
        shape, about = (*framing.shape, 3), (_VERSION, replace(framing, ceiling=()))
        store = Store.of(folder(), about, shape, np.dtype(np.uint8))

        def decode(entries: np.ndarray) -> Iterable[Batch]:
            need, free = len(entries) * store.array_bytes, shutil.disk_usage(folder()).free
            room = f"The images need {need / 1e9:,.1f} GB of cache, with {free / 1e9:,.1f} GB free."
            require(need < free, f"{room} {_REMEDY} A smaller data.image_size helps too.")
            return _each(images, lambda content: decoding.decode(content, framing))(entries)

        slots, hashes = store.fill(keys, decode, "Decoding images")
    pool = StreamedPool.of(store.values, shape, slots, hashes)
    return Decoded(pool, hashes, framing, notes + levels.notes(facts, framing))


def placed(pool: StreamedPool, resident_mb: int) -> np.ndarray | StreamedPool:
    """The whole array if it fits `resident_mb` (0: the device's memory), else the stream."""
    limit = resident_mb * 10**6
    if not limit:
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
        limit = memory // 2 if memory else _CPU_RESIDENT_BYTES // (1 + jax.local_device_count())
    return pool if math.prod(pool.shape) > limit else pool[:]


def content_keys(images: Images) -> np.ndarray:
    """By content, since a file can change and keep its size and time."""

    def key(content: Content) -> np.ndarray:
        if isinstance(content, np.ndarray):
            content = repr((content.shape, content.dtype)).encode() + content.tobytes()
        with io.BytesIO(content) if isinstance(content, bytes) else content.open("rb") as file:
            return np.frombuffer(hashlib.file_digest(file, "sha256").digest(), np.uint64, 1)

    if images not in _KEYS:
        batches = _each(images, key)(np.arange(images.size))
        counted = counting.counted(batches, "Reading images", images.size, size=len)
        _KEYS[images] = np.fromiter((k[0] for batch in counted for k in batch), np.uint64)
    return _KEYS[images]


def _doubts(which: np.ndarray, images: Images) -> list[str]:
    """A few doubtful pictures are shown as in a viewer. More are refused."""
    what = f"{which.sum():,} images are animations, or have a fourth band that is seldom opaque."
    what += f" One is that of {images.place(int(which.argmax()))}."
    require(which.mean() <= 0.1, f"{what} {channels.REMEDY}")
    return [f"{what} The first frame is used, on white."] if which.any() else []


def _whole(facts: np.recarray) -> Framing:
    """The images' own size if that is small and shared."""
    shape = int(facts.height[0]), int(facts.width[0])
    shared = (facts.height == shape[0]).all() and (facts.width == shape[1]).all()
    kept = shared and min(shape) >= MIN_SIDE and max(shape) <= _KEPT_SIDE
    height, width = shape if kept else (_USUAL_SIDE, _USUAL_SIDE)
    return Framing(height, width, draft=True)


def _each(images: Images, function: Callable[[Content], np.ndarray]) -> Compute:
    """Applies `function` to chosen images in order, on all cores, with few in memory at a time."""

    def apply(entry: int, content: Content) -> np.ndarray:
        try:
            return function(content)
        except Exception as error:  # decoders raise errors of many types on broken files
            cause = getattr(error, "strerror", None) or error
            remedy = (
                channels.REMEDY if type(error) is channels.Unchosen else "Convert or remove it."
            )
            where = f"The image of {images.place(entry)}"
            raise UserError(f"{where} cannot be read: {cause}. {remedy}") from None

    def compute(entries: np.ndarray) -> Iterator[Batch]:
        wanted = np.isin(np.arange(entries[-1] + 1), entries)
        contents = itertools.compress(enumerate(images.contents()), wanted)
        batches = iter(lambda: list(itertools.islice(contents, 8)), [])
        with concurrent.futures.ThreadPoolExecutor(workers := min(usable_cores(), 16)) as threads:
            while wave := list(itertools.islice(batches, 2 * workers)):
                yield from threads.map(lambda batch: [apply(*each) for each in batch], wave)

    return compute
