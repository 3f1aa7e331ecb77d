"""Step worlds that have controllers.

Within one call nothing in the physics can alter a scripted motion. So plain JAX works it out some steps ahead, whatever
functions the paths use, and the kernel only reads that script.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jointwise._motion import Arrays, advance_controller, clock
from jointwise._schema import KINEMATIC, Changes
from jointwise._solver import SCRIPT_STEPS, Cue, step_kernel, step_settings
from jointwise._views import batch_of, mesh_of, replaced, run_kernel, state_of, topology_of
from jointwise.fuse import on_each_device
from jointwise.spatial import Pose

from .scanning import even_size, followed_by, scan_changes
from .worlds import Worlds

_LEAST_CHUNK = 4


@jax.jit(static_argnums=1)
def step_scripted(worlds: Worlds, steps: int) -> Changes:
    """The arrays that change."""
    if (mesh := mesh_of(worlds)) is not None:  # Whole, since the script asks what any world needs.
        return on_each_device(lambda data: step_scripted(Worlds(topology_of(worlds).unsharded, data), steps), mesh)(
            state_of(worlds)
        )
    total = steps * topology_of(worlds).substeps
    size = total if 0 < total <= SCRIPT_STEPS else even_size(total, range(SCRIPT_STEPS, _LEAST_CHUNK - 1, -1))
    count, rest = divmod(total, size)

    def chunks(worlds: Worlds, size: int, count: int) -> Changes:
        return scan_changes(worlds, lambda worlds, *_: (_chunk(worlds, size), None, None), None, count)[0]

    changed = chunks(worlds, size, count)
    if rest:
        changed = followed_by(changed, chunks(replaced(worlds, changed), rest, 1))
    changed["world"]["steps"] = state_of(worlds).world.steps + steps
    return changed


def _chunk(worlds: Worlds, size: int) -> Worlds:
    topology, state, bodies = topology_of(worlds), dict(state_of(worlds).controllers), state_of(worlds).bodies
    axis, h = len(batch_of(worlds)), topology.dt / topology.substeps
    kind, enabled, *pose = (
        jnp.take(bodies[name], topology.layout.scripted, axis) for name in ("type", "enabled", "position", "rotation")
    )
    runs, dt = enabled & (kind == KINEMATIC), clock.split(h, bodies.position.dtype)
    fixed = {name: state[name] for name in ("kind", "loop", "parameters", "rotation_target")}

    def one_step(carry: tuple[Arrays, Pose], _: Any) -> tuple[tuple[Arrays, Pose], Cue]:
        state, pose = carry
        changed, motion = advance_controller(state | fixed, pose, dt, runs, topology.functions)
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
    settings = step_settings(topology.layout, size, 1, h, topology.iterations)
    data = run_kernel(worlds, step_kernel(topology.layout), jax.tree.map(by_controller, script), settings=settings)[0]
    return replaced(Worlds(topology, data), {"controllers": moving})
