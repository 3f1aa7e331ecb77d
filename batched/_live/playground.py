"""One world of a demo, which runs in real time while a page asks for pictures, and does what pages ask."""

import json
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jointwise._checks import Error, suggestion, whole_number
from jointwise._demos import Demo, add_pointer, add_projectiles, fire, grab, release
from jointwise._schema import DYNAMIC
from jointwise._viewer import channels, frame, framing, pack, page, rotated, scenery
from jointwise._views import topology_of
from jointwise._worlds import Worlds, step
from jointwise.joints import BALL, SIX_DOF
from jointwise.spatial import norm

from . import driving, panel

_PROJECTILES, _SHOT_SPEED = 4, 20.0  # m/s, for a demo with none of its own.
_POINTER_LAG, _POINTER_SPEED = 0.05, 12.0  # s and m/s. A mouse jumps, and the anchor must not.
_PULL_RATE = 12.0  # rad/s, of the spring that pulls a body which cannot follow the pointer everywhere.
_MOST_CATCHING_UP = 0.25  # s
_FARTHEST = 1e4  # m
_MOST_KICK = 1e3  # m/s gained in one step. More than that is a blow-up, though the numbers may still be finite.
_MOST_UNDONE = 100


class Playground:
    """Pages share it. Each `_do_NAME` is a message that they may send, as {"do": NAME, ...its arguments}."""

    worlds: Worlds
    _holder: object  # The page whose pointer holds a body.
    _clock: float  # How far it has been stepped, in the host's time.
    _scripted: bool
    _keys: np.ndarray  # Forward, left and Space.
    _halt: str  # Why it paused itself.

    def __init__(self, demo: Demo, backend: str = "auto") -> None:
        self._demo, self._lock, scene = demo, threading.Lock(), demo.scene()
        if "mouse pointer" not in scene.bodies.names:
            add_pointer(scene)
        if demo.shot_speed is None:
            add_projectiles(scene, _PROJECTILES, radius=0.15, mass=5)
        self._start = demo.start(scene.build(1, backend), np.ones(1, np.float32))
        self._advance, self._step = jax.jit(self._stepped_while_sound), jax.jit(self._stepped)
        self._target, self._paused, self._halt = np.zeros(3, np.float32), False, ""
        self._history: deque[tuple[Worlds, bool]] = deque(maxlen=_MOST_UNDONE)
        self._undone: list[tuple[Worlds, bool]] = []
        self._has_script = demo.shot_speed is None and demo.is_scripted
        marked = self._start.bodies.set(force=_FARTHEST, torque=_FARTHEST)
        after = jax.jit(demo.control)(marked, jnp.ones(1)).bodies
        self._pushed = np.flatnonzero(((after.force != _FARTHEST) | (after.torque != _FARTHEST)).any(-1)).tolist()
        self._restore(self._start, self._has_script)
        # The view takes in the demo's own motion. This also compiles all that a page would otherwise wait for.
        frames = [jax.device_get(_read(self.worlds)[0])]
        for _ in range(20):
            self.worlds = self._advanced(round(demo.seconds / 20 / scene.dt))[0]
            frames.append(jax.device_get(_read(self.worlds)[0]))
        self._framing = framing(self._start, jax.tree.map(lambda *x: np.stack(x), *frames), demo.camera)
        self._do_fire(None, [0, 0, 1], [1, 0, 1])
        bodies = self._values()["body"]
        for body in np.flatnonzero((bodies["type"] == DYNAMIC) & bodies["enabled"])[:1].tolist():
            self._do_grab(None, body, [0, 0, 0])
        self._do_release(None)
        self._do_drive(None, [0, 0, 0])
        self._do_reset(None)
        self._history.clear()

    def page(self) -> str:
        data = {
            "scenery": scenery(topology_of(self._start), self._framing),
            "panel": panel.outline(self._start),
            "isByHand": self._demo.shot_speed is not None,
            "remark": self._demo.remark,
            "hasScript": self._has_script,
            "isDrivable": driving.is_drivable(self._start),
            "actuators": panel.sliders(self._start),
            "pointer": self._start.bodies.index("mouse pointer"),
            "grab": self._start.joints.index("mouse grab"),
        }
        return page(f"{self._demo.name}, live", ("panel", "sliders", "hand", "keys", "live"), data, connects=True)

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
            if self._keys.any():
                self._do_drive(sender, [0, 0, 0])

    def stop(self) -> None:
        """Wait for the step in hand, since the program cannot end cleanly in the middle of one."""
        with self._lock:
            self._paused = True

    def _do_look(self, _: object, kind: str, item: int) -> dict[str, Any]:
        now, dt = time.monotonic(), self.worlds.dt
        owed = 0 if self._paused else min(now - self._clock, _MOST_CATCHING_UP)
        steps = int(owed / dt)
        worlds, sound = self._advanced(steps) if steps else (self.worlds, True)
        recorded, values = jax.device_get(_read(worlds))
        shown = panel.shown(values, kind, item)  # This may refuse the message, so nothing is kept before it.
        self.worlds, self._clock = worlds, now - owed % dt
        if not sound:
            self._paused, self._halt = True, _halt(self.worlds, self._one_step())
        frames = jax.tree.map(lambda x: x[None], recorded)
        return {
            "channels": pack(channels(topology_of(self.worlds), frames, self._framing)),
            "time": int(recorded["world"]["steps"][0]) * dt,
            "paused": self._paused,
            "scripted": self._scripted,
            "canUndo": bool(self._history),
            "canRedo": bool(self._undone),
            "halt": self._halt,
            "controls": values["actuator"]["control"].tolist(),
            "kind": kind,
            "item": item,
            "values": shown,
            "idle": panel.idle_fields(kind, shown),
        }

    def _do_set(self, _: object, kind: str, item: int, name: str, place: int, value: Any) -> None:
        worlds = self._unscripted()  # The script would overwrite the edit.
        values = panel.shown(jax.device_get(_read(worlds)[1]), kind, item)
        self._change(panel.edited(worlds, values, kind, item, name, place, value))
        self._scripted = False

    def _do_control(self, _: object, item: int, value: float, continues: bool = False) -> None:
        item = whole_number("item", item, 0, len(self.worlds.actuators) - 1)
        worlds = self._unscripted().actuators[item].set(control=float(value))
        if not continues:
            self._change(worlds)
        self.worlds, self._scripted = worlds, False

    def _do_drive(self, _: object, keys: Any) -> None:
        self._keys = np.clip(_point("keys", keys), -1, 1)
        self.worlds, self._scripted = driving.pressed(self._unscripted(), self._keys), False

    def _do_undo(self, _: object) -> None:
        """Go back to the moment before the last edit, slider's move, shot, drag or reset."""
        if not self._history:
            raise ValueError("There is nothing to undo.")
        self._undone.append(self._moment())
        self._restore(*self._history.pop())

    def _do_redo(self, _: object) -> None:
        if not self._undone:
            raise ValueError("There is nothing to redo.")
        self._history.append(self._moment())
        self._restore(*self._undone.pop())

    def _do_rearm(self, _: object, item: int) -> None:
        self._change(self.worlds.joints[whole_number("item", item, 0, len(self.worlds.joints) - 1)].refresh_frames())

    def _do_pause(self, _: object, paused: bool) -> None:
        self._paused, self._clock, self._halt = bool(paused), time.monotonic(), ""

    def _do_script(self, _: object, scripted: bool) -> None:
        self.worlds, self._scripted = self._unscripted(), bool(scripted) and self._has_script

    def _do_reset(self, _: object) -> None:
        self._change(self._start)
        self._restore(self._start, self._has_script)

    def _do_fire(self, _: object, origin: Any, target: Any) -> None:
        """Aim above the target by as much as the ball will fall."""
        origin, speed = _point("origin", origin), self._demo.shot_speed or _SHOT_SPEED
        way = _point("target", target) - origin
        seconds = max(np.linalg.norm(way) / speed, self.worlds.dt)
        velocity = np.float32(way / seconds - np.asarray(self.worlds.gravity)[0] * seconds / 2)
        self._change(_fire(self.worlds, origin, velocity))

    def _do_grab(self, sender: object, body: int, point: Any) -> None:
        """`point` is in the body's axes, since the body has moved on since the page drew it."""
        values, point = self._values(), _point("point", point)
        bodies, body = values["body"], whole_number("body", body, 0, len(self.worlds.bodies) - 1)
        if bodies["type"][body] != DYNAMIC or not bodies["enabled"][body]:
            raise ValueError(f"Only a dynamic body can be dragged, and {self.worlds.bodies.names[body]!r} is not one.")
        self._target = (bodies["position"][body] + rotated(bodies["rotation"][body], point)).astype(np.float32)
        self._change(_grab(self.worlds, body, self._target, _tethered_mass(self.worlds, values, body)))
        self._holder = sender

    def _do_drag(self, sender: object, target: Any) -> None:
        if sender is self._holder:
            self._target = _point("target", target)

    def _do_release(self, sender: object) -> None:
        if sender is self._holder:
            self.worlds, self._holder = _release(self.worlds), None

    def _values(self) -> dict[str, dict[str, np.ndarray]]:
        return jax.device_get(_read(self.worlds)[1])

    def _unscripted(self) -> Worlds:
        """Without the forces and the controls that the script has left on."""
        if not self._scripted:
            return self.worlds
        return driving.pressed(self.worlds.bodies[self._pushed].set(force=0, torque=0), np.zeros(3, np.float32))

    def _moment(self) -> tuple[Worlds, bool]:
        return self.worlds if self._holder is None else _release(self.worlds), self._scripted

    def _change(self, worlds: Worlds) -> None:
        self._history.append(self._moment())
        self.worlds, self._undone = worlds, []

    def _restore(self, worlds: Worlds, scripted: bool) -> None:
        self._paused &= not self._halt
        self.worlds, self._scripted, self._holder, self._halt = worlds, scripted, None, ""
        self._clock, self._keys = time.monotonic(), np.zeros(3, np.float32)

    def _advanced(self, steps: int) -> tuple[Worlds, Array]:
        return self._advance(self.worlds, steps, self._target, self._scripted, self._keys)

    def _one_step(self) -> Worlds:
        return self._step(self.worlds, self._target, self._scripted, self._keys)

    def _stepped(self, worlds: Worlds, target: Array, scripted: bool, keys: Array) -> Worlds:
        if self._has_script:
            worlds = lax.cond(scripted, lambda: self._demo.control(worlds, jnp.ones(1)), lambda: worlds)
        wanted = (target - worlds.bodies["mouse pointer"].position) / max(_POINTER_LAG, worlds.dt)
        velocity = wanted / jnp.maximum(norm(wanted)[..., None] / _POINTER_SPEED, 1)
        return step(driving.turned(worlds, keys).bodies["mouse pointer"].set(linear_velocity=velocity))

    def _stepped_while_sound(self, worlds: Worlds, steps: int, *inputs: Any) -> tuple[Worlds, Array]:
        """The last good state, and whether that is the one after all the steps."""

        def advance(carried: tuple[Worlds, Array, Array]) -> tuple[Worlds, Array, Array]:
            before, _, done = carried
            after = self._stepped(before, *inputs)
            sound = (_kicks(before, after) < _MOST_KICK).all() & (after.errors[0] & int(Error.DIVERGED) == 0)
            return lax.cond(sound, lambda: after, lambda: before), sound, done + 1

        return lax.while_loop(lambda now: now[1] & (now[2] < steps), advance, (worlds, jnp.bool(True), jnp.int32(0)))[
            :2
        ]


def _kicks(before: Worlds, after: Worlds) -> Array:
    return norm(after.bodies.linear_velocity - before.bodies.linear_velocity)[0]


def _halt(before: Worlds, after: Worlds) -> str:
    kicks = np.asarray(_kicks(before, after))
    if np.isfinite(kicks).all() and kicks.max() >= _MOST_KICK:
        cause = f"{before.bodies.names[kicks.argmax()]!r} would gain {kicks.max():.3g} m/s"
    else:
        cause = "its state would not be finite"
    return f"Paused at the last good state: in the next step, {cause}. Undo the last change, or lower the forces."


_read = jax.jit(lambda worlds: (frame(worlds), panel.read(worlds)))
_fire, _release = jax.jit(fire), jax.jit(release)


@jax.jit
def _grab(worlds: Worlds, body: int, point: Array, tethered_mass: float) -> Worlds:
    """A ball joint would tear at a body that a hinge or a rail holds, so there it is a spring that turns freely."""
    worlds = worlds.joints["mouse grab"].set(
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
    holding = joints["is_attached"] & (np.arange(len(worlds.joints)) != worlds.joints.index("mouse grab"))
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
