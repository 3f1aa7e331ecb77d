"""A passive mechanism gains no energy, even where the step cannot resolve it."""

import mujoco
import numpy as np
import pytest
from rigs import length, run, watch

import jointwise as jw
from jointwise import testing

GHOST = {"collision_type": 0, "collision_affinity": 0}
COUNT = 256


@pytest.fixture(scope="module")
def mechanism():
    """Two heavy bodies on a light hub, which all tumble at random."""
    scene, random = jw.Scene(gravity=(0, 0, 0)), np.random.default_rng(0)
    scene.add_body("hub", jw.Capsule(0.02, 0.08, **GHOST), mass=0.01)
    for name, place in (("left", (-0.3, 0.1, 0.1)), ("right", (0.3, 0, -0.1))):
        scene.add_body(name, jw.Box((0.05, 0.1, 0.07), **GHOST), position=place, mass=50)
        scene.add_joint(name, "ball", name, "hub", anchor=np.array(place) / 2, axis=random.normal(size=3))
    worlds = scene.build(COUNT).joints.set(
        type=random.integers(4, size=(COUNT, 2)), enable_limits=random.random((COUNT, 2)) < 0.5
    )
    motion = random.normal(size=(2, COUNT, 3, 3))
    return worlds.bodies.set(linear_velocity=2 * motion[0], angular_velocity=10 * motion[1])


def test_a_light_hub_between_heavy_bodies_gives_them_no_energy(mechanism):
    energies = watch(mechanism, 5, testing.energy)[1]
    assert (energies / np.minimum.accumulate(energies)).max() < 1.05


def test_a_long_arm_on_it_loses_no_momentum(mechanism):
    far = mechanism.bodies["left"].set(position=(-3, 1, 1)).joints["left"].set(anchor=(-2.9, 1, 1))
    start = far.joints["left"].refresh_frames()
    momenta = watch(start, 0.1, testing.momentum)[1]
    assert (length(momenta - testing.momentum(start)) / np.sqrt(200 * testing.energy(start))).max() < 1e-3


@pytest.fixture(scope="module")
def imported():
    """A tree that takes the compiled step where it can, with masses from 10 g to 100 kg."""

    def body(place, joint, below=""):
        return f'<body pos="{place}">{joint}<geom type="box" pos=".1 .05 0" size=".1 .03 .06"/>{below}</body>'

    hinge, ball = '<joint axis="1 2 3" range="-50 50"/>', '<joint type="ball"/>'
    slide = '<joint type="slide" axis="0 1 1" range="-.1 .1"/>'
    limbs = body(".2 0 .1", hinge, body("0 .2 0", ball)) + body("-.2 .1 0", ball, body("0 0 .2", slide))
    text = f"""<mujoco><option gravity="0 0 0"/><default><geom contype="0"/></default>
      <worldbody>{body("0 0 0", "<freejoint/>", limbs)}</worldbody></mujoco>"""
    return jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(text), soft_contacts=False).build(COUNT)


def test_the_compiled_step_gives_a_passive_tree_none_either(imported):
    random = np.random.default_rng(0)
    worlds = imported.bodies.set(mass=10 ** random.uniform(-2, 2, (COUNT, 5)))
    worlds = worlds.set_state(qvel=random.normal(size=(COUNT, 14)) * np.linspace(0.1, 10, COUNT)[:, None])
    energies, fast = watch(worlds, 4, lambda worlds: (testing.energy(worlds), worlds.on_fast_path), every=4)[1]
    assert fast.mean() > 0.5
    assert (energies / np.minimum.accumulate(energies)).max() < 1.05


def test_and_drains_none_where_it_tumbles_fast(imported):
    worlds = imported.joints.set(enable_limits=False).joints[-1].set(stiffness=1e3)
    worlds = worlds.set_state(qvel=15 * np.random.default_rng(0).normal(size=(COUNT, 14)) * (np.arange(14) >= 3))
    energies = watch(worlds, 4, testing.energy, every=100)[1]
    assert np.median(energies[-5:] / energies[0]) > 0.9


@pytest.mark.parametrize(("restitution", "friction"), [(1, 0), (0.8, 1.2), (0, 1.2)])
def test_things_that_bounce_and_jam_in_a_corner_gain_none(restitution, friction):
    scene, random, half = jw.Scene(dt=0.002, gravity=(0, 0, 0)), np.random.default_rng(0), 0.5**0.5
    for normal in np.concatenate([np.eye(3), -np.eye(3)]):
        turn = (
            (half, -half * normal[1], half * normal[0], 0) if normal[2] == 0 else (normal[2] > 0, normal[2] < 0, 0, 0)
        )
        scene.add_body(str(normal), jw.Plane(), type="static", position=-0.35 * normal, rotation=np.float32(turn))
    scene.add_body("rod", jw.Capsule(0.02, 0.2))
    worlds = scene.build(COUNT).shapes.set(restitution=restitution, friction=friction)
    motion = random.normal(size=(2, COUNT, 3))
    worlds = worlds.bodies["rod"].set(linear_velocity=4 * motion[0], angular_velocity=40 * motion[1])
    energies = watch(worlds, 3, testing.energy)[1]
    assert ((energies - np.minimum.accumulate(energies)) / energies[0]).max() < 0.05


@pytest.mark.parametrize("joint", ['type="ball"', 'axis="1 2 3"'])
def test_no_mass_ratio_makes_a_tree_fly_apart(joint):
    """The root is up to 10¹⁰ times lighter than its child. At 10⁴, rounding would make a fifth of the worlds NaN."""
    text = f"""<mujoco><option gravity="0 0 0"/><worldbody><body><freejoint/><geom size=".03"/><body pos=".1 0 0">
      <joint {joint}/><geom type="box" size=".1 .2 .3" pos="1 0 0"/></body></body></worldbody></mujoco>"""
    worlds = jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(text)).build(COUNT)
    worlds = worlds.bodies.set(mass=np.stack([np.geomspace(0.1, 1e-8, COUNT), np.full(COUNT, 100)], 1))
    worlds = worlds.set_state(qvel=np.random.default_rng(0).normal(size=worlds.qvel.shape))
    np.testing.assert_allclose(testing.energy(run(worlds, 2)) / testing.energy(worlds), 0.98, atol=0.07)


def test_a_robot_whose_motors_are_off_gains_none():
    """It tumbles fast, and has no damping. Unguarded, some would gain 25 times their energy."""
    link = '<body pos=".3 0 0"><joint name="{}" axis="{}"/><geom size=".05" pos=".2 0 0"/>'
    text = f"""<mujoco><option gravity="0 0 0" timestep=".01"/><default><geom contype="0"/></default><worldbody>
      <body><freejoint/><geom type="box" size=".1 .2 .05"/>{link.format("a", "0 1 1")}{link.format("b", "1 1 0")}
      </body></body></body></worldbody><actuator><motor joint="a"/></actuator></mujoco>"""
    spins = np.random.default_rng(0).normal(size=(COUNT, 8)) * np.linspace(5, 30, COUNT)[:, None] * (np.arange(8) > 2)
    worlds = jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(text)).build(COUNT).set_state(qvel=spins)
    energies, fast = watch(worlds, 3, lambda worlds: (testing.energy(worlds), worlds.on_fast_path))[1]
    assert fast.mean() > 0.5 and (energies / testing.energy(worlds)).max() < 1.05


def test_a_jam_that_ends_gives_none():
    """Two heavy bodies on a light hub are locked deep inside each other, and then let go."""
    scene, random = jw.Scene(dt=0.002, gravity=(0, 0, 0)), np.random.default_rng(0)
    scene.add_body("hub", jw.Sphere(0.05, **GHOST), position=(0, 0, 0.4), mass=0.1)
    for name, x in (("left", -0.05), ("right", 0.05)):
        scene.add_body(name, jw.Sphere(0.1), position=(x, 0, 0), mass=20)
        scene.add_joint(name, "hinge", name, "hub", anchor=(x, 0, 0.3), axis=random.normal(size=3))
    scene.add_joint("lock", "fixed", "left", "hub")
    motion = random.normal(size=(2, COUNT, 3, 3))
    worlds = scene.build(COUNT).bodies.set(linear_velocity=motion[0], angular_velocity=3 * motion[1])
    worlds = worlds.joints["right"].set(limits=(0, 0), enable_limits=True)
    jammed = run(worlds, 0.2)
    energies = watch(jammed.joints["lock"].set(enabled=False), 0.1, testing.energy)[1]
    assert (energies / testing.energy(jammed)).max() < 1.05
