"""ViT, DINOv2 and both towers of SigLIP in the files of transformers."""

import math
import re
from collections.abc import Collection

import numpy as np

from sbias.models.pretrained.preprocessing import Json
from sbias.models.pretrained.tensors import Tensors
from sbias.models.pretrained.text_tower import TextDesign
from sbias.models.pretrained.transformer import TransformerDesign

_POOLING = {
    "vit": "class",
    "dinov2": "class_and_mean",
    "siglip": "probe",
    "siglip_vision_model": "probe",
}
# Applied in turn, these turn the names of all three families into ours.
_RENAMES = {
    r"^text_model\.head": "projection",
    r"^((vit|dinov2|vision_model|text_model)\.)+": "",
    r"^embeddings\.token_embedding": "tokens",
    r"^embeddings\.patch_embedding(s\.projection)?": "patches",
    r"^embeddings\.position_embedding(s|\.weight)": "positions",
    r"^embeddings\.cls_token": "class_token",
    r"^((post_)?layernorm|final_layer_norm)": "norm",
    r"^head\.probe": "probe",
    r"^head\.": "pool.",
    r"^encoder\.layers?\.": "block",
    r"\.(attention\.attention\.query|self_attn\.q_proj)": ".query",
    r"\.(attention\.attention\.key|self_attn\.k_proj)": ".key",
    r"\.(attention\.attention\.value|self_attn\.v_proj)": ".value",
    r"\.(attention\.output\.dense|(self_attn|attention)\.out_proj)": ".merge",
    r"\.(intermediate\.dense|mlp\.fc1)": ".expand",
    r"\.(output\.dense|mlp\.fc2)": ".contract",
    r"\.(layernorm_before|(layer_)?norm1)": ".attention_norm",
    r"\.(layernorm(_after)?|(layer_)?norm2)": ".mlp_norm",
    r"\.layer_scale1\.lambda1": ".attention_scale",
    r"\.layer_scale2\.lambda1": ".mlp_scale",
}


def is_family(config: Json) -> bool:
    return config.get("model_type") in _POOLING


def obstacle(config: Json) -> str:
    """What this transformer has that ours does not; "" if nothing."""
    tower = config.get("vision_config", config)
    if (activation := tower.get("hidden_act", "gelu")) not in ("gelu", "gelu_pytorch_tanh"):
        return f"its activation is {activation}"
    return "it has a SwiGLU" if tower.get("use_swiglu_ffn") else ""


def averages_patches(config: Json, names: Collection[str]) -> bool:
    """SigLIP's classifier does. It still saves the pooling head, which it never trains or reads."""
    if _POOLING[config["model_type"]] != "probe":
        return False
    if not config.get("vision_config", config).get("vision_use_head", True):
        return True
    if classes := config.get("architectures"):
        return any(name.endswith("ForImageClassification") for name in classes)
    return "classifier.weight" in names


def read_design(config: Json) -> TransformerDesign:
    """What a config.json leaves out has transformers' default."""
    family, tower = config["model_type"], config.get("vision_config", config)
    dinov2, siglip = family == "dinov2", family.startswith("siglip")
    width, patch = tower.get("hidden_size", 768), tower.get("patch_size", 14 if dinov2 else 16)
    hidden = tower.get("intermediate_size", 3072)
    return TransformerDesign(
        width=width,
        depth=tower.get("num_hidden_layers", 12),
        heads=tower.get("num_attention_heads", 12),
        hidden=int(width * tower.get("mlp_ratio", 4)) if dinov2 else hidden,
        patch=patch,
        grid=tower.get("image_size", 224) // patch,
        epsilon=tower.get("layer_norm_eps", 1e-12 if family == "vit" else 1e-6),
        pooling=_POOLING[family],
        layer_scale=dinov2,
        tanh_gelu=tower["hidden_act"] != "gelu" if "hidden_act" in tower else siglip,
    )


def read_text_design(config: Json) -> TextDesign:
    tower = config.get("text_config", {})
    blocks = read_design({**tower, "model_type": "siglip"})
    return TextDesign(
        blocks,
        vocabulary=tower.get("vocab_size", 32000),
        length=tower.get("max_position_embeddings", 64),
        features=tower.get("projection_size") or blocks.width,
    )


def arrange_text(tensors: Tensors) -> Tensors:
    return {_rename(name): x for name, x in tensors.items()}


def arrange(tensors: Tensors) -> Tensors:
    """The file's tensors under the names that `tensor_name` gives, one for each variable."""
    ours = {_rename(name): np.asarray(x, np.float32) for name, x in tensors.items()}
    for leaf in ("weight", "bias"):
        if (joined := ours.get(f"pool.attention.in_proj_{leaf}")) is not None:
            names = (f"pool.{part}.{leaf}" for part in ("query", "key", "value"))
            ours.update(zip(names, np.split(joined, 3), strict=True))
    if (kernel := ours.get("patches.weight")) is not None:
        ours["patches.weight"] = np.moveaxis(kernel, 1, -1).reshape(len(kernel), -1)
    if "probe" in ours:
        ours["probe"] = ours["probe"].ravel()
    if "positions" in ours:
        positions = ours["positions"].reshape(-1, ours["positions"].shape[-1])
        if "class_token" in ours:  # the two are only ever read as their sum
            ours["class_token"], positions = (
                ours["class_token"].ravel() + positions[0],
                positions[1:],
            )
        ours["positions"] = positions.reshape(math.isqrt(len(positions)), -1, positions.shape[-1])
    return ours


def _rename(name: str) -> str:
    for pattern, ours in _RENAMES.items():
        name = re.sub(pattern, ours, name)
    return name


def tensor_name(*path: str) -> str:
    return re.sub(r"\.(kernel|scale|embedding)$", ".weight", ".".join(path))
