"""Which hyperparameters a method tries, when the budget is smaller than its grid."""

import collections
import itertools
from collections.abc import Mapping, Sequence

Setting = Mapping[str, float]


def grid(**values: Sequence[float]) -> list[Setting]:
    """Every combination, starting with the first values. Early ones vary every hyperparameter."""
    left = [
        dict(zip(values, chosen, strict=True)) for chosen in itertools.product(*values.values())
    ]
    order: list[Setting] = []
    uses: collections.Counter[tuple[str, float]] = collections.Counter()
    while left:
        freshest = min(left, key=lambda setting: sum(uses[item] for item in setting.items()))
        left.remove(freshest)
        order.append(freshest)
        uses.update(freshest.items())
    return order


def paired(own: Sequence[Setting], shared: Sequence[Setting], count: int) -> list[Setting]:
    """At most `count` pairs of one of a method's `own` settings and one that all methods share.

    Trial i has `shared[i % len(shared)]`, whatever the method. It is paired with the own setting
    that was tried least so far: at all, and then with the same shared values.
    """
    chosen: list[Setting] = []
    partners: list[list[Setting]] = [[] for _ in own]
    for common in itertools.islice(itertools.cycle(shared), min(count, len(own) * len(shared))):
        *_, index = min(
            (len(met), sum(len(common.items() & other.items()) for other in met), index)
            for index, met in enumerate(partners)
            if common not in met
        )
        partners[index].append(common)
        chosen.append(joined(own[index], common))
    return chosen


def joined(own: Setting, shared: Setting) -> Setting:
    """A method's own "rate_factor" multiplies the shared one."""
    factor = own.get("rate_factor", 1.0) * shared["rate_factor"]
    return {**own, **shared, "rate_factor": factor}
