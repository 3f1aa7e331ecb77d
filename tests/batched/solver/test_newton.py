"""Soft contacts that sweeps would not settle. Spheres leave no doubt about where they touch."""

import itertools

import jax
import mujoco
import numpy as np
import pytest

import jointwise as jw

MASSES = (0.001, 5, 0.01, 2, 0.002, 10)
LINK = 'type="capsule" size=".03" fromto="0 0 0 .1 0 0"'
STIFF_LINKS = f'<joint armature="1e-6"/><geom {LINK} solimp=".99 .99 .001"/>'


def jam(condim, cone="elliptic"):
    """Balls of very different masses, which are pressed into each other and into the corner of three planes."""
    normals = ("0 0 1", "1 0 0", "0 1 0")
    planes = "".join(f'<geom type="plane" size="0 0 1" zaxis="{normal}"/>' for normal in normals)
    places = 0.045 + 0.09 * np.array(list(itertools.product(range(2), repeat=3)))
    balls = "".join(
        f'<body pos="{x} {y} {z}"><freejoint/><geom size=".05" mass="{mass}"/></body>'
        for (x, y, z), mass in zip(places, MASSES, strict=False)
    )
    return mujoco.MjModel.from_xml_string(f"""<mujoco><option cone="{cone}" impratio="10" tolerance="1e-14"/>
        <default><geom condim="{condim}" friction="1 .005 .002" solimp=".99 .99 .001"/></default>
        <worldbody>{planes}{balls}</worldbody></mujoco>""")


def starts(model, count):
    random = np.random.default_rng(0)
    shifts = np.pad(random.uniform(-0.002, 0.002, (count, len(MASSES), 3)), ((0, 0), (0, 0), (0, 4)))
    return model.qpos0 + shifts.reshape(count, -1), random.normal(0, 0.1, (count, model.nv))


def errors(ours, theirs, qvel):
    """Of each world's change of velocity, as a share of it. Light balls count as much as heavy ones."""
    return np.linalg.norm(ours - np.array(theirs), axis=1) / np.linalg.norm(theirs - qvel, axis=1)


def errors_beside_mujoco(model, count, state=None):
    (qpos, qvel), theirs = state or starts(model, count), []
    end = jw.step(jw.Scene.from_mujoco(model).build(count).set_state(qpos, qvel))
    for start in zip(qpos, qvel, strict=True):
        data = mujoco.MjData(model)
        data.qpos, data.qvel = start
        mujoco.mj_step(model, data)
        theirs.append(data.qvel)
    assert end.on_fast_path.all()
    return errors(end.qvel, theirs, qvel)


@pytest.mark.parametrize(("condim", "cone"), [(3, "elliptic"), (6, "elliptic"), (3, "pyramidal"), (6, "pyramidal")])
def test_a_jam_of_light_and_heavy_balls_is_solved_as_in_mujoco(condim, cone):
    """Sweeps alone are off by 5% in the median."""
    assert errors_beside_mujoco(jam(condim, cone), 64).max() < 0.01


def test_so_is_a_jam_as_stiff_as_the_leap_hand():
    """Unless such rows are softened, Newton's method seldom converges in float32, and the median is off by 40%."""
    model = jam(3)
    model.geom_solimp[:, :2], model.opt.impratio = 0.999, 100
    errors = errors_beside_mujoco(model, 1024)
    assert np.quantile(errors, 0.99) < 0.01 and errors.max() < 1


def test_a_plug_in_a_tight_socket_stays_there_from_the_first_step():
    """Four fixed walls squeeze it with hundreds of newtons. A few sweeps alone would kick it at 0.1 m/s."""
    ways = ("0 1 0", "0 -1 0", "0 0 1", "0 0 -1")
    places = -0.022 * np.array([way.split() for way in ways], float)
    walls = (
        f'<geom type="plane" size="0 0 1" zaxis="{way}" pos="{x} {y} {z}"/>'
        for way, (x, y, z) in zip(ways, places, strict=True)
    )
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option cone="elliptic"/><worldbody>{"".join(walls)}
        <body><freejoint/><geom size=".03" mass=".05"/><geom size=".01" pos=".05 0 0" mass=".03"/></body>
        </worldbody></mujoco>""")
    worlds, data = jw.Scene.from_mujoco(model).build(), mujoco.MjData(model)
    for _ in range(20):
        worlds = jw.step(worlds)
        mujoco.mj_step(model, data)
        np.testing.assert_allclose(worlds.qvel[:3], data.qvel[:3], atol=1e-3)


def folded_chain(densities, defaults, bend, lean):
    """A robot whose links are folded at random, and its states."""
    link = '<body pos=".1 0 0"><joint name="{0}" axis="0 0 1"/><joint axis="0 1 0"/><geom density="{1}"/>'
    count, links = len(densities), "".join(itertools.starmap(link.format, enumerate(densities)))
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option tolerance="1e-14"/><default>{defaults}</default>
        <worldbody>{links}{"</body>" * count}</worldbody><actuator><motor joint="0"/></actuator></mujoco>""")
    qpos = np.random.default_rng(0).uniform((bend, -lean), (2.5, lean), (64, count, 2)).reshape(64, -1)
    return model, (qpos, 0 * qpos)


def test_a_robot_that_starts_deep_inside_itself_moves_as_in_mujoco():
    """With only the usual sweeps, the median is off by a tenth."""
    defaults = f'<joint armature="1e-4"/><geom {LINK} condim="1"/>'
    model, state = folded_chain([1000] * 8, defaults, bend=1, lean=0.5)
    assert np.median(errors_beside_mujoco(model, 64, state)) < 0.01


@pytest.mark.parametrize("links", [5, 8])
def test_so_does_a_stiff_one_with_light_and_heavy_links(links):
    """Five links have six contacts, which sweeps settle. With eight, sweeps alone are off by a tenth."""
    model, state = folded_chain(([3000, 30] * 4)[:links], STIFF_LINKS, bend=1.8, lean=0.2)
    assert np.median(errors_beside_mujoco(model, 64, state)) < 0.01


def test_a_robot_that_gets_no_newton_has_the_same_bits_beside_those_that_do():
    model, (qpos, qvel) = folded_chain([3000, 30] * 4, STIFF_LINKS, bend=1.8, lean=0.2)
    partly_folded, chosen = qpos * (np.arange(16) < 10), np.arange(64)[:, None] % 3 == 0
    worlds = jw.Scene.from_mujoco(model).build(64)
    alike, mixed = (jw.step(worlds.set_state(q, qvel)) for q in (partly_folded, np.where(chosen, partly_folded, qpos)))
    np.testing.assert_array_equal(mixed.qvel[::3], alike.qvel[::3])


def test_a_world_in_a_jam_has_the_same_bits_beside_any_other():
    model = jam(3)
    scene, (qpos, qvel) = jw.Scene.from_mujoco(model), starts(model, 64)
    together = jw.step(scene.build(64).set_state(qpos, qvel), 3)
    apart = np.where(np.arange(64)[:, None] % 5 == 0, qpos, qpos * np.tile([3, 3, 3, 1, 1, 1, 1], len(MASSES)))
    np.testing.assert_array_equal(jw.step(scene.build(64).set_state(apart, qvel), 3).qvel[::5], together.qvel[::5])


def test_its_gradient_is_that_of_finite_differences():
    model = jam(6)
    (qpos, qvel), (way, weights) = starts(model, 16), np.random.default_rng(1).normal(size=(2, 16, model.nv))
    with jax.enable_x64():
        worlds = jw.Scene.from_mujoco(model).build(16)

        def score(qvel):
            return (jw.step(worlds.set_state(qpos, qvel), 2).qvel * weights).sum(1)

        slope = (jax.grad(lambda qvel: score(qvel).sum())(qvel) * way).sum(1)
        nudges = np.array([1e-6, 1e-7, 1e-8])
        changes = np.array([score(qvel + nudge * way) - score(qvel - nudge * way) for nudge in nudges])
    # A nudge can change how many iterations a world takes, and then the score jumps by the solver's tolerance.
    misses = abs(changes - 2 * nudges[:, None] * np.array(slope))
    assert np.median(misses[0] / abs(changes[0])) < 1e-6
    assert (misses / abs(changes)).min(0).max() < 1e-5 and misses.max() < 0.01
