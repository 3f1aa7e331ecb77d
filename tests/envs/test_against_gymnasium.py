import gymnasium
import jax
import models
import mujoco
import numpy as np
import pytest

from jointwise import envs
from jointwise.envs._registry import TASKS, episodes_of

NAMES, COUNT = envs.names()[:11], 12
FORCES = {"ant": 78, "humanoid": 78, "humanoid_standup": 78}  # At the observation's end.


def reference(name):
    env = gymnasium.make(f"{TASKS[name].__name__}-v5")
    return env.unwrapped, env.spec.max_episode_steps


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("name", NAMES)
def test_observations_rewards_ends_and_starts_are_gymnasiums(name):
    """Gymnasium's own `step` scores each pair of states, with a jump from one to the other in place of the physics."""
    (theirs, most_steps), episodes = reference(name), episodes_of(name, None, "auto", {})
    model, data, task, random = theirs.model, theirs.data, episodes.task, np.random.default_rng(0)
    assert (task.episode_length, episodes.dt) == (most_steps, pytest.approx(theirs.dt))
    np.testing.assert_allclose(episodes.action_range.T, (theirs.action_space.low, theirs.action_space.high), 1e-6)
    qpos, qvel = models.random_state(model, random, COUNT)
    qpos[::2] = model.qpos0 + 0.01 * (qpos[::2] - model.qpos0)  # Healthy.
    for row in qpos:
        mujoco.mj_normalizeQuat(model, row)
    earlier, actions = qpos - random.uniform(0, 0.05, qpos.shape), random.uniform(-0.4, 0.4, (COUNT, model.nu))

    @jax.jit
    @jax.vmap
    def score(earlier, qpos, qvel, action):
        before, after = (episodes.start.set_state(place, qvel) for place in (earlier, qpos))
        return task.observe(after), *episodes._score(before, action, after, None), task.terminated(after)

    def jump(i, action, _):
        theirs.set_state(qpos[i], qvel[i])
        data.ctrl, data.cfrc_ext, data.qfrc_constraint = action, 0, 0

    observations, rewards, metrics, ends = jax.tree.map(np.asarray, score(earlier, qpos, qvel, actions))
    for i in range(COUNT):
        data.ctrl, theirs.do_simulation = 0, lambda *given, i=i: jump(i, *given)
        theirs.set_state(earlier[i], qvel[i])
        observation, reward, terminated, _, info = theirs.step(actions[i])
        np.testing.assert_allclose(observations[i], observation, rtol=1e-5, atol=1e-4)
        assert (rewards[i], ends[i]) == (pytest.approx(reward, rel=1e-5, abs=1e-4), terminated)
        assert {key for key in info if "reward" in key or "penalty" in key} <= metrics.keys()
        for key in info.keys() & metrics.keys():
            assert metrics[key][i] == pytest.approx(info[key], rel=1e-5, abs=1e-4), key

    keys = jax.random.split(jax.random.PRNGKey(0), 1000)
    ours = np.asarray(jax.jit(jax.vmap(lambda key: episodes.begin(episodes.start, key).observation))(keys))
    starts = np.array([theirs.reset(seed=seed)[0] for seed in range(len(keys))])
    # Gymnasium shows the root's quaternion before MuJoCo has normalised it, and a limit's force before any step.
    compared = np.delete(np.arange(ours.shape[1]), [1] * (name in FORCES) + [8] * ("double" in name))
    ours, starts = ours[:, compared], starts[:, compared]
    np.testing.assert_allclose(ours.std(0), starts.std(0), rtol=0.15, atol=1e-4)
    assert (abs(ours.mean(0) - starts.mean(0)) < 0.2 * starts.std(0) + 1e-4).all()


@pytest.mark.parametrize(("name", "steps", "most_error"), [("swimmer", 25, 0.05), ("reacher", 25, 0.05)])
def test_without_contacts_an_episode_follows_mujocos(name, steps, most_error):
    (theirs, _), ours = reference(name), gymnasium.make(f"jointwise/{TASKS[name].__name__}-v0").unwrapped
    theirs.reset(seed=0), ours.reset()
    ours.set_state(theirs.data.qpos, theirs.data.qvel)
    for i in range(steps):
        action = 0.1 * np.sin([0.3 * i, 0.3 * i + 1])
        expected, found = theirs.step(action)[0], ours.step(action)[0]
    assert np.linalg.norm(found - expected) < most_error * np.linalg.norm(expected)


def test_a_resting_humanoids_forces_are_mujocos():
    """MuJoCo sums our contacts, since two engines need not share a weight among them alike."""
    (theirs, _), ours = reference("humanoid_standup"), gymnasium.make("jointwise/HumanoidStandup-v0").unwrapped
    ours.reset(seed=0), theirs.reset()
    action = np.linspace(-0.5, 0.5, 17)
    observation = [ours.step(action * (i == 59))[0] for i in range(60)][-1]
    worlds, model, data = ours.worlds, theirs.model, theirs.data
    data.ctrl = action
    theirs.set_state(np.asarray(worlds.qpos), np.asarray(worlds.qvel))
    np.testing.assert_allclose(observation[-95:-78], data.qfrc_actuator[6:], atol=1e-4)
    contacts, expected = worlds.contacts, np.zeros((model.nbody, 6))
    for a, b, point, force in zip(contacts.body_a, contacts.body_b, contacts.position, contacts.force, strict=True):
        wrench = np.zeros(6)
        mujoco.mju_transformSpatial(
            wrench, np.r_[0, 0, 0, force], 1, data.subtree_com[1], np.array(point, float), np.eye(3).ravel()
        )
        expected[a] += wrench
        expected[b] -= wrench
    assert abs(expected[1:, 5].sum()) > 100
    np.testing.assert_allclose(observation[-78:], expected[1:].ravel(), atol=1e-2)


def test_the_cart_feels_its_limit():
    env = gymnasium.make("jointwise/InvertedDoublePendulum-v0").unwrapped
    env.reset(seed=0)
    env.set_state([0.9, np.pi, 0], [0, 0, 0])
    forces = np.array([env.step([0.01])[0][-1] for _ in range(200)])
    assert forces[0] == 0
    assert forces[-100:].mean() == pytest.approx(-5, rel=0.1)


def test_the_pusher_moves_its_cylinder():
    """With the file's own softness the arm sinks through it, as in MuJoCo, since it weighs 8 mg."""
    env = gymnasium.make("jointwise/Pusher-v0", softness=0).unwrapped
    env.reset(seed=0)
    qpos = np.array([0, 0.42, 0, 0, 0, -0.42, 0, 0, 0, 0, 0])
    env.set_state(qpos, np.zeros(11))
    qpos[7:9] = (env.worlds.bodies["tips_arm"].position - env.worlds.bodies["object"].position)[1::-1] + np.array(
        [0.2, 0.05]
    )
    start = env.set_state(qpos, np.zeros(11))
    end = [env.step([1, 0, 0, 0, 0, 0, 0])[0] for _ in range(15)][-1]
    assert end[18] - start[18] > 0.05
    assert end[19] == pytest.approx(start[19], abs=1e-4)


def test_options_have_gymnasiums_names():
    options = {"exclude_current_positions_from_observation": False, "include_cfrc_ext_in_observation": False}
    assert (
        envs.make("Ant-v5", **options).observation_size
        == gymnasium.make("Ant-v5", **options).observation_space.shape[0]
    )
    with pytest.raises(TypeError, match=r"Ant has no option 'ctrl_cost'. Did you mean 'ctrl_cost_weight'"):
        envs.make("ant", ctrl_cost=0)
    with pytest.raises(ValueError, match=r"no task named 'humanod'. Did you mean 'humanoid'"):
        envs.make("humanod")


def test_random_actions_throw_the_ant_onto_its_back_about_as_often_as_in_gymnasium():
    """With its file's own softness and a first-order step it is far more often, and PPO learns nothing."""
    actions, shares = np.float32(0.5 * np.random.default_rng(0).normal(size=(200, 64, 8))).clip(-1, 1), []
    for name in ("jointwise/Ant-v0", "Ant-v5"):
        env = gymnasium.make_vec(name, 64, terminate_when_unhealthy=False)
        env.reset(seed=0)
        shares.append(np.mean([(env.step(action)[0][:, 2:4] ** 2).sum(1) > 0.5 for action in actions]))
    assert shares[0] == pytest.approx(shares[1], abs=0.12)
