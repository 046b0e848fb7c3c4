"""Trains and publishes every run under results/ again, by the command that it records.

Runs are kept in runs/published/NAME, so the same command again resumes. --config.runtime.* and the
fields that say where the data is are passed on to the studies that have them. --judge_only trains
nothing, and judges the stored rows by today's rules. A command that names Python code, other than a
shipped config, needs --trust_code.
"""

import argparse
import dataclasses
import json
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import jax
from ml_collections import ConfigDict

from sbias import backend, runner, settings
from sbias import main as sbias_main
from sbias.configuration import specs
from sbias.errors import UserError, require
from sbias.host.files import local_path, write_atomically
from sbias.reporting import ledger
from sbias.reporting.paths import portable
from sbias.reporting.results import Results
from sbias.runs import rejudging
from sbias.runs import workdir as workdirs
from sbias.runs.exits import exit_codes
from sbias.user_code import trust


def _published(root: Path, names: Sequence[str]) -> dict[str, Results]:
    paths = {path.parent.name: path for path in sorted(root.glob("results/*/results.json"))}
    require(paths, f"{root / 'results'} holds no run. Name the checkout by --root.")
    for name in names:
        require(name in paths, f"No run {name!r} is published; choose from {', '.join(paths)}.")
    return {name: Results.read(paths[name]) for name in names or paths}


def _flags(command: str) -> tuple[str, dict[str, str]]:
    """The config and overrides. The command is read as sbias's flags, and never run."""
    try:
        words = shlex.split(command)
    except ValueError:
        words = []
    require(tuple(words[:3]) == settings.PROGRAM, f"Its command is not one of sbias: {command!r}.")
    values, overrides = sbias_main.parse(words[3:])
    require(
        values.config,
        f"Its command names no config: {command!r}. A run that was given absolute paths records "
        "only its workdir. Run it with relative ones and --rebuild, and publish it again.",
    )
    return values.config, overrides


def _named_code(command: str) -> list[str]:
    spec, overrides = _flags(command)
    if not specs.is_shipped(spec):
        return [spec, *trust.named_code(overrides)]
    return trust.named_code(settings.load_config(spec, overrides).to_dict())


def _config(command: str, local: dict[str, str]) -> ConfigDict:
    spec, overrides = _flags(command)
    fields = settings.flatten(settings.load_config(spec).to_dict())
    fitting = {field: text for field, text in local.items() if field in fields}
    return settings.load_config(spec, overrides | fitting)


def _regenerate(name: str, old: Results, config: ConfigDict, root: Path, any_data: bool) -> str:
    if not any_data:
        data = runner.load_study(config).data
        require(
            data.fingerprint == old.data.get("fingerprint", ""),
            f"It was made from other data ({old.data['source']}) than is here ({data.source}).\n"
            "Get that data (see docs/data.md), or add --any_data to replace it all the same.",
        )
    workdir = root / "runs" / "published" / name
    new = runner.run(config, workdir, command=old.command)
    ledger.publish(workdir, root, name, replace=True)
    return "published" + _changes(old, new)


def _judge(name: str, old: Results, config: ConfigDict, root: Path) -> str:
    """Judges the stored rows again. A run that stored no config gets its command's."""
    recorded = old.config or portable(json.loads(json.dumps(config.to_dict())))
    new = rejudging.judged_again(dataclasses.replace(old, config=recorded))
    if new is None:
        return "left as it is, since its study can only be judged by a rebuild."
    write_atomically(root / "results" / name / "results.json", new.to_json())
    return "judged" + _changes(old, new)


def _changes(old: Results, new: Results) -> str:
    before = {claim.id: claim.verdict for claim in old.claims}
    changes = [
        f"\n  {claim.id}: {before[claim.id]} before, {claim.verdict} now"
        for claim in new.claims
        if before.get(claim.id, claim.verdict) != claim.verdict
    ]
    return ", with changed verdicts:" + "".join(changes) if changes else "."


def _execute(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser("python -m sbias.regenerate", description=__doc__)
    parser.add_argument("names", nargs="*", help="folders under results/; by default all")
    parser.add_argument("--root", type=Path, default=Path(), help="where results/ and docs/ are")
    parser.add_argument("--dry_run", action="store_true", help="only check and list the commands")
    parser.add_argument("--judge_only", action="store_true", help="judge the stored rows again")
    parser.add_argument(
        "--any_data", action="store_true", help="allow data that differs from before"
    )
    parser.add_argument("--trust_code", action="store_true", help="run code that a command names")
    fields = [word for word in arguments if word.startswith("--config.")]
    args = parser.parse_intermixed_args([word for word in arguments if word not in fields])
    _, local = sbias_main.parse(fields)
    for field in local:
        require(workdirs.is_free(field), f"{field} would change the results; leave it out.")
    args.root = local_path(args.root)
    runs = _published(args.root, args.names)
    failed = []
    for name, old in runs.items():
        print(f"{name}: {old.command}", flush=True)
        try:
            trust.check("Its command", _named_code(old.command), args.trust_code)
            config = _config(old.command, local)
            backend.configure(deterministic=settings.is_deterministic(config))
            if args.dry_run:
                continue
            if args.judge_only:
                print(f"{name}: {_judge(name, old, config, args.root)}")
            else:
                print(f"{name}: {_regenerate(name, old, config, args.root, args.any_data)}")
        except UserError as error:  # the other runs need not wait for it
            failed.append(f"{name}: {error}")
            print(f"Skipping {failed[-1]}", file=sys.stderr)
        jax.clear_caches()
    if not args.dry_run and ledger.main(["build", f"--root={args.root}"]):
        failed.append("docs/results.md")
    require(not failed, "These were not regenerated:\n" + "\n".join(failed))


def main(arguments: Sequence[str] | None = None) -> None:
    with exit_codes():
        _execute(sys.argv[1:] if arguments is None else arguments)


if __name__ == "__main__":
    main()
