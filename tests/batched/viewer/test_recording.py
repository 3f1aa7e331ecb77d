import json

import jax
import numpy as np
import pages
import pytest

import jointwise as jw
from jointwise._cli.main import main


@pytest.fixture(scope="module")
def scene():
    scene = jw.Scene(dt=1 / 600)
    scene.add_body("weight", jw.Sphere(0.1), position=(0, 0, 2), mass=1)
    scene.add_joint("hook", "fixed", "weight", break_force=100)
    return scene


@pytest.fixture
def written(tmp_path):
    def written(*arguments, **options):
        assert jw.to_html(tmp_path / "a.html", *arguments, **options).path == tmp_path / "a.html"
        return pages.read(tmp_path / "a.html")

    return written


def test_ten_seconds_of_16_humanoids_fit_in_5_mb_and_keep_their_poses(written, tmp_path):
    worlds = jw.Scene.from_file(jw.model_path("humanoid")).build(16)
    controls = np.random.default_rng(0).uniform(-0.4, 0.4, (667, 16, 17))
    worlds, frames = jw.rollout(
        worlds, 3335, lambda w, x: w.actuators.set(control=x), jw.frame, every=5, inputs=controls
    )
    page, drawn = written(worlds, frames)
    assert (tmp_path / "a.html").stat().st_size < 2.5e6
    assert (len(page["times"]), page["times"][-1]) == (600, pytest.approx(10.005))
    np.testing.assert_allclose(drawn["bodyPosition"][-1], worlds.bodies.position, atol=2e-4)
    np.testing.assert_allclose(drawn["bodyRotation"][-1], worlds.bodies.rotation, atol=2e-4)
    np.testing.assert_array_equal(drawn["contactCount"][-1], worlds.contacts.valid.sum(-1))

    # A joint's limits are drawn about its own axis of a shared frame, which may point the other way.
    limits, joints = drawn["jointLimits"][0, 0], worlds.joints
    for j in np.flatnonzero(joints.enable_limits[0]):
        (k,) = np.flatnonzero(limits[j, :, 0] > 0.5)
        sign = np.sign(joints.angular_offset[0, j, k - 3] * joints.position[0, j])
        np.testing.assert_allclose(limits[j, k, 1:], np.sort(sign * joints.limits[0, j]), atol=1e-3)


def test_a_break_between_kept_frames_is_marked_even_if_it_was_mended(scene, written):
    def control(worlds, n):
        worlds = worlds.joints["hook"].refresh_frames(where=n == 24)
        return (
            worlds.bodies["weight"]
            .set(force=(0, 0, 0))
            .bodies["weight"]
            .set(force=(500, 0, 0), where=(n == 23) & pulled)
        )

    pulled = np.arange(40) == 30
    worlds, frames = jw.rollout(scene.build(40), 60, control, lambda w: jw.frame(w, select=[2, 30]))
    page, _ = written(worlds, frames)
    assert (page["labels"], len(page["times"])) == (["World 2", "World 30"], 7)
    assert page["breaks"] == [{"frame": 3, "time": pytest.approx(0.04), "world": 1, "joint": "hook"}]
    assert len(written(worlds, frames, fps=np.inf)[0]["times"]) == 60


def test_frames_come_stacked_in_a_list_alone_or_through_vmap(scene, written):
    one, many = scene.build(), scene.build(20)

    def shape(worlds, frames):
        page, _ = written(worlds, frames, fps=1000)
        return len(page["times"]), len(page["labels"])

    assert shape(many, jw.frame(many)) == (1, 16)
    assert shape(one, jw.frame(one)) == (1, 1)
    assert shape(*jw.rollout(one, 5, record=jw.frame)) == (5, 1)
    assert shape(many, [jw.frame(many)] * 3) == (3, 16)
    mapped = jax.vmap(lambda w: jw.rollout(w, 5, record=jw.frame)[1])(many)
    assert shape(many, jax.tree.map(lambda x: x.swapaxes(0, 1), mapped)) == (5, 20)
    with pytest.raises(ValueError, match="time first"):
        shape(many, mapped)


def test_the_clock_runs_on_through_a_reset(scene, written):
    start = scene.build()
    stepped = [jw.step(start, 60), jw.step(jw.step(start, 60), 60)]
    page, drawn = written(start, [jw.frame(worlds) for worlds in (start, *stepped, start, stepped[0])])
    assert page["times"] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert drawn["continues"][:, 0].tolist() == [1, 1, 0, 1, 0]


def test_bad_input_names_its_cause(scene):
    worlds, other = scene.build(2), jw.Scene()
    other.add_body("lone")
    frames = jw.frame(worlds)
    for call, kind, cause in [
        (lambda: jw.to_html(None, worlds, None), TypeError, "record=jw.frame"),
        (lambda: jw.to_html(None, worlds, worlds.bodies.position), TypeError, "must come from `jw.frame`"),
        (lambda: jw.to_html(None, worlds, []), ValueError, "no frames"),
        (lambda: jw.to_html(None, other.build(2), frames), ValueError, "another scene"),
        (lambda: jw.to_html(None, worlds, [frames, jw.frame(worlds, [0])]), ValueError, "different numbers of worlds"),
        (lambda: jw.to_html(worlds, frames, "a.html"), TypeError, "a path or None first"),
        (lambda: jw.to_html(None, frames, worlds), TypeError, "second argument must be Worlds"),
        (lambda: jw.to_html(None, worlds, frames, labels="ab"), ValueError, "each of the 2"),
        (lambda: jw.to_html(None, worlds, frames, fps=np.nan), ValueError, "above 0"),
        (lambda: jw.to_html(None, worlds, frames, camera=jw.Camera(follow="wait")), ValueError, "'weight'"),
        (lambda: jax.jit(lambda w: jw.to_html(None, w, frames))(worlds), TypeError, "outside `jit`"),
        (lambda: jw.frame(worlds, [2]), ValueError, "from 0 to 1"),
        (lambda: jw.frame(worlds, 1), TypeError, "list of worlds' numbers"),
    ]:
        with pytest.raises(kind, match=cause):
            call()


def test_run_replays_the_worlds_that_it_measured(tmp_path, capsys):
    path = tmp_path / "ant.html"
    assert main(["run", "ant", "--worlds", "20", "--seconds", "0.2", "--html", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["worlds"] == 20
    page, drawn = pages.read(path)
    assert (page["title"], len(page["labels"]), page["times"][0], page["times"][-1]) == ("ant.xml", 16, 0, 0.2)
    worlds, random = jw.Scene.from_file(jw.model_path("ant")).build(20), np.random.default_rng(0)
    for control in 2 * random.random((5, 20, 8), np.float32)[1:] - 1:  # The first draw only compiles.
        worlds = jw.step(worlds.actuators.set(control=control), 5)
    np.testing.assert_allclose(drawn["bodyPosition"][-1], worlds.bodies.position[:16], atol=1e-3)


def test_a_demo_s_replay_spans_its_worlds_and_a_car_rolls_on_its_wheels(tmp_path):
    assert main(["demo", "car", "--worlds", "31", "--seconds", "1", "--html", str(tmp_path / "car.html")]) == 0
    page, drawn = pages.read(tmp_path / "car.html")
    assert page["labels"] == [f"World {n}" for n in range(0, 31, 2)]
    assert (np.diff(drawn["bodyPosition"][-1, -4:, 2, 0]) < 0).all()
    centers = drawn["bodyPosition"][-1, -1, 2] + drawn["shapePosition"][-1, -1, -4:]
    np.testing.assert_allclose(centers[:, 2], 0.33, atol=0.03)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "ant", "--html", "nowhere/a.html"], "there is no folder nowhere"),
        (["demo", "door", "--html", "."], "is a folder"),
        (["demo", "--live"], "Name a demo"),
        (["demo", "dor", "--live"], "Did you mean 'door'?"),
        (["demo", "throw", "--live"], "See it with --html"),
        (["demo", "door", "--live", "--worlds", "64"], "Leave out --worlds"),
        (["demo", "door", "--port", "0"], "Add --live"),
    ],
)
def test_a_bad_option_is_refused_before_the_run(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
