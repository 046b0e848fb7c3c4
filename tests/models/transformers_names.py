"""Small random ViTs as transformers saves them, and what their definitions compute, in NumPy."""

import json

import numpy as np
from safetensors.numpy import save_file
from scipy import special

WIDTH, HEADS, DEPTH, PATCH, GRID = 64, 2, 2, 4, 5
_ENCODER = {
    "qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "out": "attention.output.dense",
}
BLOCKS = {
    "vit": _ENCODER
    | {
        "norms": ["layernorm_before", "layernorm_after"],
        "mlp": ["intermediate.dense", "output.dense"],
    },
    "dinov2": _ENCODER | {"norms": ["norm1", "norm2"], "mlp": ["mlp.fc1", "mlp.fc2"]},
    "siglip": {
        "qkv": [f"self_attn.{part}_proj" for part in "qkv"],
        "out": "self_attn.out_proj",
        "norms": ["layer_norm1", "layer_norm2"],
        "mlp": ["mlp.fc1", "mlp.fc2"],
    },
}
PREFIXES = {"vit": "vit.", "dinov2": "", "siglip": "vision_model."}


def _block(family, number):
    return f"encoder.{'layers' if family == 'siglip' else 'layer'}.{number}."


def random_state(family, seed=0):
    rng, state, names = np.random.default_rng(seed), {}, BLOCKS[family]

    def add(name, *shape):
        scale = np.prod(shape[1:]) ** -0.5
        state[f"{name}.weight"] = rng.normal(0, scale, shape)
        state[f"{name}.bias"] = rng.normal(0, 0.3, shape[0])

    def add_mlp(at):
        add(at + names["mlp"][0], 2 * WIDTH, WIDTH)
        add(at + names["mlp"][1], WIDTH, 2 * WIDTH)

    for at in (_block(family, number) for number in range(DEPTH)):
        for name in (*names["qkv"], names["out"]):
            add(at + name, WIDTH, WIDTH)
        for number, name in enumerate(names["norms"], 1):
            add(at + name, WIDTH)
            if family == "dinov2":
                state[f"{at}layer_scale{number}.lambda1"] = rng.normal(size=WIDTH)
        add_mlp(at)
    if family == "siglip":
        add("embeddings.patch_embedding", WIDTH, 3, PATCH, PATCH)
        state["embeddings.position_embedding.weight"] = rng.normal(size=(GRID**2, WIDTH))
        state["head.probe"] = rng.normal(size=(1, 1, WIDTH))
        state["head.attention.in_proj_weight"] = rng.normal(0, 0.2, (3 * WIDTH, WIDTH))
        state["head.attention.in_proj_bias"] = rng.normal(size=3 * WIDTH)
        add("head.attention.out_proj", WIDTH, WIDTH)
        add("head.layernorm", WIDTH)
        add_mlp("head.")
        add("post_layernorm", WIDTH)
    else:
        add("embeddings.patch_embeddings.projection", WIDTH, 3, PATCH, PATCH)
        state["embeddings.position_embeddings"] = rng.normal(size=(1, 1 + GRID**2, WIDTH))
        state["embeddings.cls_token"] = rng.normal(size=(1, 1, WIDTH))
        add("layernorm", WIDTH)
    return {name: array.astype(np.float32) for name, array in state.items()}


def save(folder, family, state, **changes):
    sizes = {
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_hidden_layers": DEPTH,
        "patch_size": PATCH,
        "image_size": PATCH * GRID,
        "layer_norm_eps": 0.01,
    }
    sizes |= {"mlp_ratio": 2} if family == "dinov2" else {"intermediate_size": 2 * WIDTH}
    config = {"model_type": family} | ({"vision_config": sizes} if family == "siglip" else sizes)
    inputs = {"size": PATCH * GRID, "image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "preprocessor_config.json").write_text(json.dumps(inputs))
    save_file({PREFIXES[family] + k: v for k, v in state.items()}, folder / "model.safetensors")
    return str(folder)


def _cubic(values, count):
    """Along the first axis, by the Hermite spline whose slopes are 0.75 of the neighbours' gap."""
    for position in (np.arange(count) + 0.5) * len(values) / count - 0.5:
        left, t = int(position // 1), position % 1
        a, b, c, d = values[np.clip(np.arange(left - 1, left + 3), 0, len(values) - 1)]
        ends = (1 + 2 * t) * (1 - t) ** 2 * b + t**2 * (3 - 2 * t) * c
        yield ends + 0.75 * (t * (1 - t) ** 2 * (c - a) + t**2 * (t - 1) * (d - b))


def attention(queries, keys, values, gains):
    """On (tokens, width), with a gain for each head."""
    heads = zip(*(np.split(x, len(gains), 1) for x in (queries, keys, values)), gains, strict=True)
    return np.hstack(
        [g * special.softmax(q @ k.T / q.shape[1] ** 0.5, 1) @ v for q, k, v, g in heads]
    )


def gelu(x, tanh):
    if tanh:
        return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    return x * special.ndtr(x)


def linear(state, x, name):
    return x @ state[f"{name}.weight"].reshape(-1, x.shape[-1]).T + state[f"{name}.bias"]


def norm(state, x, name):
    x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.01)
    return x * state[f"{name}.weight"] + state[f"{name}.bias"]


def mlp(family, state, x, at):
    first, second = (at + name for name in BLOCKS[family]["mlp"])
    return linear(state, gelu(linear(state, x, first), family == "siglip"), second)


def encoder(family, state, x, last_gains=(1, 1)):
    names = BLOCKS[family]
    for number in range(DEPTH):
        at, gains = _block(family, number), last_gains if number == DEPTH - 1 else (1, 1)
        first, second = (state.get(f"{at}layer_scale{n}.lambda1", 1) for n in (1, 2))
        y = norm(state, x, at + names["norms"][0])
        y = attention(*(linear(state, y, at + name) for name in names["qkv"]), gains)
        x = x + first * linear(state, y, at + names["out"])
        x = x + second * mlp(family, state, norm(state, x, at + names["norms"][1]), at)
    return x


def features(family, state, image, last_gains=(1, 1), classifier=False):
    siglip = family == "siglip"
    pixels = (np.float64(image).transpose(2, 0, 1) - 0.5) / 0.25
    rows, columns = (side // PATCH for side in image.shape[:2])
    corners = PATCH * np.array(list(np.ndindex(rows, columns)))
    patches = np.stack([pixels[:, i : i + PATCH, j : j + PATCH].ravel() for i, j in corners])
    x = linear(state, patches, f"embeddings.patch_embedding{'' if siglip else 's.projection'}")
    stored = state[f"embeddings.position_embedding{'.weight' if siglip else 's'}"].reshape(
        -1, WIDTH
    )
    grid = stored[-(GRID**2) :].reshape(GRID, GRID, WIDTH)
    x += np.vstack([list(_cubic(row, columns)) for row in _cubic(grid, rows)])
    if not siglip:
        x = np.vstack([state["embeddings.cls_token"][0] + stored[0], x])
    x = encoder(family, state, x, last_gains)
    if not siglip:
        x = norm(state, x, "layernorm")
        return np.concatenate([x[0], x[1:].mean(0)]) if family == "dinov2" else x[0]
    x = norm(state, x, "post_layernorm")
    if classifier:
        return x.mean(0)
    joined = np.vstack([state["head.probe"][0], x]) @ state["head.attention.in_proj_weight"].T
    queries, keys, values = np.split(joined + state["head.attention.in_proj_bias"], 3, 1)
    x = linear(
        state, attention(queries[:1], keys[1:], values[1:], (1, 1)), "head.attention.out_proj"
    )
    return (x + mlp(family, state, norm(state, x, "head.layernorm"), "head."))[0]
