import json

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
import trimesh
from rigs import same

import jointwise as jw

WIDTH, HEIGHT = 62, 45
RING = trimesh.creation.torus(0.25, 0.08, 16, 8)
XML = f"""
<mujoco>
  <asset>
    <mesh name="ring" vertex="{" ".join(map(str, RING.vertices.flat))}" face="{" ".join(map(str, RING.faces.flat))}"/>
    <mesh name="wedge" vertex="0 0 0  .5 0 0  0 .4 0  0 0 .45  .3 .3 .1"/>
    <hfield name="hill" nrow="3" ncol="4" size=".6 .5 .3 .1" elevation="0 .2 .1 0  .3 1 .6 .1  0 .4 .2 .1"/>
  </asset>
  <worldbody>
    <geom name="plane" type="plane" size="2 1.5 1"/>
    <geom name="hfield" type="hfield" hfield="hill" pos="1 -.9 .15"/>
    <body name="a" pos="-1 0 .6" euler="20 30 10"><freejoint/>
      <geom name="sphere" size=".25"/><geom name="capsule" type="capsule" size=".12 .25" pos="0 .5 .4"/>
      <geom name="visual" type="mesh" mesh="ring" pos="0 -.6 .4" contype="0" conaffinity="0" rgba="1 0 0 1"/>
      <camera name="riding" pos="-.5 -2.5 1.5" euler="50 -20 -30" fovy="70"/>
      <camera name="tracking" mode="trackcom" pos="1 -2.5 2" euler="40 -20 -20" fovy="70"/>
    </body>
    <body name="b" pos=".2 .3 .7" euler="40 0 25"><freejoint/>
      <geom name="box" type="box" size=".2 .3 .15"/><geom name="cylinder" type="cylinder" size=".15 .2" pos=".6 0 .2"/>
      <geom name="ellipsoid" type="ellipsoid" size=".3 .15 .2" pos="0 .6 .3"/>
      <geom name="hull" type="mesh" mesh="wedge" pos="-.4 -.7 0"/>
      <geom name="concave" type="mesh" mesh="ring" pos="1.1 0 -.1"/>
    </body>
    <camera name="fixed" pos="0 -3 2.2" euler="58 0 0" fovy="50"/>
    <camera name="aiming" mode="targetbody" target="b" pos="2 -2 2"/>
  </worldbody>
</mujoco>"""
MODEL = mujoco.MjModel.from_xml_string(XML)


@pytest.fixture(scope="module")
def worlds():
    worlds = jw.Scene.from_mujoco(MODEL).build(2)
    moved = worlds.qpos.at[1].add(np.random.default_rng(0).uniform(-0.15, 0.15, 14))
    return worlds.set_state(
        jnp.concatenate([moved[:, :3], _unit(moved[:, 3:7]), moved[:, 7:10], _unit(moved[:, 10:])], 1)
    )


def _unit(x):
    return x / jnp.linalg.norm(x, axis=-1, keepdims=True)


def cast_in_mujoco(qpos, camera):
    data, number = mujoco.MjData(MODEL), MODEL.camera(camera).id
    data.qpos = qpos
    mujoco.mj_forward(MODEL, data)
    pitch, axes = 2 * np.tan(np.radians(MODEL.cam_fovy[number]) / 2) / HEIGHT, data.cam_xmat[number].reshape(3, 3)
    depth, names, geom = np.empty((HEIGHT, WIDTH)), np.empty((HEIGHT, WIDTH), object), np.zeros(1, np.int32)
    for row, column in np.ndindex(HEIGHT, WIDTH):
        heading = axes @ ((column - (WIDTH - 1) / 2) * pitch, ((HEIGHT - 1) / 2 - row) * pitch, -1)
        far = mujoco.mj_ray(MODEL, data, data.cam_xpos[number], heading, None, 1, -1, geom)
        depth[row, column], names[row, column] = (far, MODEL.geom(geom[0]).name) if far >= 0 else (np.inf, "")
    return depth, names


@pytest.mark.parametrize("camera", ["fixed", "riding", "tracking", "aiming"])
def test_depth_and_shape_agree_with_mujocos_rays(worlds, camera):
    image = jw.capture(worlds, camera, WIDTH, HEIGHT)
    for world in range(2):
        depth, names = cast_in_mujoco(worlds.qpos[world], camera)
        agrees = np.array([*worlds.shapes.names, ""])[image.shape[world]] == names
        agrees &= np.isclose(image.depth[world], depth, rtol=1e-3)
        assert agrees.mean() > 0.998
        if camera == "fixed":
            assert len(set(names.flat)) == MODEL.ngeom + 1


def test_visual_shapes_come_last_and_collision_shapes_can_be_shown_instead(worlds):
    assert worlds.shapes.names[-1] == "visual"
    drawn, solid = (jw.capture(worlds, "fixed", WIDTH, HEIGHT, collision=flag).shape for flag in (False, True))
    visual, concave = (worlds.shapes.index(name) for name in ("visual", "concave"))
    assert (drawn == visual).any() and not (solid == visual).any()
    assert (solid == concave).sum() > (drawn == concave).sum() > 0  # The hull fills the ring's hole.


def ball_scene(*more):
    scene = jw.Scene()
    scene.add_body("ball", jw.Sphere(0.5, name="skin", color=(1, 0.5, 0)), *more, position=(0, 0, -3))
    scene.add_camera("eye", fovy=0.6)
    scene.add_light("sun", direction=(0, 0, -1), color=(0.1, 0.1, 0.1))
    return scene


def test_pose_field_of_view_colour_and_light_differ_by_world_without_recompiling():
    @jax.jit
    def centre(worlds):
        image = jw.capture(worlds, "eye", 9, 9)
        return image.depth[:, 4, 4], image.normal[:, 4, 4], image.color[:, 4, 4], (image.shape >= 0).sum((1, 2))

    worlds, only = ball_scene().build(5), np.eye(5, dtype=bool)
    centre(worlds)
    worlds = worlds.cameras["eye"].set(position=(0, 0, 1), where=only[1]).cameras["eye"].set(fovy=0.2, where=only[2])
    worlds = worlds.shapes["skin"].set(color=(0, 0, 1), where=only[3]).lights["sun"].set(color=0, where=only[4])
    depth, normal, color, covered = centre(worlds)
    np.testing.assert_allclose(depth, [2.5, 3.5, 2.5, 2.5, 2.5], rtol=1e-5)
    np.testing.assert_allclose(normal, [[0, 0, 1]] * 5, atol=1e-5)
    np.testing.assert_allclose(color[np.array([0, 3, 4])], [[0.9, 0.45, 0], [0, 0, 0.9], [0.8, 0.4, 0]], atol=1e-5)
    assert covered[1] < covered[0] < covered[2] == 81 and centre._cache_size() == 1


def test_a_lone_world_and_vmap_give_what_a_batch_gives():
    lone, batch = ball_scene().build(), ball_scene().build(3)
    wanted = jw.capture(batch, "eye", 7, 5).depth
    np.testing.assert_array_equal(jw.capture(lone, "eye", 7, 5).depth, wanted[0])
    np.testing.assert_array_equal(jax.vmap(lambda one: jw.capture(one, "eye", 7, 5).depth)(batch), wanted)
    assert (jw.capture(batch.bodies["ball"].set(enabled=False), "eye", 7, 5).shape == -1).all()


def test_the_derivatives_of_depth_match_finite_differences(worlds):
    random = np.random.default_rng(1)
    sizes, shifts, eye = (random.uniform(-1, 1, shape) for shape in ((len(worlds.shapes), 1), (2, 3), 3))

    def image(x):
        moved = worlds.bodies[["a", "b"]].set(position=worlds.bodies[["a", "b"]].position + x * shifts)
        moved = moved.shapes.set(size=worlds.shapes.size * (1 + x * sizes))
        return jw.capture(moved.cameras["fixed"].set(position=np.array([0, -3, 2.2]) + x * eye), "fixed", WIDTH, HEIGHT)

    slope, (before, after) = jax.jvp(lambda x: image(x).depth, (0.0,), (1.0,))[1], map(image, (-1e-3, 1e-3))
    for shape in range(len(worlds.shapes)):
        stays = np.asarray((before.shape == shape) & (after.shape == shape))
        assert np.isclose(slope[stays], (after.depth[stays] - before.depth[stays]) / 2e-3, 0.02, 0.02).mean() > 0.85
    total = jax.grad(lambda x: jnp.nan_to_num(image(x).depth, posinf=0).sum())(0.0)
    np.testing.assert_allclose(total, slope.sum(), rtol=1e-3)


def test_cameras_and_visual_shapes_are_saved_and_change_no_motion(worlds, tmp_path):
    scene = jw.Scene.from_mujoco(MODEL)
    (tmp_path / "a.json").write_text(json.dumps(scene.to_dict()))
    again = jw.Scene.from_file(tmp_path / "a.json").build(2).set_state(worlds.qpos)
    jw.save(tmp_path / "a.npz", worlds)
    for other in (again, jw.load(tmp_path / "a.npz")):
        np.testing.assert_allclose(*(jw.capture(w, "riding", WIDTH, HEIGHT).color for w in (worlds, other)), atol=1e-3)
    plain, dressed = ball_scene(), ball_scene(jw.Box((1, 1, 1), visual=True))
    assert plain.build(1)._topology.layout == dressed.build(1)._topology.layout
    assert same(*(jw.step(one.build(1), 3).bodies.position for one in (plain, dressed)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("eye", 5000, 8), "`width` must be from 1 to 4,?096"),
        (("eye", 8, 0), "`height`"),
        (("eyes", 8, 8), "mean 'eye'"),
    ],
)
def test_bad_requests_are_refused(arguments, cause):
    with pytest.raises((ValueError, KeyError), match=cause):
        jw.capture(ball_scene().build(1), *arguments)


def test_a_broken_visual_mesh_gets_a_warning_and_the_model_loads(tmp_path):
    (tmp_path / "a.xml").write_text("""<mujoco><asset><mesh name="m" file="lost.stl"/></asset><worldbody>
        <body name="b"><freejoint/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/><geom size="1"/>
        <geom type="mesh" mesh="m" contype="0" conaffinity="0"/></body></worldbody></mujoco>""")
    with pytest.warns(jw.UnsupportedFeatureWarning, match="lost.stl"):
        assert len(jw.Scene.from_file(tmp_path / "a.xml").shapes) == 1
