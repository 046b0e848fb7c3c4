"""The engine, on a problem with a known answer: gradient descent on (w - target)²."""

import dataclasses
import os
import resource
import shutil
import signal
import threading

import jax
import numpy as np
import pytest
from orbax.checkpoint import v1 as ocp

from sbias.errors import UserError
from sbias.host import compute
from sbias.training import checkpoints, memory, sweep
from sbias.training.jobs import Job
from sbias.training.parallel import Layout
from sbias.training.sweep import Listener, Sweep
from sbias.training.team import Stopped, Team
from tests.toy.descent import TRACED, Descent


def job(seed=0, rounds=4, noise=0.0, rate=0.25, target=1.0):
    cell = {"rate": rate, "target": target}
    return Job(cell, seed, Descent(noise), rounds, None, np.float32(target), np.float32(rate))


def noisy(seeds, rounds=4):
    return [job(seed, rounds, noise=0.3) for seed in seeds]


def assert_same(outcomes, expected, tolerance=0.0):
    for a, b in zip(outcomes, expected, strict=True):
        trees = [(dataclasses.asdict(run.record), run.checkpoint()) for run in (a, b)]
        jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=tolerance), *trees)


class Stop(Listener):
    def trained(self, jobs, finished_rounds, losses):
        if finished_rounds == 3:
            raise KeyboardInterrupt


class Heard(Listener):
    def __init__(self):
        self.rounds, self.widths = [], []

    def trained(self, jobs, finished_rounds, losses):
        self.rounds.append(finished_rounds)
        self.widths.append(len(jobs))


def interrupt(directory, jobs):
    with pytest.raises(KeyboardInterrupt):
        Sweep(directory, checkpoint_seconds=0, listener=Stop()).run(jobs)


def test_curves_and_the_chosen_state_follow_the_closed_form(tmp_path):
    (outcome,) = Sweep(tmp_path).run([job()])
    record, w = outcome.record, 1 - 0.25 ** np.arange(5)  # each step halves the distance
    np.testing.assert_allclose(record.curves["w"], w)
    np.testing.assert_allclose(record.curves["loss"][1:], (1 - w[:-1]) ** 2 * (1 + 0.25) / 2)
    # The change between rounds sees the round before, and never runs before the first.
    np.testing.assert_allclose(record.curves["kicks"], [0, 0, w[1], w[1:3].sum(), w[1:4].sum()])
    assert (record.chosen_round, record.chosen["w"], record.last["w"]) == (2, w[2], w[4])


def test_the_untrained_state_is_never_chosen_and_ties_go_to_the_earliest(tmp_path):
    worsening, flat = Sweep(tmp_path).run([job(target=-1.0), job(target=0.0)])
    assert worsening.record.chosen_round == flat.record.chosen_round == 1


@pytest.mark.parametrize(("devices", "width"), [(2, 1), (1, 3), (2, 2)])
def test_a_seed_does_not_depend_on_its_neighbours_or_the_devices(tmp_path, devices, width):
    together = Sweep(tmp_path / "together", devices, width).run(noisy([3, 1, 4, 5, 9]))
    alone = [Sweep(tmp_path / "alone", 1, 1).run(noisy([seed]))[0] for seed in (4, 9)]
    assert_same([together[2], together[4]], alone, 1e-6)
    assert len({float(outcome.record.last["w"]) for outcome in together}) == 5


def test_an_interrupted_sweep_resumes_on_any_device_count(tmp_path):
    expected = Sweep(tmp_path / "whole").run(noisy(range(3)))
    for devices in (1, 2):
        interrupt(tmp_path / str(devices), noisy(range(3)))
        assert list((tmp_path / str(devices)).glob("*/seed-0/round-2.npz"))
        assert_same(Sweep(tmp_path / str(devices), devices).run(noisy(range(3))), expected, 1e-6)


def test_what_a_kill_leaves_half_written_is_ignored(tmp_path):
    interrupt(tmp_path / "run", noisy(range(2)))
    first, second = sorted((tmp_path / "run").glob("*/seed-*"))
    shutil.copytree(first / "round-2", first / "round-4")  # saved, but its record never was
    (first / "round-3.orbax-checkpoint-tmp").mkdir()
    (second / "round-2.npz").unlink()
    outcomes = Sweep(tmp_path / "run").run(noisy(range(2)))
    assert_same(outcomes, Sweep(tmp_path / "whole").run(noisy(range(2))))
    assert {path.name for path in first.iterdir()} == {
        f"round-{n}{s}" for n in (2, 4) for s in ("", ".npz")
    }


def test_more_seeds_and_rounds_equal_a_longer_sweep(tmp_path):
    Sweep(tmp_path / "grown").run(noisy([0, 1], rounds=2))
    grown = Sweep(tmp_path / "grown").run(noisy([0, 1, 2], rounds=5))
    assert_same(grown, Sweep(tmp_path / "whole").run(noisy([0, 1, 2], rounds=5)))


def test_finished_jobs_are_not_trained_again(tmp_path):
    first = Sweep(tmp_path).run(noisy([0, 1]))
    assert_same(Sweep(tmp_path, listener=Stop()).run(noisy([0, 1])), first)


def test_a_diverged_run_is_marked_and_leaves_the_others_alone(tmp_path):
    broken, fine = Sweep(tmp_path, 1, 2).run([job(rate=1e6), job()])
    assert (broken.record.diverged_round, fine.record.diverged_round) == (3, 0)
    assert broken.record.chosen_round == 1
    assert fine.record.last["w"] == 1 - 0.25**4


def test_a_grid_compiles_once_for_all_cells_chunks_and_rounds(tmp_path):
    Sweep(tmp_path).run([job(s, noise=0.01, target=t) for s in range(2) for t in (1.0, 2.0, 3.0)])
    assert TRACED.count(Descent(0.01)) == 1


def test_a_bare_orbax_call_opens_a_checkpoint_as_numpy(tmp_path):
    outcome, _ = Sweep(tmp_path).run([job(0), job(1)])
    tree = ocp.load(outcome.folder / "round-4")
    assert isinstance(tree["chosen"], np.ndarray)
    assert (tree["state"]["w"], tree["chosen"]) == (1 - 0.25**4, 1 - 0.25**2)


def flip_a_bit(path):
    largest = max((f for f in path.rglob("d/*") if f.is_file()), key=lambda f: f.stat().st_size)
    content = bytearray(largest.read_bytes())
    content[len(content) // 2] ^= 1
    largest.write_bytes(content)


def truncate_record(path):
    record = path.with_suffix(".npz")
    record.write_bytes(record.read_bytes()[:99])


@pytest.mark.parametrize("damage", [flip_a_bit, truncate_record, shutil.rmtree])
@pytest.mark.parametrize("rounds", [2, 3], ids=["finished", "unfinished"])
def test_a_damaged_checkpoint_falls_back_to_the_one_before(tmp_path, damage, rounds, capsys):
    (run,) = Sweep(tmp_path / "run", checkpoint_seconds=0).run(noisy([0], 2))
    damage(run.folder / "round-2")
    heard = Heard()
    outcomes = Sweep(tmp_path / "run", listener=heard).run(noisy([0], rounds))
    assert heard.rounds == list(range(2, rounds + 1))
    assert_same(outcomes, Sweep(tmp_path / "whole").run(noisy([0], rounds)))
    message = capsys.readouterr().err
    assert "round-2 is damaged" in message and "Falling back to round 1" in message
    assert (run.folder / "damaged-round-2.npz").exists()


def test_a_run_without_a_sound_checkpoint_starts_again(tmp_path, capsys):
    (run,) = Sweep(tmp_path).run([job()])
    truncate_record(run.folder / "round-4")
    assert Sweep(tmp_path).run([job()])[0].record.last == run.record.last
    assert "Training that run again" in capsys.readouterr().err


@dataclasses.dataclass(frozen=True)
class Bulky(Descent):
    def init(self, inputs):
        return super().init(inputs) | {"bulk": jax.random.normal(inputs.key, (1 << 19,))}

    def evaluate(self, state, inputs):
        return {"w": state["w"]}


def bulky(seeds, rounds):
    return [dataclasses.replace(job, learner=Bulky(0.3)) for job in noisy(seeds, rounds)]


def test_a_full_disk_is_named_and_loses_no_checkpoint(tmp_path, caplog):
    (run,) = Sweep(tmp_path / "run").run(bulky([0], 1))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))  # writes now fail half-way
    try:
        with pytest.raises(UserError, match=r"(?s)Cannot write .*round-2.*too large.*free space"):
            Sweep(tmp_path / "run", checkpoint_seconds=0).run(bulky([0], 3))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Traceback" not in caplog.text
    assert checkpoints.newest_sound_round(run.folder, pytest.fail) == 1
    # TensorStore's threads can still write after Orbax has raised. The next save clears that.
    assert_same(*(Sweep(tmp_path / name).run(bulky([0], 3)) for name in ("run", "whole")))
    assert {path.stem for path in run.folder.iterdir()} == {"round-1", "round-3"}
    assert len(list(run.folder.iterdir())) == 4


def test_a_failed_save_gives_back_the_space_that_it_took(tmp_path, monkeypatch):
    (run,) = Sweep(tmp_path).run(bulky([0], 1))

    def half_a_save(path, tree):
        path.with_suffix(".orbax-checkpoint-tmp").mkdir()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(checkpoints.orbax_io, "save", half_a_save)
    with pytest.raises(UserError, match="No space left"):
        Sweep(tmp_path).run(bulky([0], 2))
    assert sorted(path.name for path in run.folder.iterdir()) == ["round-1", "round-1.npz"]


def test_training_goes_on_during_a_save_but_not_past_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "_UNSAVED_BYTES", 0)  # as for a large network
    save, finished, on_disk = checkpoints.save, [threading.Event() for _ in range(5)], []

    def slow_save(folder, carry, record):
        assert finished[min(record.rounds + 1, 4)].wait(20), "training waits for this save"
        save(folder, carry, record)

    class Watch(Listener):
        def trained(self, jobs, finished_rounds, losses):
            on_disk.append(min(map(checkpoints.newest_round, folders)))
            finished[finished_rounds].set()

    expected = Sweep(tmp_path / "whole", 1, 3).run(noisy(range(3)))
    folders = [tmp_path / "run" / run.folder.relative_to(tmp_path / "whole") for run in expected]
    monkeypatch.setattr(checkpoints, "save", slow_save)
    assert_same(Sweep(tmp_path / "run", 1, 3, 0, Watch()).run(noisy(range(3))), expected)
    assert on_disk == [0, 0, 1, 2]


def test_sigterm_saves_the_round_in_progress_and_stops(tmp_path):
    class Preempt(Listener):
        def trained(self, jobs, finished_rounds, losses):
            if finished_rounds == 3:
                os.kill(os.getpid(), signal.SIGTERM)

    team, handler = Team(), signal.getsignal(signal.SIGTERM)
    with team.working(), pytest.raises(Stopped, match="SIGTERM"):
        Sweep(tmp_path / "run", listener=Preempt(), team=team).run(noisy(range(4)))
    assert signal.getsignal(signal.SIGTERM) == handler
    assert [path.name for path in tmp_path.glob("run/*/*/*.npz")] == ["round-3.npz"] * 2
    assert_same(*(Sweep(tmp_path / name).run(noisy(range(4))) for name in ("run", "whole")))


def test_sigterm_stops_at_once_where_there_is_nothing_to_save():
    with Team().working(), pytest.raises(Stopped):
        signal.raise_signal(signal.SIGTERM)


def test_an_accelerator_trains_as_many_runs_at_once_as_fit(tmp_path):
    jobs, heard = bulky(range(6), 1), Heard()
    with compute.using("accelerator"):
        assert memory.widest_layout(jobs[0], 6, 1) == Layout(1, 6)
        needed = memory.bytes_per_device(jobs[0], Layout(1, 6))
        assert needed > 6 * 4 * 2**19
        sweep = Sweep(tmp_path / "wide", 1, listener=heard, device_memory_gb=0.7 * needed / 1e9)
        wide = sweep.run(jobs)
    assert heard.widths == [3, 3]
    assert_same(wide[4:5], Sweep(tmp_path / "alone").run(jobs[4:5]), 1e-6)


@pytest.mark.parametrize(("keeps_layout", "widths"), [(False, [2, 2]), (True, [3, 1])])
def test_a_resumed_sweep_can_keep_the_width_that_it_began_with(tmp_path, keeps_layout, widths):
    Sweep(tmp_path, 1, 3).run(noisy(range(3), 1))
    heard = Heard()
    Sweep(tmp_path, 1, 3, listener=heard, keeps_layout=keeps_layout).run(noisy(range(7), 1))
    assert heard.widths == widths


def test_layouts_keep_their_limits_and_use_the_fewest_chunks():
    for runs in range(1, 40):
        for devices, width in [(1, 1), (2, 1), (1, 8), (2, 3), (2, 8)]:
            layout = Layout.for_runs(runs, devices, width)
            assert layout.devices <= devices and layout.width <= width
            assert -(-runs // layout.size) == -(-runs // (devices * width))
