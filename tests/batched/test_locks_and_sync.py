"""Characters and cars lock and restore their body's type, and sync messages carry it."""

import json

import numpy as np
import pytest
from rigs import length, run, same, world

import jointwise as jw

INPUTS = {"characters": {"forward": 1}, "cars": {"accelerator": 1}}
either = pytest.mark.parametrize("group", INPUTS)


def make_scene(*groups):
    scene = jw.Scene(dt=1 / 60)
    scene.add_body("platform", jw.Box((8, 8, 0.5)), type="static", position=(0, 0, -0.5))
    scene.add_body("it", jw.Box((0.5, 0.25, 0.15)), position=(0, 0, 1), mass=1500)
    for group in groups:
        getattr(scene, "add_" + group[:-1])("it")
    return scene


def switched(worlds, group, enabled):
    return getattr(worlds, group)["it"].set(enabled=enabled)


def typed(worlds, kind):
    return worlds.bodies["it"].set_body_type(kind)


def type_of(worlds):
    return jw.BODY_TYPES[worlds.bodies["it"].type]


def assert_locked(worlds):
    assert type_of(worlds) == "dynamic"
    assert same(typed(worlds, "static"), worlds)
    assert same(typed(worlds, "kinematic"), worlds)


def lands_and_goes(worlds, group):
    landed = run(worlds, 2)
    end = run(getattr(landed, group)["it"].set(**INPUTS[group]), 1)
    assert getattr(landed, group)["it"].is_on_floor & getattr(end, group)["it"].is_on_floor
    assert end.bodies["it"].position[0] - landed.bodies["it"].position[0] > 0.5
    return end


def assert_hangs(worlds):
    placed = worlds.bodies["it"].set(position=(0, 0, 3), linear_velocity=0, angular_velocity=0)
    end = run(placed, 1)
    assert (type_of(end), length(end.bodies["it"].position - np.array([0, 0, 3]))) == ("kinematic", 0)
    return end


@either
def test_the_lock_holds_from_the_start_and_off_the_edge(group):
    worlds = make_scene(group).build()
    assert_locked(worlds)
    going = lands_and_goes(typed(worlds, "static"), group)
    assert_locked(going)
    assert run(typed(going, "kinematic"), 3).bodies["it"].position[2] < -1


@either
def test_activating_restores_the_type_and_parameters_do_not(group):
    moving = lands_and_goes(make_scene(group).build(), group)
    inactive = switched(moving, group, False)
    assert same(inactive._data.bodies, moving._data.bodies)
    parameter = {
        "cars": {"back_wheel_drive": True, "accelerator": 0},
        "characters": {"jump_height": 1, "forward": 0, "yaw": 1},
    }
    hanging = assert_hangs(getattr(assert_hangs(typed(inactive, "kinematic")), group)["it"].set(**parameter[group]))
    assert not getattr(hanging, group)["it"].is_on_floor
    active = switched(hanging, group, True)
    assert_locked(active)
    lands_and_goes(active, group)


def test_types_and_locks_work_on_a_disabled_body():
    disabled = switched(make_scene("characters").build(), "characters", False).bodies["it"].set(enabled=False)
    assert type_of(run(typed(disabled, "static"), 0.1).bodies["it"].set(enabled=True)) == "static"
    active = switched(typed(disabled, "static"), "characters", True)
    assert_locked(active)
    lands_and_goes(active.bodies["it"].set(enabled=True), "characters")


def test_a_car_and_a_character_on_one_body():
    both = make_scene("characters", "cars").build()
    assert_locked(both)
    run(both.cars["it"].set(accelerator=1, steering=1).characters["it"].set(sideways=1, jump=True), 3)
    walker = switched(both, "cars", False)
    assert_locked(walker)
    neither = switched(lands_and_goes(walker, "characters"), "characters", False)
    hidden = typed(assert_hangs(typed(neither, "kinematic")).bodies["it"].set(enabled=False), "static")
    assert type_of(hidden) == "static"
    driver = switched(hidden, "cars", True)
    assert_locked(driver)
    lands_and_goes(driver.bodies["it"].set(enabled=True), "cars")


@either
def test_its_body_must_be_dynamic_and_have_a_shape(group):
    scene = make_scene(group)
    scene.bodies["it"].set(type="kinematic")
    with pytest.raises(ValueError, match="'it' needs a dynamic body, not a kinematic one"):
        scene.build()
    scene.bodies["it"].set(type="dynamic").shapes[0].set(collision_type=0, collision_affinity=0)
    with pytest.raises(ValueError, match="needs a body with a shape"):
        scene.build()


def source(*groups):
    state = {
        "position": (1, 2, 3.3),
        "rotation": (0.6, 0, 0.8, 0),
        "linear_velocity": (0.1, 0, 0),
        "angular_velocity": (0, 0, 2),
    }
    worlds = make_scene(*groups).build(2)
    for group in groups:
        worlds = switched(worlds, group, [True, False])
    return worlds.bodies["it"].set(type="kinematic", layers=33, masks=7, **state, where=[False, True])


@pytest.mark.parametrize("groups", [(), ("characters",), ("characters", "cars")])
def test_a_message_makes_a_replica_equal(groups):
    sent, replica = source(*groups), make_scene(*groups).build(2)
    message = json.loads(json.dumps(jw.sync_message(sent, "it", world=1), allow_nan=False))
    assert message["body_type"] == "kinematic"
    assert same(jw.apply_sync(replica, "it", message | {"sleeping": True}, where=np.array([False, True])), sent)
    assert same(jw.apply_sync(world(sent, 1), "it", jw.sync_message(sent, "it")), world(sent, 0))


def test_an_older_message_leaves_the_type_alone():
    message = jw.sync_message(source(), "it", 1)
    del message["body_type"]
    assert same(jw.apply_sync(make_scene().build(), "it", message), typed(world(source(), 1), "dynamic"))
    assert same(jw.apply_sync(source(), "it", {}), source())


def test_a_message_obeys_the_lock_and_leaves_a_static_body_still():
    message = jw.sync_message(source(), "it", 1)
    assert type_of(jw.apply_sync(make_scene("cars").build(), "it", message)) == "dynamic"
    still = jw.apply_sync(make_scene().build(), "it", message | {"body_type": "static"})
    assert (type_of(still), still.bodies["it"].linear_velocity.any()) == ("static", False)


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"position": [9, 9, 9], "body_type": "Dynamic"}, "`body_type` cannot be 'Dynamic'. Did you mean 'dynamic'"),
        ({"body_type": 1}, "`body_type` must be one of 'static'"),
        ({"position": [1, 2]}, r"`position` must have shape \(3,\)"),
        ({"linear_velocity": 1}, r"`linear_velocity` must have shape \(3,\)"),
        ({"position": "here"}, "`position` must be a number"),
        ({"rotation": [0, 0, 0, 0]}, "unit quaternion"),
        ({"layers": 300}, "from 0 to 255"),
        ({"car_active": "yes"}, "`car_active` must be true or false"),
        ('{"layers": 1}', "must be a dict, not str. Parse it"),
    ],
)
def test_a_malformed_message_is_named(message, cause):
    with pytest.raises((ValueError, TypeError), match=f"sync message.*{cause}"):
        jw.apply_sync(source(), "it", message)
