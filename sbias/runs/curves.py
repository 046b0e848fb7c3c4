"""Writing training curves: tidy CSV always, TensorBoard on request."""

import csv
import io
import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sbias.core.findings import Curves
from sbias.core.study import Study
from sbias.host.files import write_atomically
from sbias.host.text import as_text
from sbias.training.jobs import Outcome, cell_name


def write_csv(path: Path, study: Study, outcomes: Sequence[Outcome]) -> None:
    keys = list(dict.fromkeys(key for outcome in outcomes for key in outcome.cell))
    with io.StringIO() as file:
        writer = csv.writer(file)
        writer.writerow([*keys, "seed", study.x_name, "split", "metric", "value"])
        for outcome in outcomes:
            run = [*(as_text(outcome.cell.get(key, "")) for key in keys), outcome.seed]
            curves = study.curves(outcome)
            for (split, metric), values in curves.y.items():
                writer.writerows(
                    [*run, f"{x:.8g}", split, as_text(metric), f"{y:.6g}"]
                    for x, y in zip(curves.x, values, strict=True)
                    if np.isfinite(y)
                )
        write_atomically(path, file.getvalue())


def write_tensorboard(directory: Path, outcome: Outcome, curves: Curves) -> None:
    """Replaces one run's events, so that a resumed run shows each round once."""
    from tensorboardX import SummaryWriter

    folder = directory / cell_name(outcome.cell) / f"seed-{outcome.seed}"
    shutil.rmtree(folder, ignore_errors=True)
    with SummaryWriter(str(folder)) as writer:
        for (split, metric), values in curves.y.items():
            for finished_rounds in np.flatnonzero(np.isfinite(values)):
                writer.add_scalar(f"{split}/{metric}", values[finished_rounds], finished_rounds)
