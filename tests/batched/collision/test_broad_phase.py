import mujoco
import numpy as np
import pytest
from rigs import length, quaternion, run
from scipy.spatial.transform import Rotation

import jointwise as jw

COUNT = 90


def crowd(backend="fused", max_contacts=None):
    """Balls of many sizes, with every kind of filter. Returns the worlds, and which pairs may collide."""
    scene, random, allowed = (
        jw.Scene(dt=1e-4, max_contacts=max_contacts),
        np.random.default_rng(0),
        ~np.eye(COUNT, dtype=bool),
    )
    for i, radius in enumerate(random.uniform(0.05, 0.2, COUNT)):
        ball = jw.Sphere(1 if i == 0 else radius, collision_type=1 + (i < 10), collision_affinity=1 + 2 * (i >= 20))
        scene.add_body(f"{i}", ball, type="static" if i >= 80 else "dynamic")
    allowed[:10, :10] = allowed[80:, 80:] = False
    for i in range(20, 60):
        scene.exclude_collision(f"{i}", f"{i + 1}")
        scene.add_joint(f"{i}", "6dof", f"{i}", f"{i + 2}", linear_motion="free", angular_motion="free")
        allowed[i, i + 1 : i + 3] = False
    for a, b in ((0, 5), (0, 30), (20, 21)):
        scene.include_collision(f"{a}", f"{b}")
        allowed[a, b] = True
    worlds = scene.build(6, backend)
    assert len(worlds._topology.layout.pairs.swept) == COUNT
    return worlds, np.triu(allowed)


@pytest.mark.parametrize("backend", ["fused", pytest.param("xla", marks=pytest.mark.slow)])
def test_a_sweep_finds_just_the_pairs_that_overlap(backend):
    worlds, allowed = crowd(backend)
    spreads = np.array([(1, 1, 1), (4, 0.5, 0.5), (0.5, 4, 0.5), (0.5, 0.5, 4), (2, 2, 0), (9, 9, 9)])[:, None]
    places = np.random.default_rng(1).uniform(-1, 1, (6, COUNT, 3)) * spreads + 20
    end = jw.step(worlds.bodies.set(position=places))
    radii = np.asarray(worlds.shapes.radius[0])
    jw.check(end)
    for place, a, b, depth in zip(places, end.contacts.body_a, end.contacts.body_b, end.contacts.depth, strict=True):
        found = np.zeros((COUNT, COUNT))
        np.add.at(found, (np.minimum(a, b), np.maximum(a, b)), depth)
        overlap = np.maximum(radii + radii[:, None] - length(place - place[:, None]), 0)
        np.testing.assert_allclose(found, overlap * allowed, atol=1e-4)
    assert (end.contacts.depth > 0).sum() > 200


def test_a_world_with_too_many_pairs_is_flagged():
    worlds = crowd()[0]
    spread = np.arange(COUNT * 3).reshape(-1, 3)
    end = jw.step(worlds.bodies.set(position=spread, where=np.arange(6) > 0))
    assert end.errors.tolist() == [jw.Error.CONTACT_OVERFLOW, 0, 0, 0, 0, 0]


def test_a_mixed_heap_settles_in_a_bin():
    scene, random = jw.Scene(dt=1 / 120), np.random.default_rng(2)
    scene.add_body("floor", jw.Plane(), type="static")
    for i, (x, y) in enumerate([(1, 0), (-1, 0), (0, 1), (0, -1)]):
        scene.add_body(f"wall{i}", jw.Box((0.4 + abs(y), 0.4 + abs(x), 2)), type="static", position=(x, y, 2))
    shapes = jw.Sphere(0.1), jw.Box((0.1, 0.08, 0.06)), jw.ConvexHull(random.uniform(-0.1, 0.1, (16, 3)))
    for i in range(75):
        place = np.multiply(np.unravel_index(i, (9, 3, 3))[::-1], 0.33) - (0.33, 0.33, -0.2)
        turn = quaternion(Rotation.random(rng=random))
        scene.add_body(f"{i}", shapes[i % 7 % 3], position=place, rotation=turn, angular_damping=2)
    end = run(scene.build(1), 4)
    assert (np.abs(end.bodies.position[0, 5:] - np.array([0, 0, 0.35])) < (0.58, 0.58, 0.33)).all()
    assert end.contacts.depth.max() < 2e-3
    assert np.percentile(length(end.bodies.linear_velocity), 90) < 0.01


def test_an_explicit_pair_has_its_own_friction_and_margin():
    model = mujoco.MjModel.from_xml_string("""<mujoco><default><geom contype="0" conaffinity="0"/></default>
      <worldbody><geom name="floor" type="plane" size="1 1 1"/>
      <body pos="0 0 0.15"><freejoint/><geom name="box" type="box" size="0.1 0.1 0.1"/></body></worldbody>
      <contact><pair geom1="floor" geom2="box" friction="0.2 0.2" margin="0.05"/></contact></mujoco>""")
    worlds = jw.Scene.from_dict(jw.Scene.from_mujoco(model).to_dict()).build(1)
    end = run(worlds.set_state(qvel=(1, 0, 0, 0, 0, 0)), 1)
    np.testing.assert_allclose(end.qpos[0, :3], (1 / (2 * 0.2 * 9.81), 0, 0.15), atol=2e-3)


def test_a_crowd_that_rains_on_a_jointed_pair_keeps_its_momentum():
    scene, random = jw.Scene(dt=0.004, gravity=(0, 0, 0)), np.random.default_rng(0)
    for side in (-1, 1):
        scene.add_body(f"flap{side}", jw.Box((0.5, 1, 0.05)), position=(0.55 * side, 0, 0), mass=10)
    scene.add_joint("spine", "hinge", "flap1", "flap-1", anchor=(0, 0, 0), axis=(0, 1, 0))
    for i, place in enumerate(np.ndindex(4, 3, 3)):
        position = (np.array(place) - (1.5, 1, -1)) * 0.3 + random.uniform(-0.03, 0.03, 3)
        scene.add_body(f"ball{i}", jw.Sphere(0.1), position=position, mass=1, linear_velocity=(0, 0, -2))
    start = scene.build(2)
    end = jw.step(start, 150)
    assert end.bodies[:2].linear_velocity[..., 2].max() < -0.5
    jw.testing.assert_momentum_conserved(start, end, tolerance=2e-3)
