"""Ellipsoids, beside closed forms and MuJoCo's distances."""

import mujoco
import numpy as np
import pytest
from rigs import run
from scipy.spatial.transform import Rotation

import jointwise as jw

RADII = np.array([0.15, 0.1, 0.06])
OTHERS = (
    'type="plane" size="0 0 1"',
    'type="sphere" size="0.1"',
    'type="capsule" size="0.05 0.1"',
    'type="cylinder" size="0.1 0.05"',
    'type="box" size="0.1 0.12 0.08"',
    'type="ellipsoid" size="0.05 0.12 0.08"',
    'type="mesh" mesh="m"',
)


def test_it_touches_every_convex_shape_where_mujoco_says():
    others = "".join(f'<body pos="{i} 0 {i}"><geom {geom}/></body>' for i, geom in enumerate(OTHERS))
    model = mujoco.MjModel.from_xml_string(
        f"""<mujoco><option gravity="0 0 0" ccd_tolerance="1e-9" ccd_iterations="200"/>
        <asset><mesh name="m" vertex="-.1 -.1 -.1  .2 0 -.1  0 .2 -.1  0 0 .1"/></asset><worldbody>
        <body name="egg"><freejoint/><geom type="ellipsoid" size="0.15 0.1 0.06"/></body>
        {others}</worldbody></mujoco>"""
    )
    data, random, ends, poses, normals = mujoco.MjData(model), np.random.default_rng(0), np.zeros(6), [], []
    for i in np.repeat(np.arange(len(OTHERS)), 8):
        away = Rotation.random(rng=random).apply((0, 0, 0.4)) if i else (0, 0, 0.4)
        data.qpos = *np.add(away, (i, 0, i)), *Rotation.random(rng=random).as_quat()
        mujoco.mj_kinematics(model, data)
        distance = mujoco.mj_geomDistance(model, data, 0, i + 1, 1, ends)
        normals.append((ends[3:] - ends[:3]) / distance)
        poses.append([*(data.qpos[:3] + normals[-1] * (distance + 0.002)), *data.qpos[3:]])
    contacts = jw.step(jw.Scene.from_mujoco(model).build(len(poses)).set_state(np.array(poses))).contacts
    assert (contacts.valid.sum(-1) == 1).all()
    np.testing.assert_allclose(contacts.depth.sum(-1), 0.002, atol=5e-5)
    assert np.abs((contacts.normal.sum(-2) * np.array(normals)).sum(-1)).min() > 0.999


@pytest.mark.parametrize("ground", [jw.Plane(), jw.Heightfield(np.zeros((9, 9)), 2)], ids=["plane", "heightfield"])
def test_it_comes_to_rest_on_its_flattest_side_and_a_ray_finds_it(ground):
    scene = jw.Scene(dt=0.002)
    scene.add_body("ground", ground, type="static")
    egg = scene.add_body("egg", jw.Ellipsoid(RADII), position=(0, 0, 0.2), angular_damping=4)
    assert egg.mass == pytest.approx(4000 / 3 * np.pi * RADII.prod())
    worlds = jw.Scene.from_dict(scene.to_dict()).build(8)
    end = run(worlds.bodies["egg"].set(rotation=Rotation.random(8, rng=0).as_quat()), 8)
    center = np.asarray(end.bodies["egg"].position)
    np.testing.assert_allclose(center[:, 2], RADII[2], atol=1e-3)
    np.testing.assert_allclose(
        jw.raycast(end, center + np.array([0, 0, 1]), (0, 0, -1)).distance, 1 - RADII[2], atol=1e-3
    )
