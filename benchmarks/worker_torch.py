"""PyTorch's side: `python worker_torch.py CASE DATA_FILE OPTIONS` trains once per line on stdin."""

import copy
import json
import os
import sys
from collections.abc import Callable

import numpy as np
import torch
from cases import BATCH_SIZE, CASES, EVALUATION_BATCH, LEARNING_RATE, resolve
from torch.utils.flop_counter import FlopCounterMode


def reset(model: torch.nn.Module, seed: int) -> torch.nn.Module:
    torch.manual_seed(seed)
    for module in model.modules():  # in place, so that torch.compile need not start again
        getattr(module, "reset_parameters", lambda: None)()
    return model


def train(
    model: torch.nn.Module,
    loss_of: Callable,
    data: tuple[torch.Tensor, torch.Tensor],
    seed: int,
    epochs: int,
    fused: bool,
) -> float:
    reset(model, seed)
    optimizer = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=fused or None)
    images, labels = data
    for _ in range(epochs):
        losses = []
        for batch in torch.randperm(len(images), device=images.device).split(BATCH_SIZE):
            optimizer.zero_grad()
            loss = loss_of(take(images, batch), labels[batch])
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def train_together(
    model: torch.nn.Module, data: tuple[torch.Tensor, torch.Tensor], seeds: list[int], epochs: int
) -> float:
    """All seeds under one vmap, each with its own order of examples."""
    state = torch.func.stack_module_state([reset(copy.deepcopy(model), seed) for seed in seeds])
    loss_of = torch.vmap(lambda state, *batch: torch.func.functional_call(model, state, batch))
    optimizer = torch.optim.Adam(state[0].values(), LEARNING_RATE, fused=True)
    images, labels = data
    for _ in range(epochs):
        losses = []
        orders = torch.rand(len(seeds), len(images), device=images.device).argsort(1)
        for batches in orders.split(BATCH_SIZE, 1):
            optimizer.zero_grad()
            loss = loss_of(state, images[batches], labels[batches])
            loss.sum().backward()
            optimizer.step()
            losses.append(loss.detach())
    return float(torch.stack(losses).mean())


@torch.no_grad()
def evaluate(correct: Callable, data: tuple[torch.Tensor, torch.Tensor], count: int) -> None:
    whole = len(data[0]) // EVALUATION_BATCH * EVALUATION_BATCH
    for first in range(0, count, EVALUATION_BATCH):
        correct(*(part[first % whole :][:EVALUATION_BATCH] for part in data))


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
    device = options.get("device", "cpu")
    if device != "cpu":
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False  # true float32, as in sbias
    fused = tuned or device != "cpu"
    layout = torch.channels_last if options["channels_last"] else torch.contiguous_format
    with np.load(sys.argv[2]) as arrays:
        images, labels = (torch.from_numpy(arrays[key]).to(device) for key in ("images", "labels"))
    data = images.permute(0, 3, 1, 2).contiguous(memory_format=layout), labels.long()
    model = resolve(case.peer)(**case.options).to(device, memory_format=layout)
    with FlopCounterMode(display=False) as counter:
        model(data[0][:BATCH_SIZE], data[1][:BATCH_SIZE]).backward()
    loss_of = torch.compile(model) if options["compile"] else model
    flops, correct = counter.get_total_flops() / BATCH_SIZE, getattr(model, "correct", None)
    if case.peer_evaluates:
        with FlopCounterMode(display=False) as counter:
            evaluate(correct, data, case.peer_evaluates)
        flops += counter.get_total_flops() * len(case.seeds) / case.images
        correct = torch.compile(correct) if options["compile"] else correct
        evaluate(correct, data, EVALUATION_BATCH)
    few = data[0][: 3 * BATCH_SIZE], data[1]
    train(model, loss_of, few, 0, 1, fused)
    if together := options.get("together"):
        train_together(model, few, options["seeds"], 1)
    print(json.dumps({"flops_per_image": flops}), flush=True)
    for _ in sys.stdin:
        losses = [train_together(model, data, options["seeds"], case.epochs)] if together else []
        for seed in () if together else options["seeds"]:
            for level in range(case.levels):
                if case.levels > 1:
                    model.start_level(level)
                loss = train(model, loss_of, data, seed, case.epochs, fused)
            evaluate(correct, data, case.peer_evaluates)
            losses.append(loss)
        print(json.dumps({"loss": float(np.mean(losses))}), flush=True)


if __name__ == "__main__":
    main()
