"""`jointwise demo NAME --live`: serve a running demo to a browser on this machine."""

import errno
import sys
import threading
from typing import NoReturn

from .._demos.demo import Demo

PORT = 8642


def run(demo: Demo, port: int, backend: str) -> NoReturn:
    from .._viewer import server  # No other command needs `websockets`.
    from .._viewer.playground import Playground

    try:
        listener = server.listen(port)
    except OSError as error:
        reason = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise ValueError(f"Port {port} {reason}. Choose another with --port, or any free one with --port 0.") from None
    with listener:
        print(f"{demo.name}: compiling", file=sys.stderr, flush=True)
        with server.serving(listener, Playground(demo, backend)) as address:
            print(f"Open {address} in a browser. Ctrl+C stops it.", flush=True)
            while True:
                threading.Event().wait(1)  # A wait with no end would not see Ctrl+C on Windows.
