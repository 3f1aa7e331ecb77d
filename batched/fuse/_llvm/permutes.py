"""Read a small constant at a row of each lane's own, by permuting vectors of its entries. That needs no loop."""

import numpy as np

from .._tracing.primitives import Column, words
from .emit import Element, Emitter, Value, llvm_type

# By the instruction set, for lanes of 32 bits. Each uses only the low bits of an index.
PERMUTES = {"avx512": "llvm.x86.avx512.permvar.si.512", "avx2": "llvm.x86.avx2.permd"}
_MOST_VECTORS = 48


def fits(code: Emitter, column: Column, depth: int) -> bool:
    if column.constant is None:
        return False
    rows = column.constant.size // max(words(column, depth), 1)
    return -(-rows // code.lanes) * words(column, depth) <= _MOST_VECTORS


def looked_up(code: Emitter, permute: str, column: Column, row: Value, depth: int, word: int) -> Element:
    assert column.constant is not None
    entries, type, wide = (
        column.constant.ravel()[word :: words(column, depth)],
        llvm_type(column.dtype),
        code.wide("i32"),
    )
    bits = entries.astype(np.int32) if type == "i1" else entries.view(np.int32)
    if (bits == bits[0]).all():
        return entries[0].item()

    def permuted(part: np.ndarray) -> Value:
        vector = ", ".join(f"i32 {x}" for x in np.resize(part, code.lanes))
        return code.pure(f"call {wide} @{permute}({wide} <{vector}>, {wide} {row.name})", "i32", False)

    value: Element = permuted(bits[: code.lanes])
    for first in range(code.lanes, len(bits), code.lanes):
        value = code.select("i32", code.binary("ge", "i32", row, first), value, permuted(bits[first:][: code.lanes]))
    if type == "float":
        return code.pure(f"bitcast {wide} {value.name} to {code.wide(type)}", type, False)
    return code.convert("i32", type, value)
