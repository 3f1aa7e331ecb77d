"""Soft contacts that slide, twist and roll at once, beside MuJoCo."""

import mujoco
import numpy as np
import pytest

import jointwise as jw

COUNT = 128
# Each meets the floor with another `condim`. The floor's own torsional friction is more than the second one's.
BALLS = {"3": ".8 .02 .01", "4": ".5 .002 0", "6": "1.2 .02 .01"}


def errors_beside_mujoco(model, qvel, on_fast_path):
    """By world and body, as a share of its change of velocity. A spin counts by the speed of the surface."""
    scene, theirs = jw.Scene.from_mujoco(model), []
    scene.add_body("spare", type="static", position=(0, 0, 9))
    scene.iterations = 32
    worlds = scene.build(len(qvel)).set_state(qvel=qvel)
    end = jw.step(worlds.bodies["spare"].set(type="dynamic", where=not on_fast_path))
    for start in qvel:
        data = mujoco.MjData(model)
        data.qvel = start
        mujoco.mj_step(model, data)
        theirs.append(data.qvel)
    assert (end.on_fast_path == on_fast_path).all()
    misses, changes = (
        (x - np.array(theirs)).reshape(len(qvel), -1, 6) * np.repeat([1, 0.05], 3) for x in (end.qvel, qvel)
    )
    return np.linalg.norm(misses, axis=-1) / np.linalg.norm(changes, axis=-1)


def slips(bodies):
    """From those that stick to those that fly off."""
    random = np.random.default_rng(0)
    sizes = 10 ** random.uniform(-3, 0, (COUNT, bodies, 1))
    return (random.normal(size=(COUNT, bodies, 6)) * [1, 1, 0.1, 20, 20, 20] * sizes).reshape(COUNT, -1)


@pytest.mark.parametrize("on_fast_path", [True, False])
@pytest.mark.parametrize("cone", ["pyramidal", "elliptic"])
def test_all_kinds_of_friction_share_one_cone(cone, on_fast_path):
    balls = "".join(
        f'<body pos="0 {i} .049"><freejoint/><geom size=".05" condim="{condim}" friction="{friction}"/></body>'
        for i, (condim, friction) in enumerate(BALLS.items())
    )
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option cone="{cone}" impratio="2" tolerance="1e-14"/>
        <worldbody><geom type="plane" size="0 0 1" friction=".3 .01 .001"/>{balls}</worldbody></mujoco>""")
    assert errors_beside_mujoco(model, slips(len(BALLS)), on_fast_path).max() < 1e-3


def test_a_pyramid_lies_along_a_capsule_and_has_a_pairs_two_frictions():
    model = mujoco.MjModel.from_xml_string("""<mujoco><option tolerance="1e-14" timestep="2e-4"/><worldbody>
        <geom name="floor" type="plane" size="0 0 1"/>
        <body pos="0 0 .049"><freejoint/><geom type="capsule" size=".05" fromto="-.06 -.03 0 .06 .03 0"/></body>
        <body pos="0 1 .049"><freejoint/><geom name="ball" size=".05"/></body></worldbody>
        <contact><pair geom1="floor" geom2="ball" friction="1 .4"/></contact></mujoco>""")
    assert errors_beside_mujoco(model, slips(2), True).max() < 0.01
