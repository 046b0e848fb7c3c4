"""Both errors of the search for near copies on real images, and its time and memory.

    python benchmarks/copies.py errors SOURCE... [--pictures FOLDER]
    python benchmarks/copies.py scale N...

A SOURCE is a quoted pattern of image files, a zip archive of images, or a gzipped IDX file.

errors: searches each source as it is, and draws the merged pairs for a look. Then it plants
altered copies among the images at odd positions, since those at even ones fixed the constants.
scale: N generated images on disk, a tenth of them copies. Each N runs in a process of its own,
and needs 3 kB an image in $TMPDIR.
"""

import argparse
import glob
import gzip
import io
import multiprocessing
import resource
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance

from sbias.data.framing import Framing
from sbias.data.own.images.copies import near_copies
from sbias.data.own.images.decoding import decode
from sbias.data.streamed import StreamedPool

Alteration = Callable[[Image.Image, np.random.Generator], Image.Image]
PLANTED, AMONG = 200, 3000


def jpeg(low: int, high: int) -> Alteration:
    def alter(image: Image.Image, random: np.random.Generator) -> Image.Image:
        image.save(file := io.BytesIO(), "JPEG", quality=int(random.integers(low, high + 1)))
        return Image.open(file)

    return alter


def resize(low: float, high: float) -> Alteration:
    def alter(image: Image.Image, random: np.random.Generator) -> Image.Image:
        scale = random.uniform(low, high)
        size = round(scale * image.width), round(scale * image.height)
        return image.resize(
            size, Image.Resampling[random.choice(["BILINEAR", "BICUBIC", "LANCZOS"])]
        )

    return alter


def enhance(kind: type) -> Alteration:
    return lambda image, random: kind(image).enhance(
        1 + random.choice([-1, 1]) * random.uniform(0.1, 0.2)
    )


def turn(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return image.transpose(Image.Transpose(random.integers(7)))


def combined(image: Image.Image, random: np.random.Generator) -> Image.Image:
    light = enhance([ImageEnhance.Brightness, ImageEnhance.Contrast][random.integers(2)])
    for alter in (turn, light, resize(0.3, 2), jpeg(30, 95)):
        image = alter(image, random)
    return image


ALTERATIONS = {
    "JPEG 30-60": jpeg(30, 60),
    "JPEG 60-95": jpeg(60, 95),
    "size 0.3-0.5": resize(0.3, 0.5),
    "size 0.5-2": resize(0.5, 2),
    "brightness": enhance(ImageEnhance.Brightness),
    "contrast": enhance(ImageEnhance.Contrast),
    "flip, turn": turn,
    "combined": combined,
}


def png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=0)
    return file.getvalue()


def contents(source: str) -> Iterator[tuple[str, bytes]]:
    if source.endswith(".gz"):
        data = gzip.decompress(Path(source).read_bytes())
        images = np.frombuffer(data, np.uint8, offset=16).reshape(np.frombuffer(data, ">u4", 3, 4))
        yield from ((str(row), png(Image.fromarray(image))) for row, image in enumerate(images))
    elif source.endswith(".zip"):
        with zipfile.ZipFile(source) as archive:
            names = sorted(name for name in archive.namelist() if not name.endswith("/"))
            yield from ((name, archive.read(name)) for name in names)
    else:
        yield from ((f, Path(f).read_bytes()) for f in sorted(glob.glob(source, recursive=True)))


def opened(file: bytes) -> Image.Image:
    return Image.open(io.BytesIO(file)).convert("RGB")


class Images:
    """Files as a run hands them to the search: at their one small size, or else at 64×64."""

    def __init__(self, files: list[bytes]) -> None:
        self.files, self.decoded = files, {}
        self.sizes = {Image.open(io.BytesIO(file)).size for file in files}

    def beside(self, copies: list[bytes]) -> np.ndarray:
        (width, height), *others = self.sizes | Images(copies).sizes
        small = not others and max(width, height) <= 128
        framing = Framing(height, width) if small else Framing(64, 64, draft=True)
        if framing not in self.decoded:
            self.decoded[framing] = [decode(file, framing) for file in self.files]
        return np.stack(self.decoded[framing] + [decode(file, framing) for file in copies])


def found(images: Images, of: np.ndarray, alter: Alteration) -> tuple[float, int]:
    """The percentage of copies merged with their original, and the originals that they joined."""
    random = np.random.default_rng(0)
    ids = near_copies(images.beside([png(alter(opened(images.files[i]), random)) for i in of]))
    originals, copies = np.split(ids, [len(images.files)])
    return 100 * np.mean(originals[of] == copies), len(originals) - len(set(originals))


def errors(source: str, pictures: Path | None, number: int) -> dict[str, float]:
    names, files, seen = [], [], set()
    for name, file in contents(source):
        try:
            pixels = hash(opened(file).tobytes())
        except OSError as error:
            print(f"Left out {name}: {error}")
            continue
        if pixels not in seen:
            seen.add(pixels)
            names.append(name)
            files.append(file)
    pool = Images(files).beside([])
    start = time.process_time()
    ids = near_copies(pool)
    seconds = time.process_time() - start
    merged = np.flatnonzero(ids != np.arange(len(ids)))
    row = {"images": len(ids), "CPU s": seconds, "merged": len(merged)}
    row["merged among odd"] = len(pool) // 2 - len(set(near_copies(pool[1::2])))
    row["largest cluster"] = np.bincount(ids).max()
    parts = [pool[1::2][at : at + 100] for at in range(0, len(pool) // 2, 100)]
    row["merged in odd sets of 100"] = sum(len(x) - len(set(near_copies(x))) for x in parts)
    if pictures and len(merged):
        pictures.mkdir(parents=True, exist_ok=True)
        lines = [f"{names[ids[i]]}\t{names[i]}\n" for i in merged]
        (pictures / f"{number}.tsv").write_text("".join(lines))
        pairs = np.concatenate([pool[ids[merged]], pool[merged]], 2)
        pairs = np.pad(pairs, [(0, -len(pairs) % 8), (0, 4), (0, 8), (0, 0)], constant_values=255)
        lines = [np.hstack(pairs[at : at + 8]) for at in range(0, len(pairs), 8)]
        Image.fromarray(np.vstack(lines)).save(pictures / f"{number}.png")

    random, odd = np.random.default_rng(0), files[1::2]
    odd = [odd[i] for i in random.permutation(len(odd))[:AMONG]]
    images, few = Images(odd), Images(odd[:PLANTED])
    of = np.arange(len(few.files))
    trials = {name: (images, of, alter) for name, alter in ALTERATIONS.items()}
    trials["50 copies of 10"] = images, of[:10].repeat(50), combined
    trials["3 copies of all"] = few, of.repeat(3), combined
    results = {name: found(*trial) for name, trial in trials.items()}
    row |= {f"found %, {name}": share for name, (share, _) in results.items()}
    before = len(odd) - len(set(near_copies(images.beside([]))))
    row["originals joined by planting, most"] = max(n for _, n in results.values()) - before
    return row


def scale(count: int) -> str:
    random, copies = np.random.default_rng(0), 100
    with tempfile.NamedTemporaryFile() as file:
        for _ in range(count // 1000):
            # Sums of noise along both axes have a spectrum that falls, as that of photographs does.
            images = random.standard_normal((1000, 32, 32, 1), np.float32).cumsum(1).cumsum(2)
            images *= 30 / images.std((1, 2), keepdims=True)
            images += 128 - images.mean((1, 2), keepdims=True)
            images[:copies] = 1.1 * images[-copies:, :, ::-1]
            file.write(images.clip(0, 255).astype(np.uint8).repeat(3, 3).tobytes())
        file.flush()
        rows = np.arange(count // 1000 * 1000, dtype=np.uint64)
        pool = StreamedPool.of(Path(file.name), (32, 32, 3), rows, rows)
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        ids = near_copies(pool).reshape(-1, 1000)
    seconds = time.process_time() - start
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    hits = ids[:, :copies] == ids[:, -copies:]
    false = ids.size - len(np.unique(ids)) - hits.sum()
    return (
        f"{ids.size:,} images: {seconds:.1f} CPU s, {megabytes:.0f} MB more at the peak, "
        f"{hits.mean():.2%} of copies found, {false} false merges"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["errors", "scale"])
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--pictures", type=Path)
    flags = parser.parse_args()
    for number, each in enumerate(flags.inputs):
        if flags.measure == "errors":
            row = pd.Series(errors(each, flags.pictures, number))
            print(each, row.round(1).to_string(), sep="\n", flush=True)
        else:
            with multiprocessing.get_context("spawn").Pool(1) as process:
                print(process.apply(scale, [int(each)]), flush=True)


if __name__ == "__main__":
    main()
