"""Operational-space control (Khatib, 1987): an arm's hand follows a circle, in many worlds whose masses differ."""

import jax
import jax.numpy as jnp
import numpy as np

import jointwise as jw

WORLDS, HAND, STIFFNESS = 64, "r_wrist_roll_link", 400.0
BENT = (0.3, 0.5, 0, -1.3, 0, -0.5, 0, 0, 0, 0, 0)

scene = jw.Scene.from_file(jw.model_path("pusher"))
scene.dt = 0.002
for actuator in scene.actuators:
    actuator.set(control_range=(-np.inf, np.inf))
worlds = scene.build(WORLDS).set_state(BENT).shapes.set(friction=0)
worlds = worlds.bodies.set(mass=worlds.bodies.mass * np.linspace(0.5, 2, WORLDS)[:, None])
center = worlds.bodies[HAND].position


def target(time):
    return center + 0.05 * jnp.stack([jnp.cos(time) - 1, jnp.sin(time), 0 * time], -1)


@jax.vmap
def acceleration(inertia, jacobian, wanted, qvel):
    """The one that moves the hand as wanted, and otherwise only slows the arm."""
    moved = jnp.linalg.solve(inertia, jacobian.T)
    calm = -10 * qvel
    return calm + moved @ jnp.linalg.solve(jacobian @ moved, wanted - jacobian @ calm)


def control(worlds, _):
    hand = worlds.bodies[HAND]
    wanted = STIFFNESS * (target(worlds.time) - hand.position) - 2 * STIFFNESS**0.5 * hand.linear_velocity
    jacobian = jw.dynamics.jacobian(worlds, HAND)[:, :3]
    qacc = acceleration(jw.dynamics.mass_matrix(worlds), jacobian, wanted, worlds.qvel)
    return worlds.actuators.set(control=jw.dynamics.inverse_dynamics(worlds, qacc)[:, :7])


def error(worlds):
    return jnp.linalg.norm(worlds.bodies[HAND].position - target(worlds.time), axis=-1)


errors = jw.rollout(worlds, 3000, control, error)[1]
print(f"The hand stays within {1000 * errors.max():.1f} mm of its target.")
