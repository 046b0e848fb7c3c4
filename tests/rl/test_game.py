import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from sbias.rl import agent, drawing, environment, oracle, physics, play
from sbias.rl.environment import DOTS, STEP_LIMIT, Rules, Scene

BIASED, RANDOM, REVERSED, ABSENT = map(DOTS.index, ("biased", "random", "reversed", "absent"))
# One compilation each, in place of one for every operation.
observe, images = jax.jit(drawing.observe), jax.jit(agent.images)
picture = jax.jit(drawing.picture, static_argnums=2)
reset = jax.jit(environment.reset, static_argnums=3)


def towards_dot(scenes):
    return (scenes.side > 0).astype(jnp.int32)


@pytest.fixture(scope="module")
def followed():
    """Records of a policy that reads nothing but the dot, under each dot."""

    def under(dot):
        luck = play.draw_luck(jax.random.key(0), 100)
        return play.play(towards_dot, luck, Rules(jnp.asarray(oracle.solve()), dot), 2)

    return list(map(jax.jit(under), range(len(DOTS))))


def test_physics_is_in_lockstep_with_gymnasium():
    reference, advance = gymnasium.make("CartPole-v1"), jax.jit(physics.advance)
    rng, left_track = np.random.default_rng(0), []
    for seed in range(30):
        reference.reset(seed=seed)
        if seed % 3 == 0:
            reference.unwrapped.state = np.array([2.2, 1.5, 0, 0]) * rng.choice([-1, 1])
        state, failed = np.float32(reference.unwrapped.state), False
        while not failed:
            action = int(rng.integers(2))
            expected, _, failed, _, _ = reference.step(action)
            state = advance(state, action)
            np.testing.assert_allclose(state, expected, atol=1e-4)
            assert physics.has_failed(state) == failed
        left_track.append(abs(state[0]) > physics.TRACK_LIMIT)
    assert any(left_track) and not all(left_track)


def test_oracle_balances_gymnasiums_pole_to_its_limit_of_500():
    reference, best = gymnasium.make("CartPole-v1"), jax.jit(oracle.best_action)
    table = jnp.asarray(oracle.solve())
    for seed in range(5):
        (state, _), out_of_time = reference.reset(seed=seed), False
        while not out_of_time:
            state, _, failed, out_of_time, _ = reference.step(int(best(table, state)))
            assert not failed


def test_oracle_is_the_same_in_a_mirror():
    table = oracle.solve()
    np.testing.assert_allclose(table, -np.flip(table), atol=1e-4)


def test_only_the_biased_dot_alone_balances_the_pole(followed):
    returns = [play.mean_return(record) for record in followed]
    assert returns[BIASED] == STEP_LIMIT
    assert 18 < returns[RANDOM] < 27  # random play lasts about 22 steps
    assert returns[REVERSED] < 12 and returns[ABSENT] < 12


def test_dots_meet_the_same_starts_and_differ_as_named(followed):
    first = [jax.tree.map(lambda x: x[0], record.scenes) for record in followed]
    np.testing.assert_array_equal(first[BIASED].poses, first[ABSENT].poses)
    np.testing.assert_array_equal(first[BIASED].side, -first[REVERSED].side)
    assert not first[ABSENT].side.any()
    assert abs(np.mean(first[BIASED].side * first[RANDOM].side)) < 0.3


def test_frames_are_the_latest_poses_newest_first(followed):
    poses = np.asarray(followed[BIASED].scenes.poses)
    np.testing.assert_array_equal(poses[1:, :, 1], poses[:-1, :, 0])


def test_rates_count_only_steps_that_were_played(followed):
    record = followed[RANDOM]
    spoiled = record._replace(actions=jnp.where(record.alive, record.actions, 1 - record.actions))
    assert play.follow_rate(spoiled) == play.flip_rate(towards_dot, spoiled) == 1
    assert play.flip_rate(lambda scenes: 1 - towards_dot(scenes), spoiled) == 0
    assert np.isnan(play.follow_rate(followed[ABSENT]))


@pytest.mark.parametrize(("angle", "steps", "failed"), [(0, STEP_LIMIT - 1, False), (0.3, 5, True)])
def test_running_out_of_time_restarts_but_is_no_failure(angle, steps, failed):
    rules, start = Rules(oracle.solve(), BIASED), jnp.full(4, 0.01)
    state = jnp.array([1.0, 0, angle, 0])
    episode = reset(state, True, rules, 2)._replace(steps=jnp.int32(steps))
    after, transition = jax.jit(environment.step_or_restart)(episode, 1, True, start, rules)
    assert transition.ended and transition.failed == failed
    assert transition.next_scene.poses[0, 0] == 1
    assert after.steps == 0 and (after.state == start).all()


def test_pixels_keep_a_tenth_of_a_pixel_of_pose():
    poses = jnp.array([[0.0, 0.0], [0.04, 0.005], [-1.2, -0.1]])
    frames = np.asarray(observe(Scene(poses, 0.0), 2.0))[..., :3]
    columns = np.arange(drawing.WIDTH) - (drawing.WIDTH - 1) / 2
    tip, track = (columns @ frames[row] / frames[row].sum(0) for row in (0, -1))
    np.testing.assert_allclose(tip, poses[:, 1] / physics.ANGLE_LIMIT * 4 * 11.5 / 12, atol=1e-4)
    np.testing.assert_allclose(track, -poses[:, 0] / physics.TRACK_LIMIT * 6, atol=1e-4)


def test_dot_is_a_green_disc_on_its_side_and_changes_nothing_else():
    poses = jnp.array([[0.5, 0.1], [0.4, 0.09]])
    left, none, right = (np.asarray(observe(Scene(poses, s), 3.0)) for s in (-1, 0, 1))
    np.testing.assert_array_equal(left[..., :2], none[..., :2])
    np.testing.assert_array_equal(left[..., 2], right[:, ::-1, 2])
    assert not none[..., 2].any() and not left[:, drawing.WIDTH // 2 :, 2].any()
    assert left[..., 2].sum() == pytest.approx(np.pi * 9, rel=0.03)
    np.testing.assert_array_equal(picture(Scene(poses, 1), 3.0, 1)[4, 20], [0, 1, 0])


def test_zero_contrast_hides_velocity():
    poses = jnp.array([[[0, 0.1], [0, 0.09]], [[0, 0.1], [0, 0.11]]])
    hidden, shown = (images(Scene(poses, jnp.ones(2)), agent.View(2.0, c)) for c in (0, 1))
    np.testing.assert_array_equal(*hidden)
    assert not np.allclose(*shown)
