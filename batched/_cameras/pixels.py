"""The kernel, for one lane's pixels: it draws the shapes into a depth buffer, and then lights what is seen."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._model import Beam, Scenery, assets_of
from jointwise.collision import MESH, NEVER, PLANE, enter_drawn, entries, hit_triangle
from jointwise.fuse import Table, each, when
from jointwise.spatial import dot, matvec, norm, vecmat

from .sampling import Quad
from .shading import shaded, towards
from .texturing import Texturing

_SHADOW_BIAS = 1e-4  # Of the depth. A shadow's ray starts this far off the surface, which is well over rounding.
_GRAZING = 1e-3  # The least cosine by which a pixel's footprint is stretched.


class Pass(NamedTuple):
    """What the kernel's code depends on, besides the scenery and the arrays that it is given."""

    collision: bool
    is_parallel: bool
    rows: int
    columns: int
    beams: tuple[Beam, ...]
    shadows: bool


def draw(
    scenery: Scenery, own: Pass, shapes: Table, lane: Table, pixels: Table, geometry: Table, lighting: Table
) -> None:
    """It fills those fields that `pixels` has. With no camera in `lighting`, they are only of the geometry."""
    _Pixels(scenery, own, shapes, lane, pixels, geometry, lighting).draw()


class _Pixels:
    def __init__(
        self, scenery: Scenery, own: Pass, shapes: Table, lane: Table, pixels: Table, geometry: Table, lighting: Table
    ) -> None:
        self._own, self._shapes, self._lane, self._pixels, self._lighting = own, shapes, lane, pixels, lighting
        shown = scenery.shown(own.collision)
        self._assets = assets_of(scenery, own.collision, shown, geometry)
        self._drawn_size = Table.constant(scenery.drawn_size)
        self._groups = [
            (self._assets.kinds[group[0]], enter, group)
            for group, enter in entries(self._assets, np.flatnonzero(shown))
        ]
        self._is_colored = "camera" in lighting
        self._texturing = Texturing(scenery, own.collision, geometry) if "texture" in shapes else None
        real, index, vector = Table.field(), Table.field(dtype=int), Table.field(3)
        needed: dict[str, Any] = {"depth": real} | dict.fromkeys(["normal", "albedo"] * self._is_colored, vector)
        needed |= {"quad": Quad(index, index, Table.field(2))} if self._texturing else {}
        self._buffers = {
            name: Table.empty((own.rows, own.columns), field) for name, field in needed.items() if name not in pixels
        }
        self._buffers |= {name: getattr(pixels, name) for name in ("depth", "shape", "normal") if name in pixels}

    def draw(self) -> None:
        if "depth" not in self._pixels:
            self._each_pixel(lambda *at: self._buffers["depth"].__setitem__(at, NEVER))
        for kind, enter, group in self._groups:
            each(group, partial(self._draw_shape, kind, enter))
        if self._is_colored:
            camera, spread = self._lighting.camera[()], self._lane.pitch[()] * (not self._own.is_parallel)
            if self._texturing:
                sky = partial(self._look_at_sky, self._texturing.in_sky(camera["sky"], spread))
                when(camera["sky"] >= 0, partial(self._each_pixel, sky))
            self._each_pixel(self._light)

    def _each_pixel(self, body: Callable[[Array, Array], None]) -> None:
        each(self._own.rows, lambda row: each(self._own.columns, partial(body, row), parallel=True))

    def _ray(self, row: Array, column: Array) -> tuple[Array, Array]:
        """Its start, and its way to one metre of depth."""
        start, stride = self._lane.start[()], self._lane.stride[()]
        down, across = start + stride * jnp.stack([row, column]).astype(start.dtype)
        aside, ahead = jnp.stack([across, -down, 0]), np.array([0, 0, -1], start.dtype)
        return (aside, jnp.asarray(ahead)) if self._own.is_parallel else (jnp.zeros_like(aside), aside + ahead)

    def _draw_shape(self, kind: int, enter: Callable, s: Array) -> None:
        shape, quad = self._shapes[s], None
        (top, left), (tall, wide) = shape["first"], shape["blocks"]
        if self._texturing:
            size = self._drawn_size[s] if kind == PLANE else shape["size"]
            quad = self._texturing.on_shape(kind, s, shape["texture"], shape["texture_repeat"], size)

        def draw_row(i: Array) -> None:
            def draw_pixel(k: Array) -> None:
                self._draw_pixel(kind, enter, quad, s, (top + i, left + k))

            each(self._own.columns, draw_pixel, limit=wide, parallel=True)

        each(self._own.rows, draw_row, limit=jnp.where(wide > 0, tall, 0))

    def _meet(self, kind: int, enter: Callable, s: Array, shape: Any, start: Array, way: Array) -> tuple[Any, ...]:
        """The distance, and in the shape's axes the point, the normal and the way. Last is a mesh's triangle."""
        origin, heading = shape["origin"] + matvec(shape["axes"], start), matvec(shape["axes"], way)
        if kind == MESH:
            distance, normal, row = hit_triangle(self._assets, s, origin, heading, shape["size"])
        else:
            ray = origin, heading, shape["size"], self._drawn_size[s]
            (distance, normal, _), row = enter_drawn(self._assets, kind, enter, s, *ray), None
        return distance, origin + heading * distance, normal, heading, row

    def _draw_pixel(self, kind: int, enter: Callable, quad: Callable | None, s: Array, at: tuple[Array, Array]) -> None:
        shape = self._shapes[s]
        depth, point, normal, heading, row = self._meet(kind, enter, s, shape, *self._ray(*at))

        def keep() -> None:
            found = {"depth": depth, "shape": s, "normal": vecmat(normal, shape["axes"]), "albedo": shape.get("tint")}
            if quad:
                footprint = self._lane.pitch[()] * (1 if self._own.is_parallel else depth)
                footprint *= norm(heading) / jnp.maximum(jnp.abs(dot(normal, heading)), _GRAZING)
                found["quad"] = quad(point, normal, row, footprint)
            for name, buffer in self._buffers.items():
                buffer[at] = found[name]

        when((depth > 0) & (depth < self._buffers["depth"][at]), keep)

    def _look_at_sky(self, sky: Callable[[Array], Quad], *at: Array) -> None:
        way = vecmat(self._ray(*at)[1], self._lighting.camera[()]["axes"])
        when(self._buffers["depth"][at] >= NEVER, lambda: self._buffers["quad"].__setitem__(at, sky(way)))

    def _light(self, *at: Array) -> None:
        """Texels are fetched only here, and so once for each pixel however many shapes covered it."""
        camera, (start, way), depth = self._lighting.camera[()], self._ray(*at), self._buffers["depth"][at]
        lights, is_hit = [self._lighting.lights[i] for i in range(len(self._own.beams))], depth < NEVER
        texel, behind = jnp.ones_like(way), camera["background"]
        if texturing := self._texturing:
            has_sky = camera["sky"] >= 0
            texel = when(is_hit | has_sky, lambda _: texturing.color(self._buffers["quad"][at]), texel)
            behind = jnp.where(has_sky, texel, behind)
        if "texel" in self._pixels:
            self._pixels.texel[at] = texel

        def on_surface(_: Array) -> Array:
            surface, point = {name: buffer[at] for name, buffer in self._buffers.items()}, start + way * depth
            surface["albedo"] *= texel
            if self._own.shadows:
                off = point + surface["normal"] * (_SHADOW_BIAS * norm(point))
                each_light = zip(self._own.beams, lights, strict=True)
                surface["lit"] = jnp.stack([self._is_lit(*one, off, surface["normal"]) for one in each_light])
                if "lit" in self._pixels:
                    self._pixels.lit[at] = surface["lit"]
            return shaded(self._own.beams, camera, lights, point, surface)

        self._pixels.color[at] = when(is_hit, on_surface, behind)

    def _is_lit(self, beam: Beam, light: Any, point: Array, normal: Array) -> Array:
        """Whether no shape lies between. A plane stops only the light that falls on its top."""
        way, reach = towards(beam, light, point)

        def passes(kind: int, enter: Callable, s: Array, is_lit: Array) -> Array:
            def meet(_: Array) -> Array:
                shape, mirror = self._shapes[s], np.array([1, 1, -1 if kind == PLANE else 1], way.dtype)
                shape |= {"origin": shape["origin"] * mirror, "axes": shape["axes"] * mirror[:, None]}
                distance = self._meet(kind, enter, s, shape, point, way)[0]
                return ~((distance > 0) & (distance < jnp.minimum(reach, NEVER)))

            arm, radius = self._shapes.center[s] - point, self._shapes.radius[s]
            aside = arm - way * jnp.maximum(dot(arm, way), 0)
            return when(is_lit & (dot(aside, aside) < radius * radius), meet, is_lit)

        is_lit = dot(normal, way) > 0
        for kind, enter, group in self._groups if beam.casts_shadows else ():
            is_lit = each(group, partial(passes, kind, enter), is_lit)
        return is_lit
