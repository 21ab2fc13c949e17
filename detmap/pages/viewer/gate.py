"""Every user of a machine can reach its ports, so each address of the viewer holds a secret."""

from __future__ import annotations

import secrets

from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_REFUSAL = "Open the whole address that detmap view printed. It ends in a secret and a slash."


class Gate:
    """The secret is a part of the path. A cookie would also go to this machine's other ports."""

    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app = app
        self._secret = secret.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        parts = scope["path"].split("/")
        # A proxy may leave its own prefix in front.
        for place, part in enumerate(parts[:-1]):
            if secrets.compare_digest(part.encode(errors="replace"), self._secret):
                inner = "/" + "/".join(parts[place + 1 :])
                return await self._app({**scope, "path": inner}, receive, send)
        return await PlainTextResponse(_REFUSAL, 403)(scope, receive, send)
