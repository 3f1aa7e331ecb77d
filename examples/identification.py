"""Fit a robot's masses, friction, damping and motor gains to noisy logs that MuJoCo made.

Each start of the search has its own worlds, one for each stretch of the log, so one gradient serves them all.
"""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

import jointwise as jw

ROBOT = """<mujoco><option timestep="0.002" integrator="implicitfast"/>
  <default><geom type="capsule" size="0.03" contype="0" conaffinity="0"/>
    <joint axis="0 1 0" armature="0.02" solreffriction="0.004 1" solimpfriction="0.999 0.999 0.001"/></default>
  <worldbody><body name="upper"><joint name="shoulder" damping="0.3" frictionloss="0.25"/>
    <geom fromto="0 0 0 0 0 -0.4" mass="1.5"/>
    <body name="lower" pos="0 0 -0.4"><joint name="elbow" damping="0.12" frictionloss="0.1"/>
      <geom fromto="0 0 0 0 0 -0.35" mass="0.8"/>
      <body name="tool" pos="0 0 -0.35"><geom type="sphere" mass="0.3"/></body>
  </body></body></worldbody>
  <actuator><general joint="shoulder" gainprm="7"/><general joint="elbow" gainprm="2.5"/></actuator></mujoco>"""
# Scaling every mass, loss and gain alike would change nothing. The tool's mass and the armature are known.
NAMES = [f"{kind} {n}" for kind in ("mass", "friction", "damping", "gain") for n in (1, 2)]
LOWER, UPPER = np.repeat([[0.2, 0.02, 0.02, 1], [4, 1, 1, 12]], 2, 1)
STARTS, STRETCHES, SAMPLES, EVERY = 4, 32, 25, 5
NOISE = 0.001, 0.01  # rad and rad/s.


def record(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """The controls, and the noisy `qpos` and `qvel` before each, as (stretches, samples, ...)."""
    random, data, log = np.random.default_rng(0), mujoco.MjData(model), []
    time = np.arange(STRETCHES * SAMPLES)[:, None, None] * EVERY * model.opt.timestep
    controls = 0.3 * np.sin(time * random.uniform(1, 12, (2, 5)) + random.uniform(0, 6, (2, 5))).sum(-1)
    for data.ctrl in controls:
        log.append(np.concatenate([data.qpos, data.qvel]))
        mujoco.mj_step(model, data, EVERY)
    log = log + random.normal(size=np.shape(log)) * np.repeat(NOISE, 2)
    return controls.reshape(STRETCHES, SAMPLES, 2), log.reshape(STRETCHES, SAMPLES, 4)


def bounded(free: jax.Array) -> jax.Array:
    return LOWER * (UPPER / LOWER) ** jax.nn.sigmoid(free)


def fit() -> tuple[np.ndarray, np.ndarray]:
    """The best start's parameters, and the true ones."""
    model = mujoco.MjModel.from_xml_string(ROBOT)
    controls, log = (np.tile(x, (STARTS, 1, 1)).swapaxes(0, 1).astype(np.float32) for x in record(model))
    worlds = jw.Scene.from_mujoco(model).build(STARTS * STRETCHES).set_state(log[0, :, :2], log[0, :, 2:])

    def residuals(free: jax.Array) -> jax.Array:
        mass, friction, damping, gain = jnp.split(bounded(free).repeat(STRETCHES, 0), 4, -1)
        tried = worlds.bodies[["upper", "lower"]].set(mass=mass).actuators.set(gain=gain)
        tried = tried.joints[["shoulder", "elbow"]].set(friction_loss=friction, damping=damping)
        act, read = (lambda w, u: w.actuators.set(control=u)), (lambda w: jnp.concatenate([w.qpos, w.qvel], -1))
        path = jw.rollout(tried, (SAMPLES - 1) * EVERY, act, read, every=EVERY, inputs=controls[:-1])[1]
        return ((path - log[1:]) / np.repeat(NOISE, 2)).swapaxes(0, 1).reshape(STARTS, -1)

    @jax.jit
    def improve(free: jax.Array, damping: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """A step of Levenberg and Marquardt for every start. Forward mode gives each one's Jacobian at once."""
        now = residuals(free)
        slopes = jax.vmap(lambda way: jax.jvp(residuals, (free,), (jnp.broadcast_to(way, free.shape),))[1], 0, 2)(
            jnp.eye(len(NAMES))
        )
        curvature = slopes.mT @ slopes / now.shape[1] + damping[:, None, None] * jnp.eye(len(NAMES))
        tried = free - jnp.clip(jnp.linalg.solve(curvature, slopes.mT @ now[..., None] / now.shape[1])[..., 0], -1, 1)
        old, new = (jnp.square(x).mean(-1) for x in (now, residuals(tried)))
        return jnp.where((new < old)[:, None], tried, free), damping * jnp.where(new < old, 0.3, 4), jnp.fmin(old, new)

    free, damping = jax.random.normal(jax.random.key(0), (STARTS, len(NAMES))), jnp.full(STARTS, 100.0)
    for _ in range(40):
        free, damping, losses = improve(free, damping)
    print("Each start's mean square error, in units of the noise:", losses)
    truth = model.body_mass[1:3], model.dof_frictionloss, model.dof_damping, model.actuator_gainprm[:, 0]
    return np.asarray(bounded(free[losses.argmin()])), np.concatenate(truth)


if __name__ == "__main__":
    for name, found, true in zip(NAMES, *fit(), strict=True):
        print(f"{name:12}{found:8.3f}, truly {true:.3f} ({found / true - 1:+.1%})")
