import json
import subprocess
import sys
from pathlib import Path

import jax
import models
import numpy as np
import pytest
from rigs import run, same

import jointwise as jw
from jointwise._demos import DEMOS

SAMPLE = Path(__file__).with_name("scene_v1.json")


def make(name):
    return DEMOS[name].scene() if name in DEMOS else jw.Scene.from_mujoco(models.load(name))


@pytest.mark.parametrize("name", [*DEMOS, "humanoid", "ant", "odd_joints"])
def test_a_scene_comes_back_from_strict_json_bit_for_bit(name):
    scene = make(name)
    again = jw.Scene.from_dict(json.loads(json.dumps(scene.to_dict(), allow_nan=False)))
    assert again.to_dict() == scene.to_dict()
    with jax.enable_x64():
        first, second = scene.build(), again.build()
    assert jax.tree.structure(first) == jax.tree.structure(second)
    assert same(first, second)


def test_the_version_1_sample_opens_whole():
    scene = jw.Scene.from_file(SAMPLE)
    assert scene.to_dict() | {"version": 1} == json.loads(SAMPLE.read_text(encoding="utf-8"))
    assert (scene.dt, scene.bodies["carrier"].mass, scene.joints["grasp"].body_a) == (0.004, 0, None)
    assert scene.actuators["motor"].force_range.tolist() == [-np.inf, 5]
    end = run(scene.build(), 0.5)
    assert [joint.names[0] for joint in end.joints if joint.is_broken] == ["thread"]
    assert end.qpos.shape == (3,)


def test_the_short_form_of_pairs_still_opens():
    bodies = [{"name": name, "shapes": [{"name": name, "kind": "sphere", "radius": 1}]} for name in "abc"]
    included = [["a", "b", 0.25, None], ["a", "c", None, 0.5]]
    assert jw.Scene.from_dict({"version": 1, "bodies": bodies, "included": included}).to_dict()["pairs"] == [
        {"name": "a/b", "shapes": ["a", "b"], "friction": 0.25},
        {"name": "a/c", "shapes": ["a", "c"], "margin": 0.5},
    ]


def test_a_description_may_be_written_by_hand():
    scene = jw.Scene.from_dict(
        {
            "version": 1.0,
            "settings": {"iterations": 8.0},
            "bodies": [{"name": "inf", "shapes": [{"kind": "sphere", "radius": 0.5}], "mass": 2}],
            "joints": [{"name": "pin", "type": "hinge", "body_a": "inf", "axis": [0, 0, 2], "break_force": "inf"}],
        }
    )
    np.testing.assert_allclose(scene.joints["pin"].axis, (0, 0, 1), atol=1e-12)
    np.testing.assert_allclose(scene.bodies["inf"].inertia, 0.2 * np.eye(3))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding):
    (tmp_path / "SCENE.TXT").write_bytes(("\r\n" + SAMPLE.read_text("utf-8").replace("\n", "\r\n")).encode(encoding))
    assert jw.Scene.from_file(tmp_path / "SCENE.TXT").to_dict() == jw.Scene.from_file(SAMPLE).to_dict()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"version": 1,\n "bodies": [}', "not valid JSON. At line 2"),
        ('{"name": "package"}', 'must have .* a "version"'),
        ('{"version": 2}', "format version 2.*Upgrade"),
        ('{"version": 1, "bodys": []}', "Did you mean 'bodies'"),
        ('{"version": 1, "bodies": {}}', "`bodies` must be a list"),
        ('{"version": 1, "settings": {"_bodies": 1}}', "`settings` has no '_bodies'"),
        ('{"version": 1, "settings": {"dt": 1, "dt": 2}}', "gives 'dt' 2 times"),
        ('{"version": 1, "bodies": [{"name": "a"}, {}]}', r"bodies\[1\]: It needs a `name`"),
        ('{"version": 1, "bodies": [{"name": "a", "mass": NaN}]}', "Body 'a': `mass` must be"),
        ('{"version": 1, "bodies": [{"name": "a", "shapes": [{"kind": "boxx"}]}]}', "Did you mean 'box'"),
        ('{"version": 1, "bodies": [{"name": "a", "shapes": [{"kind": "box"}]}]}', "needs `half_extents`"),
        ('{"version": 1, "joints": [{"name": "j", "brake_force": 1}]}', "Did you mean 'break_force'"),
        ('{"version": 1, "coordinates": [["hinge", "j"]]}', "no joint named 'j'"),
        ('{"a": ' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "scene.json").write_text(text)
    with pytest.raises(jw.ModelError, match=f"scene.json .*{cause}"):
        jw.Scene.from_file(tmp_path / "scene.json")


def test_a_saved_scene_needs_no_mujoco():
    code = "import sys; sys.modules['mujoco'] = None; import jointwise as jw; print(jw.Scene.from_file(sys.argv[1]).dt)"
    assert subprocess.check_output([sys.executable, "-c", code, SAMPLE], text=True).strip() == "0.004"
