"""The manual's examples, commands, links and API, read from its own text."""

import ast
import functools
import importlib
import inspect
import re
import shlex
import shutil
import urllib.parse
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

import sbias
from sbias import main, runner, settings

ROOT = Path(__file__).parent.parent
DOCS = sorted(path.relative_to(ROOT).as_posix() for path in ROOT.glob("docs/**/*.md"))
PAGES = ["README.md", "CONTRIBUTING.md", *DOCS]
WRITTEN = [page for page in PAGES if page != "docs/results.md"]
STORED = ROOT / "tests" / "release_1" / "evo_heads"


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page, language):
    return [token.content for token in tokens(page) if token.info == language]


def execute(page, **names):
    assert blocks(page, "python")
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    return names


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_example_of_predictions():
    assert execute("docs/predictions.md")["results"].claims[0].answer == "Shortcut found"


def test_the_example_of_your_model():
    assert execute("docs/your_model.md")["results"].claims[1].answer == "Model relies on it"


def test_no_python_example_is_left_out():
    assert {page for page in WRITTEN if blocks(page, "python")} == {
        "docs/api.md",
        "docs/checkpoints.md",
        "docs/data.md",
        "docs/models.md",  # in saved/test_methods.py
        "docs/own_data.md",
        "docs/own_functions.md",  # in test_own_functions.py
        "docs/own_methods.md",  # in studies/test_compare.py
        "docs/own_studies.md",  # in test_own_study.py
        "docs/predictions.md",
        "docs/pretrained.md",
        "docs/studies/simplicity.md",
        "docs/studies/vit_heads.md",
        "docs/walkthrough.md",  # in test_walkthrough.py
        "docs/your_model.md",
    }


def test_the_example_of_a_notebook():
    names = execute("docs/api.md", __name__="__main__")
    assert set(names["frame"].arm) == {"focal"} and names["classes"].shape == (4,)
    assert "only a rehearsal" in repr(names["results"])
    saved = {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*.npz")}
    execute("docs/api.md", __name__="__main__")  # as after a restart
    assert saved == {path: path.stat().st_mtime_ns for path in Path("runs").rglob("*.npz")}


def test_the_example_of_opening_a_checkpoint():
    epochs = settings.load_config("evo_heads").train.epochs
    run = "checkpoints/arm=erm/seed-0"
    shutil.copytree(STORED / run / "round-2", f"runs/evo_heads-quick/{run}/round-{epochs}")
    names = execute("docs/checkpoints.md")
    assert set(names["last"]["params"]) == set(names["chosen"]["params"]) == {"conv1", "readout"}


def test_the_example_of_built_in_data():
    images = execute("docs/data.md")["images"]
    assert (images.shape, images.dtype) == ((199, 28, 28, 3), "float32")


def test_the_example_of_pruning():
    assert execute("docs/studies/simplicity.md")["params"]["dense"]["kernel"][0, 0] == 0


def test_the_example_of_own_data():
    results = execute("docs/own_data.md")["results"]
    assert {row.cell["arm"] for row in results.rows} == {"biased", "unbiased"}
    assert "bee" in Path("runs/insects/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_the_example_of_attention_heads():
    names = execute("docs/studies/vit_heads.md")
    assert names["mask"].shape == (2, 4) and names["mask"][-1].any()
    lengths = [(leaf**2).sum() for leaf in names["jax"].tree.leaves(names["direction"])]
    assert 0 < sum(lengths) < float("inf")


def test_the_example_of_saving_weights():
    nn = pytest.importorskip("torch").nn
    pytest.importorskip("safetensors.torch")
    model = nn.ModuleDict({"conv1": nn.Conv2d(3, 4, 7, bias=False)})
    safetensors = execute("docs/pretrained.md", model=model)["safetensors"]
    with safetensors.safe_open("weights.safetensors", "numpy") as saved:
        assert saved.get_tensor("conv1.weight").shape == (4, 3, 7, 7)


def commands(page):
    """The arguments of every command on the page that runs a study."""
    for line in "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines():
        # A synopsis has its optional parts in brackets.
        words = shlex.split(re.sub(r"\[(:|--).*?\]", "", line).removesuffix("&"), comments=True)
        while words and re.match(r"[A-Z_]+=", words[0]):
            del words[0]
        match words:
            case ["sbias", "--help"]:
                pass
            case ["sbias", *arguments] | ["python", "-m", "sbias.main", *arguments]:
                yield arguments
            case [script, config, *arguments] if script.startswith("launch/"):
                assert (ROOT / script).is_file()
                yield [f"--config={config}", *arguments]
            case ["python", "-m", module, *_] if module.startswith("sbias"):
                assert (ROOT / f"{module.replace('.', '/')}.py").is_file()
            case ["python", script, *_] if script.startswith("benchmarks/"):
                assert (ROOT / script).is_file()
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()


@pytest.mark.parametrize("page", [page for page in WRITTEN if blocks(page, "sh")])
def test_commands_name_real_flags_configs_and_fields(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    for name, code in re.findall(r"Save this as `(.+?)`:\s+```python\n(.*?)```", text, re.DOTALL):
        Path(name).write_text(code, encoding="utf-8")
    found = list(commands(page))
    assert len(found) >= "".join(blocks(page, "sh")).count("--config=")
    for arguments in found:
        values, overrides = main.parse(arguments)
        spec = values.config or "audit"  # which stands for the run in a workdir
        assert runner.study_class(settings.load_config(spec, overrides))


def anchors(page):
    """As GitHub makes them from the headings."""
    parsed = tokens(page)
    titles = (parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_resolve(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    for link in filter(None, (child.attrGet("href") or child.attrGet("src") for child in inline)):
        url = urllib.parse.urlsplit(urllib.parse.unquote(link))
        if not url.scheme:
            target = (ROOT / page).parent / url.path if url.path else ROOT / page
            assert target.exists(), link
            assert not url.fragment or url.fragment in anchors(target.resolve()), link


def api():
    """Each row's module, name and signature, which is empty if it gives none."""
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(sbias[\w.]*)` \| `([\w.]+)(\([^`]*\))?` \|", text, re.MULTILINE)
    assert len(rows) == text.count("\n| `sbias") > 0
    return rows


def test_public_names_have_their_documented_parameters():
    for module, name, documented in api():
        thing = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        if not documented:
            continue
        actual = inspect.signature(thing).parameters.values()
        actual = [p.replace(annotation=p.empty) for p in actual if p.name != "self"]
        listed = documented[1:-1].removesuffix(", ...")
        expected = list(inspect.signature(eval(f"lambda {listed}: None")).parameters.values())
        further = actual[len(expected) :]
        assert actual[: len(expected)] == expected, name
        assert bool(further) == documented.endswith("...)"), name
        assert all(p.default is not p.empty or p.kind == p.VAR_KEYWORD for p in further), name


def test_every_short_name_is_documented():
    assert {name.partition(".")[0] for module, name, _ in api() if module == "sbias"} == {
        *sbias.__all__
    }


def test_the_examples_use_public_names_only():
    public = {f"{module}.{name.partition('.')[0]}" for module, name, _ in api()}
    modules = {module for module, _, _ in api()}
    for block in (block for page in WRITTEN for block in blocks(page, "python")):
        imports = (node for node in ast.walk(ast.parse(block)) if isinstance(node, ast.ImportFrom))
        for node in (node for node in imports if node.module.startswith("sbias")):
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                members = re.findall(rf"(?<![\w.]){alias.name}\.(\w+)", block)
                used = {f"{name}.{member}" for member in members} if name in modules else {name}
                assert used <= public
