import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import brax.envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from brax.training.agents.apg import train as apg
from brax.training.agents.ppo import networks
from brax.training.agents.ppo import train as ppo
from brax.training.agents.sac import train as sac
from tasks import Slide

from jointwise import envs

KEYS = jax.random.split(jax.random.PRNGKey(0), 80)
STILL = -0.5  # No force, in Slide's range from -10 to 30.


def play(env, actions, keys=KEYS):
    def step(state, action):
        state = env.step(state, jnp.broadcast_to(action, len(keys))[:, None])
        return state, state

    return jax.jit(lambda keys: jax.lax.scan(step, env.reset(keys), jnp.asarray(actions))[1])(keys)


def heavier(sys, rng):
    return jax.vmap(lambda key: sys.bodies.set(mass=jax.random.uniform(key, minval=1, maxval=2)))(rng), 0


def test_it_is_a_brax_env_whose_actions_are_scaled():
    env = envs.to_brax(Slide())
    assert isinstance(env, brax.envs.Env)
    assert (env.observation_size, env.action_size) == (3, 1)
    before = env.reset(jax.random.key(0))
    after = jax.jit(env.step)(before, jnp.ones(1))
    assert jax.tree.all(jax.tree.map(lambda x, y: jax.typeof(x) == jax.typeof(y), before, after))
    assert after.obs[1] == pytest.approx(3)
    assert after.reward == pytest.approx(after.metrics["near"] + after.metrics["alive"])
    with pytest.raises(ValueError, match=r"shape \(1,\), not \(2,\)"):
        env.step(before, jnp.ones(2))


def test_wrap_starts_afresh_keeps_the_final_observation_and_tells_truncation_from_termination():
    fast = np.arange(80) % 2 == 0
    states = play(envs.wrap(envs.to_brax(Slide)), np.tile(np.where(fast, 1, STILL), (12, 1)))
    done, truncated, final = (np.asarray(x) for x in (states.done, states.info["truncation"], states.info["final_obs"]))
    assert np.flatnonzero(done[:, 0]).tolist() == [2, 5, 8, 11]
    assert np.flatnonzero(done[:, 1]).tolist() == [5, 11]
    assert (truncated == done * ~fast).all()
    assert (final[2::3, fast, 0] > 1).all()
    assert not np.asarray(states.obs)[done > 0, :2].any()
    assert len(np.unique(states.obs[..., 2])) == 80 + done.sum()


def test_a_repeated_action_cannot_undo_an_end():
    states = play(envs.wrap(envs.to_brax(Slide), 100, action_repeat=8), [1.0])
    assert states.done.all()
    assert (states.reward > -4).all()  # The five steps beyond the end would cost over 100.


@pytest.mark.parametrize("wrap", [envs.wrap, brax.envs.training.wrap])
def test_a_randomization_fn_reaches_the_physics(wrap):
    states = play(wrap(envs.to_brax(Slide), 3, randomization_fn=partial(heavier, rng=KEYS)), [-0.4] * 4)
    masses = np.asarray(states.pipeline_state.bodies["block"].mass)
    np.testing.assert_allclose(states.obs[::3, :, 1], 0.2 / masses[::3], rtol=1e-5)
    assert len(np.unique(masses)) == (160 if wrap is envs.wrap else 80)


def test_a_randomization_fn_that_cannot_be_traced_stays_with_its_world():
    def by_numpy(sys, rng):
        masses = np.random.default_rng(np.asarray(rng).ravel()).uniform(1, 2, len(rng))
        return jax.vmap(lambda mass: sys.bodies.set(mass=mass))(masses), 0

    states = play(envs.wrap(envs.to_brax(Slide), 2, randomization_fn=partial(by_numpy, rng=KEYS)), [STILL] * 4)
    masses = np.asarray(states.pipeline_state.bodies["block"].mass)
    assert (masses == masses[0]).all()
    assert len(np.unique(masses)) == 80


def test_a_users_own_wrapper_also_sees_the_resets():
    class Offset(brax.envs.Wrapper):
        def reset(self, rng):
            state = self.env.reset(rng)
            return state.replace(obs=state.obs + 10)

    assert (play(envs.wrap(Offset(envs.to_brax(Slide)), 1), [STILL]).obs > 9).all()


def test_gradients_pass_through_steps_stop_at_resets_and_survive_a_diverged_world():
    env = envs.wrap(envs.to_brax(Slide), 2)

    @jax.jit
    def speeds(actions, poison):
        state = env.reset(KEYS[:2])
        state = state.replace(
            pipeline_state=jax.tree.map(
                lambda x: x + poison.reshape(2, *[1] * (x.ndim - 1)) if x.dtype.kind == "f" else x, state.pipeline_state
            )
        )
        return jax.lax.scan(lambda state, action: (env.step(state, action), None), state, actions)[0].obs[:, 1].sum()

    actions = jnp.zeros((3, 2, 1))
    np.testing.assert_allclose(jax.grad(speeds)(actions, jnp.zeros(2))[..., 0], [[0, 0], [0, 0], [2, 2]], atol=1e-5)
    np.testing.assert_allclose(
        jax.grad(speeds)(actions, jnp.array([0, np.nan]))[..., 0], [[0, 0], [0, 0], [2, 0]], atol=1e-5
    )


def learned(train, **options):
    returns = []
    train(
        envs.to_brax(Slide),
        episode_length=6,
        wrap_env_fn=envs.wrap,
        num_evals=2,
        deterministic_eval=True,
        progress_fn=lambda _, metrics: returns.append(float(metrics["eval/episode_reward"])),
        **options,
    )
    return returns


def learned_by_ppo():
    small = partial(networks.make_ppo_networks, policy_hidden_layer_sizes=(16,), value_hidden_layer_sizes=(16,))
    options = {"num_envs": 64, "batch_size": 16, "num_minibatches": 4, "learning_rate": 1e-2, "network_factory": small}
    return learned(ppo.train, num_timesteps=40_000, randomization_fn=heavier, **options)


@pytest.mark.slow
def test_ppo_learns_on_two_devices():
    code = "import test_brax; first, last = test_brax.learned_by_ppo(); assert last > first + 1, (first, last)"
    flags, here = os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=2", Path(__file__).parent
    paths = os.pathsep.join(map(str, (here, here.parent / "support")))
    environment = os.environ | {"XLA_FLAGS": flags, "PYTHONPATH": paths, "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=600)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_apg_learns():
    first, last = learned(apg.train, policy_updates=100, num_envs=16, horizon_length=6, learning_rate=1e-2)
    assert last > first + 1


def test_sac_learns():
    small = partial(sac.sac_networks.make_sac_networks, hidden_layer_sizes=(16,))
    options = {"num_envs": 8, "batch_size": 32, "min_replay_size": 200, "learning_rate": 1e-2, "reward_scaling": 10}
    first, last = learned(sac.train, num_timesteps=6000, network_factory=small, **options)
    assert last > first + 1


@pytest.mark.parametrize(
    ("name", "change"), [("carry", "crates_lost"), pytest.param("knock_down", "reward_knocked", marks=pytest.mark.slow)]
)
def test_a_reset_restores_joints_types_commands_and_warm_starts(name, change):
    env = envs.make(name)
    wrapped = envs.wrap(env, 20)
    step, state = jax.jit(wrapped.step), jax.jit(wrapped.reset)(KEYS)
    changed, restored = np.zeros(80, bool), 0
    for _ in range(20):
        key = state.info["key"]
        state = step(state, jnp.tile(jnp.array([1.0, 0]), (80, 1)))
        changed |= np.asarray(state.metrics[change]) > 0
        if (ended := np.asarray(state.done > 0)).any():
            fresh = jax.jit(wrapped.reset)(key).pipeline_state
            for found, expected in zip(*map(jax.tree.leaves, (state.pipeline_state, fresh)), strict=True):
                np.testing.assert_allclose(np.asarray(found)[ended], np.asarray(expected)[ended], atol=1e-5)
            restored += (ended & changed).sum()
    assert restored > 5
