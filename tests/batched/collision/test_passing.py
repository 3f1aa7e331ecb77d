"""A shape meets what lies in its way, and nothing else."""

import itertools

import numpy as np
import pytest
from rigs import length, run, watch

import jointwise as jw

CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
LYING = (0.5**0.5, 0, 0.5**0.5, 0)


def solids(size):
    """Each reaches `size` below its origin."""
    return {
        "sphere": jw.Sphere(size),
        "capsule": jw.Capsule(size, size, rotation=LYING),
        "cylinder": jw.Cylinder(size, size),
        "wheel": jw.Cylinder(size, size, rotation=(0.5**0.5, 0.5**0.5, 0, 0)),
        "box": jw.Box((size,) * 3),
        "hull": jw.ConvexHull(CUBE * size),
    }


def grounds():
    """Squares of 1 m whose tops are at zero."""
    square = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0.5, 0.5, 0], [-0.5, 0.5, 0]])
    return {
        "box": jw.Box((0.5, 0.5, 0.1), position=(0, 0, -0.1)),
        "hull": jw.ConvexHull(CUBE * (0.5, 0.5, 0.1) - (0, 0, 0.1)),
        "mesh": jw.Mesh(square, [[0, 1, 2], [0, 2, 3]]),
        "heightfield": jw.Heightfield(np.zeros((3, 3)), 0.5),
    }


@pytest.fixture(scope="module")
def course():
    """One row of tiles with every kind after every kind. Each world has one solid enabled."""
    scene, tiles = jw.Scene(dt=0.004), "box box hull hull mesh mesh heightfield heightfield"
    tiles = [*tiles.split(), *["box", "mesh", "box", "heightfield", "mesh", "hull", "heightfield", "hull", "box"]]
    for i, kind in enumerate(tiles):
        scene.add_body(f"tile{i}", grounds()[kind].set(friction=0), type="static", position=(i, 0, 0))
    for name, shape in solids(0.05).items():
        scene.add_body(name, shape.set(collision_affinity=0), enabled=False)
    return scene.build(48)


def launched(worlds, position, velocity):
    own = worlds.bodies.index("sphere") + np.arange(worlds.num_worlds) % 6
    return worlds.bodies[own].set(enabled=True, position=position, linear_velocity=velocity), own


@pytest.mark.parametrize("sunk", [0, 3e-4])
def test_every_shape_slides_over_the_seams_between_every_kind_of_ground(course, sunk):
    speed = np.repeat([0.05, 0.3, 1, 2, 3, 4, 5.5, 8], 6)
    seconds = 2
    start = np.c_[np.where(speed < 8, np.arange(48) % 5 + 0.4, -0.2), 0.1 + 0 * speed, 0.05 - sunk + 0 * speed]
    worlds, own = launched(course, start, np.outer(speed, (1, 0, 0)))
    velocities = watch(worlds, seconds, lambda worlds: worlds.bodies[own].linear_velocity)[1]
    assert (length(velocities - velocities[0]).max(0) / speed).max() < 0.01


@pytest.mark.parametrize(("clearance", "hits"), [(0.002, False), (0.01, False), (-0.01, True)])
def test_a_shape_that_clears_an_edge_is_not_deflected_and_one_that_does_not_is(course, clearance, hits):
    random, speed = np.random.default_rng(0), np.repeat([1.0, 2, 3, 5, 7, 10, 15, 20], 6)
    start = np.c_[-0.7 - random.uniform(0, 0.004, 48) * speed, 0 * speed, 0 * speed + 0.05 + clearance]
    worlds, own = launched(course.set(gravity=(0, 0, 0)), start, np.outer(speed, (1, 0, 0)))
    change = length(run(worlds, 0.4).bodies[own].linear_velocity - np.outer(speed, (1, 0, 0))) / speed
    assert change.min() > 0.01 if hits else change.max() == 0


@pytest.mark.parametrize("rod", [jw.Capsule(0.005, 0.3), jw.Box((0.005, 0.005, 0.3))], ids=["capsule", "box"])
def test_a_tumbling_rod_does_not_pass_through_a_thin_wall(rod):
    scene, random = jw.Scene(dt=1 / 60), np.random.default_rng(1)
    scene.add_body("wall", jw.Box((0.005, 20, 20)), type="static", position=(5, 0, 2))
    scene.add_body("rod", rod, mass=0.1, linear_velocity=(20, 0, 0))
    turns = random.normal(size=(128, 4))
    worlds = (
        scene.build(128)
        .bodies["rod"]
        .set(
            position=random.uniform(-0.3, 0.3, (128, 3)) + np.array([4, 0, 2]),
            rotation=turns / length(turns)[:, None],
            angular_velocity=20 * random.normal(size=(128, 3)),
        )
    )
    assert run(worlds, 0.4).bodies["rod"].position[:, 0].max() < 5


def test_a_small_body_far_under_a_plane_is_lifted_out():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("ball", jw.Sphere(0.002))
    worlds = run(scene.build(16).bodies["ball"].set(position=np.outer(-np.geomspace(0.1, 1000, 16), (0, 0, 1))), 3)
    np.testing.assert_allclose(worlds.bodies["ball"].position[:, 2], 0.002, atol=1e-4)
