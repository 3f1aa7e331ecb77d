"""Friction that differs by direction, and shear that nothing calls for."""

import mujoco
import numpy as np
import pytest
from rigs import G, length, quaternion, run
from scipy.spatial.transform import Rotation

import jointwise as jw
from jointwise import mjx

ALONG, ACROSS = 0.05, 0.8


@pytest.fixture(scope="module")
def sled():
    scene = jw.Scene(dt=0.002)
    scene.add_body("snow", jw.Plane(), type="static")
    scene.add_body("sled", jw.Box((0.3, 0.3, 0.01), friction_axis=(1, 0, 0)), position=(0, 0, 0.01), mass=5)
    scene.include_collision("sled", "snow", name="runner", friction=ALONG, lateral_friction=ACROSS)
    return jw.Scene.from_dict(scene.to_dict()).build(8)


@pytest.mark.parametrize("heading", [0, 1.0])
@pytest.mark.parametrize("frictions", [(ALONG, ACROSS), (ACROSS, ALONG), (0, ACROSS)])
def test_a_sled_slows_by_the_force_on_its_ellipse_that_dissipates_most(sled, heading, frictions):
    turn, angles = Rotation.from_rotvec([0, 0, heading]), np.arange(8) * np.pi / 6
    slips = np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    worlds = sled.pairs["runner"].set(friction=frictions[0], lateral_friction=frictions[1])
    end = run(worlds.bodies["sled"].set(rotation=quaternion(turn), linear_velocity=turn.apply(10 * slips)), 0.02)
    radii, slips = np.array([*frictions, 0]), np.asarray(end.bodies["sled"].local_linear_velocity)
    expected = -5 * G * radii**2 * slips / np.maximum(length(radii * slips), 1e-3)[:, None]
    found = turn.inv().apply(np.array(end.bodies["sled"].contact_force))
    np.testing.assert_allclose(found[:, :2], expected[:, :2], atol=0.01 * 5 * G)


def test_it_holds_on_a_slope_that_is_within_that_ellipse(sled):
    angles, shares = np.repeat([0, 0.5, 1, np.pi / 2], 2), np.tile([0.9, 1.1], 4)
    slopes = np.c_[ALONG * np.cos(angles) * shares, ACROSS * np.sin(angles) * shares, -np.ones(8)]
    moved = length(run(sled.set(gravity=G * slopes), 2).bodies["sled"].position[:, :2])
    assert moved[::2].max() < 1e-4 and moved[1::2].min() > 0.01


def skate(geom, friction):
    slides = "".join(f'<joint type="slide" axis="{axis}"/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
    return mujoco.MjModel.from_xml_string(f"""<mujoco><option cone="elliptic"/><worldbody>
      <geom name="ice" type="plane" size="5 5 .1"/><body pos="0 0 .02">{slides}<geom name="blade" {geom}/></body>
    </worldbody><contact><pair geom1="ice" geom2="blade" friction="{friction} 0 0 0"/></contact></mujoco>""")


def glides(model, shoves):
    for shove in shoves:
        data = mujoco.MjData(model)
        data.qvel = shove
        mujoco.mj_step(model, data, 500)
        yield data.qpos[:2]


SHOVES = np.array([[1.0, 0, 0], [0, 1, 0], [0.6, 0.8, 0], [-0.8, 0.6, 0]])
BLADE = 'type="capsule" fromto="-.08 -.06 0 .08 .06 0" size=".02"'


@pytest.mark.parametrize(("geom", "soft"), [(BLADE, True), (BLADE, False), ('type="box" size=".1 .1 .02"', True)])
def test_a_skate_glides_as_in_mujoco(geom, soft):
    model = skate(geom, ".02 .8")
    end = run(jw.Scene.from_mujoco(model, soft_contacts=soft).build(4).set_state(qvel=SHOVES), 1)
    assert end.on_fast_path.all()
    np.testing.assert_allclose(end.qpos[:, :2], list(glides(model, SHOVES)), atol=0.01)


def test_mjx_takes_both_columns_of_a_pairs_friction():
    other = skate(BLADE, ".6 .1")
    model = mjx.put_model(skate(BLADE, ".02 .8")).replace(pair_friction=other.pair_friction)
    pairs = mjx.kinematics(model, mjx.make_data(other)).worlds.pairs
    np.testing.assert_allclose([pairs.friction[0], pairs.lateral_friction[0]], [0.6, 0.1])


@pytest.mark.parametrize("soft", [False, True])
def test_a_plate_at_rest_keeps_no_shear_between_its_feet(soft):
    corners = enumerate([".08 .03", ".08 -.03", "-.08 .03", "-.08 -.03"])
    pads = "".join(
        f'<body pos="{xy} -.015"><geom size=".005" mass=".001"/><site name="{i}"/></body>' for i, xy in corners
    )
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><worldbody><geom type="plane" size="1 1 .1"/>
      <body pos="0 0 .02"><freejoint/><geom type="box" size=".1 .04 .01" mass="20"/>{pads}</body></worldbody>
      <sensor>{"".join(f'<force site="{i}"/>' for i in range(4))}</sensor></mujoco>""")
    worlds = jw.Scene.from_mujoco(model, soft_contacts=soft).build(2)
    worlds = worlds.shapes.set(rolling_friction=np.outer([0, 1e-12], np.ones(6)))
    assert worlds.on_fast_path.tolist() == [True, False]
    np.testing.assert_allclose(run(worlds, 5).sensordata, np.tile([0, 0, -5 * G], (2, 4)), atol=0.1)


def test_shedding_shear_lets_nothing_creep(sled):
    settled = run(sled.pairs["runner"].set(friction=ACROSS).set(gravity=(2, 1, -G)), 2)
    assert length(run(settled, 20).bodies["sled"].position - settled.bodies["sled"].position).max() < 1e-5
