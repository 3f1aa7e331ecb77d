import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import run, same, world

import jointwise as jw
from jointwise._schema.state import GROUPS, PROPERTIES


def make_scene():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("door", jw.Box((0.5, 0.02, 1.0)), position=(0.5, 0, 1.1), mass=20)
    scene.add_body("ball", jw.Sphere(0.1, name="skin"), position=(3, 0, 5), mass=2)
    scene.add_joint(
        "hinge",
        "hinge",
        "door",
        anchor=(0, 0, 1.1),
        axis=(0, 0, 1),
        enable_limits=True,
        limits=(0, 1.9),
        break_impulse=40,
    )
    scene.add_actuator("motor", "hinge")
    return scene


@pytest.fixture(scope="module")
def worlds():
    return make_scene().build(3)


def test_a_kicked_door_swings_or_breaks(worlds):
    @jax.jit
    def kick(worlds, impulse):
        worlds = jw.step(worlds.bodies["door"].apply_impulse(impulse), 120)
        return worlds.bodies["door"].set_body_type("static", where=~worlds.joints["hinge"].is_broken)

    end = kick(worlds, np.array([[0, 10, 0], [0, -10, 0], [100, 0, 0]], np.float32))
    np.testing.assert_array_equal(end.bodies["door"].is_static, [True, True, False])
    np.testing.assert_allclose(end.joints["hinge"].position[:2], [0.75, 0], atol=2e-3)
    np.testing.assert_allclose(end.time, 1)
    assert jax.tree.leaves(jax.tree.map(jax.typeof, end)) == jax.tree.leaves(jax.tree.map(jax.typeof, worlds))


def other_value(row):
    if row.choices:
        return np.full(row.shape, row.choices[-1]), np.full(row.shape, len(row.choices) - 1)
    special = {"rotation": (0.6, 0, 0.8, 0), "inertia": np.diag([1, 2, 3]), "size": (0.3, 0, 0), "visual": False}
    plain = (
        (not row.default)
        if row.kind is bool
        else 3
        if row.kind is int
        else 0.25 + np.arange(np.prod(row.shape)).reshape(row.shape) / 16
    )
    value = special.get(row.name, plain)
    return value, value


@pytest.mark.parametrize(
    ("group", "item"), [("bodies", "ball"), ("shapes", "skin"), ("joints", "hinge"), ("actuators", "motor")]
)
def test_every_property_reads_back_from_the_scene_and_from_a_write(worlds, group, item):
    scene = make_scene()
    scene.add_joint("spare", "hinge", "ball")
    scene.actuators["motor"].set(joint="spare" if group == "joints" else None)
    scene.add_camera("eye")
    # These two number things of the scene's, and are tested with them.
    rows = [row for row in PROPERTIES[group].values() if row.name not in ("variant", "texture")]
    getattr(scene, group)[item].set(**{row.name: other_value(row)[0] for row in rows})
    built = getattr(scene.build(3), group)[item]
    for row in rows:
        value, stored = other_value(row)
        np.testing.assert_allclose(getattr(built, row.name)[2], stored, rtol=1e-6)
        if GROUPS[group].fields[row.name].optional:  # These worlds have no use for it.
            view = getattr(worlds, group)[item]
            assert same(view.set(**{row.name: getattr(view, row.name)}), worlds)
            with pytest.raises(ValueError, match=f"cannot change its `{row.name}` in this scene"):
                view.set(**{row.name: value})
        elif row.name == "kind":
            assert (worlds.actuators[item].set(kind="velocity").actuators[item].kind == 2).all()
            with pytest.raises(ValueError, match="need a scene that uses them"):
                worlds.actuators[item].set(kind=value)
        elif row.role != "fixed":
            written = getattr(worlds, group)[item].set(**{row.name: value}, where=[False, True, False])
            np.testing.assert_allclose(getattr(getattr(written, group)[item], row.name)[1], stored, rtol=1e-6)
            assert same(world(written, 0), world(worlds, 0))
            assert jax.tree.leaves(jax.tree.map(jax.typeof, written)) == jax.tree.leaves(
                jax.tree.map(jax.typeof, worlds)
            )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.permutations(range(3)), st.integers(1, 3), st.booleans(), st.integers(0, 2), st.integers(0, 99))
def test_a_write_changes_what_it_selects_and_nothing_else(worlds, order, count, by_world, where_rank, seed):
    random, items = np.random.default_rng(seed), order[:count]
    value, where = random.normal(size=(3, count, 3)[not by_world :]), random.random((3, count)[:where_rank]) < 0.6
    expected = np.array(worlds.bodies.position)
    expected[:, items] = np.where(where.reshape(where.shape + (1,) * (3 - where_rank)), value, expected[:, items])
    np.testing.assert_allclose(
        worlds.bodies[items].set(position=value, where=where).bodies.position, expected, rtol=1e-6
    )


def test_a_size_is_written_by_any_of_its_names(worlds):
    for resized in (worlds.shapes["skin"].set(size=0.3), worlds.shapes["skin"].set(radius=[0.3] * 3)):
        np.testing.assert_allclose(resized.shapes["skin"].size[0], (0.3, 0, 0))
    np.testing.assert_allclose(
        run(resized, 1.5).bodies["ball"].position[:, 2], resized.shapes["skin"].radius, atol=1e-4
    )
    assert jw.Capsule(0.1, 0.2).set(half_length=0.5).size.tolist() == [0.1, 0.5, 0]


def test_rank_alone_decides_between_worlds_and_items(worlds):
    np.testing.assert_array_equal(worlds.bodies.set(gravity_scale=[1, 2, 3]).bodies.gravity_scale, [[1, 2, 3]] * 3)
    np.testing.assert_array_equal(
        worlds.bodies["ball"].set(gravity_scale=[1, 2, 3]).bodies["ball"].gravity_scale, [1, 2, 3]
    )


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_a_different_body_in_each_world(worlds, transform):
    index = np.array([2, jw.NO_BODY, 1])
    written = transform(lambda w, i: w.bodies[i].set(mass=np.array([5.0, 6, 7])))(worlds, index)
    np.testing.assert_array_equal(written.bodies.mass[:, 1:], [[20, 5], [20, 2], [7, 2]])
    np.testing.assert_array_equal(transform(lambda w, i: w.bodies[i].mass)(written, index), [5, 0, 7])
    np.testing.assert_allclose(written.bodies.inertia[0, 2], 0.02 * np.eye(3), rtol=1e-6)
    assert not written.errors.any()


@pytest.mark.parametrize(
    ("write", "good", "bad"),
    [
        (lambda w, x: w.bodies["ball"].set(mass=x, gravity_scale=2), 3.0, -1.0),
        (lambda w, x: w.actuators["motor"].set(control=x), 3.0, np.nan),
        (lambda w, x: w.bodies["ball"].set_body_type(x), 2, 7),
        (lambda w, x: w.bodies[x].set(mass=3), 1, 3),
        (lambda w, x: w.joints["hinge"].set(limits=x), (0.0, 1.0), (1.0, 0.0)),
        (lambda w, x: w.bodies["ball"].apply_impulse(x), (1.0, 0, 0), (np.inf, 0, 0)),
        (lambda w, x: w.shapes["skin"].set(size=x), (1.0, 0, 0), (0.0, 1, 1)),
        (lambda w, x: w.set(gravity=x), (1.0, 0, 0), (np.nan, 0, 0)),
    ],
)
def test_a_bad_value_raises_if_concrete_and_flags_its_world_if_traced(worlds, write, good, bad):
    values = np.array([good, bad, good])
    with pytest.raises(ValueError, match=r"must be|no body number"):
        write(worlds, values)
    written = jax.jit(write)(worlds, values)
    np.testing.assert_array_equal(jw.step(written).errors, [0, jw.Error.BAD_VALUE, 0])
    assert same(world(written.clear_errors(), 1), world(worlds, 1))
    assert not same(world(written, 0), world(worlds, 0))
    assert not written.diverged.any()


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda w: w.bodies["dor"], ValueError, "no body named 'dor'. Did you mean 'door'"),
        (lambda w: w.bodies.postion, AttributeError, "Did you mean 'position'"),
        (lambda w: w.bodies["door"].set(mas=1), TypeError, "Did you mean 'mass'"),
        (
            lambda w: w.bodies["door"].set(mass=[1, -2, 1]),
            ValueError,
            "Body 'door' in world 1: `mass` must be .*, not -2",
        ),
        (
            lambda w: w.bodies["door"].set(position=[1, 2]),
            ValueError,
            r"`position` must have shape \(3,\), or \(3, 3\)",
        ),
        (lambda w: w.bodies["door"].set(mass="heavy"), TypeError, "a number"),
        (lambda w: w.bodies["door"].set(mass=1, where=[1, 0, 1]), TypeError, "boolean"),
        (lambda w: w.bodies["door"].set(mass=1, where=[True]), ValueError, "`where` must have shape"),
        (lambda w: w.bodies["door"].set_body_type("statik"), ValueError, "Did you mean 'static'"),
        (lambda w: w.bodies[np.array([0, 1])], ValueError, "give a list"),
        (lambda w: w.joints["hinge"].set(body_a="ball"), ValueError, "not rewirable"),
        (lambda w: w.shapes["skin"].set(density=1), TypeError, "fixed at build time"),
        (lambda w: w.qpos, ValueError, "from_file"),
        (lambda w: jw.step(w, 1.5), TypeError, "`steps` must be a Python int"),
        (lambda w: jw.rollout(w, 10, every=3), ValueError, "multiple of `every`"),
        (lambda w: jw.rollout(w, 10, lambda w, x: w, inputs=np.zeros(3)), ValueError, "each of the 10 groups"),
        (lambda w: jw.rollout(w, 10, lambda w, x: None), TypeError, "What `control` returns"),
        (lambda w: w.reset(make_scene().build(2)), ValueError, "one world or 3"),
    ],
)
def test_a_mistake_is_named(worlds, act, error, message):
    with pytest.raises(error, match=message):
        act(worlds)


def test_types_switch_per_world(worlds):
    moving = worlds.bodies["ball"].set(linear_velocity=(1, 2, 3), angular_velocity=(0, 0, 4))
    switched = moving.bodies["ball"].set_body_type(["static", "kinematic", "dynamic"])
    ball = run(switched.bodies["ball"].apply_impulse((2, 0, 0)), 0.5).bodies["ball"]
    np.testing.assert_allclose(ball.linear_velocity, [[0, 0, 0], [1, 2, 3], [2, 2, 3 - 4.905]], atol=1e-4)
    np.testing.assert_allclose(ball.position[:2], [[3, 0, 5], [3.5, 1, 6.5]], atol=1e-4)
    assert not worlds.bodies["ground"].set_body_type("dynamic").bodies["ground"].is_dynamic.any()


def test_an_impulse_off_centre_spins_the_body(worlds):
    ball = (
        worlds.bodies["ball"]
        .set(center_of_mass=(0, 0, 0.1))
        .bodies["ball"]
        .apply_impulse((2, 0, 0), (3, 0, 5.2))
        .bodies["ball"]
    )
    np.testing.assert_allclose(ball.angular_velocity[0], (0, 25, 0), rtol=1e-4)
    np.testing.assert_allclose(ball.linear_velocity[0], (1 - 2.5, 0, 0), rtol=1e-4)


def test_a_disabled_body_stays_put_and_its_joint_returns_with_it(worlds):
    away = run(worlds.bodies["door"].set(enabled=False, position=(1, 1, 3)), 0.2)
    assert not away.joints["hinge"].is_attached.any()
    back = run(away.bodies["door"].set(enabled=True), 0.2)
    assert back.joints["hinge"].is_attached.all()
    np.testing.assert_allclose(back.bodies["door"].position, [[1, 1, 3]] * 3, atol=1e-5)


def test_reset_restores_state_and_optionally_parameters(worlds):
    used = jw.step(
        worlds.bodies["door"].set(mass=5).bodies["door"].apply_impulse((100, 0, 0)).actuators.set(control=1), 200
    )
    assert used.joints.is_broken.all()
    for start in (worlds, make_scene().build(1), make_scene().build()):
        reset = used.reset(start, where=[True, False, True])
        assert same(world(reset, 0), world(worlds, 0))
        assert same(world(reset, 1), world(used, 1))
    kept = used.reset(worlds, keep_parameters=True)
    assert same(kept, worlds.bodies["door"].set(mass=5))


def test_rollout_is_the_loop_that_it_says(worlds):
    inputs = np.random.default_rng(0).normal(size=(4, 3, 1)).astype(np.float32) * 50
    end, angles = jw.rollout(
        worlds, 20, lambda w, x: w.actuators.set(control=x), lambda w: w.joints.position, every=5, inputs=inputs
    )
    looped = worlds
    for x, angle in zip(inputs, angles, strict=True):
        looped = jw.step(looped.actuators.set(control=x), 5)
        np.testing.assert_array_equal(looped.joints.position, angle)
    assert same(end, looped)


def test_one_world_composes_with_the_users_vmap(worlds):
    def fall(one, mass):
        return jw.step(one.bodies["ball"].set(mass=mass, force=(1, 0, 0)), 30)

    masses, one = jnp.array([1.0, 2, 3]), make_scene().build()
    assert (one.num_worlds, one.bodies.position.shape, worlds.num_worlds, worlds.backend) == (None, (3, 3), 3, "fused")
    assert same(jax.vmap(fall, (None, 0))(one, masses), fall(worlds, masses))


def test_substeps_are_shorter_steps():
    coarse, fine = make_scene(), make_scene()
    coarse.substeps, fine.dt = 4, fine.dt / 4
    a, b = run(coarse.build(3), 1.5), run(fine.build(3), 1.5)
    for read in (lambda w: w.bodies.position, lambda w: w.bodies.contact_force, lambda w: w.time):
        np.testing.assert_allclose(read(a), read(b), rtol=1e-6)
