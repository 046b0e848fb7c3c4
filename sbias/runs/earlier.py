"""How the first release behaved, where today's shipped configs behave otherwise.

Add a line to `RELEASED` when you change a shipped default, or add a field whose default is not how
the release behaved. A new field that is off by default needs no line. For example:

    Released("compare", "tuning.trials", 6, preset="paper"),
    Released(ALL, "model.pooling", "class_token"),

A line for ALL holds for each study that has the field, and a later line beats an earlier one.
The release's workdirs and published commands then keep that value, unless the user gives another,
and so does a copied config that lacks the field. One that gets it from a call into `sbias.defaults`
has today's value, except on the release's workdirs.
"""

from typing import NamedTuple

ALL = "*"
# Workdirs and results record whose defaults they began with. The first release's record nothing.
FIRST_EDITION, EDITION = 1, 2


class Released(NamedTuple):
    study: str
    field: str
    value: object  # of the field's own type: a tuple for a list, 0.0 for a number
    preset: str = ALL


_COMPARED = (
    *("erm", "group_balanced", "group_dro", "jtt", "lff", "dfr", "spectral_decoupling", "irm"),
    *("vrex", "divdis", "validation_only", "both_sets", "evolution", "vit_head_selection"),
)

_FIXED_BIASES = ("color_mnist", "two_bin_mnist", "texture_mnist", "shape_mnist")
_LABEL_USES = ("distrust", "val_only", "both_sets", "random_inputs", "erm", "unbiased")

RELEASED: list[Released] = [
    # One line for each field.
    Released("compare", "tuning.edition", 1),
    Released("compare", "train.epochs", 6, preset="quick"),
    Released("compare", "train.epoch_steps", 50, preset="quick"),
    Released("compare", "train.epoch_steps", 100, preset="paper"),
    Released("compare", "arms", _COMPARED, preset="quick"),
    Released("compare", "arms", _COMPARED, preset="paper"),
    Released("depth", "alphas", (0.01, 0.05, 0.5, 1.0), preset="paper"),
    Released("simplicity", "train.epochs", 20, preset="paper"),
    Released("simplicity", "train.learning_rate", 0.01, preset="paper"),
    Released("simplicity", "train.curve_examples", 512, preset="paper"),
    Released("simplicity", "train.patience", 0, preset="paper"),
    Released("simplicity", "pruning.scopes", ("global", "layer"), preset="paper"),
    Released("simplicity", "pruning.until_failure", False, preset="paper"),
    Released("lottery", "train.test_untrained", False, preset="paper"),
    Released("lottery", "questions.ticket", "", preset="paper"),
    Released("vit_heads", "loss.poster_weight", 0.0, preset="paper"),
    Released("few_labels", "datasets", _FIXED_BIASES, preset="paper"),
    Released("few_labels", "arms", _LABEL_USES, preset="paper"),
    Released(ALL, "data.framing", "stretch"),
    Released(ALL, "data.levels", -1.0),
]


def released_values(study: str, preset: str) -> dict[str, object]:
    """By dotted field. It may name fields that this study does not have."""
    return {
        line.field: line.value
        for line in RELEASED
        if line.study in (ALL, study) and line.preset in (ALL, preset)
    }
