"""Images and phrases as unit vectors in one space, by SigLIP's two towers."""

import contextlib
import functools
import hashlib
import io
import json
from collections.abc import Sequence

import jax
import numpy as np
from tokenizers import Tokenizer

from sbias.errors import UserError, first_line, require
from sbias.host import compute
from sbias.host.cache import cache_folder
from sbias.host.files import write_cache
from sbias.models.pretrained import extraction, tensors, transformer_files
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import Extractor
from sbias.models.pretrained.model_files import ModelFiles
from sbias.models.pretrained.text_tower import TextDesign, TextTower
from sbias.models.pretrained.weights import Weights, find_weights

_SAVED_EVERY = 32  # phrases


class ImageText:
    """Each tower is read from the file when it is first needed."""

    def __init__(self, weights: Weights, design: TextDesign, tokenizer: "Tokenizer") -> None:
        self.weights = weights  # of the image tower
        self._design, self._tokenizer = design, tokenizer

    def images(self, images: np.ndarray) -> np.ndarray:
        """(n, H, W, C), preprocessed as `weights.preprocessing` says -> (n, features)."""
        return _unit(self._image_features(images))

    def texts(self, texts: Sequence[str]) -> np.ndarray:
        """(n, features). Each phrase is computed once, and then kept on disk."""
        tokens = self.tokens(texts)
        folder = cache_folder("phrases").joinpath(self.weights.digest, *compute.float32_kind())
        keys = (repr(self._design).encode() + row.tobytes() for row in tokens)
        files = [folder / f"{hashlib.sha256(key).hexdigest()}.npy" for key in keys]
        features = np.full((len(texts), self._design.features), np.nan, np.float32)
        for row, file in zip(features, files, strict=True):
            with contextlib.suppress(OSError, ValueError, EOFError):  # missing or cut short
                row[:] = np.load(file)
        missing = np.flatnonzero(np.isnan(features[:, 0]))
        for start in range(0, len(missing), _SAVED_EVERY):
            some = missing[start : start + _SAVED_EVERY]
            features[some] = self._text_features(tokens[some])
            for index in some:
                content = io.BytesIO()
                np.save(content, features[index])
                write_cache(files[index], content.getvalue())
        return _unit(features)

    def tokens(self, texts: Sequence[str]) -> np.ndarray:
        """(n, the tower's length), padded or cut."""
        rows = [self._tokenizer.encode(text).ids for text in texts]
        return np.array(rows, np.int32).reshape(len(texts), self._design.length)

    @functools.cached_property
    def _image_features(self) -> Extractor:
        backbone = Pretrained(self.weights)
        return extraction.extractor(backbone, backbone.read_variables())

    @functools.cached_property
    def _text_features(self) -> Extractor:
        tower, file = TextTower(self._design), self.weights.file
        shapes = jax.eval_shape(tower.init, jax.random.key(0), self.tokens([""]))
        found = transformer_files.arrange_text(self.weights.load(text=True))
        variables = tensors.convert(found, dict(shapes), transformer_files.tensor_name, file)
        return extraction.text_extractor(tower, variables)


def load(name: str) -> ImageText:
    """A SigLIP of the Hub, or its folder."""
    weights, folder = find_weights(name), ModelFiles.of(name)
    config = folder.read("config.json")
    require(
        config.get("model_type") == "siglip" and getattr(weights.design, "pooling", "") == "probe",
        f"{name} has no text tower that sbias can read. Use google/siglip-base-patch16-224.",
    )
    design = transformer_files.read_text_design(config)
    files = [folder.find(file) for file in ("tokenizer.json", "tokenizer_config.json")]
    try:
        tokenizer = Tokenizer.from_file(str(files[0]))
        padding = json.loads(files[1].read_bytes())["pad_token"]
        tokenizer.enable_padding(pad_id=tokenizer.token_to_id(padding), length=design.length)
    except Exception as error:  # tokenizers raises no narrower kind
        raise UserError(
            f"Cannot read the tokenizer of {name} ({first_line(error)}). Download it again."
        ) from error
    tokenizer.enable_truncation(design.length)
    return ImageText(weights, design, tokenizer)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
