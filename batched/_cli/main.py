"""Parse the command line, and turn errors into one-line messages."""

import argparse
import json
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jax

from jointwise import __version__
from jointwise._demos import DEMOS, FITS, Demo
from jointwise._devices import BACKENDS
from jointwise._model import KINDS

from . import demo, describe, doctor, fit, live, replay, run, train

Report = tuple[Any, Callable[[Any], str]]  # JSON-ready data, and how to say it in text.
_DEMO_WORLDS, _RUN_WORLDS, _RUN_SECONDS = 64, 4096, 2.0


def _number(kind: type, allowed: str, holds: Callable[[Any], bool]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if holds(value := kind(text)):
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"must be {allowed}, not {text!r}")

    return parse


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="jointwise", description="Step thousands of rigid-body worlds at once.")
    parser.add_argument("--version", action="version", version=f"jointwise {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    count = _number(int, "a whole number above 0", lambda n: n > 0)
    positive = _number(float, "a number above 0", lambda x: 0 < x < math.inf)
    seed = _number(int, "a whole number from 0 to 2147483647", lambda n: 0 <= n < 2**31)
    port = _number(int, "a whole number from 0 to 65535", lambda n: 0 <= n < 2**16)

    def add_command(name: str, summary: str, act: Callable[[Any], Report]) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        command.add_argument("--json", action="store_true", help="print the report as JSON")
        command.set_defaults(act=act)
        return command

    def add_stepping(command: argparse.ArgumentParser, worlds: int, time: float | None) -> None:
        command.add_argument("--worlds", type=count, default=worlds, metavar="N", help=f"how many (default: {worlds})")
        shown = time or "the demo's own"
        command.add_argument(
            "--seconds", type=positive, default=time, metavar="S", help=f"simulated (default: {shown})"
        )
        command.add_argument("--backend", choices=BACKENDS, default="auto")

    def add_html(command: argparse.ArgumentParser, shown: str) -> None:
        command.add_argument("--html", type=Path, metavar="FILE", help=f"write a page that replays {shown}")

    def add_live(command: argparse.ArgumentParser) -> None:
        command.add_argument("--live", action="store_true", help="run it in a browser, to drag, shoot at and edit")
        command.add_argument("--port", type=port, help=f"for --live; 0 takes any that is free (default: {live.PORT})")
        command.set_defaults(worlds=None, seconds=None)  # So that --live can tell whether they were given.

    command = add_command("run", "step a model under random controls, and report speed and accuracy", _run)
    command.add_argument("model", metavar="MODEL", help="a model file, or a Gymnasium model's name such as humanoid")
    add_stepping(command, _RUN_WORLDS, _RUN_SECONDS)
    command.add_argument("--seed", type=seed, default=0, help="of the random controls (default: 0)")
    command.add_argument("--rigid", action="store_true", help="ignore the softness of the file's contacts and limits")
    command.add_argument(
        "--ignore", nargs="+", default=(), metavar="FEATURE", help="go without these unsupported features"
    )
    add_html(command, "the first 16 worlds")
    add_live(command)

    command = add_command("demo", "run a built-in scene, or list them", _demo)
    command.add_argument("name", metavar="NAME", nargs="?", help=", ".join(demo.listing()))
    add_stepping(command, _DEMO_WORLDS, None)
    command.add_argument("--plot", type=Path, metavar="FILE", help="draw a gradient demo's loss, as .png, .svg or .pdf")
    add_html(command, "up to 16 of the worlds, or of a gradient demo's tries")
    add_live(command)

    command = add_command("train", "train a policy, or go on with an interrupted run", _train)
    command.add_argument("task", metavar="TASK", help="a task's name such as ant, or FILE.py:CLASS for your own")
    command.add_argument("--out", type=Path, metavar="FOLDER", help="for the run's files (default: runs/TASK)")
    command.add_argument("--steps", type=count, metavar="N", help="in all worlds together (default: the task's own)")
    command.add_argument(
        "--worlds", type=count, metavar="N", help="a multiple of 16 (default: by the task and the device)"
    )
    command.add_argument(
        "--algorithm", choices=("ppo", "shac"), help="shac follows the simulation's gradient (default: ppo)"
    )
    command.add_argument("--learning-rate", type=positive, metavar="RATE", help="(default: the task's own)")
    command.add_argument("--seed", type=seed, help="(default: 0)")
    command.add_argument("--backend", choices=BACKENDS, default="auto")
    add_html(command, "16 episodes of the trained policy")

    command = add_command("describe", "list the properties of bodies, joints and the rest", _describe)
    command.add_argument("kind", metavar="KIND", nargs="?", help=", ".join(KINDS) + " (default: all)")

    command = add_command("doctor", "show devices and versions, check the fused backend, and time both", _doctor)
    command.add_argument("--worlds", type=count, default=1024, metavar="N", help="to time (default: 1024)")
    return parser


def _run(arguments: Any) -> Report:
    options = {"soft_contacts": False if arguments.rigid else None, "ignore": arguments.ignore}
    if arguments.live:
        _live(arguments, lambda: live.of_model(run.find_model(arguments.model), **options))
    if arguments.port is not None:
        raise ValueError("Only a live model has a port. Add --live, or leave out --port.")
    count, seconds = arguments.worlds or _RUN_WORLDS, arguments.seconds or _RUN_SECONDS
    html = replay.writable(arguments.html)
    return run.run(arguments.model, count, seconds, arguments.backend, arguments.seed, html, **options), run.as_text


def _demo(arguments: Any) -> Report:
    if arguments.name is None:
        if arguments.live or arguments.html:
            raise ValueError(f"Name a demo to show: {', '.join(DEMOS)}.")
        return demo.listing(), demo.listing_as_text
    if arguments.live and arguments.name in FITS:
        raise ValueError(f"The demo {arguments.name!r} follows a gradient, and is not live. See it with --html FILE.")
    if arguments.live:
        _live(arguments, lambda: demo.named(arguments.name))
    if arguments.port is not None:
        raise ValueError("Only a live demo has a port. Add --live, or leave out --port.")
    html = replay.writable(arguments.html)
    if arguments.name in FITS:
        if arguments.seconds is not None:
            raise ValueError(f"The demo {arguments.name!r} has its own horizon. Leave out --seconds.")
        return fit.run(arguments.name, arguments.backend, arguments.plot, html), fit.as_text
    if arguments.plot and arguments.name in demo.listing():
        raise ValueError(f"Only the demos {', '.join(FITS)} have a loss to plot. Leave out --plot.")
    count = arguments.worlds or _DEMO_WORLDS
    return demo.run(arguments.name, count, arguments.seconds, arguments.backend, html), demo.as_text


def _live(arguments: Any, chosen: Callable[[], Demo]) -> NoReturn:
    for option in ("worlds", "seconds", "html", "plot", "json"):
        if getattr(arguments, option, None):
            raise ValueError(f"A live demo runs one world in a browser until it is stopped. Leave out --{option}.")
    live.run(chosen(), live.PORT if arguments.port is None else arguments.port, arguments.backend)


def _train(arguments: Any) -> Report:
    given = {name: getattr(arguments, name) for name in ("steps", "worlds", "learning_rate", "seed", "algorithm")}
    return train.run(arguments.task, arguments.out, arguments.backend, arguments.html, **given), train.as_text


def _describe(arguments: Any) -> Report:
    return describe.run(arguments.kind), describe.as_text


def _doctor(arguments: Any) -> Report:
    return doctor.run(arguments.worlds), doctor.as_text


def main(argv: Sequence[str] | None = None) -> int:
    """Exits with 0 after a run, whatever its worlds' flags; with 1 if it cannot run; and with 2 on bad usage."""
    arguments = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"warning: {message}", file=sys.stderr)
            report, as_text = arguments.act(arguments)
        print(json.dumps(report, indent=2) if arguments.json else as_text(report), flush=True)
    except (ValueError, ModuleNotFoundError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except (MemoryError, jax.errors.JaxRuntimeError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        print("error: there is not enough memory for so many worlds. Use fewer.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\ninterrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 0
