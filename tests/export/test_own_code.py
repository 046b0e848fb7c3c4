import linecache
import os
import subprocess
import sys
import types

import jax
import numpy as np
import pytest
from PIL import Image

import sbias
from sbias.core.predictor import Predictor
from sbias.data.dataset import Dataset, Split, render_as_is
from sbias.data.framing import Framing
from sbias.errors import UserError
from sbias.models.network import Network
from sbias.trained import Model
from sbias.user_code import plugins

IMAGES = np.random.default_rng(0).integers(256, size=(6, 8, 8, 3), dtype=np.uint8)
CELLS = (
    """
import functools
import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from flax.linen import gelu
import sbias

images = np.load("private.npy")
WIDTH, MEAN = 5, images.mean((0, 1, 2)) / 255
Dense = functools.partial(nn.Dense, kernel_init=nn.initializers.he_normal())
flat = lambda images: images.reshape(len(images), -1)

class Block(nn.Module):
    def __call__(self, x):
        return 0 * x
""",
    """
class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        return gelu(Dense(WIDTH)(x))

class Base(nn.Module):
    last: object = nn.relu

    @nn.compact
    def __call__(self, images, train=False):
        return self.last(Block()(flat(images - MEAN)))
""",
    """
class Mlp(Base):
    pass

class Adjusted(sbias.Tunable):
    def class_logits(self, variables, inputs, images):
        prior = jnp.bincount(inputs.data.train.label, length=2)
        logits = super().class_logits(variables, inputs, images)
        return logits - inputs.knobs["tau"] * jnp.log(prior)

class Nearest(sbias.Tunable):
    def predict(self, variables, inputs, images):
        known = inputs.data.images(inputs.pool, inputs.data.train)
        distances = ((flat(images)[:, None] - flat(known)) ** 2).sum(-1)
        return inputs.data.train.label[distances.argmin(1)][None]
""",
)


def in_a_notebook(monkeypatch, keeps_source=True):
    """As IPython runs cells: in a __main__ without a file, with their text in `linecache`."""
    main = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", main)
    for number, cell in enumerate(CELLS):
        name = f"<cell {number}>"
        if keeps_source:
            monkeypatch.setitem(
                linecache.cache, name, (len(cell), None, cell.splitlines(True), name)
            )
        exec(compile(cell, name, "exec"), vars(main))
    return main


def in_a_file(monkeypatch):
    with open("mine.py", "w") as file:
        file.write("".join(CELLS))
    return plugins.load_file("mine.py")


def model_of(code, learner="Adjusted"):
    network = Network(code.Mlp(last=jax.nn.tanh))
    shapes = jax.eval_shape(network.init, jax.random.key(0), IMAGES / 255)
    variables = jax.tree.map(lambda x: np.float32(np.random.RandomState(0).randn(*x.shape)), shapes)
    split = Split(np.arange(6), np.array([0, 0, 0, 0, 1, 1]), np.zeros(6, int))
    return Model(
        Predictor(
            *(
                ("a", "b"),
                (8, 8, 3),
                Framing(8, 8),
                {},
                0,
                getattr(code, learner)(network),
                variables,
            ),
            knobs={"tau": np.float32(2), "unbiased": split},
            data=Dataset(split, split, split, {}, render_as_is),
            pool=IMAGES,
        )
    )


@pytest.fixture(autouse=True)
def beside_private_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("private.npy", IMAGES)


@pytest.mark.parametrize("define", [in_a_notebook, in_a_file])
def test_own_classes_are_saved_with_what_they_use_and_no_more(define, tmp_path, monkeypatch):
    model = model_of(define(monkeypatch))
    model.save("model")
    os.remove("private.npy")
    code = (tmp_path / "model/own_code.py").read_text()
    assert "private" not in code and "Nearest" not in code and "._src" not in code
    assert '"runs_own_code": true' in (tmp_path / "model/model.json").read_text()
    loaded = sbias.load_model("model", trust_code=True)
    assert (loaded.predict_proba(IMAGES) == model.predict_proba(IMAGES)).all()


def test_another_process_needs_no_data_cache_or_compiler(saved, tmp_path, monkeypatch):
    model = model_of(in_a_notebook(monkeypatch))
    model.save("own")
    os.remove("private.npy")
    Image.fromarray(IMAGES[0]).save("new.png")
    bare = {"CXX": "false", "XDG_CACHE_HOME": str(tmp_path / "no"), "HF_HUB_OFFLINE": "1"}
    bare["PYTHONPATH"] = os.path.dirname(sbias.__path__[0])
    # The third finds its pipe closed.
    script = """
import os, sys
from sbias.predict import main
main(["--trust_code", "own", "new.png"]), main(["model", "new.png"])
reading, writing = os.pipe()
os.close(reading), os.dup2(writing, 1), main(["--trust_code", "own", "new.png"])
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, env=os.environ | bare, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (141, "")
    for line, each in zip(done.stdout.split()[1::2], (model, sbias.load_model(saved)), strict=True):
        printed = np.float32(line.split(",")[2:])
        np.testing.assert_allclose(printed, each.predict_proba("new.png")[0], atol=1e-6)


def test_classes_without_source_are_saved_compiled_and_left_as_they_were(monkeypatch):
    code = in_a_notebook(monkeypatch, keeps_source=False)
    model, members = model_of(code), dict(vars(code.Adjusted))
    model.save("model")
    loaded = sbias.load_model("model", trust_code=True)
    assert (loaded.predict_proba(IMAGES) == model.predict_proba(IMAGES)).all()
    assert all(vars(code.Adjusted)[name] is member for name, member in members.items())


def test_what_cannot_be_rebuilt_is_refused(tmp_path, monkeypatch):
    nearest = model_of(in_a_file(monkeypatch), "Nearest")
    assert nearest.predict_proba(IMAGES)[:, 1].tolist() == [0, 0, 0, 0, 1, 1]
    with pytest.raises(UserError, match="no training images"):
        nearest.save("model")
    changed = model_of(in_a_file(monkeypatch))
    (tmp_path / "mine.py").write_text("".join(CELLS).replace("- MEAN", "+ MEAN"))
    linecache.checkcache()
    with pytest.raises(UserError, match="computes something else"):
        changed.save("model")
    assert {path.name for path in tmp_path.iterdir()} == {"private.npy", "mine.py"}


def test_what_a_function_imports_from_the_users_module_is_saved(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_layers.py").write_text("def doubled(x):\n    return 2 * x\n")
    inner = "from own_layers import doubled as twice\n        return twice(Dense(WIDTH)(x))"
    (tmp_path / "mine.py").write_text("".join(CELLS).replace("return gelu(Dense(WIDTH)(x))", inner))
    model = model_of(plugins.load_file("mine.py"))
    model.save("model")
    expected = model.predict_proba(IMAGES)
    del sys.modules["own_layers"]
    os.remove("own_layers.py")
    loaded = sbias.load_model("model", trust_code=True)
    assert (loaded.predict_proba(IMAGES) == expected).all()
