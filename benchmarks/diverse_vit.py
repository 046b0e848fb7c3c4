"""Checks sbias's ViT and diversity loss against the code and checkpoints of arXiv 2308.16274.

    pip install torch einops
    python benchmarks/diverse_vit.py CHECKOUT CIFAR [--mnist FOLDER] [--output FILE.json]

CHECKOUT is your copy of github.com/ArmandNM/diverse-vit at commit 90f9533, whose model and loss
are imported and run. CIFAR is a folder that `data.cifar` accepts. Prints the largest differences
between the two implementations, and each head's accuracy on sbias's dominoes. Exits with an error
if the implementations differ. Takes about a minute on a core.
"""

import argparse
import contextlib
import functools
import io
import json
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import torch
from jax.flatten_util import ravel_pytree

from sbias.data.dominoes import dominoes
from sbias.data.mnist import load_mnist
from sbias.errors import UserError, require
from sbias.methods.diversity import diversity_loss, head_gradients
from sbias.methods.head_selection import over_masks
from sbias.models.vit import ViT
from sbias.reporting.statistics import binomial_interval

HEADS = 4
MODEL = ViT(depth=6, width=64, heads=HEADS, head_dim=64, patch=4, mlp_width=128, exact_gelu=True)
KEPT = np.vstack([np.ones(HEADS), np.eye(HEADS)])
NAMES = ["all", *(f"head_{head}" for head in range(HEADS))]
# The checkpoint's epoch, its weight in the names of the logs, and the means in the author's README.
ARMS = {
    "erm": (37, "0.0", {"all": 0.627, "best_head": 0.645}),
    "diverse": (34, "100.0", {"all": 0.646, "best_head": 0.704}),
}
COMPARED, BATCH = 32, 16  # images
TOLERANCE = 1e-8  # in float64, where rounding cannot hide a difference


def checkpoint_file(checkout, arm):
    return checkout / "checkpoints" / f"ckpt_{arm}_ep{ARMS[arm][0]}.pth"


def converted(tensors):
    """The author's parameters, by name, as variables of sbias's ViT."""
    left = {name.removeprefix("vit."): value.numpy() for name, value in tensors.items()}

    def layer(name, weight="kernel"):
        return {weight: left.pop(f"{name}.weight"), "bias": left.pop(f"{name}.bias")}

    # The class token is a constant, so sbias keeps it in the first position.
    positions = left.pop("pos_embedding")[0].copy()
    positions[0] += left.pop("cls_token")[0, 0]
    params = {
        "embedding": layer("to_patch_embedding.1"),
        "positions": positions.T[..., None],
        "final_norm": layer("mlp_head.0", "scale"),
        "readout": layer("mlp_head.1"),
    }
    for index in range(MODEL.depth):
        attention, mlp = (f"transformer.layers.{index}.{part}" for part in (0, 1))
        qkv = left.pop(f"{attention}.fn.to_qkv.weight").reshape(3, HEADS, -1, MODEL.width)
        params[f"block_{index}"] = {
            "attention_norm": layer(f"{attention}.norm", "scale"),
            **dict(zip(("query", "key", "value"), qkv, strict=True)),
            "output": layer(f"{attention}.fn.proj.0"),
            "mlp_norm": layer(f"{mlp}.norm", "scale"),
            "mlp_in": layer(f"{mlp}.fn.net.0"),
            "mlp_out": layer(f"{mlp}.fn.net.3"),
        }
    require(not left, f"sbias's ViT has no place for {list(left)}. Use commit 90f9533.")
    return {"params": params}


def authors_network(file):
    from diverse_vit.models import DiverseViT, Recorder

    sizes = {"dim": MODEL.width, "depth": MODEL.depth, "heads": HEADS, "mlp_dim": MODEL.mlp_width}
    with contextlib.redirect_stdout(io.StringIO()):  # it prints its sizes
        vit = DiverseViT(image_size=(64, 32), patch_size=MODEL.patch, num_classes=2, **sizes)
    network = Recorder(vit)
    network.load_state_dict(torch.load(file, map_location="cpu", weights_only=True))
    return network.eval()


def authors_outputs(network, images, with_gradient):
    """The logits for each row of `KEPT`, the loss in sbias's scale, and perhaps its gradient."""
    from diverse_vit.losses import input_gradient_loss

    pixels, logits = torch.tensor(images).permute(0, 3, 1, 2), []
    with torch.no_grad():
        for kept in KEPT:
            network.vit.head_indices = list(kept > 0)
            logits.append(network(pixels).numpy())
    network.vit.head_indices = None
    outputs, seen = network(pixels, return_io=True)
    # The author averages over the pairs of heads, and sbias sums. So the weight 100 is λ = 6.25.
    loss = HEADS**2 * input_gradient_loss(
        outputs, seen["inputs"], seen["outputs"], HEADS, "per_token"
    )
    if not with_gradient:
        return np.stack(logits), loss.item(), None
    named = dict(network.named_parameters())
    gradients = torch.autograd.grad(loss, list(named.values()), materialize_grads=True)
    by_name = dict(zip(named, gradients, strict=True))
    # The first position has the same gradient, which `converted` would count twice.
    by_name["vit.cls_token"] = torch.zeros_like(by_name["vit.cls_token"])
    return np.stack(logits), loss.item(), converted(by_name)


@functools.partial(jax.jit, static_argnums=0)
def our_logits(model, variables, images):
    return over_masks(lambda mask: model.apply(variables, images, mask), model, KEPT)


@functools.partial(jax.jit, static_argnums=0)
def our_gradients(model, variables, images):
    return head_gradients(model, variables, images)[1]


@jax.jit
@jax.value_and_grad
def our_loss_and_gradient(variables, images):
    return diversity_loss(our_gradients(MODEL, variables, images), exact_cosine=True)


def largest_differences(ours, theirs):
    by_mask = np.abs(np.asarray(ours) - theirs).max((1, 2))
    return {f"logits_{name}": float(x) for name, x in zip(NAMES, by_mask, strict=True)}


def agreement(network, images):
    """Absolute differences of the logits, and relative ones of the loss and of its gradient."""
    logits, loss, _ = authors_outputs(network, images, with_gradient=False)
    variables, found = converted(network.state_dict()), {}
    for name, exact in (("float32", True), ("float32_defaults", False)):
        model = MODEL.clone(exact_gelu=exact)
        ours = np.hstack([our_logits(model, variables, part) for part in batches(images)])
        by_head = np.vstack([our_gradients(model, variables, part) for part in batches(images)])
        found[name] = largest_differences(ours, logits)
        found[name]["loss"] = abs(float(diversity_loss(by_head, exact_cosine=exact)) / loss - 1)
    short = float((np.linalg.norm(by_head, axis=-1) < 1e-8).mean())

    images = np.float64(images)
    logits, loss, gradient = authors_outputs(network.double(), images, with_gradient=True)
    with jax.enable_x64():
        variables = converted(network.state_dict())
        ours = our_logits(MODEL, variables, images)
        our_loss, our_gradient = our_loss_and_gradient(variables, images)
        a, b = (np.asarray(ravel_pytree(tree)[0]) for tree in (our_gradient, gradient))
        found["float64"] = largest_differences(ours, logits) | {
            "loss": abs(float(our_loss) / loss - 1),
            "loss_gradient": float(np.abs(a - b).max() / np.abs(b).max()),
        }
    return {"authors_loss": loss, "share_of_gradients_below_1e-8": short, "differences": found}


def batches(values):
    return [values[start : start + BATCH] for start in range(0, len(values), BATCH)]


def accuracies(variables, data, pool):
    """For all heads and each head alone. Validation data alone chooses the best head."""
    found = {name: {} for name in NAMES}
    for split, examples in (("val", data.val), ("test", data.test)):
        images = np.asarray(data.images(pool, examples))
        logits = np.hstack([our_logits(MODEL, variables, part) for part in batches(images)])
        for name, predicted in zip(NAMES, logits.argmax(-1), strict=True):
            correct = int((predicted == examples.label).sum())
            found[name][split] = {
                "accuracy": correct / examples.size,
                "ci95": binomial_interval(correct, examples.size),
                "follows_digit": float((predicted == examples.attribute).mean()),
            }
    best = max(NAMES[1:], key=lambda name: found[name]["val"]["accuracy"])
    return {"heads": found, "best_head": best}


def logged(checkout, arm):
    """The unbiased test accuracy of each of the author's runs, at the checkpoint's epoch.

    The published means choose an epoch for each run, and another for all heads than for the best
    head. A checkpoint has one epoch, so these figures are the ones that it can be compared with.
    """
    epoch, weight, _ = ARMS[arm]
    found = {"all": [], "best_head": []}
    for file in sorted(checkout.glob(f"results_logs/*__div-{weight}__*.csv")):
        row = pd.read_csv(file).groupby("epoch").first().loc[epoch]  # an epoch spans many lines
        best = np.argmax([row[f"Accuracy Head No{head}/valOOD"] for head in range(HEADS)])
        found["all"].append(float(row["Accuracy (All Heads)/testOOD"]))
        found["best_head"].append(float(row[f"Accuracy Head No{best}/testOOD"]))
    return found


def show(arm, found):
    print(f"\n{arm}, epoch {found['epoch']}: the author's loss is {found['authors_loss']:.3g}")
    print(pd.DataFrame(found["differences"]).to_string(float_format="{:.1e}".format, na_rep=""))
    for name, splits in found["heads"].items():
        test, (low, high) = splits["test"], splits["test"]["ci95"]
        print(
            f"{name:6}  val {splits['val']['accuracy']:.1%}  test {test['accuracy']:.1%} "
            f"[{low:.1%}, {high:.1%}]  follows the digit {test['follows_digit']:.1%}",
            "(chosen on val)" if name == found["best_head"] else "",
        )
    for name, runs in found["logged_at_this_epoch"].items():
        print(
            f"{name}: published {found['published'][name]:.1%}; at this epoch, the author's "
            f"{len(runs)} runs have {min(runs):.1%} to {max(runs):.1%}",
            flush=True,
        )


def measure(checkout, cifar, mnist):
    needed = ["diverse_vit/losses.py", "results_logs", *(checkpoint_file(Path(), a) for a in ARMS)]
    for path in needed:
        require(
            (checkout / path).exists(),
            f"{checkout} lacks {path}. Give a copy of ArmandNM/diverse-vit at commit 90f9533.",
        )
    # The author's package has no __init__.py, so this script, of the same name, would hide it.
    here = Path(__file__).resolve().parent
    sys.path[:] = [str(checkout), *(path for path in sys.path if Path(path).resolve() != here)]
    made = dominoes(load_mnist(mnist), cifar)
    data = made.dataset(seed=0, correlation=0.9)
    spread = np.linspace(0, data.val.size - 1, COMPARED).astype(int)  # covers all four groups
    images = np.asarray(data.images(made.pool, data.val.take(spread)))
    arms = {}
    for arm, (epoch, _, published) in ARMS.items():
        network = authors_network(checkpoint_file(checkout, arm))
        arms[arm] = {
            "epoch": epoch,
            **accuracies(converted(network.state_dict()), data, made.pool),
            **agreement(network, images),
            "published": published,
            "logged_at_this_epoch": logged(checkout, arm),
        }
        show(arm, arms[arm])
    return {
        "data": {"source": made.source, "seed": 0, "val": data.val.size, "test": data.test.size},
        "compared_images": COMPARED,
        "versions": {"jax": jax.__version__, "torch": torch.__version__},
        "checkpoints": arms,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="a copy of ArmandNM/diverse-vit")
    parser.add_argument("cifar", type=Path, help="CIFAR-10's folder, as for data.cifar")
    parser.add_argument("--mnist", default="", help="MNIST's folder, as for data.dir")
    parser.add_argument("--output", type=Path, help="a JSON file for the figures")
    arguments = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")  # as PyTorch: a GPU's products are less precise
    try:
        found = measure(arguments.checkout, arguments.cifar, arguments.mnist)
    except UserError as error:
        sys.exit(str(error))
    if arguments.output:
        arguments.output.parent.mkdir(parents=True, exist_ok=True)
        arguments.output.write_text(json.dumps(found, indent=1) + "\n")
    exact = [list(arm["differences"]["float64"].values()) for arm in found["checkpoints"].values()]
    if not np.max(exact) < TOLERANCE:
        sys.exit("sbias differs from the author's code.")


if __name__ == "__main__":
    main()
