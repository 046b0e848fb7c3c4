import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sbias
from sbias import predict

RELEASE = Path(__file__).parents[1] / "release_1"
NAMES = ["=sum.png", "a/deep/er/1.PNG", 'a/é, "x".jpg', *(f"b/{n:02}.png" for n in range(40))]


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    (tmp_path / "photos").mkdir()
    monkeypatch.chdir(tmp_path / "photos")
    random = np.random.default_rng(0)
    for name in map(Path, reversed(NAMES)):
        name.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(256, size=(9, 7, 3), dtype=np.uint8)).save(name)


def test_a_folder_is_classified_in_order_past_clutter_and_damage(saved, capsys):
    for name in ("a/._1.png", "notes.txt", "Thumbs.db", "b/07 damaged.png", "phone.heic"):
        Path(name).write_text("no image")
    Path("a/loop").symlink_to("..")
    description = saved / "model.json"
    description.write_text(description.read_text().replace('"two"', '"@two"'))
    with pytest.raises(SystemExit, match="2 could not be read"):
        predict.main([str(saved), "."])
    out, err = capsys.readouterr()
    header, *rows = csv.reader(io.StringIO(out))
    assert header == ["file", "class", "'@two", "six"]
    assert [row[0] for row in rows] == ["'=sum.png", *NAMES[1:]]
    expected = sbias.load_model(saved).predict_proba(NAMES)
    np.testing.assert_allclose(np.float32([row[2:] for row in rows]), expected, atol=1e-6)
    assert [row[1] for row in rows] == [header[2 + label] for label in expected.argmax(1)]
    assert [line.split(":")[0][22:] for line in err.splitlines()] == [
        "b/07 damaged.png",
        "phone.heic",
    ]


def test_rows_come_before_later_files_are_looked_at(saved):
    files = iter(map(Path, NAMES))
    first = next(predict.rows(sbias.load_model(saved), files, pytest.fail))
    assert len(first) == len(NAMES) - len(list(files)) < len(NAMES)


def test_flags_choose_a_workdirs_model(saved, tmp_path, capsys):
    workdir = str(shutil.copytree(RELEASE / "compare", tmp_path / "run"))
    predict.main([workdir, "--arm=dfr", "--seed", "1", "--correlation=0.9", "--", NAMES[1]])
    row = capsys.readouterr().out.split()[1].split(",")
    expected = sbias.load_model(saved).predict_proba(NAMES[1])[0]
    np.testing.assert_allclose(np.float32(row[2:]), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["../model"], "Usage"),
        (["../model", "c"], "c does not exist"),
        (["a", "b"], "not a workdir"),
        (["../model", "../model"], "no images"),
        (["../model", "a", "--batch=3"], "0 cells match batch=3"),
        ([str(RELEASE / "lottery"), "a"], "cells match without a choice"),
    ],
)
def test_mistakes_end_in_a_message(arguments, words, saved, capsys):
    with pytest.raises(SystemExit, match=words):
        predict.main(arguments)
    assert not capsys.readouterr().out
