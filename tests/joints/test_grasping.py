import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigs import G, length, quaternion, rotation_of, run, same, watch, world
from scipy.spatial.transform import Rotation

import jointwise as jw
from jointwise.testing import energy


def relative_pose(poses):
    """The second body's position and rotation in the first's axes."""
    (hand, cube), turns = np.moveaxis(poses[0], -2, 0), [rotation_of(poses[1][..., i, :]) for i in (0, 1)]
    return turns[0].inv().apply(cube - hand), turns[0].inv() * turns[1]


def test_a_grasp_makes_no_jump():
    """Case 22a."""
    scene = jw.Scene(dt=0.002)
    scene.add_body("hand", type="kinematic", position=(0, 0, 0.1))
    scene.add_body("cube", jw.Box((0.05, 0.05, 0.05)), mass=0.2, position=(0, 0, 0.05))
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_joint("grasp")
    worlds = scene.build().bodies[:2].set(position=[(1, 0, 0.1), (1, 0, 0.05)])
    resting = run(worlds.bodies["hand"].set(rotation=quaternion(Rotation.from_euler("z", 30, degrees=True))), 0.2)
    held = jw.step(resting.joints["grasp"].attach("cube", "hand"))
    assert length(held.bodies.position - resting.bodies.position).max() < 1e-5
    assert length(held.bodies.linear_velocity).max() < 1e-3

    def lift(worlds, step):
        before, after = (0.25 * (1 - jnp.cos(np.pi * jnp.minimum(n * 0.002, 1))) for n in (step, step + 1))
        return worlds.bodies["hand"].set(linear_velocity=jnp.array([0, 0, (after - before) / 0.002]))

    end, poses = watch(held, 1.5, lambda w: (w.bodies[:2].position, w.bodies[:2].rotation), control=lift)
    offset, turn = relative_pose(poses)
    assert length(offset - offset[0]).max() < 1e-4
    assert np.degrees((turn * turn[0].inv()).magnitude()).max() < 0.01
    assert float(end.bodies["cube"].position[2]) == pytest.approx(0.55, abs=1e-4)
    np.testing.assert_allclose(end.joints["grasp"].force, (0, 0, 1.962), atol=0.005 * 1.962)
    dropped = run(end.joints["grasp"].detach(), 0.2)
    np.testing.assert_allclose(dropped.bodies["cube"].linear_velocity, (0, 0, -0.2 * G), atol=1e-4)


def test_a_grasp_in_flight_is_an_inelastic_collision():
    """Case 22b."""
    scene = jw.Scene(dt=0.002, gravity=(0, 0, 0))
    scene.add_body("a", mass=1, linear_velocity=(2, 0, 0))
    scene.add_body("b", mass=3, position=(1, 0, 0))
    scene.add_joint("grasp")
    end = run(run(scene.build(), 0.1).joints["grasp"].attach("a", "b"), 0.1)
    np.testing.assert_allclose(end.bodies.linear_velocity, [[0.5, 0, 0]] * 2, atol=1e-4)
    assert float(energy(end)) == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("dt", [0.002, 1 / 60])
@pytest.mark.parametrize("grasp", ["fixed", "ball"])
def test_a_grasp_holds_a_hundred_times_the_grippers_mass(dt, grasp):
    """The gripper's own joint is in turn a weld, a ball, a brake, a stop of either kind, and a servo."""
    scene = jw.Scene(dt=dt)
    scene.add_body("gripper", jw.Box((0.05, 0.05, 0.05)), mass=1, position=(0, 0, 1))
    scene.add_body("load", jw.Box((0.2, 0.2, 0.2)), mass=100, position=(0, 0, 0.7), gravity_scale=0)
    scene.add_joint("lift", "slider", "gripper", anchor=(0, 0, 1.5), axis=(0, 0, 1), limits=(0, 1))
    scene.add_actuator("servo", "lift", "position")
    scene.add_joint("grasp", grasp)
    worlds = (
        scene.build(6)
        .joints["lift"]
        .set(
            type=["fixed", "ball", "slider", "slider", "6dof", "slider"],
            max_motor_force=[0, 0, 2000, 0, 0, 0],
            enable_limits=[0, 0, 0, 1, 0, 0],
            linear_motion="limited",
            linear_limits=[[0, 1], [-1, 1], [-1, 1]],
        )
    )
    start = run(worlds.actuators["servo"].set(kp=1e7, kd=1e4, where=np.arange(6) == 5), 0.2)
    held = start.joints["grasp"].attach("load", "gripper", (0, 0, 0.92)).bodies["load"].set(gravity_scale=1)
    end, positions = watch(held, 3, lambda w: w.bodies.position)
    assert length(positions - np.asarray(start.bodies.position)).max() < 2e-4
    np.testing.assert_allclose(end.joints.force[..., 2], [[101 * G, 100 * G]] * 6, rtol=1e-3)


def table_scene():
    scene = jw.Scene(dt=0.004)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("hand", jw.Sphere(0.05), position=(0, 0, 0.3), mass=1)
    for i in range(3):
        scene.add_body(f"ball{i}", jw.Sphere(0.1), position=(i, 0, 0.1), mass=0.5)
    scene.add_joint("lift", "slider", "hand", axis=(0, 0, 1), motor_speed=-0.5, max_motor_force=30)
    scene.add_joint("grasp")
    return scene


def over_each_ball(scene):
    """In the last world the hand comes down on the ground."""
    places = np.array([[x, 0, 0.3] for x in (0, 1, 2, 3)])
    return run(scene.build(4).bodies["hand"].set(position=places).joints["lift"].refresh_frames(), 0.6)


def grasp_and_lift(worlds):
    ball = worlds.bodies["hand"].touching(["ball0", "ball1", "ball2"])
    return worlds.joints["grasp"].attach(ball, "hand").joints["lift"].set(motor_speed=0.5)


def test_each_world_grasps_what_it_touches():
    worlds = over_each_ball(table_scene())
    assert worlds.bodies["hand"].touching().tolist() == [2, 3, 4, 0]
    assert worlds.bodies["hand"].touching("ball1").tolist() == [-1, 3, -1, -1]
    assert worlds.bodies.touching()[0].tolist() == [2, 2, 0, 0, 0]
    assert worlds.bodies[np.array([2, 2, -1, 1])].touching(np.array([1, 1, 1, 0])).tolist() == [1, -1, -1, 0]
    assert worlds.bodies["ball0"].set(enabled=False).bodies["hand"].touching()[0] == jw.NO_BODY
    end = run(jax.jit(grasp_and_lift)(worlds), 1)
    assert end.joints["grasp"].body_a.tolist() == [2, 3, 4, jw.NO_BODY]
    np.testing.assert_allclose(end.bodies[2:].position[..., 2], 0.1 + 0.5 * np.eye(4, 3), atol=0.02)
    assert same(grasp_and_lift(end), end)  # A held body no longer touches the hand, and `NO_BODY` does nothing.
    assert same(end.joints["grasp"].attach("hand", np.full(4, jw.NO_BODY)), end)
    assert same(end.reset(worlds), worlds)
    assert same(jax.vmap(grasp_and_lift)(worlds).joints.body_a, end.joints.body_a)


@pytest.mark.slow
def test_the_backends_agree_on_grasping_and_breaking():
    scene = table_scene()
    worlds = grasp_and_lift(over_each_ball(scene)).joints["grasp"].set(break_force=[np.inf, 3, np.inf, np.inf])
    worlds = worlds.bodies["ball2"].set(enabled=False).bodies["ball2"].set(enabled=True)
    fused, plain = jw.step(worlds, 20), jw.step(worlds.with_backend("xla"), 20)
    assert plain.joints["grasp"].is_attached.tolist() == [True, False, True, False]
    assert plain.joints["grasp"].just_broke.tolist() == [False, True, False, False]
    np.testing.assert_allclose(plain.bodies.position, fused.bodies.position, atol=1e-5)
    np.testing.assert_allclose(plain.joints.force, fused.joints.force, atol=1e-2)


def test_several_joints_attach_at_once():
    scene = table_scene()
    scene.add_joint("second")
    worlds = scene.build(2).joints[["grasp", "second"]].attach(["ball0", "ball1"], ["hand", None], where=[True, False])
    assert (worlds.joints.body_a.tolist(), worlds.joints.body_b.tolist()) == (
        [[1, 2, 3], [1, -1, -1]],
        [[-1, 1, -1], [-1] * 3],
    )
    assert world(worlds.joints[np.array([2, 1])].detach(), 0).joints.is_attached.tolist() == [True, True, False]
    flagged = jax.jit(lambda w, joint: w.joints[joint].detach())(worlds, np.array([1, 0]))
    assert flagged.errors.tolist() == [0, jw.Error.BAD_VALUE]
