"""Hand arrays to and from a trainer that uses NumPy, JAX or PyTorch."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jointwise._checks import suggestion

_KINDS = ("numpy", "jax", "torch")


class Arrays:
    def __init__(self, kind: str) -> None:
        if kind not in _KINDS:
            raise ValueError(f"There is no kind of `array` {kind!r}. {suggestion(kind, _KINDS)}")
        self.kind, self._is_numpy = kind, kind == "numpy"
        self._convert: Callable[[Any], Any] = np.array if kind == "numpy" else jnp.asarray
        if kind == "torch":
            try:
                import torch
            except ModuleNotFoundError:
                raise ModuleNotFoundError("`array='torch'` needs PyTorch. Run `pip install torch`.") from None
            self._convert = lambda x: torch.from_dlpack(jnp.asarray(x))

    def take(self, given: Any) -> Any:
        """Any kind is accepted."""
        if hasattr(given, "detach"):
            given = given.detach().contiguous()
            return given.numpy() if given.device.type == "cpu" else jnp.from_dlpack(given)
        return given if isinstance(given, jax.Array) else np.asarray(given)

    def give(self, tree: Any) -> Any:
        return jax.tree.map(self._convert, tree)

    def as_reward(self, given: Any) -> Any:
        return given.astype(float) if self._is_numpy else given

    def info(self, metrics: dict[str, Any], valid: Any) -> dict[str, Any]:
        """Each number, and under its name behind "_" the worlds that have it. The others hold zero."""
        if self._is_numpy:
            valid = np.asarray(valid)
            values = {name: np.where(valid, np.asarray(x), 0) for name, x in metrics.items()}
        else:
            values = _masked(metrics, valid)
        return self.give(values | {"_" + name: valid for name in metrics})

    def final_info(self, observation: Any, metrics: dict[str, Any], ended: Any) -> dict[str, Any]:
        """For NumPy, Gymnasium's array of objects. For the others a whole batch, which can stay on its device."""
        final = self.give(observation)
        if self._is_numpy:
            batch, final = final, np.full(len(ended), None, object)
            for i in np.flatnonzero(ended):
                final[i] = (
                    {name: x[i].copy() for name, x in batch.items()} if isinstance(batch, dict) else batch[i].copy()
                )
        masks = self.give({"_final_obs": ended, "_final_info": ended})
        return {"final_obs": final, "final_info": self.info(metrics, ended)} | masks


@jax.jit
def _masked(metrics: dict[str, Any], valid: Any) -> dict[str, Any]:
    return {name: jnp.where(valid, x, 0) for name, x in metrics.items()}
