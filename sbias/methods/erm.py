"""Empirical risk minimisation (ERM): ordinary training, the baseline for every other method."""

from sbias.methods.needs import Method
from sbias.methods.tunable import Tunable

METHOD = Method("erm", Tunable, title="ERM")
