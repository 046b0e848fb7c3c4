"""No method learns from test data, or from a group label that it does not declare.

Nothing trains here. What a method is handed must not change with those data, and its traced
program must not depend on them. That holds for all values, where a training run checks a few.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.interpreters.partial_eval import dce_jaxpr

from sbias.data.dataset import Dataset, Split
from sbias.methods.group_balanced import GroupBalanced
from sbias.methods.needs import Method, Need, Reads
from sbias.methods.registry import METHODS
from sbias.methods.tunable import Tunable
from sbias.methods.tuning.knobs import Knobs
from sbias.methods.tuning.standardised import standardised
from sbias.methods.tuning.supplies import Supplies
from sbias.models.vit import ViT
from sbias.training import loop
from sbias.training.learner import Inputs
from sbias.training.optimizer import Optimizer
from tests.methods.linear import BIASED, POOL, Flatten, problem

TASK = problem(BIASED[:2])._replace(frozen=True)
SPLITS = ("train", "val", "test")
CUT_FROM = {"unbiased": "val", "unlabelled": "val", "held_out": "train", "not_held_out": "train"}


def declared(method):
    """The splits whose attributes it may read."""
    return [{"training": "train", "validation": "val"}[s] for s in method.attributes_read(TASK)]


def handed(method, data, pool):
    """As under a rule without group labels, where nothing else needs the attributes."""
    data = standardised(data, pool)
    given = Supplies(data, pool, 0, patch_columns=slice(8), weak=lambda e: pool[e.row, 0, :, 0] / 9)
    given = dataclasses.replace(given, other_version=np.arange(len(pool)))
    data, knobs = method.supply(given, by_class="val" not in declared(method))
    knobs.setdefault("selection_sets", given.classes_to_select())
    return data, Knobs(knobs, **jax.tree.map(np.float32, dict(method.settings[0])))


def flat(pixels, examples, look):
    return pixels.reshape(len(pixels), -1) / np.float32(255)


DATA = TASK.data.replace(render=flat)


def peeks_on_the_host(method):
    """The secrets whose change alters what the method is handed."""

    def visible(data, pool):
        data, knobs = handed(method, data, pool)
        return jax.tree.map(
            lambda part: (part.row, part.label) if isinstance(part, Split) else part,
            (data.train, data.val, data.look, knobs),
            is_leaf=lambda part: isinstance(part, Split),
        )

    def reversed_in(split, field):
        examples = getattr(DATA, split)
        changed = examples._replace(**{field: getattr(examples, field)[::-1]})
        return DATA.replace(**{split: changed}), POOL

    inverted = POOL.copy()
    inverted[DATA.test.row] ^= 255
    others = {"test.row": (DATA, inverted), "test.label": reversed_in("test", "label")}
    others |= {f"{s}.attribute": reversed_in(s, "attribute") for s in SPLITS}
    real = jax.tree.leaves(visible(DATA, POOL))
    return {
        secret
        for secret, other in others.items()
        if not all(map(np.array_equal, real, jax.tree.leaves(visible(*other))))
    }


def peeks_in_training(method):
    """The secrets on which the trained state, or the score that selects it, depends."""
    data, knobs = handed(method, DATA, POOL)
    knobs = Knobs(sorted(knobs.items()))
    settings = {"batch_size": 4, "steps_per_round": 2, "rule": "worst_class_accuracy"}
    learner = method.learner.build(Flatten(), TASK, optimizer=Optimizer("sgd", 0.1, 0), **settings)
    shape = {Reads.PIXELS: (4, 4, 1), Reads.HEADS: (2, 8)}.get(method.reads, (16,))
    if isinstance(learner.model, ViT):  # the smallest is the quickest to trace
        learner = dataclasses.replace(learner, model=ViT(2, depth=1, width=4, heads=2, patch=2))

    class Sealed(Dataset):
        """Draws images without `inputs.pool`, so that any use of that is a look at all rows."""

        def images(self, pool, examples):
            return jnp.asarray(POOL.reshape(-1, *shape), jnp.float32)[examples.row]

    def run(given):
        splits = (given[name] for name in SPLITS)
        sealed = Sealed(*splits, {}, flat, planted=False)
        inputs = Inputs(jax.random.key(0), given["pool"], sealed, given["knobs"])
        carry = loop.start(learner, inputs)
        # Evaluation draws all splits in one pass, which would tie every figure to the test rows.
        unseen = sealed.replace(test=sealed.test._replace(row=data.test.row))
        carry, metrics = loop.assess(learner, inputs._replace(data=unseen), carry)
        metrics = {
            name: value + sealed.test.row[0] if name.startswith("test_") else value
            for name, value in metrics.items()
        }
        return loop.train_round(learner, inputs, carry, metrics)[0], learner.score(metrics)

    given = {name: getattr(data, name) for name in SPLITS} | {"pool": POOL, "knobs": knobs}
    traced = jax.make_jaxpr(run)(given)
    _, used = dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals))
    paths = [path for path, _ in jax.tree.leaves_with_path(given)]
    found = set()
    for path, is_used in zip(paths, used, strict=True):
        name = path[0].key
        if name == "knobs":
            name = list(knobs)[path[1].key]
        field = getattr(path[-1], "name", "")
        if is_used and name == "pool":
            found.add("pool")
        elif is_used and (name == "test" or field == "attribute"):
            origin = name if name in SPLITS else CUT_FROM[name]
            found.add(f"{origin}.{field}")
    return found


def undeclared(method):
    allowed = {f"{split}.attribute" for split in declared(method)}
    return (peeks_on_the_host(method) | peeks_in_training(method)) - allowed


@pytest.mark.parametrize("name", METHODS)
def test_a_method_reads_no_test_data_and_no_undeclared_group_label(name):
    assert not undeclared(METHODS[name])


class ChoosesOnTest(Tunable):
    def score(self, metrics):
        return metrics["test_correct"].sum()


class ChoosesOnGroups(Tunable):
    def score(self, metrics):
        return metrics["val_correct"].min()


class TrainsOnTest(Tunable):
    def plan(self, inputs, round_index):
        test = inputs.data.test
        return self.draw(test, jnp.ones(test.size), inputs, round_index)


class CentresOnThePool(Tunable):
    def batch(self, item, inputs):
        batch = super().batch(item, inputs)
        return batch._replace(images=batch.images - inputs.pool.mean())


def from_host(read):
    return Method("cheat", Tunable, prepare=lambda given: {"hint": read(given)})


@pytest.mark.parametrize(
    ("method", "secret"),
    [
        (Method("cheat", GroupBalanced), "train.attribute"),
        (
            dataclasses.replace(METHODS["both_sets"], needs=[Need.VALIDATION_LABELS]),
            "val.attribute",
        ),
        (Method("cheat", ChoosesOnTest), "test.label"),
        (Method("cheat", ChoosesOnGroups), "val.attribute"),
        (Method("cheat", TrainsOnTest), "test.row"),
        (Method("cheat", CentresOnThePool), "pool"),
        (dataclasses.replace(METHODS["leace"], needs=[]), "train.attribute"),
        (from_host(lambda given: given.features(given.data.test).mean()), "test.row"),
    ],
)
def test_a_method_that_cheats_is_caught(method, secret):
    assert secret in undeclared(method)
