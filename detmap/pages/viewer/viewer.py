"""The server, in a thread of its own."""

from __future__ import annotations

import html
import os
import socket
import threading
from typing import Any

from detmap.errors import InputError, show

ADDRESS = "127.0.0.1"


def listening(port: int) -> socket.socket:
    if not (isinstance(port, int) and 0 <= port <= 65535):
        raise InputError(
            f"port is {show(port)}. Give a number up to 65535, or 0 for any free port."
        )
    try:
        return socket.create_server((ADDRESS, port))
    except OSError as error:
        raise InputError(
            f"port {port} cannot be used: {os.strerror(error.errno or 0)}.\n"
            "Choose another, or leave out --port to take any free one."
        ) from None


def base_address(listener: socket.socket, proxy: str | None) -> str:
    """Where a browser finds the port, ending in a slash."""
    address = f"http://{ADDRESS}:{{port}}" if proxy is None else proxy
    if not (isinstance(address, str) and address.startswith(("http://", "https://", "/"))):
        raise InputError(
            f"proxy is {show(proxy)}. Give the address at which your proxy offers the port, such "
            "as https://hub.example/user/me/proxy/{port}/."
        )
    return address.replace("{port}", str(listener.getsockname()[1])).rstrip("/") + "/"


class Viewer:
    """A running viewer, which `view` returns. Its address, `url`, holds a secret. A `with` block stops it."""

    def __init__(self, application: Any, listener: socket.socket, url: str) -> None:
        import uvicorn

        self.url = url
        # Without this, each small reply waits 40 ms for the last one's acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            application,
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            workers=1,
            timeout_graceful_shutdown=2,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            self._thread.join(0.005)

    def wait(self) -> None:
        """Keep a script running until Ctrl-C, or until another thread stops the viewer."""
        while self._thread.is_alive():
            self._thread.join(0.2)  # on Windows, Ctrl-C cannot end a wait with no timeout

    def stop(self) -> None:
        """Stop serving, and free the port."""
        self._server.should_exit = True
        self._thread.join()

    def __enter__(self) -> Viewer:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"<Viewer at {self.url}>"

    def _repr_html_(self) -> str:
        url = html.escape(self.url)
        return (
            f'<iframe src="{url}" title="detmap" style="width:100%;height:760px;border:1px solid #ccc">'
            f'</iframe><a href="{url}" target="_blank">Open in a new tab</a>'
        )
