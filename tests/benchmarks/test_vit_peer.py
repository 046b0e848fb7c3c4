from pathlib import Path

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from sbias.training.classifier import Batch
from sbias.training.learner import Inputs

torch = pytest.importorskip("torch")


def torch_names(params):
    flat = flatten_dict(params, sep=".")
    for block in ("block_0", "block_1"):
        qkv = [flat.pop(f"{block}.{name}") for name in ("query", "key", "value")]
        flat[f"{block}.qkv"] = np.reshape(qkv, (-1, qkv[0].shape[-1]))
    return {
        name.replace("kernel", "weight").replace("scale", "weight"): np.array(value)
        for name, value in flat.items()
    }


def test_both_sides_compute_the_same_loss_and_gradient(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from cases import CASES, resolve

    case = CASES["vit_diversity"]
    job = resolve(case.ours)(case)[0]
    examples, rng = job.data.train.take(slice(64)), np.random.default_rng(0)
    images = np.array(jax.jit(lambda: job.data.images(job.pool, examples))())
    shapes = jax.eval_shape(job.learner.model.init, jax.random.key(0), images)
    variables = jax.tree.map(lambda s: rng.normal(0, 0.3, s.shape).astype(np.float32), shapes)
    (loss, _), gradients = jax.jit(jax.value_and_grad(job.learner.loss, has_aux=True))(
        variables, Batch(images, examples, np.ones(64)), Inputs(None, None, None, job.knobs)
    )

    peer = resolve(case.peer)()
    peer.load_state_dict({k: torch.tensor(v) for k, v in torch_names(variables["params"]).items()})
    peer_loss = peer(torch.tensor(images).permute(0, 3, 1, 2), torch.tensor(examples.label).long())
    peer_loss.backward()
    assert peer_loss.item() == pytest.approx(float(loss), rel=1e-4)
    for name, gradient in torch_names(gradients["params"]).items():
        theirs = peer.get_parameter(name).grad
        np.testing.assert_allclose(theirs, gradient, atol=2e-3 * abs(gradient).max(), err_msg=name)
