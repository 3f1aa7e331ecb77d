"""Serve the playground's page, and its WebSocket, to browsers on this machine only.

Any site that the user visits may try to reach a local port. So the socket takes only our own page's origin, no other
page may frame ours, and a request must name a loopback host, which one sent through a rebound DNS name does not.
"""

import contextlib
import json
import logging
import socket
import threading
from collections.abc import Iterator
from http import HTTPStatus

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve
from websockets.typing import Origin

from .playground import Playground

_LOOPBACK = "127.0.0.1"
_MOST_BYTES = 2**16  # Of a message from the page.
_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


def listen(port: int) -> socket.socket:
    return socket.create_server((_LOOPBACK, port))


@contextlib.contextmanager
def serving(listener: socket.socket, playground: Playground) -> Iterator[str]:
    """Serve in other threads until the block ends. Gives the page's address."""
    port, page = listener.getsockname()[1], playground.page()
    hosts = [name if port == 80 else f"{name}:{port}" for name in (_LOOPBACK, "localhost")]
    connections: set[ServerConnection] = set()

    def route(connection: ServerConnection, request: Request) -> Response | None:
        if request.headers.get_all("Host") not in ([host] for host in hosts):
            return connection.respond(HTTPStatus.FORBIDDEN, f"Open this page as http://{hosts[0]}/.\n")
        if (path := request.path.partition("?")[0]) == "/socket":
            return None
        if path != "/":
            return connection.respond(HTTPStatus.NOT_FOUND, "There is no such page.\n")
        response = connection.respond(HTTPStatus.OK, page)
        del response.headers["Content-Type"]
        response.headers.update(_HEADERS)
        return response

    def talk(connection: ServerConnection) -> None:
        connections.add(connection)
        try:
            with contextlib.suppress(ConnectionClosed):
                for message in connection:
                    if (answer := playground.answer(connection, message)) is not None:
                        connection.send(json.dumps(answer, allow_nan=False))
        finally:
            connections.discard(connection)
            playground.leave(connection)

    # Browsers open connections that they never use, which is not worth a traceback.
    logger = logging.Logger(__name__, logging.ERROR)
    logger.addFilter(lambda record: record.msg != "opening handshake failed")
    origins = [Origin(f"http://{host}") for host in hosts]
    server = serve(
        talk,
        sock=listener,
        origins=origins,
        process_request=route,
        compression=None,
        max_size=_MOST_BYTES,
        logger=logger,
    )
    # Its connections' threads inherit being daemons, so an idle one does not keep the program from ending.
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield f"http://{hosts[0]}/"
    finally:
        server.shutdown()
        for connection in list(connections):
            connection.close(CloseCode.GOING_AWAY)
        playground.stop()
