"""PyTorch's side: `python worker_torch.py CASE DATA_FILE OPTIONS` trains once per line on stdin."""

import json
import os
import sys
from collections.abc import Callable

import numpy as np
import torch
from cases import BATCH_SIZE, CASES, LEARNING_RATE, resolve
from torch.utils.flop_counter import FlopCounterMode


def train(
    model: torch.nn.Module,
    loss_of: Callable,
    data: tuple[torch.Tensor, torch.Tensor],
    seed: int,
    epochs: int,
    fused: bool,
) -> float:
    torch.manual_seed(seed)
    for module in model.modules():  # in place, so that torch.compile need not start again
        getattr(module, "reset_parameters", lambda: None)()
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=fused or None)
    images, labels = data
    for _ in range(epochs):
        losses = []
        for batch in torch.randperm(len(images)).split(BATCH_SIZE):
            optimizer.zero_grad()
            loss = loss_of(take(images, batch), labels[batch])
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def take(images: torch.Tensor, batch: torch.Tensor) -> torch.Tensor:
    """Whole rows at a time, in either memory format."""
    if images.is_contiguous():
        return images.index_select(0, batch)
    return images.permute(0, 2, 3, 1).index_select(0, batch).permute(0, 3, 1, 2)


def main() -> None:
    case, options = CASES[sys.argv[1]], json.loads(sys.argv[3])
    tuned = options["core"] is not None
    if tuned:
        if hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, {sorted(os.sched_getaffinity(0))[options["core"]]})
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)
    layout = torch.channels_last if options["channels_last"] else torch.contiguous_format
    with np.load(sys.argv[2]) as arrays:
        images = torch.from_numpy(arrays["images"]).permute(0, 3, 1, 2)
        data = images.contiguous(memory_format=layout), torch.from_numpy(arrays["labels"]).long()
    model = resolve(case.peer)(**case.options).to(memory_format=layout)
    with FlopCounterMode(display=False) as counter:
        model(data[0][:BATCH_SIZE], data[1][:BATCH_SIZE]).backward()
    loss_of = torch.compile(model) if options["compile"] else model
    train(model, loss_of, (data[0][: 3 * BATCH_SIZE], data[1]), 0, 1, tuned)
    print(json.dumps({"flops_per_image": counter.get_total_flops() / BATCH_SIZE}), flush=True)
    for _ in sys.stdin:
        losses = []
        for seed in options["seeds"]:
            for level in range(case.levels):
                if case.levels > 1:
                    model.start_level(level)
                loss = train(model, loss_of, data, seed, case.epochs, tuned)
            losses.append(loss)
        print(json.dumps({"loss": float(np.mean(losses))}), flush=True)


if __name__ == "__main__":
    main()
