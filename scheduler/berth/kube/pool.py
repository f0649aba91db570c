"""Keep-alive connections for short requests.

Two writes a pod are most of what Berth does, and aiohttp spends twice the CPU on each that this
does. llhttp, through httptools, does the parsing.
"""

import asyncio
import ssl
from typing import NamedTuple, cast

import httptools
from yarl import URL

from berth.kube.fence import Fence

_CONNECT_TIMEOUT = 10.0
# A firewall may have forgotten a connection that was idle for longer.
_MAX_IDLE = 30.0


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str = ""


class ConnectError(OSError):
    """No connection could be made, so nothing was sent."""


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._body: list[bytes] = []
        self._retry_after = ""
        self.idle_since = 0.0

    def send(self, request: bytes, reply: asyncio.Future[Reply]) -> None:
        self._reply, self._body, self._retry_after = reply, [], ""
        self.transport.write(request)

    def fail(self, error: OSError) -> None:
        if self._reply is not None and not self._reply.done():
            self._reply.set_exception(error)
        self.transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(ConnectionResetError("the connection closed"))
        # These refer back to it, and a cycle would keep the TLS buffers until a full collection.
        del self._parser
        self._reply = None

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.fail(ConnectionError("the answer is not HTTP"))

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(name) == 11 and name.lower() == b"retry-after":
            self._retry_after = value.decode("latin-1")

    def on_body(self, body: bytes) -> None:
        self._body.append(body)

    def on_message_complete(self) -> None:
        status = self._parser.get_status_code()
        if status < 200:
            return
        if self._reply is None or self._reply.done():
            # An answer to nothing would be taken for the answer to the next request.
            self.transport.abort()
            return
        self._reply.set_result(Reply(status, b"".join(self._body), self._retry_after))
        self._body = []
        if not self._parser.should_keep_alive():
            self.transport.close()


class ConnectionPool:
    """Opens a connection whenever none is idle, so its callers must bound their requests."""

    def __init__(self, server: URL, tls: ssl.SSLContext, server_name: str | None) -> None:
        self._host, self._port = server.raw_host or "", server.port or 443
        self._tls = tls if server.scheme == "https" else None
        self._server_name = (server_name or self._host) if self._tls else None
        self._idle: list[_Connection] = []

    async def exchange(self, request: bytes, seconds: float, fence: Fence | None = None) -> Reply:
        """Send a whole request, and return its whole reply. Raises `OSError` or `FencedError`."""
        loop = asyncio.get_running_loop()
        connection = self._reusable(loop.time()) or await self._connect(loop)
        reply: asyncio.Future[Reply] = loop.create_future()
        timer = loop.call_later(seconds, _time_out, connection)
        try:
            if fence is not None:
                fence()
            connection.send(request, reply)
            answer = await reply
        except BaseException:
            connection.transport.abort()
            raise
        finally:
            timer.cancel()
        connection.idle_since = loop.time()
        self._idle.append(connection)
        return answer

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.abort()

    def _reusable(self, now: float) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if now - connection.idle_since < _MAX_IDLE and not connection.transport.is_closing():
                return connection
            connection.transport.abort()
        return None

    async def _connect(self, loop: asyncio.AbstractEventLoop) -> _Connection:
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT):
                _, connection = await loop.create_connection(
                    _Connection,
                    self._host,
                    self._port,
                    ssl=self._tls,
                    server_hostname=self._server_name,
                )
        except OSError as error:
            raise ConnectError(str(error) or "timed out") from error
        return connection


def _time_out(connection: _Connection) -> None:
    connection.fail(TimeoutError("timed out"))
