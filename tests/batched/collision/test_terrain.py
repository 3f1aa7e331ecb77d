import itertools
import json

import jax
import mujoco
import numpy as np
import pytest
from rigs import G, length, quaternion, rotation_of, run, watch
from scipy.spatial.transform import Rotation

import jointwise as jw

CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
SOLIDS = {
    "sphere": jw.Sphere(0.1),
    "capsule": jw.Capsule(0.1, 0.15, rotation=(0.5**0.5, 0.5**0.5, 0, 0)),
    "cylinder": jw.Cylinder(0.1, 0.1, rotation=(0.5**0.5, 0.5**0.5, 0, 0)),
    "box": jw.Box((0.2, 0.15, 0.1)),
    "hull": jw.ConvexHull(CUBE * (0.15, 0.2, 0.1)),
}
SIDE, SIZE = 41, (4, 3)
Y, X = np.meshgrid(np.linspace(-3, 3, SIDE), np.linspace(-4, 4, SIDE), indexing="ij")
HILLS = 0.15 * np.sin(2 * X) * np.cos(3 * Y) + np.random.default_rng(0).uniform(0, 0.04, X.shape)
KINDS = ("heightfield", "mesh")


def ground(kind):
    """The mesh has the same triangles, in no order, wound either way, and each with vertices of its own."""
    if kind == "heightfield":
        return jw.Heightfield(HILLS, SIZE)
    first, random = np.arange(SIDE**2).reshape(SIDE, SIDE)[:-1, :-1].reshape(-1, 1), np.random.default_rng(1)
    faces = random.permuted((first + np.array([0, 1, SIDE + 1, 0, SIDE + 1, SIDE])).reshape(-1, 3), axis=1)
    vertices = np.stack([X, Y, HILLS], -1).reshape(-1, 3)[random.permutation(faces)].reshape(-1, 3)
    return jw.Mesh(vertices, np.arange(len(vertices)).reshape(-1, 3))


def one_in_each_world(kind, copies, flat=False):
    """World i has only solid i % 5. Returns the worlds, and each one's body."""
    scene = jw.Scene(dt=1 / 240)
    scene.add_body("ground", ground(kind), type="static")
    for name, shape in SOLIDS.items():
        scene.add_body(name, shape, mass=1, position=(-2.03, 0.04, 0.1), enabled=False)
    own = 1 + np.arange(len(SOLIDS) * copies) % len(SOLIDS)
    worlds = scene.build(len(own)).bodies[own].set(enabled=True)
    return worlds.shapes["ground"].set(size=(*SIZE, 0)) if flat else worlds, own


def in_mujoco(extra=""):
    low, span = HILLS.min(), np.ptp(HILLS)
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><asset><hfield name="h" nrow="{SIDE}" ncol="{SIDE}" size="4 3 {span} 1"/>{extra}</asset>'
        f'<worldbody><geom type="hfield" hfield="h" pos="0 0 {low}"/></worldbody></mujoco>'
    )
    model.hfield_data = (HILLS.ravel() - low) / span
    mujoco.mj_forward(model, data := mujoco.MjData(model))
    return model, data


@pytest.mark.parametrize("kind", KINDS)
def test_flat_ground_has_no_seams(kind):
    """Round things end up rolling at the closed form's speed, and flat ones slide its distance."""
    worlds, own = one_in_each_world(kind, 1, flat=True)
    worlds = worlds.bodies[own].set(linear_velocity=(3, 0, 0))
    end, heights = watch(worlds, 1, lambda w: w.bodies[own].position[:, 2])
    np.testing.assert_allclose(heights, 0.1, atol=6e-4)
    rolling = 3 / (1 + np.asarray(end.bodies[own].inertia)[:3, 1, 1] / 0.01)
    np.testing.assert_allclose(end.bodies[own].linear_velocity[:3, 0], rolling, rtol=0.01)
    np.testing.assert_allclose(end.bodies[own].position[3:, 0], 9 / G - 2.03, atol=0.015)
    np.testing.assert_allclose(end.bodies[own].position[:, 1], 0.04, atol=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_all_that_is_dropped_on_hills_rests_on_them(kind):
    worlds, own = one_in_each_world(kind, 8)
    places = np.random.default_rng(2).uniform((-2, -1.5, 0.6), (2, 1.5, 2), (len(own), 3))
    worlds = worlds.bodies[own].set(position=places, rotation=quaternion(Rotation.random(len(own), rng=3)))
    end, depths = watch(worlds.bodies.set(angular_damping=3), 15, lambda w: w.contacts.depth.max(-1))
    body = end.bodies[own]
    assert np.percentile(depths, 99.9) < 3e-3 and depths[-1].max() < 1e-3
    assert length(body.linear_velocity).max() < 0.02
    assert np.median(length(body.contact_force - np.array([0, 0, G]))) < 0.01 * G
    # Points all over the boxes are above the ground, and some are on it.
    grid = np.array(list(itertools.product(np.linspace(-1, 1, 15), repeat=3)))
    model, data = in_mujoco()
    for i in np.flatnonzero(own == 4):
        points = (
            rotation_of(body.rotation[i]).apply(grid[np.abs(grid).max(1) == 1] * (0.2, 0.15, 0.1)) + body.position[i]
        )
        clearance = min(mujoco.mj_rayHfield(model, data, 0, np.add(p, (0, 0, 1)), (0, 0, -1)) for p in points) - 1
        assert -1e-3 < clearance < 3e-3


@pytest.mark.parametrize("kind", KINDS)
def test_a_balls_depth_is_its_distance_from_the_nearest_triangle(kind):
    worlds, own = one_in_each_world(kind, 40)
    balls, random = own == 1, np.random.default_rng(4)
    fine = np.array(
        [(u, v, 1 - u - v) for u in np.linspace(0, 1, 60) for v in np.linspace(0, 1, 60) if u + v <= 1 + 1e-9]
    )
    mesh, places = ground("mesh"), random.uniform((-2, -1.5, 0), (2, 1.5, 0), (len(own), 3))
    places[:, 2] = 2 - jw.raycast(worlds, np.add(places, (0, 0, 2)), (0, 0, -1), exclude=list(SOLIDS)).distance + 0.09
    depths = jw.step(worlds.bodies[own].set(position=places)).contacts.depth.max(-1)
    corners = mesh.vertices[mesh.faces]
    for place, depth in zip(places[balls], depths[balls], strict=True):
        near = corners[length(corners - place).min(1) < 0.35]
        assert depth == pytest.approx(0.1 - length(fine @ near - place).min(), abs=1e-4)


def test_what_is_buried_in_a_heightfield_comes_up():
    worlds, own = one_in_each_world("heightfield", 1, flat=True)
    end = run(worlds.bodies[own].set(position=(0.03, 0.01, -0.3)), 1)
    np.testing.assert_allclose(end.bodies[own].position[:, 2], 0.1, atol=1e-3)


def test_a_step_in_a_mesh_is_a_wall_with_an_edge():
    hull = jw.ConvexHull(CUBE * (1, 1, 0.25))
    scene = jw.Scene(dt=1 / 240)
    scene.add_body("floor", jw.Plane(friction=0.1), type="static")
    turned = quaternion(Rotation.from_rotvec([0, 0, np.pi / 2]))
    scene.add_body("step", jw.Mesh(hull.vertices, hull._mesh.faces), type="static", position=(2, 0, 0), rotation=turned)
    scene.add_body("sled", jw.Box((0.1, 0.1, 0.1)), position=(0, 0.3, 0.1), linear_velocity=(8, 0, 0))
    scene.add_body("plank", jw.Box((0.4, 0.1, 0.02)), position=(1.05, -0.5, 0.27))
    worlds = scene.build(2).bodies["plank"].set(position=[(1.05, -0.5, 0.27), (0.95, -0.5, 0.27)])
    end = run(worlds, 1.5)
    np.testing.assert_allclose(end.bodies["sled"].position, [(0.9, 0.3, 0.1)] * 2, atol=2e-3)
    np.testing.assert_allclose(end.bodies["plank"].position[0], (1.05, -0.5, 0.27), atol=1e-3)
    assert end.bodies["plank"].position[1, 2] < 0.25


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_rays_hit_where_mujocos_do(kind, backend):
    scene, random = jw.Scene(), np.random.default_rng(5)
    scene.add_body("ground", ground(kind), type="static")
    origins = random.uniform((-3.9, -2.9, 0.3), (3.9, 2.9, 1), (300, 3))
    headings = random.normal(size=(300, 3)) - (0, 0, 0.5)
    origins[:20, :2], headings[:20] = np.stack([X[7, 1:21], Y[7, 1:21]], 1), (0, 0, -1)  # Straight through vertices.
    headings /= length(headings)[:, None]
    hits, (model, data) = jw.raycast(scene.build(1, backend), origins[None], headings[None]), in_mujoco()
    expected = np.array([mujoco.mj_rayHfield(model, data, 0, *ray) for ray in zip(origins, headings, strict=True)])
    expected[:20] = origins[:20, 2] - HILLS[7, 1:21]
    assert 100 < (expected > 0).sum() < 250
    np.testing.assert_allclose(np.where(hits.hit[0], hits.distance[0], -1), expected, atol=1e-4)
    assert (np.asarray(hits.normal)[np.asarray(hits.hit), 2] > 0.7).all()


def test_rays_hit_a_hull_as_they_do_its_box():
    random, scene = np.random.default_rng(6), jw.Scene()
    for name, shape in (("box", jw.Box((0.1, 0.2, 0.3))), ("hull", jw.ConvexHull(CUBE * (0.1, 0.2, 0.3)))):
        scene.add_body(name, shape, rotation=quaternion(Rotation.from_rotvec([1, 2, 3])))
    origins = random.normal(size=(1, 500, 3)) * 0.3
    rays = scene.build(1), origins, random.normal(size=(1, 500, 3)) * 0.2 - origins
    hull, box = jw.raycast(*rays, exclude="box"), jw.raycast(*rays, exclude="hull")
    assert 0.3 < box.hit.mean() < 0.9
    np.testing.assert_allclose(hull.distance, box.distance, atol=1e-5)
    np.testing.assert_allclose(hull.normal, box.normal, atol=1e-5)


def test_a_height_scan_turns_with_its_body_and_sees_only_the_ground():
    worlds, _ = one_in_each_world("heightfield", 1)
    leaning = Rotation.from_euler("ZY", (np.pi / 2, 0.4))
    worlds = worlds.bodies[1:].set(enabled=True, position=np.tile((0.2, 0.3, 0.5), (5, 1)))
    worlds = worlds.bodies["box"].set(rotation=quaternion(leaning))
    heights = jax.jit(lambda w: jw.height_scan(w, "box", [(0, 0), (0.3, 0), (0, 0.4), (9, 0)]))(worlds)
    np.testing.assert_allclose(heights, [(HILLS[22, 21], HILLS[24, 21], HILLS[22, 19], -9.5)] * 5, atol=1e-5)
    with pytest.raises(ValueError, match=r"`offsets` must have shape \(points, 2\)"):
        jw.height_scan(worlds, "box", (1, 2, 3))


def test_terrain_is_stored_once_and_survives_json_and_mujoco():
    scene = jw.Scene()
    for kind in KINDS:
        scene.add_body(kind, ground(kind), type="static")
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(scene.build(1))) < 500
    again = jw.Scene.from_dict(json.loads(json.dumps(scene.to_dict())))
    assert jax.tree.structure(again.build(1)) == jax.tree.structure(scene.build(1))
    (imported,) = jw.Scene.from_mujoco(in_mujoco()[0]).shapes
    np.testing.assert_allclose(imported.heights + imported.position[2], HILLS, atol=1e-6)
    picture = jw.render(scene.build(1), jw.Camera(distance=5, elevation=0.8), width=64, height=48)
    assert len(np.unique(picture[20:, 20:40, 0])) > 20


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_ball_on_a_slope_has_the_same_path_and_gradient_as_on_a_plane(kind):
    def rolled(shape, backend):
        scene = jw.Scene(dt=0.005, gravity=(2, 0.5, -9))
        scene.add_body("ground", shape, type="static")
        scene.add_body("ball", jw.Sphere(0.1), position=(0.03, 0.02, 0.1))
        worlds = scene.build(1, backend)
        worlds = worlds if isinstance(shape, jw.Plane) else worlds.shapes["ground"].set(size=(*SIZE, 0))
        return lambda push: jw.step(worlds.bodies["ball"].apply_impulse(push), 100).bodies["ball"].position[0]

    push, ours, theirs = np.array([3.0, 1, 0], np.float32), rolled(ground(kind), "fused"), rolled(jw.Plane(), "fused")
    np.testing.assert_allclose(
        jax.grad(lambda p: ours(p)[0])(push)[:2], jax.grad(lambda p: theirs(p)[0])(push)[:2], atol=1e-4
    )
    np.testing.assert_allclose(rolled(ground(kind), "xla")(push), theirs(push), atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.zeros(5), 1), "at least 2 rows"),
        (([[0, 1], [np.inf, 0]], 1), "must be finite"),
        ((np.zeros((3, 3)), (1, -1)), "`size` must be finite and above 0"),
        ((np.broadcast_to(0.0, (10**5, 10**5)), 1), "at most 16,785,409 numbers"),
    ],
)
def test_a_bad_heightfield_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        jw.Heightfield(*arguments)
