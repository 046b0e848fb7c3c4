"""Small random ResNets with PyTorch's names, and what PyTorch's definition computes from them."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3)}


def random_state(depth, width=2, seed=0):
    rng, state = np.random.default_rng(seed), {}

    def add(conv, norm, inputs, outputs, size):
        scale = (inputs * size**2) ** -0.5
        state[f"{conv}.weight"] = rng.normal(0, scale, (outputs, inputs, size, size))
        for name in ("weight", "running_var"):
            state[f"{norm}.{name}"] = rng.uniform(0.7, 1.3, outputs)
        state[f"{norm}.bias"] = rng.normal(0.2, 0.1, outputs)
        state[f"{norm}.running_mean"] = rng.normal(0, 0.1, outputs)
        state[f"{norm}.num_batches_tracked"] = np.zeros(())

    add("conv1", "bn1", 3, width, 7)
    channels = width
    for stage, blocks in enumerate(BLOCKS[depth]):
        w = width * 2**stage
        layers = [(w, 1), (w, 3), (4 * w, 1)] if depth == 50 else [(w, 3), (w, 3)]
        for block in range(blocks):
            at, entering = f"layer{stage + 1}.{block}", channels
            for number, (outputs, size) in enumerate(layers, 1):
                add(f"{at}.conv{number}", f"{at}.bn{number}", channels, outputs, size)
                channels = outputs
            if entering != channels:
                add(f"{at}.downsample.0", f"{at}.downsample.1", entering, channels, 1)
    state["fc.weight"] = rng.normal(size=(10, channels))
    return {name: array.astype(np.float32) for name, array in state.items()}


def features(state, images):
    def windows(x, size, stride):
        padded = np.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0)))
        return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]

    def layer(x, conv, norm, stride):
        kernel = state[f"{conv}.weight"]
        x = np.tensordot(windows(x, kernel.shape[-1], stride), kernel, ((3, 4, 5), (1, 2, 3)))
        x = (x - state[f"{norm}.running_mean"]) / np.sqrt(state[f"{norm}.running_var"] + 1e-5)
        return x * state[f"{norm}.weight"] + state[f"{norm}.bias"]

    x = (images - np.array([0.485, 0.456, 0.406])) / np.array([0.229, 0.224, 0.225])
    x = windows(layer(x, "conv1", "bn1", 2).clip(0), 3, 2).max((-1, -2))
    for at in sorted({name[:8] for name in state if name.startswith("layer")}):
        stride = 2 if at.endswith(".0") and at != "layer1.0" else 1
        y = x
        for n, step in enumerate((1, stride, 1) if f"{at}.bn3.bias" in state else (stride, 1), 1):
            y = layer(y if n == 1 else y.clip(0), f"{at}.conv{n}", f"{at}.bn{n}", step)
        if f"{at}.downsample.0.weight" in state:
            x = layer(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
        x = (x + y).clip(0)
    return x.mean((1, 2))
