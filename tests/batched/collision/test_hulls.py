import itertools

import jax
import mujoco
import numpy as np
import pytest
from rigs import G, length, quaternion, run, watch
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import jointwise as jw

CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
ROCK = np.random.default_rng(0).normal(size=(40, 3)) * (0.12, 0.08, 0.05)
TURNS = np.arange(24) * np.pi / 12
DRUM = np.array([(0.1 * np.cos(angle), 0.1 * np.sin(angle), z) for angle in TURNS for z in (-0.06, 0.06)])
OTHERS = {
    "sphere": (jw.Sphere(0.1), 'type="sphere" size="0.1"'),
    "capsule": (jw.Capsule(0.05, 0.2), 'type="capsule" size="0.05 0.2"'),
    "cylinder": (jw.Cylinder(0.1, 0.15), 'type="cylinder" size="0.1 0.15"'),
    "box": (jw.Box((0.2, 0.1, 0.05)), 'type="box" size="0.2 0.1 0.05"'),
    "hull": (jw.ConvexHull(DRUM), 'type="mesh" mesh="drum"'),
}


def deepest(worlds):
    """Each world's greatest depth, and its normal towards body 0."""
    contacts = jw.step(worlds).contacts
    place = np.arange(worlds.num_worlds), np.asarray(contacts.depth).argmax(1)
    sign = np.where(np.asarray(contacts.body_a)[place] == 0, 1, -1)[:, None]
    return np.asarray(contacts.depth)[place], np.asarray(contacts.normal)[place] * sign


def reach_of(other, normals):
    if other == "hull":
        return (normals @ DRUM.T).max(1)
    size, across = OTHERS[other][0].size, length(normals[:, :2]) if other == "cylinder" else 1
    return np.abs(normals) @ size if other == "box" else size[0] * across + size[1] * np.abs(normals[:, 2])


def one_of_each():
    scene = jw.Scene(dt=0.002)
    scene.add_body("rock", jw.ConvexHull(ROCK), mass=1)
    for name, (shape, _) in OTHERS.items():
        scene.add_body(name, shape, type="static", enabled=False)
    return scene


@pytest.mark.parametrize("other", OTHERS)
def test_shallow_overlaps_have_mujocos_depth_and_normal(other):
    """MuJoCo gives the distance of shapes that are apart; moving them along it makes a known overlap."""
    count, random = 256, np.random.default_rng(0)
    meshes = (
        f'<mesh name="{name}" vertex="{" ".join(map(str, v.ravel()))}"/>'
        for name, v in (("rock", ROCK), ("drum", DRUM))
    )
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><option ccd_tolerance="1e-10" ccd_iterations="200"/><asset>{"".join(meshes)}</asset><worldbody>'
        f'<geom {OTHERS[other][1]}/><body><freejoint/><geom type="mesh" mesh="rock"/></body></worldbody></mujoco>'
    )
    data, turns, witness = mujoco.MjData(model), Rotation.random(count, rng=1), np.zeros(6)
    depths, positions, normals = random.uniform(0.0005, 0.002, count), np.zeros((count, 3)), np.zeros((count, 3))
    for i, away in enumerate(Rotation.random(count, rng=2).apply([0, 0, 0.6])):
        for _ in range(2):
            data.qpos = *away, *quaternion(turns[i])
            mujoco.mj_kinematics(model, data)
            distance = mujoco.mj_geomDistance(model, data, 0, 1, 2, witness)
            normals[i] = (witness[3:] - witness[:3]) / distance
            positions[i] = away - normals[i] * (distance + depths[i])
            away = away - normals[i] * (distance - 0.01)
    worlds = one_of_each().build(count).bodies[other].set(enabled=True)
    depth, normal = deepest(worlds.bodies["rock"].set(position=positions, rotation=quaternion(turns)))
    assert (depth > 0).mean() > 0.97  # A corner may slide past a corner.
    assert (depth < depths + 3e-5).all()
    assert ((normal * normals).sum(1) > 0.999).mean() > 0.25
    # Another direction may overlap less, and then the depth is the overlap along that.
    overlap = reach_of(other, normal) + (turns.inv().apply(-normal) @ ROCK.T).max(1) - (positions * normal).sum(1)
    np.testing.assert_allclose(depth[depth > 0], overlap[depth > 0], atol=1e-4)


def test_the_depth_of_two_hulls_is_that_of_their_minkowski_difference():
    count, random = 200, np.random.default_rng(3)
    turns, positions, depths = Rotation.random(count, rng=4), np.zeros((count, 3)), np.zeros(count)
    for i, heading in enumerate(Rotation.random(count, rng=5).apply([0, 0, 1])):
        planes = ConvexHull((DRUM[:, None] - turns[i].apply(ROCK)).reshape(-1, 3)).equations
        slants = planes[:, :3] @ heading
        positions[i] = heading * ((-planes[slants > 0, 3] / slants[slants > 0]).min() - random.uniform(0.001, 0.01))
        depths[i] = -(planes[:, :3] @ positions[i] + planes[:, 3]).max()
    worlds = one_of_each().build(count).bodies["hull"].set(enabled=True)
    depth = deepest(worlds.bodies["rock"].set(position=positions, rotation=quaternion(turns)))[0]
    assert (np.abs(depth - depths) < 5e-5).mean() > 0.9
    np.testing.assert_allclose(depth, depths, atol=2e-3)


def test_a_hull_has_the_mass_of_the_solid():
    scene, turn = jw.Scene(), Rotation.from_rotvec([0.3, -0.5, 0.2])
    hull = scene.add_body("hull", jw.ConvexHull(turn.apply(CUBE * (0.1, 0.2, 0.3)) + 1))
    box = scene.add_body("box", jw.Box((0.1, 0.2, 0.3), position=(1, 1, 1), rotation=quaternion(turn)))
    for name in ("mass", "center_of_mass", "inertia"):
        np.testing.assert_allclose(getattr(hull, name), getattr(box, name), atol=1e-12)
    assert len(jw.ConvexHull(np.vstack([CUBE, CUBE / 2])).vertices) == 8


def pile(ground):
    scene = jw.Scene(dt=1 / 240)
    scene.add_body("ground", ground, type="static", position=(0, 0, -0.5 * isinstance(ground, jw.Box)))
    scene.add_body("block", jw.ConvexHull(CUBE * 0.15), position=(0, 0, 0.15))
    scene.add_body("drum", jw.ConvexHull(DRUM), position=(0.02, 0, 0.36))
    scene.add_body("box", jw.Box((0.08, 0.08, 0.05)), position=(0.02, 0, 0.47))
    scene.add_body("rock", jw.ConvexHull(ROCK), position=(1, 0, 0.4))
    return scene


@pytest.mark.parametrize("ground", [jw.Plane(), jw.Box((12, 12, 0.5))], ids=["plane", "box"])
def test_a_stack_stands_and_a_rock_comes_to_rest_on_a_face(ground):
    turns, spins = Rotation.random(16, rng=0), Rotation.from_rotvec(np.outer(np.arange(16) * 0.1, (0, 0, 1)))
    worlds = pile(ground).build(16).bodies["rock"].set(rotation=quaternion(turns))
    worlds = worlds.bodies["drum"].set(rotation=quaternion(spins))
    end = run(worlds, 4)
    np.testing.assert_allclose(end.bodies.position[:, :4], worlds.bodies.position[:, :4], atol=1e-3)
    assert length(end.bodies.linear_velocity).max() < 2e-3
    np.testing.assert_allclose(end.bodies["ground"].contact_force[:, 2], -G * end.bodies.mass[:, 1:].sum(1), rtol=0.01)
    rock = end.bodies["rock"]
    for position, rotation in zip(rock.position, rock.rotation, strict=True):
        heights = np.sort(Rotation.from_quat(rotation, scalar_first=True).apply(ROCK)[:, 2] + position[2])
        np.testing.assert_allclose(heights[:3], 0, atol=1e-3)


def test_size_scales_a_hull_in_each_world():
    worlds = pile(jw.Plane()).build(2).bodies[["drum", "box"]].set(enabled=False)
    end = run(worlds.shapes["block"].set(size=[(0.15, 0.15, 0.15), (0.3, 0.1, 0.05)]), 1)
    np.testing.assert_allclose(end.bodies["block"].position[:, 2], (0.15, 0.05), atol=1e-3)


def test_a_hull_slides_to_a_stop_with_the_gradient_of_the_closed_form():
    scene = jw.Scene(dt=0.002)
    scene.add_body("slab", jw.ConvexHull(CUBE * (2, 2, 0.1)), type="static", position=(0, 0, -0.1))
    scene.add_body("block", jw.ConvexHull(CUBE * (0.1, 0.1, 0.03)), position=(0, 0, 0.03))
    worlds = scene.build(1)

    def distance(speed):
        return jw.step(worlds.bodies["block"].set(linear_velocity=speed * np.eye(3)[0]), 150).bodies.position[0, 1, 0]

    np.testing.assert_allclose(jax.value_and_grad(distance)(1.0), (1 / G, 2 / G), rtol=0.02)


@pytest.mark.slow
def test_the_backends_agree():
    scene = pile(jw.Plane())
    scene.bodies["rock"].position = 1, 0, 0.15
    fused, plain = (watch(scene.build(1, b), 0.1, lambda w: w.bodies.position)[1] for b in ("fused", "xla"))
    np.testing.assert_allclose(plain, fused, atol=1e-4)


@pytest.mark.parametrize(
    ("vertices", "cause"),
    [
        (CUBE * (1, 1, 0), "lie in one plane"),
        (CUBE[:, :2], r"shape \(n, 3\)"),
        (CUBE * np.nan, "must be finite"),
        (np.broadcast_to(0.0, (10**9, 3)), "at most 3,000,000 rows"),
        (Rotation.random(30_000, rng=0).apply([0, 0, 1]), "over 20,000"),
    ],
)
def test_bad_vertices_are_refused(vertices, cause):
    with pytest.raises(ValueError, match=cause):
        jw.ConvexHull(vertices)


def test_a_fine_hull_stands_on_all_sides_of_its_base():
    angles = np.arange(120) * (2 * np.pi / 120)
    drum = [(0.1 * np.cos(angle), 0.1 * np.sin(angle), z) for z in (-0.1, 0.1) for angle in angles]
    scene, headings = jw.Scene(), angles[::5] + 0.01
    scene.add_body("ground", jw.Plane(friction=2), type="static")
    scene.add_body("drum", jw.ConvexHull(drum, friction=2), position=(0, 0, 0.1))
    gravity = np.stack([4 * np.cos(headings), 4 * np.sin(headings), np.full(len(headings), -9)], 1)
    end = jw.step(scene.build(len(headings)).set(gravity=gravity), 240)
    np.testing.assert_allclose(end.bodies["drum"].position, [(0, 0, 0.1)] * len(headings), atol=1e-3)
