import itertools

import mujoco
import numpy as np
import pytest
from rigs import G, length, quaternion, run, watch
from scipy.spatial.transform import Rotation

import jointwise as jw
from jointwise.testing import energy

SIZES = {"sphere": (0.2, 0, 0), "capsule": (0.1, 0.3, 0), "box": (0.3, 0.2, 0.15), "cylinder": (0.2, 0.25, 0)}
SOLIDS = {"sphere": jw.Sphere(0.2), "capsule": jw.Capsule(0.1, 0.3), "box": jw.Box(SIZES["box"])}
SOLIDS["cylinder"] = jw.Cylinder(0.2, 0.25)
PAIRINGS = [*itertools.combinations_with_replacement(SOLIDS, 2), *[(kind, "plane") for kind in SOLIDS]]
LYING = quaternion(Rotation.from_rotvec([0, np.pi / 2, 0]))


def two(first, second):
    scene = jw.Scene(dt=0.002)
    scene.add_body("a", SOLIDS[first], mass=1)
    scene.add_body("b", SOLIDS.get(second) or jw.Plane(), type="static")
    return scene


def support(kind, turn, directions):
    """How far the shape reaches along each direction."""
    local = np.abs(turn.inv().apply(directions))
    across = length(local[..., :2]) if kind == "cylinder" else 1
    return local @ SIZES[kind] if kind == "box" else SIZES[kind][0] * across + SIZES[kind][1] * local[..., 2]


@pytest.mark.parametrize(("first", "second"), PAIRINGS)
def test_shallow_overlaps_have_the_right_depth_and_normal(first, second):
    """MuJoCo gives the distance of shapes that are apart; moving them along it makes a known overlap."""
    count, random = 256, np.random.default_rng(0)
    geoms = [
        f'<geom type="{kind}" size="{" ".join(map(str, SIZES.get(kind, (1, 1, 1))))}"/>' for kind in (first, second)
    ]
    model = mujoco.MjModel.from_xml_string(
        f"<mujoco><worldbody>{geoms[1]}<body><freejoint/>{geoms[0]}</body></worldbody></mujoco>"
    )
    data, turns, depths = mujoco.MjData(model), Rotation.random(count, rng=1), random.uniform(0.001, 0.004, count)
    positions, normals, witness = np.zeros((count, 3)), np.zeros((count, 3)), np.zeros(6)
    for i in range(count):
        away = Rotation.random(rng=random).apply([0, 0, 0.9]) if second != "plane" else (0, 0, 0.9)
        data.qpos = *away, *quaternion(turns[i])
        mujoco.mj_kinematics(model, data)
        distance = mujoco.mj_geomDistance(model, data, 0, 1, 2, witness)
        normals[i] = (witness[3:] - witness[:3]) / distance
        positions[i] = away - normals[i] * (distance + depths[i])
    contacts = jw.step(
        two(first, second).build(count).bodies["a"].set(position=positions, rotation=quaternion(turns))
    ).contacts
    deepest = np.arange(count), np.asarray(contacts.depth).argmax(1)
    depth = np.asarray(contacts.depth)[deepest]
    normal = np.asarray(contacts.normal)[deepest] * np.where(np.asarray(contacts.body_a)[deepest] == 0, 1, -1)[:, None]
    assert (depth > 0).mean() > 0.99
    if {first, second} <= {"box", "cylinder"}:  # A corner that meets an edge overlaps less along some other direction.
        assert (depth < depths + 3e-4).all()
        reach = (
            support(first, turns, normal) + support(second, Rotation.identity(), normal) - (positions * normal).sum(1)
        )
        assert np.percentile(np.abs(depth - reach), 95) < 1e-4
    else:
        # A point within a thousandth of the radius of being the deepest stands in for it.
        np.testing.assert_allclose(depth, depths, atol=1e-4)
        assert np.percentile(length(normal - normals), 95) < 1e-3
        assert length(normal - normals).max() < np.sqrt(2 * 1e-3) * 1.1  # The turn that goes with that depth.


@pytest.mark.parametrize(
    ("first", "second", "height", "offset"),
    [
        ("capsule", "plane", 0.1, 0),
        ("capsule", "box", 0.25, 0.2),  # Overhanging.
        ("capsule", "capsule", 0.2, 0.1),  # Along a line.
        ("box", "box", 0.45, 0.1),
        ("box", "plane", 0.3, 0),
    ],
)
def test_a_lying_shape_rests_on_a_stable_manifold(first, second, height, offset):
    worlds = two(first, second).build(256).bodies["a"].set(position=(offset, 0, height), rotation=LYING)
    if second == "capsule":
        worlds = worlds.bodies["b"].set(rotation=LYING)
    end = run(worlds, 1)
    assert length(end.bodies["a"].position[0] - np.array([offset, 0, height])) < 1e-4
    np.testing.assert_allclose(end.bodies["a"].contact_force[0], (0, 0, G), atol=0.01)
    assert end.contacts.valid[0].sum() >= 2


def test_equal_boxes_rest_on_each_other_at_any_yaw():
    yaws = quaternion(Rotation.from_rotvec(np.outer(np.linspace(0, 1, 256) ** 3 * np.pi, [0, 0, 1])))
    start = two("box", "box").build(256).bodies["a"].set(position=(0, 0, 0.31), rotation=yaws)
    box = run(start, 2).bodies["a"]
    assert length(box.position - np.array([0, 0, 0.3])).max() < 5e-4
    assert length(box.angular_velocity).max() < 1e-3


def test_a_box_lies_across_two_capsules():
    scene = jw.Scene(dt=0.002)
    scene.add_body(
        "rails", *(jw.Capsule(0.05, 1, position=(0, y, 0), rotation=LYING) for y in (-0.1, 0.1)), type="static"
    )
    scene.add_body("box", SOLIDS["box"], position=(0.2, 0.02, 0.21))
    np.testing.assert_allclose(run(scene.build(), 2).bodies["box"].position, (0.2, 0.02, 0.2), atol=5e-4)


def test_a_fast_ball_does_not_pass_through_a_thin_wall():
    scene = jw.Scene(gravity=(0, 0, 0))
    scene.add_body("wall", jw.Box((0.005, 1, 1)), type="static")
    scene.add_body("ball", jw.Sphere(0.02), position=(-3, 0, 0), linear_velocity=(200, 0, 0))
    assert float(run(scene.build(), 0.1).bodies["ball"].position[0]) == pytest.approx(-0.025, abs=1e-3)


def test_a_heap_of_mixed_shapes_settles_without_gaining_energy():
    scene, random = jw.Scene(), np.random.default_rng(0)
    walls = [
        jw.Plane(position=-0.7 * np.array(n), rotation=quaternion(Rotation.align_vectors(n, [0, 0, 1])[0]))
        for n in ([1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0])
    ]
    scene.add_body("bin", jw.Plane(), *walls, type="static")
    for i, solid in enumerate([*SOLIDS.values()] * 4):
        scene.add_body(f"solid{i}", solid, angular_damping=1)
    positions = np.concatenate(
        [random.uniform(-0.25, 0.25, (16, 16, 2)), np.tile(0.5 + 0.8 * np.arange(16.0)[:, None], (16, 1, 1))], -1
    )
    start = (
        scene.build(16)
        .bodies[1:]
        .set(position=positions, rotation=quaternion(Rotation.random(256, rng=0)).reshape(16, 16, 4))
    )
    end, total = watch(start, 15, energy)
    assert (total < np.asarray(energy(start))).all()
    assert end.contacts.depth.max() < 1e-3
    assert np.median(length(end.bodies.linear_velocity).max(1)) < 1e-3
