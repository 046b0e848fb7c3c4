"""Sizes beyond which a run could only hang or exhaust memory; docs/running.md states them."""

from sbias.errors import require

MOST_VALUES = 65_536  # in one list, such as the seeds
# By the last part of a field's name, so that a limit holds in every config that has such a field.
LARGEST = {
    1_000: ("trials", "fresh_seeds"),
    4_096: ("devices", "heads", "depth", "frames"),
    10_000: ("levels", "tickets"),
    16_384: ("image_size", "photo_size"),
    65_536: ("width", "widths", "head_dim", "mlp_width"),
    500_000: ("features", "environments", "horizon", "val_episodes", "test_episodes"),
    1_000_000: ("k", "batch_size", "photo_epoch_factor"),
    10_000_000: ("epochs",),
    100_000_000: ("steps", "epoch_steps", "steps_per_epoch", "warm_up_steps", "replay_steps"),
}
_BY_NAME = {name: limit for limit, names in LARGEST.items() for name in names}


def check(field: str, value: object) -> None:
    items = value if isinstance(value, tuple) else (value,)
    require(len(items) <= MOST_VALUES, f"{field} can have at most {MOST_VALUES:,} values.")
    limit = _BY_NAME.get(field.rpartition(".")[2])
    if limit is None:
        return
    for item in items:
        require(
            _count(field, item) <= limit,
            f"{field} can be at most {limit:,}; got {item}. Choose a smaller one.",
        )


def _count(field: str, item: object) -> float:
    """0 for what counts nothing, such as a file's name or a level of brightness."""
    if field == "tickets":  # LEVELS/SHARE
        levels = str(item).partition("/")[0].strip()
        return float(levels) if levels.isdecimal() else 0
    return item if isinstance(item, int) else 0
