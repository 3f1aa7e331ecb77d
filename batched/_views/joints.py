"""The view of joints: its writes and commands."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import Property, Rule, Write, expand, is_traced
from jointwise._model import FRAME, Item
from jointwise.spatial import cross, direction, dot, from_axes

from . import wiring
from .batch import W, batch_of, replaced
from .bodies import Bodies
from .joint_readings import JointReadings
from .selection import NO_BODY

_ENDS = ("body_a", "body_b")
_WRITTEN = {"anchor": "written_anchor", "frame_rotation": "written_rotation"}
_NOT_REWIRABLE = (
    "is not rewirable, so its bodies are fixed at build time. Give it `rewirable=True` in the scene, or let go with "
    "`set(enabled=False)`"
)
_COMPOUND = "shares its body with other joints, so its type and axes cannot change"


class Joints(JointReadings[W]):
    """Each coordinate is A relative to B, in B's copy of the joint's frame."""

    def set(self, *, where: Any = None, **properties: Any) -> W:
        """Write properties. None leaves one as it is, but clears `body_a` or `body_b`.

        A new `type`, `body_a` or `body_b`, or turning `enabled` on, captures the frames again and re-arms. A frame's
        pose is in world axes, and waits for the next capture.
        """
        write = self._begin(where)
        return self._change(write, self._values(write, properties))

    def refresh_frames(
        self, anchor: Any = None, frame_rotation: Any = None, *, axis: Any = None, where: Any = None
    ) -> W:
        """Capture the frames again where the bodies now stand, and re-arm the joint. No body moves.

        The frame defaults to what was last written, or else to A's copy, where that now is.
        """
        write = self._begin(where)
        values = self._values(write, {"anchor": anchor, "frame_rotation": frame_rotation, "axis": axis})
        return self._change(write, values, capture=True)

    def attach(
        self,
        body_a: Any,
        body_b: Any = None,
        anchor: Any = None,
        frame_rotation: Any = None,
        *,
        axis: Any = None,
        where: Any = None,
    ) -> W:
        """Join A to B, or to the world, where they now stand. The joint is enabled and re-armed. No body moves.

        Where either body is `NO_BODY`, as `touching` may give, nothing happens. With a new A, `anchor` defaults to
        that body's position and the frame's rotation to the one last given.
        """
        if body_a is None:
            raise ValueError(f"{self._owner(())}: `attach` needs a `body_a`. To let go, use `detach`.")
        write = self._begin(where)
        ends = {"body_a": self._bodies(write, "body_a", body_a), "body_b": self._bodies(write, "body_b", body_b)}
        for end, given in zip(_ENDS, (body_a, body_b), strict=True):
            is_none = np.array([body is None for body in given] if isinstance(given, list | tuple) else given is None)
            write.where = write.where & ((ends[end] != NO_BODY) | is_none)
        values = self._values(
            write, {"anchor": anchor, "frame_rotation": frame_rotation, "axis": axis, "enabled": True}
        )
        return self._change(write, ends | values, capture=True, afresh=True)

    def detach(self, *, where: Any = None) -> W:
        """Clear both bodies of a rewirable joint. They keep their velocities."""
        return self.set(body_a=None, body_b=None, where=where)

    def _values(self, write: Write, properties: dict[str, Any]) -> dict[str, Any]:
        ends = {end: self._bodies(write, end, properties.pop(end)) for end in _ENDS if end in properties}
        given = {name: properties.pop(name, None) for name in FRAME}
        frame = {name: write.value(FRAME[name], value) for name, value in given.items() if value is not None}
        if "axis" in frame or "secondary_axis" in frame:
            if "frame_rotation" in frame:
                raise ValueError(f"{self._owner(())} got both `frame_rotation` and an axis. Give one or the other.")
            frame["frame_rotation"] = self._along(write, frame.pop("axis", None), frame.pop("secondary_axis", None))
        return ends | frame | super()._values(write, properties)

    def _bodies(self, write: Write, end: str, given: Any) -> Any:
        """Bodies' numbers from names, handles, numbers or None, alone or in lists."""
        bodies = Bodies(self._worlds)

        def numbers(item: Any) -> Any:
            if isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype.kind in "UO"):
                return [numbers(part) for part in item]
            return NO_BODY if item is None else bodies.index(item) if isinstance(item, str | Item) else item

        count = len(bodies)
        rule = Rule(
            f"a body's name or handle, a number below {count}, or None",
            lambda x: (x >= NO_BODY) & (x < count) & (x % 1 == 0) & (x.dtype != bool),
        )
        return write.value(Property(end, NO_BODY, "", "", rule), numbers(given))

    def _along(self, write: Write, axis: Any, secondary: Any) -> Array:
        """The rotation of a frame whose X is `axis`, and whose Y is as near `secondary` as it can be."""
        write.forbid(self._fixed(np.array(self._worlds._topology.joint_axis) >= 0), _COMPOUND)
        axis, (unit_x, unit_y, unit_z) = self.axis if axis is None else axis, np.eye(3, dtype=np.float32)
        if secondary is not None:
            square = ((axis * axis).sum(-1), (secondary * secondary).sum(-1), (axis * secondary).sum(-1) ** 2)
            write.forbid(
                square[2] > (1 - 1e-6) * square[0] * square[1], "got a `secondary_axis` parallel to its `axis`"
            )
        x = direction(jnp.asarray(axis, float), unit_x)[0]
        y = jnp.where(abs(x[..., 1:2]) < 0.9, unit_y, unit_z) if secondary is None else jnp.asarray(secondary, float)
        y = direction(y - x * dot(x, y)[..., None], unit_y)[0]
        return from_axes(jnp.stack([x, y, cross(x, y)], -2))

    def _change(self, write: Write, values: dict[str, Any], capture: bool = False, afresh: bool = False) -> W:
        ends, frame = ({name: values.pop(name) for name in names if name in values} for names in (_ENDS, _WRITTEN))
        self._check_bodies(write, ends)
        shared = self._fixed(np.array(self._worlds._topology.joint_axis) >= 0)
        if "type" in values and (is_traced(shared) or shared.any()):
            write.forbid(shared & (values["type"] != self.type), _COMPOUND)
        if "solref" in values:
            topology = self._worlds._topology
            is_rigid = ~self._fixed(topology.layout.graph.soft[np.array(topology.solver_joint, int)])
            write.forbid(is_rigid & (values["solref"][..., 0] != 0), "was built rigid. Give it a `solref` in the scene")
        worlds = self._assign(write, values)
        if not (capture or ends or frame or "type" in values or "enabled" in values):
            return worlds

        reached = self._reached(write)
        new, world = worlds._data.joints, self._worlds._topology.layout.bodies
        chosen = self._any_member(
            (reached & capture) | (new["type"] != self._stored("type")) | (new["enabled"] & ~self._stored("enabled"))
        )
        changed, had_no_body = {}, self._of_solver("body_a") == world
        for end, bodies in ends.items():
            changed[end] = self._on_solver_joints(
                self._of_solver(end), jnp.where(bodies == NO_BODY, world, bodies), write, reached
            )
            chosen |= changed[end] != self._of_solver(end)
        if frame:
            changed |= self._frame_writes(frame, write, reached, always=chosen | had_no_body)
        worlds = replaced(worlds, {"joint_state": changed})
        return replaced(worlds, {"joint_state": wiring.captured(worlds, chosen, had_no_body | afresh)})

    def _check_bodies(self, write: Write, ends: dict[str, Any]) -> None:
        topology = self._worlds._topology
        graph, j = topology.layout.graph, np.array(topology.solver_joint, int)
        fixed = ~self._fixed(graph.rewirable[j])
        for end, bodies in ends.items():
            if not is_traced(fixed) and fixed.any():
                write.forbid(is_traced(bodies) and fixed.all(), _NOT_REWIRABLE)
            if is_traced(fixed) or fixed.any():
                built = getattr(graph, end)[j]
                built = self._fixed(np.where(built < topology.layout.bodies, built, NO_BODY))
                write.forbid(fixed & (bodies != built), _NOT_REWIRABLE)
        if ends:
            a, b = (ends[end] if end in ends else getattr(self, end) for end in _ENDS)
            write.forbid((a == b) & (a != NO_BODY), "would join a body to itself. Give two different bodies")

    def _frame_writes(self, frame: dict[str, Any], write: Write, reached: Array, always: Array) -> dict[str, Array]:
        """A pose that is just what the joint has now is not kept for later, unless `always`."""
        changed, pending = {}, list(jnp.unstack(self._of_solver("pending"), axis=-1))
        for part, (name, now) in enumerate(zip(_WRITTEN, wiring.frames(self._worlds), strict=True)):
            if name in frame:
                new = self._on_solver_joints(now, frame[name], write, reached)
                waits = self._any_member(reached) & (always | (new != now).any(-1))
                changed[_WRITTEN[name]] = jnp.where(waits[..., None], new, self._of_solver(_WRITTEN[name]))
                pending[part] |= waits
        return changed | {"pending": jnp.stack(pending, -1)}

    def _any_member(self, by_joint: Array) -> Array:
        return by_joint[..., wiring.members(self._worlds)].any(-1)

    def _on_solver_joints(self, by_solver_joint: Array, value: Any, write: Write, reached: Array) -> Array:
        """An array of all the solver's joints, with `value` in those whose members the write has `reached`."""
        by_joint = self._written(self._by_joint(by_solver_joint), value, write.applies)
        axis = len(batch_of(self._worlds))
        for joints in np.unique(wiring.members(self._worlds), axis=1).T:
            by_solver_joint = jnp.where(
                expand(reached[..., joints], by_solver_joint.ndim), jnp.take(by_joint, joints, axis), by_solver_joint
            )
        return by_solver_joint
