"""One world of a demo, which runs in real time while a page asks for pictures, and does what pages ask."""

import json
import threading
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._checks import suggestion, whole_number
from jointwise._demos import Demo, add_pointer, add_projectiles, fire, grab, release
from jointwise._schema import DYNAMIC
from jointwise._viewer import channels, frame, framing, pack, page, rotated, scenery
from jointwise._views import topology_of
from jointwise._worlds import Worlds, step
from jointwise.joints import BALL, SIX_DOF
from jointwise.spatial import norm

from . import panel

_PROJECTILES, _SHOT_SPEED = 4, 20.0  # m/s, for a demo with none of its own.
_POINTER_LAG, _POINTER_SPEED = 0.05, 12.0  # s and m/s. A mouse jumps, and the anchor must not.
_PULL_RATE = 12.0  # rad/s, of the spring that pulls a body which cannot follow the pointer everywhere.
_MOST_CATCHING_UP = 0.25  # s
_FARTHEST = 1e4  # m


class Playground:
    """Pages share it. Each `_do_NAME` is a message that they may send, as {"do": NAME, ...its arguments}."""

    worlds: Worlds
    _holder: object  # The page whose pointer holds a body.
    _clock: float  # How far it has been stepped, in the host's time.
    _scripted: bool

    def __init__(self, demo: Demo, backend: str = "auto") -> None:
        self._demo, self._lock, scene = demo, threading.Lock(), demo.scene()
        if "pointer" not in scene.bodies.names:
            add_pointer(scene)
        if demo.shot_speed is None:
            add_projectiles(scene, _PROJECTILES, radius=0.15, mass=5)
        self._start = demo.start(scene.build(1, backend), np.ones(1, np.float32))
        self._advance = jax.jit(self._stepped)
        self._target, self._paused = np.zeros(3, np.float32), False
        self._do_reset(None)
        # The view takes in the demo's own motion. This also compiles all that a page would otherwise wait for.
        frames = [jax.device_get(_read(self.worlds)[0])]
        for _ in range(20):
            self.worlds = self._advance(self.worlds, round(demo.seconds / 20 / scene.dt), self._target, self._scripted)
            frames.append(jax.device_get(_read(self.worlds)[0]))
        self._framing = framing(self._start, jax.tree.map(lambda *x: np.stack(x), *frames), demo.camera)
        self._do_fire(None, [0, 0, 1], [1, 0, 1])
        self._do_grab(None, int(np.argmax(self._values()["body"]["type"] == DYNAMIC)), [0, 0, 0])
        self._do_release(None)
        self._do_reset(None)

    def page(self) -> str:
        data = {
            "scenery": scenery(topology_of(self._start), self._framing),
            "panel": panel.outline(self._start),
            "isByHand": self._demo.shot_speed is not None,
            "pointer": self._start.bodies.index("pointer"),
            "grab": self._start.joints.index("grab"),
        }
        return page(f"{self._demo.name}, live", ("panel", "hand", "live"), data, connects=True)

    def answer(self, sender: object, text: str | bytes) -> dict[str, Any] | None:
        """A message that cannot be followed changes nothing, and is answered with the reason."""
        with self._lock:
            try:
                message = json.loads(text)
                if not isinstance(message, dict):
                    raise TypeError("A message must be an object.")
                name, known = message.pop("do", None), [own[4:] for own in dir(self) if own.startswith("_do_")]
                if name not in known:
                    raise ValueError(f"There is no command {name!r}. {suggestion(name, known)}")
                command: Callable[..., dict[str, Any] | None] = getattr(self, f"_do_{name}")
                return command(sender, **message)
            except (ValueError, TypeError, OverflowError, RecursionError) as error:
                return {"problem": str(error)}

    def leave(self, sender: object) -> None:
        with self._lock:
            self._do_release(sender)

    def stop(self) -> None:
        """Wait for the step in hand, since the program cannot end cleanly in the middle of one."""
        with self._lock:
            self._paused = True

    def _do_look(self, _: object, kind: str, item: int) -> dict[str, Any]:
        now, dt = time.monotonic(), self.worlds.dt
        owed = 0 if self._paused else min(now - self._clock, _MOST_CATCHING_UP)
        steps = int(owed / dt)
        worlds = self._advance(self.worlds, steps, self._target, self._scripted) if steps else self.worlds
        recorded, values = jax.device_get(_read(worlds))
        shown = panel.shown(values, kind, item)  # This may refuse the message, so nothing is kept before it.
        self.worlds, self._clock = worlds, now - owed % dt
        frames = jax.tree.map(lambda x: x[None], recorded)
        return {
            "channels": pack(channels(topology_of(self.worlds), frames, self._framing)),
            "time": int(recorded["world"]["steps"][0]) * dt,
            "paused": self._paused,
            "scripted": self._scripted,
            "kind": kind,
            "item": item,
            "values": shown,
        }

    def _do_set(self, _: object, kind: str, item: int, name: str, place: int, value: Any) -> None:
        values = panel.shown(self._values(), kind, item)
        self.worlds = panel.edited(self.worlds, values, kind, item, name, place, value)
        self._scripted = False  # It would overwrite the edit.

    def _do_rearm(self, _: object, item: int) -> None:
        self.worlds = self.worlds.joints[whole_number("item", item, 0, len(self.worlds.joints) - 1)].refresh_frames()

    def _do_pause(self, _: object, paused: bool) -> None:
        self._paused, self._clock = bool(paused), time.monotonic()

    def _do_script(self, _: object, scripted: bool) -> None:
        self._scripted = bool(scripted) and self._demo.shot_speed is None

    def _do_reset(self, _: object) -> None:
        self.worlds, self._holder = self._start, None
        self._clock, self._scripted = time.monotonic(), self._demo.shot_speed is None

    def _do_fire(self, _: object, origin: Any, target: Any) -> None:
        """Aim above the target by as much as the ball will fall."""
        origin, speed = _point("origin", origin), self._demo.shot_speed or _SHOT_SPEED
        way = _point("target", target) - origin
        seconds = max(np.linalg.norm(way) / speed, self.worlds.dt)
        self.worlds = _fire(
            self.worlds, origin, np.float32(way / seconds - np.asarray(self.worlds.gravity)[0] * seconds / 2)
        )

    def _do_grab(self, sender: object, body: int, point: Any) -> None:
        """`point` is in the body's axes, since the body has moved on since the page drew it."""
        values, point = self._values(), _point("point", point)
        bodies, body = values["body"], whole_number("body", body, 0, len(self.worlds.bodies) - 1)
        if bodies["type"][body] != DYNAMIC or not bodies["enabled"][body]:
            raise ValueError(f"Only a dynamic body can be dragged, and {self.worlds.bodies.names[body]!r} is not one.")
        self._target = (bodies["position"][body] + rotated(bodies["rotation"][body], point)).astype(np.float32)
        self.worlds = _grab(self.worlds, body, self._target, _tethered_mass(self.worlds, values, body))
        self._holder = sender

    def _do_drag(self, sender: object, target: Any) -> None:
        if sender is self._holder:
            self._target = _point("target", target)

    def _do_release(self, sender: object) -> None:
        if sender is self._holder:
            self.worlds, self._holder = _release(self.worlds), None

    def _values(self) -> dict[str, dict[str, np.ndarray]]:
        return jax.device_get(_read(self.worlds)[1])

    def _stepped(self, worlds: Worlds, steps: int, target: Array, scripted: bool) -> Worlds:
        def advance(_: int, worlds: Worlds) -> Worlds:
            if self._demo.shot_speed is None:
                worlds = lax.cond(scripted, lambda: self._demo.control(worlds, jnp.ones(1)), lambda: worlds)
            wanted = (target - worlds.bodies["pointer"].position) / max(_POINTER_LAG, worlds.dt)
            velocity = wanted / jnp.maximum(norm(wanted)[..., None] / _POINTER_SPEED, 1)
            return step(worlds.bodies["pointer"].set(linear_velocity=velocity))

        return lax.fori_loop(0, steps, advance, worlds)


_read = jax.jit(lambda worlds: (frame(worlds), panel.read(worlds)))
_fire, _release = jax.jit(fire), jax.jit(release)


@jax.jit
def _grab(worlds: Worlds, body: int, point: Array, tethered_mass: float) -> Worlds:
    """A ball joint would tear at a body that a hinge or a rail holds, so there it is a spring that turns freely."""
    worlds = worlds.joints["grab"].set(
        type=jnp.where(tethered_mass > 0, SIX_DOF, BALL),
        linear_motion="free",
        angular_motion="free",
        linear_stiffness=tethered_mass * _PULL_RATE**2,
        linear_damping=tethered_mass * _PULL_RATE * 2,
    )
    return grab(worlds, body, point)


def _tethered_mass(worlds: Worlds, values: dict[str, dict[str, np.ndarray]], body: int) -> float:
    """That of the body and all that is jointed to it, if something immovable holds them, and otherwise 0."""
    bodies, joints, group = values["body"], values["joint"], {body}
    holding = joints["is_attached"] & (np.arange(len(worlds.joints)) != worlds.joints.index("grab"))
    pairs = [
        set(ends) for ends in zip(joints["body_a"][holding].tolist(), joints["body_b"][holding].tolist(), strict=True)
    ]
    movable = set(np.flatnonzero(bodies["type"] == DYNAMIC).tolist())
    while reached := {end for ends in pairs if ends & group & movable for end in ends} - group:
        group |= reached
    return 0.0 if group <= movable else float(bodies["mass"][list(group & movable)].sum())


def _point(name: str, given: Any) -> np.ndarray:
    if np.shape(given) != (3,) or not (abs(np.array(given, float)) < _FARTHEST).all():
        raise ValueError(f"`{name}` must be three numbers within {_FARTHEST:,.0f} m, not {given!r}.")
    return np.array(given, np.float32)
