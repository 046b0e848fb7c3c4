"""The digests by which objects from a notebook resume their own runs and no others."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from sbias.errors import UserError
from sbias.user_code import plugins

NOTEBOOK = """
import dataclasses, functools, threading
import flax.linen as nn, jax, numpy as np, optax
from sbias import Method, Need, Tunable

SCALE, TABLE, LOCK, WORDS = 2, np.arange(5000), threading.Lock(), {"a", "b", "c", "d"}
OPTIMIZER = optax.sgd(0.1)
weight, LOG = "unused", []

@jax.jit
def helper(x, power=3):
    return [SCALE * each**power for each in x] and helper

class Block(nn.Module):
    width: int = 6
    act: object = jax.nn.relu

    @nn.compact
    def __call__(self, images, train=False):
        return self.act(nn.Dense(self.width)(images + 7))

class Base(Tunable):
    @classmethod
    def obstacle(cls, problem):
        LOG.append(problem)
        return "none"

    @property
    def rate(self):
        return 0.25 if "a" in {"a", "e", "f"} else WORDS

@dataclasses.dataclass(frozen=True)
class Mine(Base):
    shift: float = 0.5
    more = staticmethod(functools.partial(max, 9))

    def loss(self, *arguments):
        return super().loss(*arguments), helper, TABLE, LOCK, OPTIMIZER, self.weight, BLOCK

BLOCK = Block(width=8)
METHOD = Method("my method", Mine, [Need.MINORITY], [{"gamma": 4.0}])
"""


def defined(code=NOTEBOOK):
    exec(code, names := {"__name__": "__main__"})
    return names


def spec(code=NOTEBOOK):
    return plugins.spec_of(defined(code)["METHOD"])


def test_it_is_the_same_after_a_restart():
    code = f"{NOTEBOOK}\nfrom sbias.user_code import plugins\nprint(plugins.spec_of(METHOD))"
    environment, root = os.environ | {"PYTHONHASHSEED": "7"}, Path(__file__).parent.parent
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, cwd=root)
    assert printed.decode().strip() == spec()


def test_it_ignores_comments_unused_names_and_use():
    assert spec("# moved\n\n" + NOTEBOOK.replace('"unused"', "1")) == spec()
    names = defined()
    names["Base"].obstacle(None)
    names["BLOCK"].init(jax.random.key(0), jax.numpy.ones((1, 2)))
    assert plugins.spec_of(names["METHOD"]) == spec()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= 2,", "= 3,"),
        ("np.arange(5000)", "np.arange(5000) * (np.arange(5000) != 2500)"),
        ('"d"', '"z"'),
        ("sgd(0.1)", "sgd(0.2)"),
        ("power=3", "power=2"),
        ("each**power", "each*power"),
        ("jax.nn.relu", "jax.nn.gelu"),
        ("images + 7", "images + 8"),
        ("nn.Dense(", "nn.DenseGeneral("),
        ('"none"', '"some"'),
        ("0.25", "0.75"),
        ("= 0.5", "= 0.6"),
        ("max, 9", "max, 10"),
        ("width=8", "width=9"),
        ("4.0", "5.0"),
        ("MINORITY", "GROUP_LABELS"),
    ],
)
def test_it_changes_with_anything_that_the_object_uses(old, new):
    assert spec(NOTEBOOK.replace(old, new)) != spec()


def test_it_follows_the_users_own_modules(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "own_helpers.py").write_text("RATE = 1")
    for code in ("import own_helpers\ndef f():\n", "def f():\n import own_helpers\n"):
        function = defined(code + " return own_helpers.RATE")["f"]
        before = plugins.spec_of(function)
        sys.modules["own_helpers"].RATE += 1
        assert plugins.spec_of(function) != before
    del sys.modules["own_helpers"]


def test_a_changed_constant_discards_compiled_programs_and_the_old_spec(monkeypatch):
    cleared, names = [], defined()
    monkeypatch.setattr(jax, "clear_caches", lambda: cleared.append(True))
    old = plugins.spec_of(names["METHOD"])
    assert plugins.load_object(old) is names["METHOD"] and not cleared
    names["SCALE"] = 5
    assert plugins.spec_of(names["METHOD"]) != old and cleared
    with pytest.raises(UserError, match="not defined here as it was"):
        plugins.load_object(old)
    monkeypatch.setattr(sys.modules["__main__"], "again", defined()["METHOD"], raising=False)
    assert plugins.load_object(old) is sys.modules["__main__"].again
