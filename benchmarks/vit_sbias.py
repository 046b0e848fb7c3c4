"""The ViT with the diversity loss as sbias jobs, on unbiased CI-MNIST."""

import numpy as np
from cases import BATCH_SIZE, DIVERSITY_WEIGHT, LEARNING_RATE, Case

from sbias.data.ci_mnist import UNBIASED, ci_mnist
from sbias.data.mnist import load_mnist
from sbias.methods.shared.diversity_training import DiverseClassifier
from sbias.models.vit import ViT
from sbias.training.jobs import Job
from sbias.training.optimizer import Optimizer


def vit(case: Case) -> list[Job]:
    digits = ci_mnist(load_mnist(), max_train=case.examples)
    learner = DiverseClassifier(ViT(), Optimizer("adam", LEARNING_RATE), BATCH_SIZE)
    knobs = {"weight": np.float32(DIVERSITY_WEIGHT)}
    return [
        Job({}, seed, learner, case.epochs, digits.pool, digits.dataset(seed, blue=UNBIASED), knobs)
        for seed in case.seeds
    ]
