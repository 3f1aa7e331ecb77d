"""`--live`: serve a running demo or model to a browser on this machine."""

import errno
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from jointwise import Scene
from jointwise._demos import Demo
from jointwise._model import Plane, Shape, extras_of, unused_name
from jointwise._viewer import Camera

PORT = 8642


def of_model(path: Path, **options: Any) -> Demo:
    scene = Scene.from_file(path, **options)
    demo = Demo(path.name, "", lambda: scene, seconds=1, observe=lambda _: {})
    floating = [scene.joints[name].body_a for kind, name in extras_of(scene).coordinates or () if kind == "free"]
    grounds = [shape for body in scene.bodies if body.type != "dynamic" for shape in body.shapes if not shape.visual]
    if grounds or not floating or scene.gravity[2] >= 0:
        return demo
    lowest = min(body.position[2] - max(map(_reach, body.shapes), default=0) for body in scene.bodies)
    scene.add_body(unused_name(scene.bodies, "floor"), Plane(), type="static", position=(0, 0, min(lowest, 0)))
    return replace(demo, camera=Camera(follow=floating[0]), remark="This model has no floor, so one was added.")


def _reach(shape: Shape) -> float:
    return float(np.linalg.norm(shape.position) + shape.size.sum())


def run(demo: Demo, port: int, backend: str) -> NoReturn:
    from jointwise._live import Playground, listen, serving

    try:
        listener = listen(port)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise ValueError(f"Port {port} {reason}. Choose another with --port, or any free one with --port 0.") from None
    with listener:
        print(f"{demo.name}: compiling", file=sys.stderr, flush=True)
        with serving(listener, Playground(demo, backend)) as address:
            print(f"Open {address} in a browser. Ctrl+C stops it.", flush=True)
            while True:
                threading.Event().wait(1)  # A wait with no end would not see Ctrl+C on Windows.
