"""A body that is another object in each world, beside scenes that have only that object."""

import jax
import mujoco
import numpy as np
import pytest

import jointwise as jw

_GROUND = """<mujoco><worldbody><geom name="ground" type="plane" size="0 0 1"/>
<body pos="2 0 1"><joint axis="0 1 0"/><geom size=".1" pos=".2 0 0"/></body></worldbody></mujoco>"""


def rock(seed, points=12):
    return jw.ConvexHull(np.random.default_rng(seed).uniform(-0.1, 0.1, (points, 3)), color=(seed / 9, 0.5, 0.2))


def variants():
    halves = [rock(3).set(position=(0.1, 0, 0)), rock(4).set(position=(-0.1, 0, 0), density=3000)]
    pebble = jw.ConvexHull(
        0.1 * (x := np.random.default_rng(0).normal(size=(80, 3))) / np.linalg.norm(x, axis=1)[:, None]
    )
    return [rock(1), rock(2, 6), jw.Box((0.1, 0.05, 0.07), friction=0.9), halves, pebble]


def scene_of(*shapes, imported=False, **options):
    scene = jw.Scene.from_mujoco(mujoco.MjModel.from_xml_string(_GROUND)) if imported else jw.Scene(dt=0.002)
    if not imported:
        scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("thing", *shapes, position=(0, 0, 0.16), angular_velocity=(1, 2, 0), **options)
    scene.add_camera("above", position=(0, 0, 0.6))
    return scene


def alone(variant, **options):
    return scene_of(*(variant if isinstance(variant, list) else [variant]), **options).build()


@pytest.fixture(scope="module")
def mixed():
    choose = jax.jit(lambda worlds, variant: worlds.bodies["thing"].set(variant=variant))
    return choose(scene_of(variants=variants()).build(5), np.arange(5))


@pytest.mark.parametrize("number", [1, 2, 3])
def test_each_moves_and_looks_as_it_does_alone(mixed, number):
    own = alone(variants()[number])
    for name in ("mass", "inertia", "center_of_mass"):
        np.testing.assert_array_equal(getattr(mixed.bodies["thing"], name)[number], getattr(own.bodies["thing"], name))
    found, expected = (jw.step(worlds, 150).bodies["thing"] for worlds in (mixed, own))
    assert expected.linear_velocity[2] > -1  # It has landed.
    np.testing.assert_allclose(found.position[number], expected.position, atol=1e-5)
    np.testing.assert_allclose(found.rotation[number], expected.rotation, atol=1e-4)
    ours, theirs = (jw.capture(worlds, "above", 24, 24) for worlds in (mixed, own))
    assert theirs.depth.min() < 0.5
    np.testing.assert_allclose(ours.depth[number], theirs.depth, atol=1e-5)
    np.testing.assert_allclose(ours.color[number], theirs.color, atol=1e-4)


def test_rays_and_pictures_meet_each_worlds_own(mixed):
    origins = np.stack([np.linspace(-0.2, 0.2, 21), np.zeros(21), np.ones(21)], -1)
    found, camera = jw.raycast(mixed, origins[None], (0, 0, -1)).distance, jw.Camera(target=(0, 0, 0.1), distance=1)
    for number in (3, 4):
        own = alone(variants()[number])
        np.testing.assert_allclose(found[number], jw.raycast(own, origins, (0, 0, -1)).distance, atol=1e-6)
    ours, theirs = jw.render(mixed, camera, world=4, width=40, height=30), jw.render(own, camera, width=40, height=30)
    assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_they_stay_on_the_fast_path():
    worlds = scene_of(variants=variants()[:2], imported=True).build(2).bodies["thing"].set(variant=[0, 1])
    found, single = jw.step(worlds, 150), alone(variants()[1], imported=True)
    expected, touches = jw.rollout(single, 150, record=lambda worlds: worlds.contacts.valid)
    assert found.on_fast_path.all() and touches.any()
    np.testing.assert_allclose(found.bodies["thing"].position[1], expected.bodies["thing"].position, atol=1e-5)


def test_hulls_share_one_shape_and_are_stored_once():
    worlds = scene_of(variants=[rock(i % 3) for i in range(100)]).build()
    assert worlds.shapes.names == ("ground", "thing")
    once = scene_of(variants=[rock(i) for i in range(3)]).build()
    assert len(worlds._topology.layout.mesh_tables.vertices) == len(once._topology.layout.mesh_tables.vertices)


def test_a_choice_writes_only_what_the_variants_differ_in(mixed):
    rough = mixed.shapes["thing"].set(friction=2.0).bodies["thing"].set(variant=1, mass=7, where=np.arange(5) == 0)
    assert rough.bodies["thing"].variant.tolist() == [1, 1, 2, 3, 4]
    assert (rough.shapes["thing"].friction == 2).all()
    np.testing.assert_array_equal(rough.shapes["thing"].size[0], mixed.shapes["thing"].size[1])
    own = mixed.bodies["thing"]
    np.testing.assert_allclose(rough.bodies["thing"].inertia[0], own.inertia[1] * 7 / own.mass[1], rtol=1e-5)
    heavy = mixed.bodies["ground"].set(mass=5)
    jax.tree.map(np.testing.assert_array_equal, heavy.bodies.set(variant=heavy.bodies.variant), heavy)


def test_a_scene_can_start_with_another_and_change_them_all(mixed):
    scene = scene_of(variants=variants(), variant=3)
    jax.tree.map(np.testing.assert_array_equal, scene.build().shapes.size[1], mixed.shapes.size[3, 1])
    assert scene.bodies["thing"].mass == pytest.approx(mixed.bodies["thing"].mass[3])
    scene.shapes["thing"].set(friction=0.1)
    assert scene.build().bodies["thing"].set(variant=1).shapes["thing"].friction == pytest.approx(0.1)


def test_they_are_saved_and_described(mixed, tmp_path):
    jw.save(tmp_path / "worlds.npz", mixed)
    jax.tree.map(np.testing.assert_array_equal, jw.load(tmp_path / "worlds.npz"), mixed)
    again = jw.Scene.from_dict(scene_of(variants=variants()).to_dict()).build(5)
    jax.tree.map(np.testing.assert_array_equal, again.bodies["thing"].set(variant=np.arange(5)), mixed)


def test_a_variant_out_of_range_is_refused_or_flagged(mixed):
    for body, variant in (("thing", 5), ("thing", -1), ("ground", 1)):
        with pytest.raises(ValueError, match="no such `variant`"):
            mixed.bodies[body].set(variant=variant)
    after = jax.jit(lambda variant: mixed.bodies["thing"].set(variant=variant))(np.array([5, -1, 2, 3, 4]))
    assert after.errors.tolist() == [jw.Error.BAD_VALUE] * 2 + [0] * 3
    jax.tree.map(np.testing.assert_array_equal, after.clear_errors(), mixed)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"variants": []}, "not empty"),
        ({"variants": [jw.Sphere(1), 3]}, "variant 1: 3 is not a shape"),
        ({"variants": [jw.Plane()]}, "not convex"),
        ({"variants": [jw.Sphere(1)] * 4097}, "at most 4,096 variants"),
        ({"variants": [jw.Sphere(1)], "variant": 1}, "no variant 1"),
        ({"variants": [jw.Sphere(1, name="a"), jw.Box((1, 1, 1), name="a")]}, "alike in kind"),
    ],
)
def test_bad_variants_are_named(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        scene_of(**options)
