import mujoco
import numpy as np
import pytest
from rigs import G, run, watch

import jointwise as jw

BALL = """<mujoco><option timestep="0.0005" gravity="0 0 0" cone="elliptic"/>
<worldbody><geom type="plane" size="1 1 1"/>{}</worldbody></mujoco>"""
STIFF = 'solimp="0.999 0.999 0.001" priority="1"'


def soft(model):
    scene = jw.Scene.from_mujoco(model)
    scene.softness = 0.02
    return scene


def test_contacts_and_limits_yield_as_critically_damped_springs_in_each_worlds_own_time():
    scene, times = jw.Scene(dt=0.002, gravity=(0, 0, 0), softness=1), np.array([0.01, 0.04])
    scene.add_body("floor", jw.Plane(), type="static")
    scene.add_body("ball", jw.Sphere(0.5), position=(0, 0, 0.5), linear_velocity=(0, 0, -2))
    scene.add_body("cart", position=(5, 0, 0), linear_velocity=(2, 0, 0))
    scene.add_joint("rail", "slider", "cart", enable_limits=True, limits=(-1, 0))
    worlds = jw.Scene.from_dict(scene.to_dict()).build(2).set(softness=times)
    _, overlaps = watch(worlds, 0.1, lambda w: (0.5 - w.bodies["ball"].position[:, 2], w.joints["rail"].position))
    t = 0.002 * np.arange(1, 51)[:, None]
    # After twice its time the spring would pull, so the body leaves at the speed that it has then.
    expected = np.where(t < 2 * times, 2 * t * np.exp(-t / times), 2 * np.exp(-2) * (4 * times - t))
    for overlap in overlaps:
        np.testing.assert_allclose(overlap, expected, atol=1e-4)


def test_a_skidding_ball_leaves_the_floor_as_in_mujoco():
    ball = f'<body pos="0 0 0.1"><freejoint/><geom size="0.1" friction="0.3" {STIFF}/></body>'
    model = mujoco.MjModel.from_xml_string(BALL.format(ball))
    data = mujoco.MjData(model)
    data.qvel[:3] = 4, 0, -0.5
    worlds = soft(model).build().set_state(data.qpos, data.qvel)
    mujoco.mj_step(model, data, 200)
    assert data.qvel[2] > 0.1
    np.testing.assert_allclose(run(worlds, 0.1).qvel[:3], data.qvel[:3], atol=0.05)


def test_what_rests_neither_sinks_nor_creeps():
    scene = jw.Scene(dt=0.01, gravity=(2, 0, -G), softness=0.02)
    scene.add_body("floor", jw.Plane(), type="static")
    scene.add_body("box", jw.Box((0.2, 0.2, 0.1)), position=(0, 0, 0.1), mass=3)
    box = run(scene.build(), 3).bodies["box"]
    np.testing.assert_allclose(box.position, (0, 0, 0.1), atol=1e-3)
    np.testing.assert_allclose(box.contact_force, (-6, 0, 3 * G), atol=0.05)


def test_a_rigid_scene_cannot_turn_soft():
    scene = jw.Scene()
    scene.add_body("ball")
    with pytest.raises(ValueError, match="built with a `softness` above 0"):
        scene.build().set(softness=0.02)
