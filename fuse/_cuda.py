"""A program as PTX, with one thread or a team of threads for each world."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np

from . import _host
from ._arrays import boxed
from ._emit import NO_UNROLLING, Element, Emitter, Value, llvm_type
from ._lifetimes import lifetimes
from ._lower import Lowering, Module
from ._memory import WARP, ThreadMemory, words
from ._primitives import Column
from ._program import Program
from ._team_memory import TeamMemory
from ._teams import TeamLowering

ENTRY = "worlds"
SCRATCH_WORD = 4  # Bytes.
TEAM_SIZES = (8, 16, 32)
MOST_SHARED_BYTES = 48 << 10  # That a block may declare.
_CHIP_BYTES = 228 << 10  # An H100 multiprocessor's shared memory, of which each block wastes 1 KB.
_MOST_RESIDENTS = 16  # Warps. With more, each would have under 128 registers, and would spill.
_MOST_PARAMETERS = 4096 // 8
_IN_FLIGHT = 16  # Loads from global memory that a copy starts before it waits for the first.
_MOVER_PARAMETERS = ["i64 %offset", "ptr addrspace(1) %row", "i64 %words"]
# The driver compiles PTX for the GPU at hand, which may be any from these on. A team's threads branch apart, and
# only from Volta on can they then wait for each other.
_TRIPLE, _OLDEST_GPU, _OLDEST_FOR_TEAMS, _PTX_VERSION = "nvptx64-nvidia-cuda", "sm_60", "sm_70", "+ptx70"


class CudaLayout(NamedTuple):
    """How worlds are laid on a GPU. All layouts give the same results, to the last bit."""

    threads: int = 1  # For each world.
    shared_kilobytes: int = 0  # The most that each world of a team may take of the chip's shared memory.

    def __str__(self) -> str:
        return f"{self.threads}:{self.shared_kilobytes}" if self.threads > 1 else "1"

    @classmethod
    def parse(cls, text: str) -> "CudaLayout":
        if text == "1":
            return cls()
        found = re.fullmatch(r"(\d+):(\d+)", text)
        threads, kilobytes = map(int, found.groups()) if found else (0, 0)
        if threads not in TEAM_SIZES or not 4 <= kilobytes <= (MOST_SHARED_BYTES >> 10) * threads // WARP:
            raise ValueError(
                f"{text!r} is not a CUDA layout. Give 1 for one thread a world, or THREADS:KILOBYTES for a team: "
                "8:4 to 8:12, 16:4 to 16:24, or 32:4 to 32:48."
            )
        return cls(threads, kilobytes)


class Text(NamedTuple):
    module: str
    scratch_bytes: int  # Of global memory, for each warp.
    shared_bytes: int = 0  # For each warp.


def kernel_text(program: Program, layout: CudaLayout) -> Text:
    """Each block is one warp, and takes every nth run of as many worlds as it holds.

    _cuda_runtime.ll lists the parameters. A warp's tables lie at the end of its row of scratch, and any tape before.
    """
    count = len(program.inputs) + len(program.setting_types) + len(program.outputs)
    if count + 3 > _MOST_PARAMETERS:
        raise ValueError(
            f"A CUDA kernel can take {_MOST_PARAMETERS - 3} arrays, counting twice those that it writes, and this "
            f"one has {count}. Stack some of them."
        )
    buffers, teams = [f"ptr addrspace(1) %buffer{i}" for i in range(count)], WARP // layout.threads
    if layout.threads == 1:
        module = _for_a_thread(program)
        size, apart, shared = max(module.memory.size, module.memory.widest_cell), 8 if program.wide else 4, 0
    else:
        module, shared = _for_a_team(program, layout)
        apart = -(-max(module.memory.size, 1) // 128) * 128
        size = teams * apart
    parameters = ", ".join([*buffers, "ptr addrspace(1) %rows", "i64 %worlds", "i64 %row_words"])
    # Shared memory decides how many warps a multiprocessor holds, and their registers should not lower that.
    residents = f' "nvvm.minctasm"="{min(_CHIP_BYTES // (teams * shared + 1024), _MOST_RESIDENTS)}"' * bool(shared)
    lines = [
        # Denormal floats are flushed, as on the CPU.
        'attributes #0 = { noinline nounwind convergent "denormal-fp-math-f32"="preserve-sign" }',
        NO_UNROLLING,
        *[f"@shared = addrspace(3) global [{teams * shared} x i8] undef, align 8"] * bool(shared),
        *module.memory.globals,
        *module.functions,
        f'define ptx_kernel void @{ENTRY}({parameters}) #0 "nvvm.maxntid"="{WARP}"{residents} {{',
        *_over_worlds(buffers, layout.threads, size, apart, shared),
        "ret void\n}",
    ]
    return Text("\n".join(lines), size, teams * shared)


class _World:
    """The function that runs one world, and its view of the kernel's arguments."""

    def __init__(self, program: Program) -> None:
        self.code, first_result = Emitter(1), len(program.inputs) + len(program.setting_types)
        self._program, self._count = program, first_result + len(program.outputs)
        self._positions = {column: i for i, column in enumerate(program.inputs)}
        self._positions |= {column: i for i, column in enumerate(program.outputs, first_result)}  # The same memory.

    def row(self, column: Column) -> str:
        size, array = words(column) * column.dtype.itemsize, f"%buffer{self._positions[column]}"
        return self.code.emit(f"getelementptr [{size} x i8], ptr addrspace(1) {array}, i64 %world")

    def settings(self) -> list[np.ndarray]:
        types = enumerate(map(llvm_type, self._program.setting_types), len(self._program.inputs))
        return [boxed(Value(self.code.emit(f"load {t}, ptr addrspace(1) %buffer{i}"), t, True)) for i, t in types]

    def define(self, module: Module) -> None:
        buffers = (f"ptr addrspace(1) %buffer{i}" for i in range(self._count))
        module.define("one_world", ["i64 %world", *buffers], self.code)


def _for_a_thread(program: Program) -> Module:
    """Every input is copied to scratch, where the accesses of a warp's threads coalesce."""
    memory, world, body = ThreadMemory(8 if program.wide else 4), _World(program), program.body
    module, movers = Module(memory), set()

    def move(column: Column, inward: bool) -> None:
        type = llvm_type(column.dtype)
        if (name := f"{'load' if inward else 'store'}_{type}") not in movers:
            movers.add(name)
            module.define(name, _MOVER_PARAMETERS, _mover(memory, type, inward))
        if words(column):
            arguments = f"i64 {memory.offset(column)}, ptr addrspace(1) {world.row(column)}, i64 {words(column)}"
            world.code.lines.append(f"call void @{name}({memory.parameters}, {arguments})")

    memory.share(lifetimes(body))
    for column in program.inputs:
        move(column, inward=True)
    Lowering(module, world.code).run(body, world.settings())
    for column in program.outputs:
        move(column, inward=False)
    world.define(module)
    return module


def _mover(memory: ThreadMemory, type: str, inward: bool) -> Emitter:
    """Copies one world's row between XLA's array and the column at an offset in scratch."""
    code, count = Emitter(1), Value("%words", "i64", True)
    column = code.emit("getelementptr i8, ptr %scratch, i64 %offset")

    def places(word: Element) -> tuple[str, str, str]:
        word = code.binary("min", "i64", word, code.binary("sub", "i64", count, 1))
        return type, _number(code, type, "%row", word), "ptr " + memory.cell(code, column, word)

    def batch(first: Value) -> None:
        _copy(code, [places(code.binary("add", "i64", first, i)) for i in range(_IN_FLIGHT)], inward)

    code.count_up(0, count, _IN_FLIGHT, batch, "i64")
    return code


def _for_a_team(program: Program, layout: CudaLayout) -> tuple[Module, int]:
    """Also gives the bytes of shared memory from one team's to the next."""
    body, world = program.body, _World(program)
    memory, code = TeamMemory(program, body, layout.threads, (layout.shared_kilobytes << 10) - 8), world.code
    module, team = Module(memory), memory.team(code)

    def move(inward: bool) -> None:
        """Members beyond the end of a row copy its last number again."""
        places, member = [], code.convert("i32", "i64", team.member)
        for column in memory.copied:
            type, row, start = llvm_type(column.dtype), world.row(column), memory.base(code, column)
            for first in range(0, words(column), team.threads):
                word = code.binary("min", "i64", code.binary("add", "i64", member, first), words(column) - 1)
                on_chip = code.emit(f"getelementptr {type}, ptr {start}, i64 {word.name}")
                places.append((type, _number(code, type, row, word), "ptr " + on_chip))
        for first, end in pairwise([*range(0, len(places), _IN_FLIGHT), len(places)]):
            _copy(code, places[first:end], inward)
        team.barrier()

    for column in program.inputs:
        if column not in memory.copied:
            memory.use_in_place(code, column, world.row(column))
    move(inward=True)
    TeamLowering(module, code).run(body, world.settings())
    move(inward=False)
    world.define(module)
    return module, -(-memory.shared_bytes // 8) * 8


def _number(code: Emitter, type: str, row: str, word: Value) -> str:
    return "ptr addrspace(1) " + code.emit(f"getelementptr {type}, ptr addrspace(1) {row}, i64 {word.name}")


def _copy(code: Emitter, places: Sequence[tuple[str, str, str]], inward: bool) -> None:
    """Each place is a type, an address in XLA's array, and one in scratch. All loads come before the first store."""
    values = [code.emit(f"load {type}, {array if inward else scratch}") for type, array, scratch in places]
    for value, (type, array, scratch) in zip(values, places, strict=True):
        code.lines.append(f"store {type} {value}, {scratch if inward else array}")


def _over_worlds(buffers: Sequence[str], threads: int, size: int, apart: int, shared: int) -> list[str]:
    """A warp's `size` bytes of scratch start `apart` bytes later for each of its worlds."""
    code = Emitter(1)

    def register(name: str) -> Element:
        return code.convert("i32", "i64", code.varying(code.emit(f"call i32 @llvm.nvvm.read.ptx.sreg.{name}()"), "i32"))

    def product_plus(a: Element, b: Element, c: Element) -> Element:
        return code.binary("add", "i64", code.binary("mul", "i64", a, b), c)

    thread, warp, warps = map(register, ("tid.x", "ctaid.x", "nctaid.x"))
    team, teams = code.instruction("udiv", "i64", "i64", thread, threads), WARP // threads
    row_bytes = product_plus(code.varying("%row_words", "i64"), SCRATCH_WORD, 0)
    offset = product_plus(code.binary("add", "i64", warp, 1), row_bytes, product_plus(team, apart, -size))
    memory = ["ptr addrspace(1) " + code.emit(f"getelementptr i8, ptr addrspace(1) %rows, i64 {offset.name}")]
    if shared:
        own = code.emit(f"getelementptr [{shared} x i8], ptr addrspace(3) @shared, i64 {team.name}")
        memory.append("ptr addrspace(3) " + own)

    def run(world: Value) -> None:
        code.lines.append(f"call void @one_world({', '.join([*memory, f'i64 {world.name}', *buffers])})")

    code.count_up(
        product_plus(warp, teams, team), code.varying("%worlds", "i64"), product_plus(warps, teams, 0), run, "i64"
    )
    return code.lines


def ptx(module: str) -> str:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    gpu = _OLDEST_FOR_TEAMS if "@shared" in module else _OLDEST_GPU
    machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(cpu=gpu, features=_PTX_VERSION, opt=2)
    return _host.translate(module, machine, assembly=True)
