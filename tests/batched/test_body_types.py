import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigs import PLACEMENTS, G, length, run, same, watch, world

import jointwise as jw
from jointwise import paths
from jointwise.testing import angular_momentum, momentum


def make_scene(dt=1 / 60):
    scene = jw.Scene(dt=dt)
    scene.add_body("ground", jw.Box((20, 20, 0.5)), type="kinematic", position=(0, 0, -0.5))
    scene.add_body("box", jw.Box((0.1, 0.1, 0.1)), type="kinematic", position=(0, 0, 10), mass=2)
    scene.add_controller("ground", functions=[swaying])
    scene.add_controller("box")
    return scene


def swaying(t):
    return jnp.array([0.1 * (1 - jnp.cos(np.pi * t)), 0, -0.5])


def box(worlds):
    return worlds.bodies["box"]


def test_a_kinematic_box_hangs_until_it_is_dynamic():
    worlds = run(make_scene().build(), 1)
    assert box(worlds).position[2] == 10
    assert float(box(run(box(worlds).set_body_type("dynamic"), 1)).position[2]) == pytest.approx(10 - 4.9, abs=0.1)


def test_velocity_is_kept_except_by_way_of_static():
    start = box(make_scene().build(2)).set(type="dynamic", linear_velocity=(1, 2, 3), angular_velocity=(0, 0, 4))
    back = box(box(start).set_body_type(["kinematic", "static"])).set_body_type("dynamic")
    assert same(world(back, 0), world(start, 0))
    assert not np.any([box(back).linear_velocity[1], box(back).angular_velocity[1]])


def test_an_impulse_acts_on_the_type_of_the_moment():
    worlds = make_scene().build()
    assert box(box(box(worlds).set_body_type("dynamic")).apply_impulse((10, 0, 0))).linear_velocity[0] == 5
    assert box(box(box(worlds).apply_impulse((10, 0, 0))).set_body_type("dynamic")).linear_velocity[0] == 0


def test_a_scripted_body_keeps_its_momentum_when_it_turns_dynamic():
    worlds = run(make_scene().build().controllers["box"].move_to((2, 0, 10), 1), 0.5)
    np.testing.assert_allclose(box(run(box(worlds).set_body_type("dynamic"), 1)).linear_velocity, (2, 0, -G), atol=1e-4)


def test_momentum_across_a_type_switch():
    """Case 21."""
    start = box(make_scene(0.001).build(3)).set(linear_velocity=(1, 0, 2), angular_velocity=(0, 0, 3))
    dynamic = box(start).set_body_type("dynamic")
    np.testing.assert_allclose(momentum(dynamic), [(2, 0, 4)] * 3, rtol=1e-6)
    np.testing.assert_allclose(angular_momentum(dynamic), [(0, 0, 0.04)] * 3, rtol=1e-6, atol=1e-9)
    assert same(box(box(dynamic).set_body_type("kinematic")).set_body_type("dynamic"), dynamic)
    end, heights = watch(
        box(dynamic).set_body_type("static", where=np.arange(3) == 1), 1, lambda w: box(w).position[0, 2]
    )
    assert heights.max() - 10 == pytest.approx(0.203874, abs=1.5e-3)
    assert same(*((box(one).position[1], box(one).rotation[1]) for one in (start, end)))
    assert same(
        world(end, slice(0, 3, 2)), world(watch(dynamic, 1, lambda w: box(w).position[0, 2])[0], slice(0, 3, 2))
    )


def test_a_platform_under_pose_targets_carries_a_box():
    """Case 18: a jump to 1 m/s, a sway, and a steady rise."""
    worlds = make_scene(0.002).build(3).shapes["box"].set(half_extents=(0.1, 0.1, 0.05))
    worlds = run(
        box(worlds).set(type="dynamic", position=(0, 0, 0.05), mass=1, inertia=np.array([5, 5, 8]) / 1200), 0.2
    )
    routes = (
        paths.Linear((0, 0, -0.5), (10, 0, -0.5), 10),
        paths.Parametric(swaying, 10),
        paths.Parabolic((0, 0, -0.5), (0, 0, 0), (0, 0, 2)),
    )
    for i, route in enumerate(routes):
        worlds = worlds.controllers["ground"].follow_path(route, where=np.arange(3) == i)
    end, (positions, force) = watch(worlds, 10, lambda w: (w.bodies.position, box(w).contact_force[2, 2]))
    slip, times = positions[:, :, 0, 0] - positions[:, :, 1, 0], 0.002 * np.arange(1, 5001)
    assert slip[-1, 0] == pytest.approx(0.101937, abs=2e-3)
    assert float(box(end).linear_velocity[0, 0]) == pytest.approx(1, abs=1e-3)
    assert np.abs(slip[:, 1]).max() < 5e-4
    np.testing.assert_allclose(force[5:2000], 11.81, rtol=0.005)
    np.testing.assert_allclose(
        positions[:, :, 0], np.stack([route.position(times) for route in routes], 1), atol=1e-5, rtol=1e-6
    )


@pytest.mark.parametrize("place", PLACEMENTS, ids=["upright", "awkward"])
def test_a_scripted_anchor_gives_its_joint_a_steady_load(place):
    scene = place.scene(0.002)
    scene.add_body("weight", mass=10, **place.body(0, 0, -0.3))
    scene.add_joint("joint", "fixed", "weight", "base", break_force=99)
    scene.add_controller("base")
    worlds = scene.build().controllers["base"].move_to(place.origin + 3 * place.velocity, 3)
    np.testing.assert_allclose(length(watch(worlds, 2.9, lambda w: w.joints["joint"].force)[1]), 98.1, rtol=1e-3)


def test_filters_follow_the_type():
    """Each world: the ground's type, layers and masks; then the box's masks."""
    rows = [
        ("static", 17, 17, 17),
        ("static", 17, 17, 16),
        ("kinematic", 17, 17, 16),
        ("static", 1, 0, 17),
        ("kinematic", 1, 17, 17),
    ]
    kind, layers, masks, own = zip(*rows, strict=True)
    worlds = make_scene().build(5).bodies["ground"].set(layers=layers, masks=masks).bodies["ground"].set_body_type(kind)
    worlds = box(box(worlds).set(type="static", position=(0, 0, 0.5), masks=own)).set_body_type("dynamic")
    end = run(worlds, 1)
    assert (np.abs(box(end).position[:, 2] - 0.1) < 1e-3).tolist() == [True, False, True, True, False]
    np.testing.assert_array_equal([end.bodies["ground"].layers, box(end).masks], [layers, own])


def test_either_half_of_the_layers_is_edited_alone():
    scene = make_scene()
    assert scene.bodies["box"].set(static_layers=6).layers == 0x16
    worlds = box(scene.build(2)).set(moving_layers=[9, 0])
    assert box(worlds).layers.tolist() == [0x96, 0x06]
    assert box(box(worlds).set(static_layers=15)).moving_layers.tolist() == [9, 0]
    with pytest.raises(ValueError, match="`static_layers` must be a whole number from 0 to 15"):
        box(worlds).set(static_layers=16)


def test_a_mesh_stays_static_and_a_bad_type_is_refused():
    scene, mesh = make_scene(), jw.Mesh(np.eye(3), [[0, 1, 2]])
    with pytest.raises(ValueError, match=r"has a Mesh.*type='static'"):
        scene.add_body("terrain", mesh)
    with pytest.raises(ValueError, match="`faces` must be whole numbers below 3"):
        jw.Mesh(np.eye(3), [[0, 1, 3]])
    scene.add_body("terrain", mesh, type="static")
    with pytest.raises(ValueError, match="'ground' has `functions`, which data cannot hold"):
        scene.to_dict()
    scene.controllers["ground"].set(functions=[])
    worlds = jw.Scene.from_dict(scene.to_dict()).build(2)
    assert same(worlds.bodies["terrain"].set_body_type(["dynamic", "kinematic"]), worlds)
    with pytest.raises(ValueError, match="`type` cannot be 'bogus'"):
        box(worlds).set_body_type("bogus")
    after = jax.jit(lambda w, code: box(w).set_body_type(code))(worlds, np.array([1, 3]))
    assert (after.errors.tolist(), box(after).is_dynamic.tolist()) == ([0, jw.Error.BAD_VALUE], [True, False])


def test_each_world_switches_and_takes_commands_at_its_own_times_as_it_would_alone():
    count, groups, random = 4096, 40, np.random.default_rng(0)
    inputs = {
        "event": random.integers(0, 16, (groups, count)),
        "type": random.integers(0, 3, (groups, count)),
        "target": random.uniform((-1, -1, 0.1), 1, (groups, count, 3)).astype(np.float32),
        "seconds": random.uniform(0.05, 0.5, (groups, count)).astype(np.float32),
    }

    def control(worlds, x):
        event, target, seconds = x["event"], x["target"], x["seconds"]
        worlds = box(worlds).set_body_type(x["type"], where=event < 3)
        worlds = box(worlds).apply_impulse(target, where=event == 2)
        worlds = worlds.controllers["box"].move_to(target, seconds, where=event == 3)
        worlds = worlds.controllers["box"].follow_path(paths.Circular(target, 0.3, 1 / seconds), True, where=event == 4)
        worlds = worlds.controllers["box"].rotate_to((0.6, 0, 0.8, 0), seconds, where=event == 5)
        return worlds.controllers["box"].cancel(where=event == 6)

    @jax.jit
    def play(worlds, inputs):
        return jw.rollout(worlds, 3 * groups, control, every=3, inputs=inputs)[0]

    start = box(make_scene().build(count)).set(position=(0, 0, 0.5))
    together = play(start, inputs)
    jw.check(together)
    assert np.bincount(box(together).type).min() > 1000
    chosen = np.arange(5, count, 16)
    alone = [play(world(start, i), {name: x[:, i] for name, x in inputs.items()}) for i in chosen]
    alone, together = jax.tree.map(lambda *x: np.stack(x), *alone), world(together, chosen)
    assert play._cache_size() == 2
    assert same(
        *(
            (w.bodies.type, w.controllers.command_generation, w.controllers.translation_active)
            for w in (alone, together)
        )
    )
    np.testing.assert_allclose(alone.bodies.position, together.bodies.position, atol=1e-3)


def test_a_scene_without_drivers_has_no_arrays_for_them():
    scene = jw.Scene()
    scene.add_body("box")
    worlds = scene.build()
    assert set(worlds._data) == {"world", "bodies", "shapes", "joints", "joint_state", "actuators", "contacts"}
    assert worlds.cars.names == ()
    with pytest.raises(ValueError, match=r"no characters. See `Scene.add_character`"):
        _ = worlds.characters.is_on_floor
    with pytest.raises(ValueError, match="no controller named 'box'"):
        worlds.controllers["box"].cancel()
