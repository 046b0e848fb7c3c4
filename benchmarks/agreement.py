"""Whether two runs of one config, on different devices, differ by no more than rounding."""

import json
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

Figures = Mapping[Hashable, float | None]
# Rounding flips a few close predictions, and now and then a choice of head, weight or epoch.
TOLERANCE, LEAST_SHARE = 0.02, 0.95
# Few runs make such a choice before their first loss, so the median run must be far closer.
LOSS_TOLERANCE = 1e-3


class Agreement(NamedTuple):
    figures: int
    close: int
    first_loss_gap: float  # the median

    @property
    def agrees(self) -> bool:
        share = self.close / max(self.figures, 1)
        return share >= LEAST_SHARE and self.first_loss_gap <= LOSS_TOLERANCE

    def __str__(self) -> str:
        return (
            f"{'agrees' if self.agrees else 'STRAYS'}: {self.close} of {self.figures} figures "
            f"within {TOLERANCE}, median first loss within {self.first_loss_gap:.0e}"
        )


def gaps(expected: Figures, found: Figures) -> np.ndarray:
    """Relative where a figure exceeds 1, and infinite where only one side has it."""
    table = pd.DataFrame({"expected": expected, "found": found}, dtype=float).dropna(how="all")
    relative = (table.found - table.expected).abs() / table.expected.abs().clip(lower=1)
    return relative.fillna(np.inf).to_numpy()


def of_workdirs(expected: Path, found: Path) -> Agreement:
    figures = gaps(_results(expected), _results(found))
    losses = gaps(_first_losses(expected), _first_losses(found))
    return Agreement(len(figures), int((figures <= TOLERANCE).sum()), float(np.median(losses)))


def _results(workdir: Path) -> Figures:
    return {
        repr((row["cell"], row["metric"], row["split"], row["selection"], seed)): value
        for row in json.loads((workdir / "results.json").read_bytes())["rows"]
        for seed, value in zip(row["seeds"], row["values"], strict=True)
    }


def _first_losses(workdir: Path) -> Figures:
    losses = {}
    for file in workdir.glob("checkpoints/*/*/round-*.npz"):
        with np.load(file) as record:
            losses[str(file.parent.relative_to(workdir))] = float(record["curves/loss"][1])
    return losses
