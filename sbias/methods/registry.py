"""The methods that `configs/compare.py` ranks. A new one is a `Tunable` and an entry here."""

from sbias.methods.divdis import DivDis
from sbias.methods.environments import Irm, VRex
from sbias.methods.failures import Jtt, Lff
from sbias.methods.groups import GroupBalanced, GroupDro
from sbias.methods.many_heads import BredHeads, SelectedHeads
from sbias.methods.needs import Method, Need
from sbias.methods.spectral import SpectralDecoupling
from sbias.methods.tunable import Tunable
from sbias.methods.unbiased_examples import Dfr, Mixed

_GROUPS = (Need.GROUP_LABELS, Need.MINORITY)
_ENVIRONMENTS = (Need.ENVIRONMENTS, Need.MINORITY)
_VALIDATION = (Need.VALIDATION_LABELS,)


def _vary(knob: str, *values: float, **fixed: float) -> list[dict[str, float]]:
    return [{knob: value, **fixed} for value in values]


_ALL = (
    Method("erm", Tunable, title="ERM"),
    Method("group_balanced", GroupBalanced, _GROUPS, title="Group-balanced sampling"),
    Method("group_dro", GroupDro, _GROUPS, _vary("step_size", 0.01, 0.1, 1), "GroupDRO"),
    Method("jtt", Jtt, [Need.MINORITY], _vary("upweight", 100, 20, 5, first_epochs=1), "JTT"),
    Method("lff", Lff, [Need.MINORITY], _vary("q", 0.7, 0.3, 0.9), "LfF"),
    Method("dfr", Dfr, _VALIDATION, _vary("l2", 0.01, 1, 1e-4), "DFR", trains_on_validation=True),
    Method(
        "spectral_decoupling",
        SpectralDecoupling,
        settings=_vary("weight", 0.1, 1, 0.01),
        title="Spectral decoupling",
    ),
    Method("irm", Irm, _ENVIRONMENTS, _vary("weight", 1, 100, 10, warmup_epochs=2), "IRM"),
    Method("vrex", VRex, _ENVIRONMENTS, _vary("weight", 1, 100, 10, warmup_epochs=2), "V-REx"),
    Method(
        "divdis",
        DivDis,
        [Need.UNLABELLED, Need.VALIDATION_LABELS],
        _vary("weight", 10, 1, 100, prior_weight=10),
        "DivDis",
    ),
    Method(
        "validation_only",
        Mixed,
        _VALIDATION,
        _vary("unbiased_share", 1),
        "Validation set alone",
        trains_on_validation=True,
    ),
    Method(
        "both_sets",
        Mixed,
        _VALIDATION,
        _vary("unbiased_share", 0.5, 0.125, 0.875),
        "Both sets",
        trains_on_validation=True,
    ),
    Method(
        "evolution",
        BredHeads,
        _VALIDATION,
        _vary(
            "rate_factor", 1e-3, 1e-5, 0.1
        ),  # the thesis trains at 1e-6, far below plain training
        "Evolutionary heads",
        trains_on_validation=True,
    ),
    Method(
        "vit_head_selection",
        SelectedHeads,
        _VALIDATION,
        _vary("weight", 6.25, 0, 0.625),
        "ViT head selection",
        own_model=True,
    ),
)
METHODS = {method.name: method for method in _ALL}
