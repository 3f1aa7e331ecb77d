"""The controller's rules, on its own and in a world."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigs import G, length, same, world

import jointwise as jw
from jointwise import paths

DT, ORIGIN, TEN = 1 / 60, (0, 0, 0), (10, 0, 0)
THREE_QUARTERS = np.array([-0.7071, 0, 0, 0.7071], np.float32)


def along_x(t):
    return jnp.array([t, 0, 0])


def make_scene(dt=DT, substeps=1):
    scene = jw.Scene(dt=dt, substeps=substeps)
    scene.add_controller(scene.add_body("body", type="kinematic"), max_points=4, functions=[along_x])
    return scene


@jax.jit
def step_alone(controller, transform, steps, dt):
    start = controller.step(transform, dt)
    return jax.lax.fori_loop(1, steps, lambda _, state: state[0].step(state[1], dt), start)


@jax.jit
def step_worlds(worlds, steps):
    return jax.lax.fori_loop(0, steps, lambda _, worlds: jw.step(worlds), worlds)


class Alone:
    def __init__(self, count=None):
        self.controller, self.body = jw.KinematicController(4, [along_x], count), jw.Transform()

    def command(self, name, *arguments, **options):
        self.controller = getattr(self.controller, name)(*arguments, **options)
        return self

    def place(self, **pose):
        self.body = self.body._replace(**pose)
        return self

    def step(self, steps):
        self.controller, self.body = step_alone(self.controller, jw.Transform(*map(np.asarray, self.body)), steps, DT)
        return self


class InWorld:
    def __init__(self, count=None):
        self.worlds = make_scene().build(count)

    controller = property(lambda self: self.worlds.controllers["body"])
    body = property(lambda self: self.worlds.bodies["body"])

    def command(self, name, *arguments, **options):
        self.worlds = getattr(self.controller, name)(*arguments, **options)
        return self

    def place(self, **state):
        self.worlds = self.body.set(**state)
        return self

    def step(self, steps):
        self.worlds = step_worlds(self.worlds, steps)
        return self


both_ways = pytest.mark.parametrize("rig", [Alone, InWorld])


def state(rig):
    controller = rig.controller
    return int(controller.command_generation), bool(controller.translation_active), bool(controller.rotation_active)


def at(rig, *position):
    return np.allclose(rig.body.position, position, atol=1e-5)


def yaw(rig):
    w, _, _, z = np.asarray(rig.body.rotation, float)
    return np.degrees(np.arctan2(2 * w * z, w * w - z * z))


def test_an_idle_controller_writes_nothing():
    pose = {"position": np.float32([0.1, 0.2, 0.3]), "rotation": THREE_QUARTERS}
    rig = Alone().place(**pose, version=7).step(100)
    assert state(rig) == (0, False, False)
    assert same(rig.body, jw.Transform(**pose, version=7))


@both_ways
def test_a_move(rig):
    rig = rig().command("move_to", TEN, 1)
    assert (state(rig), at(rig, 0, 0, 0)) == ((1, True, False), True)
    assert at(rig.step(30), 5, 0, 0)
    assert state(rig.step(29)) == (1, True, False)
    assert (state(rig.step(1)), rig.body.position.tolist()) == ((1, False, False), [10, 0, 0])


@pytest.mark.parametrize("dt", [1 / 60, *(pytest.param(dt, marks=pytest.mark.slow) for dt in (1 / 120, 0.01))])
def test_a_command_of_n_steps_ends_on_step_n_exactly_on_its_target(dt):
    lengths, ends = (
        [0, 0.3, 1, 2.5, 3, 7, 60, 120, 36_000, 99_999, 100_000],
        [1, 1, 1, 3, 3, 7, 60, 120, 36_000, 99_999, 100_000],
    )
    target, worlds = np.float32([0.1, -7.3, 1e3]), make_scene(dt).build(len(ends))
    worlds = worlds.controllers["body"].move_to(target, np.multiply(lengths, dt))
    worlds = jax.jit(lambda w, d: w.controllers["body"].rotate_to(THREE_QUARTERS, d))(worlds, np.multiply(lengths, dt))
    end, active = jw.rollout(
        worlds, 100_001, record=lambda w: (w.controllers.translation_active, w.controllers.rotation_active)
    )
    assert [(1 + channel.sum(0)[:, 0]).tolist() for channel in active] == [ends] * 2
    assert (end.bodies.position == target).all()
    assert (end.bodies.rotation == THREE_QUARTERS).all()


@both_ways
def test_a_command_starts_from_where_the_body_is_when_it_first_runs(rig):
    rig = rig().command("move_to", TEN, 1).command("rotate_to", (1, 0, 0, 0), 1)
    rig.place(position=(4, 0, 0), rotation=(np.cos(np.pi / 6), 0, 0, 0.5)).step(1)
    assert (at(rig, 4.1, 0, 0), yaw(rig)) == (True, pytest.approx(59, abs=1e-3))


@both_ways
def test_a_replacement_starts_with_no_jump_and_copies_its_target(rig):
    target = np.array([5.0, 6, 0])
    rig = rig().command("move_to", TEN, 1).step(30).command("move_to", target, 1)
    target[:] = 0
    assert at(rig.step(1), 5, 0.1, 0)


def test_the_channels_are_independent_and_each_counts_its_writes():
    rig = Alone().command("move_to", TEN, 2).command("rotate_to", THREE_QUARTERS, 1).step(60)
    assert (state(rig), rig.body.version) == ((2, True, False), 120)
    assert rig.step(60).body.version == rig.step(5).body.version == 180


@both_ways
def test_a_turn_takes_the_shortest_arc_and_ends_on_the_given_components(rig):
    turning = rig().command("rotate_to", THREE_QUARTERS, 1)
    assert yaw(turning.step(30)) == pytest.approx(-45, abs=1e-3)
    assert (turning.step(30).body.rotation == THREE_QUARTERS).all()
    still = rig().command("rotate_to", (-1, 0, 0, 0), 1)
    assert still.step(30).body.rotation.tolist() == [1, 0, 0, 0]
    assert still.step(30).body.rotation.tolist() == [-1, 0, 0, 0]


@both_ways
def test_cancelling(rig):
    rig = rig().command("move_to", TEN, 1).command("rotate_to", THREE_QUARTERS, 1).step(30)
    assert state(rig.command("cancel_translation")) == (3, False, True)
    assert (at(rig.step(15), 5, 0, 0), yaw(rig)) == (True, pytest.approx(-67.5, abs=1e-3))
    assert state(rig.command("cancel_rotation")) == (4, False, False)
    assert yaw(rig.step(15)) == pytest.approx(-67.5, abs=1e-3)
    assert state(rig.command("cancel_translation").command("cancel")) == (7, False, False)


@both_ways
def test_paths_and_moves_replace_each_other_and_leave_the_turn_alone(rig):
    rig = rig().command("move_to", TEN, 1).command("rotate_to", THREE_QUARTERS, 1).step(10)
    assert at(rig.command("follow_path", paths.Linear((0, 1, 0), (0, 7, 0), 1), loop=True).step(10), 0, 2, 0)
    assert at(rig.command("move_to", (0, 2, 6), 1).step(10), 0, 2, 1)
    assert (state(rig), yaw(rig)) == ((4, True, True), pytest.approx(-45, abs=1e-3))


@both_ways
def test_a_circle_with_and_without_looping(rig):
    rig = rig(2).command("follow_path", paths.Circular(ORIGIN, 2, np.pi / 2), loop=[False, True])
    np.testing.assert_allclose(length(rig.step(1).body.position), 2, rtol=1e-6)
    assert at(rig.step(59), 0, 2, 0)
    assert rig.step(179).controller.translation_active.tolist() == [True, True]
    assert (at(rig.step(1), 2, 0, 0), rig.controller.translation_active.tolist()) == (True, [False, True])
    assert at(rig.step(60), (2, 0, 0), (0, 2, 0))


def test_a_loop_keeps_its_phase_for_an_hour():
    speeds = np.array([np.pi / 2, 1.2345, -7.7, 0.01])
    worlds = make_scene().build(4).controllers["body"].follow_path(paths.Circular(ORIGIN, 10, speeds), loop=True)
    exact = 10 * np.stack([np.cos(3600 * speeds), np.sin(3600 * speeds), 0 * speeds], 1)
    assert length(jw.step(worlds, 3600 * 60).bodies["body"].position - exact).max() < 1e-4


@both_ways
def test_a_path_with_no_proper_duration_never_ends(rig):
    path = paths.Parametric(along_x, [np.inf, 0, -1, np.nan] * 2)
    rig = rig(8).command("follow_path", path, loop=np.arange(8) > 3).step(600)
    assert at(rig, 10, 0, 0)
    assert rig.controller.translation_active.all()
    assert not getattr(rig, "worlds", rig.controller).errors.any()


@both_ways
def test_a_paths_duration_is_read_on_every_step(rig):
    rig = rig().command("follow_path", paths.Parametric(along_x, 2)).step(30).command("set", duration=1)
    assert state(rig.step(29)) == (1, True, False)
    assert (state(rig.step(1)), at(rig, 1, 0, 0)) == ((1, False, False), True)


def test_each_world_follows_its_own_kind_of_path_and_has_its_velocity():
    points = [(0, 0, 0), (1, 0, 0), (1, 4, 0), (-2, 3, 1)]
    kinds = [
        paths.Linear(*points[2:], 2),
        paths.Parabolic(*points[1:], duration=2),
        paths.Ballistic(ORIGIN, (2, 0, 9.81)),
        paths.Circular(points[2], 2, 1),
        paths.Elliptical(points[2], 2, 1, 1),
        paths.Bezier(*points, 2),
        paths.CatmullRom(points[:3], 2),
        paths.DampedSpring(*points[2:], 0.3, 0.2),
        paths.Parametric(along_x, 2),
    ]
    rig = InWorld(9)
    for i, path in enumerate(kinds):
        rig.command("follow_path", path, where=np.arange(9) == i)
    np.testing.assert_allclose(rig.step(45).body.position, [path.position(0.75) for path in kinds], atol=1e-5)
    np.testing.assert_allclose(rig.body.linear_velocity, [path.velocity(0.75 - DT / 2) for path in kinds], atol=2e-3)


@both_ways
@pytest.mark.parametrize(
    ("command", "message"),
    [
        (("move_to", TEN, -1), "`duration` must be finite and at least 0, not -1"),
        (("move_to", TEN, np.inf), "not inf"),
        (("rotate_to", THREE_QUARTERS, np.nan), "not nan"),
        (("rotate_to", (0, 0, 0, 0), 1), "unit quaternion"),
        (("move_to", (0, np.nan, 0)), "`position` must be finite"),
        (("follow_path", paths.CatmullRom(np.eye(5, 3), 1)), "spline of 5 points. Raise its `max_points`"),
        (("follow_path", paths.Parametric(lambda t: (t, t, t), 1)), "not among its `functions`"),
        (("follow_path", paths.Circular(ORIGIN, [1, 2, 3], 1)), "`path` must have shape"),
        (("follow_path", along_x), "one of `jw.paths`"),
    ],
)
def test_a_bad_concrete_command_raises(rig, command, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rig(2).command(*command)


@both_ways
@pytest.mark.parametrize(
    "command",
    [
        lambda controller, x: controller.move_to(ORIGIN, x),
        lambda controller, x: controller.rotate_to((1, 0, 0, 0), x),
        lambda controller, x: controller.follow_path(paths.Linear(ORIGIN, TEN, x)),
    ],
)
def test_a_bad_traced_command_flags_its_world_and_leaves_the_old_one_running(rig, command):
    rig, durations = rig(4).command("move_to", TEN, 1).step(30), np.array([2, -1, np.inf, np.nan])
    if isinstance(rig, Alone):
        rig.controller = flagged = jax.jit(command)(rig.controller, durations)
    else:
        rig.worlds = flagged = jax.jit(lambda w, x: command(w.controllers["body"], x))(rig.worlds, durations)
    assert flagged.errors.tolist() == [0] + [jw.Error.BAD_VALUE] * 3
    assert rig.controller.command_generation.tolist() == [2, 1, 1, 1]
    assert (rig.step(30).body.position[1:] == np.array(TEN)).all()


def test_a_command_on_a_dynamic_body_is_frozen_and_flagged():
    rig = InWorld().place(type="dynamic").command("move_to", TEN, 1).step(30)
    np.testing.assert_allclose(rig.body.linear_velocity, (0, 0, -G / 2), atol=1e-5)
    assert (state(rig), rig.controller.conflict) == ((1, True, False), True)
    assert (state(rig.place(type="kinematic").step(59)), rig.controller.conflict) == ((1, True, False), False)
    assert (state(rig.step(1)), rig.body.position.tolist()) == ((1, False, False), [10, 0, 0])
    assert not rig.place(type="dynamic").step(1).controller.conflict


@pytest.mark.parametrize(("freeze", "conflict"), [({"type": "static"}, True), ({"enabled": False}, False)])
def test_a_frozen_command_keeps_the_time_it_had_left(freeze, conflict):
    rig = InWorld().command("move_to", TEN, 1).step(20)
    position = rig.body.position
    assert rig.place(**freeze).step(100).controller.conflict == conflict
    assert same(rig.body.position, position)
    assert state(rig.place(type="kinematic", enabled=True).step(39)) == (1, True, False)
    assert (state(rig.step(1)), at(rig, *TEN)) == ((1, False, False), True)


def test_a_scripted_body_has_the_velocity_of_its_motion_and_the_poses_of_a_standalone_one():
    rig, alone = (
        one().command("move_to", TEN, 1).command("rotate_to", THREE_QUARTERS, 0.5) for one in (InWorld, Alone)
    )
    for step in range(1, 63):
        body, transform = rig.step(1).body, alone.step(1).body
        np.testing.assert_allclose(np.append(body.position, body.rotation), np.append(*transform[:2]), atol=1e-6)
        np.testing.assert_allclose(body.linear_velocity, (10 * (step <= 60), 0, 0), atol=1e-5)
        np.testing.assert_allclose(body.angular_velocity, (0, 0, -np.pi * (step <= 30)), atol=1e-4)
    np.testing.assert_allclose(rig.command("move_to", (11, 0, 0)).step(1).body.linear_velocity, (60, 0, 0), rtol=1e-6)


def test_only_velocity_that_came_from_a_command_is_dropped():
    rig = InWorld(4).command("move_to", TEN, 5).step(30).command("cancel")
    rig.place(linear_velocity=(2, 0, 0), where=np.arange(4) == 1).place(type="dynamic", where=np.arange(4) > 1)
    rig.place(type="kinematic", where=np.arange(4) == 2).step(1).place(type="kinematic").step(10)
    np.testing.assert_allclose(rig.body.linear_velocity[:, 0], [0, 2, 0, 2], atol=1e-6)


def test_the_standalone_step_takes_any_dt():
    controller, transform = jw.KinematicController().move_to(TEN, 1), jw.Transform()
    for dt, x in ((0.25, 2.5), (0, 2.5), (0.5, 7.5), (3, 10)):
        controller, transform = controller.step(transform, dt)
        assert float(transform.position[0]) == pytest.approx(x)
    assert not controller.translation_active


def test_a_standalone_controller_is_a_loop_carry():
    start = jw.KinematicController().move_to(TEN, 1), jw.Transform()
    _, transform = jax.lax.scan(lambda state, dt: (state[0].step(state[1], dt), None), start, np.full(5, 0.1))[0]
    assert (float(transform.position[0]), transform.version) == (pytest.approx(5), 5)


def test_a_run_is_the_same_however_it_is_cut_up_and_whatever_others_are_told():
    start = make_scene(substeps=2).build(2).controllers["body"].follow_path(paths.Circular(ORIGIN, 2, 9), loop=True)
    half = jw.step(start, 29)
    restored = (
        jax.tree.map(lambda x: jnp.asarray(np.array(x)), half).controllers["body"].move_to(TEN, where=[False, True])
    )
    assert any("kinematic-controller" in jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(half))
    whole = jw.step(start, 58)
    assert same(world(jw.step(restored, 29), 0), world(whole, 0))
    np.testing.assert_allclose(whole.bodies.position[0, 0, :2], 2 * np.array([np.cos(8.7), np.sin(8.7)]), atol=1e-5)
    assert float(whole.time[0]) == pytest.approx(58 / 60)
    assert same(jw.step(whole, 0), whole)
    assert same(whole.reset(start), start)


def test_gradients_reach_a_commands_target():
    def xs(x):
        def step(state, _):
            controller, transform = state[0].step(state[1], DT)
            return (controller, transform), transform.position[0] + transform.rotation[3]

        controller = jw.KinematicController().move_to((x, 0, 0), 1).rotate_to((1, 0, 0, x * 0), 1)
        return jax.lax.scan(step, (controller, jw.Transform()), length=60)[1][29::30]

    np.testing.assert_allclose(jax.jit(jax.jacrev(xs))(10.0), [0.5, 1], rtol=1e-6)
