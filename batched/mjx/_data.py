"""MJX's `Data`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jointwise._checks import suggestion
from jointwise._views import replaced, state_of, step_time, topology_of
from jointwise._worlds import Worlds, moment_of, require_worlds

from . import _forces, _inputs
from ._conversion import Conversion
from ._fields import Given
from ._model import Impl
from ._parameters import uses_of

_MODEL_FIELDS = ("body_iquat", "qpos0")
_PLAIN = ("time", "qfrc_applied", "userdata")
INPUTS = (*_inputs.NAMES, *_PLAIN)
_ACCELERATIONS = ("qacc", "qacc_warmstart")  # No step reads them. Only `inverse` reads the first.


@jax.tree_util.register_pytree_with_keys_class
class Data:
    """One world, with the names and the layouts of `mujoco.MjData`. `worlds` is what lies underneath.

    As in MuJoCo, frames, forces and sensors are those of the last `forward`, or of the start of the last `step`.
    """

    worlds: Worlds
    time: Array
    qfrc_applied: Array
    userdata: Array
    _has_stepped: Array
    _tried_qacc: Array
    _written: Array
    _is_edited: Array  # It has been given other worlds, whose parameters may differ from the model's.
    _of_model: dict[str, Array]  # The `_MODEL_FIELDS` of the last model, which results need and the worlds lack.
    _parts: dict[str, Any]

    def __init__(self, _conversion: Conversion | None = None, **parts: Any) -> None:
        """With no conversion it is a plain record, which is how MJX programs keep a few fields of a trajectory."""
        self.__dict__.update(_conversion=_conversion, _parts=parts)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"Data is immutable. Use `data.replace({name}=...)`.")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_parts" not in self.__dict__:
            raise AttributeError(name)
        if name in self._parts or (self._conversion is None and not name.startswith("_")):
            return self._parts.get(name)
        if name == "_impl":  # MJX keeps its less common fields there.
            return self
        if name in (*_inputs.NAMES, *_forces.NAMES, *_ACCELERATIONS) and self.worlds.errors.dtype == jax.dtypes.float0:
            raise TypeError(
                f"This Data is a derivative, which has no `{name}` of its own. Differentiate a function of `{name}` "
                f"that calls `data.replace({name}=...)`."
            )
        if name in _inputs.NAMES:
            return _inputs.read(name, self._conversion, self.worlds)
        if name in _ACCELERATIONS:
            return _acceleration(self)
        if name == "ncon":
            return len(self.worlds.contacts)
        if name in _forces.NAMES:
            qacc = self.qacc if name in _forces.OF_ACCELERATION else None
            given = Given(**self._of_model, time=self._time_before, qfrc_applied=self.qfrc_applied, qacc=qacc)
            return _forces.worked_out(name, self._conversion, self._earlier, given)
        known = (*INPUTS, *_forces.NAMES, "qacc")
        raise AttributeError(f"jointwise's Data has no field `{name}`. {suggestion(name, known)}")

    @property
    def impl(self) -> Impl:
        """This engine."""
        return Impl.JOINTWISE

    def replace(self, **fields: Any) -> "Data":
        """A copy with other values of `worlds`, or of the fields that a step goes on from."""
        if self._conversion is None:
            return self._with(**fields)
        edits = {"_is_edited": jnp.ones_like(self._is_edited)} if "worlds" in fields else {}
        worlds = require_worlds(fields.pop("worlds", self.worlds), "`worlds`")
        if topology_of(worlds) != topology_of(self.worlds) or "applied" not in state_of(worlds).joint_state:
            raise ValueError("`worlds` must be this Data's own, such as `data.worlds.joints[name].set(...)` gives.")
        values = {name: self._checked(name, value) for name, value in fields.items() if name not in _ACCELERATIONS}
        plain = {name: values.pop(name) for name in _PLAIN if name in values}
        if fields.get("qacc") is not None:
            plain |= {
                "_tried_qacc": self._checked("qacc", fields["qacc"]),
                "_has_stepped": jnp.zeros_like(self._has_stepped),
            }
        return self._with(worlds=_inputs.written(self._conversion, worlds, values), **plain, **edits)

    def tree_replace(self, params: dict[str, Any]) -> "Data":
        """Likewise, from a dict."""
        return self.replace(**params)

    def where(self, done: Array, other: "Data") -> "Data":
        """`other` in the worlds that are `done`, and this in the rest."""
        done = jnp.asarray(done)
        return jax.tree.map(
            lambda x, y: jnp.where(done.reshape(done.shape + (1,) * (x.ndim - done.ndim)), y, x), self, other
        )

    def __getitem__(self, index: Any) -> "Data":
        return jax.tree.map(lambda x: x[index], self)

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], Any]:
        """For JAX."""
        names = tuple(sorted(self._parts))
        return [(jax.tree_util.GetAttrKey(name), self._parts[name]) for name in names], (self._conversion, names)

    @classmethod
    def tree_unflatten(cls, fixed: Any, parts: Any) -> "Data":
        """For JAX."""
        return cls(fixed[0], **dict(zip(fixed[1], parts, strict=True)))

    @property
    def _earlier(self) -> Worlds:
        return replaced(self.worlds, self._before)

    def _with(self, **parts: Any) -> "Data":
        return type(self)(self._conversion, **self._parts | parts)

    def _checked(self, name: str, value: Any) -> Array:
        if name not in (*INPUTS, "qacc"):
            reason = "follows from the state" if name in _forces.NAMES else "is not a field of jointwise's Data"
            raise AttributeError(f"`{name}` {reason}, and cannot be written. {suggestion(name, INPUTS)}")
        old = jax.eval_shape(lambda data: getattr(data, name), self)
        value = jnp.asarray(value, old.dtype)
        if value.shape != old.shape and value.size == old.size:  # Programs give `mocap_pos` without its first axis.
            return value.reshape(old.shape)
        if value.ndim > old.ndim or value.shape != old.shape[old.ndim - value.ndim :]:
            raise ValueError(f"`{name}` must have shape {old.shape}, not {value.shape}. For a batch, use `jax.vmap`.")
        return jnp.broadcast_to(value, old.shape)


def at_start(conversion: Conversion) -> Data:
    """Each array is its own, so that the whole can be donated."""
    model, worlds = conversion.model, conversion.worlds
    plain = {
        "time": (),
        "_time_before": (),
        "qfrc_applied": (model.nv,),
        "userdata": (model.nuserdata,),
        "_tried_qacc": (model.nv,),
    }
    parts = {name: np.zeros(shape, worlds.gravity.dtype) for name, shape in plain.items()}
    # For the frames, and then for each rule. They are bits, since each step reads them all.
    parts["_written"] = np.packbits([False] * (1 + len(uses_of(conversion))))
    parts |= {name: np.zeros((), bool) for name in ("_has_stepped", "_is_edited")}
    own = {name: getattr(model, name).astype(worlds.gravity.dtype) for name in _MODEL_FIELDS}
    data = Data(conversion, worlds=worlds, _before=moment_of(worlds), _of_model=own, **parts)
    return jax.tree.map(jnp.array, data)


@jax.jit
def _acceleration(data: Data) -> Array:
    """The mean over the last step, or over the one that `forward` tried."""
    stepped = (data.worlds.qvel - data._earlier.qvel) / step_time(data.worlds, 1)
    return jnp.where(data._has_stepped[..., None], stepped, data._tried_qacc)
