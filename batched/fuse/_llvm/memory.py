"""Tables in scratch memory, where neighbouring worlds keep each number of a row side by side."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from .._tracing.primitives import Column, words
from . import permutes
from .arrays import boxed, elementwise
from .distinct_rows import each_distinct
from .emit import BYTES, REALS, Element, Emitter, Value, is_uniform, llvm_type
from .high_water import HighWater
from .lifetimes import Span, pack
from .on_demand import OnDemand
from .registers import Cell

CACHE_LINE = 64
# Worlds seldom agree on a row of a large constant, such as terrain. For a few numbers of one, a gather is faster.
_MOST_GATHERED, _LARGE = 4, 256


@cache
def _places(shape: tuple[int, ...], symmetric: bool) -> np.ndarray:
    """Where each number of an array lies in its storage."""
    if not symmetric:
        return np.arange(math.prod(shape)).reshape(shape)
    row, column = np.sort(np.indices(shape[-2:]), axis=0)[::-1]
    size = shape[-1] * (shape[-1] + 1) // 2
    return size * np.arange(math.prod(shape[:-2])).reshape(*shape[:-2], 1, 1) + row * (row + 1) // 2 + column


class Memory(ABC):
    """The place of every column. Each function takes the `parameters` first, and starts with the `prologue`."""

    parameters = "ptr %scratch"
    prologue: tuple[str, ...] = ()
    on_demand: OnDemand  # Its backend sets it.
    permute: str | None = None  # One of `PERMUTES`.

    def __init__(self, lanes: int, widest_cell: int) -> None:
        self.lanes, self.widest_cell, self.size = lanes, widest_cell, 0
        self.globals: list[str] = []
        self.high_water = HighWater((), self.base, lanes)
        self._offsets: dict[Column, int] = {}
        self._names: dict[Column, str] = {}

    @abstractmethod
    def cell_bytes(self, type: str) -> int:
        """From one number in scratch to the next."""

    @abstractmethod
    def load(self, code: Emitter, type: str, address: str) -> Value: ...

    @abstractmethod
    def store(self, code: Emitter, type: str, value: Element, address: str, mask: Value | None = None) -> None: ...

    @abstractmethod
    def clear(self, code: Emitter, column: Column) -> None: ...

    def word_bytes(self, column: Column) -> int:
        type = llvm_type(column.dtype)
        return self.cell_bytes(type) if column.constant is None else BYTES.get(type, 1)

    def base(self, code: Emitter, column: Column) -> str:
        if column.constant is not None:
            if column not in self._names:
                name, raw = f"@table{len(self._names)}", column.constant.tobytes()
                text = ("\\" + raw.hex("\\")) * bool(raw)
                self.globals.append(f'{name} = private constant [{len(raw)} x i8] c"{text}", align 8')
                self._names[column] = name
            return self._names[column]
        return at_offset(code, "%scratch", self.offset(column))

    def offset(self, column: Column) -> int:
        if column not in self._offsets:
            self._offsets[column] = self.size
            self.size += self._bytes(column)
        return self._offsets[column]

    def share(self, lives: Mapping[Column, Span]) -> None:
        """Place these columns, each of which needs its memory only for a time."""
        sizes = {column: self._bytes(column) for column in sorted(lives, key=lambda c: lives[c].first - lives[c].last)}
        offsets = {column: self.size + offset for column, offset in pack(sizes, lives).items()}
        self._offsets |= offsets
        self.size = max((offset + sizes[column] for column, offset in offsets.items()), default=self.size)

    def _bytes(self, column: Column) -> int:
        return -(-words(column) * self.word_bytes(column) // CACHE_LINE) * CACHE_LINE

    def read(self, code: Emitter, mask: Value | None, columns: Sequence[Column], indices: Sequence[Any]) -> list[Any]:
        places = [_places(column.shape[len(indices) :], column.symmetric) for column in columns]
        cells = wanted = [(column, word) for column in columns for word in range(words(column, len(indices)))]

        def load(row: Element) -> list[Element]:
            return [self._load(code, column, row, len(indices), word) for column, word in cells]

        row = _row_number(code, columns[0], indices)
        self._use(code, columns, row, len(indices), writes=False)
        found = {
            (column, word): permutes.looked_up(code, self.permute, column, row, len(indices), word)
            for column, word in wanted
            if self.permute and not is_uniform(row) and permutes.fits(code, column, len(indices))
        }
        cells = [cell for cell in wanted if cell not in found]
        if is_uniform(row) or code.scalar or not cells:
            values = load(row)
        elif len(cells) <= _MOST_GATHERED and all(_is_large_constant(column) for column, _ in cells):
            values = [_gather(code, c, f"ptr {self.base(code, c)}", row, len(indices), word) for c, word in cells]
        else:
            types = [llvm_type(column.dtype) for column, _ in cells]

            def merge(one: Value, lanes: Value, so_far: Sequence[Element]) -> list[Element]:
                return [code.select(t, lanes, old, new) for t, old, new in zip(types, so_far, load(one), strict=True)]

            values = each_distinct(code, mask, row, math.prod(columns[0].shape[: len(indices)]), types, merge)
        found |= zip(cells, values, strict=True)
        flat = np.array([found[cell] for cell in wanted], object)
        starts = np.cumsum([0] + [words(column, len(indices)) for column in columns])
        return [boxed(flat[start + where]) for start, where in zip(starts, places, strict=False)]

    def write(
        self, code: Emitter, mask: Value | None, rows: dict[Column, np.ndarray], indices: Sequence[Any], add: bool
    ) -> None:
        def store(row: Element, lanes: Value | None) -> list[Element]:
            for column, array in rows.items():
                array = np.broadcast_to(array, column.shape[len(indices) :])
                kept = array[(..., *np.tril_indices(array.shape[-1]))] if column.symmetric else array
                for word, value in enumerate(kept.flat):
                    self._store(code, column, (row, len(indices), word), value, lanes, add)
            return []

        row = _row_number(code, next(iter(rows)), indices)
        self._use(code, rows, row, len(indices), writes=True)
        if is_uniform(row) and mask:
            code.by_fullness(mask, [], lambda lanes: store(row, lanes))
        elif is_uniform(row) or code.scalar:
            store(row, mask)
        else:

            def store_some(one: Value, lanes: Value, _: Sequence[Element]) -> list[Element]:
                return store(one, code.both(mask, lanes))

            each_distinct(code, mask, row, math.prod(next(iter(rows)).shape[: len(indices)]), [], store_some)

    def _use(self, code: Emitter, columns: Collection[Column], row: Element, depth: int, writes: bool) -> None:
        ends = {column: _end_of(code, column, row, depth) for column in columns if column.on_demand}
        self.on_demand.use(code, ends, writes)
        for column in columns:
            if writes and not column.on_demand and column in self.high_water:
                self.high_water.note(code, column, _end_of(code, column, row, depth))

    def _address(self, code: Emitter, column: Column, row: Element, depth: int, word: int) -> str:
        size, stride = self.word_bytes(column), words(column, depth) * self.word_bytes(column)
        if not isinstance(row, Value):
            return at_offset(code, self.base(code, column), row * stride + word * size)
        if code.is_by_item(row):
            offset = code.for_each_item("i64", lambda own: self.offset(column) + own * stride, row)
            place = f"i8, ptr %scratch, i64 {code.operand(offset, 'i64', True)}"
        else:
            place = f"[{stride} x i8], ptr {self.base(code, column)}, i64 {row.name}"
        return at_offset(code, code.pure(f"getelementptr inbounds {place}", "ptr", True).name, word * size)

    def _load(self, code: Emitter, column: Column, row: Element, depth: int, word: int) -> Element:
        type = llvm_type(column.dtype)
        if column.constant is not None:
            if not isinstance(row, Value):
                return column.constant.flat[row * words(column, depth) + word].item()
            if code.is_by_item(row):
                return code.for_each_item(type, lambda own: self._load(code, column, own, depth, word), row)
            if (column.constant == column.constant.flat[0]).all():
                return column.constant.flat[0].item()
            value = code.pure(f"load {type}, ptr {self._address(code, column, row, depth, word)}", type, row.uniform)
            value.most = int(column.constant.max()) if type == "i32" and column.constant.min() >= 0 else None
            return value
        if (value := code.registers.find(cell := cell_of(column, row, depth, word))) is None:
            code.registers.keep(cell, value := self._fetch(code, column, row, depth, word))
        return value

    def _fetch(self, code: Emitter, column: Column, row: Element, depth: int, word: int) -> Value:
        return self.load(code, llvm_type(column.dtype), self._address(code, column, row, depth, word))

    def _store(self, code: Emitter, column: Column, cell: Any, value: Element, lanes: Value | None, add: bool) -> None:
        type = llvm_type(column.dtype)
        if add and value == 0:
            return
        if add:
            value = code.binary("or" if type == "i1" else "add", type, self._load(code, column, *cell), value)
        self.store(code, type, value, self._address(code, column, *cell), lanes)
        if code.scalar:
            code.accesses.note_store(cell_of(column, *cell), lanes is not None)
        code.registers.overwrite(cell_of(column, *cell))
        if lanes is None:
            code.registers.keep(cell_of(column, *cell), value)


class LaneMemory(Memory):
    """For a processor: each number is a vector, and booleans are one bit a lane."""

    def __init__(self, lanes: int, vector_bytes: int, masked_stores: bool, permute: str | None) -> None:
        super().__init__(lanes, vector_bytes)
        self._masked_stores, self.permute = masked_stores, permute
        self.in_place: dict[Column, Callable[[Emitter], str]] = {}  # Each gives the addresses of the lanes' own rows.

    def read(self, code: Emitter, mask: Value | None, columns: Sequence[Column], indices: Sequence[Any]) -> list[Any]:
        if not self.in_place.keys() & columns:
            return super().read(code, mask, columns, indices)
        if len(columns) > 1:
            return [self.read(code, mask, [column], indices)[0] for column in columns]
        (column,), depth = columns, len(indices)
        row, starts = _row_number(code, column, indices), f"{code.wide('ptr')} {self.in_place[column](code)}"
        row = code.convert("i64", "i32", row) if is_uniform(row) else row
        found = [_gather(code, column, starts, row, depth, word) for word in range(words(column, depth))]
        return [boxed(np.array(found, object)[_places(column.shape[depth:], column.symmetric)])]

    def cell_bytes(self, type: str) -> int:
        return -(-self.lanes // 8) if type == "i1" else BYTES[type] * self.lanes

    def load(self, code: Emitter, type: str, address: str) -> Value:
        if type == "i1":
            return code.from_bits(code.emit(f"load {code.bits_type}, ptr {address}"))
        return code.varying(code.emit(f"load {code.wide(type)}, ptr {address}"), type)

    def store(self, code: Emitter, type: str, value: Element, address: str, mask: Value | None = None) -> None:
        if mask:
            value = code.select(type, mask, self.load(code, type, address), value)
        kind, operand = (
            (code.bits_type, code.to_bits(value)) if type == "i1" else (code.wide(type), code.operand(value, type))
        )
        # LLVM turns a load, a blend and a store into a masked store, unless the store is volatile.
        is_blend = isinstance(value, Value) and value.picks
        store = "store volatile" if is_blend and not self._masked_stores else "store"
        code.lines.append(f"{store} {kind} {operand}, ptr {address}")

    def clear(self, code: Emitter, column: Column) -> None:
        count = self.high_water.take(code, column) if column in self.high_water else words(column)
        size = code.operand(
            code.binary("mul", "i64", code.convert("i32", "i64", count), self.word_bytes(column)), "i64", True
        )
        code.lines.append(
            f"call void @llvm.memset.p0.i64(ptr align 64 {self.base(code, column)}, i8 0, i64 {size}, i1 0)"
        )


def _end_of(code: Emitter, column: Column, row: Element, depth: int) -> Element:
    """A word that is beyond the row in every lane."""
    if not is_uniform(row):
        return words(column)
    return code.binary(
        "mul", "i32", code.binary("add", "i32", code.convert("i64", "i32", row), 1), words(column, depth)
    )


def cell_of(column: Column, row: Element, depth: int, word: int) -> Cell:
    if isinstance(row, Value):
        return column, (row.name, depth), word
    return column, None, row * words(column, depth) + word


def _gather(code: Emitter, column: Column, starts: str, rows: Element, depth: int, word: int) -> Value:
    """From arrays in which a row's numbers lie side by side."""
    type, lanes = llvm_type(column.dtype), code.lanes
    places = code.operand(code.binary("add", "i32", code.binary("mul", "i32", rows, words(column, depth)), word), "i32")
    pointers = code.emit(f"getelementptr {type}, {starts}, {code.wide('i32')} {places}")
    gather = f"call {code.wide(type)} @llvm.masked.gather.v{lanes}{REALS.get(type, type)}.v{lanes}p0"
    arguments = f"{code.wide('ptr')} align 4 {pointers}, {code.wide('i1')} splat (i1 1), {code.wide(type)} poison"
    return code.varying(code.emit(f"{gather}({arguments})"), type)


def is_gathered(column: Column) -> bool:
    """Whether its rows may be read with no loop."""
    return column.in_place or _is_large_constant(column)


def _is_large_constant(column: Column) -> bool:
    return column.constant is not None and column.constant.size > _LARGE and column.dtype != bool


def converted(code: Emitter, array: np.ndarray, source: Any, target: Any) -> np.ndarray:
    types = llvm_type(source), llvm_type(target)
    return array if types[0] == types[1] else elementwise(lambda x: code.convert(*types, x), array)


def at_offset(code: Emitter, pointer: str, offset: int) -> str:
    return code.pure(f"getelementptr inbounds i8, ptr {pointer}, i64 {offset}", "ptr", True).name if offset else pointer


def _row_number(code: Emitter, column: Column, indices: Sequence[Element]) -> Element:
    """The flat number of the row: an i64 if all lanes agree, else i32s. Clamping keeps every access in bounds."""
    if code.is_by_item(*indices):
        return code.for_each_item("i64", lambda *own: _row_number(code, column, own), *indices)
    row: Element = 0
    for i, size in zip(indices, column.shape, strict=False):
        if isinstance(i, Value) and i.most is not None and i.most < size:
            i = code.convert(i.type, "i32", i)
        elif isinstance(i, Value):
            i = code.intrinsic("umin", "i32", code.convert(i.type, "i32", i), size - 1) if size > 1 else 0
        elif not 0 <= i < size:
            i = size - 1
        row = code.binary("add", "i32", code.binary("mul", "i32", row, size), i)
    return code.convert("i32", "i64", row) if is_uniform(row) or code.scalar else row
