import mujoco
import numpy as np
import pytest
import trimesh
from rigs import run

import jointwise as jw

pytestmark = pytest.mark.filterwarnings("ignore:.*no <inertial>")

ROBOT = """<?xml version="1.0"?>
<!-- An arm -- with a hand. -->
<robot name="arm" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <material name="red"><color rgba="1 0 0 1"/></material>
  <link name="base"/>
  <link name="bräu arm">
    <visual><geometry><mesh filename="package://gone/visual.dae"/></geometry><material name="red"/></visual>
    <collision><origin xyz="0.2 0 0"/><geometry><mesh filename="{mesh}" scale="2 1 1"/></geometry></collision>
  </link>
  <link name="weight"><inertial><origin xyz="0.1 0 0"/><mass value="2"/></inertial></link>
  <link name="camera frame"/>
  <joint name="shoulder" type="continuous">
    <parent link="base"/><child link="bräu arm"/><origin xyz="0 0 1" rpy="0.1 0 0.3"/><axis xyz="0 1 0"/>
  </joint>
  <joint name="elbow" type="revolute">
    <parent link="bräu arm"/><child link="weight"/><origin xyz="0.4, 0, 0"/><axis xyz="0 1 0"/>
    <limit lower="-3" upper="3" effort="10" velocity="1"/><mimic joint="shoulder" multiplier="-0.5" offset="0.1"/>
  </joint>
  <joint name="pan" type="continuous"><parent link="weight"/><child link="camera frame"/></joint>
  <gazebo><sensor:camera name="undeclared prefix"/></gazebo>{extra}
</robot>
"""
BLOCK = trimesh.creation.box((0.2, 0.1, 0.1))


def robot(folder, mesh="../meshes/block.stl", file="meshes/block.stl", kind="stl", extra="", encode=str.encode):
    package = folder / "my röbot"
    for path in (package / "urdf" / "ARM.URDF", package / file):
        path.parent.mkdir(parents=True, exist_ok=True)
    content = BLOCK.export(file_type=kind)
    (package / file).write_bytes(content if isinstance(content, bytes) else content.encode())
    (package / "urdf" / "ARM.URDF").write_bytes(encode(ROBOT.format(mesh=mesh, extra=extra)))
    return package / "urdf" / "ARM.URDF"


@pytest.mark.parametrize(
    "way",
    [
        {},
        {"mesh": "package://my röbot/meshes/block.stl"},
        {"mesh": "package://renamed/meshes/block.stl"},
        {"mesh": "$(find anything)/meshes/block.stl"},
        {"mesh": "..\\Meshes\\BLOCK.STL"},
        {"mesh": "../ä%20b/Block.STL", "file": "ä b/Block.STL"},
        {"kind": "stl_ascii"},
        *({"mesh": f"../block.{kind}", "file": f"block.{kind}", "kind": kind} for kind in ("obj", "ply", "dae")),
        {"encode": lambda text: text.encode("utf-16")},
        {"extra": "<!----- a -----><!------ b ------><!-- c -->"},
        {"encode": lambda text: ("\n" + text + "\0").replace("\n", "\r\n").encode("utf-8-sig")},
    ],
)
def test_a_robot_loads_the_same_however_it_was_saved(tmp_path, way):
    arm = jw.Scene.from_file(robot(tmp_path, **way)).bodies["bräu arm"]
    (hull,) = arm.shapes
    assert arm.mass == pytest.approx(4, rel=1e-5)
    np.testing.assert_allclose(arm.center_of_mass, (0.2, 0, 0), atol=1e-6)
    np.testing.assert_allclose(np.sort(hull.size), (0.05, 0.05, 0.2), atol=1e-6)
    np.testing.assert_allclose(hull.color, (1, 0, 0, 1))


def test_a_package_elsewhere_is_found_in_package_dirs(tmp_path):
    robot(tmp_path / "share")
    path = robot(tmp_path / "work", mesh="package://my röbot/parts/../meshes/block.stl", file="other.stl")
    with pytest.raises(jw.ModelError, match=r"block\.stl was not found.*'my röbot' in `package_dirs`"):
        jw.Scene.from_file(path)
    (tmp_path / "share" / "my röbot" / "parts").mkdir()
    assert len(jw.Scene.from_file(path, package_dirs=str(tmp_path / "share")).shapes) == 1


def test_a_mimic_joint_follows_and_links_without_inertia_stay_finite(tmp_path):
    end = run(jw.Scene.from_file(robot(tmp_path)).build(1), 0.3)
    shoulder, elbow, _ = end.qpos[0].tolist()
    assert shoulder > 0.5
    assert elbow == pytest.approx(0.1 - 0.5 * shoulder, abs=1e-3)
    assert end.bodies["weight"].mass[0] == 2


@pytest.mark.parametrize(
    ("way", "cause"),
    [
        ({"extra": '<xacro:include filename="hand.xacro"/>'}, "xacro file that was not expanded.*xacro FILE"),
        ({"mesh": "${name}.stl"}, "xacro file that was not expanded"),
        ({"mesh": "$(optenv HAND hand).stl"}, "xacro file that was not expanded"),
        ({"extra": '<link\nname="l"><inertial>\n<origin xyz="1 x 0"/></inertial></link>'}, "'xyz'.*line 22"),
        ({"mesh": "block.obj"}, r"mesh block\.obj was not found"),
        ({"mesh": "../a.step", "file": "a.step"}, r"a\.step cannot be read.*STL"),
        (
            {"extra": '<!-- a ---><link name="x"/><!-- b -->', "encode": lambda text: text.encode("utf-16")},
            "ends badly",
        ),
        ({"encode": lambda text: text[:700].encode()}, "cut short.*line"),
        ({"extra": '<joint name="x" type="fixed"><parent link="nobody"/><child link="base"/></joint>'}, "parent"),
    ],
)
def test_a_bad_robot_is_refused_with_its_cause(tmp_path, way, cause):
    with pytest.raises(jw.ModelError, match=cause):
        jw.Scene.from_file(robot(tmp_path, **way))


def test_an_impossible_inertia_is_mended_with_a_warning(tmp_path):
    link = '<link name="l"><inertial><mass value="1"/><inertia ixx="1" iyy="1" izz="7"/></inertial></link>'
    joint = '<joint name="j" type="continuous"><parent link="base"/><child link="l"/></joint>'
    with pytest.warns(jw.UnsupportedFeatureWarning, match="an inertia that no solid has"):
        scene = jw.Scene.from_file(robot(tmp_path, extra=link + joint))
    np.testing.assert_allclose(scene.bodies["l"].inertia, 3 * np.eye(3), atol=1e-9)


def test_an_mjcf_files_meshes_and_includes_load_however_they_were_saved(tmp_path):
    folder = robot(tmp_path, file="Blöck 1.STL").parents[1]
    (folder / "part.xml").write_text('<mujoco><asset><mesh name="m" file="Blöck 1.STL"/></asset></mujoco>', "utf-16")
    text = '<mujoco><include file="part.xml"/><worldbody><body><geom type="mesh" mesh="m"/></body></worldbody></mujoco>'
    (folder / "model.xml").write_text(text)
    assert jw.Scene.from_file(folder / "model.xml").bodies["body1"].mass == pytest.approx(2, rel=1e-5)
    (folder / "Blöck 1.STL").unlink()
    with pytest.raises(jw.ModelError, match=r"Blöck 1\.STL"):
        jw.Scene.from_file(folder / "model.xml")


def test_a_mesh_geom_is_the_hull_that_mujoco_has():
    points = " ".join(map(str, np.random.default_rng(0).normal(size=90)))
    model = mujoco.MjModel.from_xml_string(
        f'<mujoco><asset><mesh name="m" vertex="{points}" maxhullvert="9"/></asset><worldbody>'
        '<geom type="mesh" mesh="m" pos="0.1 0.2 0.3" euler="10 20 30"/></worldbody></mujoco>'
    )
    (hull,) = jw.Scene.from_mujoco(model).shapes
    assert len(hull.vertices) == 9
    assert {tuple(vertex) for vertex in hull.vertices.tolist()} <= {
        tuple(vertex) for vertex in model.mesh_vert.tolist()
    }


MASS = '<inertial><mass value="1"/><inertia ixx=".01" iyy=".01" izz=".01"/></inertial>'
BOX = '<collision><geometry><box size=".2 .2 .2"/></geometry></collision>'


def pair(folder, link=MASS, kind="continuous", joint="", base="", extra="", **options):
    (folder / "r.urdf").write_text(
        f'<robot name="r"><link name="base">{base}</link><link name="l">{link}</link><joint name="j" type="{kind}">'
        f'<parent link="base"/><child link="l"/>{joint}</joint>{extra}</robot>'
    )
    return jw.Scene.from_file(folder / "r.urdf", **options)


@pytest.mark.parametrize(
    ("bounds", "limits"),
    [('upper="0.04"', (0, 0.04)), ('lower="-1"', (-1, 0)), ('lower="0.5" upper="0.5"', (0.5, 0.5))],
)
def test_a_limit_that_is_left_out_is_zero(tmp_path, bounds, limits):
    joint = pair(tmp_path, kind="prismatic", joint=f'<limit {bounds} effort="1" velocity="1"/>').joints["j"]
    assert joint.enable_limits
    np.testing.assert_allclose(joint.limits, limits, atol=1e-9)


@pytest.mark.parametrize(
    ("parts", "feature"),
    [
        ({"kind": "revolute", "joint": '<limit effort="1" velocity="1"/>'}, "no range"),
        ({"link": BOX}, "no <inertial>"),
        ({"link": MASS + "<contact/>"}, "Bullet"),
        ({"joint": "<backlash/>"}, "<backlash> in a joint"),
    ],
)
def test_what_the_specification_lacks_or_forbids_gets_a_warning(tmp_path, parts, feature):
    with pytest.warns(jw.UnsupportedFeatureWarning, match=feature):
        pair(tmp_path, **parts)


def test_a_link_with_no_inertial_has_no_mass(tmp_path):
    assert pair(tmp_path, BOX, "fixed", base=MASS, floating=True).bodies["l"].mass < 1e-9


def test_a_fixed_base_does_not_jam_its_first_joint_and_bears_a_floating_link(tmp_path):
    assert not pair(tmp_path, MASS + BOX, base=MASS + BOX).joints["j"].enable_collision
    end = run(pair(tmp_path, MASS + BOX, "floating", '<origin xyz="0 0 0.3"/>', MASS + BOX).build(1), 1)
    assert end.qpos.shape == (1, 7)
    np.testing.assert_allclose(end.bodies["l"].position[0], (0, 0, 0.2), atol=1e-3)


def test_a_mimic_of_a_fixed_joint_stays_at_its_offset(tmp_path):
    extra = f"""<link name="m">{MASS}</link><joint name="k" type="continuous"><parent link="l"/><child link="m"/>
        <mimic joint="j" offset="0.2"/></joint>"""
    assert float(run(pair(tmp_path, kind="fixed", extra=extra).build(1), 0.5).qpos[0, 0]) == pytest.approx(
        0.2, abs=1e-3
    )
    with pytest.raises(jw.ModelError, match="'k' mimics 'jj'"):
        pair(tmp_path, extra=extra.replace('joint="j"', 'joint="jj"'))


def test_a_decimal_comma_is_refused_with_its_place(tmp_path):
    with pytest.raises(jw.ModelError, match=r"""r\.urdf.*In 'l', <mass value="1,5">.*such as 1\.5"""):
        pair(tmp_path, MASS.replace('"1"', '"1,5"'))


def test_a_mesh_comes_from_the_package_that_is_named(tmp_path):
    for package, edge in (("arm", 1), ("hand", 0.1)):
        (tmp_path / package).mkdir()
        text = trimesh.creation.box((edge,) * 3).export(file_type="obj")
        (tmp_path / package / "base.obj").write_text(text[text.index("v ") :], "utf-8-sig")
    link = MASS + '<collision><geometry><mesh filename="package://hand/base.obj"/></geometry></collision>'
    for folders in ([], [tmp_path / "arm", tmp_path / "hand"]):
        np.testing.assert_allclose(pair(tmp_path / "arm", link, package_dirs=folders).shapes["geom0"].size, 0.05)
