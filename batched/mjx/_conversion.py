"""A MuJoCo model as worlds, and where each of its objects is among theirs."""

import copy
import hashlib
import weakref
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from jointwise._formats import Options, load_mujoco
from jointwise._scene import Scene
from jointwise._views import entries, replaced, state_of, topology_of
from jointwise._worlds import Worlds

FREE, BALL, SLIDE, HINGE = range(4)  # `mjtJoint`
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
    """Two are equal if their worlds are, so a model's colours and names of textures make no difference."""

    def __init__(self, model: Any) -> None:
        self.model, scene = copy.copy(model), Scene()
        self._names = load_mujoco(scene, model, Options(soft_contacts=True))
        with jax.core.eval_context():
            worlds = scene.build()
            applied = jnp.zeros_like(state_of(worlds).joint_state.impulse)
        self.worlds: Worlds = replaced(worlds, {"joint_state": {"applied": applied}})
        self.start = jax.tree.map(np.asarray, state_of(self.worlds))
        self._digest = hashlib.blake2b(b"".join(x.tobytes() for x in jax.tree.leaves(self.start))).digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Conversion) or self._digest != other._digest:
            return False
        return self is other or topology_of(self.worlds) == topology_of(other.worlds)

    def __reduce__(self) -> tuple[Any, ...]:
        return converted, (self.model,)

    def places(self, kind: str, group: str) -> Places:
        """`kind` is MuJoCo's word for the objects, and `group` is ours."""
        numbers = topology_of(self.worlds).numbers[group]
        found = [(i, numbers[name]) for i, name in enumerate(self._names[kind]) if name in numbers]
        return Places(*np.array(found, int).reshape(-1, 2).T)

    @cached_property
    def bodies(self) -> Places:
        return self.places("body", "bodies")

    @cached_property
    def solids(self) -> Places:
        """Of the geoms that have shapes which are not just for show."""
        geoms = self.places("geom", "shapes")
        return Places(*(numbers[geoms.ours < len(self.start.shapes.size)] for numbers in geoms))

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


def converted(model: Any) -> Conversion:
    """Environments call `make_data` with their `MjModel` each time that `reset` is traced."""
    if not isinstance(model, mujoco.MjModel):
        raise TypeError(f"This needs a mujoco.MjModel, not {type(model).__name__}.")
    saved = np.empty(mujoco.mj_sizeModel(model), np.uint8)
    mujoco.mj_saveModel(model, None, saved)
    key = hashlib.blake2b(saved.data).digest() + bytes([jax.config.jax_enable_x64])  # type: ignore[attr-defined]
    return _KNOWN.get(key) or _KNOWN.setdefault(key, Conversion(model))
