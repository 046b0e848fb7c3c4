"""Opening a trained model: from the folder that it was saved as, or from its workdir."""

from pathlib import Path
from typing import Any

from sbias.errors import require
from sbias.host import compute
from sbias.host.files import local_path
from sbias.protocol.predictor import Predictor, chosen_cell
from sbias.protocol.study import Study
from sbias.runs import runner, stored, trust
from sbias.runs import workdir as workdirs
from sbias.runs.saved import folder
from sbias.runs.saved.model import Model
from sbias.training.jobs import Cell, Job, cell_name
from sbias.training.sweep import Listener, Sweep

__all__ = ["Model", "load_model"]


def load_model(
    workdir: Path | str, *, seed: int | None = None, trust_code: bool = False, **cell: Any
) -> Model:
    """A model that `Model.save` wrote, or one seed's model in the workdir of a run.

    Of a comparison, name a cell, such as `arm="dfr"`. An audit gives its model as trained, or with
    `arm="refit"` its refitted one. The seed is the run's first unless given. Opening a workdir
    reads the run's data. Python code in a saved model, or code that a workdir names, runs only
    with `trust_code=True`.
    """
    path = local_path(workdir)
    require(not path.is_file(), f"{path} is a file. Give the folder of a saved model or of a run.")
    if folder.holds_model(path) and not (path / "checkpoints").exists():
        return Model(_saved(path, cell if seed is None else cell | {"seed": seed}, trust_code))
    return Model(_from_workdir(path, seed, cell, trust_code))


def _saved(path: Path, wanted: Cell, trust_code: bool) -> Predictor:
    predictor = folder.load(path, trust_code)
    chosen_cell([predictor.cell | {"seed": predictor.seed}], wanted)
    return predictor


@compute.in_float32()
def _from_workdir(workdir: Path, seed: int | None, wanted: Cell, trust_code: bool) -> Predictor:
    manifest, config = workdirs.require_manifest(workdir), stored.stored_config(workdir)
    trust.check(workdir, trust.named_code(config.to_dict()), trust_code)
    require(
        runner.study_class(config).predictor is not Study.predictor,
        f"{workdir} holds a run of {config.experiment}, and load_model opens runs of audit and "
        "compare. Open other checkpoints with Orbax, as docs/checkpoints.md shows.",
    )
    seed = config.seeds[0] if seed is None else seed
    require(seed in config.seeds, f"{workdir} has no seed {seed}; choose from {config.seeds}.")
    study = runner.load_study(stored.as_trained(config, manifest))
    same_code = all(manifest.get(key, now) == now for key, now in runner.code_record(study).items())
    require(
        same_code and study.data.fingerprint == manifest["data"]["fingerprint"],
        f"The data, or a file with a method or model, is not what {workdir} was trained with. "
        "Put it back as it was; for MNIST, set $SBIAS_DATA_DIR as in training.",
    )
    sweep = Sweep(workdir / "checkpoints", listener=_OnlyFinished())
    return study.predictor(sweep, int(seed), wanted)


class _OnlyFinished(Listener):
    def skipped(self, job: Job, rounds: int) -> None:
        require(
            rounds == job.rounds,
            f"Seed {job.seed} of {cell_name(job.cell)} is unfinished. Repeat the run's command.",
        )
