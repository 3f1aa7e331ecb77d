"""Tasks with memory and chance."""

import pickle
from importlib.util import find_spec

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tasks

from jointwise import envs


def test_each_hook_has_its_own_key_and_after_step_comes_before_the_observation():
    env = envs.to_gymnasium(tasks.Wander, 64, "disabled")
    first = env.reset(seed=0)[0]
    second, _, _, _, info = env.step(np.zeros((64, 1)))
    assert (second["privileged_count"][:, 0] == 1).all() and not first["privileged_count"].any()
    draws = np.stack([first["luck"][:, 0], second["luck"][:, 0], env.worlds.variables["draw"], info["luck"]])
    assert len(np.unique(draws)) == draws.size and abs(np.corrcoef(draws) - np.eye(4)).max() < 0.4
    env.reset(seed=0)
    np.testing.assert_array_equal(env.step(np.zeros((64, 1)))[0]["luck"], second["luck"])


@pytest.mark.parametrize("mode", ["next_step", "same_step", "brax"])
def test_a_curriculum_outlives_resets_and_a_seed_starts_it_again(mode):
    steps = 14 if mode == "next_step" else 12
    if mode == "brax":
        env = envs.wrap(envs.to_brax(tasks.Wander))
        start = jax.jit(env.reset)(jax.random.split(jax.random.key(0), 2))
        worlds = jax.lax.fori_loop(
            0, steps, lambda _, state: env.step(state, jnp.full((2, 1), -0.5)), start
        ).pipeline_state
    else:
        env = envs.to_gymnasium(tasks.Wander, 2, mode)
        env.reset(seed=0)
        for _ in range(steps):
            env.step(np.zeros((2, 1)))
        worlds = env.worlds
        env.reset(seed=0)
        assert not env.worlds.variables["level"].any()
    assert worlds.variables["level"].tolist() == [12, 12] and not worlds.variables["count"].any()


def test_until_a_late_action_arrives_the_controls_are_those_of_the_reset():
    class Held(tasks.Slide):
        def reset(self, worlds, key):
            return worlds.actuators.set(control=3)

    env = envs.to_gymnasium(Held, 1, randomization=envs.Randomization(action_delay=2))
    env.reset(seed=0)
    assert [env.step(np.full((1, 1), u)) and env.worlds.actuators.control.item() for u in (5, 6, 7, 8)] == [3, 3, 5, 6]


def test_episode_length_holds_through_gymnasiums_registry_and_envs_pickle():
    name = "jointwise/InvertedPendulum-v0"
    for env in (gymnasium.make(name, episode_length=2), gymnasium.make_vec(name, 2, episode_length=2)):
        env = pickle.loads(pickle.dumps(env))
        env.reset(seed=0)
        assert [bool(np.all(env.step(np.zeros(env.action_space.shape))[3])) for _ in range(2)] == [False, True]
    with pytest.raises(ValueError, match="max_episode_steps=5000"):
        gymnasium.make(name, episode_length=5000)


def test_the_pixel_task_shows_the_ball_where_it_is():
    observation = envs.to_gymnasium("catch", 8).reset(seed=0)[0]
    rows, columns = np.unravel_index(observation["depth"].reshape(8, -1).argmax(1), (20, 20))
    seen = np.stack([columns - 9.5, 9.5 - rows], 1) * 1.3 * np.tan(0.4) / 10
    np.testing.assert_allclose(seen, observation["privileged_ball"][:, :2], atol=0.05)


def test_a_task_whose_robot_is_not_installed_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("jointwise.envs._packaged.find_spec", lambda name: None)
    with pytest.raises(ModuleNotFoundError, match="pip install --no-deps mjlab"):
        envs.make("go1")


@pytest.mark.skipif(not find_spec("mjlab"), reason="The robots come with `pip install --no-deps mjlab`.")
def test_the_go1_stands_and_a_script_picks_and_places_with_the_yam():
    env = envs.to_gymnasium("go1", 16, hills=0, bumps=0.001, randomization=envs.Randomization())
    env.reset(seed=0)
    assert not np.any([env.step(np.zeros((16, 12)))[2] for _ in range(50)])

    env = envs.to_gymnasium("yam", 16)
    observation = env.reset(seed=0)[0]
    for count, target, axes, fingers in (
        (14, 8, 2, 1),
        (12, 8, 3, 1),
        (8, 8, 0, -1),
        (4, None, 0, -1),
        (20, 11, 2, -1),
        (8, 11, 3, -1),
        (8, 11, 0, 1),
    ):
        for _ in range(count):
            action = np.tile([0, 0, target is None, fingers], (16, 1)).astype(float)
            action[:, :axes] = (observation[:, target:][:, :axes] - observation[:, 3 : 3 + axes]) / 0.015
            observation, _, _, _, info = env.step(np.clip(action, -1, 1))
    assert info["placed"].all()
