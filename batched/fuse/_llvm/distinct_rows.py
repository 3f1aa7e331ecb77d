"""Visit the rows that a processor's lanes ask for, each of them once."""

from collections.abc import Callable, Sequence
from typing import Any

from .emit import Element, Emitter, Value

_COMPRESS, _CONFLICT = "llvm.x86.avx512.mask.compress.v16i32", "llvm.x86.avx512.conflict.d.512"


def each_distinct(
    code: Emitter, mask: Value | None, row: Value, rows: int, types: Sequence[str], visit: Callable
) -> list[Any]:
    """Call `carry = visit(row, lanes, carry)` once for each distinct row among the active lanes.

    Whole vectors move under a mask. That beats gathering each number, above all when the worlds mostly agree.
    """
    if rows <= 64:
        return _each_present(code, mask, row, "i32" if rows <= 32 else "i64", types, visit)
    bits = code.bits_type

    def turn(carry: Sequence[Value]) -> tuple[str, list[Element]]:
        one = _in_lowest_lane(code, row, carry[0].name)
        lanes = code.binary("eq", "i32", row, one)
        results = visit(code.convert("i32", "i64", one), lanes, carry[1:])
        left = code.emit(f"and {bits} {carry[0].name}, {code.emit(f'sub {bits} {carry[0].name}, 1')}")
        return code.emit(f"icmp ne {bits} {left}, 0"), [Value(left, bits, True), *results]

    firsts = _first_of_each(code, mask, row)
    return code.repeat([(bits, True), *[(t, False) for t in types]], [firsts, *[0] * len(types)], turn)[1:]


def _lowest_bit(code: Emitter, lanes: str) -> str:
    return code.emit(f"and {code.bits_type} {lanes}, {code.emit(f'sub {code.bits_type} 0, {lanes}')}")


def _in_lowest_lane(code: Emitter, row: Value, lanes: str) -> Value:
    """A variable `extractelement` would go through the stack, and wait there for every earlier store."""
    if not code.has_avx512:
        return _union(code, code.from_bits(_lowest_bit(code, lanes)), row, "i32")
    wide, chosen = code.wide("i32"), f"{code.wide('i1')} {code.from_bits(lanes).name}"
    packed = code.emit(f"call {wide} @{_COMPRESS}({wide} {row.name}, {wide} {row.name}, {chosen})")
    return Value(code.emit(f"extractelement {wide} {packed}, i32 0"), "i32", True)


def _union(code: Emitter, mask: Value | None, own: Element, type: str) -> Value:
    lanes = code.operand(own if mask is None else code.select(type, mask, 0, own), type)
    return code.pure(f"call {type} @llvm.vector.reduce.or.v{code.lanes}{type}({code.wide(type)} {lanes})", type, True)


def _first_of_each(code: Emitter, mask: Value | None, row: Value) -> Value:
    """As bits, the active lanes whose row no earlier one has. With these known ahead, no trip waits for the last."""
    own, wide, bits = row if mask is None else code.select("i32", mask, -1, row), code.wide("i32"), code.bits_type
    if code.has_avx512:
        repeats = code.varying(code.emit(f"call {wide} @{_CONFLICT}({wide} {own.name})"), "i32")
        return Value(code.to_bits(code.both(mask, code.binary("eq", "i32", repeats, 0))), bits, True)
    active = code.binary("ge", "i32", own, 0)
    usual, lowest = _in_lowest_lane(code, row, code.to_bits(active)), _lowest_bit(code, code.to_bits(active))
    differ = code.any_lane(code.both(mask, code.binary("ne", "i32", row, usual)))
    several, after, before = code.fresh(), code.fresh(), code.block
    code.lines.append(f"br i1 {differ}, label %{several}, label %{after}")
    code.start(several)
    with code.region():
        first = active
        for shift in range(1, code.lanes):
            picks = ", ".join(f"i32 {i - shift if i >= shift else code.lanes}" for i in range(code.lanes))
            earlier = code.emit(f"shufflevector {wide} {own.name}, {wide} splat (i32 -1), {wide} <{picks}>")
            first = code.binary("and", "i1", first, code.binary("ne", "i32", own, code.varying(earlier, "i32")))
        found = code.to_bits(first)
    code.lines.append(f"br label %{after}")
    code.start(after)
    return Value(code.emit(f"phi {bits} [{lowest}, %{before}], [{found}, %{several}]"), bits, True)


def _each_present(
    code: Emitter, mask: Value | None, row: Value, bits: str, types: Sequence[str], visit: Callable
) -> list[Any]:
    """The same, where the set of rows fits in one integer."""
    present = _union(code, mask, code.instruction("shl", bits, bits, 1, code.convert("i32", bits, row)), bits)

    def turn(carry: Sequence[Value]) -> tuple[str, list[Element]]:
        one = Value(code.emit(f"call {bits} @llvm.cttz.{bits}({bits} {carry[0].name}, i1 1)"), bits, True)
        lanes = code.binary("eq", "i32", row, code.convert(bits, "i32", one))
        results = visit(code.convert(bits, "i64", one), lanes, carry[1:])
        left = code.binary("and", bits, carry[0], code.binary("sub", bits, carry[0], 1))
        return code.binary("ne", bits, left, 0).name, [left, *results]

    return code.repeat([(bits, True), *[(t, False) for t in types]], [present, *[0] * len(types)], turn)[1:]
