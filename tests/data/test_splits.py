import numpy as np

from sbias.data import splits


def test_counts_are_exact_and_every_prefix_keeps_the_shares():
    rng = np.random.default_rng(0)
    for _ in range(300):
        counts = rng.integers(1, 300, 2)
        correlation = rng.choice([0, 0.5, 0.9, 1, rng.random()])
        label, attribute = splits.arrange(counts.tolist(), correlation)
        np.testing.assert_array_equal(np.bincount(label), counts)
        np.testing.assert_array_equal(label, splits.arrange(counts.tolist(), 0.5)[0])
        aligned = np.bincount(label, attribute == label)
        assert (abs(aligned - correlation * counts) <= 0.5 + 1e-6).all()
        running = np.eye(4)[2 * label + attribute].cumsum(axis=0)
        ideal = np.arange(1, len(label) + 1)[:, None] * running[-1] / len(label)
        assert abs(running - ideal).max() < 1


def test_the_attribute_alone_is_at_chance_on_two_odd_classes():
    label, attribute = splits.arrange([2979, 2959], splits.UNBIASED)
    assert (label == attribute).mean() == 0.5
