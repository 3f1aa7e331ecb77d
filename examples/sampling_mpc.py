"""Make the Ant run with no training: at each action, try a thousand plans and follow their weighted mean (MPPI)."""

import time

import jax
import jax.numpy as jnp

import jointwise as jw

ROLLOUTS, HORIZON, EVERY = 1024, 10, 5  # A plan has so many actions, each of so many steps.
NOISE, TEMPERATURE = 0.5, 0.1
scene = jw.Scene.from_file(jw.model_path("ant"))


def reward(worlds: jw.Worlds) -> jax.Array:
    torso = worlds.bodies["torso"]
    tilt = jnp.square(torso.rotation[..., 1:3]).sum(-1)
    return torso.linear_velocity[..., 0] - 20 * tilt - 10 * jnp.square(torso.position[..., 2] - 0.55)


def drive(worlds: jw.Worlds, control: jax.Array) -> jw.Worlds:
    return worlds.actuators.set(control=control)


@jax.jit(donate_argnums=1)
def act(robot: jw.Worlds, copies: jw.Worlds, plan: jax.Array, key: jax.Array) -> tuple:
    plans = jnp.clip(plan[:, None] + NOISE * jax.random.normal(key, (HORIZON, ROLLOUTS, plan.shape[1])), -1, 1)
    copies = copies.reset(robot, keep_parameters=True)
    copies, rewards = jw.rollout(copies, HORIZON * EVERY, drive, reward, every=EVERY, inputs=plans)
    scores = rewards.sum(0)
    plan = jax.nn.softmax(scores / (TEMPERATURE * scores.std())) @ plans
    return jw.step(drive(robot, plan[0]), EVERY), copies, jnp.vstack([plan[1:], 0 * plan[0]])


def run(seconds: float) -> jw.Worlds:
    robot, copies, plan = scene.build(), scene.build(ROLLOUTS), jnp.zeros((HORIZON, len(scene.actuators)))
    for number in range(round(seconds / (EVERY * scene.dt))):
        robot, copies, plan = act(robot, copies, plan, jax.random.key(number))
    return robot


if __name__ == "__main__":
    run(0.1).qpos.block_until_ready()  # It compiles.
    began = time.perf_counter()
    print(f"In 10 s it ran {run(10).qpos[0]:.1f} m, which took {time.perf_counter() - began:.1f} s.")
