"""sbias's side: `python features_sbias.py CASE DATA_FILE [tokens]` extracts once per line on stdin.

With `tokens`, it makes the pass of `discover` over the images that DATA_FILE was written for.
"""

import json
import sys
import time

import numpy as np
from cases import FEATURE_CASES, FEATURE_IMAGES
from worker_sbias import peak_memory_mb

from sbias import backend
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import extractor, token_extractor
from sbias.models.pretrained.weights import find_weights


def main() -> None:
    backend.configure()
    case, data, *tokens = sys.argv[1:]
    weights = find_weights(FEATURE_CASES[case])
    shape = (FEATURE_IMAGES, *weights.preprocessing.size, 3)
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    backbone = Pretrained(weights)
    variables = backbone.read_variables()
    began = time.perf_counter()
    # With the heads, as a study asks for them.
    extract = token_extractor(weights) if tokens else extractor(backbone, variables, heads=True)
    set_up, features = time.perf_counter() - began, extract(images)
    if not tokens:
        pixels = np.float32((images / 255 - weights.mean) / weights.std)
        np.savez(data, pixels=pixels, features=features[:, : weights.features])
    print(json.dumps({"compile_s": set_up}), flush=True)
    for _ in sys.stdin:
        extract(images)
        print(json.dumps({"peak_memory_mb": peak_memory_mb()}), flush=True)


if __name__ == "__main__":
    main()
