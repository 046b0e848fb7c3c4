import concurrent.futures
import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import pytest

from sbias import runner, settings
from sbias.errors import UserError
from sbias.runs.cluster import Cluster, join
from sbias.training.checkpoints import load_record, load_tree, newest_round
from sbias.training.team import Part, Stopped
from tests.toy import GRID, STAGES, error_of, outputs, run

# Two commands in one pair of processes, since starting them is most of the cost.
_TWO_COMMANDS = """
import functools, sys
from sbias import backend
from sbias.runs import cluster
from tests.toy import GRID, STAGES, run

cluster.join, backend.configure = map(functools.cache, (cluster.join, backend.configure))
run(STAGES, *sys.argv[2:])
run(GRID, sys.argv[1], *sys.argv[3:], "--config.train.epochs=100000",
    "--config.runtime.checkpoint_seconds=0")
"""


@pytest.mark.slow
def test_two_processes_equal_one_and_a_kill_loses_no_checkpoint(tmp_path, capsys):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        coordinator = f"--coordinator=127.0.0.1:{probe.getsockname()[1]}"
    killed, shared = tmp_path / "killed", tmp_path / "shared"
    folders = [killed / "checkpoints" / "stage=0" / f"seed-{seed}" for seed in (0, 1)]
    logs = [tmp_path / f"{number}.log" for number in range(2)]
    with contextlib.ExitStack() as stack:
        processes = []
        for number, log in enumerate(logs):
            arguments = [killed, shared, coordinator, f"--process={number}/2"]
            process = subprocess.Popen(
                [sys.executable, "-c", _TWO_COMMANDS, *arguments],
                cwd=Path(__file__).parent.parent,
                env={k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")},
                stdout=stack.enter_context(log.open("w")),
                stderr=subprocess.STDOUT,
            )
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        deadline = time.monotonic() + 400
        while min(map(newest_round, folders)) < 2:
            alive = all(process.poll() is None for process in processes)
            assert alive and time.monotonic() < deadline, [log.read_text() for log in logs]
            time.sleep(0.05)
        processes[1].kill()
        processes[1].wait()
        assert "Another run is using" in error_of(GRID, killed)  # the survivor trains on

    run(STAGES, tmp_path / "alone")
    assert outputs(shared) == outputs(tmp_path / "alone")
    assert ["Report:" in log.read_text() for log in logs] == [True, False]
    assert all(f"part {n}/2" in log.read_text() for n, log in enumerate(logs))

    # The restart is on one process, and is cut short to just beyond the kill.
    saved = list(map(newest_round, folders))
    assert load_tree(folders[1])["round"] == load_record(folders[1]).rounds == saved[1]
    manifest, epochs = killed / "config.json", max(saved) + 3
    manifest.write_text(manifest.read_text().replace("100000", str(epochs)))
    capsys.readouterr()
    run(GRID, killed, f"--config.train.epochs={epochs}")
    assert "Resuming" in capsys.readouterr().err
    assert all((f / f"round-{n}.npz").exists() for f, n in zip(folders, saved, strict=True))
    run(GRID, tmp_path / "whole", f"--config.train.epochs={epochs}")
    assert outputs(killed) == outputs(tmp_path / "whole")


@pytest.mark.parametrize("address", ["127.0.0.2:7070", "localhost:7070", "[::1]:7070"])
def test_the_coordinator_listens_on_the_named_address_alone(address):
    with mock.patch("sbias.runs.cluster.jax") as jax:
        join(address, Part(0, 2))
    assert jax.distributed.initialize.call_args.kwargs["coordinator_bind_address"] == address


class Store(dict):
    """Stands in for the coordinator, so that threads can play the processes."""

    key_value_set = dict.__setitem__

    def key_value_dir_get(self, folder):
        return [item for item in self.copy().items() if item[0].startswith(folder)]


def errors_of_two(folders, overrides):
    store = Store()
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        runs = [
            pool.submit(
                runner.run,
                settings.load_config(GRID.removeprefix("--config="), overrides[number]),
                folders[number],
                team=Cluster(Part(number, 2), store),
            )
            for number in range(2)
        ]
        return [each.exception() for each in runs]


def test_a_process_with_other_settings_stops_them_all(tmp_path):
    errors = errors_of_two([tmp_path] * 2, [{}, {"train.epochs": "3"}])
    assert {type(error) for error in errors} == {UserError, Stopped}
    assert all("with other settings or data" in str(error) for error in errors)
    assert not (tmp_path / "checkpoints").exists()


def test_hosts_that_share_no_disk_are_refused_before_training(tmp_path):
    for error in errors_of_two([tmp_path / "a", tmp_path / "b"], [{}, {}]):
        assert "do not all see the same" in str(error)
    assert not list(tmp_path.glob("*/checkpoints"))
