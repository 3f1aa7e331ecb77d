"""A fine hull's search reads only the cell of its cube map that a direction falls in, and finds the same."""

import mujoco
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import run

import jointwise as jw
from jointwise.collision import hull_of
from jointwise.collision._hull_tables import cell_of


def cloud(kind, random, count):
    points = random.normal(size=(count, 3))
    if kind == "drum":  # Whole rims are farthest along its axis.
        angles = np.arange(count) // 2 * (4 * np.pi / count)
        return np.c_[np.cos(angles), np.sin(angles), np.arange(count) % 2]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return np.vstack([points * (1, 1, 0.3), (0.3, 0, 4)]) if kind == "spike" else points


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(["ball", "drum", "spike"]), st.integers(100, 3000), st.integers(0, 2**31))
def test_a_cell_lists_the_farthest_vertex_along_each_of_its_directions(kind, count, seed):
    random = np.random.default_rng(seed)
    tables = hull_of(cloud(kind, random, count), 10**4).tables
    ways = np.float32(np.vstack([random.normal(size=(30, 3)), random.integers(-1, 2, (30, 3)) + np.eye(3)[0] * 1e-9]))
    for way in ways:
        first, blocks = tables["cells"][cell_of(way, np.int32(round(np.sqrt(len(tables["cells"]) / 6))))]
        listed = tables["blocks"][first : first + blocks].reshape(-1, 3)
        assert (listed @ way).max() == pytest.approx((tables["vertices"] @ way).max(), abs=1e-6)


@pytest.mark.parametrize("kind", ["ball", "drum"])
def test_the_depth_of_two_fine_hulls_is_mujocos(kind):
    random = np.random.default_rng(0)
    vertices = " ".join(map(str, (cloud(kind, random, 800) * (0.1, 0.07, 0.05)).flat))
    model = mujoco.MjModel.from_xml_string(f"""<mujoco><option ccd_tolerance="1e-9" ccd_iterations="500"/>
        <asset><mesh name="m" vertex="{vertices}"/></asset><worldbody><geom type="mesh" mesh="m"/>
        <body><freejoint/><geom type="mesh" mesh="m"/></body></worldbody></mujoco>""")
    data, states, depths = mujoco.MjData(model), [], []
    while len(states) < 64:
        data.qpos = np.append(0.08 * random.normal(size=3), (turn := random.normal(size=4)) / np.linalg.norm(turn))
        mujoco.mj_kinematics(model, data)
        if 1e-4 < (depth := -mujoco.mj_geomDistance(model, data, 0, 1, 1, None)) < 5e-3:
            states.append(data.qpos.copy())
            depths.append(depth)
    found = jw.step(jw.Scene.from_mujoco(model).build(64).set_state(np.array(states))).contacts.depth.max(1)
    np.testing.assert_allclose(found, depths, atol=3e-5)


def test_a_fine_drum_stands_on_a_box_and_on_a_plane():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(), jw.Box((0.3, 0.3, 0.1), position=(2, 0, 0)), type="static")
    scene.add_body("drum", jw.ConvexHull(0.1 * cloud("drum", np.random.default_rng(0), 600)))
    places = np.array([(0, 0, 0), (2.1, 0.1, 0.1)])
    end = run(scene.build(2).bodies["drum"].set(position=places + np.array([0, 0, 0.02])), 2).bodies["drum"]
    np.testing.assert_allclose(end.position, places, atol=6e-4)
    assert np.abs(end.angular_velocity).max() < 1e-3
