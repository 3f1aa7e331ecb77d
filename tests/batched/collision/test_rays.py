import jax
import mujoco
import numpy as np
import pytest
from rigs import length

import jointwise as jw

SHAPES = """
<mujoco><worldbody>
  <geom type="plane" size="0 0 1" pos="0 0 -2" euler="5 10 0"/>
  <body name="pair" pos="0.5 0 0" euler="20 30 40"><freejoint/>
    <geom type="box" size="0.3 0.5 0.2" pos="0 0.3 0" euler="0 50 10"/><geom type="sphere" size="0.4" pos="1 0 0"/>
  </body>
  <body name="capsule" pos="-0.7 0 0.3" euler="60 0 20"><freejoint/><geom type="capsule" size="0.25 0.6"/></body>
  <body pos="0 -0.9 0.4" euler="30 50 0"><freejoint/><geom type="cylinder" size="0.4 0.3"/></body>
</worldbody></mujoco>
"""


@pytest.mark.parametrize("backend", ["fused", "xla"])
def test_rays_hit_where_mujocos_do(backend):
    model, random = mujoco.MjModel.from_xml_string(SHAPES), np.random.default_rng(0)
    data, origins = mujoco.MjData(model), random.normal(size=(4, 200, 3))
    mujoco.mj_forward(model, data)
    origins *= (3, 3, 0.3) / length(origins[..., :2])[..., None].clip(0.3)
    origins = origins[:, (length(origins) > 2.2).all(0) & (origins[..., 2] > -1).all(0)]
    headings = random.uniform(-1, 1, origins.shape) - origins
    hits = jw.raycast(jw.Scene.from_mujoco(model).build(4, backend), origins, headings)
    headings, geom = headings / length(headings)[..., None], np.zeros(1, np.int32)
    assert set(np.unique(hits.shape)) == {-1, 0, 1, 2, 3, 4}
    for i in np.ndindex(origins.shape[:2]):
        normal = np.zeros(3)
        distance = mujoco.mj_ray(model, data, origins[i], headings[i], None, 1, -1, geom, normal)
        hit = jax.tree.map(lambda x, i=i: np.asarray(x)[i], hits)
        assert (hit.hit, hit.shape) == (distance >= 0, geom[0])
        if hit.hit:
            assert (hit.body, hit.distance) == (model.geom_bodyid[geom[0]], pytest.approx(distance, rel=1e-4))
            np.testing.assert_allclose(hit.position, origins[i] + distance * headings[i], rtol=1e-4, atol=1e-4)
            np.testing.assert_allclose(hit.normal, normal, atol=1e-3)


@pytest.fixture(scope="module")
def worlds():
    scene = jw.Scene()
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body("box", jw.Box((1, 1, 0.5)), position=(0, 0, 2))
    scene.add_body(
        "capsule", jw.Capsule(0.5, 0.5), jw.Sphere(3, collision_type=0, collision_affinity=0), position=(0, 0, 5)
    )
    return scene.build(2)


@pytest.mark.parametrize(
    ("height", "options", "bodies", "distances"),
    [
        (10, {}, [2, 2], [4, 4]),
        (5, {}, [1, 1], [2.5, 2.5]),  # From inside the capsule,
        (2, {}, [0, 0], [2, 2]),  # the box
        (-1, {}, [-1, -1], [np.inf] * 2),  # and the ground.
        (10, {"max_distance": [3.9, 4.1]}, [-1, 2], [3.9, 4]),
        (10, {"masks": [15, 0]}, [0, -1], [10, np.inf]),
        (10, {"exclude": ["capsule", "box"]}, [0, 0], [10, 10]),
        (10, {"exclude": np.array([2, jw.NO_BODY])}, [1, 2], [7.5, 4]),
    ],
)
def test_what_a_ray_sees(worlds, height, options, bodies, distances):
    hits = jw.raycast(worlds, (0, 0, height), (0, 0, -3), **options)
    assert hits.body.tolist() == bodies
    np.testing.assert_allclose(hits.distance, distances, rtol=1e-6)


def test_rays_follow_each_worlds_state_under_jit_and_vmap(worlds):
    worlds = worlds.bodies["capsule"].set(enabled=[False, True]).shapes["box"].set(half_extents=(1, 1, 1))
    assert jax.jit(jw.raycast)(worlds, np.array([0, 0, 10]), np.array([0, 0, -1])).distance.tolist() == [7, 4]
    fan = jax.vmap(lambda one: jw.raycast(one, [(0, 0, 10), (5, 0, 10)], (0, 0, -1)).distance)(worlds)
    assert fan.tolist() == [[7, 10], [4, 10]]
    slope = jax.grad(
        lambda z: jw.raycast(worlds.bodies["box"].set(position=(0, 0, z)), (0, 0, 10), (0, 0, -1)).distance[0]
    )
    assert slope(2.0) == -1


def test_a_bad_ray_raises_or_if_traced_misses(worlds):
    with pytest.raises(ValueError, match="`direction` must be finite and not zero"):
        jw.raycast(worlds, (0, 0, 9), (0, 0, 0))
    with pytest.raises(ValueError, match=r"`origin` must have shape \(3,\), \(2, 3\) or \(2, rays, 3\), not \(5, 3\)"):
        jw.raycast(worlds, np.zeros((5, 3)), (0, 0, 1))
    hits = jax.jit(jw.raycast)(worlds, np.array([0, 0, 9]), np.array([(0, 0, -1), (0, np.nan, -1)]))
    assert hits.hit.tolist() == [True, False]
    assert np.isfinite(hits.position).all()
