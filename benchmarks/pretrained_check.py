"""Compares sbias's features with transformers', from the same photographs and checkpoints.

    pip install torch transformers sentencepiece
    python benchmarks/pretrained_check.py facebook/dinov2-small --photographs a.jpg b.jpg

Each side decodes, resizes and crops for itself, but timm's ResNets get sbias's pixels. Exits with
an error if the features differ.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import matplotlib.cbook
import numpy as np

from sbias.core.backbones import Backbone
from sbias.data.own.images import decoding
from sbias.models.pretrained import image_text
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import extractor

TOLERANCE = 1e-4  # of the largest value
PHRASES = ["a photo of a bamboo forest", "A Bird,  over the (open) sea!", "café ☕", "waves " * 80]


def differences(name: str, photographs: list[Path], python: str, texts: bool) -> dict[str, float]:
    backbone = Backbone(name)
    weights = backbone.weights
    images = np.stack([decoding.decode(file, backbone.framing) for file in photographs])
    pixels = np.float32((images / 255 - weights.mean) / weights.std)
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.npz"), Path(__file__).with_name("pretrained_reference.py")
        files = {"weights": str(weights.file), "photographs": list(map(str, photographs))}
        np.savez(data, pixels=pixels, **files, **({"phrases": PHRASES} if texts else {}))
        subprocess.run([python, script, name, data], check=True)
        theirs = dict(np.load(data))
    model = Pretrained(weights)
    variables = model.read_variables()
    with jax.default_matmul_precision("float32"):
        trainable = jax.jit(model.apply)(variables, np.float32(images / 255))
    pairs = {
        "pixels": (pixels, theirs["pixels"]),
        "frozen": (extractor(model, variables)(images), theirs["features"]),
        "trainable": (np.asarray(trainable), theirs["features"]),
    }
    if texts:
        pairs["texts"] = image_text.load(name).texts(PHRASES), theirs["texts"]
    return {key: np.abs(a - b).max() / np.abs(b).max() for key, (a, b) in pairs.items()}


def main() -> None:
    sample = Path(matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+", help="Hub names, folders or .safetensors files")
    parser.add_argument("--photographs", nargs="+", type=Path, default=[sample])
    parser.add_argument("--peer-python", default=sys.executable, help="if PyTorch has its own")
    parser.add_argument("--texts", action="store_true", help="also check SigLIP's text tower")
    arguments, errors = parser.parse_args(), []
    for name in arguments.names:
        found = differences(name, arguments.photographs, arguments.peer_python, arguments.texts)
        print(f"{name}:", ", ".join(f"{key} {x:.1e}" for key, x in found.items()), flush=True)
        errors += found.values()
    if not np.max(errors) < TOLERANCE:
        sys.exit("The features differ from PyTorch's.")


if __name__ == "__main__":
    main()
