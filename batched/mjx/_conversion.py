"""A MuJoCo model as worlds, and where each of its objects is among theirs."""

import copy
import hashlib
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jointwise._formats import Options, load_mujoco
from jointwise._mjmodel import SLIDE, WELD, field_of
from jointwise._scene import Scene
from jointwise._views import entries, replaced, state_of, topology_of
from jointwise._worlds import Worlds

_KNOWN: "weakref.WeakValueDictionary[bytes, Conversion]" = weakref.WeakValueDictionary()


class Places(NamedTuple):
    """Pairs of numbers. A geom may have become several shapes, or none."""

    theirs: np.ndarray
    ours: np.ndarray

    def only(self, wanted: np.ndarray) -> "Places":
        """`wanted` has an entry for each of the model's objects."""
        return Places(*(numbers[np.asarray(wanted, bool)[self.theirs]] for numbers in self))

    def by_ours(self, count: int) -> np.ndarray:
        return Places(self.ours, self.theirs).by_theirs(count)

    def by_theirs(self, count: int) -> np.ndarray:
        numbers = np.full(count, -1)
        numbers[self.theirs[::-1]] = self.ours[::-1]
        return numbers


class Conversion:
    """Two are equal only if their models are, in every field. `ignore` and `room` are the importer's options."""

    def __init__(self, model: Any, ignore: tuple[str, ...], room: frozenset[str], key: bytes) -> None:
        self.model, self.ignore, self.room, self._key, scene = copy.copy(model), ignore, room, key, Scene()
        self._names = load_mujoco(
            scene, model, Options(soft_contacts=True, ignore=ignore, room=room | _usual_room(model))
        )
        with jax.core.eval_context():
            worlds = scene.build()
            applied = jnp.zeros_like(state_of(worlds).joint_state.impulse)
            timestep = jnp.array(scene.dt, applied.dtype)
        self.worlds: Worlds = replaced(worlds, {"joint_state": {"applied": applied}, "world": {"timestep": timestep}})
        self.start = jax.tree.map(np.asarray, state_of(self.worlds))
        self._arrays: dict[str, Any] = {}

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Conversion) and self._key == other._key

    def __reduce__(self) -> tuple[Any, ...]:
        return converted, (self.model, self.ignore, self.room)

    def field(self, name: str) -> Any:
        """As MJX has it. It is always the same array, which shows that a model's leaf has not been replaced."""
        if name not in self._arrays:
            self._arrays[name] = as_in_mjx(
                np.array(value) if isinstance(value := field_of(self.model, name), float) else value
            )
        return self._arrays[name]

    def can_step(self, other: "Conversion") -> bool:
        """Whether the other's worlds differ from these only in values that a step can write."""
        ours, theirs = (replace(topology_of(one.worlds), dt=0, keyframes=()) for one in (self, other))
        return ours == theirs and jax.tree.map(np.shape, self.start) == jax.tree.map(np.shape, other.start)

    def places(self, kind: str, group: str) -> Places:
        """`kind` is MuJoCo's word for the objects, and `group` is ours."""
        numbers = topology_of(self.worlds).numbers[group]
        found = [(i, numbers[name]) for i, name in enumerate(self._names[kind]) if name in numbers]
        places = Places(*np.array(found, int).reshape(-1, 2).T)
        return places.only((self.model.eq_type <= WELD) == (group == "joints")) if kind == "equality" else places

    @cached_property
    def bodies(self) -> Places:
        return self.places("body", "bodies")

    @cached_property
    def geoms(self) -> Places:
        return self.places("geom", "shapes")

    @cached_property
    def mocap(self) -> np.ndarray:
        """Our bodies, in the order of `mocap_pos`."""
        ids = self.model.body_mocapid
        return self.bodies.by_theirs(self.model.nbody)[np.argsort(ids)[len(ids) - self.model.nmocap :]]

    @cached_property
    def slots(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each of the model's joints: the solver's joint, the axis among that one's six, and the sign."""
        rows = [(own.solver_joint, own.slot % 6, own.sign) for own in entries(topology_of(self.worlds))]
        joint, axis, sign = np.array(rows, int).reshape(-1, 3).T
        return joint, axis, sign

    @cached_property
    def is_single(self) -> np.ndarray:
        """For each of the model's joints, whether it is a hinge or a slider."""
        return self.model.jnt_type >= SLIDE

    @cached_property
    def subtrees(self) -> np.ndarray:
        """(bodies, bodies): whether the second is the first, or hangs from it."""
        holds = np.eye(self.model.nbody, dtype=bool)
        for body in range(self.model.nbody - 1, 0, -1):
            holds[self.model.body_parentid[body]] |= holds[body]
        return holds


def as_in_mjx(value: Any) -> Any:
    if not isinstance(value, np.ndarray):
        return value
    with jax.core.eval_context():
        return jnp.array(value, float) if value.dtype.kind == "f" else value.copy()


def _usual_room(model: Any) -> set[str]:
    """A fixed tendon's length needs no help from the worlds, and a spatial one's does."""
    return {"friction", "rays"} | (
        {"tendons"} if (model.wrap_type > mujoco.mjtWrap.mjWRAP_JOINT.value).any() else set()
    )


def converted(model: Any, ignore: Sequence[str] = (), room: frozenset[str] = frozenset()) -> Conversion:
    """Environments call `make_data` with their `MjModel` each time that `reset` is traced."""
    if not isinstance(model, mujoco.MjModel):
        raise TypeError(f"This needs a mujoco.MjModel, not {type(model).__name__}.")
    saved = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    ignore = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    settings = jax.config.jax_enable_x64, sorted(room), sorted(ignore)  # type: ignore[attr-defined]
    key = hashlib.blake2b(saved.data).digest() + repr(settings).encode()
    return _KNOWN.get(key) or _KNOWN.setdefault(key, Conversion(model, ignore, room, key))
