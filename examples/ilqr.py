"""Swing a cart's pole up by iLQR (Li and Todorov, 2004). Each step of the plan is a world, for `linearize`."""

import time

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import jointwise as jw

CARTPOLE = """<mujoco><option timestep="0.02"><flag contact="disable"/></option><worldbody>
  <body><joint name="rail" type="slide" axis="1 0 0"/><geom type="box" size=".2 .1 .1" mass="1"/>
    <body><joint axis="0 1 0"/><geom type="capsule" fromto="0 0 0 0 0 1" size=".03" mass=".2"/></body></body>
</worldbody><actuator><motor joint="rail" gear="10"/></actuator></mujoco>"""
STEPS, ITERATIONS = 150, 60
START = np.float32([0, np.pi, 0, 0])  # The pole hangs. The goal is all zeros.
RUNNING, FINAL, EFFORT = np.diag([0.1, 0.1, 0.01, 0.01]), 100 * np.eye(4), 0.2 * np.eye(1)
world = jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(CARTPOLE)).build()


def at(x: jax.Array, u: jax.Array) -> jw.Worlds:
    return world.set_state(x[:2], x[2:]).actuators.set(control=u)


def simulate(xs: jax.Array, us: jax.Array, gains: jax.Array) -> tuple[jax.Array, ...]:
    """Follow a plan with feedback. Returns its cost, and its states and controls."""

    def step(x: jax.Array, planned: tuple) -> tuple:
        u = planned[1] + planned[2] @ (x - planned[0])
        after = jw.step(at(x, u))
        return jnp.concatenate([after.qpos, after.qvel]), (x, u)

    last, (xs, us) = jax.lax.scan(step, START, (xs[:-1], us, gains))
    cost = ((xs @ RUNNING) * xs).sum() + ((us @ EFFORT) * us).sum() + last @ FINAL @ last
    return cost, jnp.vstack([xs, last]), us


@jax.jit
def improve(xs: jax.Array, us: jax.Array) -> tuple[jax.Array, ...]:
    def riccati(value: tuple, step: tuple) -> tuple:
        (slope, curvature), (a, b, x, u) = value, step
        q_uu, q_ux, q_u = EFFORT + b.T @ curvature @ b, b.T @ curvature @ a, EFFORT @ u + b.T @ slope
        change, gain = -jnp.linalg.solve(q_uu, q_u), -jnp.linalg.solve(q_uu, q_ux)
        curvature = RUNNING + a.T @ curvature @ a + q_ux.T @ gain
        return (RUNNING @ x + a.T @ slope + q_ux.T @ change, (curvature + curvature.T) / 2), (change, gain)

    steps = *jw.dynamics.linearize(jax.vmap(at)(xs[:-1], us)), xs[:-1], us
    changes, gains = jax.lax.scan(riccati, (FINAL @ xs[-1], FINAL), steps, reverse=True)[1]
    tried = jax.vmap(lambda share: simulate(xs, us + share * changes, gains))(0.6 ** jnp.arange(16))
    return jax.tree.map(lambda x: x[jnp.nanargmin(tried[0])], tried)


def swing_up() -> jax.Array:
    """Returns the states of the plan."""
    xs, us = jnp.tile(START, (STEPS + 1, 1)), jnp.zeros((STEPS, 1))
    for _ in range(ITERATIONS):
        _, xs, us = improve(xs, us)
    return xs


if __name__ == "__main__":
    swing_up().block_until_ready()  # It compiles.
    began = time.perf_counter()
    print(f"The pole ends {swing_up()[-1, 1]:.3f} rad from upright.", end=" ")
    print(f"Planning {STEPS * world.dt:g} s took {time.perf_counter() - began:.2f} s.")
