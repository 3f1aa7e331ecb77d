"""A program as a JAX primitive, with one more for each of its two first derivatives.

The tangent primitive is linear, and its transpose is the cotangent primitive, so both modes work. Each has a
definition in plain JAX as well, which serves the `xla` backend, other platforms, and derivatives of higher order.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from ._cpu import runtime as cpu_runtime
from ._cuda import runtime as cuda_runtime
from ._derivatives.adjoints import reversed_program
from ._derivatives.rewriting import is_real, scattered
from ._derivatives.tangents import with_tangents
from ._llvm import ffi
from ._tracing.jax_internals import Primitive, define_jvp, define_primitive, define_rules, define_transpose
from ._tracing.primitives import Column
from ._tracing.program import Program, once_for_each_program
from ._xla import interpreter

_RUNTIMES: dict[str, Any] = {"cpu": cpu_runtime, "cuda": cuda_runtime}
_derivatives: Callable[[Program], dict[Any, Any]] = once_for_each_program(lambda _: {})


class Call(NamedTuple):
    """A primitive's operands are the program's inputs, and then a derivative for each of the `given` columns.

    With flags for the inputs that are `unchanged` since the last call, a memo is the last operand and the last result.
    """

    program: Program
    settings: tuple[Any, ...]
    fused: bool
    given: tuple[Column, ...] = ()
    wanted: tuple[Column, ...] | None = None  # The columns whose derivatives it returns.
    unchanged: tuple[bool, ...] = ()

    def __repr__(self) -> str:
        return f"{self.program}, fused={self.fused}"

    @property
    def results(self) -> tuple[Column, ...]:
        return self.program.outputs if self.wanted is None else self.wanted

    def like_results(self, operands: Sequence[Any]) -> list[Any]:
        """The operands that have the results' shapes."""
        memo = operands[-1:] if self.unchanged else ()
        return [*(operands[self.program.inputs.index(column)] for column in self.results), *memo]

    def split(self, operands: Sequence[Any]) -> tuple[dict[Column, Any], dict[Column, Any]]:
        inputs = dict(zip(self.program.inputs, operands, strict=False))
        return inputs, dict(zip(self.given, operands[len(inputs) :], strict=True))


@cache
def fusing_problem(platform: str) -> str:
    """Why kernels for "cpu" or "cuda" cannot be fused, so that they run through XLA instead. Empty if they can."""
    try:
        _RUNTIMES[platform].handler()
    except ffi.UnavailableError as error:
        return str(error)
    return ""


def _plain(operands: Sequence[Any], call: Call, **options: bool) -> list[Any]:
    count = len(call.program.inputs)
    own = zip(call.program.inputs, operands, strict=False)
    inputs = [x if column.shared_by == 1 else jnp.repeat(x, column.shared_by, 0) for column, x in own]
    return [*interpreter.run(call.program, inputs, call.settings, **options), *operands[count:]]


def _fused(runtime: Any, operands: Sequence[Any], call: Call) -> Sequence[Any]:
    inputs, memo = operands[: len(call.program.inputs)], operands[len(call.program.inputs) :]
    if memo and runtime is cpu_runtime:
        return runtime.run(call.program, inputs, call.settings, memo=memo[0], unchanged=call.unchanged)
    return [*runtime.run(call.program, inputs, call.settings), *memo]


def _plain_function(inputs: dict[Column, Any], sources: Sequence[Column], targets: Sequence[Column], call: Call) -> Any:
    def function(*values: Any) -> list[Any]:
        arrays = inputs | dict(zip(sources, values, strict=True))
        outputs = dict(zip(call.program.outputs, _plain(list(arrays.values()), call, reversible=True), strict=True))
        return [outputs[column] for column in targets]

    return function


def _plain_tangents(operands: Sequence[Any], call: Call, **_: bool) -> list[Any]:
    inputs, given = call.split(operands)
    function = _plain_function(inputs, call.given, call.results, call)
    return jax.jvp(function, [inputs[column] for column in given], list(given.values()))[1]


def _plain_cotangents(operands: Sequence[Any], call: Call, **_: bool) -> list[Any]:
    inputs, given = call.split(operands)
    function = _plain_function(inputs, call.results, call.given, call)
    return list(jax.vjp(function, *(inputs[column] for column in call.results))[1](list(given.values())))


def _derivative(make: Callable, program: Program, sources: Sequence[Column]) -> Any:
    """It spends nothing on the inputs that are neither written nor among the `sources`."""
    known, moving = _derivatives(program), frozenset(sources) - set(program.outputs)
    if (make, moving) not in known:
        known[make, moving] = make(replace(program), moving)  # A copy, or the entry would keep its own key alive.
    return known[make, moving]


def _with_twins(operands: Sequence[Any], call: Call, twins: Any) -> dict[Column, Any]:
    inputs, given = call.split(operands)
    return inputs | {twin: given[c] if c in given else jnp.zeros_like(inputs[c]) for c, twin in twins.of_inputs.items()}


def _updated(runtime: Any, program: Program, arrays: dict[Column, Any], *settings: Any, **tape: int) -> Any:
    outputs = runtime.run(program, [arrays[column] for column in program.inputs], settings, **tape)
    return arrays | dict(zip(program.outputs, outputs, strict=True))


def _fused_tangents(runtime: Any, operands: Sequence[Any], call: Call) -> list[Any]:
    program, twins = _derivative(with_tangents, call.program, call.given)
    arrays = _updated(runtime, program, _with_twins(operands, call, twins), *call.settings)
    return [arrays[twins[column]] for column in call.results]


def _fused_cotangents(runtime: Any, operands: Sequence[Any], call: Call) -> list[Any]:
    """A world gets NaN if even the longest tape was too short for it."""
    if any(column.shared_by != 1 for column in call.results):  # Their worlds' cotangents must be summed.
        return _plain_cotangents(operands, call)
    adjoint = _derivative(reversed_program, call.program, call.results)
    arrays, most = _with_twins(operands, call, adjoint.twins), max(adjoint.most_height(call.settings), 1)

    def attempt(tape: int, done: Any) -> tuple[Any, list[Any]]:
        after = _updated(runtime, adjoint.program, arrays | {adjoint.done: done}, *call.settings, tape, tape=tape)
        return after[adjoint.done], [after[adjoint.twins[column]] for column in call.results]

    def where(done: Any, found: Sequence[Any], others: Sequence[Any]) -> list[Any]:
        return [jnp.where(lax.expand_dims(done, range(1, x.ndim)), x, y) for x, y in zip(found, others, strict=True)]

    def retry(tape: int, done: Any, found: list[Any]) -> tuple[Any, list[Any]]:
        now_done, others = attempt(tape, done)
        return now_done, where(done, found, others)

    first, *longer = tapes = runtime.tapes(most)
    done, found = attempt(first, jnp.zeros(len(operands[0]), bool))
    for tape in longer:
        done, found = lax.cond(done.all(), lambda *same: same, partial(retry, tape), done, found)
    return found if tapes[-1] == most else where(done, found, [jnp.nan] * len(found))


def _over_worlds(function: Callable, *operands: Any, call: Call, **options: Any) -> list[Any]:
    """Give `function` one world axis, in place of any number."""
    batch = operands[0].shape[: operands[0].ndim - len(call.program.inputs[0].shape)]
    if not math.prod(batch):
        return [jnp.zeros_like(operand) for operand in call.like_results(operands)]
    flat = [array.reshape(math.prod(array.shape[: len(batch)]), *array.shape[len(batch) :]) for array in operands]
    with jax.enable_x64(call.program.wide):
        outputs = function(flat, call, **options)
    return [output.reshape(like.shape) for output, like in zip(outputs, call.like_results(operands), strict=True)]


def _plain_jvp(plain: Callable, primals: Sequence[Any], tangents: Sequence[Any], call: Call) -> tuple[Any, list[Any]]:
    moving = [tangent is not None for tangent in tangents]

    def function(*values: Any) -> list[Any]:
        arrays = [old if new is None else new for new, old in zip(scattered(values, moving), primals, strict=True)]
        return _over_worlds(plain, *arrays, call=call, reversible=True)

    outputs, slopes = jax.jvp(function, list(compress(primals, moving)), list(compress(tangents, moving)))
    return outputs, [slope if is_real(output) else None for output, slope in zip(outputs, slopes, strict=True)]


def _define(name: str, plain: Callable, fused: Callable) -> Primitive:
    def abstract(*operands: Any, call: Call) -> list[Any]:
        return [operand.update(weak_type=False) for operand in call.like_results(operands)]

    def native(platform: str, *operands: Any, call: Call) -> list[Any]:
        if call.fused and not fusing_problem(platform):
            return _over_worlds(partial(fused, _RUNTIMES[platform]), *operands, call=call)
        return _over_worlds(plain, *operands, call=call, on_cpu=platform == "cpu")

    primitive = define_primitive(name, abstract)
    natives: dict[str, Callable] = {platform: partial(native, platform) for platform in _RUNTIMES}
    define_rules(primitive, native=natives, portable=partial(_over_worlds, plain))
    define_jvp(primitive, partial(_plain_jvp, plain))
    return primitive


kernel_p = _define("jointwise_kernel", _plain, _fused)
_tangent_p = _define("jointwise_tangents", _plain_tangents, _fused_tangents)
_cotangent_p = _define("jointwise_cotangents", _plain_cotangents, _fused_cotangents)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], call: Call) -> tuple[Any, list[Any]]:
    if not call.fused:
        return _plain_jvp(_plain, primals, tangents, call)
    moving, inputs = [tangent is not None for tangent in tangents], call.program.inputs
    real = list(map(is_real, call.like_results(primals)))
    linear = call._replace(
        given=tuple(compress(inputs, moving)), wanted=tuple(compress(call.results, real)), unchanged=()
    )
    slopes = _tangent_p.bind(*primals[: len(inputs)], *compress(tangents, moving), call=linear) if any(real) else []
    return kernel_p.bind(*primals, call=call), scattered(slopes, real)


def _transpose(cotangents: Sequence[Any], operands: Sequence[Any], call: Call) -> list[Any]:
    flags, count = [cotangent is not None for cotangent in cotangents], len(call.program.inputs)
    if not any(flags):
        return [None] * len(operands)
    back = call._replace(given=tuple(compress(call.results, flags)), wanted=call.given)
    return [None] * count + _cotangent_p.bind(*operands[:count], *compress(cotangents, flags), call=back)


define_jvp(kernel_p, _jvp)
define_transpose(_tangent_p, _transpose)
