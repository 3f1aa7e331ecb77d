"""Nothing drains or caps a steady spin, at the default step."""

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from rigs import G, length, run, same, watch, world

import jointwise as jw
from jointwise import testing

GHOST = {"collision_type": 0, "collision_affinity": 0}
UP = np.array([0, 0, 1.0])


def arms(count, kind):
    """A light hub on a shaft, and weights in a row from it, the last of them heavy."""
    scene, above = jw.Scene(gravity=(0, 0, 0)), "hub"
    scene.add_body("hub", jw.Cylinder(0.03, 0.02, **GHOST), mass=0.2)
    scene.add_joint("shaft", "hinge", "hub", axis=UP)
    for i in range(1, count + 1):
        weight = scene.add_body(
            f"weight{i}", jw.Sphere(0.03, **GHOST), position=(0.5 * i, 0, 0), mass=10 ** (i == count)
        )
        scene.add_joint(f"link{i}", kind, weight, above, anchor=(0.5 * i - 0.25, 0, 0), axis=UP)
        above = weight
    return scene


def spinning(worlds, speeds):
    spins = jnp.broadcast_to(jnp.asarray(speeds)[:, None, None] * UP, worlds.bodies.position.shape)
    return worlds.bodies.set(angular_velocity=spins, linear_velocity=jnp.cross(spins, worlds.bodies.position))


@pytest.mark.parametrize(("count", "kind"), [(1, "fixed"), (3, "hinge")])
def test_weights_on_a_coasting_hub_keep_their_speed_and_their_pull(count, kind):
    speeds = np.array([3.0, 10, 30, 60, 100, 300, 1000])
    worlds = spinning(arms(count, kind).build(len(speeds)), speeds)
    early, late = run(worlds, 1), run(worlds, 10)
    for end in (early, late):
        np.testing.assert_allclose(end.bodies[f"weight{count}"].angular_velocity[:, 2], speeds, rtol=0.02)
        np.testing.assert_allclose(length(end.joints[f"link{count}"].force), 10 * 0.5 * count * speeds**2, rtol=0.03)
    np.testing.assert_allclose(testing.energy(late), testing.energy(early), rtol=5e-3)


def test_a_worlds_substeps_change_no_other_world_and_both_backends_take_them():
    worlds = arms(1, "fixed").build(3)
    mixed, calm = (jw.step(spinning(worlds, speeds), 20) for speeds in ([5.0, 700, 90], [5.0, 5, 5]))
    assert same(world(mixed, 0), world(calm, 0))
    by_xla = jw.step(spinning(worlds, [5.0, 700, 90]).with_backend("xla"), 20)
    np.testing.assert_allclose(by_xla.joints["shaft"].position, mixed.joints["shaft"].position, rtol=1e-4)


def top():
    scene = jw.Scene(gravity=(-G, 0, 0))
    scene.add_body("rotor", jw.Cylinder(0.1, 0.01), position=(0, 0, 0.1), mass=1)
    scene.add_joint("pivot", "ball", "rotor", anchor=(0, 0, 0))
    return scene.build(4)


def precessing(worlds, spins):
    rates = G * 0.1 / (0.005 * spins)  # m g r / (I ω), exact for a level axis.
    motion = jnp.stack([rates, 0 * spins, spins], 1), jnp.outer(rates, np.array([0, -0.1, 0]))
    return worlds.bodies["rotor"].set(angular_velocity=motion[0], linear_velocity=motion[1]), rates


def test_a_gyroscope_precesses_at_its_closed_form():
    worlds, rates = precessing(top(), np.array([100.0, 200, 500, 1000]))
    places = watch(worlds, 5, lambda worlds: worlds.bodies["rotor"].position, 10)[1]
    np.testing.assert_allclose(np.unwrap(np.arctan2(-places[..., 1], places[..., 2]), axis=0)[-1], 5 * rates, 5e-3)
    assert abs(places[..., 0]).max() < 1e-3


def test_the_gradient_goes_through_each_worlds_own_substeps():
    with jax.enable_x64():
        worlds = top()

        def angles(spins):
            _, y, z = jw.step(precessing(worlds, spins)[0], 10).bodies["rotor"].position.T
            return jnp.arctan2(-y, z)

        testing.assert_gradient(angles, np.array([100.0, 200, 300, 500]))


@pytest.fixture(scope="module")
def marble():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("marble", jw.Sphere(0.005), position=(0, 0, 0.005))
    return scene.build(3)


def test_a_marble_rolls_on_at_any_speed_and_its_weight_is_read(marble):
    speeds = np.array([0.5, 3, 20])
    motion = {"linear_velocity": np.outer(speeds, (1, 0, 0)), "angular_velocity": np.outer(speeds, (0, 200, 0))}
    end = run(marble.bodies["marble"].set(**motion), 1).bodies["marble"]
    np.testing.assert_allclose(end.position[:, 0], speeds, rtol=1e-3)
    np.testing.assert_allclose(end.contact_force[:, 2], end.mass * G, rtol=1e-3)


def test_a_spin_beyond_the_most_substeps_is_capped_and_flagged(marble):
    end = jw.step(marble.bodies["marble"].set(angular_velocity=np.outer([1e3, 7e3, 1e5], UP)))
    np.testing.assert_allclose(end.bodies["marble"].angular_velocity[:, 2], [1e3, 7e3, 64 * 120], rtol=1e-3)
    np.testing.assert_array_equal(end.errors, [0, 0, jw.Error.TOO_FAST])
    with pytest.raises(jw.SimulationError, match="spun faster"):
        jw.check(end)


@pytest.mark.parametrize("is_balanced", [True, False])
def test_a_tumbling_drone_follows_mujoco_at_a_fiftieth_of_the_step(is_balanced):
    blade = 'type="cylinder" size=".06 .002"' if is_balanced else 'type="box" size=".06 .008 .002"'
    corners = enumerate([".1 .1", "-.1 .1", "-.1 -.1", ".1 -.1"])
    rotors = "".join(f'<body pos="{xy} .02"><joint name="{i}"/><geom {blade} mass=".02"/></body>' for i, xy in corners)
    servos = "".join(f'<velocity joint="{i}" kv=".0002"/>' for i in range(4))
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option gravity="0 0 0"/><default><geom contype="0"/></default>
      <worldbody><body><freejoint/><geom type="box" size=".07 .07 .02" mass=".5"/>{rotors}</body></worldbody>
      <actuator>{servos}</actuator></mujoco>""")
    targets = np.outer([100, 400, 1000, 3000], [1, 0.9, 1, 0.8])
    start = np.c_[np.tile([0, 0, 0, 2, 1, 0.5], (4, 1)), 0.9 * targets]
    end = run(jw.Scene.from_mujoco(model).build(4).set_state(qvel=start).actuators.set(control=targets), 0.5)
    assert end.on_fast_path[-1] == is_balanced
    model.opt.timestep, model.opt.integrator = 4e-5, mujoco.mjtIntegrator.mjINT_RK4
    for i, data in enumerate(mujoco.MjData(model) for _ in targets):
        data.qvel, data.ctrl = start[i], targets[i]
        mujoco.mj_step(model, data, 12_500)
        np.testing.assert_allclose(end.qvel[i, 6:], data.qvel[6:], rtol=2e-3)
        np.testing.assert_allclose(end.qvel[i, 5], data.qvel[5], rtol=0.02)
        assert length(end.qvel[i, 3:5]) == pytest.approx(length(data.qvel[3:5]), rel=0.1)
        assert abs(np.dot(end.qpos[i, 3:7], data.qpos[3:7])) > np.cos(0.05)
