import jax
import numpy as np
import pytest
from pages import Picture, read, until

import jointwise as jw

NAME = "</script><b>"
FRONT = jw.Camera(target=(0, 0, 1), distance=7, elevation=0.25)


@pytest.fixture(scope="module")
def recording():
    """A crate hangs from a joint that breaks at once in world 1, beside a limited arm and a kinematic post."""
    scene = jw.Scene(dt=1 / 60)
    scene.add_body("ground", jw.Plane(), type="static")
    scene.add_body(NAME, jw.Box((0.3, 0.3, 0.3), color=(0, 1, 0)), position=(0, 0, 2.2), mass=10)
    scene.add_joint(f"{NAME}<!--", "hinge", NAME, axis=(0, 1, 0), enable_limits=True)
    scene.add_body("ball", jw.Sphere(0.4), position=(-2, 0, 2.4))
    scene.add_body("post", jw.Capsule(0.2, 0.5), type="kinematic", position=(2, 0, 0.7))
    worlds = scene.build(3).joints.set(break_force=[[1000], [50], [1000]])
    return jw.rollout(worlds, 60, record=jw.frame)


@pytest.fixture
def page(recording, visit, tmp_path):
    jw.to_html(tmp_path / "a.html", *recording, title=f"</title>{NAME}", labels=[NAME, "weak", "strong"], camera=FRONT)
    return visit((tmp_path / "a.html").as_uri(), offline=True)


def test_it_draws_offline_and_scrubbing_moves_the_bodies(page):
    page.get_by_label("Time").fill("0")
    before = Picture(page)
    page.get_by_label("Time").fill("59")
    after = Picture(page)
    (x0, y0), (x1, y1) = (one.deepest(one.orange & (np.arange(900) < 380)) for one in (before, after))
    assert abs(x1 - x0) < 20 and y1 > y0 + 100
    assert before.blue.sum() > 500 and before.deepest(before.blue) == after.deepest(after.blue)
    assert page.locator("output").inner_text() == "1.00 / 1.00 s"
    assert ((np.ptp(after.pixels, axis=-1) < 25) & (after.pixels.max(-1) < 160)).sum() > 500  # Shadows.


def test_it_plays_pauses_steps_and_orbits(page):
    time = page.get_by_label("Time")
    page.get_by_label("Speed").select_option(label="0.1×")  # noqa: RUF001
    page.get_by_role("button", name="Play").click()
    until(lambda: int(time.input_value()) > 1, page)
    page.get_by_role("button", name="Pause").click()
    still, frame = Picture(page), int(time.input_value())
    np.testing.assert_array_equal(Picture(page).pixels, still.pixels)
    page.mouse.move(100, 200)
    page.mouse.down()
    page.mouse.move(280, 200, steps=2)
    page.mouse.up()
    page.keyboard.press("ArrowLeft")
    turned = Picture(page)
    assert turned.deepest(turned.blue)[0] < 450 < still.deepest(still.blue)[0]
    assert int(time.input_value()) == frame - 1


def test_each_world_has_its_breaks_and_the_grid_has_all(page):
    marks, world = page.locator(".breaks button"), page.get_by_label("World", exact=True)
    page.get_by_label("Time").fill("30")
    assert marks.count() == 0 and not Picture(page).red.any()
    world.select_option(label="weak")
    assert Picture(page).red.sum() > 500
    assert marks.get_attribute("title") == f"{NAME}<!-- broke by 0.0167 s (weak)"
    marks.click()
    world.select_option(label="Grid of all 3")
    grid = Picture(page)
    assert page.get_by_label("Time").input_value() == "0"
    assert [third.sum() > 100 for third in np.split(grid.red, 3, 1)] == [False, True, False]
    assert all(third.sum() > 100 for third in np.split(grid.blue, 3, 1))


@pytest.mark.parametrize(
    ("option", "color"),
    [("Joint frames", "green"), ("Limits", "violet"), ("Contacts", "teal"), ("Own colours", "green")],
)
def test_an_option_shows_its_marks(page, option, color):
    page.get_by_label("Time").fill("59")
    assert not getattr(Picture(page), color).any()
    page.get_by_label(option).check()
    assert getattr(Picture(page), color).sum() > 10


def test_names_stay_text(page):
    assert NAME in page.get_by_label("Follow").inner_text()
    assert page.title() == page.locator("h1").inner_text() == f"</title>{NAME}"
    until(lambda: page.locator(".cells").inner_text().strip() == NAME, page)
    assert page.locator("b").count() == 0 and page.locator("script").count() == 2


def test_it_draws_inline_in_a_notebook(recording, visit, tmp_path):
    inline = jw.to_html(None, *recording, title='"><b>', camera=FRONT)._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<!doctype html><meta charset=utf-8>{inline * 2}", encoding="utf-8")
    page = visit((tmp_path / "notebook.html").as_uri(), offline=True)
    assert page.locator("iframe").count() == 2 and page.locator("b").count() == 0
    frame = page.frames[1]
    frame.screenshot = page.screenshot
    assert Picture(frame).orange.sum() > 1000


def test_a_diverged_world_is_named_and_the_others_are_drawn(recording, visit, tmp_path):
    worlds = recording[0]
    ruined = jax.tree.map(lambda x: x.at[0].set(np.nan) if x.dtype == np.float32 else x, worlds)
    jw.to_html(tmp_path / "a.html", *jw.rollout(ruined, 60, record=jw.frame))
    page = visit((tmp_path / "a.html").as_uri())
    page.get_by_label("World", exact=True).select_option(index=0)
    assert [third.any() for third in np.split(Picture(page).orange, 3, 1)] == [False, True, True]
    assert page.locator(".flag").all_inner_texts() == ["DIVERGED", "", ""]


def test_every_kind_of_shape_is_drawn_at_each_world_s_size_and_place(visit, tmp_path):
    shapes = [jw.Sphere(0.3), jw.Capsule(0.15, 0.3), jw.Cylinder(0.3, 0.15), jw.Box((0.3, 0.3, 0.3))]
    diamond = 0.4 * np.concatenate([np.eye(3), -np.eye(3)])
    triangle = jw.Mesh([(-0.4, 0, -0.2), (0, 0, 0.4), (0.4, 0, -0.2)], [(0, 1, 2)])  # It faces away.
    shapes += [
        jw.ConvexHull(diamond),
        jw.ConvexHull(diamond),
        triangle,
        jw.Heightfield([[-0.3] * 2, [0.3] * 2], (0.3, 0.1)),
    ]
    areas = [np.pi * 0.09, 0.18 + np.pi * 0.0225, 0.18, 0.36, 0.32, 0.32, 0.24, 0.36]
    scene = jw.Scene()
    for i, shape in enumerate(shapes):
        scene.add_body(
            f"body{i}", shape.set(color=(0, 1, 0)), type="static", position=(i - (len(shapes) - 1) / 2, 0, 0)
        )
    worlds = scene.build(2)
    worlds = worlds.shapes.set(size=worlds.shapes.size / 2, where=np.array([False, True]))
    worlds = worlds.shapes.set(position=(0, 0, 1), where=np.array([False, True]))
    jw.to_html(
        tmp_path / "a.html", worlds, jw.frame(worlds), camera=jw.Camera(distance=14, target=(0, 0, 0), elevation=0)
    )
    assert len(read(tmp_path / "a.html")[0]["scenery"]["meshes"]["layout"]) == 2 * 3  # The hulls share theirs.
    page = visit((tmp_path / "a.html").as_uri(), viewport={"width": 900, "height": 800})
    page.get_by_label("Own colours").check()
    for world, share in enumerate((1, 0.25)):
        page.get_by_label("World", exact=True).select_option(label=f"World {world}")
        drawn = Picture(page).green
        per_metre = len(drawn) / (2 * 14 * np.tan(np.radians(20)))
        rows, columns = np.nonzero(drawn)
        counts = np.bincount(((columns - 450) / per_metre + len(shapes) / 2).astype(int))
        wanted = np.multiply(areas, share)
        np.testing.assert_allclose(counts / per_metre**2, wanted, rtol=0.3)
        assert (len(drawn) / 2 - rows.mean()) / per_metre == pytest.approx(world, abs=0.1)


def test_shortcuts_work_after_a_click_on_any_control(page):
    time = page.get_by_label("Time")
    page.get_by_label("World").select_option(label="weak")
    for control in (page.get_by_label("Contacts"), page.get_by_label("Follow"), time, page.locator(".breaks button")):
        control.click()
        page.keyboard.press("Escape")  # Closes a menu.
        Picture(page)  # Waits for it to be drawn.
        frame = int(time.input_value())
        page.keyboard.press("ArrowRight")
        until(lambda frame=frame: int(time.input_value()) == frame + 1, page, 10)
    page.get_by_label("Contacts").click()
    page.keyboard.press(" ")
    assert page.get_by_role("button", name="Pause").is_visible() and not page.get_by_label("Contacts").is_checked()


def test_visual_shapes_are_drawn_and_collision_shapes_can_be_shown_instead(visit, tmp_path):
    scene = jw.Scene()
    skin = jw.Box((0.8, 0.8, 0.8), color=(0, 1, 0), visual=True)
    scene.add_body("robot", skin, jw.Sphere(0.9, color=(1, 0, 0), hidden=True), position=(0, 0, 1))
    worlds = scene.build(1)
    jw.to_html(tmp_path / "a.html", worlds, [jw.frame(worlds)], camera=FRONT)
    page = visit((tmp_path / "a.html").as_uri())
    assert Picture(page).green.sum() > 5000 and not Picture(page).red.any()
    page.get_by_label("Collision shapes").check()
    assert Picture(page).red.sum() > 5000 and not Picture(page).green.any()
    assert jw.render(worlds, FRONT)[180, 240].argmax() == 1


def test_each_world_shows_its_own_variant_and_its_own_ground(visit, tmp_path):
    scene = jw.Scene()
    scene.add_body("ground", jw.Heightfield(np.zeros((3, 200)), 3, writable=True, color=(0, 0, 1)), type="static")
    small, large = (jw.ConvexHull(size * np.concatenate([np.eye(3), -np.eye(3)])) for size in (0.4, 0.8))
    variants = [small.set(color=(1, 0, 0)), large.set(color=(0, 1, 0)), jw.Sphere(0.4, color=(1, 0, 0))]
    scene.add_body("thing", variants=variants, position=(0, 0, 2.2))
    worlds = scene.build(3).bodies["thing"].set(variant=np.arange(3))
    worlds = worlds.shapes["ground"].set(heights=np.array([0.6, 0.6, -0.6])[:, None, None] * np.ones((3, 200)))
    jw.to_html(tmp_path / "a.html", worlds, jw.frame(worlds), labels=list("abc"), camera=FRONT)
    page, pictures = visit((tmp_path / "a.html").as_uri()), []
    page.get_by_label("Own colours").check()
    for label in "abc":
        page.get_by_label("World", exact=True).select_option(label=label)
        pictures.append(Picture(page))
    (red, green, ball), below = (
        pictures,
        [np.nonzero(one.pixels[..., 2] > one.pixels[..., 1] + 100)[0] for one in pictures],
    )
    assert not red.green.any() and not green.red.any()
    assert green.green.sum() / red.red.sum() == pytest.approx(4, rel=0.15)
    assert ball.red.sum() / red.red.sum() == pytest.approx(np.pi / 2, rel=0.15)
    assert below[2].min() > below[0].min() + 40


@pytest.mark.parametrize("is_cube", [False, True])
def test_it_places_textures_as_a_camera_does(visit, tmp_path, is_cube):
    blocks = np.random.default_rng(0).permuted(np.tile(np.eye(3), (6, 2, 1, 1)), axis=-1)[:, :, :2] > 0
    faces = np.kron(np.eye(3)[blocks.argmax(-1)], np.ones((1, 32, 32, 1)))
    texture, scene = jw.Texture(faces if is_cube else faces[0], cube=is_cube), jw.Scene()
    corners = [[0, -0.4, 0], [1, -0.4, 0], [0, -0.4, 1], [1, -0.2, 1]]
    shapes = [jw.Box((0.4, 0.3, 0.5)), jw.Sphere(0.5), jw.Capsule(0.3, 0.3), jw.Cylinder(0.4, 0.4), jw.Plane()]
    shapes += [jw.Mesh(corners, [[0, 1, 2], [1, 3, 2]], texcoords=[[0, 0], [1, 0], [0, 1], [1, 1]])]
    for i, shape in enumerate(shapes):
        place = (0, 0, 0) if isinstance(shape, jw.Plane) else (1.1 * min(i, 4) - 2.4, 0, 1)
        scene.add_body(f"b{i}", shape.set(texture=texture, color=(1, 1, 1)), type="static", position=place)
    eye = np.array([0, -7 * np.cos(0.25), 1 + 7 * np.sin(0.25)])
    scene.add_camera("eye", position=eye, look_at=(0, 0, 1), fovy=np.radians(40))
    worlds = scene.build()
    jw.to_html(tmp_path / "a.html", *jw.rollout(worlds, 2, record=jw.frame), camera=FRONT)
    drawn = Picture(visit((tmp_path / "a.html").as_uri(), offline=True)).pixels
    image = jw.capture(worlds, "eye", drawn.shape[1], drawn.shape[0])
    for s in range(len(shapes)):
        near = np.asarray((image.shape == s) & (image.depth < 12))
        assert (drawn.argmax(-1) == np.argmax(image.color, -1))[near].mean() > 0.9, shapes[s]
