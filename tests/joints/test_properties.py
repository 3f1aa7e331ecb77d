"""Defaults, reading back and refusing."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from rigs import same, world

import jointwise as jw
from jointwise._schema.state import GROUPS, PROPERTIES

QUARTER = np.pi / 4
DEFAULTS = {
    "type": jw.JOINT_TYPES.index("fixed"),
    "body_a": jw.NO_BODY,
    "body_b": jw.NO_BODY,
    "anchor": (0, 0, 0),
    "frame_rotation": (1, 0, 0, 0),
    "enabled": True,
    **dict.fromkeys(("enable_collision", "is_broken", "enable_limits", "is_attached", "is_waiting"), False),
    **dict.fromkeys(("break_impulse", "break_force", "break_torque"), np.inf),
    "limits": (-QUARTER, QUARTER),
    **dict.fromkeys(("motor_speed", "max_motor_force", "stiffness", "damping", "armature", "friction_loss"), 0),
    "equilibrium": 0,
    "swing_limit_y": QUARTER,
    "swing_limit_z": QUARTER,
    "twist_limit": 0.3491,
    **{f"{kind}_motion": (jw.MOTIONS.index("locked"),) * 3 for kind in ("linear", "angular")},
    **{f"{kind}_limits": np.zeros((3, 2)) for kind in ("linear", "angular")},
    **{f"{kind}_{name}": (0, 0, 0) for kind in ("linear", "angular") for name in ("stiffness", "equilibrium")},
    **{f"{kind}_damping": (1, 1, 1) for kind in ("linear", "angular")},
}
DISTINCT = {
    "type": 4,
    "anchor": (1, -2, 3),
    "frame_rotation": (0.1, -0.7, 0.5, -0.5),
    "enabled": False,
    "enable_collision": True,
    "enable_limits": True,
    "limits": (-0.3, 4.5),
    "linear_motion": (2, 0, 1),
    "angular_motion": (1, 2, 0),
    "linear_limits": ((-1, 2), (-3, 4), (5, 6)),
    "angular_limits": ((-3, 2), (-1.5, 0.4), (0.5, 0.6)),
}
DISTINCT |= {
    name: 0.1 + i / 16 + np.arange(np.size(row.default)).reshape(row.shape) / 64
    for i, (name, row) in enumerate(PROPERTIES["joints"].items())
    if name not in DISTINCT
    and name not in ("rewirable", "actuator_gravcomp")
    and not GROUPS["joints"].fields[name].optional
}


def make_scene(**joint):
    scene = jw.Scene()
    scene.add_body("a", position=(0, 0, 1), rotation=(0.6, 0, 0.8, 0))
    scene.add_body("b", position=(1, 0, 1))
    scene.add_joint("joint", **joint)
    return scene


def assert_reads(joint, values):
    for name, value in values.items():
        np.testing.assert_allclose(np.asarray(getattr(joint, name), float), value, atol=1e-6, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("not_given", [(), [name for name in DEFAULTS if not name.startswith("is_")]])
def test_a_joint_alone_in_a_scene_has_the_defaults(not_given):
    scene = jw.Scene()
    scene.add_joint("joint", **dict.fromkeys(not_given))
    worlds = jw.step(scene.build())
    assert_reads(worlds.joints["joint"], DEFAULTS | {"position": 0, "gap": 0})
    assert worlds.errors == 0


@pytest.mark.parametrize("bodies", [{}, {"body_b": "b"}, {"body_a": "a", "body_b": "b"}])
def test_distinct_values_read_back_from_the_build_and_from_a_write(bodies):
    expected = DISTINCT | {end: "ab".index(name) for end, name in bodies.items()}
    assert_reads(make_scene(**bodies, **DISTINCT).build().joints["joint"], expected)
    worlds = make_scene(**bodies).build()
    assert_reads(worlds.joints["joint"].set(**DISTINCT).joints["joint"], expected)
    for kind in (jw.BALL, jw.HINGE, jw.SLIDER, jw.SIX_DOF, jw.FIXED):
        worlds = worlds.joints["joint"].set(type=kind)
        assert jw.JOINT_TYPES[worlds.joints["joint"].type] == kind


@pytest.mark.parametrize("name", ["limits", "anchor", "linear_limits"])
def test_lists_tuples_and_arrays_are_alike_and_are_copied(name):
    worlds, array = make_scene(body_a="a").build(2), np.array(DISTINCT[name], np.float32) / 3
    written = [worlds.joints["joint"].set(**{name: x}) for x in (array, array.tolist(), tuple(array), jnp.array(array))]
    scene, before = make_scene(body_a="a", **{name: array}), array.copy()
    array[...] = 9
    assert all(same(one, written[0]) for one in written)
    np.testing.assert_array_equal(getattr(written[0].joints["joint"], name)[1], before, strict=True)
    np.testing.assert_array_equal(getattr(scene.joints["joint"], name), before)


def test_axes_give_the_same_frame_in_a_scene_and_at_run_time():
    random, worlds = np.random.default_rng(0), make_scene(body_a="a").build(40)
    axes, others = random.normal(size=(2, 40, 3)) * [1, 3, 1]
    for given in ({"axis": axes}, {"axis": axes, "secondary_axis": others}):
        built = [make_scene(**{name: x[i] for name, x in given.items()}).joints["joint"] for i in range(40)]
        joint = worlds.joints["joint"].set(**given).joints["joint"]
        np.testing.assert_allclose(joint.axis, [one.axis for one in built], atol=1e-5)
        np.testing.assert_allclose(joint.secondary_axis, [one.secondary_axis for one in built], atol=1e-5)


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ({"type": "bogus"}, ValueError, "'joint'.*`type` cannot be 'bogus'"),
        ({"limits": (1, -1)}, ValueError, r"'joint'.*`limits` must be .*lower <= upper, not \[ ?1, -1\]"),
        ({"angular_limits": [[0, 0], [0, 2], [0, 0]]}, ValueError, "inside ±π/2 about Y"),
        ({"max_motor_force": -1}, ValueError, "`max_motor_force` must be at least 0"),
        ({"stiffness": -3}, ValueError, "'joint'.*`stiffness` must be finite and at least 0, not -3"),
        ({"break_force": np.nan}, ValueError, "not nan"),
        ({"anchor": (0, np.inf, 0)}, ValueError, "`anchor` must be finite"),
        ({"frame_rotation": (2, 0, 0, 0)}, ValueError, "unit quaternion"),
        ({"axis": (1, 0, 0), "secondary_axis": (-2, 0, 0)}, ValueError, "parallel"),
        ({"body_b": "aa"}, ValueError, "no body named 'aa'. Did you mean 'a'"),
        ({"body_b": "a"}, ValueError, "'joint'.* to itself"),
        ({"stifness": 1}, TypeError, "'joint' has no property 'stifness'.*Did you mean 'stiffness'"),
        ({"ancor": (0, 0, 0)}, TypeError, "Did you mean 'anchor'"),
        ({"is_broken": True}, TypeError, "no property 'is_broken' to set"),
    ],
)
def test_a_bad_concrete_value_raises_and_changes_nothing(bad, error, message):
    scene = make_scene(body_a="a", rewirable=True)
    before = scene.to_dict()
    with pytest.raises(error, match=message):
        scene.build(2).joints["joint"].set(damping=1, **bad)
    with pytest.raises(error, match=message):
        make_scene(body_a="a", **bad).build()
    if bad != {"body_b": "aa"}:  # Names are looked up at `build`.
        with pytest.raises(error, match=message):
            scene.joints["joint"].set(damping=1, **bad)
        assert scene.to_dict() == before


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("type", 2, 5),
        ("limits", (0, 1), (1, 0)),
        ("stiffness", 1, -1),
        ("break_force", 1, np.nan),
        ("anchor", (1, 2, 3), (0, np.nan, 0)),
        ("body_b", 1, 0),
        ("body_b", 1, 2),
        ("body_a", 1, -2),
    ],
)
def test_a_bad_traced_value_flags_its_world_and_cancels_the_whole_write_there(name, good, bad):
    worlds = make_scene(body_a="a", rewirable=True).build(2)
    after = jax.jit(lambda w, x: w.joints["joint"].set(damping=7, **{name: x}))(worlds, np.array([good, bad]))
    np.testing.assert_array_equal(after.errors, [0, jw.Error.BAD_VALUE])
    assert_reads(world(after, 0).joints["joint"], {name: good, "damping": 7})
    assert same(world(after.clear_errors(), 1), world(worlds, 1))


@pytest.mark.parametrize(
    "rewire",
    [
        lambda joint, _: joint.set(body_a="b"),
        lambda joint, _: joint.attach("a", "b"),
        lambda joint, _: joint.detach(),
        lambda joint, number: joint.set(body_b=number),
    ],
)
def test_only_a_rewirable_joint_changes_its_bodies(rewire):
    worlds = make_scene(body_a="a").build()
    for call in (lambda f: f, jax.jit):
        with pytest.raises(ValueError, match=r"'joint' is not rewirable.*rewirable=True"):
            call(lambda w, number: rewire(w.joints["joint"], number))(worlds, 1)
    assert same(worlds.joints["joint"].set(body_a="a", body_b=None), worlds)


def test_writing_what_a_joint_already_has_changes_nothing():
    worlds = make_scene(type="hinge", body_a="a", anchor=(1, 0, 0), axis=(0, 1, 0), rewirable=True).build(2)
    worlds = jw.step(worlds.joints["joint"].set(break_force=[np.inf, 0]), 20)
    joint, names = worlds.joints["joint"], [*DISTINCT, "body_a", "body_b"]
    assert joint.is_broken.tolist() == [False, True]
    assert same(joint.set(**{name: getattr(joint, name) for name in names}), worlds)


def test_a_joint_that_shares_a_body_keeps_its_type():
    worlds = jw.Scene.from_file(jw.model_path("humanoid")).build()
    for change in ({"type": "ball"}, {"axis": (0, 0, 1)}):
        with pytest.raises(ValueError, match="'right_hip_x' shares its body"):
            worlds.joints["right_hip_x"].set(**change)
