import jax
import models
import numpy as np
import pytest
from rigs import PLACEMENTS, G, chain, length, run, watch

import jointwise as jw
from jointwise.testing import angular_momentum, energy, momentum

placements = pytest.mark.parametrize("place", PLACEMENTS, ids=["upright", "awkward"])
rewirable_or_not = pytest.mark.parametrize("rewirable", [False, True], ids=["tree", "rewirable"])


def hung(place, dt, kind, rewirable, sideways=0):
    """10 kg whose weight is on a locked axis."""
    scene = place.scene(dt)
    scene.add_body("weight", mass=10, inertia=(0.1, 0.1, 0.1), **place.body(sideways, 0, 0 if sideways else -0.3))
    scene.add_joint("joint", kind, "weight", "base", place.origin, place.vector(1, 0, 0), rewirable=rewirable)
    return scene


@placements
@rewirable_or_not
@pytest.mark.parametrize("kind", jw.JOINT_TYPES)
def test_exactly_the_worlds_below_the_load_break(place, rewirable, kind):
    shares = np.linspace(0.8, 1.2, 4096)
    loads = {"break_force": (98.1, 0), "break_impulse": (98.1 / 60, 0)}
    if kind != "ball":
        loads["break_torque"] = 98.1, 1
    for name, (load, sideways) in loads.items():
        worlds = hung(place, 1 / 60, kind, rewirable, sideways).build(4096).joints["joint"].set(**{name: load * shares})
        broken = np.asarray(run(worlds, 1).joints["joint"].is_broken)
        assert broken[shares < 0.998].all()
        assert not broken[shares > 1.002].any()


@placements
@rewirable_or_not
@pytest.mark.parametrize("dt", [0.001, 0.002, 0.008])
@pytest.mark.parametrize(("sideways", "name", "limits"), [(0, "force", (99.1, 97.1)), (0.5, "torque", (49.55, 48.55))])
def test_break_threshold(place, rewirable, dt, sideways, name, limits):
    """Case 19."""
    worlds = hung(place, dt, "fixed", rewirable, sideways).build(2).joints["joint"].set(**{"break_" + name: limits})
    _, (load, broke, velocity) = watch(
        worlds, 10, lambda w: (getattr(w.joints, name)[0, 0], w.joints.just_broke[:, 0], w.bodies.linear_velocity[1, 1])
    )
    np.testing.assert_allclose(length(load), np.mean(limits), rtol=1e-3)
    assert broke.sum(0).tolist() == [0, 1] == broke[:2].sum(0).tolist()
    np.testing.assert_allclose((velocity[102] - velocity[2]) / (100 * dt), place.vector(0, 0, -G), atol=1e-3)


@placements
@rewirable_or_not
def test_momentum_across_a_break(place, rewirable):
    """Case 20."""
    scene = place.scene(0.001, g=0)
    for name, x in (("a", 0.5), ("b", -0.5)):
        motion = {"linear_velocity": place.vector(1, 4 * x, 0), "angular_velocity": place.vector(0, 0, 4)}
        scene.add_body(name, jw.Sphere(0.1), mass=1, **place.body(x, 0, 0) | motion)
    scene.add_joint("joint", "fixed", "a", "b", place.origin, rewirable=rewirable)
    before = run(scene.build(), 0.5)
    assert length(before.joints["joint"].force) == pytest.approx(8, rel=1e-3)
    end, records = watch(
        before.joints["joint"].set(break_force=7), 0.011, lambda w: (momentum(w), angular_momentum(w), energy(w))
    )
    assert end.joints["joint"].just_broke
    exact = place.vector(2, 0, 0), place.vector(0, 0, 2.032), 5.064
    for quantity, record, value, bar in zip(
        (momentum, angular_momentum, energy), records, exact, (1e-5, 1e-4, 1e-4), strict=True
    ):
        size = np.linalg.norm(value)
        np.testing.assert_allclose(quantity(before), value, atol=1e-3 * size)
        assert np.abs(record - np.asarray(quantity(before))).max() < bar * size


@pytest.mark.parametrize("rewirable", [False, True])
def test_debris(rewirable):
    """Case 29. Each half of the chain is set beside a scene that never had the other."""

    def links(numbers):
        scene = jw.Scene(dt=0.002)
        for i in numbers:
            scene.add_body(f"link{i}", position=(i + 0.5, 0, 0), mass=1, inertia=(0.02, 0.1, 0.1))
            if i != numbers[0]:
                scene.add_joint(
                    f"joint{i}", "ball" if i % 2 else "hinge", f"link{i}", f"link{i - 1}", (i, 0, 0), (0, 1, 0)
                )
        return scene

    scene = links(range(8))
    scene.joints["joint4"].set(break_force=1, rewirable=rewirable)
    broken = jw.step(scene.build().bodies["link7"].apply_impulse((0.1, 0, 0)))
    assert broken.joints.is_broken.tolist() == [i == 4 for i in range(1, 8)]
    kicks = np.random.default_rng(0).normal(size=(8, 3)) + np.outer(np.repeat([-25, 25], 4), (1, 0, 0))
    start = broken.bodies.apply_impulse(kicks)
    end = run(start, 2)
    assert end.bodies.position[4, 0] - end.bodies.position[3, 0] > 95
    for half in (slice(0, 4), slice(4, 8)):
        names = ("position", "rotation", "linear_velocity", "angular_velocity")
        alone = links(range(8)[half]).build().bodies.set(**{name: getattr(start.bodies[half], name) for name in names})
        assert length(run(alone, 2).bodies.position - end.bodies[half].position).max() < 1e-3


@placements
@rewirable_or_not
@pytest.mark.parametrize("dt", [0.002, 1 / 120])
@pytest.mark.parametrize("kind", ["fixed", "ball", "hinge"])
def test_teleport(place, rewirable, dt, kind):
    """Case 34, with either body placed along each axis."""
    scene = place.scene(dt)
    for name, above, z in (("upper", "base", 0), ("lower", "upper", -1)):
        scene.add_body(name, mass=1, inertia=(0.1, 0.1, 0.1), **place.body(0, 0, z - 0.5))
        scene.add_joint(name, kind, name, above, place.point(0, 0, z), place.vector(1, 0, 0), rewirable=rewirable)
    worlds = run(scene.build(12).joints.set(break_force=(2.2 * G, 1.1 * G)), 0.1)
    moved = worlds.bodies[np.repeat([1, 2], 6)]
    shifts = np.tile(place.turn.apply(np.concatenate([np.eye(3), -np.eye(3)])), (2, 1))
    placed = moved.set(position=moved.position + 0.01 * shifts)
    assert placed.joints.gap.max(-1).min() > 0.009
    end, force = watch(placed, 1, lambda w: w.joints.force)
    np.testing.assert_allclose(length(force) / (2 * G, G), 1, atol=0.05)
    assert end.joints.gap.max() < 2e-5
    assert end.joints.is_attached.all()


@pytest.mark.parametrize("name", ["humanoid", "odd_joints"])
def test_a_robot_goes_on_whichever_joint_breaks(name):
    scene = jw.Scene.from_mujoco(models.load(name))
    count = len(scene.joints)
    worlds = scene.build(count).joints.set(break_force=0, where=np.eye(count, dtype=bool))
    worlds = worlds.actuators.set(control=0.1)
    end, gaps = watch(worlds, 1.5, lambda w: w.joints.gap.max(), every=10)
    assert np.diag(end.joints.is_broken)[1:].all()
    assert gaps.max() < 2e-3
    assert length(end.bodies.linear_velocity).max() < 30


def test_events_over_two_breaks():
    worlds = chain(2, 0.002, (0, 0, -1)).build(3).joints["joint1"].set(break_force=[np.inf, 1, np.inf])
    events, heard = jw.Events(), {name: [] for name in ("on", "once", "off", "other joint")}
    listeners = {name: lambda *call, calls=calls: calls.append(call) for name, calls in heard.items()}
    assert not events.has("break")
    events.on("break", listeners["other joint"], joint="joint0")
    assert (events.has("break"), events.has("break", "joint1")) == (True, False)
    events.on("break", listeners["on"])
    events.once("break", listeners["once"], "joint1")
    events.on("break", listeners["off"])
    events.off("break", listeners["off"])
    for _ in range(2):
        for breaks in (1, 0):
            worlds = jw.step(worlds, 5)
            assert events.dispatch(worlds) == breaks
        worlds = worlds.joints["joint1"].refresh_frames()
    assert heard == {"on": [(1, "joint1")] * 2, "once": [(1, "joint1")], "off": [], "other joint": []}
    events.off("break")
    assert not events.has("break")


def test_misused_events_are_named():
    events, worlds = jw.Events(), chain(2, 0.002, (0, 0, -1)).build()
    with pytest.raises(ValueError, match="Did you mean 'break'"):
        events.on("broke", print)
    with pytest.raises(TypeError, match="must be a function"):
        events.on("break", "joint1")
    with pytest.raises(TypeError, match="outside `jit`"):
        jax.jit(events.dispatch)(worlds)
    events.on("break", print, "jiont1")
    with pytest.raises(ValueError, match="Did you mean 'joint1'"):
        events.dispatch(worlds)
