import jax
import numpy as np
import pytest
from rigs import G, length, run, watch

import jointwise as jw
from jointwise._demos import ragdolls

UP = np.array([0, 0, 1], np.float32)


@pytest.fixture(scope="module")
def fallen():
    return run(ragdolls.spin(ragdolls.ragdolls().build(32)), 5)


def test_the_template_is_as_described():
    template = ragdolls.template()
    assert (len(template.bodies), len(template.joints), sum(body.mass for body in template.bodies)) == (11, 10, 39)


def test_three_ragdolls_land_whole(fallen):
    joints, names = fallen.joints[:30], fallen.bodies.names
    for joint in joints:
        assert {names[int(end[0])].split("/")[0] for end in (joint.body_a, joint.body_b)} == {
            joint.names[0].split("/")[0]
        }
    assert joints.is_attached.all()
    assert joints.gap.max() < 2e-3
    hinge, offsets = np.asarray(joints.type) == jw.JOINT_TYPES.index("hinge"), np.asarray(joints.angular_offset)
    size = np.hypot(offsets[..., 2] / joints.swing_limit_y, offsets[..., 1] / joints.swing_limit_z)
    beyond = [
        length(offsets[..., 1:]) * (1 - 1 / np.maximum(size, 1)) * ~hinge,
        (np.abs(offsets[..., 0]) - joints.twist_limit) * ~hinge,
        np.maximum(joints.limits[..., 0] - joints.position, joints.position - joints.limits[..., 1]) * hinge,
    ]
    assert np.degrees(np.max(beyond)) < 5
    heights = fallen.bodies[2:35].position[..., 2]
    assert 0.04 < heights.min() < heights.max() < 1.8


@pytest.mark.parametrize("by_velocity", [True, False])
def test_a_grabbed_ragdoll_hangs_from_the_pointer_and_falls_on_release(fallen, by_velocity):
    forearm = fallen.bodies["left/left_forearm"].position
    grabbed, distance = jax.jit(ragdolls.press)(fallen, forearm + 3 * UP, -UP)
    start, held = grabbed.bodies["mouse pointer"].position, np.asarray(grabbed.joints["mouse grab"].body_a)
    np.testing.assert_allclose(start, forearm + (3 - distance[:, None]) * UP, atol=1e-5)
    assert (held == fallen.bodies.index("left/left_forearm")).mean() > 0.5  # Or whatever lies on top of it.

    def lift(worlds, step):
        target = start + UP * (step + 1) / 120
        return ragdolls.drag(worlds, target) if by_velocity else worlds.bodies["mouse pointer"].set(position=target)

    lifted, slip = watch(
        grabbed, 2, lambda w: w.joints["mouse grab"].anchor - w.bodies["mouse pointer"].position, control=lift
    )
    assert length(slip).max() < 5e-3
    assert lifted.bodies["left/pelvis"].position[:, 2].min() > 0.8
    others = [name for name in fallen.bodies.names if name.startswith("right/")]
    assert np.median(length(lifted.bodies[others].position - run(fallen, 2).bodies[others].position).max(1)) < 1e-3

    def center_velocity(worlds):
        parts = worlds.bodies[2:13]
        return (parts.mass * parts.linear_velocity[..., 2]).sum(-1) / 39

    released = ragdolls.release(lifted)
    assert float(np.median(center_velocity(run(released, 0.1)) - center_velocity(lifted))) == pytest.approx(
        -0.1 * G, rel=0.02
    )
    assert run(released, 3).bodies["left/pelvis"].position[:, 2].max() < 1


def test_a_press_that_misses_fires_a_ball(fallen):
    fired = jax.jit(ragdolls.press)(fallen, np.float32([8, 0, 2]), -2 * UP, np.arange(32) == 1)[0]
    assert np.flatnonzero(fired.bodies["projectile0"].enabled).tolist() == [1]
    np.testing.assert_allclose(fired.bodies["projectile0"].linear_velocity[1], (0, 0, -30))
    assert not fired.joints["mouse grab"].is_attached.any()
