"""Who may ask. The page holds a cluster's names, and any web site can address loopback."""

import secrets
from collections.abc import Awaitable, Callable

from aiohttp import web

ADDRESS = "127.0.0.1"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    # With no-referrer, a browser would send the page's own requests with `Origin: null`.
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """The token is in the query, or leads the path so that relative addresses keep it.

    It is never in a cookie, which a browser would send to every port of the host.
    """

    def __init__(self, port: int) -> None:
        self.token = secrets.token_urlsafe(32)
        self.url = f"http://{ADDRESS}:{port}/?token={self.token}"
        self._hosts = {f"{name}:{port}".removesuffix(":80") for name in (ADDRESS, "localhost")}

    def protect(self, app: web.Application) -> None:
        @web.middleware
        async def checked(
            request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
        ) -> web.StreamResponse:
            if refusal := self._refusal(request):
                return web.Response(status=403, text=refusal)
            return await handler(request)

        async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
            response.headers.update(_HEADERS)

        app.middlewares.append(checked)
        app.on_response_prepare.append(add_headers)

    def _refusal(self, request: web.Request) -> str:
        if (host := request.headers.get("Host", "")) not in self._hosts:
            return f"This server answers only to {' and '.join(sorted(self._hosts))}.\n"
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            return "This server answers only its own page.\n"
        given = request.query.get("token") or request.path.removeprefix("/").partition("/")[0]
        if not (given.isascii() and secrets.compare_digest(given, self.token)):
            return "The token is missing or old. Open the address that `berth ui` printed.\n"
        return ""
