"""An edit to a module that the user's code imports never gives the old result."""

import importlib
import os
import py_compile
import sys
from pathlib import Path

import jax
import pytest

from sbias import runner, settings
from sbias.errors import UserError
from sbias.runs import workdir as workdirs
from sbias.user_code import own_modules, plugins

FILES = {
    "lab_rates.py": "RATE = 1\ndef rate(): return 10 * RATE",
    "lab_kit/__init__.py": "from .losses import loss",
    "lab_kit/losses.py": "from lab_rates import RATE\ndef loss(): return RATE",
    "lab_kit/late.py": "def loss():\n from . import losses\n return losses.loss()",
    "lab_space/inner/deep.py": "from lab_rates import RATE",
}
USES = [
    "from lab_rates import RATE\ndef f(): return RATE",
    "import lab_kit\ndef f(): return lab_kit.loss()",
    "import lab_kit.late\ndef f(): return lab_kit.late.loss()",
    "def f():\n from lab_kit import late\n return late.loss()",
    "def f():\n import lab_space.inner.deep as deep\n return deep.RATE",
    "import importlib\ndef f(): return importlib.import_module('lab_rates').RATE",
    "import importlib\nm = importlib.import_module('lab_' + 'rates')\ndef f(): return m.RATE",
]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(jax, "clear_caches", lambda: None)  # other tests share the programs
    for name, text in FILES.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    yield
    for name in [name for name in sys.modules if name.startswith("lab_")]:
        del sys.modules[name]


def edit(old="= 1", new="= 2", file="lab_rates.py"):
    """To the same size and time, so that Python takes the old .pyc for valid."""
    py_compile.compile(file, invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)
    status = os.stat(file)
    Path(file).write_text(Path(file).read_text().replace(old, new))
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


def in_a_cell(code):
    exec(code, names := {"__name__": "__main__"})
    return names["f"]


@pytest.mark.parametrize("code", USES)
def test_a_file_runs_and_records_its_modules_as_they_are_now(code):
    Path("mine.py").write_text(code)
    first, before = plugins.load_object("mine.py:f"), plugins.import_digests(["mine.py:f"])
    assert first() == 1 and plugins.load_object("mine.py:f") is first
    assert plugins.import_digests([("erm", "mine.py:f"), 3]) == before
    edit()
    assert plugins.load_object("mine.py:f")() == 2
    assert plugins.import_digests(["mine.py:f"])["lab_rates"] != before["lab_rates"]


@pytest.mark.parametrize("was_imported", [False, True])
def test_an_edit_from_before_the_first_run_counts(was_imported):
    Path("mine.py").write_text(USES[1])
    held = importlib.import_module("lab_kit") if was_imported else None
    edit()
    assert plugins.load_object("mine.py:f")() == 2
    assert not held or importlib.reload(held).loss() == 2


def test_two_files_share_a_module_and_a_mistake_in_it_can_be_corrected():
    Path("one.py").write_text(USES[0]), Path("two.py").write_text(USES[1])
    assert plugins.load_object("one.py:f")() == plugins.load_object("two.py:f")() == 1
    edit("= 1", "= x")
    with pytest.raises(UserError, match="NameError"):
        plugins.load_object("two.py:f")
    edit("= x", "= 2")
    assert plugins.load_object("one.py:f")() == plugins.load_object("two.py:f")() == 2


def test_a_module_on_a_path_that_the_file_adds_counts():
    os.mkdir("far"), Path("far/lab_far.py").write_text("RATE = 1")
    Path("mine.py").write_text("import sys\nsys.path.append('far')\nfrom lab_far import RATE")
    edit(file="far/lab_far.py")
    assert plugins.load_object("mine.py:RATE") == 2
    assert list(plugins.import_digests(["mine.py:RATE"])) == ["lab_far"]


def test_libraries_do_not_count_and_an_untouched_module_keeps_its_state(monkeypatch):
    Path("plain.py").write_text("import json, sbias, numpy as np\nfrom flax import linen")
    assert plugins.import_digests(["plain.py:np"]) == {}
    monkeypatch.setattr(own_modules, "_is_recent", lambda file: False)
    importlib.import_module("lab_rates").RATE = 5
    Path("mine.py").write_text(USES[0])
    assert plugins.load_object("mine.py:f")() == 5


@pytest.mark.parametrize("code", [*USES[1:], "from lab_rates import rate as f"])
def test_a_notebook_must_reload_an_edited_module(code):
    def record(function):
        return (spec := plugins.spec_of(function)), plugins.import_digests([spec])

    function = in_a_cell(code)
    before, result = record(function), function()
    assert record(function) == before
    edit()
    for _ in range(2):
        with pytest.raises(UserError, match="Python imported lab_rates") as caught:
            plugins.spec_of(function)
    exec(str(caught.value).splitlines()[1].strip(), {})
    function = in_a_cell(code)
    assert record(function) != before and function() == 2 * result


def test_a_module_that_holds_values_of_a_reloaded_one_is_refused():
    plugins.spec_of(function := in_a_cell("import lab_kit\nf = lambda: vars(lab_kit)['loss']()"))
    edit("= 1", "= 20")
    importlib.reload(sys.modules["lab_rates"])
    with pytest.raises(UserError, match=r"Python imported lab_kit\.losses, lab_kit,"):
        plugins.spec_of(function)


def test_a_function_from_before_the_reload_is_refused():
    function = in_a_cell("from lab_rates import rate as f")
    edit("10 * RATE", "200 * RATE")
    importlib.reload(sys.modules["lab_rates"])
    with pytest.raises(UserError, match="import and define again"):
        plugins.spec_of(function)


STUDY = """
import sbias, lab_kit
class Mine(sbias.GridStudy):
    request = classmethod(lambda cls, config: None)
    cells = job = None
"""


def test_a_workdir_does_not_continue_with_another_module():
    def manifest():
        config = settings.load_config("mine.py:Mine:smoke")
        return runner._manifest(config, runner.load_study(config), "")

    Path("mine.py").write_text(STUDY)
    before = manifest()
    assert not workdirs.differences(before, manifest())
    edit()
    assert list(workdirs.differences(before, manifest())) == ["your module lab_rates"]
