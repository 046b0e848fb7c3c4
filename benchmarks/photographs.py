"""Two-class tasks from public photographs, with a mark planted in a share of each class.

    python benchmarks/photographs.py DATA

That command writes skin.csv, xray.csv and tomato.csv into DATA: samples of the original files.
It also writes the folder xrays, which docs/walkthrough.md uses.
"""

import hashlib
import os
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from marks import planted
from PIL import Image

PER_CLASS, LONGER_SIDE = 300, 320
# For each set's folder, a pattern for each class. Marks are planted in the first two classes.
SETS = {
    "imagenette": [
        f"n0{number}/*"
        for number in (
            *(3000684, 3394916, 1440764, 2102040, 2979186),
            *(3028079, 3417042, 3425413, 3445777, 3888257),
        )
    ],
    "steel": [
        f"{name}_*"
        for name in (
            *("pitted_surface", "inclusion", "crazing"),
            *("rolled-in_scale", "patches", "scratches"),
        )
    ],
    "xray": ["train/PNEUMONIA/*", "train/NORMAL/*"],
    "pets": ["cats/*.jpg", "dogs/*.jpg"],
    "aerial": [f"{letter}[A-Z]*/*" for letter in "abcdefg"],
    "skin": ["org-mal/*_original.png", "org-ben/*_original.png"],
    "tomato": ["Tomato_Early_blight/*", "Tomato_Septoria_leaf_spot/*"],
}


class Case(NamedTuple):
    photographs: str
    mark: str = ""  # or several, joined by +, each in its own choice of images
    shares: tuple[int, ...] = (0, 0)  # of each class that is marked, in percent
    classes: tuple[int, ...] = (0, 1)

    def __str__(self):
        mark = f"{self.mark} {'/'.join(map(str, self.shares))}" if self.mark else "no mark"
        return f"{self.photographs} {'+'.join(map(str, self.classes))}, {mark}"


def table(case, data: Path, folder: Path, to_train=False, per_class=PER_CLASS) -> pd.DataFrame:
    """Writes the images that `folder` lacks. Columns: file, label, marked, the box, original.

    `to_train` gives other photographs, for a model that has not seen the case.
    Cases share their files, so that a network reads each version of a photograph only once.
    """
    rows = []
    for label, share in zip(case.classes, case.shares, strict=True):
        files = sorted((data / case.photographs).glob(SETS[case.photographs][label]))
        assert files, f"{data / case.photographs} lacks {SETS[case.photographs][label]}"
        order = np.random.default_rng(label).permutation(len(files))
        end = min(per_class, 3 * len(files) // 4)
        order = order[end : end + per_class] if to_train else order[:end]
        ranks = np.arange(len(order)), np.random.default_rng(1).permutation(len(order))
        for index, *own in zip(order, *ranks, strict=True):
            pairs = zip(case.mark.split("+"), own, strict=False)
            mark = "+".join(name for name, rank in pairs if 100 * rank < share * len(order))
            file, box = _version(files[index], data, mark, folder)
            rows.append([str(file), f"class {label}", bool(mark), *box, str(files[index])])
    columns = ["file", "label", "marked", "left", "top", "right", "bottom", "original"]
    return pd.DataFrame(rows, columns=columns).sort_values("file", ignore_index=True)


def _version(original, data, mark, folder):
    key = hashlib.sha256(os.fsencode(original.relative_to(data)) + mark.encode()).hexdigest()[:16]
    file, box = folder / f"{key}.jpg", folder / f"{key}.npy"
    if not box.exists():
        folder.mkdir(parents=True, exist_ok=True)
        image, sides = Image.open(original).convert("RGB"), [np.nan] * 4
        image.thumbnail((LONGER_SIDE,) * 2)
        random = np.random.default_rng(int(key, 16))
        for name in filter(None, mark.split("+")):
            image, sides = planted(image, name, random)
        image.save(file, quality=90)
        np.save(box, sides)
    return file, np.load(box)


def originals(data: Path, name, patterns, per_class) -> pd.DataFrame:
    """Files relative to `data`. `patterns` has each class's."""
    rows = []
    for label, pattern in patterns.items():
        files = sorted((data / name).glob(pattern))
        chosen = np.random.default_rng(0).permutation(len(files))[:per_class]
        rows += [(files[index].relative_to(data), label) for index in chosen]
    return pd.DataFrame(rows, columns=["file", "label"])


def write_tagged_xrays(data: Path):
    """From the given splits, with a tag in 95% of the pneumonia images and 5% of the others."""
    random = np.random.default_rng(0)
    for split, count in (("train", 300), ("test", 200)):
        for label, share in (("pneumonia", 0.95), ("normal", 0.05)):
            chosen = originals(data, "xray", {label: f"{split}/{label.upper()}/*"}, count)
            (folder := data / "xrays" / split / label).mkdir(parents=True, exist_ok=True)
            for rank, file in enumerate(chosen.file):
                image = Image.open(data / file).convert("RGB")
                image.thumbnail((LONGER_SIDE,) * 2)
                image = planted(image, "tag", random)[0] if rank < share * count else image
                image.save(folder / file.name, quality=90)


if __name__ == "__main__":
    root = Path(sys.argv[1])
    write_tagged_xrays(root)
    diseases = sorted(folder.name for folder in (root / "tomato").glob("Tomato*"))
    for name, patterns, per_class in (
        ("skin", dict(zip(("malignant", "benign"), SETS["skin"], strict=True)), 600),
        ("xray", dict(zip(("pneumonia", "normal"), SETS["xray"], strict=True)), 600),
        (
            "tomato",
            {" ".join(each.replace("_", " ").split()[1:]): f"{each}/*" for each in diseases},
            120,
        ),
    ):
        originals(root, name, patterns, per_class).to_csv(root / f"{name}.csv", index=False)
