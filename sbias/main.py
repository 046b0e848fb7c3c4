"""Finds, measures and mitigates shortcuts (spurious correlations) in image classifiers.

  sbias STUDY[:PRESET] [DATA] [--workdir=DIR] [--config.FIELD=VALUE ...]
  sbias mitigate WORKDIR                            removes the shortcuts that a run found
  sbias --workdir=DIR [--config.FIELD=VALUE ...]    repeats the run that is stored in DIR

STUDY is a name from the lists below, a config file, or your own study as path/to/file.py:Name.
PRESET is smoke (a rehearsal), quick (the default, a few minutes) or paper (the whole protocol).
DATA is a folder of images, or a table that lists them. The same command again resumes a run.

`sbias discover photos` is short for `sbias --config=discover --config.data.path=photos`.
"""

import ast
import contextlib
import gc
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from absl import flags
from ml_collections import ConfigDict

from sbias import settings
from sbias.configuration import specs
from sbias.errors import UserError, require
from sbias.host.files import local_path
from sbias.runs import gate, repeating
from sbias.runs.exits import exit_codes
from sbias.training.team import Part

_TOOLS = ("discover", "audit", "mitigate", "compare")
_OPTIONS = {
    "config": "STUDY[:PRESET], as a flag",
    "workdir": "the folder that keeps the run (default: runs/STUDY-PRESET)",
    "data_from": "use the same data as the run in this workdir",
    "shard": "I/N: train only part I of N, counted from 0",
    "coordinator": "HOST:PORT of process 0, to run distributed without Slurm, MPI or a TPU",
    "process": "I/N: which process this is, counted from 0; needs --coordinator",
}
_SWITCHES = {
    "merge": "write the report of finished shards, or name the missing ones",
    "distributed": "share the run among the processes of a Slurm, Open MPI or Cloud TPU job",
    "dry_run": "list the fields, the notes on the data and the planned runs; train nothing",
    "tensorboard": "also write the curves to WORKDIR/tensorboard",
    "rebuild": "write a finished run's results and report again",
    "gate": "exit with 0 (cleared), 3 (relies on a shortcut) or 4 (not settled)",
    "trust_code": "run the Python code that the stored settings of a workdir name",
}


def parse(arguments: Sequence[str]) -> tuple[flags.FlagValues, dict[str, str]]:
    """The flags, and the config overrides, whose names only the config knows."""
    values = flags.FlagValues()
    for name, text in _OPTIONS.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    for name, text in _SWITCHES.items():
        flags.DEFINE_bool(name, False, text, flag_values=values)
    flags.DEFINE_bool("help", False, "show this text", short_name="h", flag_values=values)
    overrides, others, remaining = {}, [], list(arguments)
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith("--config."):
            others.append(argument)
            continue
        field, equals, text = argument.removeprefix("--config.").partition("=")
        if not equals:
            text = remaining.pop(0) if remaining and remaining[0][:2] != "--" else "true"
        overrides[field] = text
    try:
        _, *words = values(["sbias", *others])
    except flags.Error as error:
        raise UserError(f"{error}\nConfig fields are set as --config.FIELD=VALUE.") from None
    if words and not values.config:
        values["config"].value = words.pop(0)
        if words:
            is_mitigation = values.config.partition(":")[0] == repeating.MITIGATE
            field = repeating.SUSPECTS if is_mitigation else "data.path"
            require(
                field not in overrides,
                f"The data is given twice: as {words[0]!r} and by --config.{field}. Keep one.",
            )
            overrides = {field: words.pop(0)} | overrides
    require(
        not words,
        f"Unexpected argument {' '.join(words)!r}. Write sbias STUDY[:PRESET] [DATA], with quotes "
        "around a path that has spaces. See sbias --help.",
    )
    return values, overrides


def _help() -> str:
    studies = [name for name in settings.shipped_configs() if name not in _TOOLS]
    lists = {
        "Tools for your own data": {name: _description(name) for name in _TOOLS},
        "Studies": {name: _description(name) for name in studies},
        "Flags": {f"--{name}": text for name, text in (_OPTIONS | _SWITCHES).items()},
    }
    lines = [str(__doc__).strip()]
    for title, entries in lists.items():
        lines += ["", f"{title}:", *(f"  {name:16} {text}" for name, text in entries.items())]
    return "\n".join(lines)


def _description(name: str) -> str:
    """The first line of a shipped config's docstring."""
    source = (specs.SHIPPED / f"{name}.py").read_text(encoding="utf-8")
    return (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]


@contextlib.contextmanager
def _importing() -> Iterator[None]:
    """Modules are never garbage, so the collector need not search them, now or while JAX traces."""
    if "jax" in sys.modules:  # called from a running program
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _part(flag: str, text: str | None) -> Part | None:
    if text is None:
        return None
    numbers = re.fullmatch(r"\s*([0-9]{1,6})\s*/\s*([0-9]{1,6})\s*", text)
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        raise UserError(f"--{flag} takes I/N with I from 0 to N - 1, such as 0/4; got {text!r}.")
    return Part(int(numbers[1]), int(numbers[2]))


def _check_division(values: flags.FlagValues) -> None:
    require(
        (values.coordinator is None) == (values.process is None),
        "--coordinator=HOST:PORT and --process=I/N go together.",
    )
    if values.coordinator is not None:
        address = re.fullmatch(r"\S+:([0-9]{1,5})", values.coordinator)
        require(
            address and 0 < int(address[1]) < 2**16,
            f"--coordinator takes HOST:PORT, such as node1:7070; got {values.coordinator!r}.",
        )
    ways = (values.shard, values.merge, values.distributed or values.coordinator)
    require(sum(map(bool, ways)) <= 1, "Choose one of --shard, --merge and --distributed.")
    require(not (values.shard and values.rebuild), "A shard writes no report; leave out --rebuild.")


def _dry_run(config: ConfigDict) -> None:
    from sbias.runner import load_study
    from sbias.training.jobs import cell_name

    study = load_study(config)
    print("Fields:")
    for field, value in settings.flatten(config.to_dict()).items():
        print(f"  --config.{field}={shlex.quote(str(value))}")
    print(f"Data: {study.data.source}.", *study.data.notes, sep="\n")
    print(f"{len(study.cells())} cells × {len(config.seeds)} seeds:")
    for cell in study.cells():
        print(f"  {cell_name(cell)}")


def plan(values: flags.FlagValues, overrides: dict[str, str]) -> repeating.Plan:
    """The config that the flags ask for."""
    spec, trusted = values.config, values.trust_code
    if not spec:
        require(
            values.workdir and not values.data_from and _has_settings(local_path(values.workdir)),
            "Choose a study: sbias STUDY, or --config=STUDY. sbias --help describes these: "
            f"{', '.join(settings.shipped_configs())}.\n"
            "To repeat a run, give only its --workdir: the folder that holds its config.json.",
        )
        return repeating.same_run(local_path(values.workdir), overrides, trusted)
    if "data.path" in overrides and spec.partition(":")[0] in settings.shipped_configs():
        fields = settings.flatten(settings.load_config(spec).to_dict())
        require(
            "data.path" in fields,
            f"{spec} reads no data of yours. Leave out {overrides['data.path']!r}.",
        )
    data_from = local_path(values.data_from) if values.data_from else None
    return repeating.new_run(spec, overrides, data_from, trusted)


def _has_settings(workdir: Path) -> bool:
    return (workdir / "config.json").is_file()


def _execute(arguments: Sequence[str]) -> None:
    values, overrides = parse(arguments)
    if values.help:
        print(_help())
        return
    shard, process = _part("shard", values.shard), _part("process", values.process)
    _check_division(values)
    asked = plan(values, overrides)
    if values.gate:
        require(not (shard or values.dry_run), "--gate needs a whole run, and no shard or dry run.")
        gate.check(asked.config)
    given = values.workdir or specs.default_workdir(values.config, asked.config.preset)
    workdir = local_path(given).absolute() if asked.folder else local_path(given)
    with asked.in_its_folder():
        _run(asked.config, asked.command, workdir, values, shard, process)


def _run(
    config: ConfigDict,
    command: str,
    workdir: Path,
    values: flags.FlagValues,
    shard: Part | None,
    process: Part | None,
) -> None:
    # JAX takes seconds to import, so the cheap mistakes are caught before it.
    with _importing():
        from sbias import backend
        from sbias.runs import cluster

        backend.configure(config.runtime.devices, settings.is_deterministic(config))
        joins = (values.distributed or process) and not values.dry_run
        team = cluster.join(values.coordinator, process) if joins else None

        from sbias import runner
        from sbias.reporting import terminal

        runner.study_class(config)
    if values.dry_run:
        _dry_run(config)
        return
    if shard:
        runner.run_shard(config, workdir, shard, command=command, tensorboard=values.tensorboard)
        print(f"Shard {shard} is finished. When all are, run with --merge in place of --shard.")
        return
    switches = {name: getattr(values, name) for name in ("tensorboard", "rebuild", "merge")}
    # Each version of a model gets a folder of its own, so that one command serves them all.
    gated = {"runs_model": values.gate, "numbered": values.gate and not values.workdir}
    results = runner.run(config, workdir, command=command, team=team, **switches, **gated)
    if team is None or team.part.number == 0:
        print(terminal.brief_text(results))
        print(f"\nReport: {results.report if gated['numbered'] else workdir / 'report.html'}")
    if values.gate:
        status, text = gate.outcome(results)
        print(f"\n{text}")
        if status:
            sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> None:
    with exit_codes():
        _execute(sys.argv[1:] if arguments is None else arguments)


if __name__ == "__main__":
    main()
