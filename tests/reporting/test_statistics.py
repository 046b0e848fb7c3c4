import numpy as np
import pytest
from scipy import stats

from sbias.reporting.statistics import area_under_curve, binomial_interval, mean_band, mean_interval

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("count", [2, 5, 40])
def test_mean_interval_matches_scipy_on_the_finite_values(count):
    values = np.random.default_rng(count).normal(size=count)
    mean, interval = mean_interval([np.nan, *values, np.inf])
    assert mean == pytest.approx(values.mean())
    assert interval == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_undefined_means_and_intervals_are_nan():
    np.testing.assert_equal(mean_interval([]), (np.nan, (np.nan, np.nan)))
    np.testing.assert_equal(mean_interval([np.nan]), (np.nan, (np.nan, np.nan)))
    np.testing.assert_equal(mean_interval([3.0]), (3.0, (np.nan, np.nan)))
    assert np.isnan(binomial_interval(0, 0)).all()


def test_band_covers_the_true_mean_95_times_in_100_despite_gaps():
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(6, 20_000))
    samples[:2][rng.random((2, 20_000)) < 0.5] = np.nan
    _, low, high = mean_band(samples)
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("correct", [0, 1, 17, 30])
def test_binomial_interval_matches_scipy(correct):
    expected = stats.binomtest(correct, 30).proportion_ci(method="wilson")
    assert binomial_interval(correct, 30) == pytest.approx(tuple(expected))


def test_area_is_the_mean_height():
    curves = [[0.7, 0.7, 0.7], [0, 0.5, 1], [0, 1, 1]]
    np.testing.assert_allclose(area_under_curve(curves), [0.7, 0.5, 0.75])
    assert area_under_curve([0.3]) == 0.3
    assert np.isnan(area_under_curve([]))
