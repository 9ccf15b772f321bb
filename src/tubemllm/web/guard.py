"""Admits only this machine's own page and programs, a few requests at a time."""

import asyncio
import re
import secrets
from collections import defaultdict

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tubemllm.web.problems import problem
from tubemllm.web.store import MEGABYTE, Limits

LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")  # a tunnel may change the port
FILE_ROUTES = ("/images", "/read-mask")
NO_TOKEN = "Use the whole address that `tubemllm serve` printed, with its token."
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # or the browser would keep pictures on disk
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Middleware that checks a request's origin and size, and adds the security headers.

    A `token` must be in each address, as `?token=` or as the first part of its path. The page uses
    the latter. A cookie would also be sent to other users' servers on this machine.
    """

    def __init__(self, app: ASGIApp, limits: Limits, token: str | None) -> None:
        self.app, self.limits, self._token = app, limits, token
        # Reading has its own queue, so that a cine's frames do not wait for the model.
        self._queues: dict[bool, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(limits.requests_at_once)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        if refusal := _refusal(Headers(scope=scope)):
            return await problem(403, refusal)(scope, receive, send_with_headers)
        if self._token:
            first, slash, rest = scope["path"][1:].partition("/")
            if slash and self._is_token(first):
                scope = {**scope, "path": f"/{rest}"}
            elif not self._is_token(QueryParams(scope["query_string"]).get("token", "")):
                return await problem(403, NO_TOKEN)(scope, receive, send_with_headers)
            elif scope["path"] == "/":
                return await RedirectResponse(f"/{self._token}/")(scope, receive, send_with_headers)
        # A request's body is not read while it waits here.
        async with self._queues[scope["method"] == "GET"]:
            await self.app(scope, self._limited(scope, receive), send_with_headers)

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), str(self._token).encode())

    def _limited(self, scope: Scope, receive: Receive) -> Receive:
        is_file = scope["path"].endswith(FILE_ROUTES)
        most = self.limits.file_bytes if is_file else self.limits.json_bytes
        too_large = f"This upload is too large: the limit is {most / MEGABYTE:g} MB."
        declared, received = int(Headers(scope=scope).get("content-length", 0)), 0

        async def limited() -> Message:
            nonlocal received
            if declared > most:
                raise HTTPException(413, too_large)
            try:
                message = await asyncio.wait_for(receive(), self.limits.stall_seconds)
            except TimeoutError:
                raise HTTPException(408, "The upload stalled. Please try again.") from None
            received += len(message.get("body", b""))
            if received > most:
                raise HTTPException(413, too_large)
            return message

        return limited if scope["method"] == "POST" else receive


def _refusal(headers: Headers) -> str | None:
    host = headers.get("host", "")
    if not LOCAL_HOST.fullmatch(host):
        return "This server answers only at 127.0.0.1 and localhost."
    if headers.get("origin") not in (None, f"http://{host}"):
        return "This server answers only its own page."
    return None
