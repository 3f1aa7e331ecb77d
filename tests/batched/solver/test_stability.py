import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
from random_models import off_the_fast_path
from rigs import G, chain, length, run, watch

import jointwise as jw
from jointwise._demos import ragdolls
from jointwise.testing import energy


@pytest.mark.parametrize("dt", [0.002, 1 / 120])
@pytest.mark.parametrize("link_length", [0.1, 1.0])
@pytest.mark.parametrize("links", [20, 60, 200])
def test_a_whip_gains_no_energy(links, link_length, dt):
    nudged = np.outer(1 + 1e-5 * np.arange(8), (0, 0, -G))  # It is chaotic, so one run could pass by luck.
    total = watch(chain(links, dt, (1, 0, 0), link_length).build(8).set(gravity=nudged), 10, energy)[1]
    available = G * link_length * links**2 / 2  # It starts level, with zero energy.
    assert total.max() < 0.01 * available


def imported_chain(links, joint="", end=""):
    link = f"""<body pos="0.1 0 0"><joint axis="0 1 0" {joint}/>
        <inertial pos="0.05 0 0" mass="0.1" diaginertia="1e-4 1e-4 1e-4"/>"""
    text = f'<mujoco><option timestep="0.004"/><worldbody>{link * links}{end}{"</body>" * links}</worldbody></mujoco>'
    return jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(text)).build(8)


def test_an_imported_whip_takes_the_general_step_and_gains_no_energy():
    worlds = imported_chain(12).set(gravity=np.outer(1 + 1e-3 * np.arange(8), (0, 0, -G)))
    assert not worlds.on_fast_path.any()
    assert watch(worlds, 10, energy)[1].max() < 0.01 * G * 0.01 * 12**2 / 2


def test_a_chain_leaves_the_compiled_step_where_its_load_would_make_it_flutter():
    load = '<body name="load" pos="0.1 0 0"><joint axis="0 1 0"/><geom size="0.05"/></body>'
    masses = np.array([0.01, 0.1, 1, 3, 20, 30, 40, 60])
    worlds = imported_chain(5, 'armature="1e-5"', load).bodies["load"].set(mass=masses)
    worlds = worlds.set_state([np.pi / 2, 0.001, -0.002, 0.001, 0, 0])
    end, speeds = watch(worlds, 5, lambda worlds: worlds.bodies["load"].linear_velocity)
    np.testing.assert_array_equal(end.on_fast_path, masses < 10)
    assert length(speeds).max() < 0.05
    in_pieces = jw.step(jw.step(jw.step(worlds, 1), 2), 7)
    np.testing.assert_array_equal(in_pieces.qvel, jw.step(worlds, 10).qvel)


@pytest.mark.parametrize("dt", [0.002, 1 / 120])
def test_heavy_sphere_on_a_light_one(dt):
    scene = jw.Scene(dt=dt)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("light", jw.Sphere(0.5), position=(0, 0, 0.5), mass=1)
    scene.add_body("heavy", jw.Sphere(0.5), position=(0, 0, 1.5), mass=200)
    height = watch(scene.build(), 10, lambda w: w.bodies["heavy"].position[2])[1]
    assert height.max() < 1.501
    assert height[-1] == pytest.approx(1.5, abs=0.005)


def humanoid(worlds, dt=0.003, soft_contacts=False):
    scene = jw.Scene.from_file(jw.model_path("humanoid"), soft_contacts=soft_contacts)
    scene.dt = dt
    return scene.build(worlds)


def test_a_fallen_humanoid_lies_still():
    pushes = np.random.default_rng(0).normal(size=(16, 23)) * np.linspace(0, 0.05, 16)[:, None]
    fallen = run(humanoid(16).set_state(qvel=pushes), 15)
    _, (position, velocity) = watch(fallen, 10, lambda w: (w.bodies.position, w.bodies.linear_velocity), every=3)
    assert length(velocity).max() < 1e-3
    moved = length(position - np.asarray(fallen.bodies.position)).max((0, 2))
    assert moved.max() < 1e-3 and np.median(moved) < 1e-4


@pytest.mark.parametrize(
    ("scale", "compiled", "bar"), [(1e-3, False, 1e-4), (1e3, False, 1e-4), (2**-10, True, 1e-6), (2**10, True, 1e-6)]
)
def test_the_unit_of_mass_does_not_matter(scale, compiled, bar):
    """A power of two changes no rounding. In joint space, rounding moves whole limbs, and would hide a fault."""
    plain = humanoid(64).shapes.set(rolling_friction=0 if compiled else 1e-15)
    assert plain.on_fast_path.all() == compiled
    scaled = plain.bodies.set(mass=plain.bodies.mass * scale).actuators.set(gear=plain.actuators.gear * scale)
    scaled = scaled.joints.set(
        **{name: getattr(plain.joints, name) * scale for name in ("stiffness", "damping", "armature")}
    )
    controls = np.random.default_rng(0).uniform(-0.4, 0.4, (67, 64, 17)).astype(np.float32)
    paths = [jw.rollout(w, 335, drive, positions, every=5, inputs=controls)[1] for w in (plain, scaled)]
    assert np.median(length(paths[0] - paths[1]).max((0, 2))) < bar


def drive(worlds, control):
    return worlds.actuators.set(control=control)


def positions(worlds):
    return worlds.bodies.position


@pytest.mark.parametrize("soft_contacts", [False, True])
@pytest.mark.parametrize("dt", [0.003, 0.008, 0.016])
def test_no_world_diverges_under_abuse(dt, soft_contacts):
    def bang(worlds, i):
        return drive(worlds, jnp.where(jax.random.bernoulli(jax.random.key(i), shape=(64, 17)), 0.4, -0.4))

    worlds = humanoid(64, dt, soft_contacts)
    worlds = worlds.actuators.set(gear=10 * worlds.actuators.gear)
    end, speed = jw.rollout(worlds, 10_000, bang, lambda w: jnp.abs(w.bodies.linear_velocity).max(), every=5)
    assert not end.diverged.any()
    assert speed.max() < 200


def test_sweeps_converge_where_several_links_of_a_tree_each_have_several_contacts():
    """Two fingers of four links lie against each other. The general step's rows see each other a sweep late."""
    pads = "".join(f'<geom type="box" size=".004 .01 .01" pos="{x} 0 .012" mass=".005"/>' for x in (-0.006, 0.006))
    links = f'<body pos="0 0 .025"><joint axis="0 1 0" damping=".03"/>{pads}' * 4 + "</body>" * 4
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option cone="elliptic" impratio="100"/>
        <default><geom solimp=".99 .99 .001"/></default><worldbody>
        <body pos=".008 0 0">{links}</body><body pos="-.008 0 0">{links}</body>
        <body pos="1 0 0"><joint name="idle"/><geom size=".1"/></body></worldbody>
        <actuator><motor name="idle" joint="idle" gear="0"/></actuator></mujoco>""")
    scene, random = jw.Scene.from_mujoco(model), np.random.default_rng(0)
    scene.iterations = 400
    worlds = scene.build(64).set_state(random.normal(0, 0.05, (64, 9)), random.normal(0, 10, (64, 9)))
    compiled, general = jw.step(worlds), jw.step(off_the_fast_path(worlds))
    assert not general.on_fast_path.any()
    assert abs(general.qvel - compiled.qvel).max() < 0.2 * abs(compiled.qvel).max()


def leg(how):
    """A body on a foot of 1 kg, with a slider between them that is at its limit."""
    if how == "imported":
        return jw.Scene.from_mujoco(
            mujoco.MjModel.from_xml_string("""<mujoco><option timestep=".00833"/><worldbody>
            <geom type="plane" size="0 0 1"/><body name="body" pos="0 0 .5"><freejoint/><geom size=".05"/>
            <body name="foot" pos="0 0 -.45"><joint type="slide" range="-.1 0"/><geom size=".05" mass="1"/></body>
            </body></worldbody></mujoco>"""),
            soft_contacts=False,
        )
    scene, names = jw.Scene(dt=1 / 120), ("body", "foot") if how == "from the body" else ("foot", "body")
    scene.add_body("ground", jw.Plane(), type="static")
    for name in names:
        scene.add_body(name, jw.Sphere(0.05), position=(0, 0, 0.05 if name == "foot" else 0.5), mass=1)
    limits = (-0.1, 0) if how == "from the body" else (0, 0.1)
    scene.add_joint("leg", "slider", *names[::-1], axis=(0, 0, 1), limits=limits, enable_limits=True)
    return scene


@pytest.mark.parametrize("how", ["imported", "from the body", "from the foot"])
def test_a_heavy_body_lands_on_a_light_foot_and_comes_to_rest(how):
    """With only the usual sweeps, one of 30 kg would sink by 3 cm and then jump by 6."""
    worlds = leg(how).build(8).bodies["body"].set(mass=np.geomspace(3, 30, 8))
    end, heights = watch(worlds.bodies[["body", "foot"]].set(linear_velocity=(0, 0, -2)), 3, positions)
    assert abs(heights[:, :, worlds.bodies.index("body"), 2] - 0.5).max() < 0.006
    assert length(end.bodies.linear_velocity).max() < 1e-3


def test_a_far_heavier_one_hardly_bobs():
    worlds = leg("from the body").build(8).bodies["body"].set(mass=np.geomspace(50, 100, 8))
    settled = run(worlds.bodies[["body", "foot"]].set(linear_velocity=(0, 0, -2)), 3)
    assert length(watch(settled, 0.5, lambda worlds: worlds.bodies["body"].linear_velocity)[1]).max() < 0.1


def test_a_load_that_falls_on_a_light_link_between_two_limits_is_soon_stopped():
    scene, above = jw.Scene(dt=1 / 120), None
    for name in ("link", "load"):
        scene.add_body(name, jw.Sphere(0.05), position=(0, 0, -1 - (name == "load")), mass=1)
        scene.add_joint(name, "slider", name, above, axis=(0, 0, 1), limits=(0, 1), enable_limits=True)
        above = name
    worlds = scene.build(1).bodies["load"].set(mass=30).bodies.set(linear_velocity=(0, 0, -4))
    assert watch(worlds, 1, lambda worlds: worlds.joints.position)[1].min() > -0.055


def test_flutter_that_the_step_cannot_resolve_dies_away():
    worlds = run(chain(20, 1 / 120, (0, 0, -1), 0.1).build(8), 0.5)
    worlds = worlds.bodies.set(angular_velocity=np.outer((-1) ** np.arange(len(worlds.bodies)), (0, 0.1, 0)))
    jerks = abs(np.diff(watch(worlds, 4, lambda worlds: worlds.bodies.angular_velocity)[1], 2, axis=0))
    assert jerks[-100:].mean() < jerks[:100].mean() / 2


def test_a_ragdoll_that_lies_on_its_own_arm_does_not_sink_into_it():
    """With only the usual sweeps, some would lie 5 cm deep."""
    worlds = ragdolls.spin(ragdolls.ragdolls().build(128))
    depths = watch(run(worlds, 2), 3, lambda worlds: jnp.where(worlds.contacts.valid, worlds.contacts.depth, 0).max(-1))
    assert np.median(depths[1], 0).max() < 0.002
    assert depths[1].max() < 0.015
