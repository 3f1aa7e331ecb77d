"""What can be read of joints, besides their properties."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise.joints import BALL, FREE, HINGE, LOCKED, SIX_DOF, SLIDER
from jointwise.spatial import axes_of, joined, norm

from . import wiring
from .batch import Batch, W, batch_of, step_time
from .kinematics import measure_joints
from .selection import NO_BODY, Selection

_measure_joints = jax.jit(measure_joints)


class JointReadings(Selection[W]):
    """Each coordinate is A relative to B, in B's copy of the joint's frame."""

    _group = "joints"

    @property
    def position(self) -> Array:
        """A hinge's unwrapped angle or a slider's travel. Zero for the other types."""
        return self._read(self._along_axis("position"))

    @property
    def velocity(self) -> Array:
        """How fast `position` changes."""
        return self._read(self._along_axis("velocity"))

    @property
    def linear_offset(self) -> Array:
        """Of A's anchor from B's, along the axes of B's copy of the frame."""
        return self._read(self._measured("position")[..., :3])

    @property
    def angular_offset(self) -> Array:
        """Intrinsic XYZ angles; for a ball, the twist and then the swing's rotation vector."""
        return self._read(self._measured("position")[..., 3:])

    @property
    def gap(self) -> Array:
        """How far the two anchors are apart along the locked axes. Zero unless attached."""
        topology = self._worlds._topology
        graph, j = topology.layout.graph, np.array(topology.solver_joint, int)
        slides = jnp.where(graph.compound[j, None], graph.member[j, :3] >= 0, free_axes(self._worlds)[..., :3])
        gaps = norm(jnp.where(slides, 0, self._measured("position")[..., :3]))
        return self._read(jnp.where(self._by_joint(self._of_solver("attached")), gaps, 0))

    @property
    def force(self) -> Array:
        """On A in the last physics step: locks, limits, motors, springs and actuators together."""
        return self._of_joint(self._of_solver("force"))

    @property
    def torque(self) -> Array:
        """On A, about the anchor."""
        return self._of_joint(self._of_solver("torque"))

    @property
    def peak_force(self) -> Array:
        """The greatest length of `force` since the joint was armed, or the model was posed.

        A rigid hit that falls across two physics steps counts as if it fell in one.
        """
        return self._of_joint(self._peak()[..., 0])

    @property
    def peak_torque(self) -> Array:
        """The same, of `torque`."""
        return self._of_joint(self._peak()[..., 1])

    @property
    def break_margin(self) -> Array:
        """The part of its strength that its peak load has left: 1 with no load, and at most 0 once it has broken.

        It has a derivative by the load and by the thresholds, so it tells an optimiser how near a break is.
        """
        force, torque = jnp.unstack(self._by_joint(self._peak()), axis=-1)
        loads = {"force": force, "torque": torque, "impulse": force * step_time(self._worlds, 1)}
        used = [load / jnp.clip(self._stored("break_" + name), 1e-12, 1e18) for name, load in loads.items()]
        margin = 1 - jnp.stack(used).max(0)  # A hit on a limit may break it by an impulse that no peak shows.
        return self._read(jnp.where(self._by_joint(self._of_solver("broken")), jnp.minimum(margin, 0), margin))

    @property
    def is_attached(self) -> Array:
        """Whether it holds its bodies."""
        return self._of_joint(self._of_solver("attached"))

    @property
    def is_waiting(self) -> Array:
        """It is on and whole, and will attach in the first step in which both its bodies are enabled."""
        return self._of_joint(
            wiring.switched_on(self._worlds) & ~self._of_solver("attached") & ~self._of_solver("broken")
        )

    @property
    def is_broken(self) -> Array:
        """Whether it has broken since it was last armed."""
        return self._of_joint(self._of_solver("broken"))

    @property
    def just_broke(self) -> Array:
        """It broke during the last call of `step` or `rollout`."""
        return self._of_joint(self._of_solver("just_broke"))

    @property
    def body_a(self) -> Array:
        """The body's number, or `NO_BODY`."""
        return self._body("body_a")

    @property
    def body_b(self) -> Array:
        """The body's number. `NO_BODY` is the world."""
        return self._body("body_b")

    @property
    def anchor(self) -> Array:
        """Where A's copy of the frame now is, or what was written since the last capture."""
        return self._of_joint(wiring.frames(self._worlds).position)

    @property
    def frame_rotation(self) -> Array:
        """Of A's copy of the frame as it now is, or what was written since the last capture."""
        return self._of_joint(wiring.frames(self._worlds).rotation)

    @property
    def axis(self) -> Array:
        """The axis of a hinge or a slider, in world axes."""
        return self._frame_axis(0) * self._read(self._constant(np.array(self._worlds._topology.joint_sign)))[..., None]

    @property
    def secondary_axis(self) -> Array:
        """The axis of the frame that follows `axis`."""
        return self._frame_axis(1)

    def _stored(self, name: str) -> Array:
        if name == "actuator_gravcomp":
            return self._constant(np.array(self._worlds._topology.joint_gravcomp, bool))
        if name != "rewirable":
            return super()._stored(name)
        return self._by_joint(self._constant(self._worlds._topology.layout.graph.rewirable))

    def _peak(self) -> Array:
        if "peak" not in self._worlds._data.joint_state:
            raise ValueError(
                "Peak loads are kept only in a scene that was built with `gradient_smoothing`, or with a joint whose "
                "`break_force`, `break_torque` or `break_impulse` is finite."
            )
        return self._of_solver("peak")

    def _of_solver(self, name: str) -> Array:
        return self._worlds._data.joint_state[name]

    def _by_joint(self, by_solver_joint: Array) -> Array:
        return jnp.take(
            by_solver_joint, np.array(self._worlds._topology.solver_joint, int), len(batch_of(self._worlds))
        )

    def _of_joint(self, by_solver_joint: Array) -> Array:
        return self._read(self._by_joint(by_solver_joint))

    def _measured(self, name: str) -> Array:
        """Six numbers for each joint, which are zero if it has no A."""
        has_body = self._of_solver("body_a") < self._worlds._topology.layout.bodies
        return self._by_joint(jnp.where(has_body[..., None], _measure_joints(self._worlds)[name], 0))

    def _along_axis(self, name: str) -> Array:
        topology, kind = self._worlds._topology, self._stored("type")
        values, shared = self._measured(name), np.array(topology.joint_axis, int)
        axis = jnp.where(shared >= 0, shared, jnp.where(kind == HINGE, 3, 0))
        value = jnp.take_along_axis(values, axis[..., None], -1)[..., 0] * np.array(topology.joint_sign, values.dtype)
        return jnp.where((kind == HINGE) | (kind == SLIDER), value, 0)

    def _body(self, end: str) -> Array:
        numbers = self._of_solver(end)
        return self._of_joint(jnp.where(numbers < self._worlds._topology.layout.bodies, numbers, NO_BODY))

    def _frame_axis(self, after: int) -> Array:
        rows = (np.maximum(self._worlds._topology.joint_axis, 0).astype(int) + after) % 3
        axes = axes_of(self._by_joint(wiring.frames(self._worlds).rotation))
        return self._read(axes[..., np.arange(len(rows)), rows, :])


def free_axes(worlds: Batch) -> Array:
    """Which of its six axes each joint's type leaves free."""
    joints, axis = worlds._data.joints, np.arange(6)
    kind, unlocked = joints.type[..., None], joined(joints.linear_motion, joints.angular_motion) != LOCKED
    single = ((kind == SLIDER) & (axis == 0)) | ((kind == HINGE) & (axis == 3))
    return single | ((kind == BALL) & (axis >= 3)) | ((kind == SIX_DOF) & unlocked)


def joint_rates(worlds: Batch) -> Array:
    """Each ball's or 6dof joint's six velocities. One that turns freely about all axes has A's spin relative to B."""
    joints, spins = JointReadings(worlds), worlds._data.bodies.angular_velocity
    rates, on_a, on_b = (
        joints._measured("velocity"),
        *(
            jnp.take_along_axis(spins, end[..., None], -2) * (end != NO_BODY)[..., None]
            for end in (joints.body_a, joints.body_b)
        ),
    )
    is_loose = (joints.type == BALL) | ((joints.angular_motion == FREE) & (joints.angular_stiffness == 0)).all(-1)
    return joined(rates[..., :3], jnp.where(is_loose[..., None], on_a - on_b, rates[..., 3:]))
