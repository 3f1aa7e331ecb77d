"""JAX's array primitives, on NumPy arrays of elements: small arrays are unrolled into registers."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from .emit import BINARY, REALS, Element, Emitter, Value, llvm_type

_INTRINSICS = ("sqrt", "floor", "ceil")  # A GPU has no C library, and a kernel that runs on a CPU must run there too.
_REDUCTIONS = {"sum": "add", "prod": "mul", "max": "max", "min": "min", "and": "and", "or": "or"}


def boxed(x: Any) -> np.ndarray:
    if isinstance(x, np.ndarray):
        return x if x.dtype == object else x.astype(object)
    box = np.empty((), object)
    box[()] = x
    return box


def elementwise(function: Callable, *arrays: np.ndarray) -> np.ndarray:
    if not any(array.ndim for array in arrays):  # Most are scalars, for which NumPy's set-up would cost the most.
        return boxed(function(*(array.item() for array in arrays)))
    with np.errstate(all="ignore"):  # NumPy would report the flags that folding a NaN or an infinity leaves set.
        return boxed(np.frompyfunc(function, len(arrays), 1)(*arrays))


def apply(code: Emitter, equation: Any, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    op, params, result = equation.primitive.name, equation.params, equation.outvars[0].aval
    outputs = _rearrange(op, params, result.shape, inputs)
    if outputs is None:
        type = llvm_type(equation.invars[-1].aval.dtype)
        if function := _scalar_function(code, op, params, type, llvm_type(result.dtype)):
            outputs = elementwise(function, *inputs)
        else:
            outputs = _contract(code, op, params, type, result.shape, inputs)
    return [boxed(x) for x in outputs] if isinstance(outputs, list) else [boxed(outputs)]


def _rearrange(op: str, params: Any, shape: tuple[int, ...], inputs: Sequence[np.ndarray]) -> Any:
    x: Any = inputs[0] if inputs else None
    match op:
        case "stop_gradient" | "copy" | "copy_p":
            return x
        case "reshape" | "squeeze":
            return x.transpose(
                params.get("dimensions") if op == "reshape" and params["dimensions"] else range(x.ndim)
            ).reshape(shape)
        case "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], x.shape, strict=True))
            return np.broadcast_to(x.reshape([sizes.get(axis, 1) for axis in range(len(shape))]), shape)
        case "slice":
            return x[
                tuple(map(slice, params["start_indices"], params["limit_indices"], params["strides"] or [1] * x.ndim))
            ]
        case "concatenate":
            return np.concatenate(inputs, params["dimension"])
        case "stack":
            return np.stack(inputs, params["axis"])
        case "unstack":
            return list(np.moveaxis(x, params["axis"], 0))
        case "split":
            return np.split(x, np.cumsum(params["sizes"])[:-1], params["axis"])
        case "transpose":
            return x.transpose(params["permutation"])
        case "rev":
            return np.flip(x, params["dimensions"])
        case "iota":
            return np.indices(shape)[params["dimension"]]
        case "pad":
            for axis, (low, _, gap) in enumerate(params["padding_config"]):
                step, place = np.divmod(np.arange(shape[axis]) - low, gap + 1)
                inside = (place == 0) & (step >= 0) & (step < x.shape[axis])
                filler = np.full((*x.shape[:axis], 1, *x.shape[axis + 1 :]), inputs[1][()], object)
                x = np.concatenate([x, filler], axis).take(np.where(inside, step, -1), axis)
            return x
    return None


def _scalar_function(code: Emitter, op: str, params: Any, type: str, result: str) -> Callable | None:
    def do(name: str, a: Element, b: Element) -> Element:
        return code.binary(name, type, a, b)

    def power(x: Element, n: int) -> Element:
        return do("div", 1, power(x, -n)) if n < 0 else reduce(partial(do, "mul"), [x] * n, 1)

    if op in BINARY or op == "add_any":
        return partial(code.binary, op.removesuffix("_any"), type)
    if op in _INTRINSICS:
        return partial(code.intrinsic, op, type)
    match op:
        case "select_n":
            return partial(_choose, code, type)
        case "convert_element_type":
            return partial(code.convert, type, result)
        case "bitcast_convert_type":
            return lambda x: code.pure(
                f"bitcast {code.wide(type)} {code.operand(x, type)} to {code.wide(result)}", result, False
            )
        case "neg":
            return partial(do, "sub", 0)
        case "not":
            return partial(do, "xor", True if type == "i1" else -1)
        case "abs":
            return partial(code.intrinsic, "fabs", type) if type in REALS else lambda x: do("max", x, do("sub", 0, x))
        case "sign":
            return lambda x: code.select(type, do("gt", x, 0), code.select(type, do("lt", x, 0), x, -1), 1)
        case "square" | "integer_pow":
            return lambda x: power(x, params.get("y", 2))
        case "rsqrt":
            return partial(code.inverse_root, type)
        case "round":
            return partial(code.intrinsic, "roundeven" if params["rounding_method"] else "round", type)
        case "clamp":
            return lambda low, x, high: do("min", do("max", x, low), high)
        case "is_finite":
            return lambda x: do("lt", code.intrinsic("fabs", type, x), math.inf)
        case "atan2":
            return partial(_atan2, code, type)
    return None


def _choose(code: Emitter, type: str, which: Element, *cases: Element) -> Element:
    if not isinstance(which, Value):
        return cases[int(which)]
    if which.type == "i1":
        return code.select(type, which, cases[0], cases[-1])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = code.select(type, code.binary("ge", which.type, which, number), chosen, case)
    return chosen


def _atan2(code: Emitter, type: str, y: Element, x: Element) -> Element:
    """Branch-free and right to rounding: reduce to within pi/8 of an axis or a diagonal, then sum the series."""

    def do(name: str, a: Element, b: Element) -> Element:
        return code.binary(name, type, a, b)

    across, up = code.intrinsic("fabs", type, x), code.intrinsic("fabs", type, y)
    small, large = do("min", across, up), do("max", across, up)
    diagonal = do("gt", small, do("mul", large, math.tan(math.pi / 8)))
    above = code.select(type, diagonal, small, do("sub", small, large))
    below = code.select(type, diagonal, large, do("add", small, large))
    t = do("div", above, code.select(type, do("eq", below, 0), below, 1))
    series, square = 0.0, do("mul", t, t)
    for n in reversed(range(8 if type == "float" else 20)):
        series = do("add", do("mul", series, square), (-1) ** n / (2 * n + 1))
    angle = do("add", do("mul", series, t), code.select(type, diagonal, 0.0, math.pi / 4))
    angle = code.select(type, do("gt", up, across), angle, do("sub", math.pi / 2, angle))
    angle = code.select(type, do("lt", x, 0), angle, do("sub", math.pi, angle))
    return code.select(type, do("lt", y, 0), angle, do("sub", 0, angle))


def _contract(code: Emitter, op: str, params: Any, type: str, shape: tuple[int, ...], inputs: Sequence[Any]) -> Any:
    def total(name: str, x: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        terms: Any = np.moveaxis(x, axes, range(len(axes))).reshape(-1, *shape)
        combine = partial(elementwise, partial(code.binary, name, type))
        # Runs of three keep most products fused with their sums, and a long sum from being one chain of waits.
        while len(terms) > 1:
            terms = [reduce(combine, map(boxed, terms[i : i + 3])) for i in range(0, len(terms), 3)]
        return boxed(terms[0])

    if op.startswith("reduce_") and op[7:] in _REDUCTIONS:
        return total(_REDUCTIONS[op[7:]], inputs[0], params["axes"])
    if op == "dot_general":
        (summed, batch), (left, right) = params["dimension_numbers"], inputs
        left = np.moveaxis(left, (*summed[0], *batch[0]), range(shared := len(summed[0]) + len(batch[0])))
        right = np.moveaxis(right, (*summed[1], *batch[1]), range(shared))
        spread = np.expand_dims(right, tuple(range(shared, left.ndim)))
        left = left.reshape(*left.shape, *[1] * (right.ndim - shared))
        return total("add", elementwise(partial(code.binary, "mul", type), left, spread), range(len(summed[0])))
    raise NotImplementedError(
        f"The fused backend cannot lower `{op}`. Index with a Table, loop with `each`, branch with `when`, and sum a "
        "function's series."
    )
