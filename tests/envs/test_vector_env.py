import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, vector
from tasks import Slide

from jointwise import envs
from jointwise.envs._registry import _single

NOISY = envs.Randomization(
    per_world=envs.Vary("bodies.mass", scale=(0.5, 2)), observation_noise=0.01, action_delay=(0, 1)
)


@pytest.fixture(scope="module")
def singles():
    return [TimeLimit(_single(Slide, randomization=NOISY), Slide.episode_length) for _ in range(3)]


@pytest.fixture(scope="module")
def env():
    return envs.to_gymnasium(Slide, 100)


def assert_same(ours, theirs):
    if isinstance(theirs, dict):
        assert {key for key in theirs if key[0] != "_"} <= ours.keys()
        for key in theirs.keys() - {"time", "_time"}:  # A reset's own info is not merged in.
            assert_same(ours[key], theirs[key])
    elif isinstance(theirs, tuple) or getattr(theirs, "dtype", None) is np.dtype(object):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif theirs is None:
        assert ours is None
    else:
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("mode", AutoresetMode)
def test_it_gives_what_gymnasiums_own_vector_env_of_single_worlds_gives(mode, singles):
    theirs = SyncVectorEnv([lambda one=one: one for one in singles], autoreset_mode=mode)
    ours, random, ends = envs.to_gymnasium(Slide, 3, mode, randomization=NOISY), np.random.default_rng(0), np.zeros(2)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert_same(ours.reset(seed=5), theirs.reset(seed=5))
    for _ in range(30):
        actions = (random.uniform(-1, 1, (3, 1)) + np.array([[0], [25], [8]])).astype(np.float32)
        found, expected = ours.step(actions), theirs.step(actions)
        assert_same(found, expected)
        assert ("final_obs" in found[4]) == ("final_obs" in expected[4])
        ends += found[2].sum(), found[3].sum()
        if mode is AutoresetMode.DISABLED and (mask := found[2] | found[3]).any():
            with pytest.raises(gymnasium.error.ResetNeeded, match="reset_mask"):
                ours.step(actions)
            assert_same(*(one.reset(options={"reset_mask": mask}) for one in (ours, theirs)))
    assert (ends > 3).all()


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric)")
def test_gymnasiums_checker_and_wrappers_accept_it():
    check_env(gymnasium.make("jointwise/InvertedPendulum-v0").unwrapped)
    env = gymnasium.make_vec("jointwise/InvertedPendulum-v0", 8, max_episode_steps=3, render_mode="rgb_array")
    env = vector.RecordEpisodeStatistics(vector.NormalizeReward(vector.NormalizeObservation(env)))
    env.reset(seed=0)
    *_, truncated, info = [env.step(np.zeros((8, 1))) for _ in range(3)][-1]
    assert truncated.all()
    assert info["episode"]["l"].tolist() == [3] * 8
    assert np.shape(env.render()) == (8, 360, 480, 3)


def test_every_episode_of_every_world_has_its_own_start(env):
    goals = [env.reset(seed=1)[0][:, 2], env.reset()[0][:, 2]]
    goals += [env.step(np.zeros((100, 1)))[0][:, 2] for _ in range(21)][6::7]
    assert len(np.unique(goals)) == 500
    assert (env.reset(seed=1)[0][:, 2] == goals[0]).all()
    assert (env.reset(seed=list(range(100, 0, -1)))[0][::-1, 2] == goals[0]).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_bad_action_ends_only_its_own_episode(env, bad):
    def play(actions):
        start = env.reset(seed=0)[0]
        return start, env.step(actions), env.step(np.ones((100, 1)))

    _, clean, _ = play(np.ones((100, 1)))
    start, (observation, reward, terminated, _, info), after = play(np.where(np.arange(100)[:, None] == 7, bad, 1))
    assert np.flatnonzero(terminated).tolist() == np.flatnonzero(info["diverged"]).tolist() == [7]
    assert (reward[7], observation[7].tolist()) == (0, start[7].tolist())
    assert (observation[~terminated] == clean[0][~terminated]).all()
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(after))


def test_a_diverged_world_ends_and_comes_back_whole(env):
    env.reset(seed=0)
    env.worlds = jax.tree.map(lambda x: x.at[3].set(np.nan) if x.dtype.kind == "f" else x, env.worlds)
    first, second, third = (env.step(np.ones((100, 1))) for _ in range(3))
    assert np.flatnonzero(first[2]).tolist() == [3]
    assert all(np.isfinite(x).all() for x in jax.tree.leaves((first, second, third, env.worlds.bodies.mass)))
    assert not env.worlds.errors.any()
    assert third[0][3, 1] == pytest.approx(0.1)


@pytest.mark.parametrize("array", ["jax", "torch"])
def test_other_arrays_hold_the_same_numbers(array):
    kind = pytest.importorskip("torch").Tensor if array == "torch" else jax.Array
    plain, other = (envs.to_gymnasium(Slide, 4, "same_step", one) for one in ("numpy", array))
    plain.reset(seed=0)
    results = [other.reset(seed=0)]
    for _ in range(7):
        actions = 10 * results[-1][0][:, 2:]
        results.append(other.step(actions))
        expected = plain.step(np.asarray(actions))
        assert all(isinstance(x, kind) for x in jax.tree.leaves(results[-1]))
        np.testing.assert_array_equal(results[-1][0], expected[0])
        if "final_obs" in expected[4]:
            ended = expected[4]["_final_obs"]
            np.testing.assert_array_equal(
                np.asarray(results[-1][4]["final_obs"])[ended], [*expected[4]["final_obs"][ended]]
            )
    assert not np.asarray(results[0][0])[:, :2].any()  # Later steps have not reused its memory.


def test_a_dict_observation_has_a_dict_space():
    class Sighted(Slide):
        def observe(self, worlds):
            return {"state": super().observe(worlds), "mass": worlds.bodies["block"].mass}

    env = envs.to_gymnasium(Sighted, 2, "same_step", randomization=envs.Randomization(observation_noise={"state": 1}))
    env.reset(seed=0)
    observation, *_, info = [env.step(np.zeros((2, 1))) for _ in range(6)][-1]
    assert observation in env.observation_space
    assert info["final_obs"][1] in env.single_observation_space
    assert (observation["mass"] == 1).all()
    assert observation["state"].all()


def test_misuse_is_explained_and_loses_nothing(env):
    with pytest.raises(gymnasium.error.ResetNeeded, match=r"reset\(\)"):
        envs.to_gymnasium(Slide, 2).step(np.zeros((2, 1)))
    env.reset(seed=0)
    for call, cause in [
        (lambda: env.step(np.zeros(100)), r"shape \(100, 1\), not float64 \(100,\)"),
        (lambda: env.step([["go"]] * 100), "must be numbers"),
        (lambda: env.reset(seed=[1, 2]), "each of the 100 worlds"),
        (lambda: env.reset(seed=-1), "`seed` must be from 0"),
        (lambda: env.reset(options={"reset_mask": np.ones(100)}), "100 booleans"),
        (lambda: envs.to_gymnasium(Slide, 2, "next"), "Did you mean 'next"),
        (lambda: envs.to_gymnasium(Slide, 2, array="pytorch"), "Did you mean 'torch'"),
        (lambda: envs.to_gymnasium(Slide, 2 * 10**9), "GB"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert env.step(np.ones((100, 1)))[0][:, 1] == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("method", "body", "cause"),
    [
        ("scene", lambda self: None, r"`Broken.scene` must return a `jw.Scene`"),
        ("reset", lambda self, worlds, key: None, r"What `Broken.reset` returns must be Worlds"),
        ("act", lambda self, worlds, action: None, r"What `Broken.act` returns must be Worlds"),
        ("observe", envs.Task.observe, r"needs a method `observe"),
        ("reward", lambda self, before, action, after: action, r"`Broken.reward` .* not shape \(1,\)"),
        ("reward", lambda self, before, action, after: {"reward": 1}, "'reward', which is reserved"),
        ("action_range", lambda self, scene: [], "has no actions"),
        ("action_range", lambda self, scene: [(1, -1)], r"finite \(lower, upper\)"),
    ],
)
def test_a_faulty_task_is_refused_when_it_is_made(method, body, cause):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=cause):
        envs.to_gymnasium(type("Broken", (Slide,), {method: body}), 2)
