"""The ViT study's data: CI-MNIST, dominoes, or a user's own."""

import dataclasses
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from sbias.core import views
from sbias.core.curves import SPLITS
from sbias.core.task import DataSummary, Task
from sbias.data import ci_mnist, dominoes, resampling
from sbias.data.dataset import Dataset
from sbias.data.digest import digest
from sbias.data.mnist import load_mnist
from sbias.data.splits import UNBIASED
from sbias.errors import require
from sbias.host.files import local_path
from sbias.training.jobs import Cell


class Digits:
    class_names, group_names, words = ("odd", "even"), ci_mnist.GROUP_NAMES, views.Words()
    unbiased_correlation = UNBIASED
    text = (
        "In training most even digits are on blue, and most odd ones on red. In unbiased data "
        "neither the background nor the grey box says anything."
    )

    def __init__(self, config: ConfigDict):
        self._options, self.correlations = config.data, config.correlations
        self._digits = ci_mnist.ci_mnist(
            load_mnist(config.data.dir),
            max_train=config.data.max_train,
            max_test=config.data.max_test,
        )
        self.pool = self._digits.pool
        self.summary = DataSummary(
            self._digits.source,
            {split: self._digits.sizes[split] for split in SPLITS},
            digest(self._digits.pool, self._digits.even),
        )

    def draw(self, cell: Cell, seed: int) -> tuple[Dataset, dict[str, Any]]:
        """A run's data, and the extra inputs that `HeadSelector` needs of it."""
        blue = left = ci_mnist.UNBIASED
        if cell["training"] != "unbiased":
            correlation, offset = cell["correlation"], self._options.blue_offset
            blue = (round(correlation + offset, 9), round(1 - correlation + offset, 9))
            left = self._options.box_left
        data = self._digits.dataset(seed, blue=blue, left=left)
        biased = self._digits.dataset(seed, blue=blue, left=left, in_distribution=True)
        # The same digits validate either way, so that the two differ in their bias alone.
        biased = dataclasses.replace(biased, val=biased.val.take(slice(data.val.size)))
        return data, {"biased": biased}


class Dominoes:
    class_names, group_names = dominoes.CLASS_NAMES, dominoes.GROUP_NAMES
    words = views.Words(example="image", thing="photograph", attribute="digit")
    unbiased_correlation = UNBIASED
    text = (
        "In training most cars are under a 0, and most trucks under a 1. In unbiased data the "
        "digit says nothing. The photographs are CIFAR-10's (Krizhevsky 2009)."
    )

    def __init__(self, config: ConfigDict):
        options, self.correlations = config.data, config.correlations
        _refuse_ci_mnist_fields(options, "data.cifar")
        self._dominoes = found = dominoes.dominoes(
            load_mnist(options.dir), local_path(options.cifar), options.max_train, options.max_test
        )
        self.pool = found.pool
        self.summary = DataSummary(found.source, found.sizes, digest(found.pool))

    def draw(self, cell: Cell, seed: int) -> tuple[Dataset, dict[str, Any]]:
        biased = self._dominoes.dataset(seed, cell["correlation"], in_distribution=True)
        return self._dominoes.dataset(seed, cell["correlation"]), {"biased": biased}


class OwnImages:
    def __init__(self, config: ConfigDict, task: Task):
        field = "data.path" if config.data.path else "data.plant"
        _refuse_ci_mnist_fields(config.data, field)
        require(not config.data.cifar, f"Give data.cifar for dominoes or {field}, and not both.")
        self._source = source = task.source()
        self.pool, self.words, self.text = source.pool, views.words(source), views.data_text(source)
        self.class_names, self.group_names = source.class_names, source.group_names
        self.correlations = config.correlations
        notes = list(task.summary.notes)
        self._suggests = np.arange(len(source.class_names))
        self.unbiased_correlation = None if source.no_control else round(source.chance, 3)
        if not source.planted:
            data = source.dataset(config.seeds[0])
            counts = resampling.group_counts(data, data.train)
            self._suggests = (counts / counts.sum(1, keepdims=True)).argmax(0)
            agrees = self._suggests[data.train.attribute] == data.train.label
            self.correlations = (round(float(agrees.mean()), 3),)
            notes.append(
                "The correlation is measured: the share of training images whose class is the one "
                "in which their attribute is commonest."
            )
        if source.no_control:
            notes.append(f"Training without the bias is left out, since {source.no_control}.")
        self.summary = dataclasses.replace(task.summary, notes=notes)

    def draw(self, cell: Cell, seed: int) -> tuple[Dataset, dict[str, Any]]:
        biased = cell["training"] != "unbiased"
        data = self._source.dataset(seed, correlation=cell["correlation"], biased=biased)
        suggests = self._suggests.astype(np.int32)
        return data, {"biased": resampling.in_distribution(data), "suggests": suggests}


Images = Digits | Dominoes | OwnImages


def _refuse_ci_mnist_fields(options: ConfigDict, instead: str) -> None:
    require(
        options.blue_offset == 0 and options.box_left == ci_mnist.UNBIASED,
        f"data.blue_offset and data.box_left belong to CI-MNIST. Unset them, or {instead}.",
    )
