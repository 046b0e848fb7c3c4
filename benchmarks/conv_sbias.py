"""The convolutional cases as sbias jobs, on unbiased Color MNIST."""

import flax.linen as nn
from cases import BATCH_SIZE, LEARNING_RATE, SEEDS, Case

from sbias.data.catalog import load_sources
from sbias.models.cnn import CNN
from sbias.models.resnet import ResNet
from sbias.training.classifier import Classifier
from sbias.training.jobs import Job
from sbias.training.optimizer import Optimizer


def _jobs(case: Case, model: nn.Module) -> list[Job]:
    source = load_sources(["color_mnist"], max_train=case.examples).sources["color_mnist"]
    learner = Classifier(model, Optimizer("adam", LEARNING_RATE), BATCH_SIZE)
    # Biased data would drive the gradients into denormal numbers, which slow PyTorch only.
    return [
        Job({}, seed, learner, case.epochs, source.pool, source.dataset(seed, biased=False))
        for seed in SEEDS
    ]


def cnn(case: Case) -> list[Job]:
    return _jobs(case, CNN())


def cnn_max_pool(case: Case) -> list[Job]:
    return _jobs(case, CNN(downsample="max_pool"))


def resnet18(case: Case) -> list[Job]:
    return _jobs(case, ResNet(depth=18))
