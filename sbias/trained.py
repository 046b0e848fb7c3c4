"""A trained model as users hold it, opened from its saved folder or from its workdir."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sbias import runner
from sbias.core.predictor import Predictor, chosen_cell
from sbias.core.study import Study
from sbias.errors import UserError, require
from sbias.export import examples, folder, program
from sbias.export.program import BATCH_SIZE, Predictions
from sbias.host import compute
from sbias.host.files import local_path
from sbias.runs import migrate, provenance
from sbias.runs import workdir as workdirs
from sbias.tools.mitigate.study import Mitigate
from sbias.training.jobs import Cell, Job, cell_name
from sbias.training.sweep import Listener, Sweep
from sbias.user_code import trust


class Model:
    """Takes files, PIL images or arrays, and preprocesses them as its training images were.

    Arrays are uint8, or floats in [0, 1]. A model that was trained on embeddings takes those.
    """

    def __init__(self, predictor: Predictor):
        self._predictor = predictor
        self.class_names = predictor.class_names
        self.image_shape = predictor.input_shape  # height, width and channels; or (features,)

    def __repr__(self) -> str:
        run = f"{cell_name(self._predictor.cell)}, seed {self._predictor.seed}"
        return f"<Model of {run}: {self.image_shape} to {len(self.class_names)} classes>"

    def predict(self, images: Any) -> np.ndarray:
        """Positions in `class_names`."""
        return self._predictions(images).classes

    def predict_proba(self, images: Any) -> np.ndarray:
        """A row for each image, and a column for each of `class_names`."""
        return self._predictions(images).probabilities

    def save(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Writes a folder that `load_model` opens anywhere. `overwrite` replaces only a model."""
        folder.save(self._predictor, local_path(path), overwrite)

    def export(self, path: Path | str, *, overwrite: bool = False) -> None:
        """Writes one ONNX file, with the preprocessing, that ONNX Runtime runs without sbias."""
        from sbias.export.onnx import file  # onnx is slow to import

        file.write(self._predictor, local_path(path), overwrite)

    def read(self, example: Any) -> np.ndarray:
        """One example as the network sees it."""
        return examples.read(example, self._predictor)

    def classify(self, batch: Sequence[np.ndarray]) -> Predictions:
        """For 1 to `BATCH_SIZE` examples that have been `read`."""
        return self._classify(batch)

    def _predictions(self, images: Any) -> Predictions:
        unread = iter(examples.each(images))
        parts = [
            Predictions(np.zeros(0, np.int32), np.zeros((0, len(self.class_names)), np.float32))
        ]
        while batch := [self.read(example) for example in itertools.islice(unread, BATCH_SIZE)]:
            parts.append(self.classify(batch))
        return Predictions(*map(np.concatenate, zip(*parts, strict=True)))

    @functools.cached_property
    def _classify(self) -> Callable[[Sequence[np.ndarray]], Predictions]:
        return program.on_batches(self._predictor)


def load_model(
    workdir: Path | str, *, seed: int | None = None, trust_code: bool = False, **cell: Any
) -> Model:
    """A model that `Model.save` wrote, or one seed's model in the workdir of a run.

    For a comparison, name a method, as in `arm="dfr"`. An audit gives its ERM model, or with
    `arm="refit"` the refitted one. For a study, name enough of a cell to single it out. The seed
    is the run's first unless given. Opening a workdir reads the run's data. Python code in a saved
    model, or code that a workdir names, runs only with `trust_code=True`.
    """
    path = local_path(workdir)
    require(not path.is_file(), f"{path} is a file. Give the folder of a saved model or of a run.")
    if folder.holds_model(path) and not (path / "checkpoints").exists():
        return Model(_saved(path, cell if seed is None else cell | {"seed": seed}, trust_code))
    return Model(_from_workdir(path, seed, cell, trust_code))


def write_dataset(workdir: Path | str, folder: Path | str, *, trust_code: bool = False) -> Path:
    """Writes the data that a run of `mitigate` trained on, and returns the path of its table."""
    path = local_path(workdir)
    study = open_study(path, trust_code)
    if not isinstance(study, Mitigate):
        raise UserError(
            f"{path} holds a run of {study.config.experiment}, which edits no images. Write the "
            "data set of sbias.mitigate(results)."
        )
    return study.write_dataset(path, local_path(folder))


def _saved(path: Path, wanted: Cell, trust_code: bool) -> Predictor:
    predictor = folder.load(path, trust_code)
    chosen_cell([predictor.cell | {"seed": predictor.seed}], wanted)
    return predictor


@compute.in_float32()
def _from_workdir(workdir: Path, seed: int | None, wanted: Cell, trust_code: bool) -> Predictor:
    study = open_study(workdir, trust_code)
    seeds = study.config.seeds
    seed = seeds[0] if seed is None else seed
    require(seed in seeds, f"{workdir} has no seed {seed}; choose from {seeds}.")
    sweep = Sweep(workdir / "checkpoints", listener=_OnlyFinished())
    return study.predictor(sweep, int(seed), wanted)


def open_study(workdir: Path, trust_code: bool) -> Study:
    """The study of a workdir, as it was trained. Its data and code must be unchanged."""
    manifest = workdirs.require_manifest(workdir)
    config = migrate.stored_config(manifest)
    trust.check(workdir, trust.named_code(config.to_dict()), trust_code)
    kind = migrate.study_as_trained(runner.study_class(config), manifest)
    study = runner.load_study(migrate.as_trained(config, manifest), kind)
    code = provenance.code_record(study)
    same_code = all(manifest.get(key, now) == now for key, now in code.items())
    require(
        same_code and study.data.fingerprint == manifest["data"]["fingerprint"],
        f"The data, or a file with a method or model, is not what {workdir} was trained with. "
        "Put it back as it was; for MNIST, set $SBIAS_DATA_DIR as in training.",
    )
    return study


class _OnlyFinished(Listener):
    def skipped(self, job: Job, rounds: int) -> None:
        require(
            rounds == job.rounds,
            f"Seed {job.seed} of {cell_name(job.cell)} is unfinished. Repeat the run's command.",
        )
