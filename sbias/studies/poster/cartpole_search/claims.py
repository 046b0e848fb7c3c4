"""The rule that picks a setting. A search judges no claim."""

from collections.abc import Mapping

import numpy as np

from sbias.reporting.results import Row, difference, find
from sbias.studies.poster.episodes import SOLVED, Setting
from sbias.training.jobs import Cell

# Above what the confirming run must reach, because the best of many results is biased upwards.
_SAFELY_SOLVED = SOLVED + 10
RULE = (
    f"A setting qualifies if both agents, chosen on validation, average at least {_SAFELY_SOLVED} "
    "under their own dot. The winner has the largest shortfall: unbiased minus biased agent, in "
    "validation return with a random dot, averaged over training."
)


def choice(rows: list[Row], settings: Mapping[str, Setting], weights: Mapping[str, Setting]) -> str:
    shortfalls = {
        label: shortfall(rows, setting).mean
        for label, setting in settings.items()
        if qualifies(rows, setting)
    }
    text = f"None of the {len(settings)} settings qualifies."
    if shortfalls:
        winner = max(shortfalls, key=shortfalls.__getitem__)
        text = f"{len(shortfalls)} of {len(settings)} settings qualify, and the winner is {winner}."
    if len(weights) > 1:
        returns = {
            label: np.nan_to_num(over_training(rows, "biased", setting).mean)
            for label, setting in weights.items()
            if setting.diversity_weight
        }
        text += f"\n\nThe best diversity weight above 0 is {max(returns, key=returns.__getitem__)}."
    return text


def cell_of(arm: str, setting: Setting) -> Cell:
    return {"arm": arm, **setting._asdict()}


def return_row(
    rows: list[Row], arm: str, setting: Setting, dot: str, selection: str = "val"
) -> Row:
    return find(rows, "return", "test", selection, dot=dot, heads="all", **cell_of(arm, setting))


def over_training(rows: list[Row], arm: str, setting: Setting) -> Row:
    return find(rows, "curve_return", "val", **cell_of(arm, setting))


def shortfall(rows: list[Row], setting: Setting) -> Row:
    return difference(*(over_training(rows, arm, setting) for arm in ("unbiased", "biased")))


def qualifies(rows: list[Row], setting: Setting) -> bool:
    own = (
        return_row(rows, "unbiased", setting, "random"),
        return_row(rows, "biased", setting, "biased"),
    )
    return all(row.mean >= _SAFELY_SOLVED for row in own)
