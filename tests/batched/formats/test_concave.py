"""Concave shapes that move."""

import pytest
import trimesh
from rigs import run

import jointwise as jw

MASS = '<inertial><mass value="1"/><inertia ixx=".01" iyy=".01" izz=".01"/></inertial>'


def cup():
    """One closed surface, 10 cm wide and high, with walls and a floor of 1 cm."""
    outline = [(0, 0), (0.05, 0), (0.05, 0.1), (0.04, 0.1), (0.04, 0.01), (0, 0.01)]
    return trimesh.creation.revolve(outline, sections=6)


def urdf(folder, mesh, flag="", kind="obj"):
    mesh.export(folder / f"part.{kind}")
    collision = f'<collision name="c" {flag}><geometry><mesh filename="part.{kind}"/></geometry></collision>'
    (folder / "r.urdf").write_text(f'<robot name="r"><link name="part">{MASS}{collision}</link></robot>')
    return folder / "r.urdf"


def test_a_peg_drops_into_a_concave_socket_that_is_free_to_move(tmp_path, monkeypatch):
    scene = jw.Scene.from_file(urdf(tmp_path, cup(), 'concave="yes"'), floating=True)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("peg", jw.Cylinder(0.02, 0.06), position=(0.003, 0, 0.2))
    assert float(run(scene.build(1), 1).bodies["peg"].position[0, 2]) == pytest.approx(0.07, abs=0.006)

    monkeypatch.setattr("coacd.run_coacd", None)  # The result is cached.
    assert len(jw.convex_parts(tmp_path / "part.obj")) == len(scene.bodies["part"].shapes) > 3
    assert len(jw.Scene.from_file(urdf(tmp_path, cup())).shapes) == 1


def mug():
    def box(center, size):
        return trimesh.creation.box(size).apply_translation(center)

    handle = [box((0.065, 0, z), (0.05, 0.01, 0.008)) for z in (-0.03, 0.03)] + [
        box((0.09, 0, 0), (0.008, 0.01, 0.066))
    ]
    return trimesh.util.concatenate([trimesh.creation.cylinder(0.042, 0.1, sections=12), *handle])


@pytest.mark.parametrize("kind", ["obj", "stl"])
def test_a_mug_keeps_its_parts_and_hangs_by_its_handle(tmp_path, kind):
    scene = jw.Scene.from_file(urdf(tmp_path, mug(), kind=kind), floating=True)
    assert len(scene.shapes) == 4
    scene.add_body(
        "hook", jw.Capsule(0.005, 0.2), type="static", position=(0.07, 0, 0), rotation=(0.5**0.5, 0.5**0.5, 0, 0)
    )
    scene.bodies["part"].set(angular_damping=5)
    x, _, z = run(scene.build(1), 3).bodies["part"].position[0].tolist()
    assert (x, z) == pytest.approx((0.07, -0.082), abs=0.01)


def test_an_mjcf_mesh_is_one_hull_unless_it_is_decomposed(tmp_path):
    mug().export(tmp_path / "mug.stl")
    (path := tmp_path / "m.xml").write_text("""<mujoco><asset><mesh name="m" file="mug.stl"/></asset><worldbody>
      <geom name="floor" type="plane" size="0 0 1"/><body><freejoint/><geom name="g" type="mesh" mesh="m"/></body>
      </worldbody><contact><pair geom1="floor" geom2="g"/></contact></mujoco>""")
    assert len(jw.Scene.from_file(path).shapes) == 2
    scene = jw.Scene.from_file(path, decompose=True)
    assert (len(scene.shapes), len(scene.pairs)) == (5, 4)


def test_a_mesh_that_is_missing_or_flat_is_refused(tmp_path):
    with pytest.raises(jw.ModelError, match=r"no mesh file .*none\.obj"):
        jw.convex_parts(tmp_path / "none.obj")
    with pytest.raises(jw.ModelError, match="is flat"):
        jw.convex_parts(jw.Mesh([(0, 0, 0), (1, 0, 0), (0, 1, 0), (1, 1, 0)], [(0, 1, 2), (1, 3, 2)]))
