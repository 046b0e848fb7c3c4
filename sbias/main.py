"""Runs a study.

  sbias --config=NAME[:PRESET] [--workdir=DIR] [--config.FIELD=VALUE ...]

NAME is a config that ships with sbias, or the path of a config file.
PRESET is smoke, quick (the default) or paper. The same command again resumes.
"""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from absl import flags
from ml_collections import ConfigDict

from sbias import settings
from sbias.errors import UserError, require


def _define_flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("config", None, "the study to run", flag_values=values)
    flags.DEFINE_string(
        "workdir", None, "where the run is kept (default: runs/NAME-PRESET)", flag_values=values
    )
    for name, text in {
        "dry_run": "list the fields and cells, and train nothing",
        "tensorboard": "also write the curves to WORKDIR/tensorboard",
        "rebuild": "write a finished run's results and report again",
        "help": "show this text",
    }.items():
        short_name = "h" if name == "help" else None
        flags.DEFINE_bool(name, False, text, short_name=short_name, flag_values=values)
    return values


def _parse(values: flags.FlagValues, arguments: Sequence[str]) -> dict[str, str]:
    """Fills `values`, and returns the config overrides, whose names only the config knows."""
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
        _, *stray = values(["sbias", *others])
    except flags.Error as error:
        raise UserError(f"{error}\nConfig fields are set as --config.FIELD=VALUE.") from None
    require(not stray, f"Unexpected argument {' '.join(stray)!r}; see sbias --help.")
    return overrides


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


def _execute(arguments: Sequence[str]) -> None:
    values = _define_flags()
    overrides = _parse(values, arguments)
    known = ", ".join(settings.shipped_configs())
    if values.help:
        names = ("workdir", "dry_run", "tensorboard", "rebuild")
        print(__doc__, *(f"  --{name:12} {values[name].help}" for name in names), sep="\n")
        print(f"\nConfigs: {known}")
        return
    require(values.config, f"Choose a study with --config=NAME, where NAME is one of: {known}.")
    config = settings.load_config(values.config, overrides)

    # JAX takes seconds to import, so the cheap mistakes are caught before it.
    from sbias import backend

    backend.configure(config.runtime.devices)
    if values.dry_run:
        _dry_run(config)
        return

    from sbias.reporting.terminal import summary_text
    from sbias.runner import run

    name = Path(settings.split_spec(values.config)[0]).stem
    workdir = Path(values.workdir or f"runs/{name}-{config.preset}")
    # Fields that do not shape the results stay out of the command that is recorded with them.
    shaping = [f"--config.{f}={v}" for f, v in overrides.items() if not f.startswith("runtime.")]
    command = shlex.join(["python", "-m", "sbias.main", f"--config={values.config}", *shaping])
    results = run(
        config, workdir, command=command, tensorboard=values.tensorboard, rebuild=values.rebuild
    )
    print(summary_text(results))
    print(f"\nReport: {workdir / 'report.html'}")


def main(arguments: Sequence[str] | None = None) -> None:
    try:
        _execute(sys.argv[1:] if arguments is None else arguments)
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        sys.exit(f"Error: {error}\nOnce that is put right, the same command resumes.")
    except KeyboardInterrupt:
        print("\nStopped. The same command resumes.", file=sys.stderr)
        sys.exit(130)


if __name__ == "__main__":
    main()
