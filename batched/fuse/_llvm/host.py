"""Compile LLVM text, and load it into this process. As a script, it compiles its input for a `Target`."""

import os
import platform
import sys
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm


class Target(NamedTuple):
    name: str
    vector_bytes: int
    triple: str
    cpu: str
    features: str


@cache
def host() -> Target:
    """This processor, or the lesser instruction set that JOINTWISE_ISA names."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features, triple, cpu = llvm.get_host_cpu_features(), llvm.get_process_triple(), llvm.get_host_cpu_name()
    if platform.machine().lower() not in ("x86_64", "amd64"):
        choices = [
            Target(
                "neon" if triple.startswith(("aarch64", "arm64")) else "generic", 16, triple, cpu, features.flatten()
            )
        ]
    else:
        choices = [Target("avx512", 64, triple, cpu, features.flatten())] if features.get("avx512bw") else []
        if features.get("avx2") and features.get("fma"):
            choices.append(
                Target("avx2", 32, triple, "haswell" if choices else cpu, "" if choices else features.flatten())
            )
        choices.append(Target("sse2", 16, triple, "x86-64", ""))
    wanted = os.environ.get("JOINTWISE_ISA", "").lower() or choices[0].name
    for choice in choices:
        if choice.name == wanted:
            return choice
    names = ", ".join(choice.name for choice in choices)
    raise ValueError(
        f"JOINTWISE_ISA is {wanted!r}, but this processor has only {names}. Set one of those, or unset it."
    )


def processor() -> str:
    """Its model, by LLVM's name. A lesser instruction set's target does not tell."""
    return llvm.get_host_cpu_name()


def instruction_set() -> str:
    """The SIMD instruction set that fused kernels use here, such as "avx512" or "avx2"."""
    return host().name


def machine(target: Target, optimise: bool = True) -> Any:
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2 if optimise else 0, reloc="pic", codemodel="small", jit=True
    )


def compile_text(text: str, target: Target, optimise: bool = True) -> bytes:
    """An object file."""
    return translate(text, machine(target, optimise), assembly=False)


def translate(text: str, target_machine: Any, assembly: bool) -> Any:
    """The lowering has done what LLVM's slow passes would, so only dead code is left to remove."""
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module, target_machine:
        module.triple, module.data_layout = target_machine.triple, str(target_machine.target_data)
        with (
            llvm.create_pipeline_tuning_options(speed_level=1) as options,
            llvm.create_pass_builder(target_machine, options) as builder,
        ):
            passes = llvm.create_new_module_pass_manager()
            passes.add_aggressive_dce_pass()
            passes.run(module, builder)
        return target_machine.emit_assembly(module) if assembly else target_machine.emit_object(module)


def link(*objects: bytes) -> Any:
    # Code reaches its constants by 32-bit offsets. Only llvmlite's own memory manager keeps them in one block.
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine(host()), use_lmm=True)
    for machine_code in objects:
        engine.add_object_file(llvm.ObjectFileRef.from_data(machine_code))
    engine.finalize_object()
    return engine


if __name__ == "__main__":
    host()
    name, size, *rest = sys.argv[1:]
    sys.stdout.buffer.write(compile_text(sys.stdin.read(), Target(name, int(size), *rest)))
