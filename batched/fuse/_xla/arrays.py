"""JAX's array primitives, on arrays with two more axes: the items of parallel loops, and then the worlds.

Either has length 1 where all agree. With the worlds last, a processor's vectors and a GPU's threads run along them.
`vmap` would move them to the front.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._tracing.jax_internals import Block, bind_again, called_block, called_jaxpr

_ELEMENTWISE = set(
    "abs add add_any and atan2 bitcast_convert_type ceil convert_element_type copy cos div eq exp floor ge gt "  # noqa: SIM905
    "integer_pow is_finite le log lt max min mul ne neg not or pow rem round rsqrt sign sin sqrt square stop_gradient "
    "sub tanh xor".split()
)
_REDUCTIONS: dict[str, tuple[Callable, Callable]] = {
    "reduce_sum": (lax.add, jnp.sum),
    "reduce_prod": (lax.mul, jnp.prod),
    "reduce_max": (lax.max, jnp.max),
    "reduce_min": (lax.min, jnp.min),
    "reduce_and": (lax.bitwise_and, jnp.all),
    "reduce_or": (lax.bitwise_or, jnp.any),
}
_MOST_TERMS = 6


def shared(constant: Any) -> np.ndarray:
    return np.asarray(constant)[..., None, None]


def widened(array: Any, shape: Sequence[int]) -> Any:
    """Broadcast an array that has all the axes, or only the last two."""
    if array.shape == tuple(shape):
        return array
    return lax.broadcast_in_dim(array, shape, range(len(shape) - array.ndim, len(shape)))


def choose(mask: Any, new: Any, old: Any) -> Any:
    shape = np.broadcast_shapes(mask.shape, new.shape, old.shape)
    return lax.select(widened(mask, shape), widened(new, shape), widened(old, shape))


def fenced(x: Any) -> Any:
    """The same numbers, which XLA will compute only once.

    On a CPU it fuses cheap arithmetic into every use, and so would redo a long sum for each row of a table. It spares
    divisions that. JAX 0.10 drops an `optimization_barrier` before it fuses.
    """
    if x.dtype.kind != "f" or isinstance(x, np.ndarray):
        return x
    return x / lax.clamp(x.dtype.type(1), x, x.dtype.type(1))


class Arithmetic:
    """With `fencing`, which suits a CPU, short sums are written out and fenced. Its own reductions are far slower."""

    def __init__(self, fencing: bool) -> None:
        self.fence: Callable = fenced if fencing else lambda x: x
        self._most_terms = _MOST_TERMS if fencing else 1
        self._helpers: dict[Any, Callable] = {}

    def run(self, block: Block, *arrays: Any) -> list[Any]:
        return block.run(arrays, shared, self.apply)

    def apply(self, equation: Any, inputs: Sequence[Any]) -> list[Any]:
        op, params, shape = equation.primitive.name, equation.params, equation.outvars[0].aval.shape
        batch = np.broadcast_shapes((1, 1), *(x.shape[-2:] for x in inputs))
        if op in ("jit", "pjit"):  # It stays a call, and so is traced and lowered once.
            if (key := called_jaxpr(equation)) not in self._helpers:
                self._helpers[key] = jax.jit(partial(self.run, cast(Block, called_block(equation))))
            return self._helpers[key](*inputs)
        if op in _ELEMENTWISE:
            operands = [_aligned(x, len(shape)) for x in inputs]
            return bind_again(equation, operands if any(x.ndim for x in operands) else inputs)
        if op in ("select_n", "clamp"):
            return bind_again(equation, [widened(x, shape + batch) for x in inputs])
        if op in _REDUCTIONS:
            return [self._total(op, inputs[0], params["axes"])]
        if op == "dot_general":
            return [self._total("reduce_sum", *_products(*inputs, *params["dimension_numbers"]))]
        outputs = _rearrange(op, params, shape + batch, [widened(x, x.shape[:-2] + batch) for x in inputs], equation)
        return outputs if isinstance(outputs, list) else [outputs]

    def _total(self, op: str, x: Any, axes: Sequence[int]) -> Any:
        pairwise, whole = _REDUCTIONS[op]
        for axis in sorted(axes, reverse=True):
            short = 0 < x.shape[axis] <= self._most_terms
            x = reduce(pairwise, jnp.unstack(x, axis=axis)) if short else whole(x, axis).astype(x.dtype)
        return self.fence(x)


def _aligned(x: Any, rank: int) -> Any:
    """Operands of one rank broadcast by themselves, and so do scalars."""
    if isinstance(x, np.ndarray) and x.shape == (1, 1):
        return x.reshape(())
    return widened(x, (1,) * (rank + 2 - x.ndim) + x.shape)


def _products(left: Any, right: Any, summed: Any, paired: Any) -> tuple[Any, range]:
    """The terms of a matrix product, and the axes to sum. A GPU's or a TPU's matrix units round too coarsely."""
    count = len(summed[0]) + len(paired[0])
    left, right = (jnp.moveaxis(x, (*summed[i], *paired[i]), range(count)) for i, x in enumerate((left, right)))
    own_left, own_right = left.ndim - 2 - count, right.ndim - 2 - count
    left = lax.expand_dims(left, range(count + own_left, count + own_left + own_right))
    return left * lax.expand_dims(right, range(count, count + own_left)), range(len(summed[0]))


def _rearrange(op: str, params: Any, shape: tuple[int, ...], inputs: Sequence[Any], equation: Any) -> Any:
    x: Any = inputs[0] if inputs else None
    last = (len(shape) - 2, len(shape) - 1)
    match op:
        case "squeeze":
            return lax.reshape(x, shape)
        case "reshape" if not params["dimensions"]:
            return lax.reshape(x, shape)
        case "broadcast_in_dim":
            return lax.broadcast_in_dim(x, shape, (*params["broadcast_dimensions"], *last))
        case "slice":
            strides = params["strides"] and (*params["strides"], 1, 1)
            return lax.slice(x, (*params["start_indices"], 0, 0), (*params["limit_indices"], *shape[-2:]), strides)
        case "transpose":
            return lax.transpose(x, (*params["permutation"], *last))
        case "iota":
            return lax.broadcasted_iota(params["dtype"], shape, params["dimension"])
        case "concatenate" | "stack" | "unstack" | "split" | "rev":
            return bind_again(equation, inputs)
    over_worlds = jax.vmap(lambda *arrays: bind_again(equation, arrays), -1, -1)
    return jax.vmap(over_worlds, -2, -2)(*inputs)
