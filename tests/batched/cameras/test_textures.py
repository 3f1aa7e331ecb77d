import json

import gallery
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import trimesh
from PIL import Image

import jointwise as jw

QUARTERS = np.kron([[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [1, 1, 0]]], np.ones((8, 8, 1)))
SQUARE = [[-1, 1, 0], [1, 1, 0], [-1, -1, 0], [1, -1, 0]], [[0, 2, 1], [1, 2, 3]]


def plain(*color):
    return jw.Texture(np.tile(color, (2, 2, 1)))


def from_above(scene):
    """Its camera sees two metres square, in their own colours."""
    scene.add_camera("eye", position=(0, 0, 3), orthographic_height=2, ambient=(1, 1, 1), headlight=(0, 0, 0))
    return scene


def board(**properties):
    scene = jw.Scene()
    scene.add_body("board", jw.Plane(drawn_size=(1, 1, 0), color=(1, 1, 1), **properties), type="static")
    return from_above(scene)


def quarters(worlds, **options):
    return np.asarray(jw.capture(worlds, "eye", 16, 16, **options).color)[..., 4::8, 4::8, :]


def test_every_shape_under_every_texture_is_lit_and_shadowed_as_by_mujocos_renderer():
    worlds = jw.Scene.from_mujoco(gallery.model()).build()
    image, plain_image = (jw.capture(worlds, 0, gallery.WIDTH, gallery.HEIGHT, shadows=on) for on in (True, False))
    theirs, shape = np.asarray(Image.open(gallery.PICTURE)) / 255, np.asarray(image.shape)
    error = np.abs(image.color - theirs).max(-1)
    for number, name in enumerate(("sky", *worlds.shapes.names), -1):
        # The rest lie on outlines, on a texture's seams and at the edges of shadows.
        assert (shape == number).sum() > 300 and np.quantile(error[shape == number], 0.7) < 0.02, name
    shadowed = np.asarray((plain_image.color - image.color).min(-1) > 0.1)
    assert shadowed.sum() > 10_000 and (error[shadowed] < 0.05).mean() > 0.9


def test_textures_their_scale_and_the_sky_differ_by_world_without_recompiling():
    scene = board(texture=jw.Texture(QUARTERS))
    teal, red = scene.add_texture(plain(0, 0.4, 0.4)), plain(1, 0, 0)
    scene.add_texture(red)
    worlds, only = scene.build(6), np.eye(6, dtype=bool)

    @jax.jit
    def look(worlds, texture):
        return jw.capture(worlds.shapes["board"].set(texture=texture), "eye", 16, 16).color[:, 4::8, 4::8]

    own = worlds.textures.index(jw.Texture(QUARTERS))
    worlds = (
        worlds.shapes["board"].set(texture_repeat=(-1, 1), where=only[3]).shapes.set(color=(0.5, 1, 1), where=only[4])
    )
    worlds = worlds.bodies["board"].set(enabled=False, where=only[5]).cameras["eye"].set(sky=red, where=only[5])
    seen, wanted = look(worlds, np.array([own, teal, -1, own, own, own])), QUARTERS[4::8, 4::8]
    for found, right in zip(
        seen, [wanted, (0, 0.4, 0.4), 1, wanted[:, ::-1], wanted * (0.5, 1, 1), (1, 0, 0)], strict=True
    ):
        np.testing.assert_allclose(found, np.broadcast_to(right, found.shape), atol=1e-5)
    np.testing.assert_allclose(look(worlds, np.full(6, teal))[0, 0, 0], (0, 0.4, 0.4), atol=1e-5)
    assert look._cache_size() == 1
    np.testing.assert_allclose(quarters(worlds, textures=False)[0], 1)


def test_a_texture_that_is_finer_than_the_pixels_shows_its_mean():
    checks = np.indices((100, 60, 1)).sum(0) % 2 * np.ones(3)
    worlds = board(texture=jw.Texture(checks), texture_repeat=(7.3, 5.1)).build()
    np.testing.assert_allclose(jw.capture(worlds, "eye", 16, 16).color, 0.5, atol=0.01)


def test_a_flat_sky_is_a_panorama():
    scene = jw.Scene()
    scene.add_body("speck", jw.Sphere(0.01), position=(0, 0, 9))
    scene.add_camera("eye", look_at=(-1, 0, 0), fovy=2, sky=jw.Texture(QUARTERS))
    np.testing.assert_allclose(quarters(scene.build()), QUARTERS[4::8, 4::8], atol=1e-5)


def test_each_variant_has_its_own_texture_and_coordinates():
    def card(texcoords, texture):
        return jw.Mesh(*SQUARE, texcoords=texcoords, texture=texture, color=(1, 1, 1), visual=True)

    upright, image, scene = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]), jw.Texture(QUARTERS), jw.Scene()
    cards = [card(upright, image), card(upright[:, ::-1], image), card(upright, plain(0, 1, 1))]
    scene.add_body("card", variants=cards)
    seen, wanted = quarters(from_above(scene).build(3).bodies.set(variant=[[0], [1], [2]])), QUARTERS[4::8, 4::8]
    np.testing.assert_allclose(seen, [wanted, wanted.swapaxes(0, 1), np.tile((0, 1, 1), (2, 2, 1))], atol=1e-5)


@pytest.mark.parametrize("exponent", [0.3, 7, 12.7])
def test_a_spotlight_dims_as_a_power_of_the_cosine(exponent):
    scene = board()
    scene.add_light("lamp", position=(0, 0, 2), directional=False, cutoff=1, exponent=exponent, color=(1, 1, 1))
    seen = jw.capture(scene.build(1).cameras.set(ambient=(0, 0, 0)), "eye", 8, 8).color[0, ..., 0]
    across = np.linspace(-7 / 8, 7 / 8, 8)
    cosine = 2 / np.sqrt(4 + across**2 + across[:, None] ** 2)
    np.testing.assert_allclose(seen, cosine ** (1 + exponent), atol=1e-5)  # Lambert's law gives one more.


def test_colour_has_derivatives_by_colours_and_lights_and_both_backends_agree():
    scene = board(texture=jw.Texture(QUARTERS * 0.8))
    scene.add_body("ball", jw.Sphere(0.3), position=(0, 0, 0.6))
    scene.add_light("lamp", position=(1, 0, 2), directional=False, cutoff=1, exponent=2.5, target="ball")
    worlds = scene.build(2).cameras.set(ambient=(0.1, 0.1, 0.1))

    def image(x, worlds=worlds):
        changed = worlds.shapes.set(color=jnp.full(3, x[0])).lights.set(color=jnp.full(3, x[1]))
        return jw.capture(changed.cameras.set(headlight=jnp.full(3, x[2])), "eye", 16, 16, shadows=True).color

    x, total = np.array([0.6, 0.5, 0.2], np.float32), jax.jit(lambda x: image(x).sum())
    differences = [(total(x + step) - total(x - step)) / 0.1 for step in 0.05 * np.eye(3, dtype=np.float32)]
    np.testing.assert_allclose(jax.jit(jax.grad(total))(x), differences, rtol=2e-3)
    np.testing.assert_allclose(image(x, worlds.with_backend("xla")), image(x), atol=1e-4)


def test_textures_survive_json_saving_and_copying(tmp_path):
    scene = jw.Scene.from_mujoco(gallery.model())
    scene.add_texture(plain(1, 0, 1))
    again = jw.Scene.from_dict(json.loads(json.dumps(scene.to_dict())))
    assert len(scene.textures) == 4 and again.textures == scene.textures and again.to_dict() == scene.to_dict()
    worlds = scene.build(2).shapes["floor"].set(texture=[0, 2])
    jw.save(tmp_path / "a.npz", worlds)
    loaded = jw.load(tmp_path / "a.npz")
    assert jax.tree.structure(loaded) == jax.tree.structure(worlds) == jax.tree.structure(again.build(2))
    assert loaded.shapes["floor"].texture.tolist() == [0, 2]
    other = board(texture=plain(0, 1, 0))
    other.add_scene(scene, prefix="b/")
    built = other.build()
    assert built.textures[built.shapes["b/box cube"].texture] == scene.shapes["box cube"].texture
    assert set(built.textures) == {plain(0, 1, 0), *scene.textures}


@pytest.mark.parametrize("source", ["urdf", "obj", "glb", "mjcf"])
def test_a_files_texture_lies_the_right_way_up(tmp_path, source):
    (picture := Image.fromarray(np.uint8(255 * QUARTERS))).save(tmp_path / "skin.png")
    mesh = trimesh.convex.convex_hull([*SQUARE[0], [0, 0, -0.5]])
    mesh.visual = trimesh.visual.TextureVisuals(
        uv=(mesh.vertices[:, :2] + 1) / 2, image=Image.open(tmp_path / "skin.png")
    )
    if source == "glb":
        mesh.visual.material = trimesh.visual.material.PBRMaterial(baseColorTexture=picture)
    mesh.export(tmp_path / (name := "card.glb" if source == "glb" else "card.obj"))
    if source == "urdf":
        next(tmp_path.glob("*.mtl")).write_text("")
    material = '<material name="a"><texture filename="skin.png"/></material>' * (source == "urdf")
    text = f"""<robot name="a"><link name="card"><visual><geometry><mesh filename="{name}"/></geometry>{material}
      </visual></link></robot>"""
    if source == "mjcf":
        text = """<mujoco><asset><texture name="a" type="2d" file="skin.png"/><material name="a" texture="a"/>
          <mesh file="card.obj"/></asset><worldbody><geom type="mesh" mesh="card" material="a"/></worldbody></mujoco>"""
    (tmp_path / "a.xml").write_text(text)
    seen = quarters(from_above(jw.Scene.from_file(tmp_path / "a.xml")).build())
    np.testing.assert_allclose(seen, QUARTERS[4::8, 4::8], atol=1e-5)


def test_a_models_missing_texture_is_named(tmp_path):
    (path := tmp_path / "a.xml").write_text("""<mujoco><asset><texture type="2d" file="lost.png"/>
      <texture name="kept" type="2d" builtin="checker" width="8" height="8"/>
      <material name="a" texture="lost"/><material name="b" texture="kept"/></asset>
      <worldbody><geom size="1" material="a"/><geom size="1" material="b"/></worldbody></mujoco>""")
    with pytest.raises(jw.ModelError, match=r"lost\.png.*ignore=\['missing_texture'\]"):
        jw.Scene.from_file(path)
    assert [bool(one.texture) for one in jw.Scene.from_file(path, ignore=["missing_texture"]).shapes] == [False, True]
    path.write_text("""<robot name="a"><link name="a"><visual><geometry><sphere radius="1"/></geometry>
      <material name="a"><texture filename="lost.png"/></material></visual></link></robot>""")
    with pytest.warns(UserWarning, match="texture lost.png was not found"):
        assert len(jw.Scene.from_file(path).shapes) == 1


@pytest.mark.parametrize("named", ["../images/skin.png", r"..\images\skin.png"])
def test_a_meshs_image_is_found_in_another_folder_or_else_named(tmp_path, named):
    (tmp_path / "meshes").mkdir(), (tmp_path / "images").mkdir()
    Image.fromarray(np.uint8(255 * QUARTERS)).save(image := tmp_path / "images" / "skin.png")
    (tmp_path / "meshes" / "a.mtl").write_text(f"newmtl a\nmap_Kd {named}\n")
    (tmp_path / "meshes" / "a.obj").write_text(
        "mtllib a.mtl\nusemtl a\nv 0 0 0\nv 1 0 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 0 1\nf 1/1 2/2 3/3\n"
    )
    (path := tmp_path / "a.urdf").write_text("""<robot name="a"><link name="a"><visual>
      <geometry><mesh filename="meshes/a.obj"/></geometry></visual></link></robot>""")
    assert jw.Scene.from_file(path).shapes["a/visual1"].texture == jw.Texture(image)
    image.unlink()
    with pytest.warns(UserWarning, match=r"a\.obj names .*skin\.png, which is missing"):
        assert not jw.Scene.from_file(path).shapes["a/visual1"].texture


def test_images_of_any_depth_read_alike(tmp_path):
    gray = np.array([[0, 51], [102, 255]], np.uint8)
    for mode, image in {"8": gray, "16": gray.astype(np.uint16) * 257, "rgba": np.dstack([gray] * 4)}.items():
        Image.fromarray(image).save(tmp_path / f"{mode}.png")
        assert jw.Texture(tmp_path / f"{mode}.png") == jw.Texture(np.dstack([gray] * 3) / 255)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jw.Texture("none.png"), "no texture file none.png"),
        (lambda: jw.Texture(__file__), "cannot be read"),
        (lambda: jw.Texture(np.zeros((4, 4))), r"\(height, width, 3\), not \(4, 4\)"),
        (lambda: jw.Texture(np.zeros((4, 5, 3)), cube=True), r"\(side, side, 3\)"),
        (lambda: jw.Texture(np.full((2, 2, 3), 200)), "from 0 to 1, and it has 200"),
        (lambda: jw.Texture(np.broadcast_to(0.0, (10**6, 10**6, 3))), "Shrink it to 8,192"),
        (lambda: jw.Sphere(1, texture="wood.png"), "must be a Texture"),
        (lambda: jw.Mesh(*SQUARE, texcoords=np.zeros((3, 2))), r"\(4, 2\) or \(2, 3, 2\)"),
        (lambda: board(texture=plain(1, 0, 0)).build().shapes.set(texture=1), "has 1 textures"),
        (lambda: board(texture=plain(1, 0, 0)).build().cameras.set(sky=plain(0, 0, 1)), "add_texture"),
        (lambda: jw.Scene.from_dict({"version": 1, "textures": [{"png": "AAAA"}]}), r"textures\[0\].*PNG"),
        (lambda: jw.Scene.from_dict({"version": 1, "cameras": [{"name": "a", "sky": 0}]}), "one of the 0 `textures`"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
        make()


def test_inside_jit_a_texture_out_of_range_flags_the_world_and_changes_nothing():
    worlds = jax.jit(lambda one, number: one.shapes["board"].set(texture=number))(
        board(texture=plain(1, 0, 0)).build(2), np.array([-1, 1])
    )
    assert worlds.shapes["board"].texture.tolist() == [-1, 0] and (worlds.errors != 0).tolist() == [False, True]
