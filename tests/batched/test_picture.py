import numpy as np
import pytest

import jointwise as jw


@pytest.fixture(scope="module")
def worlds():
    scene = jw.Scene()
    scene.add_body("ball", jw.Sphere(0.5, color=(1, 0, 0)))
    scene.add_body(
        "can", jw.Cylinder(0.2, 0.4, color=(0, 0, 1), collision_type=0, collision_affinity=0), position=(1, 0, 1)
    )
    return scene.build(2).bodies["ball"].set(enabled=np.array([True, False]))


def test_shapes_appear_where_and_as_large_as_they_should(worlds):
    camera = jw.Camera(follow="ball", distance=10, elevation=0)
    red, green, blue = jw.render(worlds, camera).transpose(2, 0, 1)
    per_metre = 180 / 0.36 / 10
    ball, can = (np.argwhere((green == 0) & (own > 0)) for own in (red, blue))
    np.testing.assert_allclose(
        [ball.mean(0), can.mean(0)], [(179.5, 239.5), (179.5 - per_metre, 239.5 + per_metre)], atol=1
    )
    assert len(ball) == pytest.approx(np.pi * (0.5 * per_metre) ** 2, rel=0.02)
    assert (jw.render(worlds, camera, world=1)[170:190, 230:250, 1] > 200).all()


def test_the_default_camera_takes_in_everything(worlds):
    drawn = jw.render(worlds)[..., 1] == 0
    assert drawn.mean() > 0.03
    assert not (drawn[[0, -1]].any() or drawn[:, [0, -1]].any())


def test_a_world_that_is_not_there_is_refused(worlds):
    with pytest.raises(ValueError, match="`world` must be from 0 to 1"):
        jw.render(worlds, world=2)
