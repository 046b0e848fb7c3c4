"""The walk-through's commands and code, in order, on generated images."""

import importlib.util
import shlex

import numpy as np

import sbias
from sbias import main
from tests.test_docs import tokens
from tests.tools import scans

# So that nothing is downloaded. The later commands take the backbone from the search.
SMALL = {
    "discover": "--config.model.backbone=cnn --config.model.widths=8 --config.words.model=",
    "mitigate": "--config.tuning.trials=1 --config.train.learning_rate=0.005",
    "audit": "",
}


def status(line):
    _, study, *arguments = shlex.split(line)
    try:
        main.main([study, *arguments, *SMALL[study].split(), "--config.seeds=0"])
    except SystemExit as stop:
        return stop.code
    return 0


def network():
    import torch

    def transform(image):
        return (torch.tensor(np.array(image)).permute(2, 0, 1) - 95.0) / 8

    torch.manual_seed(0)
    layers = torch.nn.AvgPool2d(4), torch.nn.Flatten(), torch.nn.Linear(8 * 8 * 3, 2)
    net = torch.nn.Sequential(*layers)
    return {"net": net, "transform": transform}


def test_from_a_folder_to_a_gated_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = np.arange(400) % 2
    for seed, split in enumerate(("train", "test")):
        images = scans.stamped(scans.unmarked(labels, seed), (labels == 1) ^ (np.arange(400) < 20))
        scans.write(f"xrays/{split}", images, labels, ("normal", "pneumonia"))
    has_torch = importlib.util.find_spec("torch")
    names, statuses = network() if has_torch else {}, []
    for block in tokens("docs/walkthrough.md"):
        if block.info == "sh":
            statuses += map(status, block.content.replace("\\\n", "").splitlines())
        elif block.info == "python" and (has_torch or "torch" not in block.content):
            exec(block.content, names)

    assert statuses == [0, 0, 3, 0]
    assert (
        names["classes"][names["probabilities"].argmax()] == "normal" and names["table"].is_file()
    )
    assert (
        sbias.Results.read("runs/audit-quick-2").suspects[0]["baseline"]["change_interval"][1] < 0
    )
    if has_torch:
        inputs = names["torch"].stack([*map(names["transform"], scans.stamped(images))])
        assert np.mean(names["net"](inputs).argmax(1).numpy() == labels) > 0.95
