"""How often `discover` finds a mark that was planted in photographs, and whom it blames.

    python benchmarks/discovery.py {development,held-out} DATA --out results.jsonl

DATA has a folder for each set in photographs.py. The method was fixed on the development half. Each
case adds a line to the output, so the command resumes. It ends with the figures of all lines.

A planted case is searched twice: with a linear layer on ResNet-18 that was trained with the mark,
and with one that was trained without. Both were trained on other photographs. A case without a
shortcut is searched with the reference model. All settings are the defaults, but nothing is named.
"""

import argparse
import contextlib
import functools
import io
import itertools
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from discovery_figures import figures
from marks import planted
from photographs import Case, table
from PIL import Image
from sklearn.linear_model import LogisticRegression

from sbias import backend, runner, settings
from sbias.host.store import hashed
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import extractor
from sbias.models.pretrained.weights import find_weights
from sbias.training.sweep import Sweep

SHARES = ((95, 5), (80, 20), (50, 2), (100, 0))
HALVES = {
    "development": (
        ("imagenette", "steel", "xray"),
        ("date", "watermark", "calipers", "sticker", "arrow"),
    ),
    "held-out": (("pets", "aerial", "skin", "tomato"), ("ruler", "logo", "tag", "ink", "banner")),
}
# Pairs of classes without a mark, and the sets that get each mark in half of both classes.
UNMARKED = {
    "development": {
        "imagenette": ((0, 1), (2, 3), (4, 5), (8, 9)),
        "steel": ((0, 1), (2, 3), (4, 5)),
    },
    "held-out": {
        "pets": ((0, 1),),
        "aerial": ((0, 1), (2, 3), (4, 5), (6, 0), (1, 2), (3, 4), (5, 6)),
        "imagenette": ((6, 7),),
    },
}
EVENLY_MARKED = {"development": ("imagenette", "steel"), "held-out": ("pets", "aerial")}
SIDE = 160  # at which the two models see an image
CHOSEN = {}  # fields that the command line sets
SIDES = ["left", "top", "right", "bottom"]


def cases(half):
    """In an order that keeps sets, marks and shares in balance if the run is cut short."""
    sets, marks = HALVES[half]
    pairs = list(itertools.product(enumerate(marks), enumerate(sets)))
    rounds = [
        [Case(name, mark, SHARES[(i + j + turn) % 4]) for (i, mark), (j, name) in pairs]
        for turn in (0, 2, 1, 3)
    ]
    plain = [Case(name, classes=pair) for name, each in UNMARKED[half].items() for pair in each]
    even = [Case(name, mark, (50, 50)) for name in EVENLY_MARKED[half] for mark in marks]
    return [*rounds[0], *plain, *even, *itertools.chain(*rounds[1:])]


class Features:
    """ResNet-18's, kept in memory, since both models read the same images."""

    def __init__(self):
        network = Pretrained(find_weights("timm/resnet18.a1_in1k"))
        self._extract, self._known = extractor(network, network.read_variables()), {}

    def __call__(self, images):
        pixels = np.stack([image.resize((SIDE, SIDE)) for image in images])
        keys = [hashed(image.tobytes()) for image in pixels]
        if new := [index for index, key in enumerate(keys) if key not in self._known]:
            self._known |= zip([keys[i] for i in new], self._extract(pixels[new]), strict=True)
        return np.stack([self._known[key] for key in keys])


def trained(images, features):
    head = LogisticRegression(max_iter=1000).fit(
        features(map(Image.open, images.file)), images.label
    )
    return lambda pictures: head.predict_proba(features(pictures))


def true_effect(model, images, mark):
    """The change in the share predicted as the marked class, when the mark itself is added."""
    plain = list(map(Image.open, images.file[images.label == "class 1"][:200]))
    random = np.random.default_rng(0)
    marked = [planted(image, mark, random)[0] for image in plain]
    return float(np.mean(model(marked).argmax(1) == 0) - np.mean(model(plain).argmax(1) == 0))


def search(images, folder, model=None):
    images[["file", "label"]].to_csv(folder / "images.csv", index=False)
    fields = {"data.path": folder / "images.csv", "words.model": "", **CHOSEN}
    if model:
        fields |= {"model.path": model, "model.unseen": True}
    shutil.rmtree(folder / "checkpoints" / "model", ignore_errors=True)  # the regions stay
    with contextlib.redirect_stderr(io.StringIO()):
        study = runner.load_study(settings.load_config("discover", fields))
        return study.findings(study.train(Sweep(folder / "checkpoints")))


def located(findings, images):
    """For each region: its share of the marked images, and of its boxes that lie on the mark."""
    boxes = pd.read_csv(io.StringIO(findings.files["regions.csv"]))
    truth, found = images.set_index(images.file.map(lambda file: Path(file).name)), {}
    for name, rows in boxes[boxes.present.astype(bool)].groupby("suspect"):
        true = truth.loc[rows.file.map(lambda file: Path(file).name)]
        box, mark = (each[SIDES].to_numpy().reshape(-1, 2, 2) for each in (rows, true))
        # The box's centre is on the mark, give or take a patch.
        is_on = (abs(box.mean(1) - mark.mean(1)) <= np.ptp(mark, axis=1) / 2 + 1 / 16).all(1)
        found[name] = {"recall": is_on.sum() / max(truth.marked.sum(), 1), "on_mark": is_on.mean()}
    return found


def outcome(findings, images):
    places = located(findings, images)
    kept = (
        "id",
        "verdict",
        "foreign",
        "link",
        "shares",
        "overlay_score",
        "pinned",
        "model_relies",
        "effect",
        "effect_interval",
    )
    suspects = [
        {key: suspect[key] for key in kept if key in suspect} | places.get(suspect["id"], {})
        for suspect in findings.suspects
        if suspect["verdict"] != "cleared" or suspect["kind"] == "region"
    ]
    return {claim.id: claim.answer for claim in findings.claims} | {"suspects": suspects}


def run(case, images_of, features):
    images, line = images_of(case), {"case": str(case), **case._asdict()}
    with tempfile.TemporaryDirectory() as folder:
        if case.shares[0] == case.shares[1]:
            return line | {"reference": outcome(search(images, Path(folder)), images)}
        unmarked = case._replace(mark="")
        for name, taught in (("biased", case), ("fair", unmarked)):
            model = trained(images_of(taught, to_train=True), features)
            line[name] = outcome(search(images, Path(folder), model), images)
            line[name]["true_effect"] = true_effect(model, images_of(unmarked), case.mark)
    return line


def measured(description, cases, run):
    """Runs the cases of the command line that its output lacks, and returns all its lines."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("half", choices=HALVES)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument(
        "--images", type=Path, default=Path("runs/marked"), help="where they are written"
    )
    parser.add_argument("--cases", type=int, help="stop after so many")
    parser.add_argument("--shard", default="0/1", help="such as 1/2, for one of several processes")
    parser.add_argument("--backbone", default="auto", help="the search's model.backbone")
    arguments = parser.parse_args()
    CHOSEN["model.backbone"] = arguments.backbone
    backend.configure(1)
    images_of = functools.partial(table, data=arguments.data, folder=arguments.images.absolute())
    arguments.out.touch()
    lines = list(map(json.loads, arguments.out.read_text().splitlines()))
    shard, shards = map(int, arguments.shard.split("/"))
    for case in cases(arguments.half)[shard : arguments.cases : shards]:
        if str(case) not in {line["case"] for line in lines}:
            print(case, flush=True)
            text = json.dumps(run(case, images_of))
            with arguments.out.open("a") as file:
                print(text, file=file)
    return list(map(json.loads, arguments.out.read_text().splitlines()))


def main():
    features = functools.cache(Features)  # once the backend is configured
    print(figures(measured(__doc__, cases, lambda *case: run(*case, features()))))


if __name__ == "__main__":
    main()
