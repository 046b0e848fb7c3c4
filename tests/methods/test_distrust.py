import numpy as np
import pytest
from scipy import stats

from sbias.data.catalog import load_sources
from sbias.methods import distrust
from sbias.methods.shared import spectrum


def members_of(labels, attributes, classes=2, values=2):
    return np.array(
        [[(labels == y) & (attributes == a) for a in range(values)] for y in range(classes)],
        np.float32,
    )


def test_p_values_are_those_of_comparing_two_linear_models():
    random = np.random.RandomState(0)
    labels, attributes = random.randint(3, size=(2, 60))
    attributes[labels == 2] %= 2  # an empty group
    x = random.randn(60, 5) + labels[:, None] + np.outer(attributes, [0, 0.1, 0.3, 0.6, 1])
    members = members_of(labels, attributes, 3, 3)

    def squares(design):
        return ((x - design @ np.linalg.lstsq(design, x)[0]) ** 2).sum(0)

    by_class, by_group = squares(members.sum(1).T), squares(members.reshape(9, -1).T)
    expected = stats.f.sf((by_class - by_group) / 5 / (by_group / 52), 5, 52)
    np.testing.assert_allclose(distrust.p_values(np.float32(x), members), expected, rtol=2e-3)


def test_examples_in_no_group_are_ignored():
    random = np.random.RandomState(1)
    images, (labels, attributes) = random.rand(40, 4, 4, 3), random.randint(2, size=(2, 40))
    images = np.float32(images)
    members = members_of(labels, attributes) * (np.arange(40) < 24)
    padded = distrust.find_trust(images, members, 0.3)
    alone = distrust.find_trust(images[:24], members[..., :24], 0.3)
    assert 0 < alone["keep"].mean() < 1
    np.testing.assert_allclose(*(distrust.erase(t, images) for t in (padded, alone)), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "colors"),
    [
        ("color_mnist", ("red", "blue")),
        ("color_mnist", ("orange", "teal")),  # these differ in every channel
        ("texture_mnist", ("red", "blue")),
        ("shape_mnist", ("red", "blue")),
    ],
)
def test_erased_images_lose_the_attribute_and_keep_the_digit(name, colors):
    source = load_sources([name], colors=colors).sources[name]
    data = source.dataset(0)
    members = members_of(data.val.label, data.val.attribute)
    trust = distrust.find_trust(data.images(source.pool, data.val), members, 0.05)
    unseen = data.train.take(slice(199))
    swapped = unseen._replace(attribute=1 - unseen.attribute)
    before = [data.images(source.pool, examples) for examples in (unseen, swapped)]
    after = [np.asarray(distrust.erase(trust, images)) for images in before]
    assert np.abs(after[0] - after[1]).mean() < 0.02 * np.abs(before[0] - before[1]).mean()
    assert np.abs(after[0][2:] - after[0][:-2]).mean() > 0.02


def test_a_wave_of_any_phase_hides_from_pixels_and_is_erased_as_a_frequency():
    random = np.random.RandomState(2)
    labels, attributes = random.randint(2, size=(2, 200))
    rows, columns = np.indices((8, 8))
    along = np.where(attributes[:, None, None], rows, columns)
    waves = np.cos(np.pi / 2 * along + random.uniform(0, 2 * np.pi, (200, 1, 1)))[..., None]
    content = 0.1 * random.randn(200, 8, 8, 1) + labels[:, None, None, None]
    images, members = np.float32(content + waves), members_of(labels, attributes)

    assert distrust.find_trust(images, members, 1e-4)["keep"].all()
    keep = spectrum.trusted_frequencies(images, members, 1e-4)
    assert np.argwhere(keep[..., 0] == 0).tolist() == [[0, 2], [2, 0], [6, 0]]
    coefficients = np.fft.fft2(content, axes=(1, 2))
    coefficients[:, [0, 0, 2, 6], [2, 6, 0, 0]] = 0
    expected = np.fft.ifft2(coefficients, axes=(1, 2)).real
    np.testing.assert_allclose(spectrum.erase_frequencies(keep, images), expected, atol=1e-5)
