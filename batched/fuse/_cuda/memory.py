"""Where a GPU's thread finds its tables: in its warp's scratch or, if nothing writes them, in XLA's own arrays."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

from .._llvm.emit import Element, Emitter, Value, llvm_type
from .._llvm.memory import Memory, at_offset, cell_of
from .._tracing.primitives import ON_GPU, Column, words

WARP = 32
GLOBAL, SHARED = "ptr addrspace(1)", "ptr addrspace(3)"
SLOT = f"{{{GLOBAL}, i32, i32}}"  # An input's array, and the bytes from one world's row to the next.
_CLEARED_AT_ONCE = 16
# A store's type, and the kind of its register.
_PTX_TYPES = {"i32": ("b32", "r"), "i64": ("b64", "l"), "float": ("b32", "f"), "double": ("b64", "d")}


class ThreadMemory(Memory):
    """A warp's worlds take turns in cells of one size, so its accesses coalesce and offsets are fixed.

    Each of the `inputs` has a slot in shared memory. Those that are not `written` are read where they lie.
    """

    # Scratch is in global memory. LLVM follows that through a cast, but not through a call.
    parameters = f"{GLOBAL} %global, {SHARED} %slots, i32 %world"
    prologue = (f"%scratch = addrspacecast {GLOBAL} %global to ptr",)

    def __init__(self, number_bytes: int, inputs: Sequence[Column], written: Collection[Column]) -> None:
        super().__init__(1, WARP * number_bytes)
        self.number_bytes = number_bytes
        self.slots = {column: i for i, column in enumerate(inputs)}
        self.in_place = {column: i for column, i in self.slots.items() if column not in written}

    def cell_bytes(self, type: str) -> int:
        return self.widest_cell

    def load(self, code: Emitter, type: str, address: str) -> Value:
        return code.varying(code.emit(f"load {type}, ptr {address}"), type)

    def store(self, code: Emitter, type: str, value: Element, address: str, mask: Value | None = None) -> None:
        if type == "i1":  # A cache cannot serve a sector of which only some bytes were written.
            type, value = "i32", code.convert(type, "i32", value)
        if mask is None:
            code.lines.append(f"store {type} {code.operand(value, type)}, ptr {address}")
            return
        # LLVM would write this as a branch, on which the warp would part.
        (suffix, register), place = _PTX_TYPES[type], code.emit(f"addrspacecast ptr {address} to {GLOBAL}")
        number = code.operand(value, type)
        text = f'"@$0 st.global.{suffix} [$1], $2;", "b,l,{register},~{{memory}}"'
        code.lines.append(f"call void asm sideeffect {text}(i1 {mask.name}, {GLOBAL} {place}, {type} {number})")

    def clear(self, code: Emitter, column: Column) -> None:
        def zero(first: Element, count: int) -> None:
            index = code.operand(first, "i32")
            start = code.emit(f"getelementptr [{self.widest_cell} x i8], ptr {self.base(code, column)}, i32 {index}")
            for word in range(count):
                self.store(code, llvm_type(column.dtype), 0, at_offset(code, start, word * self.widest_cell))

        _in_batches(code, words(column), zero)
        code.accesses.end()

    def _load(self, code: Emitter, column: Column, row: Element, depth: int, word: int) -> Element:
        return column is ON_GPU or super()._load(code, column, row, depth, word)

    def _fetch(self, code: Emitter, column: Column, row: Element, depth: int, word: int) -> Value:
        type, index, name = llvm_type(column.dtype), code.operand(row, "i64"), "%" + code.fresh()

        def text(known: dict[Any, str]) -> str:
            lines, size, offset, space, base, marks = [], self.widest_cell, 0, "ptr", "%scratch", ""
            if column in self.in_place:
                if column not in known:
                    lines = _own_row(known.setdefault(column, name + ".row"), self.slots[column], column.shared_by)
                size, space, base, marks = column.dtype.itemsize, GLOBAL, known[column], ", !invariant.load !{}"
            else:
                offset = self.offset(column)
            stride = words(column, depth) * size
            lines += [
                f"{name}.start = getelementptr inbounds [{stride} x i8], {space} {base}, i64 {index}",
                f"{name}.at = getelementptr inbounds i8, {space} {name}.start, i64 {offset + word * size}",
                f"{name} = load {type}, {space} {name}.at{marks}",
            ]
            return "\n".join(lines)

        needs = int(index[2:]) if index.startswith("%v") else 0
        code.accesses.load(cell_of(column, row, depth, word), text, needs, code.count)
        return code.varying(name, type)


def _own_row(name: str, slot: int, shared_by: int) -> list[str]:
    """The slot is read in one access."""
    return [
        f"{name}.place = getelementptr {SLOT}, {SHARED} %slots, i32 {slot}",
        f"{name}.slot = load <2 x i64>, {SHARED} {name}.place, align 16",
        f"{name}.array = extractelement <2 x i64> {name}.slot, i32 0",
        f"{name}.rest = extractelement <2 x i64> {name}.slot, i32 1",
        f"{name}.stride = and i64 {name}.rest, {2**32 - 1}",
        f"{name}.number = udiv i32 %world, {shared_by}",
        f"{name}.world = zext i32 {name}.number to i64",
        f"{name}.offset = mul i64 {name}.world, {name}.stride",
        f"{name}.address = add i64 {name}.array, {name}.offset",
        f"{name} = inttoptr i64 {name}.address to {GLOBAL}",
    ]


def _in_batches(code: Emitter, count: int, body: Callable[[Element, int], None]) -> None:
    """`body(first, size)` over `count` words, of which the last batch may repeat some."""
    size = _CLEARED_AT_ONCE
    if count <= 2 * size:
        body(0, count)
    else:
        code.count_up(0, count, size, lambda first: body(code.binary("min", "i32", first, count - size), size))
