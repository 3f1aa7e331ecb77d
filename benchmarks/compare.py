"""Compare the speed of two commits in alternating rounds. Exits with 1 if the newer is slower at any job."""

import argparse
import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tomllib
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.workers import JOBS, RIGID, Worker, alternate

ROOT = Path(__file__).resolve().parents[1]
LEAST_CHANGE = 0.05


def verdict(ratios: list[float]) -> str:
    """`ratios` are each round's new speed over its old one."""
    change = statistics.median(ratios) - 1
    if abs(change) <= max(LEAST_CHANGE, max(ratios) - min(ratios)):
        return "no change"
    return "faster" if change > 0 else "slower"


def install(commit: str | None, folder: Path) -> Path:
    """Lay a commit's packages out as an install would. None is the working tree."""
    source = ROOT
    if commit:
        archive = subprocess.run(["git", "-C", ROOT, "archive", "--end-of-options", commit], capture_output=True)
        if archive.returncode:
            raise SystemExit(f"Git cannot export {commit!r}: {archive.stderr.decode().strip()}")
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(source := folder / "source", filter="data")
    project = tomllib.loads((source / "pyproject.toml").read_text(encoding="utf-8"))
    for package, place in project["tool"]["setuptools"]["package-dir"].items():
        shutil.copytree(source / place, folder.joinpath(*package.split(".")))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", help="a commit")
    parser.add_argument("new", nargs="?", help="another (default: the working tree)")
    parser.add_argument(
        "--jobs",
        nargs="+",
        default=["ant", "humanoid"],
        help=f"some of {', '.join(JOBS)}, or model files. End a robot in {RIGID} for rigid contacts",
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments, verdicts = parser.parse_args(), []
    if arguments.rounds < 3:
        parser.error("--rounds must be at least 3, to show a spread")
    for name in (job.removesuffix(RIGID) for job in arguments.jobs):
        if name not in JOBS and not Path(name).is_file():
            parser.error(f"{name!r} is neither a file nor one of {', '.join(JOBS)}")
        if name == "g1" and "MUJOCO_WARP" not in os.environ:
            parser.error("g1 needs a checkout of google-deepmind/mujoco_warp. Name its folder in MUJOCO_WARP")
    with TemporaryDirectory() as folder, ExitStack() as stack:
        places = install(arguments.old, Path(folder, "old")), install(arguments.new, Path(folder, "new"))
        workers = [stack.enter_context(Worker(os.environ | {"PYTHONPATH": str(place)})) for place in places]
        for job in arguments.jobs:
            old, new = alternate(workers, job, arguments.rounds)
            ratios = [after / before for before, after in zip(old, new, strict=True)]
            verdicts.append(verdict(ratios))
            rates = f"{statistics.median(old):,.0f} to {statistics.median(new):,.0f} steps/s"
            times = f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"{job}: {verdicts[-1]}; {rates}, {times}", flush=True)
    sys.exit("slower" in verdicts)


if __name__ == "__main__":
    main()
