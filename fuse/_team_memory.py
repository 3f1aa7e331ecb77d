"""Where the tables lie when a team of GPU threads works on one world, and how its members wait for each other.

The tables that are used most, for their size, are in the multiprocessor's shared memory. An input that is not is used
where it lies in XLA's array, with no copy. Other scratch is in global memory. A table with `usual` rows has only those
in shared memory, so room for the worst case costs nothing there.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ._emit import BYTES, Element, Emitter, Value, llvm_type
from ._jax_internals import Block, value_of, variables
from ._lifetimes import Span, lifetimes, pack
from ._memory import WARP, Memory, at_offset, words
from ._primitives import CONTROL, Column, each_p, read_p, write_p
from ._program import Program

_TRIPS = 4  # A guess at how often a loop runs when that depends on the world, and at how seldom a rare branch does.
_MOST_COPIED_WORDS = 256  # Of one input.
_COPY_COST = 4  # In accesses: reading a number from global memory and writing it back.
_POINTER = 8  # Bytes.


@dataclass(frozen=True, eq=False)
class _Record:
    """Columns whose rows lie side by side, so that one address serves them all."""

    offsets: dict[Column, int]  # Within a row.
    row_bytes: int
    usual: np.ndarray  # For each row. A column with no such hint is a record of one row.

    @classmethod
    def of(cls, columns: Sequence[Column], usual: np.ndarray) -> "_Record":
        offsets, size = {}, 0
        for column in sorted(columns, key=lambda column: -column.dtype.itemsize):
            offsets[column], size = size, size + words(column, usual.ndim) * column.dtype.itemsize
        unit = max(4, *(column.dtype.itemsize for column in columns))
        # With rows an odd number of words apart, members that read one field of theirs use different banks.
        return cls(offsets, (-(-size // unit) | bool(usual.ndim)) * unit, usual)

    def bytes(self, rows: int, unit: int) -> int:
        return -(-rows * self.row_bytes // unit) * unit


class TeamMemory(Memory):
    """Each world's numbers follow each other, as they do in XLA's arrays, and a boolean is a byte."""

    parameters = "ptr addrspace(1) %global, ptr addrspace(3) %shared"
    prologue = (
        "%scratch = addrspacecast ptr addrspace(1) %global to ptr",
        "%chip = addrspacecast ptr addrspace(3) %shared to ptr",
    )

    def __init__(self, program: Program, body: Block, threads: int, shared_bytes: int) -> None:
        super().__init__(1, unit := 8 if program.wide else 4)
        self.threads = threads
        self._places: dict[_Record, Column] = {}
        lives, heat = lifetimes(body), _accesses(body)
        small = [c for c in program.inputs if 0 < words(c) <= _MOST_COPIED_WORDS and heat[c] > _COPY_COST * words(c)]
        records = _records([*lives, *(column for column in small if column in program.outputs)])
        self._records = {column: record for record in records for column in record.offsets}
        spans = {r: _joined([lives.get(column, Span()) for column in r.offsets]) for r in records}

        def worth(record: _Record) -> float:
            return sum(heat[column] for column in record.offsets) / record.bytes(int(record.usual.sum()), unit)

        wanted = sorted((record for record in records if record.usual.any()), key=worth, reverse=True)
        start = _POINTER * len(program.inputs)
        sizes = {record: record.bytes(int(record.usual.sum()), unit) for record in wanted}
        self._on_chip = {record: start + at for record, at in pack(sizes, spans, shared_bytes - start).items()}
        self.shared_bytes = max((at + sizes[record] for record, at in self._on_chip.items()), default=start)
        self.copied = [column for column in program.inputs if self._records.get(column) in self._on_chip]
        self._pointers = {c: _POINTER * i for i, c in enumerate(program.inputs) if c not in self.copied}
        rest = [r for r in records if next(iter(r.offsets)) in lives and not (r in self._on_chip and r.usual.all())]
        sizes = {record: record.bytes(record.usual.size, unit) for record in rest}
        self._off_chip = pack(sizes, spans)
        self.size = max((at + sizes[record] for record, at in self._off_chip.items()), default=0)

    def team(self, code: Emitter) -> "Team":
        return Team(self, code)

    def cell_bytes(self, type: str) -> int:
        return BYTES.get(type, 1)

    def load(self, code: Emitter, type: str, address: str) -> Value:
        return code.varying(code.emit(f"load {type}, ptr {address}"), type)

    def store(self, code: Emitter, type: str, value: Element, address: str, blended: bool = False) -> None:
        code.lines.append(f"store {type} {code.operand(value, type)}, ptr {address}")

    def clear(self, code: Emitter, column: Column, first: Element = 0, step: int = 1) -> None:
        type = llvm_type(column.dtype)

        def zero(word: Element) -> None:
            address = code.emit(f"getelementptr {type}, ptr {self.base(code, column)}, i32 {code.operand(word, 'i32')}")
            self.store(code, type, 0, address)

        if column in self._records:  # Otherwise nothing reads it.
            code.count_up(first, words(column), step, zero)

    def use_in_place(self, code: Emitter, column: Column, row: str) -> None:
        """Note the world's `row` of an input that is not copied. Every member stores the same."""
        code.lines.append(f"store ptr addrspace(1) {row}, ptr {at_offset(code, '%chip', self._pointers[column])}")

    def base(self, code: Emitter, column: Column) -> str:
        if column.constant is not None:
            return super().base(code, column)
        if column in self._pointers:
            row = code.pure(
                f"load ptr addrspace(1), ptr {at_offset(code, '%chip', self._pointers[column])}", "ptr", True
            )
            return code.pure(f"addrspacecast ptr addrspace(1) {row.name} to ptr", "ptr", True).name
        return self._row(code, self._records[column], 0)

    def _address(self, code: Emitter, column: Column, row: Element, depth: int, word: int) -> str:
        record = self._records.get(column)
        if record is None or not record.usual.ndim:
            return super()._address(code, column, row, depth, word)
        own, given, size = words(column, record.usual.ndim), words(column, depth), column.dtype.itemsize
        if given >= own:
            row, word = code.binary("add", "i64", code.binary("mul", "i64", row, given // own), word // own), word % own
            return at_offset(code, self._row(code, record, row), record.offsets[column] + word * size)
        whole, part = _divided(code, row, own // given)
        within = code.operand(code.binary("mul", "i64", part, given * size), "i64")
        start = code.pure(f"getelementptr i8, ptr {self._row(code, record, whole)}, i64 {within}", "ptr", True)
        return at_offset(code, start.name, record.offsets[column] + word * size)

    def _row(self, code: Emitter, record: _Record, row: Element) -> str:
        def at(base: str, start: int, number: Element) -> str:
            number, first = code.operand(number, "i64"), at_offset(code, base, start)
            return code.pure(f"getelementptr [{record.row_bytes} x i8], ptr {first}, i64 {number}", "ptr", True).name

        if record not in self._on_chip:
            return at("%scratch", self._off_chip[record], row)
        usual, place = record.usual.ravel(), row
        if usual.all():
            return at("%chip", self._on_chip[record], row)
        if not usual[: usual.sum()].all():
            if record not in self._places:
                places = np.where(usual, np.cumsum(usual) - 1, usual.size).astype(np.int32)
                self._places[record] = Column(places.shape, places.dtype, constant=places)
            place = code.convert("i32", "i64", self._load(code, self._places[record], row, 1, 0))
        near, far = at("%chip", self._on_chip[record], place), at("%scratch", self._off_chip[record], row)
        is_near = code.binary("lt", "i64", place, int(usual.sum()))
        if not isinstance(is_near, Value):
            return near if is_near else far
        return code.pure(f"select i1 {is_near.name}, ptr {near}, ptr {far}", "ptr", True).name

    def _store(self, code: Emitter, column: Column, cell: Any, value: Element, lanes: Value | None, add: bool) -> None:
        if add and column.dtype == bool:  # Members may raise one flag at once, so none may write back what it read.
            code.only_if(value, lambda: self.store(code, "i1", True, self._address(code, column, *cell)))
        else:
            super()._store(code, column, cell, value, lanes, add)


class Team:
    """One function's view of its thread's team, which is a run of a warp's lanes."""

    def __init__(self, memory: TeamMemory, code: Emitter) -> None:
        self._memory, self._code, self.threads = memory, code, memory.threads
        self.lane = code.pure("call i32 @llvm.nvvm.read.ptx.sreg.tid.x()", "i32", True)
        self.member = code.binary("and", "i32", self.lane, self.threads - 1)
        first = code.binary("and", "i32", self.lane, -self.threads)
        self.mask = -1 if self.threads == WARP else code.instruction("shl", "i32", "i32", 2**self.threads - 1, first)

    def barrier(self, members: Element = None) -> None:
        mask = self._code.operand(self.mask if members is None else members, "i32")
        if self._code.lines[-1] != (line := f"call void @llvm.nvvm.bar.warp.sync(i32 {mask})"):
            self._code.lines.append(line)

    def ballot(self, members: Element, wanted: Element) -> Element:
        """Those of the `members` that have `wanted`."""
        code = self._code
        if not isinstance(wanted, Value):
            return members if wanted else 0
        vote = f"call i32 @llvm.nvvm.vote.ballot.sync(i32 {code.operand(members, 'i32')}, i1 {wanted.name})"
        return code.binary("and", "i32", code.varying(code.emit(vote), "i32"), members)

    def take_turns(self, members: Element, body: Callable[[], None]) -> None:
        """The `members` run the body one at a time, lowest first."""
        code = self._code
        own = code.instruction("shl", "i32", "i32", 1, self.lane)

        def turn(carry: Sequence[Value]) -> tuple[str, list[Element]]:
            left = code.binary("and", "i32", carry[0], code.binary("sub", "i32", carry[0], 1))
            code.only_if(code.binary("eq", "i32", code.binary("xor", "i32", carry[0], left), own), body)
            self.barrier(members)
            return code.binary("ne", "i32", left, 0).name, [left]

        code.repeat([("i32", True)], [members], turn)

    def clear(self, column: Column) -> None:
        self._memory.clear(self._code, column, self.member, self.threads)


def _records(columns: Sequence[Column]) -> list[_Record]:
    """Columns with equal hints share a record. Flags are small, and are read for every row."""
    hinted: dict[Any, tuple[np.ndarray, list[Column]]] = {}
    plain = []
    for column in filter(words, columns):
        if column.usual is None or column.dtype == bool:
            plain.append(_Record.of([column], np.array(True)))
        else:
            hinted.setdefault((column.usual.shape, column.usual.tobytes()), (column.usual, []))[1].append(column)
    return plain + [_Record.of(own, usual) for usual, own in hinted.values()]


def _joined(spans: Sequence[Span]) -> Span:
    return Span(min(span.first for span in spans), max(span.last for span in spans))


def _divided(code: Emitter, number: Element, by: int) -> tuple[Element, Element]:
    if not isinstance(number, Value):
        return divmod(number, by)
    narrow = code.convert("i64", "i32", number)
    whole, part = (
        code.convert("i32", "i64", code.instruction(op, "i32", "i32", narrow, by)) for op in ("udiv", "urem")
    )
    return whole, part


def _accesses(block: Block, often: float = 1.0) -> Counter[Column]:
    """A guess at how many of each column's numbers are read and written."""
    found: Counter[Column] = Counter()
    for equation in block.equations:
        primitive, params = equation.primitive, equation.params
        if primitive in (read_p, write_p):
            depth = len(equation.invars) - len(params["columns"]) * (primitive is write_p)
            found.update({column: math.ceil(often * words(column, depth)) for column in params["columns"]})
        elif primitive is each_p:
            trips = _TRIPS if variables(equation.invars[:1]) else int(value_of(equation.invars[0], {}))
            found.update(_accesses(params["body"], often * (min(trips, _TRIPS) if params["loop"].limited else trips)))
        elif primitive in CONTROL:
            found.update(_accesses(params["body"], often / (_TRIPS if params.get("rare") else 1)))
    return found
