"""Workdirs, commands and copied configs that are older than today's defaults."""

import json
from pathlib import Path

import pytest

from sbias import regenerate
from sbias.reporting.results import Results
from sbias.runs import earlier, stored
from sbias.runs.earlier import ALL, Released
from sbias.settings import load_config
from tests.toy import GRID, error_of, run

ROOT = Path(__file__).parent.parent


def make_released(folder, *lacking):
    path = folder / "config.json"
    manifest = json.loads(path.read_text())
    del manifest["edition"]
    for field in lacking:
        del manifest["settings"][field]
    path.write_text(json.dumps(manifest))


@pytest.mark.parametrize("lacking", [(), ("precision",)], ids=["changed default", "new field"])
def test_a_released_workdir_keeps_its_defaults_and_no_other_does(tmp_path, monkeypatch, lacking):
    monkeypatch.setattr(earlier, "RELEASED", [Released(ALL, "precision", "bfloat16")])
    run(GRID, tmp_path, "--config.precision=bfloat16", "--config.seeds=0")
    assert "precision: bfloat16 there" in error_of(GRID, tmp_path, "--config.seeds=0")
    make_released(tmp_path, *lacking)
    assert stored.stored_config(tmp_path).precision == "bfloat16"
    for seeds in ((0, 1), (0, 1, 2)):
        run(GRID, tmp_path, f"--config.seeds={seeds}")
        config = stored.stored_config(tmp_path)
        assert (config.precision, config.seeds) == ("bfloat16", seeds)
    assert "precision: bfloat16 there" in error_of(GRID, tmp_path, "--config.precision=float32")
    assert "train.epochs: 2 there" in error_of(GRID, tmp_path, "--config.train.epochs=1")


def test_a_copied_config_gets_the_fields_that_it_lacks(tmp_path, monkeypatch):
    lines = [Released("evo_heads", "heads.scale", 3.0), Released(ALL, "heads.scale", 4.0, "paper")]
    monkeypatch.setattr(earlier, "RELEASED", lines)
    text = (ROOT / "configs" / "evo_heads.py").read_text(encoding="utf-8")
    text = text.replace("config.heads.scale =", "_ =").replace("config.heads.features =", "_ =")
    (tmp_path / "mine.py").write_text(text, encoding="utf-8")
    quick, paper = (load_config(f"{tmp_path}/mine.py:{preset}") for preset in ("quick", "paper"))
    assert (quick.heads.scale, paper.heads.scale, quick.heads.features) == (3.0, 4.0, 64)


def test_a_published_command_gains_a_flag_for_each_changed_default(monkeypatch):
    lines = [Released("evo_heads", "k", (7, 8)), Released(ALL, "train.epochs", 1)]
    monkeypatch.setattr(earlier, "RELEASED", lines)
    command = "python -m sbias.main --config=evo_heads --config.train.epochs=20"
    old, new = (Results("evo_heads", "quick", command, {}, [], [], edition=e) for e in (1, 2))
    assert regenerate.todays_command(old) == f"{command} --config.k=7,8"
    assert regenerate.todays_command(new) == command


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("results/*/results.json")), ids=lambda p: p.parent.name
)
def test_a_published_command_names_every_default_that_has_changed_since(path, monkeypatch):
    monkeypatch.chdir(ROOT)
    published = Results.read(path)
    assert published.command == regenerate.todays_command(published)
