"""Heights that differ by world, beside scenes that were built with them."""

import jax
import numpy as np
import pytest
from stand_in import through_cuda

import jointwise as jw

GRIDS = np.random.default_rng(0).uniform(-1, 1, (3, 9, 12)) * np.array([0.01, 0.05, 0.3])[:, None, None]


def scene_of(heights, **options):
    scene = jw.Scene(dt=0.004)
    scene.add_body("far", jw.Heightfield(GRIDS[0, :4], 1), type="static", position=(5, 0, 0))
    scene.add_body("ground", jw.Heightfield(heights, (1, 0.8), **options), type="static")
    scene.add_body("ball", jw.Sphere(0.1), position=(0.13, 0.07, 0.42))
    scene.add_camera("above", position=(0, 0, 1.5))
    return scene


@pytest.fixture(scope="module")
def written():
    write = jax.jit(lambda worlds, heights: worlds.shapes["ground"].set(heights=heights))
    return write(scene_of(0 * GRIDS[0], writable=True).build(3), GRIDS)


def test_they_read_back_as_written(written):
    np.testing.assert_array_equal(written.shapes["ground"].heights, np.float32(GRIDS))
    np.testing.assert_allclose(written.shapes["far"].heights[1], GRIDS[0, :4], rtol=1e-6)
    np.testing.assert_array_equal(
        scene_of(GRIDS[2], writable=True).build().shapes["ground"].heights, np.float32(GRIDS[2])
    )
    some = written.shapes["ground"].set(heights=1.5, where=np.arange(3) == 1).shapes["ground"].heights
    np.testing.assert_array_equal(some, np.float32([GRIDS[0], 1.5 + 0 * GRIDS[1], GRIDS[2]]))


def test_a_world_moves_and_looks_as_on_ground_that_was_built_so(written):
    own = scene_of(GRIDS[2]).build()
    found, expected = (jw.step(worlds, 100).bodies["ball"] for worlds in (written, own))
    assert abs(expected.position[:2] - np.array([0.13, 0.07])).max() > 0.02
    np.testing.assert_allclose(found.position[2], expected.position, atol=1e-4)
    origins = np.stack([np.linspace(-0.9, 5.9, 50), np.full(50, 0.3), np.ones(50)], -1)
    rays = jw.raycast(written, origins[None], (0.1, 0, -1)).distance[2], jw.raycast(own, origins, (0.1, 0, -1)).distance
    np.testing.assert_allclose(*rays, atol=1e-5)
    np.testing.assert_allclose(jw.capture(written, 0, 20, 16).depth[2], jw.capture(own, 0, 20, 16).depth, atol=1e-5)
    ours, theirs = jw.render(written, world=2, width=40, height=30), jw.render(own, width=40, height=30)
    assert np.abs(ours.astype(int) - theirs).max() <= 1


def test_cuda_code_and_xla_read_the_same_heights(written):
    expected = jax.device_get(jw.capture(written, 0, 8, 8).depth)
    np.testing.assert_allclose(jw.capture(written.with_backend("xla"), 0, 8, 8).depth, expected, atol=1e-5)
    with through_cuda():
        np.testing.assert_allclose(jw.capture(written, 0, 8, 8).depth, expected, atol=1e-5)


def test_a_scan_has_the_derivative_of_the_heights_under_it(written):
    def scanned(heights):
        return jw.height_scan(written.shapes["ground"].set(heights=heights), "ball", [(0.2, 0.1)]).sum()

    slopes = jax.grad(scanned)(np.float32(GRIDS))
    assert ((slopes != 0).sum((1, 2)) == 3).all()
    np.testing.assert_allclose(slopes.sum((1, 2)), 1, rtol=1e-4)
    assert (slopes * GRIDS).sum() == pytest.approx(float(scanned(GRIDS)), abs=1e-5)


def test_they_are_saved_and_reset(written, tmp_path):
    jw.save(tmp_path / "worlds.npz", written)
    jax.tree.map(np.testing.assert_array_equal, jw.load(tmp_path / "worlds.npz"), written)
    start = scene_of(0 * GRIDS[0], writable=True).build()
    assert not written.reset(start).shapes["ground"].heights.any()
    np.testing.assert_array_equal(
        written.reset(start, keep_parameters=True).shapes["ground"].heights, np.float32(GRIDS)
    )


def test_bad_heights_are_refused_or_flagged(written):
    bad = GRIDS[::-1] * np.array([1, np.nan, 1])[:, None, None]
    for shape, heights, cause in [
        ("ground", GRIDS[0].T, r"shape \(9, 12\)"),
        ("ground", bad, "world 1: `heights` must be finite"),
        ("far", GRIDS[0, :4], "writable=True"),
        ("ball", GRIDS, "Only a heightfield"),
    ]:
        with pytest.raises(ValueError, match=cause):
            written.shapes[shape].set(heights=heights)
    after = jax.jit(lambda heights: written.shapes["ground"].set(heights=heights))(bad)
    assert after.errors.tolist() == [0, jw.Error.BAD_VALUE, 0]
    np.testing.assert_array_equal(after.shapes["ground"].heights, np.float32(GRIDS[::-1]))
    with pytest.raises(ValueError, match="at most 1,050,625 numbers"):
        jw.Heightfield(np.zeros((1026, 1025)), 1, writable=True)
