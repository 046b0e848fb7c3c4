"""A user's bias and selection rule, starting from the examples in the docs."""

import re
import runpy
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sbias
from sbias import main, runner, settings
from sbias.configuration.specs import PACKAGES
from sbias.errors import UserError
from sbias.methods.evolution import Evolution
from sbias.reporting.results import find, select
from sbias.runs import repeating
from sbias.training.classifier import State
from sbias.training.evaluation import swap_attribute
from sbias.training.learner import Inputs
from tests.test_docs import ROOT, commands

PAGE = "docs/own_functions.md"
FILES = dict(
    re.findall(
        r"Save this as `(.+?)`:\s+```python\n(.*?)```",
        (ROOT / PAGE).read_text(encoding="utf-8"),
        re.DOTALL,
    )
)
FRAME = {"data.plant": "mine.py:frame"}
SMALL = {"seeds": "0", "model.widths": "4,", "data.max_train": "128", "data.max_test": "64"}
INSIDE = np.pad(np.ones((24, 24), bool), 2)


@pytest.fixture(autouse=True)
def with_the_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, code in FILES.items():
        Path(name).write_text(code, encoding="utf-8")


def study(name, fields):
    return runner.load_study(settings.load_config(f"{name}:smoke", fields))


def as_documented(index, fields):
    """The spec and fields of the page's command, at the size of a test."""
    values, overrides = main.parse(list(commands(PAGE))[index])
    return f"{values.config}:smoke", overrides | SMALL | fields


@pytest.fixture(scope="module")
def framed(tmp_path_factory):
    file = tmp_path_factory.mktemp("bias") / "mine.py"
    file.write_text(FILES["mine.py"], encoding="utf-8")
    return study("bias_demo", {"data.plant": f"{file}:frame"}).task.source()


def test_the_examples_are_short():
    assert [len(code.splitlines()) < 15 for code in FILES.values()] == [True, True]


def test_alpha_blends_the_drawn_frame_into_the_digit(framed):
    full, faint = (framed.dataset(0, alpha=alpha) for alpha in (1.0, 0.25))
    digits = np.repeat(framed.pool[full.val.row] / 255, 3, axis=-1)
    images = np.asarray(full.images(framed.pool, full.val))
    np.testing.assert_allclose(images[:, INSIDE], digits[:, INSIDE], atol=1e-6)
    colours = np.array([[0, 1, 0], [1, 0, 1]])[full.val.attribute]
    expected = images[:, 0, 0].max(-1)[:, None] * colours
    np.testing.assert_allclose(images[:, -1, 5], expected, atol=1e-6)
    blend = 0.75 * digits + 0.25 * images
    np.testing.assert_allclose(faint.images(framed.pool, faint.val), blend, atol=1e-6)
    assert full.images(framed.pool, full.val.take(slice(0))).shape == (0, 28, 28, 3)


def test_a_key_belongs_to_the_image_alone(framed):
    data = framed.dataset(0)

    def brightness(data, examples, pool=framed.pool):
        return np.asarray(data.images(pool, examples))[:, 0, 0].max(-1)

    own = brightness(data, data.val)
    assert len(set(own)) == len(own) and own.mean() == pytest.approx(0.75, abs=0.04)
    np.testing.assert_array_equal(brightness(data, swap_attribute(data, data.val)), own)
    moved = data.val._replace(row=len(framed.pool) - 1 - data.val.row)
    np.testing.assert_array_equal(brightness(framed.dataset(1), moved, framed.pool[::-1]), own)


def test_the_digits_keep_their_splits_and_correlation(framed):
    usual = study("bias_demo", {"datasets": "color_mnist"}).task.source()
    for bias in ({"correlation": 0.75}, {"biased": False}):
        ours, theirs = (source.dataset(3, **bias) for source in (framed, usual))
        np.testing.assert_array_equal(ours.train, theirs.train)
        assert np.mean(ours.train.label == ours.train.attribute) == pytest.approx(
            bias.get("correlation", 0.5), abs=0.01
        )
    assert framed.group_names[1] == "two with frame 1"


def test_a_named_bias_is_planted_in_the_first_digits():
    fields = {"data.plant": "box", "datasets": "cats_and_dogs,two_bin_mnist,color_mnist"}
    (source,) = study("bias_demo", fields).task.sources.values()
    data = source.dataset(0)
    assert source.class_names == ("0–4", "5–9")
    assert data.images(source.pool, data.val).shape == (199, 28, 28, 3)
    with pytest.raises(UserError, match="not on cats_and_dogs"):
        study("bias_demo", fields | {"datasets": "cats_and_dogs"})


def test_a_function_object_draws_on_own_data_of_three_classes():
    images = np.random.default_rng(0).integers(256, size=(60, 8, 8), dtype=np.uint8)
    fields = {"data.path": sbias.from_arrays(images, ["ant", "bee", "cow"] * 20)}

    def channel(image, attribute, key):
        return image.at[:, :, attribute].set(1)

    source = study("bias_demo", fields | {"data.plant": channel}).task.source()
    data = source.dataset(0)
    expected = np.repeat(images[data.test.row, :, :, None] / 255, 3, axis=-1)
    expected[np.arange(data.test.size), :, :, data.test.attribute] = 1
    np.testing.assert_allclose(data.images(source.pool, data.test), expected, atol=1e-6)
    # JAX clamps an index, so the example's two colours would silently serve three classes.
    with pytest.raises(UserError, match="attributes 1 and 2 alike"):
        study("bias_demo", fields | FRAME)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("image[..., 0]", r"shape \(28, 28\), not \(28, 28, 3\)"),
        ("None", "returns a NoneType"),
        ("255 * image", "values from 0 to 255"),
        ("image / attribute", "NaN"),
        ("image if attribute else 1 - image", r"(?s)line 3: TracerBool.*jnp\.where"),
        ("image * np.random.rand()", "two results for the same arguments"),
    ],
)
def test_a_wrong_bias_is_refused(body, cause):
    code = f"import numpy as np\ndef frame(image, attribute, key):\n    return {body}\n"
    Path("mine.py").write_text(code, encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        study("bias_demo", FRAME)


def test_a_rule_gets_the_heads_and_their_validation_accuracies():
    job = study("evo_heads", {"arms": "rules.py:elitist", "k": 3}).job(
        {"arm": "elitist", "k": 3}, 0
    )
    state = State({"heads": 100 * jnp.arange(3.0)[:, None]}, ())
    # The last two predictors are the heads' combinations, and test data must play no part.
    scores = np.array([1, 7, 3, 9, 9])[:, None]
    metrics = {"val_correct": scores, "val_count": np.array([9]), "test_correct": -scores}
    inputs = Inputs(jax.random.key(0), None, None, job.knobs)
    heads = jax.jit(job.learner.between)(state, metrics, inputs, 1).variables["heads"].ravel()
    assert heads[0] == 100 and 0 < abs(heads[1:] - 100).min() < abs(heads[1:] - 100).max() < 3


def erm(key, heads, accuracies):
    return heads


@pytest.mark.parametrize(
    ("arm", "cause"),
    [
        (lambda key, heads, accuracies: heads[:10], r"shape \(10, 64\), not \(20, 64\)"),
        (lambda heads, accuracies: heads, r"(?s)takes 2 positional.*\(key, heads, accuracies\)"),
        (erm, "name of another arm"),
        ("rules.py:jax", "is a module"),
        ("elitist", r"choose from .*file\.py:name"),
    ],
)
def test_a_wrong_rule_is_refused(arm, cause):
    with pytest.raises(UserError, match=cause):
        study("evo_heads", {"arms": [arm], "k": (10, 20)})


@pytest.mark.parametrize(
    ("file", "fields"), [("mine.py", FRAME), ("rules.py", {"arms": "rules.py:elitist"})]
)
def test_the_fingerprint_covers_the_code(file, fields):
    before = study("evo_heads", fields).data.fingerprint
    Path(file).write_text(FILES[file].replace("5", "6"), encoding="utf-8")
    assert study("evo_heads", fields).data.fingerprint != before


@pytest.mark.slow
def test_the_command_of_a_bias(tmp_path, monkeypatch):
    training = {"train.epochs": 40, "train.optimizer": "adam", "train.learning_rate": 0.003}
    spec, fields = as_documented(0, training | {"data.correlation": 1.0})
    results = sbias.run(spec, workdir="run", overrides=fields)
    flips = {arm: find(results.rows, "flip_rate", arm=arm).mean for arm in ("biased", "unbiased")}
    assert flips["biased"] > 0.5 and flips["unbiased"] < 0.1 and not results.claims

    results.model(arm="unbiased").save("model")
    with pytest.raises(UserError, match=r"would run Python code: mine\.py:frame"):
        sbias.load_model("run", arm="unbiased")
    (tmp_path / "elsewhere").mkdir()
    with monkeypatch.context() as patch:
        patch.chdir("elsewhere")
        plan = repeating.same_data("audit:smoke", tmp_path / "run", {}, trust_code=True)
        assert plan.config.data.plant == f"{tmp_path / 'mine.py'}:frame"

    Path("mine.py").write_text(FILES["mine.py"].replace("2:-2", "3:-3"), encoding="utf-8")
    with pytest.raises(UserError, match="data fingerprint"):
        sbias.run(spec, workdir="run", overrides=fields)
    Path("mine.py").unlink()
    assert sbias.load_model("model").predict(np.zeros((1, 28, 28, 3), np.uint8)).shape == (1,)


@pytest.mark.slow
def test_the_command_of_a_rule():
    spec, fields = as_documented(1, {"k": "30,10,5", "seeds": "0,1,2"})
    results = sbias.run(spec, workdir="run", overrides=fields)
    assert {row.cell["k"] for row in select(results.rows, arm="elitist")} == {5, 10, 30}
    assert Path("run/figures/k.png").is_file()
    assert "Your rule elitist scores" in results.summary
    ours, theirs = (
        find(results.rows, selection="val", arm=arm, k=30).mean for arm in ("elitist", "evolution")
    )
    assert f"gain over evolution is {100 * (ours - theirs):+.1f} points" in results.summary
    results.model(arm="elitist", k=10).save("model")
    assert sbias.load_model("model").class_names == ("two", "six")


@pytest.mark.slow
def test_the_published_rule_as_a_function_repeats_evolution():
    def published(key, heads, accuracies):
        return Evolution().next_generation(key, heads, accuracies)

    arms = ["evolution", published, runpy.run_path("rules.py")["elitist"]]
    results = sbias.run("evo_heads:smoke", workdir="run", overrides=SMALL | {"arms": arms, "k": 10})
    ours, theirs, other = (
        results.model(arm=arm)._predictor.variables["heads"]
        for arm in ("published", "evolution", "elitist")
    )
    np.testing.assert_array_equal(ours, theirs)
    assert not np.allclose(ours, other) and not Path("run/figures/k.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [name for name in PACKAGES if name not in ("irm_cmnist", "cartpole", "cartpole_search")]
)
def test_every_study_takes_the_bias(name):
    fewer = {"compare": {"arms": "erm,dfr"}, "distance": {"models": "conv-1"}}
    results = sbias.run(f"{name}:smoke", seeds=[0], overrides=FRAME | fewer.get(name, {}))
    assert "with a planted frame" in Path(f"runs/{name}-smoke/report.html").read_text("utf-8")
    assert results.rows
