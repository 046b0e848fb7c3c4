import concurrent.futures
import dataclasses
import io
import itertools
import os
import shutil
import threading
import types

import numpy as np
import pytest

from sbias.host import counting, relay
from sbias.host import store as stores
from sbias.host.store import Store

KEYS = np.random.default_rng(0).integers(2**64, size=600, dtype=np.uint64)


def arrays_of(keys):
    return np.stack([keys % 1000, keys % 77], 1).astype(np.float32)


def make(folder):
    return Store.of(folder, "test", (2,), np.dtype(np.float32))


def computed(store, keys=KEYS, meanwhile=lambda position: None):
    """Loads the keys, checks their arrays, and returns the positions that had to be computed."""
    asked = []

    def compute(positions):
        for position in positions:
            meanwhile(position)
            asked.append(position)
            yield arrays_of(keys[[position]])

    np.testing.assert_array_equal(store.load(keys, compute, "Things"), arrays_of(keys))
    return asked


def clock(monkeypatch, module, step):
    ticks = itertools.count(0, step)
    monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: next(ticks)))


def test_each_key_is_computed_once_in_whatever_company(tmp_path):
    store = make(tmp_path)
    assert computed(store, KEYS[[5, 3, 5]]) == [0, 1]
    assert computed(store, KEYS[:7]) == [0, 1, 2, 4, 6]
    assert computed(store, KEYS[6::-1]) == []
    assert len(computed(Store.of(tmp_path, "other", (2,), store.dtype), KEYS[:7])) == 7


@pytest.mark.parametrize(("seconds_each", "lost"), [(0, 300 - stores.SAVE_ARRAYS), (30, 0)])
def test_a_kill_loses_little(tmp_path, monkeypatch, seconds_each, lost):
    """A copy of the folder in mid-run is what a kill would leave."""
    clock(monkeypatch, stores, seconds_each)
    monkeypatch.setattr(os, "fsync", lambda _: None)

    def kill(position):
        if position == 300:
            shutil.copytree(tmp_path / "run", tmp_path / "killed")

    computed(make(tmp_path / "run"), KEYS[:310], kill)
    assert computed(make(tmp_path / "killed"), KEYS[:310]) == list(range(300 - lost, 310))


@pytest.mark.parametrize("name", ["values", "index"])
@pytest.mark.parametrize("fault", ["cut", "flipped", "zeroed", "trailing", "deleted"])
def test_only_what_is_damaged_is_computed_again(tmp_path, name, fault):
    store = make(tmp_path)
    computed(store, KEYS[:10])
    file = store.folder / name
    whole = file.read_bytes()
    content, most = {
        "cut": (whole[:-3], 1),
        "flipped": (whole[:9] + bytes([whole[9] ^ 1]) + whole[10:], 1),
        "zeroed": (bytes(24) + whole[24:], 3),
        "trailing": (whole + b"half", 0),
        "deleted": (b"", 10),
    }[fault]
    file.write_bytes(content) if content else file.unlink()
    assert min(most, 1) <= len(computed(store, KEYS[:12])) - 2 <= most
    assert computed(store, KEYS[:12]) == []


def test_writers_at_the_same_time_share_equal_work_and_keep_their_own(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "SAVE_ARRAYS", 7)
    jobs, together = [KEYS[:100], KEYS[:100], KEYS[100:200]], threading.Barrier(2, timeout=60)

    def meet(position):
        if position == 50:
            together.wait()

    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        asked = list(threads.map(lambda keys: computed(make(tmp_path), keys, meet), jobs))
    assert sorted(map(len, asked)) == [0, 100, 100]
    assert computed(make(tmp_path), KEYS[:200]) == []


def test_hosts_with_caches_of_their_own_divide_the_work_through_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "BLOCK", 50)
    together = threading.Barrier(2, timeout=60)

    def host(name):
        asked = []

        def compute(positions):
            if not asked:
                together.wait()  # so each holds a block at the same time
            asked.extend(positions)
            yield arrays_of(KEYS[positions])

        with relay.through(tmp_path / "common"):
            arrays = relay.load(make(tmp_path / name), KEYS, compute, "Things")
        np.testing.assert_array_equal(arrays, arrays_of(KEYS))
        return asked

    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        first, second = threads.map(host, "ab")
    assert first and second and sorted(first + second) == list(range(len(KEYS)))
    assert host("late") == []
    assert computed(make(tmp_path / "a")) == computed(make(tmp_path / "b")) == []


def test_a_failed_writer_keeps_its_work_and_frees_its_block(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "BLOCK", 50)
    store, steps = dataclasses.replace(make(tmp_path), is_divided=True), itertools.count(-100)
    with pytest.raises(ZeroDivisionError) as _keeps_its_frames:
        computed(store, KEYS, lambda _: 1 / next(steps))
    assert len(computed(store)) == len(KEYS) - 100


def test_a_log_gets_lines_with_the_time_left(monkeypatch, capsys):
    clock(monkeypatch, counting, 4)
    assert list(counting.counted("abcde", "Letters", total=10, done=5)) == list("abcde")
    assert capsys.readouterr().err.splitlines() == [
        "Letters: 7 of 10 (70%), 00:08 gone, 00:12 left",
        "Letters: 10 of 10 (100%), 00:20 gone, 00:00 left",
    ]


def test_a_terminal_gets_a_bar_instead(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr(counting, "QUIET_SECONDS", 0)
    list(counting.counted("abcde", "Letters", total=10, done=5))
    assert "5/10" in terminal.getvalue() and "gone" not in terminal.getvalue()
