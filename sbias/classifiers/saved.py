"""A model that sbias trained."""

from pathlib import Path

import numpy as np
from PIL import Image

from sbias.classifiers.scores import Scorer
from sbias.core.predictor import Predictor
from sbias.data.own.images import channels, decoding
from sbias.data.source import Source
from sbias.errors import UserError, require
from sbias.export import folder, program


def opened(path: Path) -> Predictor:
    """A config cannot hold the consent to run code, since stored configs come from others too."""
    require(
        not (path / folder.OWN_CODE).exists(),
        f"The model in {path} would run the Python code in its {folder.OWN_CODE}. If that is "
        f"yours, or you have read it, pass model=sbias.load_model({str(path)!r}, trust_code=True). "
        "For the command line, assign that model to NAME in a file, and give FILE.py:NAME.",
    )
    return folder.load(path)


def scorer(model: Predictor, title: str, source: Source) -> Scorer:
    if (framing := model.framing) is None:
        raise UserError(
            f"sbias trained {title} on embeddings, so it reads no images. Give its predictions as "
            "data.prediction instead."
        )
    shown = source.framing.channels if source.framing else ""
    require(
        channels.numbers(framing.channels) == channels.numbers(shown),
        f"sbias trained {title} on other bands than this run reads. Pass "
        f"--config.data.channels={framing.channels}.",
    )

    classify = program.on_batches(model)

    def run(images: list[Image.Image]) -> np.ndarray:
        # The source has chosen the bands and scaled the levels already.
        pixels = [decoding.framed(image, framing) / np.float32(255) for image in images]
        return classify(pixels).probabilities

    return Scorer(title, run, model.class_names)
