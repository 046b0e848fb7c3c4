"""The command line, as a user meets it."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

from sbias import main, show
from sbias.runs import locks
from sbias.training import checkpoints

ROOT = Path(__file__).parent.parent
TINY = [
    "--config=evo_heads:smoke",
    "--config.arms=evolution",
    "--config.k=5",
    "--config.model.widths=2",
    "--config.data.max_train=64",
    "--config.data.max_test=32",
]


def run(folder, *flags):
    main.main([*TINY, f"--workdir={folder}", *flags])
    return rows(folder)


def rows(folder):
    return json.loads((folder / "results.json").read_text())["rows"]


def error_of(*arguments):
    with pytest.raises(SystemExit) as stop:
        main.main([str(argument) for argument in arguments])
    assert len(stop.value.code.splitlines()) <= 8
    return stop.value.code


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".lock" not in str(path))
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    run(folder)
    return folder


@pytest.fixture
def finished(original, tmp_path):
    return shutil.copytree(original, tmp_path / "a run, moved")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--config=evo_head", "Did you mean evo_heads?"),
        ("--config=evo_heads:fast", "Unknown preset 'fast'"),
        ("--config=README.md", "README.md"),
        ("--config.epochs=3", "Did you mean train.epochs?"),
        ("--config.train=3", "Unknown field 'train'"),
        ("--epochs=3", "--config.FIELD=VALUE"),
        ("evo_heads", "Unexpected argument"),
        ("--config.k=0", "at least 1"),
        ("--config.k=ten", "k takes a whole number"),
        ("--config.k=5,5", "repeats"),
        ("--config.heads.drop_share=1", "[0, 1)"),
        ("--config.heads.drop_share=-0.1", "[0, 1)"),
        ("--config.heads.drop_share=nan", "finite"),
        ("--config.seeds=()", "seeds is empty"),
        ("--config.seeds=1,2,1", "repeated ids [1]"),
        ("--config.seeds=-1", "from 0"),
        ("--config.train.epochs=0", "at least 1"),
        ("--config.train.batch_size=0", "at least 1"),
        ("--config.train.optimizer=lion", "use adam"),
        ("--config.arms=evolutoin", "choose from evolution"),
        ("--config.data.alpha=1.5", "[0, 1]"),
        ("--config.data.correlation=-1", "[0, 1]"),
        ("--config.data.dir=no/such/folder", "no/such/folder"),
        ("--config.runtime.path=gpu", "auto or cpu or accelerator"),
        ("--config.precision=float16", "float32 or bfloat16"),
        ("--config.seeds=range(1000000000)", "at most 65,536 values"),
        ("--config.runtime.devices=100000", "runtime.devices can be at most 4,096"),
        ("--workdir=gs://bucket/run", "Mount the bucket"),
        ("--workdir=s3://bucket/run --dry_run", "Mount the bucket"),
        ("--shard=4/4", "from 0 to N - 1"),
        ("--shard=1", "I/N"),
        ("--shard=0/2 --merge", "Choose one of"),
        ("--process=0/2", "go together"),
        ("--process=0/2 --coordinator=127.0.0.1", "HOST:PORT"),
        ("--config.runtime.devices=-1", "negative"),
        ("--config.model.downsample=max_pool --config.model.widths=2,2,2,2,2", "too small"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(flag, cause, tmp_path):
    assert cause in error_of(*TINY, f"--workdir={tmp_path / 'run'}", *flag.split())
    assert not (tmp_path / "run").exists()


def test_the_short_form_names_a_study_and_its_data():
    values, overrides = main.parse(["audit:smoke", "--dry_run", "my photos", "--config.seeds=1"])
    assert (values.config, values.dry_run) == ("audit:smoke", True)
    assert overrides == {"data.path": "my photos", "seeds": "1"}
    assert "Did you mean discover?" in error_of("discovr", "photos")
    assert "given twice" in error_of("audit", "a", "--config.data.path=b")
    assert "quotes" in error_of("audit", "my", "photos")
    assert "reads no data" in error_of("cartpole", "photos")


def test_help_describes_each_study_without_jax():
    program = "import sys, sbias.main; sbias.main.main(['--help']); assert 'jax' not in sys.modules"
    printed = subprocess.check_output([sys.executable, "-c", program], text=True, cwd=ROOT)
    described = {line.split()[0] for line in printed.splitlines() if len(line.split()) > 3}
    assert {path.stem for path in ROOT.glob("configs/[!_]*.py")} <= described


def test_a_finished_run_only_reprints(finished, capsys):
    before = contents(finished)
    run(finished, "--config.runtime.checkpoint_seconds=5")
    assert re.search(r"\nevolution .*\d%\n", capsys.readouterr().out)
    assert contents(finished) == before


def test_a_lost_report_is_rebuilt_from_the_checkpoints(finished):
    saved, expected = contents(finished / "checkpoints"), rows(finished)
    (finished / "results.json").unlink()
    assert run(finished) == expected
    assert contents(finished / "checkpoints") == saved


def test_more_seeds_and_epochs_equal_a_longer_run(finished, tmp_path):
    longer = ["--config.seeds=range(4)", "--config.train.epochs", "3"]
    assert run(finished, *longer) == run(tmp_path / "whole", *longer)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([*TINY, "--config.heads.scale=2"], "heads.scale: 1.0 there, 2.0 here"),
        ([*TINY, "--config.train.epochs=1"], "train.epochs: 2 there, 1 here"),
        ([*TINY, "--config.seeds=1,2"], "seeds: [0, 1] there, [1, 2] here"),
        ([*TINY, "--config.precision=bfloat16"], "precision: float32 there, bfloat16 here"),
        (["--config=bias_demo:smoke"], "another config"),
    ],
)
def test_other_changes_are_refused_and_nothing_is_lost(finished, flags, cause):
    before = contents(finished)
    assert cause in error_of(*flags, f"--workdir={finished}")
    assert contents(finished) == before


def test_a_start_that_saved_nothing_does_not_block_other_settings(finished):
    shutil.rmtree(finished / "checkpoints")
    (finished / "results.json").unlink()
    assert run(finished, "--config.seeds=1,2")[0]["seeds"] == [1, 2]


def test_own_data_cannot_be_tested_on_unused_digits(tmp_path):
    flags = [f"--config.data.path={tmp_path}", "--config.data.test_on_unused=True"]
    assert "built-in digits" in error_of(*TINY, *flags, f"--workdir={tmp_path / 'run'}")


def test_other_data_is_refused(finished, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (3000, 28, 28), np.uint8)
    labels = (np.arange(3000) % 10).astype(np.uint8)
    np.savez(tmp_path / "mnist.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    message = error_of(*TINY, f"--workdir={finished}", f"--config.data.dir={tmp_path}")
    assert "data fingerprint" in message


def test_unusable_workdirs_are_refused(tmp_path):
    (tmp_path / "results.json").write_text("someone's own")
    assert "would overwrite" in error_of(*TINY, f"--workdir={tmp_path}")
    assert "Cannot write" in error_of(*TINY, f"--workdir={tmp_path / 'results.json' / 'run'}")
    (tmp_path / "config.json").write_text("[]")
    assert "not written by sbias" in error_of(*TINY, f"--workdir={tmp_path}")
    with locks.claim(tmp_path / "busy"):
        assert "Another run is using" in error_of(*TINY, f"--workdir={tmp_path / 'busy'}")
    assert (tmp_path / "results.json").read_text() == "someone's own"


def test_tensorboard_gets_every_run_even_afterwards(finished):
    run(finished, "--tensorboard")
    events = list(finished.glob("tensorboard/*/seed-*/events.*"))
    assert len(events) == 2 and b"test/vote_accuracy" in events[0].read_bytes()


def test_diverged_seeds_stay_in_the_table(tmp_path, capsys):
    for row in run(tmp_path, "--config.train.learning_rate=1e37"):
        assert (row["values"], row["diverged"], row["mean"]) == ([None, None], [0, 1], None)
    assert "2 of 2 diverged" in capsys.readouterr().out


def test_after_kill_9_the_same_command_ends_as_if_nothing_had_happened(tmp_path, capsys):
    longer = ["--config.train.epochs=60"]
    command = [sys.executable, "-m", "sbias.main", *TINY, *longer, f"--workdir={tmp_path / 'run'}"]
    command.append("--config.runtime.checkpoint_seconds=0")
    expected = run(tmp_path / "whole", *longer)
    with subprocess.Popen(command, cwd=ROOT, env=os.environ, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(tmp_path.glob("run/*/*/seed-0/*.npz")):
            time.sleep(0.02)
        process.kill()
    show.main([str(tmp_path / "run")])
    assert "stopped; its command resumes it" in capsys.readouterr().out
    assert run(tmp_path / "run", *longer) == expected
    curves = [(tmp_path / name / "metrics.csv").read_bytes() for name in ("run", "whole")]
    assert curves[0] == curves[1]


def test_the_accelerator_path_trains_the_same_network(original, tmp_path):
    run(tmp_path, "--config.runtime.path=accelerator", "--config.seeds=range(4)")
    for folder in original.glob("checkpoints/*/*"):
        trees = (
            checkpoints.load_tree(root / folder.relative_to(original))
            for root in (original, tmp_path)
        )
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), *trees)


def test_a_stored_format_1_workdir_opens_reports_and_resumes(tmp_path, capsys):
    """Never regenerate tests/release_1: it stands for the workdirs that people have kept."""
    folder = shutil.copytree(ROOT / "tests" / "release_1" / "evo_heads", tmp_path / "old")
    stored, saved, arm = rows(folder), contents(folder / "checkpoints"), "--config.arms=erm"
    show.main([str(folder)])
    assert "chosen_round" in capsys.readouterr().out
    # It lacks fields that came later. They count as their defaults, and no other value.
    assert "precision" not in (folder / "config.json").read_text()
    refusal = error_of(*TINY, f"--workdir={folder}", arm, "--config.precision=bfloat16")
    assert "precision: float32 there" in refusal

    for row, then in zip(run(folder, arm), stored, strict=True):
        assert row.items() >= then.items()
    assert contents(folder / "checkpoints") == saved
    run(folder, arm, "--config.train.epochs=3")
    printed = capsys.readouterr().err
    assert "Resuming with 67%" in printed and "damaged" not in printed
