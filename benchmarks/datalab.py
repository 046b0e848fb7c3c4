"""What cleanlab's Datalab finds in Waterbirds' training split, without being told the background.

    python benchmarks/datalab.py WATERBIRDS_FOLDER FEATURES.npy

Run it in an environment of its own, with "cleanlab[datalab,image]", torch and transformers.
FEATURES.npy keeps the features of microsoft/resnet-50, which `discover` reads too.
"""

import sys
from pathlib import Path

import datasets
import numpy as np
import pandas as pd
from cleanlab import Datalab
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

BACKBONE = "microsoft/resnet-50"


def resnet_features(files):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    frame, model = AutoImageProcessor.from_pretrained(BACKBONE), AutoModel.from_pretrained(BACKBONE)
    with torch.inference_mode():
        batches = (frame(Image.open(file).convert("RGB"), return_tensors="pt") for file in files)
        return torch.cat([model(**batch).pooler_output.flatten(1) for batch in batches]).numpy()


def main(folder, kept):
    table = pd.read_csv(folder / "metadata.csv").query("split == 0")
    files, labels = [str(folder / name) for name in table.img_filename], table.y.to_numpy()
    minority = labels != table.place.to_numpy()
    if not kept.exists():
        np.save(kept, resnet_features(files))
    features = np.load(kept)
    probe = LogisticRegression(max_iter=1000)
    chances = cross_val_predict(probe, features, labels, method="predict_proba")

    data = datasets.Dataset.from_dict({"image": files, "label": labels})
    lab = Datalab(data.cast_column("image", datasets.Image()), "classification", "label", "image")
    lab.find_issues(features=features, pred_probs=chances)
    issues = lab.get_issues()
    print(f"{minority.sum()} of {len(minority):,} images are bias-conflicting.")
    for name in lab.get_issue_summary().issue_type:
        if f"is_{name}_issue" in issues:
            flagged = issues[f"is_{name}_issue"].to_numpy()
            precision = average_precision_score(minority, -issues[f"{name}_score"])
            print(
                f"{name}: {flagged.sum()} flagged, {minority[flagged].sum()} of them minority; "
                f"average precision {precision:.2f}"
            )
    print(lab.get_info("spurious_correlations")["correlations_df"])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
