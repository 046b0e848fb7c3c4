"""Compare mitigation methods on the Waterbirds benchmark.

    sbias waterbirds[:PRESET] FOLDER

smoke  2 seeds of 2 methods, with a one-layer CNN on a few hundred images; no download
quick  5 seeds and 2 trials of the main methods
paper  5 seeds and 8 trials of every method; for the base variants, 15 trials of six methods

The first run with a backbone computes its features. Without `data.path`, two methods rehearse
on Color MNIST with a small CNN. See docs/waterbirds.md.
"""

from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict

from sbias import UserError, defaults

RESNET, DINOV2, BASE = "microsoft/resnet-50", "facebook/dinov2-small", "facebook/dinov2-base"

GROUP_FREE = ("erm", "class_balanced", "jtt", "lff", "afr", "spectral_decoupling", "xrm")
INFERRED = ("weak_groups", "patch_groups")
WITH_GROUPS = (
    *("group_balanced", "group_dro", "irm", "vrex", "leace"),
    *("dfr", "divdis", "distrust", "validation_only", "both_sets"),
    *("evolution", "random_survivors", "lottery", "dense_network", "random_mask"),
)
HEADS = ("last_heads", "all_heads", "random_heads")
MAIN = ("erm", "class_balanced", "group_balanced", "group_dro", "patch_groups")

_LABELLED = {
    "data.names": "y 0=landbird,y 1=waterbird,place 0=land,place 1=water",
    "arms": GROUP_FREE + INFERRED + WITH_GROUPS + HEADS,
    "model.backbone": DINOV2,
    "model.weak_backbone": RESNET,
    "tuning.rule": "worst_group_accuracy",
    "tuning.validation": "given",
}
# A mean, since a biased validation set has about 15 examples in its smallest inferred group.
_UNLABELLED = _LABELLED | {
    "arms": GROUP_FREE + INFERRED,
    "tuning.rule": "inferred_group_mean_accuracy",
}
# The larger backbone gets the strongest methods, and wider grids.
_WIDE = {
    "model.backbone": BASE,
    "model.weak_backbone": "",
    "train.schedule": "cosine",
    "tuning.rate_factors": (0.3, 1.0, 0.1, 3.0),
    "tuning.weight_decays": (0.5, 0.1, 2.0, 0.02, 8.0),
}
VARIANTS = {
    "resnet50": _LABELLED
    | {"arms": GROUP_FREE + WITH_GROUPS, "model.backbone": RESNET, "model.weak_backbone": ""},
    "dinov2": _LABELLED,
    "dinov2_no_groups": _UNLABELLED,
    "dinov2_biased_val": _UNLABELLED | {"tuning.validation": "from_train"},
    "base": _LABELLED
    | _WIDE
    | {"arms": ("erm", "patch_groups", "group_balanced", "group_dro", "leace", "dfr")},
    "base_biased_val": _UNLABELLED
    | _WIDE
    | {"arms": ("erm", "class_balanced", "jtt", "afr", "xrm", "patch_groups")}
    | {"tuning.validation": "from_train"},
}
_MORE = ("group_dro:step_size=0.001", "group_dro:step_size=3", "dfr:c=3", "dfr:c=10")


def get_config(preset: str = "quick") -> ConfigDict:
    config = defaults.compare_config(preset)
    config.variant = "dinov2"  # one of VARIANTS
    config.arms = ("erm", "class_balanced")
    config.datasets, config.correlations = ("color_mnist",), (0.95,)
    config.data.val_share = 0.2  # where validation is cut from training

    config.train.epochs = defaults.by_preset(preset, smoke=2, quick=5, paper=10)
    config.train.learning_rate = 1e-3
    config.tuning.trials = defaults.by_preset(preset, smoke=1, quick=2, paper=8)
    config.tuning.rate_factors = (0.3, 1.0)
    config.tuning.weight_decays = (0.0, 0.01)
    if preset == "smoke":
        config.model.widths = (8,)
    defaults.imply(config, variant_fields)
    return config


def variant_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """What the variant sets, once there are photographs."""
    variant, preset = fields["variant"], fields["preset"]
    if variant not in VARIANTS:
        raise UserError(f"Unknown variant {variant!r}; choose from {', '.join(VARIANTS)}.")
    if not fields["data.path"]:
        if variant != "dinov2":
            raise UserError(f"The variant {variant} needs Waterbirds. Set --config.data.path.")
        return {}
    chosen: dict[str, Any] = VARIANTS[variant]
    if preset == "smoke":
        return {"tuning.validation": chosen["tuning.validation"]}
    if preset == "quick":
        arms = tuple(arm for arm in chosen["arms"] if arm in MAIN)
        chosen = chosen | {"arms": arms, "model.weak_backbone": ""}
    elif variant.startswith("base"):
        more = tuple(each for each in _MORE if each.partition(":")[0] in chosen["arms"])
        chosen = chosen | {"tuning.trials": 15, "tuning.more": more}
    # Balanced probes want large decays, by cross-validation inside the training split.
    return {"tuning.weight_decays": (0.5, 0.1, 2.0, 0.0)} | chosen
