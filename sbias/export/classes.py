"""The names under which model.json holds sbias's classes.

A name on the left is in users' files, so it never changes, and nor do its class's field names.
When a class moves or is renamed, edit the right side. A new method or network needs a new line.
"""

import pkgutil

CLASSES = {
    # Methods
    "Afr": "sbias.methods.afr.Afr",
    "BredHeads": "sbias.methods.evolution.EvolutionaryHeads",
    "ClassBalanced": "sbias.methods.class_balanced.ClassBalanced",
    "Dfr": "sbias.methods.dfr.Dfr",
    "Distrust": "sbias.methods.distrust.Distrust",
    "DivDis": "sbias.methods.divdis.DivDis",
    "Erasing": "sbias.studies.ours.few_labels.learner.Erasing",
    "Edits": "sbias.methods.edits.Edits",
    "GroupBalanced": "sbias.methods.group_balanced.GroupBalanced",
    "GroupDro": "sbias.methods.group_dro.GroupDro",
    "Invariant": "sbias.methods.shared.invariance.Invariant",
    "Irm": "sbias.methods.irm.Irm",
    "Jtt": "sbias.methods.jtt.Jtt",
    "LastHeads": "sbias.methods.last_heads.LastHeads",
    "LastLayer": "sbias.methods.shared.last_layer.LastLayer",
    "Leace": "sbias.methods.leace.Leace",
    "Lff": "sbias.methods.lff.Lff",
    "Lottery": "sbias.methods.lottery.Lottery",
    "Mixed": "sbias.methods.both_sets.Mixed",
    "SelectedHeads": "sbias.methods.vit_head_selection.SelectedHeads",
    "SpectralDecoupling": "sbias.methods.spectral_decoupling.SpectralDecoupling",
    "Tunable": "sbias.methods.tunable.Tunable",
    "VRex": "sbias.methods.vrex.VRex",
    "WeakGroups": "sbias.methods.weak_groups.WeakGroups",
    # Networks
    "Block": "sbias.models.pretrained.transformer.Block",
    "CNN": "sbias.models.cnn.CNN",
    "ColourMLP": "sbias.models.colour_mlp.ColourMLP",
    "Conv": "sbias.models.kernels.convolution.Conv",
    "HiddenLayer": "sbias.methods.lottery.HiddenLayer",
    "LinearFolds": "sbias.models.linear_folds.LinearFolds",
    "Network": "sbias.models.network.Network",
    "Pretrained": "sbias.models.pretrained.backbone.Pretrained",
    "Readout": "sbias.models.kernels.convolution.Readout",
    "ResNet": "sbias.models.resnet.ResNet",
    "TextTower": "sbias.models.pretrained.text_tower.TextTower",
    "Transformer": "sbias.models.pretrained.transformer.Transformer",
    "Unchanged": "sbias.core.features.Unchanged",
    "ViT": "sbias.models.vit.ViT",
    # Records that these, or a user's classes, may hold
    "Dataset": "sbias.data.dataset.Dataset",
    "DiverseClassifier": "sbias.methods.shared.diversity_training.DiverseClassifier",
    "Evolution": "sbias.methods.evolution.Evolution",
    "EvolvingHeads": "sbias.methods.evolution.EvolvingHeads",
    "Framing": "sbias.data.framing.Framing",
    "Frozen": "sbias.core.predictor.Frozen",
    "FrozenTrunk": "sbias.methods.evolution.FrozenTrunk",
    "LastBlock": "sbias.models.pretrained.last_heads.LastBlock",
    "Method": "sbias.methods.needs.Method",
    "Preprocessing": "sbias.models.pretrained.preprocessing.Preprocessing",
    "Problem": "sbias.methods.tunable.Problem",
    "PrunedClassifier": "sbias.methods.pruning.PrunedClassifier",
    "ResNetDesign": "sbias.models.resnet.ResNetDesign",
    "Rule": "sbias.methods.tuning.selection.Rule",
    "Rules": "sbias.methods.evolution.Rules",
    "Sets": "sbias.methods.tuning.knobs.Sets",
    "Split": "sbias.data.dataset.Split",
    "Supplies": "sbias.methods.tuning.supplies.Supplies",
    "TextDesign": "sbias.models.pretrained.text_tower.TextDesign",
    "Ticket": "sbias.methods.pruning.Ticket",
    "TransformerDesign": "sbias.models.pretrained.transformer.TransformerDesign",
    "Twins": "sbias.methods.xrm.Twins",
    "Unread": "sbias.export.program.Unread",
    "Weights": "sbias.models.pretrained.weights.Weights",
    "White": "sbias.data.framing.White",
}
# Methods of the first release. Each trained differently from its successor, and predicts alike.
RETIRED = {"L2Dfr": "Dfr", "SummedDivDis": "DivDis", "UnevenIrm": "Irm", "UnevenVRex": "VRex"}
_NAMES = {path: name for name, path in CLASSES.items()}


class UnknownClass(Exception):
    pass


def named(name: str) -> type:
    path = CLASSES.get(RETIRED.get(name, name))
    if path is None:
        raise UnknownClass(name)
    return pkgutil.resolve_name(path)


def name_of(kind: type) -> str | None:
    """None for a class that is not in the table, such as a user's."""
    return _NAMES.get(f"{kind.__module__}.{kind.__qualname__}")
