"""Compile a large module in parts, side by side. llvmlite serves one thread at a time, so the others are processes."""

import marshal
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from . import host

_LEAST_LINES = 15_000  # Of a part. They take four times as long to compile as a process takes to start.
_MOST_PARTS = 8
_NAME = re.compile(r"@(\w+)")


class Text(NamedTuple):
    """Every part gets the `attributes`, and those `constants` that it names."""

    attributes: str
    constants: list[str]
    functions: list[str]
    entry: str  # It stays in one part, with the module's variables.

    def __str__(self) -> str:
        return "\n".join([self.attributes, *self.constants, *self.functions, self.entry])


def compile_parts(text: Text, target: host.Target, cores: int) -> bytes:
    """For `link_parts`."""
    count = min(cores, _MOST_PARTS, str(text).count("\n") // _LEAST_LINES)
    first, *others = _split(text, count) if count > 1 else [str(text)]
    with ThreadPoolExecutor() as threads:
        elsewhere = [threads.submit(_compile_elsewhere, part, target) for part in others]
        objects = [host.compile_text(first, target)]
    objects += [done.result() or host.compile_text(part, target) for done, part in zip(elsewhere, others, strict=True)]
    return marshal.dumps(objects)


def link_parts(code: bytes) -> Any:
    return host.link(*marshal.loads(code))


def _compile_elsewhere(part: str, target: host.Target) -> bytes:
    """Empty if no other Python can run, as in some embedded ones."""
    command = [sys.executable or "", "-P", host.__file__, *map(str, target)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        return subprocess.run(command, input=part.encode(), env=environment, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return b""


def _split(text: Text, count: int) -> list[str]:
    shares = [[text.entry], *([] for _ in range(count - 1))]
    for function in sorted(text.functions, key=len, reverse=True):
        min(shares, key=lambda share: sum(map(len, share))).append(function)
    return [_whole(text, share) for share in shares if share]


def _whole(text: Text, share: list[str]) -> str:
    """Objects may be loaded too far apart for a direct call, so those between them go through pointers."""
    body = "\n".join(share)
    named, headers = set(_NAME.findall(body)), (own.partition(" {\n")[0] for own in text.functions if own not in share)
    foreign = {name: header for header in headers if (name := _name(header)) in named}

    def through_pointer(call: re.Match) -> str:
        if call[2] not in foreign:
            return call[0]
        pointer = f"%callee{call.start()}"
        return f"{pointer} = load ptr, ptr @{call[2]}.pointer\n{call[1]}{pointer}("

    lines = [
        text.attributes,
        "@page = internal global i8 0",  # The linker keeps the addresses of libc's functions beside writable data.
        *(constant for constant in text.constants if _name(constant) in named),
        *(header.replace("define", "declare", 1) for header in foreign.values()),
        *(f"@{name}.pointer = internal global ptr @{name}" for name in foreign),
        re.sub(r"^((?:%\w+ = )?call [^@\n]*)@(\w+)\(", through_pointer, body, flags=re.MULTILINE),
    ]
    return "\n".join(lines)


def _name(definition: str) -> str:
    return next(_NAME.finditer(definition))[1]
