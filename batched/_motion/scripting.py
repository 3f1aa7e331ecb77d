"""Step worlds that have controllers.

Within one call nothing in the physics can alter a scripted motion. So plain JAX works it out some steps ahead, whatever
functions the paths use, and the kernel only reads that script.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jointwise.fuse import on_each_device
from jointwise.spatial import Pose

from .._model.arrays import Data
from .._scanning import even_size, followed_by, scan_changes
from .._solver import step as solver
from .._solver.layout import KINEMATIC
from .._solver.script import SCRIPT_STEPS, Cue
from .._views.worlds import Worlds
from . import clock
from .controller import STATE_NAME, State, advance

_LEAST_CHUNK = 4


@jax.jit(static_argnums=1)
def step(worlds: Worlds, steps: int) -> Data:
    """The arrays that change."""
    if (mesh := worlds._mesh) is not None:  # Whole, since the script asks what any world needs.
        return on_each_device(lambda data: step(Worlds(worlds._topology.unsharded, data), steps), mesh)(worlds._data)
    total = steps * worlds._topology.substeps
    size = total if 0 < total <= SCRIPT_STEPS else even_size(total, range(SCRIPT_STEPS, _LEAST_CHUNK - 1, -1))
    count, rest = divmod(total, size)

    def chunks(worlds: Worlds, size: int, count: int) -> Data:
        return scan_changes(worlds, lambda worlds, _: (_chunk(worlds, size), None), None, count)[0]

    changed = chunks(worlds, size, count)
    if rest:
        changed = followed_by(changed, chunks(worlds._replace(changed), rest, 1))
    changed["world"]["steps"] = worlds._data["world"]["steps"] + steps
    return changed


def _chunk(worlds: Worlds, size: int) -> Worlds:
    topology, state, bodies = worlds._topology, worlds._data[STATE_NAME], worlds._data["bodies"]
    axis, h = len(worlds._batch), topology.dt / topology.substeps
    kind, enabled, *pose = (
        jnp.take(bodies[name], topology.layout.scripted, axis) for name in ("type", "enabled", "position", "rotation")
    )
    runs, dt = enabled & (kind == KINEMATIC), clock.split(h, bodies["position"].dtype)
    fixed = {name: state[name] for name in ("kind", "loop", "parameters", "rotation_target")}

    def one_step(carry: tuple[State, Pose], _: Any) -> tuple[tuple[State, Pose], Cue]:
        state, pose = carry
        changed, motion = advance(state | fixed, pose, dt, runs, topology.functions)
        # A velocity that came from a command lasts only while its channel runs, or until something else owns the body.
        stops = state["commanded"] & runs[..., None] & ~motion.wrote
        changed["commanded"] = motion.wrote | (state["commanded"] & ~enabled[..., None])
        changed["conflict"] = enabled & ~runs & (state["translation_active"] | state["rotation_active"])
        velocities = jnp.where(
            motion.wrote[..., None], jnp.stack([motion.linear_velocity, motion.angular_velocity], -2), 0
        )
        return (state | changed, motion.pose), Cue(motion.pose, velocities, motion.wrote | stops, motion.wrote)

    def by_controller(cues: Array) -> Array:
        return jnp.moveaxis(jnp.pad(cues, [(0, SCRIPT_STEPS - size)] + [(0, 0)] * (cues.ndim - 1)), 0, axis + 1)

    moving = {name: array for name, array in state.items() if name not in fixed}
    (moving, _), script = lax.scan(one_step, (moving, Pose(*pose)), length=size)
    settings = solver.settings(topology.layout, size, 1, h, topology.iterations)
    data = worlds._run(solver.kernel(topology.layout), jax.tree.map(by_controller, script), settings=settings)[0]
    return Worlds(topology, data)._replace({STATE_NAME: moving})
