"""Let the items of an unrolled loop share a copy of its body, wherever their constants lead the same way.

CPUs and GPUs wait for code that is not in their caches, which a copy for each of a robot's links soon outgrows. So the
body is lowered for several items at once. An integer in which they differ, such as a row's number, comes from a table.
If they differ in anything else, they are of different *kinds*, and each kind has its own copy.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial

import numpy as np

from .._tracing.primitives import Column
from .emit import Element, Emitter, Value
from .memory import Memory, at_offset

Advance = Callable[[Element, Sequence[Element]], list[Element]]  # Emits an item, and gives the next carry.
Trips = tuple[int, ...]
_LOOP_COST, _TRIP_COST = 1500, 100  # In lines of text that sharing must save.


class UnlikeError(Exception):
    """The items that were being lowered as one differ in these `keys`."""

    def __init__(self, keys: Sequence[Hashable]) -> None:
        self.keys = keys


class _Numbers:
    """Rows of integers, with an entry for each of a loop's trips. `start` points to this trip's in the first row."""

    def __init__(self, code: Emitter, trips: int, start: str) -> None:
        self._code, self._trips, self._start = code, trips, start
        self.rows: dict[tuple[int, ...], int] = {}
        self._place: int | None = None
        self._ahead: dict[int, str] = {}

    def load_ahead(self) -> None:
        """Put all later loads here. A GPU then waits for them once, and can batch the loads that they lead to."""
        self._place, self._ahead = len(self._code.lines), {}
        self._code.lines.append("")

    def load(self, by_trip: dict[int, int], type: str = "i32") -> Value:
        code = self._code
        row = self.rows.setdefault(tuple(by_trip.get(trip, 0) for trip in range(self._trips)), len(self.rows))
        if self._place is None:
            value = code.pure(f"load i32, ptr {at_offset(code, self._start, 4 * row * self._trips)}", "i32", True)
            return value if type == "i32" else code.pure(f"sext i32 {value.name} to i64", type, True)
        if row not in self._ahead:
            name = self._ahead[row] = "%ahead." + code.fresh()
            code.lines[self._place] += (
                f"{name} = getelementptr inbounds i8, ptr {self._start}, i64 {4 * row * self._trips}\n"
                f"{name}.i32 = load i32, ptr {name}\n{name}.i64 = sext i32 {name}.i32 to i64\n"
            )
        return Value(f"{self._ahead[row]}.{type}", type, True)

    def merged(self, trips: Trips, type: str, values: Sequence[Element]) -> Element:
        """What is each of the `values` in its own trip."""
        if all(value == values[0] for value in values):
            return values[0]
        if type not in ("i32", "i64") or max(map(abs, values)) >= 2**31:
            raise UnlikeError(values)
        value = self.load(dict(zip(trips, values, strict=True)), type)
        value.by_item, value.most = tuple(values), max(values) if min(values) >= 0 else None
        return value


class Kinds:
    """Of a loop over `items`, whose carry has these `types`. What `trial` emits is thrown away."""

    def __init__(
        self, code: Emitter, items: range, types: Sequence[str], written: Collection[Column], trial: Advance
    ) -> None:
        self._code, self._items, self._types, self._written = code, items, types, written
        self._lines = self._sorted(tuple(range(len(items))), trial)
        self._shared = [trip for trips in self._lines if len(trips) > 1 for trip in trips]

    def __len__(self) -> int:
        return len(self._lines)

    def pay(self) -> bool:
        saved = sum((len(trips) - 1) * lines for trips, lines in self._lines.items())
        return saved > _LOOP_COST + _TRIP_COST * len(self._shared)

    def emit(self, memory: Memory, advance: Advance, carry: Sequence[Element]) -> Sequence[Element]:
        """Lone items at either end stay outside the loop, so that what is known of their carry still folds."""
        code, types, first, end = self._code, self._types, min(self._shared), max(self._shared) + 1
        kinds = [trips for trips in self._lines if first <= trips[0] < end]

        def turn(values: Sequence[Value]) -> tuple[str, list[Element]]:
            (trip, *carried), start, place = values, "%" + code.fresh(), len(code.lines)
            code.lines.append("")
            numbers = _Numbers(code, len(self._items), start)
            which = numbers.load({own: number for number, trips in enumerate(kinds) for own in trips})
            for number, trips in enumerate(kinds):
                run = partial(self._as_one, numbers, trips, advance, carried)
                is_due = code.binary("eq", "i32", which, number)
                carried = code.branch(is_due.name, types, carried, run) if len(kinds) > 1 else run()
            rows = np.array(list(numbers.rows), np.int32)
            table = memory.base(code, Column(rows.shape, rows.dtype, constant=rows))
            code.lines[place] = f"{start} = getelementptr inbounds i32, ptr {table}, i32 {trip.name}"
            following = code.binary("add", "i32", trip, 1)
            return code.binary("lt", "i32", following, end).name, [following, *carried]

        for item in self._items[:first]:
            carry = advance(item, carry)
        carry = code.repeat([("i32", True), *[(type, False) for type in types]], [first, *carry], turn)[1:]
        for item in self._items[end:]:
            carry = advance(item, carry)
        return carry

    def _sorted(self, trips: Trips, trial: Advance) -> dict[Trips, int]:
        """The trips of each kind, with the lines of its copy if they are several."""
        if len(trips) < 2:
            return {trips: 0}
        code, before, parts = self._code, len(self._code.lines), defaultdict(list)
        with code.trial():
            carry = [code.varying("%" + code.fresh(), type) for type in self._types]
            try:
                self._as_one(_Numbers(code, len(self._items), "null"), trips, trial, carry)
                return {trips: len(code.lines) - before}
            except UnlikeError as error:
                for trip, key in zip(trips, error.keys, strict=True):
                    parts[key].append(trip)
        return {kind: lines for part in parts.values() for kind, lines in self._sorted(tuple(part), trial).items()}

    def _as_one(self, numbers: _Numbers, trips: Trips, advance: Advance, carry: Sequence[Element]) -> list[Element]:
        code = self._code
        code.merge = partial(numbers.merged, trips)
        if code.scalar:
            numbers.load_ahead()
        code.accesses.end()
        try:
            with code.registers.region(self._written, repeats=True):
                return advance(numbers.merged(trips, "i32", [self._items[trip] for trip in trips]), carry)
        finally:
            code.accesses.end()
            code.merge = None
