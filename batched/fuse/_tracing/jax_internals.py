"""Everything that this package reads of JAX's less stable interfaces, so that an upgrade touches one file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import ShapedArray, Tracer
from jax.extend.core import Literal, Primitive
from jax.interpreters import ad, batching, mlir

__all__ = ["Block", "Primitive", "ShapedArray"]

_CALLS = {"jit", "pjit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint"}


@dataclass(frozen=True, eq=False)
class Block:
    """A traced function. Its arguments are the traced values that it closed over, then its own."""

    constants: dict[Any, np.ndarray]
    arguments: list[Any]
    equations: list[Any]
    results: list[Any]

    def run(self, arguments: Sequence[Any], constant: Callable, apply: Callable) -> list[Any]:
        """Interpret the block: `constant(array)` wraps a constant, `apply(equation, inputs)` gives the outputs."""
        values = {variable: constant(array) for variable, array in self.constants.items()}
        values.update(zip(self.arguments, arguments, strict=True))

        def read(atom: Any) -> Any:
            return constant(value_of(atom, {})) if isinstance(atom, Literal) else values[atom]

        for equation in self.equations:
            values.update(zip(equation.outvars, apply(equation, [read(a) for a in equation.invars]), strict=True))
        return [read(atom) for atom in self.results]


class Equation(NamedTuple):
    """The fields that we read of JAX's own equations, for those that we make."""

    primitive: Any
    invars: list[Any]
    outvars: list[Any]
    params: dict[str, Any]


def flatten(tree: Any) -> tuple[list[Any], Any]:
    """`jax.tree.flatten`, whose structure's methods a type checker cannot see."""
    return jax.tree.flatten(tree)


def value_of(atom: Any, values: dict[Any, Any]) -> Any:
    return np.asarray(atom.val, cast(Any, atom.aval).dtype) if isinstance(atom, Literal) else values[atom]


def known_value(atom: Any) -> Any:
    """A literal's number, or None."""
    return value_of(atom, {}).item() if isinstance(atom, Literal) else None


def variables(atoms: Sequence[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def _open(closed: Any) -> tuple[Block, list[Any]]:
    jaxpr = getattr(closed, "jaxpr", closed)
    held = list(zip(jaxpr.constvars, getattr(closed, "consts", ()), strict=True))
    constants = {v: np.asarray(x, v.aval.dtype) for v, x in held if not isinstance(x, Tracer)}
    captured = [(v, x) for v, x in held if isinstance(x, Tracer)]
    arguments = [v for v, _ in captured] + list(jaxpr.invars)
    return Block(constants, arguments, list(jaxpr.eqns), list(jaxpr.outvars)), [x for _, x in captured]


def trace(function: Callable, specs: Sequence[Any]) -> tuple[Block, list[Any]]:
    """Trace a function from arrays to a list of arrays. Also returns the traced values that it closed over."""
    # A fresh function object each time: JAX caches traces by function, and these read and write tables.
    return _open(jax.make_jaxpr(lambda *arguments: function(*arguments))(*specs))


def called_block(equation: Any) -> Block | None:
    """The body of an equation that only calls another function, such as a jitted helper."""
    if equation.primitive.name not in _CALLS:
        return None
    return _open(called_jaxpr(equation))[0]


def called_jaxpr(equation: Any) -> Any:
    return equation.params.get("jaxpr") or equation.params["call_jaxpr"]


def bind_again(equation: Any, inputs: Sequence[Any]) -> list[Any]:
    """Apply an equation's primitive to other inputs, under whatever transformation is now active."""
    primitive = equation.primitive
    outputs = primitive.bind(*inputs, **primitive.get_bind_params(equation.params))
    return list(outputs) if primitive.multiple_results else [outputs]


def define_primitive(name: str, abstract: Callable) -> Primitive:
    primitive = Primitive(name)
    primitive.multiple_results = True
    primitive.def_abstract_eval(abstract)
    return primitive


def define_rules(primitive: Primitive, *, native: dict[str, Callable], portable: Callable) -> None:
    """Lower a primitive to `native` on its platforms, and else to `portable`. `vmap` adds a first axis to all."""

    @lru_cache(maxsize=12)  # An executable holds about 4 MB.
    def compiled(**params: Any) -> Callable:
        return jax.jit(partial(primitive.bind, **params))

    def batch(axis: Any, arrays: Sequence[Any], axes: Sequence[Any], **params: Any) -> tuple[Any, list[Any]]:
        if all(place is None for place in axes):
            return (outputs := primitive.bind(*arrays, **params)), [None] * len(outputs)
        leading = [
            jnp.broadcast_to(array, (axis.size, *array.shape)) if place is None else jnp.moveaxis(array, place, 0)
            for array, place in zip(arrays, axes, strict=True)
        ]
        return (outputs := primitive.bind(*leading, **params)), [0] * len(outputs)

    primitive.def_impl(lambda *arrays, **params: compiled(**params)(*arrays))
    mlir.register_lowering(primitive, mlir.lower_fun(portable, multiple_results=True))
    for platform, function in native.items():
        mlir.register_lowering(primitive, mlir.lower_fun(function, multiple_results=True), platform=platform)
    batching.fancy_primitive_batchers[primitive] = batch


def define_jvp(primitive: Primitive, rule: Callable) -> None:
    """`rule(primals, tangents, **params)` takes and gives None for a tangent of zero."""

    def jvp(primals: Sequence[Any], tangents: Sequence[Any], **params: Any) -> tuple[Any, Any]:
        outputs, slopes = rule(primals, [None if isinstance(t, ad.Zero) else t for t in tangents], **params)
        pairs = zip(outputs, slopes, strict=True)
        return outputs, [ad.Zero(jax.typeof(x).to_tangent_aval()) if slope is None else slope for x, slope in pairs]

    ad.primitive_jvps[primitive] = jvp


def define_transpose(primitive: Primitive, rule: Callable) -> None:
    """`rule(cotangents, operands, **params)` gets None for a cotangent of zero and for a linear operand."""

    def transpose(cotangents: Sequence[Any], *operands: Any, **params: Any) -> list[Any]:
        given = [None if isinstance(cotangent, ad.Zero) else cotangent for cotangent in cotangents]
        known = [None if ad.is_undefined_primal(operand) else operand for operand in operands]
        return [x if y is None else None for x, y in zip(rule(given, known, **params), known, strict=True)]

    ad.primitive_transposes[primitive] = transpose
