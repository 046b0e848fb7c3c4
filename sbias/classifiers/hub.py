"""An image classifier of Hugging Face: one of our pretrained backbones, and its last layer."""

import numpy as np
from PIL import Image
from scipy import special

from sbias.classifiers.functions import WRAP
from sbias.classifiers.scores import Scorer
from sbias.core.backbones import Backbone
from sbias.data.own.images import decoding
from sbias.errors import UserError, require
from sbias.models.pretrained import tensors
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import extractor
from sbias.models.pretrained.model_files import ModelFiles
from sbias.models.pretrained.weights import Weights

# As in timm, transformers' transformers, and transformers' ResNet.
_HEADS = ("fc", "classifier", "classifier.1")
# What the messages about a backbone advise, and the advice for a classifier.
_ADVICE = {
    tensors.SUPPORTED: f"sbias runs ResNet-18, -34 and -50, ViT, DINOv2 and SigLIP. {WRAP}",
    tensors.ELSEWHERE: WRAP,
    tensors.FROM_PYTORCH: f"sbias does not open pickles, which can run code. {WRAP}",
    ", or the path of a .safetensors file": "",
    " or of a .safetensors file": "",
    "model.backbone": "model.path",
}


def scorer(name: str, title: str) -> Scorer:
    backbone = Backbone(name)
    try:
        weights, framing = backbone.weights, backbone.framing
    except UserError as error:
        message = str(error)
        for old, new in _ADVICE.items():
            message = message.replace(old, new)
        raise UserError(message) from error
    assert weights and framing
    kernel, bias = _last_layer(weights, name)
    module = Pretrained(weights)
    extract = extractor(module, module.read_variables())

    def run(images: list[Image.Image]) -> np.ndarray:
        logits = extract(np.stack([decoding.framed(image, framing) for image in images]))
        logits = logits @ kernel.T + bias
        return special.softmax(logits, 1) if len(bias) > 1 else special.expit(logits)

    config = ModelFiles.of(name).read("config.json")
    labels = config.get("id2label") or {}
    names = [labels[number] for number in sorted(labels, key=int)] or config.get("label_names")
    return Scorer(title, run, list(map(str, names or ())))


def _last_layer(weights: Weights, name: str) -> tuple[np.ndarray, np.ndarray]:
    found = {k: x for k, x in weights.load().items() if k.partition(".")[0] in _HEADS}
    require(
        found,
        f"{name} has no classifier layer, so it predicts no classes. Give a model that was trained "
        f"to classify images, or use this one as model.backbone. {WRAP}",
    )
    head = next((each for each in _HEADS if found.keys() == {f"{each}.weight", f"{each}.bias"}), "")
    require(
        head and found[f"{head}.weight"].shape[1:] == (weights.features,),
        f"The classifier of {name} is not one linear layer on its features. {WRAP}",
    )
    return found[f"{head}.weight"].astype(np.float32), found[f"{head}.bias"].astype(np.float32)
