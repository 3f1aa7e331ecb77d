"""Each stage's time and arithmetic in the fused step, and one core's peak rate, as JSON.

Run `python -m speed.arithmetic MODEL`.
The kernel is compiled with a clock around each call that its entry and its compiled step make, and a counter in each
block of code.
"""

import ctypes
import json
import os
import re
import sys
import time
from unittest.mock import patch

import jax
import llvmlite.binding as llvm
import numpy as np

from jointwise.fuse._llvm import host

from harness.workload import STEPS
from speed.robots import driven, robots

WORLDS = 1024
STAGES = {
    "Moving and checking arrays": r"(load|store)(_\d|$)|differs|check|derive_rules|_inspect",
    "Reading coordinates": "measure",
    "Forces and factoring": "start|apply|factor",
    "Finding contacts": "find_contacts",
    "Making rows": "prepare",
    "Sweeps": "sweep|_outward",
    "Velocity terms": "_update_velocity_terms",
    "Moving bodies": "_integrate",
    "The rest": "",
}
totals = np.zeros((len(STAGES) + 1, 2), np.int64)  # Ticks and operations. The last row has the current stage.
CURRENT = f"ptr inttoptr (i64 {totals[-1].ctypes.data} to ptr)"


def place(stage: int, column: int) -> str:
    return f"ptr inttoptr (i64 {totals[stage, column:].ctypes.data} to ptr)"


def without_dead_code(text: str) -> str:
    module, passes = llvm.parse_assembly(text), llvm.create_new_module_pass_manager()
    passes.add_aggressive_dce_pass()
    passes.run(module, llvm.create_pass_builder(host.machine(host.host()), llvm.create_pipeline_tuning_options(1)))
    return str(module)


def instrumented(text: str) -> str:
    lines, operations, function, rest = [], 0, "", len(STAGES) - 1

    def add(pointer: str, amount: object, code: str = "add") -> None:
        name = f"%sum{len(lines)}"
        lines.append(f"{name}.old = load volatile i64, {pointer}\n{name} = {code} i64 {name}.old, {amount}")
        lines.append(f"store volatile i64 {name}, {pointer}")

    def switch(leaving: int | None, entering: int | None) -> None:
        now = f"%now{len(lines)}"
        lines.append(f"{now} = call i64 @llvm.readcyclecounter()")
        if leaving is not None:
            add(place(leaving, 0), now)
        if entering is not None:
            add(place(entering, 0), now, "sub")
            lines.append(f"store volatile {place(entering, 1)}, {CURRENT}")

    for line in without_dead_code(text).splitlines():
        function = re.search(r"@([\w.]+)", line)[1] if line.startswith("define") else function
        in_entry, called = function == "group", re.search(r"call [^@]*@(?!compiled_step)(\w+)\(", line)
        if re.search(r"= f(add|sub|mul|div)[a-z ]* <|= call .*@llvm\.sqrt\.v", line):
            operations += 1
        elif re.search(r"= call .*@llvm\.fm(a|uladd)\.v", line):
            operations += 2
        elif re.match(r" +(br|ret) ", line) and operations:
            lines.append(f"{(counter := f'%counter{len(lines)}')} = load volatile ptr, {CURRENT}")
            add("ptr " + counter, operations)
            operations = 0
        if called and (in_entry or function.startswith("compiled_step")):
            stage = next(i for i, pattern in enumerate(STAGES.values()) if re.match(pattern, called[1]))
            switch(rest, stage)
            lines.append(line)
            switch(stage, rest)
            continue
        if in_entry and line.strip() == "ret void":
            switch(rest, None)
        lines.append(line)
        if in_entry and line == "entry:":
            switch(None, rest)
    return "\n".join(lines)


def peak(lanes: int) -> tuple[float, float]:
    """The operations in a second of independent multiply-adds in registers, and the clock's ticks in a second."""
    chains, trips, wide = range(12), 20_000_000, f"<{lanes} x float>"
    body = [f"%x{i} = phi {wide} [splat (float {i}.0), %entry], [%y{i}, %loop]" for i in chains]
    body += [f"%y{i} = call {wide} @llvm.fmuladd({wide} %x{i}, {wide} %by, {wide} %by)" for i in chains]
    stores = [f"store volatile {wide} %y{i}, ptr %cell" for i in chains]
    text = "\n".join(
        [
            f'define i64 @spin() "min-legal-vector-width"="{32 * lanes}" {{\nentry:\n%cell = alloca {wide}',
            f"store volatile {wide} splat (float 0.5), ptr %cell\n%by = load volatile {wide}, ptr %cell",
            "%began = call i64 @llvm.readcyclecounter()\nbr label %loop\nloop:\n%i = phi i32 [0, %entry], [%j, %loop]",
            *body,
            f"%j = add i32 %i, 1\n%more = icmp ult i32 %j, {trips}\nbr i1 %more, label %loop, label %end\nend:",
            *stores,
            "%ended = call i64 @llvm.readcyclecounter()\n%ticks = sub i64 %ended, %began\nret i64 %ticks\n}",
        ]
    )
    engine = host.link(host.compile_text(text, host.host()))
    spin, began = ctypes.CFUNCTYPE(ctypes.c_int64)(engine.get_function_address("spin")), time.perf_counter()
    ticks = [spin() for _ in range(10)]
    frequency = sum(ticks) / (time.perf_counter() - began)
    return 2 * lanes * len(chains) * trips * frequency / min(ticks), frequency


def measure(name: str) -> dict:
    (worlds, controls), compile_text = robots(name, WORLDS), host.compile_text

    def compile_step(text: str, *others: object, **options: object) -> bytes:
        return compile_text(instrumented(text) if "@_integrate" in text else text, *others, **options)

    with patch.object(host, "compile_text", compile_step):
        jax.block_until_ready(driven(worlds, controls))
    runs = []
    for _ in range(3):
        totals[:-1] = 0
        jax.block_until_ready(driven(worlds, controls))
        runs.append(totals[:-1] / (WORLDS * STEPS))
    lanes = host.host().vector_bytes // 4
    (rate, frequency), stages = peak(lanes), {}
    for stage, (ticks, operations) in zip(STAGES, np.min(runs, 0), strict=True):
        stages[stage] = {"seconds": ticks / frequency, "operations": operations * lanes}
    return {"peak": rate, "stages": stages}


if __name__ == "__main__":
    os.environ.update(JOINTWISE_THREADS="1", JOINTWISE_CACHE="off")
    print(json.dumps(measure(sys.argv[1])))
