"""What a user's function may return, how its scores are matched, and on which rows it is judged."""

import gc
import weakref

import numpy as np
import pytest
from scipy import special

from sbias import classifiers, settings
from sbias.classifiers import identity
from sbias.errors import UserError
from tests.classifiers import samples
from tests.classifiers.samples import biased, brightness, fair, frame, load, pictures


@pytest.fixture(scope="module")
def two():
    return samples.source()


@pytest.fixture(scope="module")
def three():
    return samples.source(frame(classes=("ant", "bee", "cow")))


class Tensor:
    """Like PyTorch's with a gradient, it refuses to become an array directly."""

    def __init__(self, values):
        self.numpy = lambda: values
        self.detach = self.cpu = self.float = lambda: self

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")


FORMS = {
    "logits": lambda x: x,
    "probabilities": lambda x: special.softmax(x, 1),
    "log-probabilities": lambda x: special.log_softmax(x, 1),
    "lists": lambda x: x.tolist(),
    "a tensor": Tensor,
    "a tensor for each image": lambda x: (Tensor(row) for row in x),
    "an output of transformers": lambda x: {"logits": Tensor(x), "loss": None},
    "maps of one pixel": lambda x: x[:, :, None, None],
    "squeezed": np.squeeze,
    "a logit": lambda x: np.squeeze(x[:, 1] - x[:, 0]),
    "a probability": lambda x: special.softmax(x, 1)[:, 1:],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_scores_gives_the_same_probabilities(two, form):
    model, images = load(lambda images: FORMS[form](fair(images)), two), pictures(two, 33)
    expected = np.pad(special.softmax(fair(images), 1), ((0, 0), (0, 1)))
    np.testing.assert_allclose(model.probabilities(images), expected, atol=1e-6)
    assert model.probabilities([]).shape == (0, 3)


def test_a_logit_between_0_and_1_stays_a_logit(two):
    model = load(lambda images: brightness(images) - 0.5, two)
    assert model.probabilities([two.whole(1)])[0, 1] == pytest.approx(special.expit(0.5), abs=0.02)


def test_a_sigmoid_for_each_class_is_not_flattened(two):
    model = load(lambda images: special.expit(fair(images)), two)
    assert model.probabilities([two.whole(1)])[0, 1] > 0.9


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda images: fair(images) * np.nan, "NaN or infinite"),
        (lambda images: fair(images).T, r"returned the shape \(2, 32\)"),
        (lambda images: np.zeros((len(images), 2, 4)), "returned the shape"),
        (lambda images: None, "not an array of numbers: None"),
        (lambda images: ["cat"] * len(images), "not an array of numbers"),
        (lambda images: (fair(images), brightness(images)), "not an array of numbers"),
        (lambda images: fair(images).argmax(1) + 1, "Leave out any argmax"),
        (lambda images: fair(images, 5), "chooses among 5 classes.*data.classes"),
        (lambda images: fair(images)[:, ::-1], "--config.data.classes=dog,cat"),
        (lambda image: image.resize((8, 8)), r"line \d+ of test_functions.py: AttributeError"),
        (lambda images: fair(images) + np.random.normal(0, 0.2, (len(images), 2)), "two calls"),
        (lambda images: fair(images) - fair(images).mean(0), "two calls"),  # batch statistics
        (Tensor, "not a function"),
        (np.zeros(3), "is a ndarray.*data.prediction"),
        ("missing.onnx", "no file or folder missing.onnx"),
        ("folder/missing.pt", "no file or folder"),
    ],
)
def test_a_mistake_is_named(two, function, message):
    with pytest.raises(UserError, match=message):
        load(function, two)


def test_class_numbers_are_refused_for_three_classes(three):
    with pytest.raises(UserError, match="Leave out any argmax"):
        load(lambda images: fair(images, 3).argmax(1), three)


def test_the_function_gets_copies(two):
    def vandal(images):
        scores = fair(images)
        images.pop().paste(0, (0, 0, 16, 12))
        return scores

    images = pictures(two)
    load(vandal, two).probabilities(images)
    assert images == pictures(two)


def test_scores_follow_data_classes():
    data = samples.source(classes=("dog", "cat"))
    model = load(lambda images: fair(images)[:, ::-1], data)
    assert model.probabilities(pictures(data)).argmax(1).tolist() == data.labels[:6].tolist()


def test_classes_that_the_data_lacks_win_only_as_the_first_choice():
    data = samples.source(classes=("cat", "dog", "cow", "hen"))
    answers = np.array([[0.4, 0.0, 0.3, 0.3], [0.1, 0.3, 0.1, 0.5]])
    model = load(lambda images: answers[fair(images).argmax(1)], data)
    found = model.probabilities(pictures(data, 2))
    assert found.argmax(1).tolist() == [0, 2] and np.allclose(found.sum(1), 1)


def test_a_model_of_all_classes_runs_on_those_that_are_kept():
    data = samples.source(frame(classes=("ant", "bee", "cow")), keep="label!=ant")
    model = load(lambda images: fair(images, 3), data)
    assert model.probabilities(pictures(data)).argmax(1).tolist() == data.labels[:6].tolist()


@pytest.mark.parametrize(
    ("splits", "judged", "unseen", "is_unseen"),
    [
        (["train", "val", "test"], "test", False, True),
        (["train", "val"], "val", False, False),
        (["train", "val"], "val", True, True),
        (["test"], "test", False, True),
        (["train"], "train", False, False),
        ([""], "", False, False),
        ([""], "", True, True),
    ],
)
def test_the_rows_that_are_judged(tmp_path, splits, judged, unseen, is_unseen):
    table = frame(split=np.repeat(splits, 120 // len(splits)))
    data = samples.source(table)
    found = classifiers.judged(load(fair, data, unseen=unseen), data, tmp_path)
    assert found.rows.tolist() == table.index[table.split == judged].tolist()
    assert found.probabilities.argmax(1).tolist() == data.labels[found.rows].tolist()
    assert found.is_unseen == is_unseen == (not found.obstacle)


def test_a_test_image_of_a_training_subject_is_not_judged(tmp_path):
    patients = np.r_[np.arange(119), 0]
    table = frame(split=np.repeat(["train", "test"], 60), patient=patients)
    data = samples.source(table, subject="patient")
    assert classifiers.judged(load(fair, data), data, tmp_path).rows.tolist() == [*range(60, 119)]


def test_judging_resumes(two, tmp_path):
    seen, most = [], np.inf

    def counting(images):
        if len(seen) >= most:
            raise KeyboardInterrupt
        seen.extend(images)
        return fair(images)

    model = load(counting, two)
    seen.clear()
    most = 64
    with pytest.raises(KeyboardInterrupt):
        classifiers.judged(model, two, tmp_path)
    most = np.inf
    assert len(classifiers.judged(model, two, tmp_path).rows) == len(seen) == 120


def test_a_model_is_known_by_its_outputs(two):
    def is_same(function, scale=1.0):
        first = load(lambda images: scale * fair(images), two)
        return identity.agree(first.signature, load(function, two).signature)

    assert is_same(lambda images: special.softmax(fair(images), 1))
    assert is_same(lambda images: fair(images).astype(np.float16))
    assert not is_same(lambda images: 1.05 * fair(images))
    assert not is_same(lambda images: 0.01 * biased(images), scale=0.001)  # both are near chance


def test_models_that_agree_on_every_image_differ_if_only_one_uses_the_mark():
    data = samples.source(frame(marked=np.arange(120) % 2))
    hard = load(lambda images: np.eye(2)[fair(images).argmax(1)], data)
    marked, images = load(biased, data), pictures(data, 120)
    assert np.array_equal(hard.probabilities(images), marked.probabilities(images))
    assert not identity.agree(hard.signature, marked.signature)


def test_a_network_is_neither_copied_nor_kept():
    class Network:
        __call__ = staticmethod(fair)

        def __reduce_ex__(self, protocol):
            raise AssertionError("it was pickled")

    network = Network()
    assert settings.load_config("audit", {"model.path": network}).model.path.startswith("Network@")
    settings.load_config("audit", {"model.path": fair})
    kept = weakref.ref(network)
    del network
    gc.collect()
    assert kept() is None
