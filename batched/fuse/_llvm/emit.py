"""Write one LLVM function as text, an element at a time, with one world in each SIMD lane.

A GPU's thread is one lane, with scalars for vectors. Its warp votes on each branch, and so never parts. That keeps
the tape's accesses side by side, and spares each load and store the two moves that code which may part needs.

An element is a Python number, known now, or a `Value`. Folding known zeros and ones here is what makes
sparse blocks cheap, and doing it before LLVM sees the text is what keeps compiling fast.
"""

import ctypes
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from itertools import repeat
from typing import Any

import numpy as np

from .accesses import Accesses
from .registers import Registers

TYPES = {"bool": "i1", "int32": "i32", "int64": "i64", "float32": "float", "float64": "double"}
BYTES = {"i32": 4, "i64": 8, "float": 4, "double": 8}
REALS = {"float": "f32", "double": "f64"}

# For a GPU's module. Its assembler would unroll loops until the code overflowed the instruction cache many times.
NO_UNROLLING = '!0 = distinct !{!0, !1}\n!1 = !{!"llvm.loop.unroll.disable"}'

VOTE = "llvm.nvvm.vote.ballot.sync"

_ARITHMETIC: dict[str, tuple[str, str, Callable]] = {
    "add": ("fadd nsz", "add", operator.add),
    "sub": ("fsub nsz", "sub", operator.sub),
    "mul": ("fmul nsz", "mul", operator.mul),
    "and": ("", "and", operator.and_),
    "or": ("", "or", operator.or_),
    "xor": ("", "xor", operator.xor),
}
_COMPARISONS = {
    "lt": ("fcmp olt", "icmp slt"),
    "le": ("fcmp ole", "icmp sle"),
    "gt": ("fcmp ogt", "icmp sgt"),
    "ge": ("fcmp oge", "icmp sge"),
    "eq": ("fcmp oeq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne"),
}
BINARY = {*_ARITHMETIC, *_COMPARISONS, "div", "rem", "max", "min"}


class Value:
    """A value in a register: a vector with a lane for each world or, if `uniform`, one scalar for them all."""

    __slots__ = ("bits", "by_item", "factors", "most", "name", "picks", "remake", "type", "uniform")

    def __init__(self, name: str, type: str, uniform: bool, bits: str | None = None) -> None:
        self.name, self.type, self.uniform = name, type, uniform
        self.bits = bits  # A boolean vector's lanes as one integer, where that is what it was made from.
        self.by_item: tuple[int, ...] | None = None  # What it is in each of the items that share this code.
        self.factors: tuple[Element, Element] | None = None  # Of a real product, for a sum to fuse with.
        self.most: int | None = None  # An integer that is known to lie between zero and this.
        self.picks: tuple[Value, Element, Element] | None = None  # The operands of the `select` that made it.
        self.remake: tuple[Callable[[Value], Element], Value] | None = None  # See `Emitter._unguarded`.


Element = Any  # A Value or a Python number.


@cache
def llvm_type(dtype: Any) -> str:
    name = np.dtype(dtype).name
    if name not in TYPES:
        raise TypeError(f"The fused backend has no type {name}. It has {', '.join(TYPES)}.")
    return TYPES[name]


def is_uniform(x: Element) -> bool:
    return type(x) is not Value or x.uniform


def literal(x: float, type: str) -> str:
    if type not in REALS:
        return str(int(x))
    if type == "float":
        x = ctypes.c_float(x).value
    return "0x" + struct.pack(">d", x).hex()


def _wrapped(x: Any, type: str) -> Any:
    if type in REALS or type == "i1":
        return x
    half = 1 << (8 * BYTES[type] - 1)
    return (x + half) % (2 * half) - half


class Emitter:
    def __init__(self, lanes: int) -> None:
        self.lanes, self.bits_type, self.scalar = lanes, f"i{lanes}", lanes == 1
        self.has_avx512 = lanes == 16  # No other instruction set has so many.
        self.lines: list[str] = ["entry:"]
        self.block = "entry"
        self.registers, self.accesses = Registers(self.scalar), Accesses(self.lines)
        self.count = 0  # Of the names so far.
        # While items of a loop share the code, it makes one element of a type from theirs. See `kinds.py`.
        self.merge: Callable[[str, Sequence[Element]], Element] | None = None
        self._computed: dict[str, Value] = {}

    def fresh(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def emit(self, text: str) -> str:
        name = "%" + self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def pure(self, text: str, type: str, uniform: bool) -> Value:
        """An instruction with no side effect, which is emitted only if no earlier one here computes the same."""
        value = self._computed.get(text)
        if value is None:
            value = self._computed[text] = Value(self.emit(text), type, uniform)
        return value

    def start(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.block = label
        self.accesses.end()

    @contextmanager
    def region(self) -> Iterator[None]:
        """Code that may not run: nothing computed in it can be reused after it."""
        size = len(self._computed)
        yield
        while len(self._computed) > size:
            self._computed.popitem()

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Code that is thrown away."""
        lines, block, computed = len(self.lines), self.block, dict(self._computed)
        try:
            yield
        finally:
            del self.lines[lines:]
            self.block, self._computed = block, computed

    def is_by_item(self, *xs: Element) -> bool:
        """Whether they are all known for each item, and are not all known outright."""
        tabled = [x.by_item is not None for x in xs if isinstance(x, Value)] if self.merge else []
        return bool(tabled) and all(tabled)

    def for_each_item(self, type: str, function: Callable[..., Element], *xs: Element) -> Element:
        """Of elements that `is_by_item`."""
        assert self.merge
        return self.merge(type, list(map(function, *(getattr(x, "by_item", repeat(x)) for x in xs))))

    def wide(self, type: str, uniform: bool = False) -> str:
        return type if uniform or self.scalar else f"<{self.lanes} x {type}>"

    def _count_prefix(self, uniform: bool) -> str:
        """In the name of an intrinsic."""
        return "" if uniform or self.scalar else f"v{self.lanes}"

    def varying(self, name: str, type: str) -> Value:
        """A value that may differ by world."""
        return Value(name, type, False)

    def operand(self, x: Element, type: str, uniform: bool = False) -> str:
        uniform |= self.scalar
        if not isinstance(x, Value):
            return literal(x, type) if uniform else f"splat ({type} {literal(x, type)})"
        if x.uniform and not uniform:
            wide = self.wide(type)
            first = self.pure(f"insertelement {wide} poison, {type} {x.name}, i32 0", type, False).name
            spread = f"shufflevector {wide} {first}, {wide} poison, {self.wide('i32')} zeroinitializer"
            return self.pure(spread, type, False).name
        return x.name

    def instruction(self, code: str, type: str, result: str, a: Element, b: Element) -> Value:
        uniform = is_uniform(a) and is_uniform(b)
        left, right = self.operand(a, type, uniform), self.operand(b, type, uniform)
        return self.pure(f"{code} {self.wide(type, uniform)} {left}, {right}", result, uniform)

    def intrinsic(self, name: str, type: str, *xs: Element) -> Value:
        uniform = all(map(is_uniform, xs))
        wide, suffix = self.wide(type, uniform), self._count_prefix(uniform) + REALS.get(type, type)
        arguments = ", ".join(f"{wide} {self.operand(x, type, uniform)}" for x in xs)
        flags = self._approximate(type) if name == "sqrt" else ""
        value = self.pure(f"call{flags} {wide} @llvm.{name}.{suffix}({arguments})", type, uniform)
        if name == "sqrt" and isinstance(xs[0], Value):
            value.remake = partial(self.intrinsic, name, type), xs[0]
        return value

    def binary(self, op: str, type: str, a: Element, b: Element) -> Element:
        if op not in ("div", "rem") and self.is_by_item(a, b):
            return self.for_each_item("i1" if op in _COMPARISONS else type, partial(self.binary, op, type), a, b)
        known_a, known_b, real = not isinstance(a, Value), not isinstance(b, Value), type in REALS
        if op in _ARITHMETIC:
            real_code, integer_code, fold = _ARITHMETIC[op]
            if known_a and known_b:
                return _wrapped(fold(a, b), type)
            if op == "sub" and a is b:  # So what is there only for its derivative costs nothing.
                return 0.0 if real else 0
            if real and op != "mul" and a != 0 and b != 0 and a is not b and (fused := self._fused(op, type, a, b)):
                return fused
            factors = (a, b) if real and op == "mul" else None
            if op != "sub" and (known_a or (not known_b and a.name > b.name)):
                a, b, known_b = b, a, known_a
            if known_b:
                if b == 0:
                    return b if op in ("mul", "and") else a
                if b == 1 and (op == "mul" or (type == "i1" and op != "xor")):
                    return b if op == "or" else a
            elif op == "sub" and known_a and a == 0 and real:
                return self._negated(type, b)
            if type == "i1" and a.bits and (known_b or b.bits):
                return self.from_bits(
                    self.pure(f"{op} {self.bits_type} {a.bits}, {-1 if known_b else b.bits}", "bits", True).name
                )
            value = self.instruction(real_code if real else integer_code, type, type, a, b)
            value.factors = factors
            return value
        if op in _COMPARISONS:
            if known_a and known_b:
                return getattr(operator, op)(a, b)
            code = _COMPARISONS[op][not real]
            return self.instruction(code.replace(" s", " u") if type == "i1" else code, type, "i1", a, b)
        if op in ("max", "min"):
            if real and self.scalar and not (known_a and known_b):
                return self.intrinsic(op + "num", type, a, b)
            return self.select(type, self.binary("lt" if op == "max" else "gt", type, a, b), a, b)
        if not real:
            return self._divide_integers(op, type, a, b)
        if op == "div" and known_b and b != 0:
            return a / b if known_a else self.binary("mul", type, a, 1 / b)
        value = self.instruction("fdiv nsz" + self._approximate(type) if op == "div" else "frem", type, type, a, b)
        if not known_b:
            value.remake = partial(self.binary, op, type, a), b
        return value

    def inverse_root(self, type: str, x: Element) -> Value:
        """Of a positive number, to about three units in the last place. That takes half the time of an exact one."""
        return self.instruction("fdiv nsz arcp afn", type, type, 1.0, self.intrinsic("sqrt", type, x))

    def _approximate(self, type: str) -> str:
        """A GPU's own quotients and roots are right to two units in the last place. Exact ones are subroutines."""
        return " afn" if self.scalar and type == "float" else ""

    def _fused(self, op: str, type: str, a: Element, b: Element) -> Value | None:
        """A sum or difference with a product in it, as one multiply-add.

        Left to LLVM, which product is fused would depend on the code around it, and so would the last bit.
        """
        if isinstance(b, Value) and b.factors:
            (x, y), rest = b.factors, a
            return self.intrinsic("fmuladd", type, self._negated(type, x) if op == "sub" else x, y, rest)
        if isinstance(a, Value) and a.factors:
            return self.intrinsic("fmuladd", type, *a.factors, self._negated(type, b) if op == "sub" else b)
        return None

    def _negated(self, type: str, x: Element) -> Element:
        if not isinstance(x, Value):
            return -x
        return self.pure(f"fneg nsz {self.wide(type, x.uniform)} {x.name}", type, x.uniform)

    def _divide_integers(self, op: str, type: str, a: Element, b: Element) -> Element:
        # The processor traps on x / 0 and on MIN / -1, even in a masked lane. The results here are XLA's.
        zero, minus = self.binary("eq", type, b, 0), self.binary("eq", type, b, -1)
        safe = self.select(type, self.binary("or", "i1", zero, minus), b, 1)
        result = self.instruction("s" + op, type, type, a, safe)
        if op == "rem":
            return self.select(type, zero, result, a)
        return self.select(type, zero, self.select(type, minus, result, self.binary("sub", type, 0, a)), -1)

    def select(self, type: str, which: Element, if_false: Element, if_true: Element) -> Element:
        if not isinstance(which, Value):
            return if_true if which else if_false
        if if_false == if_true:
            return if_true
        if_false, if_true = self._unguarded(if_false, which, False), self._unguarded(if_true, which, True)
        uniform = which.uniform and is_uniform(if_false) and is_uniform(if_true)
        wide = self.wide(type, uniform)
        yes = self.operand(if_true, type, uniform)
        no = self.operand(if_false, type, uniform)
        value = self.pure(
            f"select {self.wide('i1', which.uniform)} {which.name}, {wide} {yes}, {wide} {no}", type, uniform
        )
        value.picks = which, if_false, if_true
        return value

    def _unguarded(self, x: Element, which: Value, holds: bool) -> Element:
        """A quotient or root that counts only where `which` holds, or fails, without the guard on its operand."""
        if isinstance(x, Value) and x.remake:
            make, operand = x.remake
            if operand.picks and operand.picks[0] is which:
                return make(operand.picks[1 + holds])
        return x

    def convert(self, source: str, target: str, x: Element) -> Element:
        if source == target:
            return x
        if self.is_by_item(x):
            return self.for_each_item(target, partial(self.convert, source, target), x)
        if target == "i1":
            return self.binary("ne", source, x, 0)
        if not isinstance(x, Value) and (target in REALS or source not in REALS):
            return float(x) if target in REALS else _wrapped(int(x), target)
        uniform = is_uniform(x)
        given, wide = f"{self.wide(source, uniform)} {self.operand(x, source, uniform)}", self.wide(target, uniform)
        if source in REALS and target not in REALS:
            # LLVM's saturating conversion would take the lanes one by one.
            bound, whole = 2 ** (8 * BYTES[target] - 1), self.pure(f"fptosi {given} to {wide}", target, uniform)
            beyond = self.select(target, self.binary("ge", source, x, float(bound)), 0, bound - 1)
            beyond = self.select(target, self.binary("le", source, x, float(-bound)), beyond, -bound)
            inside = self.binary("lt", source, x, float(bound)), self.binary("gt", source, x, float(-bound))
            return self.select(target, self.binary("and", "i1", *inside), beyond, whole)
        if source in REALS:
            code = "fpext" if target == "double" else "fptrunc"
        elif target in REALS:
            code = "uitofp" if source == "i1" else "sitofp"
        else:
            code = "zext" if source == "i1" else "sext" if target == "i64" else "trunc"
        return self.pure(f"{code} {given} to {wide}", target, uniform)

    def to_bits(self, x: Element) -> str:
        if isinstance(x, Value) and x.bits:
            return x.bits
        if self.scalar:
            return self.operand(x, "i1")
        return self.pure(f"bitcast {self.wide('i1')} {self.operand(x, 'i1')} to {self.bits_type}", "bits", True).name

    def from_bits(self, bits: str) -> Value:
        if self.scalar:
            return self.varying(bits, "i1")
        if not self.has_avx512:  # Without mask registers, LLVM would insert the lanes one by one.
            whole = self.pure(f"zext {self.bits_type} {bits} to i32", "i32", True)
            own = Value("<" + ", ".join(f"i32 {1 << lane}" for lane in range(self.lanes)) + ">", "i32", False)
            value = self.binary("eq", "i32", self.binary("and", "i32", whole, own), own)
        else:
            value = self.pure(f"bitcast {self.bits_type} {bits} to {self.wide('i1')}", "i1", False)
        value.bits = bits
        return value

    def both(self, mask: Value | None, wanted: Element) -> Value:
        """The lanes of `mask` (None for all) that want something. It is kept as bits, which are cheap to test."""
        bits = self.to_bits(wanted)
        return self.from_bits(bits if mask is None else self.emit(f"and {self.bits_type} {bits}, {self.to_bits(mask)}"))

    def by_fullness(
        self, mask: Value, types: Sequence[str], body: Callable[[Value | None], Sequence[Element]]
    ) -> list[Element]:
        """`body(mask)`, for moves and blends. Where masks cost instructions, a full one branches to `body(None)`."""
        if self.scalar or self.has_avx512:
            return list(body(mask))
        sources: list[list[str]] = []
        bits, labels, after = self.to_bits(mask), (self.fresh(), self.fresh()), self.fresh()
        full = self.emit(f"icmp eq {self.bits_type} {bits}, -1")
        self.lines.append(
            f'br i1 {full}, label %{labels[0]}, label %{labels[1]}, !prof !{{!"branch_weights", i32 9, i32 1}}'
        )
        for label in labels:
            self.start(label)
            with self.region():
                # A copy of the bits, so that their vector is made only in this branch.
                own = self.from_bits(self.emit(f"freeze {self.bits_type} {bits}")) if sources else None
                sources.append(
                    [f"[{self.operand(x, t)}, %{self.block}]" for x, t in zip(body(own), types, strict=True)]
                )
            self.lines.append(f"br label %{after}")
        self.start(after)
        return [
            self.varying(self.emit(f"phi {self.wide(t)} {a}, {b}"), t) for t, a, b in zip(types, *sources, strict=True)
        ]

    def any_lane(self, mask: Value) -> str:
        if self.scalar:
            return self.emit(f"icmp ne i32 {self.emit(f'call i32 @{VOTE}(i32 -1, i1 {mask.name})')}, 0")
        return self.emit(f"icmp ne {self.bits_type} {self.to_bits(mask)}, 0")

    def greatest(self, mask: Value | None, x: Element) -> Element:
        """The largest i32 in the lanes of `mask`, and at least 0."""
        if is_uniform(x):
            return self.binary("max", "i32", x, 0)
        own = self.binary("max", "i32", x if mask is None else self.select("i32", mask, 0, x), 0)

        def vote(tried: Sequence[Value]) -> tuple[str, list[Element]]:
            following = self.binary("add", "i32", tried[0], 1)
            return self.any_lane(self.binary("lt", "i32", following, own)), [following]

        if self.scalar:
            return self.repeat([("i32", True)], [-1], vote)[0]
        lanes = self.operand(own, "i32")
        return self.pure(f"call i32 @llvm.vector.reduce.smax.v{self.lanes}i32({self.wide('i32')} {lanes})", "i32", True)

    def branch(self, test: str, types: Sequence[str], carry: Sequence[Element], body: Callable) -> list[Element]:
        """`body()` if the scalar `test` holds, else `carry`."""
        then, after = self.fresh(), self.fresh()
        skipped, before = [self.operand(x, t) for x, t in zip(carry, types, strict=True)], self.block
        self.lines.append(f"br i1 {test}, label %{then}, label %{after}")
        self.start(then)
        with self.region():
            results, last = [self.operand(x, t) for x, t in zip(body(), types, strict=True)], self.block
        self.lines.append(f"br label %{after}")
        self.start(after)
        return [
            self.varying(self.emit(f"phi {self.wide(t)} [{old}, %{before}], [{new}, %{last}]"), t)
            for t, old, new in zip(types, skipped, results, strict=True)
        ]

    def only_if(self, wanted: Element, body: Callable[[], Any]) -> None:
        """`wanted` is the same in all lanes."""

        def run() -> list[Element]:
            body()
            return []

        if isinstance(wanted, Value):
            self.branch(wanted.name, [], [], run)
        elif wanted:
            body()

    def count_up(self, first: Element, end: Element, step: Element, body: Callable, type: str = "i32") -> None:
        """`for i in range(first, end, step): body(i)`, the same in all lanes."""

        def turn(carry: Sequence[Value]) -> tuple[str, list[Element]]:
            body(carry[0])
            following = self.binary("add", type, carry[0], step)
            return self.binary("lt", type, following, end).name, [following]

        once = not any(isinstance(x, Value) for x in (first, end, step)) and first + step >= end
        self.only_if(
            self.binary("lt", type, first, end),
            lambda: body(first) if once else self.repeat([(type, True)], [first], turn),
        )

    def repeat(self, kinds: Sequence[tuple[str, bool]], carry: Sequence[Element], body: Callable) -> list[Element]:
        """Run `more, carry = body(carry)` once, and again while `more`. `kinds` are (type, uniform) pairs."""
        head, after = self.fresh(), self.fresh()
        first, before = [self.operand(x, *kind) for x, kind in zip(carry, kinds, strict=True)], self.block
        values = [Value("%" + self.fresh(), *kind) for kind in kinds]
        self.lines.append(f"br label %{head}")
        self.start(head)
        place = len(self.lines)
        self.lines.append("")
        with self.region():
            more, results = body(values)
            again = [self.operand(x, *kind) for x, kind in zip(results, kinds, strict=True)]
        self.lines[place] = "\n".join(
            f"{value.name} = phi {self.wide(*kind)} [{old}, %{before}], [{new}, %{self.block}]"
            for value, kind, old, new in zip(values, kinds, first, again, strict=True)
        )
        self.lines.append(f"br i1 {more}, label %{head}, label %{after}" + ", !llvm.loop !0" * self.scalar)
        self.start(after)
        return [Value(name, *kind) for name, kind in zip(again, kinds, strict=True)]
