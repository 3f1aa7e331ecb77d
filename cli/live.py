"""`--live`: serve a running demo or model to a browser on this machine."""

import errno
import sys
import threading
from pathlib import Path
from typing import NoReturn

from jointwise import Scene
from jointwise._demos import Demo

PORT = 8642


def of_model(path: Path) -> Demo:
    scene = Scene.from_file(path)
    return Demo(path.name, "", lambda: scene, seconds=1, observe=lambda _: {})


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
