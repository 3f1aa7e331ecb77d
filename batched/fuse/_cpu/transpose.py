"""LLVM functions that move a group of worlds between XLA's world-major arrays and lane-major scratch.

They take (scratch, array, words to move, words in a world, the lanes' worlds).
"""

from collections.abc import Sequence

from .._llvm.emit import BYTES, REALS, Element, Emitter, Value
from .._llvm.memory import CACHE_LINE

PARAMETERS = ["ptr %array", "i64 %words", "i64 %stride", "ptr %lanes"]


def mover(lanes: int, type: str, inward: bool, short: bool) -> Emitter:
    """The body of one that moves square blocks through registers.

    For a `short` column, of under `lanes` words, it still touches that many of scratch. Any other needs no masks, which
    are slow on some processors: its last block overlaps the one before.
    """
    code = Emitter(lanes)
    # Numbers move as floats, whose masked loads are much faster than integers' on some processors.
    stored, held = ("i8", "i32") if type == "i1" else ("float" if BYTES[type] == 4 else "double",) * 2
    suffix = f"v{lanes}{REALS.get(stored, stored)}.p0"
    in_array, in_register = code.wide(stored), code.wide(held)
    words, stride = (Value(name, "i64", True) for name in ("%words", "%stride"))
    places = (code.emit(f"getelementptr i64, ptr %lanes, i64 {lane}") for lane in range(lanes))
    starts = [code.binary("mul", "i64", Value(code.emit(f"load i64, ptr {at}"), "i64", True), stride) for at in places]
    ramp = Value("<" + ", ".join(f"i32 {lane}" for lane in range(lanes)) + ">", "i32", False)

    def block(carry: Sequence[Value]) -> tuple[str, list[Value]]:
        word = carry[0] if short else code.binary("min", "i64", carry[0], code.binary("sub", "i64", words, lanes))
        inside = code.binary("lt", "i32", ramp, code.convert("i64", "i32", code.binary("sub", "i64", words, word)))
        mask = f"{code.wide('i1')} {inside.name if short else 'splat (i1 1)'}"
        offsets = [code.binary("add", "i64", start, word).name for start in starts]
        worlds = [code.emit(f"getelementptr {stored}, ptr %array, i64 {offset}") for offset in offsets]
        cell = code.bits_type if type == "i1" else in_register
        cells = [
            code.emit(f"getelementptr {cell}, ptr %scratch, i64 {code.binary('add', 'i64', word, k).name}")
            for k in range(lanes)
        ]
        if inward:
            load = f"call {in_array} @llvm.masked.load.{suffix}"
            rows = [code.emit(f"{load}(ptr align 1 {world}, {mask}, {in_array} zeroinitializer)") for world in worlds]
            rows = [code.emit(f"zext {in_array} {row} to {in_register}") for row in rows] if type == "i1" else rows
            for row, target in zip(_transposed(code, rows, in_register), cells, strict=True):
                value = code.to_bits(code.binary("ne", held, Value(row, held, False), 0)) if type == "i1" else row
                code.lines.append(f"store {cell} {value}, ptr {target}")
        else:
            rows = [code.emit(f"load {cell}, ptr {source}") for source in cells]
            rows = [code.convert("i1", held, code.from_bits(row)).name for row in rows] if type == "i1" else rows
            for row, world in zip(_transposed(code, rows, in_register), worlds, strict=True):
                value = code.emit(f"trunc {in_register} {row} to {in_array}") if type == "i1" else row
                code.lines.append(
                    f"call void @llvm.masked.store.{suffix}({in_array} {value}, ptr align 1 {world}, {mask})"
                )
        following = code.binary("add", "i64", word, lanes)
        return code.binary("lt", "i64", following, words).name, [following]

    def prefetch(word: Element) -> None:
        for start in starts:
            line = code.emit(f"getelementptr {stored}, ptr %array, i64 {code.binary('add', 'i64', start, word).name}")
            code.lines.append(f"call void @llvm.prefetch.p0(ptr {line}, i32 0, i32 3, i32 1)")

    if inward and not short:  # The processor's own prefetcher is lost among so many short, strided runs.
        code.count_up(0, words, CACHE_LINE // BYTES.get(stored, 1), prefetch, "i64")
    code.repeat([("i64", True)], [0], block)
    return code


def spreader(lanes: int, type: str) -> Emitter:
    """The body of one that moves inward, where all lanes have the same row."""
    code = Emitter(lanes)
    start = code.emit(f"mul i64 {code.emit('load i64, ptr %lanes')}, %stride")
    row = code.emit(f"getelementptr {type}, ptr %array, i64 {start}")

    def spread(word: Value) -> None:
        number = code.emit(f"load {type}, ptr {code.emit(f'getelementptr {type}, ptr {row}, i64 {word.name}')}")
        cell = code.emit(f"getelementptr {code.wide(type)}, ptr %scratch, i64 {word.name}")
        code.lines.append(f"store {code.wide(type)} {code.operand(Value(number, type, True), type)}, ptr {cell}")

    code.count_up(0, Value("%words", "i64", True), 1, spread, "i64")
    return code


def _transposed(code: Emitter, rows: list[str], type: str) -> list[str]:
    """Swap the off-diagonal blocks of size 1, 2, 4, ... in turn."""
    lanes, rows = len(rows), list(rows)
    for size in (1 << bit for bit in range(lanes.bit_length() - 1)):
        low = [lanes + k - size if k & size else k for k in range(lanes)]
        high = [lanes + k if k & size else k + size for k in range(lanes)]
        for i in (i for i in range(lanes) if not i & size):
            pair = f"shufflevector {type} {rows[i]}, {type} {rows[i + size]}, {code.wide('i32')}"
            rows[i], rows[i + size] = (
                code.emit(f"{pair} <{', '.join(f'i32 {k}' for k in picks)}>") for picks in (low, high)
            )
    return rows
