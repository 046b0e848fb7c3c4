import configparser
from pathlib import Path

import numpy as np
import pytest

from sbias import settings
from sbias.configuration import limits
from sbias.configuration.specs import split_spec
from sbias.errors import UserError
from sbias.settings import load_config

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("text", ["(1, 2)", "[1,2]", "1,2", " 1 , 2 ,", "range(1, 3)"])
def test_lists_may_be_typed_in_any_usual_way(text):
    assert load_config("evo_heads", {"seeds": text}).seeds == (1, 2)


def test_values_take_the_type_of_their_field():
    typed = {"k": "7", "arms": "('erm',)", "data.alpha": "1", "model.batch_norm": "True"}
    config = load_config("configs/evo_heads.py:smoke", typed)
    assert (config.k, config.arms, config.model.batch_norm) == ((7,), ("erm",), True)
    assert isinstance(config.data.alpha, float)


@pytest.mark.parametrize(
    ("field", "given", "value"),
    [
        ("seeds", range(2), (0, 1)),
        ("seeds", np.arange(2), (0, 1)),
        ("seeds", [np.uint8(3)], (3,)),
        ("k", 7, (7,)),
        ("arms", {"erm", "evolution"}, ("erm", "evolution")),
        ("train.epochs", np.int64(3), 3),
        ("train.epochs", 1e3, 1000),
        ("data.alpha", 1, 1.0),
        ("data.alpha", np.float32(0.1), 0.1),
        ("model.batch_norm", np.True_, True),
        ("data.dir", Path("digits"), "digits"),
    ],
)
def test_overrides_take_python_values(field, given, value):
    assert repr(load_config("evo_heads", {field: given})[field]) == repr(value)


@pytest.mark.parametrize(
    ("field", "given"),
    [
        ("train.epochs", 2.7),
        ("train.epochs", True),
        ("train.epochs", None),
        ("train.epochs", [2]),
        ("train.epochs", float("inf")),
        ("data.alpha", np.True_),
        ("data.alpha", float("nan")),
        ("data.dir", None),
        ("model.batch_norm", 2),
        ("seeds", [0.5]),
        ("seeds", [[0, 1]]),
        ("seeds", range(10**30)),
    ],
)
def test_python_values_are_refused_like_flags(field, given):
    with pytest.raises(UserError, match=field):
        load_config("evo_heads", {field: given})


@pytest.mark.parametrize(
    ("name", "field", "given"),
    [
        ("evo_heads", "seeds", range(10**5)),
        ("evo_heads", "k", 10**9),
        ("evo_heads", "model.widths", (8, 10**6)),
        ("evo_heads", "train.batch_size", 10**9),
        ("evo_heads", "train.epochs", 10**9),
        ("simplicity", "pruning.levels", 10**9),
        ("lottery", "tickets", "1/0.5,1000000000/0.5"),
        ("vit_heads", "model.heads", 10**9),
        ("cartpole", "model.width", 10**6),
        ("irm_cmnist", "irm.width", 10**6),
    ],
)
def test_sizes_beyond_the_limits_are_refused(name, field, given):
    with pytest.raises(UserError, match=f"{field} can .* at most"):
        load_config(name, {field: given})


def test_the_limits_are_reached_name_real_fields_and_are_documented():
    most = {"seeds": range(limits.MOST_VALUES), "model.widths": 65_536}
    assert len(load_config("evo_heads", most).seeds) == limits.MOST_VALUES
    fields = (f for n in settings.shipped_configs() for f in settings.default_fields(n, "quick"))
    endings = {field.rpartition(".")[2] for field in fields}
    page = (ROOT / "docs" / "running.md").read_text(encoding="utf-8")
    for limit, names in limits.LARGEST.items():
        assert set(names) <= endings
        assert f"| {limit:,} | {', '.join(f'`{name}`' for name in names)} |" in page


def test_a_config_that_a_program_assigned_or_built_is_checked_and_completed():
    config = load_config("evo_heads")
    config.k = [np.int64(3)]
    assert repr(settings.checked(config).k) == "(3,)"
    config.k = (2.5,)
    with pytest.raises(UserError, match="k takes a whole number"):
        settings.checked(config)
    assert settings.checked(settings.defaults.base_config("evo_heads", "quick")).k == (100,)


def test_a_windows_drive_is_no_preset():
    assert split_spec(r"C:\work\mine.py") == (r"C:\work\mine.py", "quick")
    assert split_spec(r"C:\work\mine.py:paper") == (r"C:\work\mine.py", "paper")


def test_an_own_config_file_loads_as_windows_saves_it(tmp_path):
    text = (ROOT / "configs" / "evo_heads.py").read_text(encoding="utf-8").replace("(100,)", "(3,)")
    (tmp_path / "mine.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_config(str(tmp_path / "mine.py")).k == (3,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no get_config"),
        ("def get_config(:", "SyntaxError"),
        ("get_config = str", "must return"),
    ],
)
def test_a_broken_config_file_is_named(tmp_path, text, cause):
    (tmp_path / "mine.py").write_text(text)
    with pytest.raises(UserError, match=cause):
        load_config(str(tmp_path / "mine.py"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("(100,)", "100", "a value like"),
        ("config.heads.scale", "config.heads.scael", "Did you mean heads.scale"),
    ],
)
def test_a_slip_in_an_edited_config_is_named(tmp_path, old, new, cause):
    text = (ROOT / "configs" / "evo_heads.py").read_text(encoding="utf-8").replace(old, new)
    (tmp_path / "mine.py").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=cause):
        load_config(str(tmp_path / "mine.py"))


def test_the_wheel_lists_every_package():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    folders = (path.parent.relative_to(ROOT) for path in ROOT.glob("sbias/**/__init__.py"))
    expected = {".".join(folder.parts) for folder in folders} | {"sbias.configs"}
    assert set(setup["options"]["packages"].split()) == expected
