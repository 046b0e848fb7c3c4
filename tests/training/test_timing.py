import jax
import numpy as np
import pytest

from sbias.data.catalog import load_sources
from sbias.host import compute
from sbias.models.cnn import CNN
from sbias.training import timing
from sbias.training.classifier import Classifier
from sbias.training.jobs import Job
from sbias.training.parallel import Layout
from sbias.training.sweep import Sweep

SOURCE = load_sources(["color_mnist"], max_train=16, max_test=8).sources["color_mnist"]
LEARNER = Classifier(CNN(widths=(2,)), batch_size=8)
JOBS = [Job({}, seed, LEARNER, 9, SOURCE.pool, SOURCE.dataset(seed)) for seed in (0, 1)]


def trained(folder, **fields):
    with compute.using("accelerator"):
        runs = Sweep(folder, 1, 2, **fields).run(JOBS)
    return np.stack([run.record.curves["loss"][1:] for run in runs])


@pytest.fixture
def timed(monkeypatch):
    """The forms that were really tried. Each then reports the seconds that the test sets."""
    tried, seconds, real = [], {}, timing._projected_seconds

    def projected(jobs, layout):
        assert real(jobs, layout) > 0
        tried.append("native" if timing.convolves(jobs[0], layout) else "product")
        if isinstance(answer := seconds[tried[-1]], Exception):
            raise answer
        return answer

    monkeypatch.setattr(timing, "_projected_seconds", projected)
    return tried, seconds


@pytest.mark.parametrize(
    ("native", "product", "chosen", "trials"),
    [
        (1e6, 1e5, "product", 2),
        (1e6, 1e7, "native", 2),
        (1e-9, 0, "native", 1),  # too short to repay another compilation
        (1e6, jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED"), "native", 2),
    ],
)
def test_the_faster_convolution_is_chosen(native, product, chosen, trials, timed):
    timed[1].update(native=native, product=product)
    with compute.using("accelerator"):
        assert timing.fastest_convolution(JOBS, lambda: Layout(1, 2)).form == chosen
    assert timed[0] == ["native", "product"][:trials]


def test_a_trial_leaves_no_trace_and_a_repeatable_sweep_makes_none(timed, tmp_path, capsys):
    timed[1].update(native=1e6, product=1e5)
    native = trained(tmp_path / "repeatable", keeps_layout=True)
    product = trained(tmp_path / "asked", convolution="product")
    assert not timed[0]
    np.testing.assert_allclose(native, product, rtol=1e-4)
    np.testing.assert_array_equal(trained(tmp_path / "timed"), product)
    assert "Using runtime.convolution=product" in capsys.readouterr().err
