"""The CartPole study's unbiased agent as sbias jobs. An "image" is one transition learned from."""

from cases import BATCH_SIZE, Case

from sbias.runner import load_study
from sbias.settings import load_config
from sbias.training.jobs import Job


def dqn(case: Case) -> list[Job]:
    overrides = {
        "arms": "unbiased",
        "val_episodes": "1",
        "train.epochs": str(case.epochs),
        "train.steps_per_epoch": str(case.examples // BATCH_SIZE),
    }
    study = load_study(load_config("cartpole", overrides))
    return [study.job({"arm": "unbiased"}, seed) for seed in case.seeds]
