import io
import json

import jax
import numpy as np
import pytest
from PIL import Image

from sbias import runner, settings
from sbias.errors import UserError
from sbias.reporting.results import find
from sbias.rl.environment import DOTS
from sbias.training.sweep import Sweep

# Every test that trains uses these, because compiling costs far more than training.
SMALL = {
    "arms": "unbiased,biased,diversity",
    "select_heads": "true",
    "model.heads": "2",
    "dqn.replay_steps": "300",
    "train.steps_per_epoch": "200",
    "train.epochs": "3",
    "view.motion_contrast": "1.0",
}


def small(**changes):
    return settings.load_config("cartpole:smoke", SMALL | changes)


def train(config, directory):
    return runner.load_study(config).train(Sweep(directory))


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    path = tmp_path_factory.mktemp("cartpole")
    runner.run(small(), path)
    return path


@pytest.fixture(scope="module")
def outcomes(workdir):
    return {(run.cell["arm"], run.seed): run for run in train(small(), workdir / "checkpoints")}


@pytest.mark.slow
def test_the_unbiased_agent_learns_from_pixels(workdir, outcomes):
    rows = runner.run(small(), workdir).rows
    learned = find(rows, "return", "test", "val", arm="unbiased", dot="random", heads="all")
    assert min(learned.values) > 100
    assert max(outcomes["unbiased", s].record.curves["return"][0, 1] for s in (0, 1)) < 60


@pytest.mark.slow
def test_a_resumed_run_equals_an_uninterrupted_one(outcomes, tmp_path):
    train(small(arms="diversity", **{"train.epochs": "1"}), tmp_path)
    for resumed in train(small(arms="diversity"), tmp_path):
        whole = outcomes[resumed.cell["arm"], resumed.seed]
        np.testing.assert_equal(vars(resumed.record), vars(whole.record))
        np.testing.assert_equal(resumed.checkpoint(), whole.checkpoint())


@pytest.mark.slow
def test_arms_start_alike_and_the_loss_changes_the_weights(outcomes):
    unbiased, biased, diverse = (outcomes[arm, 0] for arm in small().arms)
    np.testing.assert_equal(*(run.record.curves["return"][0] for run in (unbiased, diverse)))
    weights = (jax.tree.leaves(run.checkpoint()["state"]["target"]) for run in (biased, diverse))
    assert not any(np.allclose(a, b) for a, b in zip(*weights, strict=True))


@pytest.mark.slow
def test_validation_under_the_arms_own_dot_chooses_the_checkpoint(outcomes):
    for (arm, _), run in outcomes.items():
        dot = DOTS.index("random" if arm == "unbiased" else "biased")
        assert run.record.chosen_round == 1 + run.record.curves["return"][1:, dot].argmax()


@pytest.mark.slow
def test_test_episodes_are_not_the_validation_episodes(outcomes):
    records = [run.record for run in outcomes.values()]
    assert any((r.last["return"][:2] != r.curves["return"][-1]).any() for r in records)


@pytest.mark.slow
def test_a_selected_subset_scores_what_its_heads_score(outcomes):
    for run in outcomes.values():
        last = run.record.last
        for kept, returns in zip(last["best_subset"], last["subset_return"], strict=True):
            expected = last["return"] if kept.all() else last["head_return"][kept.argmax()]
            np.testing.assert_array_equal(returns, expected)


@pytest.mark.slow
def test_the_report_animates_every_agent(workdir, outcomes):
    assert (workdir / "report.html").read_text("utf-8").count("data:image/gif") == 3
    with Image.open(io.BytesIO((workdir / "figures/episode_biased.gif").read_bytes())) as gif:
        longest = outcomes["biased", 0].record.chosen["episode_length"].max()
        assert gif.n_frames == longest // 2 + 1
        assert (np.asarray(gif.convert("RGB")) == (0, 255, 0)).all(-1).any()
    claims = json.loads((workdir / "results.json").read_text("utf-8"))["claims"]
    assert {claim["verdict"] for claim in claims} == {"inconclusive"}  # two seeds


@pytest.mark.parametrize("preset", ["smoke", "quick", "paper"])
def test_the_search_uses_other_seeds_than_the_study(preset):
    search, study = (settings.load_config(f"{n}:{preset}") for n in ("cartpole_search", "cartpole"))
    assert not set(search.seeds) & set(study.seeds)
    assert runner.load_study(search).cells() and runner.load_study(study).cells()


@pytest.mark.parametrize(
    ("config", "field", "value", "message"),
    [
        ("cartpole", "arms", "biassed", "Unknown value 'biassed'"),
        ("cartpole", "diversity.weight", "-1", "λ is -1"),
        ("cartpole", "diversity.weight", "0", "repeats the biased"),
        ("cartpole", "model.heads", "1", "none to differ from"),
        ("cartpole", "model.patch", "5", "does not divide"),
        ("cartpole", "model.heads", "5", "do not divide"),
        ("cartpole", "view.frames", "0", "frames must be at least 1"),
        ("cartpole", "view.dot_radius", "9", "dot_radius"),
        ("cartpole", "dqn.discount", "1", "discount"),
        ("cartpole", "dqn.horizon", "60", "warm_up_steps"),
        ("cartpole", "dqn.target_rate", "0", "target_rate"),
        ("cartpole", "dqn.final_epsilon", "2", "final_epsilon"),
        ("cartpole", "test_episodes", "0", "test_episodes"),
        ("cartpole_search", "vary.motion_contrast", "-1", "motion_contrast"),
        ("cartpole_search", "vary.horizon", "0", "horizon"),
        ("cartpole_search", "vary.diversity_weight", "-1", "λ is -1"),
    ],
)
def test_mistakes_end_before_training(config, field, value, message):
    with pytest.raises(UserError, match=message):
        runner.load_study(settings.load_config(config, {field: value}))
