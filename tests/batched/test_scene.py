import mujoco
import numpy as np
import pytest

import jointwise as jw


def test_mass_properties_match_mujocos():
    model = mujoco.MjModel.from_xml_string("""<mujoco><worldbody><body><freejoint/>
        <geom type="capsule" size="0.1 0.3" pos="0.2 0 0.1" quat="0.6 0.8 0 0" density="500"/>
        <geom type="box" size="0.1 0.2 0.3" pos="0 -0.3 0" quat="0.8 0 0.6 0"/><geom size="0.15" pos="0 0 0.5"/>
        </body></worldbody></mujoco>""")
    body = jw.Scene().add_body(
        "body",
        jw.Capsule(0.1, 0.3, position=(0.2, 0, 0.1), rotation=(0.6, 0.8, 0, 0), density=500),
        jw.Box((0.1, 0.2, 0.3), position=(0, -0.3, 0), rotation=(0.8, 0, 0.6, 0)),
        jw.Sphere(0.15, position=(0, 0, 0.5)),
    )
    theirs = jw.Scene.from_mujoco(model).bodies["body1"]
    for name in ("mass", "center_of_mass", "inertia"):
        np.testing.assert_allclose(getattr(body, name), getattr(theirs, name), rtol=1e-5, atol=1e-6)


def test_mass_without_inertia_scales_it():
    body = jw.Scene().add_body("ball", jw.Sphere(0.5), mass=10)
    np.testing.assert_allclose(body.inertia, np.eye(3))
    np.testing.assert_allclose(body.set(inertia=(1, 2, 3)).set(mass=20).inertia, np.diag([2, 4, 6]))


def test_inputs_are_copied_and_shapes_can_be_reused():
    scene, position, shape = jw.Scene(), np.ones(3), jw.Sphere(0.1)
    scene.add_body("a", shape, shape, position=position)
    position[0] = 7
    shape.set(friction=0.9)
    assert (scene.bodies["a"].position[0], scene.shapes["a"].friction, scene.shapes.names) == (1, 0.5, ("a", "a_2"))


def test_a_joint_may_name_a_later_body_and_handles_work_like_names():
    scene = jw.Scene()
    joint = scene.add_joint("pin", "hinge", "late", axis=(0, 0, 2), secondary_axis=(1, 0, 1))
    body = scene.add_body("late", position=(1, 2, 3))
    worlds = scene.build(2)
    assert worlds.joints[joint].body_a.tolist() == [worlds.bodies.index(body)] * 2
    np.testing.assert_allclose(
        [worlds.joints[joint].anchor[0], worlds.joints[joint].axis[0], worlds.joints[joint].secondary_axis[0]],
        [[1, 2, 3], [0, 0, 1], [1, 0, 0]],
        atol=1e-6,
    )


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda s: s.add_body("b", mass=-1), ValueError, "Body 'b': `mass` must be finite and above 0, not -1"),
        (lambda s: s.add_body("b", position=(1, 2)), ValueError, r"`position` must have shape \(3,\)"),
        (lambda s: s.add_body("b", rotation=(0, 0, 0, 0)), ValueError, "unit quaternion"),
        (lambda s: s.add_body("b", inertia=(1, -1, 1)), ValueError, "negative principal moment"),
        (lambda s: s.add_body("b", layers=256), ValueError, "0 to 255"),
        (lambda s: s.add_body("b", colour=1), TypeError, "no property 'colour'"),
        (lambda s: s.add_body("b", jw.Plane()), ValueError, "type='static'"),
        (lambda s: s.add_body("b", 0.1), TypeError, "not a shape"),
        (lambda s: s.add_body("a"), ValueError, "already a body named 'a'"),
        (lambda s: jw.Sphere(0), ValueError, "`radius` must be"),
        (lambda s: jw.Box((1, 1, 1), restitution=2), ValueError, "from 0 to 1"),
        (lambda s: s.add_joint("j", "hnge"), ValueError, "Did you mean 'hinge'"),
        (lambda s: s.add_joint("j", "hinge", "a", "a"), ValueError, "to itself"),
        (lambda s: s.add_joint("j", limits=(1, 0)), ValueError, "lower <= upper"),
        (lambda s: s.add_joint("j", break_force=np.nan), ValueError, "not nan"),
        (lambda s: s.add_joint("j", axis=(0, 0, 0)), ValueError, "not zero"),
        (lambda s: s.add_joint("j", axis=(1, 0, 0), secondary_axis=(2, 0, 0)), ValueError, "parallel"),
        (lambda s: s.add_joint("j", body_a="aa") and s.build(), ValueError, "Joint 'j': .*Did you mean 'a'"),
        (lambda s: s.add_actuator("m", s.add_joint("j", "ball", "a")) and s.build(), ValueError, "hinge or a slider"),
        (lambda s: [s.add_joint(f"j{i}", "ball", "a") for i in range(200)] and s.build(), ValueError, "199 loops"),
        (lambda s: s.build(0), ValueError, "`num_worlds` must be from 1"),
        (lambda s: s.build(backend="fast"), ValueError, "no backend 'fast'"),
        (lambda s: jw.Scene().build(), ValueError, "add_body"),
        (lambda s: jw.Scene(dt=0), ValueError, "`dt` must be"),
        (lambda s: jw.Scene(friction_mix="most"), ValueError, "`friction_mix` cannot be"),
        (lambda s: setattr(s, "iteration", 3), AttributeError, "Did you mean 'iterations'"),
    ],
)
def test_a_mistake_is_named(act, error, message):
    scene = jw.Scene()
    scene.add_body("a")
    with pytest.raises(error, match=message):
        act(scene)
    assert scene.bodies.names == ("a",)
