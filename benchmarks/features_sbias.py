"""sbias's side: `python features_sbias.py CASE DATA_FILE` extracts once for each line on stdin."""

import json
import sys
import time

import numpy as np
from cases import FEATURE_CASES, FEATURE_IMAGES
from worker_sbias import peak_memory_mb

from sbias import backend
from sbias.models.pretrained.backbone import Pretrained
from sbias.models.pretrained.extraction import extractor
from sbias.models.pretrained.weights import find_weights


def main() -> None:
    backend.configure()
    weights = find_weights(FEATURE_CASES[sys.argv[1]])
    shape = (FEATURE_IMAGES, *weights.preprocessing.size, 3)
    images = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    backbone = Pretrained(weights)
    variables = backbone.read_variables()
    began = time.perf_counter()
    extract = extractor(backbone, variables, heads=True)  # as a study asks for them
    set_up = time.perf_counter() - began
    np.savez(
        sys.argv[2],
        pixels=np.float32((images / 255 - weights.mean) / weights.std),
        features=extract(images)[:, : weights.features],
    )
    print(json.dumps({"compile_s": set_up}), flush=True)
    for _ in sys.stdin:
        extract(images)
        print(json.dumps({"peak_memory_mb": peak_memory_mb()}), flush=True)


if __name__ == "__main__":
    main()
