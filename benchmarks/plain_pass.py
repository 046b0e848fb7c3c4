"""Prints the seconds of one plain `transformers` pass of DINOv2 over a table's images.

python benchmarks/plain_pass.py images.csv
"""

import csv
import sys
import time

import pretrained_reference
import torch
from PIL import Image

NAME, BATCH = "facebook/dinov2-small", 32


def main() -> None:
    with open(sys.argv[1], newline="") as table:
        files = [row["file"] for row in csv.DictReader(table)]
    model, processor = pretrained_reference.load(NAME), pretrained_reference.processor(NAME)
    began = time.monotonic()
    with torch.inference_mode():
        for start in range(0, len(files), BATCH):
            images = [Image.open(file).convert("RGB") for file in files[start : start + BATCH]]
            model(**processor(images, return_tensors="pt"))
    print(time.monotonic() - began)


if __name__ == "__main__":
    main()
