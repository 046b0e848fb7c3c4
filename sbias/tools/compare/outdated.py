"""Checkpoints of methods that have been corrected since, which must not mix with new seeds."""

import contextlib
from collections.abc import Sequence

import numpy as np

from sbias.methods.tuning import selection
from sbias.tools.compare.plan import Arm
from sbias.training.jobs import cell_name
from sbias.training.sweep import Sweep

_MARK = "corrected"  # a file in the folder of each trial that trained with the corrections
_FOLDER = "outdated_checkpoints"


def set_aside(arms: Sequence[Arm], rule: selection.Rule, sweep: Sweep) -> None:
    """Moves such checkpoints out of the sweep's way, so that it trains them again."""
    moved = {}
    for arm in arms:
        for trial in range(len(arm.trials) if _was_corrected(arm, rule) else 0):
            folder = sweep.directory / cell_name({**arm.cell, "trial": trial})
            if any(folder.glob("seed-*")) and not (folder / _MARK).exists():
                (aside := sweep.directory.with_name(_FOLDER)).mkdir(exist_ok=True)
                with contextlib.suppress(FileNotFoundError):  # another shard was first
                    moved[arm.method.name] = folder.rename(aside / folder.name)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / _MARK).touch()
    if moved:
        sweep.listener.warn(
            f"Training {', '.join(moved)} again: an earlier release divided subjects between "
            f"parts of the data, or gave XRM too many groups. The old files are in {_FOLDER}/."
        )


def _was_corrected(arm: Arm, rule: selection.Rule) -> bool:
    source, name = arm.condition.source, arm.method.name
    if name == "xrm" and len(source.class_names) > 2:
        return True
    cuts = (
        arm.condition.halves_validation(arm.method)
        or name in ("afr", "xrm", "weak_groups", "patch_groups")
        or rule.sets == selection.INFERRED
    )
    return cuts and source.units is not None and np.bincount(source.units).max() > 1
