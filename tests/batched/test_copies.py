import models
import numpy as np
import pytest
from rigs import quaternion, rotation_of, run
from scipy.spatial.transform import Rotation

import jointwise as jw

TURN, SHIFT = Rotation.from_rotvec([0.3, -0.5, 1.1]), np.array([2.0, -1, 3])


def make_scene():
    scene = jw.Scene(dt=0.002, gravity=(0, 0, 0))
    scene.add_body("post", type="static")
    scene.add_body("arm", jw.Box((0.1, 0.2, 0.3), friction=0.9), position=(1, 0, 0), mass=3, force=(0, 2, 1))
    scene.add_body("hand", jw.Sphere(0.1, name="palm"), position=(2, 0, 0), linear_velocity=(0, 1, 2), layers=33)
    scene.add_joint("shoulder", "ball", "arm", "post", (0.5, 0, 0), (1, 1, 0), break_force=900)
    scene.add_joint("wrist", "hinge", "hand", "arm", (1.5, 0, 0), (0, 1, 1), stiffness=3, limits=(-1, 2))
    scene.add_joint("spare", "slider", body_b="hand")
    scene.add_actuator("motor", "wrist", gear=2, control=0.1)
    scene.exclude_collision("hand", "post")
    return scene


def unnamed(item):
    names = ("name", "body", "body_a", "body_b", "joint", "joints", "site")
    return {
        key: list(map(unnamed, value)) if key == "shapes" else value for key, value in item.items() if key not in names
    }


def test_a_clone_equals_its_source_and_shares_nothing_with_it():
    scene = make_scene()
    scene.add_controller("hand", max_points=5)
    scene.add_character("arm", jump_height=1)
    scene.add_car("arm", back_wheel_drive=True)
    scene.add_site("tip", "hand", position=(0, 0, 0.1))
    scene.add_tendon("cord", {"wrist": 2}, stiffness=3)
    scene.add_sensor("spin", "gyro", site="tip")
    scene.add_camera("eye", "hand", fovy=1)
    scene.add_light("lamp", "arm", directional=False)
    copies = scene.clone(["arm", scene.bodies["hand"], "shoulder", "wrist", scene.joints["spare"]], "2/")
    data = scene.to_dict()
    for group, handles in (copies._asdict() | vars(copies)).items():
        items = {item.get("name") or item["body"]: item for item in data[group]}
        assert handles
        for name, handle in handles.items():
            assert handle is getattr(scene, group)["2/" + name]
            assert unnamed(items["2/" + name]) == unnamed(items[name])
    ends = [(joint.body_a, joint.body_b) for joint in copies.joints.values()]
    assert ends == [("2/arm", "post"), ("2/hand", "2/arm"), (None, "2/hand")]
    assert (scene.actuators["2/motor"].joint, scene.shapes["2/palm"].body) == ("2/wrist", "2/hand")
    assert (scene.tendons["2/cord"].joints, scene.sites["2/tip"].body) == ({"2/wrist": 2}, "2/hand")
    assert ["2/hand", "post"] in data["excluded"]
    copies.joints["wrist"].set(limits=(0, 0))
    scene.shapes["2/palm"].set(radius=1)
    assert (scene.joints["wrist"].limits[1], scene.shapes["palm"].radius) == (2, 0.1)


def test_bodies_bring_their_own_joints_unless_some_are_named():
    assert list(make_scene().clone("hand", "2/").joints) == ["wrist"]
    assert list(make_scene().clone(["arm", "hand", "shoulder"], "2/").joints) == ["shoulder"]


def test_a_placed_template_moves_as_the_template_does_and_is_not_itself_simulated():
    template, scene = make_scene(), jw.Scene(dt=0.002, gravity=(0, 0, 0))
    scene.add_scene(template, "it/", SHIFT, quaternion(TURN))
    assert scene.bodies.names == ("it/post", "it/arm", "it/hand")
    assert template.to_dict() == make_scene().to_dict()
    original, placed = run(template.build(), 1), run(scene.build(), 1)
    np.testing.assert_allclose(
        placed.bodies.position, SHIFT + TURN.apply(np.array(original.bodies.position)), atol=1e-4
    )
    assert (
        rotation_of(placed.bodies.rotation).inv() * TURN * rotation_of(original.bodies.rotation)
    ).magnitude().max() < 1e-4


def test_a_template_may_refer_to_what_the_scene_holds():
    template, scene = jw.Scene(dt=1), jw.Scene()
    template.add_joint("hook", "ball", template.add_body("lamp"), "ceiling")
    scene.add_body("ceiling", type="static")
    scene.add_scene(template, "1/")
    scene.add_scene(scene, "2/")
    assert [joint.body_b for joint in scene.joints] == ["ceiling", "2/ceiling"]
    assert scene.build().dt == 1 / 120


def test_copies_of_a_robot_have_their_coordinates_side_by_side():
    model = models.load("odd_joints")
    robot, scene = jw.Scene.from_mujoco(model), jw.Scene(dt=0.002)
    scene.add_scene(robot, "1/")
    scene.add_scene(robot, "2/", (5, 0, 0))
    qpos, qvel = models.random_state(model, np.random.default_rng(0), 2)
    both = run(scene.build().set_state(qpos.ravel(), qvel.ravel()), 0.1)
    apart = run(robot.build(2).set_state(qpos, qvel), 0.1)
    np.testing.assert_allclose(both.qpos, apart.qpos.ravel(), atol=1e-4)


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda s: s.clone(["arm", "hnad"], "2/"), ValueError, "Did you mean 'hand'"),
        (lambda s: s.clone(["arm"], ""), ValueError, "'arm', which is taken. Use another `prefix`"),
        (lambda s: s.clone([3], "2/"), TypeError, "names or handles"),
        (lambda s: s.clone(["arm"], "2/", rotation=(0, 0, 1)), ValueError, "`rotation` must have shape"),
        (lambda s: s.add_scene("robot.xml", "2/"), TypeError, "from_file"),
    ],
)
def test_a_mistake_adds_nothing(act, error, message):
    scene = make_scene()
    with pytest.raises(error, match=message):
        act(scene)
    assert scene.to_dict() == make_scene().to_dict()
