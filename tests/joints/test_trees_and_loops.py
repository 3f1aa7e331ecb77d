import jax
import numpy as np
import pytest
from rigs import PLACEMENTS, G, chain, length, quaternion, run, watch
from scipy.spatial.transform import Rotation

import jointwise as jw
from jointwise.testing import angular_momentum, energy, momentum

placements = pytest.mark.parametrize("place", PLACEMENTS, ids=["upright", "awkward"])


def random_tree(seed, flipped=False, gravity=0):
    """Six bodies on joints of every type."""
    random, scene = np.random.default_rng(seed), jw.Scene(dt=0.001, gravity=(0, 0, -gravity))
    for i in range(6):
        pose = {"position": random.normal(size=3) * 0.4, "rotation": quaternion(Rotation.random(rng=random))}
        scene.add_body(
            f"b{i}",
            mass=random.uniform(0.5, 3),
            inertia=random.uniform(0.03, 0.06, 3),
            center_of_mass=random.normal(size=3) * 0.1,
            **pose,
        )
    for i, (kind, parent) in enumerate(zip(random.permutation(jw.JOINT_TYPES), (0, 0, 1, 2, 2), strict=True), 1):
        ends = (f"b{parent}", f"b{i}") if flipped else (f"b{i}", f"b{parent}")
        joint = scene.add_joint(f"j{i}", kind, *ends, random.normal(size=3) * 0.4, random.normal(size=3))
        joint.set(linear_motion=("locked", "locked", "free"), angular_motion=("locked", "locked", "free"))
    return scene


def kicked(worlds, seed):
    random = np.random.default_rng(seed)
    return jw.step(
        worlds.bodies.apply_impulse(random.normal(size=(6, 3))).bodies.apply_angular_impulse(
            random.normal(size=(6, 3)) * 0.1
        )
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_free_tree_keeps_momentum_and_energy_whichever_body_is_a(seed):
    starts = [kicked(random_tree(seed, flipped).build(), seed) for flipped in (False, True)]
    ends = [run(start, 1) for start in starts]
    for start, end in zip(starts, ends, strict=True):
        np.testing.assert_allclose(momentum(end), momentum(start), atol=1e-4)
        assert length(angular_momentum(end) - angular_momentum(start)) < 2e-3 * (1 + length(angular_momentum(start)))
        assert float(energy(end) / energy(start)) == pytest.approx(1, abs=3e-3)
        assert end.joints.gap.max() < 16 * np.spacing(np.abs(end.bodies.position).max())  # It is all rounding.
    np.testing.assert_allclose(ends[0].bodies.position, ends[1].bodies.position, atol=1e-3)


@pytest.mark.parametrize("held", range(6))
def test_a_body_made_static_inside_a_tree_holds_it_as_a_static_root_would(held):
    """At run time the body is below its parent, so the loop solve holds the parent. At build time it is the root."""
    scene = random_tree(3, gravity=G)
    for joint in scene.joints:
        joint.set(damping=0.3, armature=0.05, stiffness=2, friction_loss=0.1, enable_limits=True, limits=(-0.2, 0.2))
    switched = run(scene.build().bodies[f"b{held}"].set_body_type("static"), 0.3)
    scene.bodies[f"b{held}"].set(type="static")
    built = run(scene.build(), 0.3)
    np.testing.assert_array_equal(switched.bodies[f"b{held}"].position, np.float32(scene.bodies[f"b{held}"].position))
    np.testing.assert_allclose(switched.bodies.position, built.bodies.position, atol=1e-3)
    assert switched.joints.gap.max() < 1e-5


@placements
@pytest.mark.parametrize("dt", [0.001, 0.008])
@pytest.mark.parametrize("flipped", [False, True])
def test_each_type_reports_its_load(place, dt, flipped):
    scene, sign = place.scene(dt), -1 if flipped else 1
    scene.add_body("load", mass=10, inertia=(0.1, 0.1, 0.1), **place.body(0.5, 0, 0))
    scene.add_joint("joint", "fixed", *("load", "base")[::sign], place.origin, place.vector(1, 0, 0))
    worlds = scene.build(4).joints["joint"].set(type=["fixed", "hinge", "slider", "6dof"])
    _, (force, torque) = watch(worlds, 0.5, lambda w: (w.joints.force[:, 0], w.joints.torque[:, 0]))
    assert length(force - sign * place.vector(0, 0, 98.1)).max() < 0.0981
    assert length(torque - sign * place.vector(0, -49.05, 0)).max() < 0.04905


def test_a_loop_carries_a_hundred_times_its_holders_mass():
    scene = jw.Scene(dt=0.002)
    scene.add_body("load", mass=100, inertia=(1, 1, 1), position=(0, 0, -0.2))
    for name, x in (("left", -0.1), ("right", 0.1)):
        scene.add_body(name, mass=0.5, position=(x, 0, 0))
        scene.add_joint(f"{name} lift", "slider", name, axis=(0, 0, 1), max_motor_force=600)
    scene.add_joint("left grip", "ball", "load", "left", (-0.1, 0, -0.1))
    scene.add_joint("right grip", "ball", "load", "right", (0.1, 0, -0.1))
    end = run(scene.build(2).joints[["left lift", "right lift"]].set(max_motor_force=400, where=[False, True]), 1)
    assert length(end.bodies["load"].position[0] - np.array([0, 0, -0.2])) < 1e-4
    np.testing.assert_allclose(end.joints[["left grip", "right grip"]].force[0, :, 2], 50 * G, rtol=1e-3)
    assert float(end.bodies["load"].linear_velocity[1, 2]) == pytest.approx(800 / 101 - G, rel=1e-3)


@placements
def test_a_door_on_two_hinges_swings_freely(place):
    scene = place.scene(0.002)
    scene.add_body("door", jw.Box((0.5, 0.02, 1)), mass=20, **place.body(0.5, 0, 0))
    for name, z in (("top", 0.8), ("bottom", -0.8)):
        scene.add_joint(name, "hinge", "door", "base", place.point(0, 0, z), place.vector(0, 0, 1))
    end = run(scene.build().bodies["door"].set(torque=place.vector(0, 0, 2)), 2)
    np.testing.assert_allclose(end.joints.velocity, 4 / (20 / 3 + 20 * 0.02**2 / 3), rtol=2e-3)
    assert float(end.joints.force.sum(0) @ place.vector(0, 0, 1)) == pytest.approx(20 * G, rel=1e-3)


def test_too_many_pinned_links_are_flagged():
    worlds = chain(24, 0.002, (1, 0, 0)).build(2)
    worlds = worlds.joints.set(type="fixed")
    pins = np.stack([np.arange(24) % 8 == 7, np.arange(24) % 2 == 1])
    end = jw.step(worlds.bodies.set_body_type("static", where=pins), 10)
    np.testing.assert_array_equal(end.errors, [0, jw.Error.JOINT_OVERFLOW])
    np.testing.assert_allclose(end.bodies.position[0], worlds.bodies.position[0], atol=1e-5)


def test_a_joint_breaks_above_its_threshold_and_lets_go():
    worlds = (
        chain(2, 0.002, (0, 0, -1))
        .build(4)
        .joints["joint1"]
        .set(break_force=[9.9, 9.7, np.inf, np.inf], break_impulse=[np.inf, np.inf, 0.02, 0.019])
    )
    first = jw.step(worlds)
    np.testing.assert_array_equal(first.joints["joint1"].just_broke, [False, True, False, True])
    end = run(first, 1)
    assert not end.joints.just_broke.any()
    np.testing.assert_array_equal(end.joints["joint1"].is_attached, [True, False, True, False])
    np.testing.assert_allclose(end.bodies["link1"].linear_velocity[:, 2], [0, -G, 0, -G], atol=1e-3)
    np.testing.assert_allclose(end.joints.force[1, :, 2], [G, 0], atol=1e-3)
    assert jw.rollout(worlds, 10, record=lambda w: w.time)[0].joints["joint1"].just_broke[1]
    mended = run(
        end.joints["joint1"].set(break_force=np.inf, break_impulse=np.inf).joints["joint1"].refresh_frames(), 0.1
    )
    assert mended.joints.is_attached.all()
    np.testing.assert_allclose(mended.bodies["link1"].position, end.bodies["link1"].position, atol=1e-3)


def test_a_broken_trees_far_half_moves_as_it_would_alone():
    def thrown(scene):
        return (
            scene.build()
            .bodies[["link2", "link3"]]
            .set(linear_velocity=(50, 3, 0), angular_velocity=[[0, 1, 2], [1, 0, -2]])
        )

    whole, half = chain(4, 0.002, (1, 0, 0)), jw.Scene(dt=0.002)
    for name in ("link2", "link3"):
        half.add_body(name, position=whole.bodies[name].position, mass=1, inertia=(0.1, 0.1, 0.1))
    half.add_joint("joint3", "ball", "link3", "link2", anchor=(3, 0, 0))
    parted = run(thrown(whole).joints["joint2"].set(enabled=False), 2)
    np.testing.assert_allclose(
        parted.bodies[["link2", "link3"]].position, run(thrown(half), 2).bodies.position, atol=1e-3
    )


@pytest.mark.parametrize("distance", [0.01, 5.0])
def test_a_placed_body_is_pulled_back_without_a_load_or_a_speed(distance):
    worlds = run(chain(2, 0.002, (0, 0, -1)).build(), 0.1).bodies["link1"].set(position=(0, 0, -1.5 - distance))
    end, load = watch(worlds, 0.1, lambda w: w.joints["joint1"].force[2])
    np.testing.assert_allclose(load, G, rtol=0.01)
    assert end.joints.gap.max() < 1e-5
    assert length(end.bodies.linear_velocity).max() < 1e-4


def test_signs_and_whole_turns():
    scene = jw.Scene(gravity=(0, 0, 0))
    scene.add_body("a", jw.Sphere(0.1))
    scene.add_joint("joint", "hinge", "a", axis=(0, 1, 0), motor_speed=5, max_motor_force=1e5)
    end = run(scene.build(2).joints["joint"].set(type=["hinge", "slider"]), 4)
    np.testing.assert_allclose(end.joints["joint"].position, 20, rtol=1e-4)
    np.testing.assert_allclose(
        [end.bodies["a"].angular_velocity[0], end.bodies["a"].linear_velocity[1]], [[0, 5, 0]] * 2, atol=1e-4
    )


def test_an_elliptical_cone_bounds_each_direction():
    scene = jw.Scene(dt=0.002, gravity=(0, 0, 0))
    scene.add_body("arm", mass=1, inertia=(0.1, 0.1, 0.1), position=(1, 0, 0), linear_damping=5)
    scene.add_joint("ball", "ball", "arm", anchor=(0, 0, 0), enable_limits=True, swing_limit_y=1.0, swing_limit_z=0.1)
    worlds = scene.build(4).bodies["arm"].set(force=[[0, 20, 0], [0, 0, -20], [0, 10, 20], [0, 20, 20]])
    _, about_y, about_z = np.asarray(
        run(worlds.joints["ball"].set(swing_limit_z=0, where=np.arange(4) == 3), 4).joints["ball"].angular_offset
    ).T
    np.testing.assert_allclose([about_z[0], about_y[1], about_y[3], about_z[3]], [1, 0.1, 0, 1], atol=1e-3)
    assert np.hypot(about_y[2] / 0.1, about_z[2]) == pytest.approx(1, abs=5e-3)


def test_servos_are_stable_at_any_gain_and_keep_to_their_force_range():
    scene = jw.Scene(dt=0.01)
    scene.add_body("load", mass=2)
    scene.add_actuator(
        "servo", scene.add_joint("lift", "slider", "load", axis=(0, 0, 1)), "position", control_range=(-1, 0.5)
    )
    settings = {
        "kp": [200, 1e9, 1e9, 0],
        "kd": [40, 0, 1e3, 1e6],
        "kind": ["position"] * 3 + ["velocity"],
        "control": 3,
    }
    worlds = (
        scene.build(4)
        .actuators["servo"]
        .set(**settings)
        .actuators["servo"]
        .set(force_range=(-10, 10), where=np.arange(4) == 2)
    )
    end = run(worlds, 2)
    np.testing.assert_allclose(end.joints["lift"].position[:2], [0.5 - 2 * G / 200, 0.5], atol=1e-4)
    np.testing.assert_allclose(end.joints["lift"].velocity[2:], [2 * (5 - G), 0.5], rtol=0.02)
    np.testing.assert_allclose(end.actuators["servo"].force[::2], [2 * G, 10], rtol=1e-3)


def test_float64_closes_joints_to_its_own_rounding():
    with jax.enable_x64():
        end = run(kicked(random_tree(0).build(), 0), 0.2)
        assert end.bodies.position.dtype == np.float64
        assert end.joints.gap.max() < 1e-10
