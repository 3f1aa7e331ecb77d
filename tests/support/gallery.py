"""Every kind of shape under every kind of texture. Run this with `MUJOCO_GL=osmesa` to render `gallery.png` again."""

from pathlib import Path

import mujoco
import numpy as np
from PIL import Image

PICTURE, WIDTH, HEIGHT = Path(__file__).with_suffix(".png"), 640, 360
GEOMS = {
    "plane": 'type="plane" size=".3 .2 .05"',
    "box": 'type="box" size=".25 .2 .1"',
    "sphere": 'type="sphere" size=".25"',
    "ellipsoid": 'type="ellipsoid" size=".3 .2 .15"',
    "capsule": 'type="capsule" size=".15 .15"',
    "cylinder": 'type="cylinder" size=".2 .2"',
    "hull": 'type="mesh" mesh="brick"',
    "hfield": 'type="hfield" hfield="hill"',
    "mapped": 'type="mesh" mesh="mapped"',
}
MATERIALS = {
    "flat": 'texture="flat" texrepeat="1 2"',
    "uniform": 'texture="flat" texrepeat="4 3" texuniform="true"',
    "cube": 'texture="cube"',
    "uniform_cube": 'texture="cube" texuniform="true" rgba="1 .8 .9 1"',
}


def model():
    """Each texture's red and green say where in it a texel lies, and its blue on which face."""
    geoms = (
        f'<geom name="{kind} {material}" {geom} material="{material}" pos="{0.7 * i - 2.8} {0.8 * k - 1.2} .4" '
        'euler="10 5 35"/>'
        for i, (kind, geom) in enumerate(GEOMS.items())
        for k, material in enumerate(MATERIALS)
        if not (kind == "mapped" and "cube" in material)  # MuJoCo draws no texture there.
    )
    corners = (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5) * (0.3, 0.5, 0.2)
    made = mujoco.MjModel.from_xml_string(f"""<mujoco>
      <visual><global offwidth="{WIDTH}" offheight="{HEIGHT}"/><quality offsamples="0"/><map shadowscale="1"/>
        <headlight ambient=".3 .3 .3" diffuse=".2 .2 .2"/></visual>
      <statistic extent="5"/><default><material specular="0"/></default>
      <asset>
        <texture name="flat" type="2d" builtin="flat" width="32" height="32"/>
        <texture name="cube" type="cube" builtin="flat" width="32"/><texture type="skybox" builtin="flat" width="31"/>
        {"".join(f'<material name="{name}" {own}/>' for name, own in MATERIALS.items())}<material name="plain"/>
        <mesh name="brick" vertex="{" ".join(map(str, corners.flat))}"/>
        <mesh name="mapped" vertex="0 0 0 .6 0 0 0 .5 0 .2 .2 -.1" texcoord="0 0 1 0 0 1 .5 .5"
          face="0 1 2 0 3 1 0 2 3 1 3 2"/>
        <hfield name="hill" nrow="3" ncol="3" size=".3 .2 .02 .01" elevation="0 0 0 0 1 0 0 0 0"/>
      </asset>
      <worldbody>
        <geom name="floor" type="plane" size="3.5 1.9 .03" material="plain"/>{"".join(geoms)}
        <body name="aim" pos="1 0 0"/>
        <light pos="0 0 6" dir=".4 .3 -1" directional="true" diffuse=".3 .3 .3"/>
        <light pos="2 -2 4" mode="targetbody" target="aim" cutoff="40" exponent="5" diffuse=".4 .3 .2"/>
        <camera pos="0 -5.5 7" xyaxes="1 0 0 0 7 5.6" fovy="28"/>
      </worldbody></mujoco>""")
    for first, height, width in zip(made.tex_adr, made.tex_height, made.tex_width, strict=True):
        y, x = np.indices((height, width))
        made.tex_data[first:][: 3 * x.size] = np.dstack([8 * x + 4, 8 * (y % width) + 4, 50 * (y // width)]).ravel()
    return made


if __name__ == "__main__":
    mujoco.mj_forward(made := model(), data := mujoco.MjData(made))
    with mujoco.Renderer(made, HEIGHT, WIDTH) as renderer:
        renderer.update_scene(data, 0)
        Image.fromarray(renderer.render()).save(PICTURE, optimize=True)
