"""Run the self-check in a child process, where a crash or a hang harms nothing, and remember what it found."""

import contextlib
import hashlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from jointwise import fuse
from jointwise.fuse import cache_folder, cuda_driver_version

NO_DEVICE = 3  # The child's exit status when it cannot get at the device, which says nothing about the kernel.
_MOST_SECONDS = 600
_COMMAND = (sys.executable, "-P", "-m", "jointwise._self_check")
_problems: dict[str, str] = {}


class Verdict(NamedTuple):
    problem: str  # A clause, or empty for a pass.
    lasting: bool  # It would be the same next time.


def versions() -> dict[str, str]:
    found = {"python": sys.version.split()[0]}
    for package in ("jointwise", "jax", "jaxlib", "llvmlite", "numpy", "mujoco", "gymnasium", "brax"):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def driver_of(device: Any) -> str:
    if device.platform == "cpu":
        return ""
    try:
        release = Path("/sys/module/nvidia/version").read_text(encoding="ascii").strip() + ", "
    except OSError:
        release = ""
    return release + cuda_driver_version()


def problem_on(device: Any) -> str:
    """Why the fused backend is not to be trusted on a device. It is checked only once."""
    name, folder = _name(device), cache_folder()
    if name not in _problems:
        try:
            problem = folder and json.loads((folder / name).read_text(encoding="utf-8"))["problem"]
        except (OSError, ValueError, KeyError, TypeError):
            problem = None
        if not isinstance(problem, str):
            print(f"jointwise: checking the fused backend on {device.device_kind}, once.", file=sys.stderr, flush=True)
            problem = run_self_check(device).problem
        _problems[name] = problem
    return _problems[name]


def run_self_check(device: Any) -> Verdict:
    """Run the check now, whatever is remembered."""
    verdict, name, folder = _ask_child(device), _name(device), cache_folder()
    _problems[name] = verdict.problem
    if verdict.lasting and folder:
        with contextlib.suppress(OSError):  # With nowhere to write, each process checks for itself.
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as file:
                json.dump(_setting(device) | {"problem": verdict.problem}, file, indent=2)
            os.replace(file.name, folder / name)
    return verdict


def _ask_child(device: Any) -> Verdict:
    # This process may hold most of the device's memory already, so the child takes only what it uses.
    environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    try:
        child = subprocess.run(
            [*_COMMAND, device.platform, str(device.local_hardware_id or 0)],
            env=os.environ | environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_MOST_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return Verdict(f"its self-check did not end within {_MOST_SECONDS} s", True)
    except OSError as error:
        return Verdict(f"its self-check could not be started ({error})", False)
    said = (child.stdout.strip() or child.stderr.strip() or "no message").splitlines()[-1][:500]
    if child.returncode == 0 and said == "passed":
        return Verdict("", True)
    if child.returncode < 0:
        from_outside = -child.returncode in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)
        return Verdict(
            f"its self-check was ended by a signal ({signal.strsignal(-child.returncode)})", not from_outside
        )
    if child.returncode == NO_DEVICE:
        return Verdict(f"its self-check could not use the device ({said})", False)
    return Verdict(f"it failed its self-check ({said})", True)


def _setting(device: Any) -> dict[str, str]:
    """All that a verdict depends on. The source counts, since an install from a checkout keeps its version."""
    packages = {name: version for name, version in versions().items() if name.startswith(("jointwise", "jax", "llvm"))}
    hardware = {"device": device.device_kind, "driver": driver_of(device), "runtime": device.client.platform_version}
    return hardware | packages | {"source": (fuse.source_digest(fuse.__path__) or b"").hex()}


def _name(device: Any) -> str:
    digest = hashlib.blake2b(json.dumps(_setting(device)).encode(), digest_size=8)
    return f"self-check-{digest.hexdigest()}.json"
