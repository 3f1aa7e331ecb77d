import json

import jax
import numpy as np
import pytest

import jointwise as jw


@pytest.fixture
def scene():
    scene = jw.Scene()
    scene.add_body("ball")
    for name, value in {"goal": (1.0, 2.0), "score": 0, "open": False}.items():
        scene.add_variable(name, value)
    return scene


def test_variables_are_written_by_world_kept_by_steps_and_restored_by_resets(scene):
    start = scene.build(3)
    worlds = jw.step(start.variables.set(score=[4, 5, 6], open=True, where=np.array([True, True, False])))
    worlds = worlds.reset(start, keep_parameters=True, where=np.array([True, False, False]))
    found = {name: x.tolist() for name, x in worlds.variables.items()}
    assert found == {"goal": [[1, 2]] * 3, "score": [0, 5, 0], "open": [False, True, False]}


def test_bad_values_are_refused_or_flagged(scene):
    worlds = scene.build(2)
    with pytest.raises(ValueError, match="Did you mean 'goal'"):
        worlds.variables.set(gaol=0)
    with pytest.raises(ValueError, match="`score` must be a whole number"):
        worlds.variables.set(score=0.5)
    with pytest.raises(ValueError, match="already a variable"):
        scene.add_variable("goal", 0)
    written = jax.jit(lambda goal: worlds.variables.set(goal=goal))(np.array([[np.nan, 0], [3, 4]]))
    assert (written.variables["goal"].tolist(), written.errors.tolist()) == ([[1, 2], [3, 4]], [jw.Error.BAD_VALUE, 0])


def test_they_are_copied_and_saved_with_their_types(scene):
    both = jw.Scene()
    both.add_scene(scene, "a/")
    text = json.dumps(both.to_dict()).replace("[1.0, 2.0]", "[1, 2]").replace('"value": 0', '"value": 0.0')
    kinds = {name: x.dtype.kind for name, x in jw.Scene.from_dict(json.loads(text)).build().variables.items()}
    assert kinds == {"a/goal": "f", "a/score": "i", "a/open": "b"}
