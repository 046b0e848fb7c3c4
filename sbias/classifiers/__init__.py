"""The user's own classifier: opening it, running it, and knowing it by its outputs.

A study finds the model of `model.path` in `task.model`, already loaded and checked.
"""

from sbias.classifiers.classifier import Classifier
from sbias.classifiers.judging import MODEL, Judged, judged
from sbias.classifiers.loading import load

__all__ = ["MODEL", "Classifier", "Judged", "judged", "load"]
