"""A peg enters a hole only if it fits, at any scale."""

import itertools

import numpy as np
import pytest

import jointwise as jw

CUBE = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
PEGS = {
    "box": lambda size: jw.Box(size, name="tip"),
    "hull": lambda size: jw.ConvexHull(CUBE * size, name="tip"),
    "cylinder": lambda size: jw.Cylinder(size[0], size[2], name="tip"),
}


@pytest.mark.parametrize(("kind", "scale"), [("box", 1), ("box", 0.2), ("box", 10), ("hull", 1), ("cylinder", 1)])
def test_a_peg_that_is_off_centre_by_more_than_its_clearance_stops_on_the_rim(kind, scale):
    """It is 20 mm wide at a scale of 1, and has 0.1 mm of clearance on each side."""
    scene, half = jw.Scene(dt=0.002), 0.0101
    walls = [((0.02, 0.05, 0.02), (side * (half + 0.02), 0, 0.02)) for side in (-1, 1)]
    walls += [((half, 0.02, 0.02), (0, side * (half + 0.02), 0.02)) for side in (-1, 1)]
    boxes = [jw.Box(size, position=place) for size, place in scale * np.array(walls)]
    scene.add_body("block", jw.Plane(), *boxes, type="static")
    tip = PEGS[kind](scale * np.array([0.01, 0.01, 0.03]))
    scene.add_body("peg", tip, position=(0, 0, 0.072 * scale), mass=0.2, force=(0, 0, -10))
    scene.add_joint("guide", "slider", "peg", axis=(0, 0, 1), damping=200 / scale)
    offsets = np.array([0, 0.08, 0.15, 0.3, 0.5, 0.8, 2])  # mm
    worlds = scene.build(len(offsets)).shapes["tip"].set(position=np.outer(offsets, (1e-3 * scale, 0, 0)))
    depths = 70 - 1000 * jw.step(worlds, 600).bodies["peg"].position[:, 2] / scale
    np.testing.assert_allclose(depths, np.where(offsets < 0.1, 40, 0), atol=0.1)
