"""Listens on a local port, and serves the application there."""

import errno
import socket

import uvicorn
from fastapi import FastAPI

from tubemllm.errors import InputError

HOST = "127.0.0.1"
LAST_PORT = 65535


def listen(port: int) -> socket.socket:
    """Open a socket on 127.0.0.1. Port 0 takes a free one."""
    if port > LAST_PORT:
        raise InputError(f"there is no port {port}: the last is {LAST_PORT}")
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = "is taken" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
        raise InputError(
            f"port {port} {cause}: choose another with --port, or any free one with --port 0"
        ) from None
    # Connections inherit this. Without it, each short reply waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(listener: socket.socket) -> str:
    """Return the page's URL."""
    return f"http://{HOST}:{listener.getsockname()[1]}"


def make_server(app: FastAPI) -> uvicorn.Server:
    """Make a server that logs no request."""
    # An access log would hold the ids that open the images.
    return uvicorn.Server(
        uvicorn.Config(app, log_level="warning", access_log=False, ws="none", proxy_headers=False)
    )
