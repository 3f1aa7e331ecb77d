"""Thin things on a mesh, and the sides and the bottom of a heightfield."""

import itertools

import mujoco
import numpy as np
import pytest
from rigs import quaternion, run, watch
from scipy.spatial.transform import Rotation

import jointwise as jw

CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
SQUARE = [(-2, -2, 0), (2, -2, 0), (2, 2, 0), (-2, 2, 0)], [(0, 1, 2), (0, 2, 3)]
TILT = Rotation.from_rotvec([0.6, 0.3, 0])


@pytest.mark.parametrize("softness", [0, 0.02])
def test_thin_things_rest_on_a_mesh(softness):
    """The hull lies askew in its own axes, so its size does not show how thin it is."""
    scene, random, half = jw.Scene(softness=softness), np.random.default_rng(0), 1.5e-4
    scene.add_body("floor", jw.Mesh(*SQUARE), type="static")
    scene.add_body("card", jw.Box((0.044, 0.031, half)))
    scene.add_body("coin", jw.Cylinder(0.01, half))
    scene.add_body("chip", jw.ConvexHull(TILT.apply(CUBE * (0.03, 0.02, half)), rotation=quaternion(TILT.inv())))
    heights = np.geomspace(1e-3, 1, 16)
    turns = quaternion(Rotation.from_rotvec(random.normal(size=(48, 3)) * np.repeat(heights, 3)[:, None] / 2))
    places = [[(x, 0.02, z) for x in (-1, 0, 1)] for z in heights]
    things = scene.build(16).bodies[["card", "coin", "chip"]]
    end = run(things.set(position=places, rotation=turns.reshape(16, 3, 4)), 4)
    assert end.bodies.position[:, 1:, 2].min() > -1e-3
    np.testing.assert_allclose(end.bodies.position[:8, 1:, 2], half, atol=5e-4)


SOLIDS = {"ball": jw.Sphere(0.1), "box": jw.Box((0.1, 0.1, 0.1)), "can": jw.Cylinder(0.1, 0.1)}


@pytest.mark.parametrize("solid", SOLIDS)
def test_every_side_of_a_heightfield_is_a_smooth_wall(solid):
    scene = jw.Scene(friction_mix="min")
    hills = jw.Heightfield(np.random.default_rng(0).uniform(0.5, 1, (9, 7)), (1, 1), friction=0)
    scene.add_body("ground", jw.Plane(friction=0), hills, type="static")
    scene.add_body("thing", SOLIDS[solid])
    turns = Rotation.from_rotvec(np.outer(np.arange(4) * np.pi / 2, (0, 0, 1)))
    start = {"position": turns.apply([-1.3, -0.7, 0.1]), "linear_velocity": turns.apply([2.0, 1, 0])}
    end = run(scene.build(4).bodies["thing"].set(**start), 1.2).bodies["thing"]
    places = turns.inv().apply(np.array(end.position))
    np.testing.assert_allclose(places[:, 1:], [(0.5, 0.1)] * 4, atol=1e-3)
    assert places[:, 0].min() > -1.15 and places[:, 0].max() < -1.099


@pytest.mark.parametrize("soft", [True, False])
def test_an_imported_one_stops_a_ball_at_its_side_and_under_its_base(soft):
    model = mujoco.MjModel.from_xml_string("""<mujoco>
      <asset><hfield name="plateau" nrow="3" ncol="3" size="1 1 1 .1" elevation="1 1 0  1 1 1  1 1 1"/></asset>
      <worldbody><geom type="hfield" hfield="plateau"/><body><freejoint/><geom size=".1"/></body></worldbody>
    </mujoco>""")
    places, velocities = [(-1.5, 0.1, 0.3), (-1.5, 0.1, -0.3), (0.2, 0.1, -0.7)], [(1, 0, 0), (1, 0, 0), (0, 0, 1)]
    worlds = jw.Scene.from_mujoco(model, soft_contacts=soft).build(3).set(gravity=(0, 0, 0))
    worlds = worlds.set_state(np.c_[places, [(1, 0, 0, 0)] * 3], np.c_[velocities, np.zeros((3, 3))])
    farthest = watch(worlds, 3, lambda worlds: worlds.qpos[:, :3])[1].max(0)
    np.testing.assert_allclose(farthest, [(-1.1, 0.1, 0.3), (1.5, 0.1, -0.3), (0.2, 0.1, -0.2)], atol=0.01)
