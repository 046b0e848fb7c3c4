"""What it takes to open the workdirs and results that earlier releases stored.

Nothing here trains. A stored run continues only if today's code would have trained the same.

If you add a field whose default is not how the code behaved before, enter the earlier behaviour
in `_ABSENT`. If you change what a method trains, raise `EDITION` and extend `changed_method`.
If you reword a primary claim's rule, enter the earlier phrase in `_REWORDED`.
"""

import copy
import dataclasses
import json
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ml_collections import ConfigDict

from sbias import settings
from sbias.reporting.results import Results, Row, select
from sbias.reporting.sampling import Estimate, Sample, share
from sbias.user_code import plugins

if TYPE_CHECKING:
    from sbias.core.study import Study

Manifest = Mapping[str, Any]  # a workdir's config.json

# Recorded in config.json and results.json. The first release recorded none, and the second 2.
EDITION = 3

# By study and preset: the fields that the first release lacked, at the values that behave as it
# did. Every other absent field behaves as its default does.
_ABSENT: dict[tuple[str, str], dict[str, object]] = {
    ("simplicity", "paper"): {"train.patience": 0, "pruning.until_failure": False},
    ("lottery", "paper"): {"train.test_untrained": False, "questions.ticket": ""},
    ("vit_heads", "paper"): {"loss.poster_weight": 0.0},
}
_FROM_SCRATCH = ("cnn", "resnet18", "resnet34", "resnet50")
# The first release tried three settings of each of these methods. Today they have more.
_THREE_SETTINGS = ("jtt", "dfr", "spectral_decoupling", "divdis", "evolution")
_NO_SAMPLING_ERROR = (
    "This run did not store the sampling error of its test set. In its rows and claims, that error "
    "is computed from the set's size. Its tables and figures show intervals over seeds alone."
)
# Earlier phrases in the primary claims' rules. A rule that was only reworded has not changed.
_REWORDED = {
    "the maximum over heads and epochs": "the best test accuracy of any head at any epoch",
    "With head and epoch chosen on validation data, the paired interval is": (
        "With head and epoch chosen on validation data, the paired interval of the gain in test "
        "accuracy is"
    ),
    "s(biased) − s(unbiased)": "the levels survived, biased minus unbiased,",
    "an s of the side": "a count on the side",
    "the unbiased distance over the biased one": "the distance ratio (unbiased / biased)",
    "a head gives the": "a head predicts the",
    "the labels alone and unbiased training": (
        "training only on the unbiased examples and the unbiased control"
    ),
    "For the cure with the best mean validation figure, the paired interval of the gain in "
    "worst-group test accuracy over plain training is": (
        "The method with the best mean validation score is compared with ERM, or else with "
        "class-balanced training. The paired interval of its gain in worst-group test accuracy is"
    ),
    (
        "Each suspect is measured on images that did not suggest it, with intervals that are "
        "widened for the number tried (Bonferroni, 5% in all). A column or property is found if "
        "it goes with the class and the model loses at least 5 points where the two disagree. A "
        "probe is found if it has half of the model's margin over chance, and so are files or "
        "corners that give one class of many away. A slice is found if the model loses 20 points "
        "on it, its trait is typical of another class, and its images are neither mislabelled nor "
        "just hard. Each verdict is that of most seeds. No shortcut is found only if all are "
        "cleared."
    ): (
        "A column or an image property is a shortcut if it is correlated with the class, and the "
        "model loses at least 5 points of accuracy on bias-conflicting images. A probe finds a "
        "shortcut if its accuracy is at least halfway from chance to the model's. File properties "
        "or corners that identify one class of many also count. A slice is a shortcut if the "
        "model loses 20 points on it, its attribute is typical of another class, and its images "
        "are neither mislabelled nor just hard. Each suspect is chosen on one half of the images "
        "and measured on the other. Intervals are widened for the number of suspects (Bonferroni, "
        "5% in all), and a suspect gets the verdict of most seeds. “No shortcut found” needs "
        "every suspect to be cleared."
    ),
}


def stored_fields(manifest: Manifest) -> dict[str, Any]:
    """A stored run's settings in today's fields, by dotted name. Lists stay lists, as in JSON."""
    fields = settings.flatten(manifest["settings"])
    study, preset = fields["experiment"], fields.get("preset", "")
    defaults = settings.default_fields(study, preset) | _ABSENT.get((study, preset), {})
    if _edition(manifest) == 1 and "data.framing" in defaults:
        # The first release stretched images. Only pretrained weights frame them otherwise today.
        backbone = fields.get("model.backbone", "cnn")
        if backbone in _FROM_SCRATCH or plugins.is_spec(backbone):
            fields["data.framing"] = "auto"
        defaults["data.framing"] = "stretch"
    if study == "compare":
        fields.pop("tuning.edition", None)
    if has_first_scale(manifest):
        fields["data.levels"] = 0.0
    return json.loads(json.dumps(defaults)) | fields


def stored_config(manifest: Manifest) -> ConfigDict:
    fields = stored_fields(manifest).items()
    config = ConfigDict()
    settings.fill(config, {name: tuple(v) if isinstance(v, list) else v for name, v in fields})
    return config.lock()


def has_first_scale(manifest: Manifest) -> bool:
    """Whether white was 65,535 in all 16-bit images. The second release stored that as -1."""
    data = manifest["settings"].get("data", {})
    return "path" in data and data.get("levels", -1) == -1


def as_trained(config: ConfigDict, manifest: Manifest) -> ConfigDict:
    """The config with which a stored run finds the classes, splits and pixels that it had then.

    This is the only place that sets `Backbone.legacy` and `Options.legacy`.
    """
    config, data = copy.deepcopy(config).unlock(), manifest["settings"].get("data", {})
    if "backbone" in config.get("model", ()):
        config.model.legacy = "backbone_reading" not in manifest
    if data.get("path") and "copies" not in data:
        config.data.legacy = True
        if has_first_scale(manifest):
            config.data.levels = -1.0
    return config


def study_as_trained(kind: type["Study"], manifest: Manifest) -> type["Study"]:
    """The study class that finds a stored run's trials. It can open models, and must not train.

    The first editions of the built-in methods predict as today's do, so they need no code. A
    user's method may read its hyperparameters and data to predict, so it gets those that it had.
    """
    if not _has_first_methods(manifest):
        return kind
    # These import JAX, which the commands put off.
    from sbias.methods.needs import Method
    from sbias.methods.registry import METHODS
    from sbias.methods.tuning.trials import Setting, joined
    from sbias.tools.compare.tuning import Tuning

    class FirstTuning(Tuning):
        standardises = False

        @property
        def group_free(self) -> bool:
            return super().group_free and self.rule != "accuracy"

        def settings(self, method: Method, uses_optimizer: bool) -> list[Setting]:
            had_three = any(method is METHODS[name] for name in _THREE_SETTINGS)
            own = [{}] * 3 if had_three else method.settings
            trials = [joined(each, {"rate_factor": f}) for f in self.rate_factors for each in own]
            return trials[: self.trials]

    return type(kind.__name__, (kind,), {"tuning_class": FirstTuning})


def changed_method(workdir: Path, manifest: Manifest, study: "Study") -> str:
    """Why today's code would train this run differently, even with equal settings; or ""."""
    if _has_first_methods(manifest):
        return (
            "It used the first release's versions of the methods. DivDis, IRM, V-REx, DFR and the "
            "hyperparameter search of every method have changed since."
        )
    classes = max((len(source.class_names) for source in study.task.sources.values()), default=0)
    if _edition(manifest) < 3 and classes > 2 and any(workdir.glob("checkpoints/*,arm=xrm,*")):
        return (
            "Its XRM inferred a group for each pair of classes. XRM now infers two groups per "
            "class, as its paper does."
        )
    return ""


def _edition(manifest: Manifest) -> int:
    return manifest.get("edition", 1)


def _has_first_methods(manifest: Manifest) -> bool:
    stored = manifest["settings"]
    absent = 1 if _edition(manifest) == 1 else 2  # the field came with the second release
    return stored["experiment"] == "compare" and stored["tuning"].get("edition", absent) == 1


def in_todays_words(rule: str) -> str:
    for earlier, today in _REWORDED.items():
        rule = rule.replace(earlier, today)
    return rule


def with_sampling_errors(stored: Results) -> Results:
    """The first release stored no sampling errors. This computes them from the test set's size."""
    if any(row.sampling for row in stored.rows) or "test" not in stored.data["sizes"]:
        return stored
    rows = [_with_sampling(row, stored) for row in stored.rows]
    return dataclasses.replace(stored, rows=rows, notes=[*stored.notes, _NO_SAMPLING_ERROR])


def _with_sampling(row: Row, stored: Results) -> Row:
    """The row as a run would store it today. Only the kinds of row that claims read change."""
    if not row.split.endswith("test"):
        return row
    size = _test_size(row, stored)
    if row.metric == "accuracy":
        estimates = [share(value, size) for value in row.values]
    elif row.metric == "spurious_accuracy_range":
        estimates = _ranges(row, stored, size)
    elif row.metric == "worst_group_accuracy":
        estimates = _worst_groups(row, stored)
    else:
        return row
    margins = tuple((each.below, each.above) for each in estimates)
    return dataclasses.replace(row, sampling=margins or None)


def _test_size(row: Row, stored: Results) -> int:
    sizes = stored.data.get("datasets", {}).get(row.cell.get("dataset"), stored.data["sizes"])
    from_curves = row.selection == "oracle" or row.cell.get("arm") == "untrained"
    prefix = stored.config.get("train", {}).get("curve_test_examples", 0) if from_curves else 0
    return min(sizes["test"], prefix or sizes["test"])


def _ranges(row: Row, stored: Results, size: int) -> list[Estimate]:
    cell = {key: value for key, value in row.cell.items() if key != "heads"}
    heads = np.array([each.values for each in select(stored.rows, "spurious_accuracy", **cell)])
    return [share(max(seed), size).minus(share(min(seed), size)) for seed in heads.T]


def _worst_groups(row: Row, stored: Results) -> list[Estimate]:
    """Empty if the groups were not stored with their sizes."""
    alike = select(stored.rows, None, row.split, row.selection, **row.cell)
    groups = [each for each in alike if each.metric.startswith("accuracy/") and each.counts]
    values, counts = np.array([g.values for g in groups]), np.array([g.counts for g in groups])
    return [Sample.independent(n).worst(p) for p, n in zip(values.T, counts.T, strict=True)]
