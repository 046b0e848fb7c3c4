"""Compares sbias's pretrained ResNets with PyTorch, on the same weights and images.

    python benchmarks/pretrained_check.py timm/resnet18.a1_in1k timm/resnet50.a1_in1k

Needs the `pretrained` extra and torch. Exits with an error if the features differ.
"""

import argparse
import sys

import jax
import matplotlib.cbook
import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import load_file

from sbias.models.pretrained import Pretrained
from sbias.models.pretrained_files import find_weights

TOLERANCE = 1e-4  # of the largest feature


def torch_features(state, x):
    def layer(x, conv, norm, stride):
        kernel = state[f"{conv}.weight"]
        x = F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2)
        names = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(x, *(state[f"{norm}.{name}"] for name in names))

    x = F.max_pool2d(F.relu(layer(x, "conv1", "bn1", 2)), 3, 2, 1)
    for at in sorted({name[:8] for name in state if name.startswith("layer")}):
        stride = 2 if at.endswith(".0") and at != "layer1.0" else 1
        y = x
        for n, step in enumerate((1, stride, 1) if f"{at}.bn3.bias" in state else (stride, 1), 1):
            y = layer(y if n == 1 else F.relu(y), f"{at}.conv{n}", f"{at}.bn{n}", step)
        if f"{at}.downsample.0.weight" in state:
            x = layer(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
        x = F.relu(x + y)
    return x.mean((2, 3))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", help="Hugging Face names or .safetensors files")
    with matplotlib.cbook.get_sample_data("grace_hopper.jpg") as file:
        photograph = np.asarray(Image.open(file).resize((224, 224))) / 255
    noise = np.random.default_rng(0).random(photograph.shape)
    images, errors = np.float32([photograph, noise]), []
    for name in parser.parse_args().names:
        weights = find_weights(name)
        state = {key: tensor.float() for key, tensor in load_file(weights.file).items()}
        scaled = torch.tensor((images - weights.mean) / weights.std, dtype=torch.float32)
        expected = torch_features(state, scaled.permute(0, 3, 1, 2)).numpy()
        for convolution in ("native", "patches"):
            model = Pretrained(weights, convolution)
            with jax.default_matmul_precision("float32"):
                ours = np.asarray(jax.jit(model.apply)(model.read_variables(), images))
            errors.append(np.abs(ours - expected).max() / np.abs(expected).max())
            print(f"{name}, {convolution}: off by {errors[-1]:.1e} of the largest feature")
        if "fc.weight" in state:
            logits = F.linear(torch.tensor(ours[0]), state["fc.weight"], state["fc.bias"])
            print(f"  the photograph's likeliest classes: {logits.topk(3).indices.tolist()}")
    if not np.max(errors) < TOLERANCE:
        sys.exit("The features differ from PyTorch's.")


if __name__ == "__main__":
    main()
