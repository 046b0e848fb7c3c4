"""The convolutional cases as sbias jobs, on unbiased Color MNIST."""

import dataclasses

import flax.linen as nn
import jax
from cases import BATCH_SIZE, HEAD_FEATURES, LEARNING_RATE, Case

from sbias.data.catalog import load_sources
from sbias.methods.evolution import EvolvingHeads, Rules
from sbias.methods.pruning import PrunedClassifier, Ticket, dense_mask
from sbias.models.cnn import CNN
from sbias.models.resnet import ResNet
from sbias.training.classifier import Classifier
from sbias.training.jobs import Job
from sbias.training.optimizer import Optimizer


def _jobs(case: Case, model: nn.Module, kind: type = Classifier, **fields: int) -> list[Job]:
    source = load_sources(["color_mnist"], max_train=case.examples).sources["color_mnist"]
    learner = kind(model, Optimizer("adam", LEARNING_RATE), BATCH_SIZE, **fields)
    # Biased data would drive the gradients into denormal numbers, which slow PyTorch only.
    return [
        Job({}, seed, learner, case.epochs, source.pool, source.dataset(seed, biased=False))
        for seed in case.seeds
    ]


def cnn(case: Case) -> list[Job]:
    return _jobs(case, CNN())


def cnn_max_pool(case: Case) -> list[Job]:
    return _jobs(case, CNN(downsample="max_pool"))


def resnet18(case: Case) -> list[Job]:
    return _jobs(case, ResNet(depth=18))


def heads(case: Case, k: int) -> list[Job]:
    jobs = _jobs(case, CNN(outputs=HEAD_FEATURES, readout_bias=False), EvolvingHeads, k=k)
    return [dataclasses.replace(job, knobs=Rules()) for job in jobs]


def tickets(case: Case) -> list[Job]:
    """The dense level of a pruning sweep."""
    initialise, jobs = jax.jit(CNN().init), []
    for job in _jobs(case, CNN(), PrunedClassifier):
        images = job.data.images(job.pool, job.data.train.take(slice(1)))
        variables = jax.device_get(initialise(jax.random.key(job.seed), images))
        ticket = Ticket(dense_mask(variables["params"]), variables)
        jobs.append(dataclasses.replace(job, knobs=ticket))
    return jobs
