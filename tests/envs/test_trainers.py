"""The adapters for PyTorch's trainers, beside the Gymnasium env, and in the libraries' own loops."""

import importlib.util
import runpy
from pathlib import Path

import numpy as np
import pytest
from tasks import Wander

from jointwise import envs

torch = pytest.importorskip("torch")
EXAMPLES = Path(__file__).parents[2] / "examples"
# World 0 lasts to its time limit, 1 leaves the rail before it, and 2 does both at once.
ACTIONS = np.float32([[0], [30], [6]])


def steps_of_gymnasium(count):
    env = envs.to_gymnasium(Wander, 3, "same_step")
    first, steps = env.reset(seed=5)[0], [env.step(ACTIONS) for _ in range(count)]
    assert steps[5][2].tolist() == [False, True, True] and steps[5][3].tolist() == [True, False, True]
    return first, steps


def test_stable_baselines3_gets_time_limits_and_last_observations_and_nothing_privileged():
    pytest.importorskip("stable_baselines3")
    env, (first, steps) = envs.to_sb3(Wander, 3), steps_of_gymnasium(7)
    env.seed(5)
    assert set(env.observation_space.spaces) == {"state", "luck"}
    np.testing.assert_equal(env.reset(), {name: first[name] for name in ("state", "luck")})
    for expected, reward, terminated, truncated, info in steps:
        observation, *results, infos = env.step(ACTIONS)
        np.testing.assert_equal(observation, {name: expected[name] for name in ("state", "luck")})
        np.testing.assert_equal(results, [reward, terminated | truncated])
        assert [one["TimeLimit.truncated"] for one in infos] == (truncated & ~terminated).tolist()
        assert ["terminal_observation" in one for one in infos] == (terminated | truncated).tolist()
        for i in np.flatnonzero(terminated | truncated):
            np.testing.assert_equal(infos[i]["terminal_observation"]["state"], info["final_obs"][i]["state"])
    with pytest.raises(ValueError, match="own rule for `autoreset_mode`"):
        envs.to_sb3(Wander, 3, autoreset_mode="next_step")


def test_rsl_rl_gets_them_too_and_only_its_critic_sees_what_is_privileged():
    pytest.importorskip("rsl_rl")

    def groups(parts):
        return np.hstack([parts["luck"], parts["state"]]), np.hstack([parts[name] for name in sorted(parts)])

    env, (first, steps) = envs.to_rsl_rl(Wander, 3, seed=5), steps_of_gymnasium(7)
    start, beyond = env.get_observations(), torch.tensor(np.where(ACTIONS == 30, 1000, ACTIONS))
    for expected, reward, terminated, truncated, info in steps:
        observation, *results, extras = env.step(beyond)
        np.testing.assert_equal([observation[name].numpy() for name in ("policy", "critic")], groups(expected))
        np.testing.assert_equal([x.numpy() for x in results], [reward, terminated | truncated])
        np.testing.assert_equal(extras["time_outs"].numpy(), truncated & ~terminated)
        for i in np.flatnonzero(terminated | truncated):
            np.testing.assert_equal(extras["final_obs"]["critic"][i].numpy(), groups(info["final_obs"][i])[1])
    np.testing.assert_equal(start["policy"].numpy(), groups(first)[0])
    assert env.episode_length_buf.tolist() == [1, 1, 1] and env.max_episode_length == 6
    env.episode_length_buf[0] = 5
    assert env.step(beyond)[3]["time_outs"].tolist() == [True, False, False]


def test_the_example_of_stable_baselines3_learns():
    pytest.importorskip("stable_baselines3")
    assert (
        runpy.run_path(str(EXAMPLES / "sb3_hopper.py"))["train"](30_000, worlds=8) > 100
    )  # Random actions get about 15.


def test_the_example_of_rsl_rl_learns(tmp_path):
    for package in ("rsl_rl", "mjlab"):
        if not importlib.util.find_spec(package):
            pytest.skip(f"It needs {package}.")
    runner, rewards = runpy.run_path(str(EXAMPLES / "rsl_rl_go1.py"))["train"](25, 128, str(tmp_path)), []
    for policy in (lambda _: 0.5 * torch.randn(128, 12), runner.get_inference_policy()):
        env = runner.env
        env.reset(1)
        with torch.inference_mode():
            rewards.append(sum(env.step(policy(env.get_observations()))[1].mean() for _ in range(50)) / 50)
    assert rewards[1] > rewards[0] + 0.3


def test_the_example_of_skrl_learns(tmp_path):
    pytest.importorskip("skrl")
    runner = runpy.run_path(str(EXAMPLES / "skrl_pendulum.py"))["train"](700, folder=str(tmp_path))
    env, falls = runner.trainer.env, 0
    observation = env.reset()[0]
    for _ in range(200):
        with torch.no_grad():
            action = runner.agent.act(observation, None, timestep=0, timesteps=0)[1]["mean_actions"]
        observation, _, terminated, *_ = env.step(action)
        falls += terminated.float().mean()
    assert falls < 4  # With random actions the pole falls about 30 times.
