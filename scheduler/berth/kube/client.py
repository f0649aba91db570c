"""HTTP to the API server. Bodies stay bytes: the library's models cost 100 times msgspec's."""

import asyncio
import re
import ssl
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from urllib.parse import quote, urlencode

import aiohttp
import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from yarl import URL

from berth.errors import InputError
from berth.framework.api import ApiError
from berth.kube.credentials import Endpoint, certificates_digest, load_credentials, tls_context
from berth.kube.fence import Fence, FencedError, fenced_body
from berth.kube.pool import ConnectError, ConnectionPool, Reply

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

Query = Mapping[str, str | int]

_REQUEST_SECONDS = 60.0
_TOKEN_LIFE = 60.0
# A shorter token is a placeholder, and redacting it would garble messages.
_SHORTEST_SECRET = 8
_NEEDS_NO_QUOTING = re.compile("[a-z0-9./-]*")


class ThrottledError(ApiError):
    """429: the request was not carried out, and may be sent again after a while."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(429, message)
        self.retry_after = retry_after


class NotSentError(ApiError):
    """No connection could be made, or the Lease is not ours, so the request had no effect."""


class _Status(msgspec.Struct):
    message: str = ""


class KubeClient:
    """Every failure is an `ApiError`.

    kubernetes-asyncio's session carries reads, and everything if there is a proxy.
    """

    def __init__(self, endpoint: Endpoint, configuration: Configuration) -> None:
        self.endpoint = endpoint
        self._configuration = configuration
        try:
            server = URL(str(configuration.host)).with_user(None)
            self._certificates = certificates_digest(configuration)
            self._tls = tls_context(configuration)
            self._pool = ConnectionPool(server, self._tls, configuration.tls_server_name)
        except (ssl.SSLError, OSError, ValueError) as error:
            problem = f"the server's address, a certificate or a key is not usable ({error})"
            raise InputError(f"kubeconfig: {problem}. Try it in kubectl.") from error
        self._rest = RESTClientObject(configuration, maxsize=0)
        self.host = str(server).rstrip("/")
        self._prefix = server.raw_path.rstrip("/")
        self._headers = {
            "Host": server.host_port_subcomponent or "",
            "User-Agent": f"berth/{version('berth-scheduler')}",
            "Accept": JSON,
            # Compressing a list costs the API server more than sending it does.
            "Accept-Encoding": "identity",
        }
        self._header_lines = ""
        # A request may have been sent with the one before.
        self._recent_tokens: deque[str] = deque(maxlen=2)
        self._token_read_at = self._token_expires = 0.0
        self._use_token(configuration)

    @classmethod
    @asynccontextmanager
    async def connect(cls, endpoint: Endpoint) -> AsyncIterator["KubeClient"]:
        client = cls(endpoint, await load_credentials(endpoint))
        try:
            yield client
        finally:
            client._pool.close()
            await client._rest.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        content_type: str = JSON,
        headers: Mapping[str, str] | None = None,
        seconds: float = _REQUEST_SECONDS,
        fence: Fence | None = None,
    ) -> bytes:
        if time.monotonic() > self._token_expires:
            await self._reload_credentials()
        data = b"" if body is None else msgspec.json.encode(body)
        target = _target(path, query)
        try:
            if fence is not None:
                # The API server then gives the request up before a new leader can start.
                target += f"{'&' if query else '?'}timeout={int(fence() * 1000) + 1}ms"
            if method == "GET" or self._configuration.proxy:
                more = {"Content-Type": content_type, **(headers or {})}
                limits = aiohttp.ClientTimeout(total=seconds, sock_connect=10)
                content = data if fence is None else fenced_body(data, fence)
                async with await self._open(method, target, content, more, limits) as response:
                    reply = await _read(response)
            else:
                head = (
                    f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._header_lines}"
                    f"{_lines(headers) if headers else ''}"
                    f"Content-Type: {content_type}\r\nContent-Length: {len(data)}\r\n\r\n"
                )
                reply = await self._pool.exchange(head.encode() + data, seconds, fence)
        except FencedError as error:
            raise NotSentError(0, str(error)) from error
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_answer(error) from error
        if reply.status >= 300:
            raise self._refusal(reply)
        return reply.body

    async def lines(
        self, path: str, query: Query, *, silence: float
    ) -> AsyncGenerator[list[bytes], None]:
        """The whole lines of a stream, as they arrive. It fails after `silence` seconds of none."""
        if time.monotonic() > self._token_expires:
            await self._reload_credentials()
        limits = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence)
        try:
            async with await self._open("GET", _target(path, query), b"", {}, limits) as response:
                if response.status >= 300:
                    raise self._refusal(await _read(response))
                unfinished = b""
                while chunk := await response.content.readany():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    yield lines
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_answer(error) from error

    async def _open(
        self,
        method: str,
        target: str,
        data: bytes | AsyncIterator[bytes],
        headers: dict[str, str],
        limits: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        response: aiohttp.ClientResponse = await self._rest.pool_manager.request(
            method,
            URL(self.host + target, encoded=True),
            data=data or None,
            headers=self._headers | headers,
            timeout=limits,
            proxy=self._configuration.proxy,
            server_hostname=self._configuration.tls_server_name,
            ssl=self._tls,
            allow_redirects=False,
        )
        return response

    def _use_token(self, configuration: Configuration) -> None:
        if token := configuration.api_key.get("BearerToken"):
            self._headers["Authorization"] = token
            secret = token.rpartition(" ")[2]
            if len(secret) >= _SHORTEST_SECRET and secret not in self._recent_tokens:
                self._recent_tokens.append(secret)
        self._header_lines = _lines(self._headers)
        self._token_read_at = time.monotonic()
        self._token_expires = self._token_read_at + _TOKEN_LIFE

    async def _reload_credentials(self) -> None:
        """They rotate. Other requests use the old ones meanwhile, and if this fails."""
        self._token_expires = time.monotonic() + _TOKEN_LIFE
        with suppress(InputError, OSError):
            async with asyncio.timeout(30):
                configuration = await load_credentials(self.endpoint)
            self._use_token(configuration)
            if (certificates := certificates_digest(configuration)) != self._certificates:
                self._tls, self._certificates = tls_context(configuration), certificates
                self._pool.use(self._tls)

    def _refusal(self, reply: Reply) -> ApiError:
        try:
            message = msgspec.json.decode(reply.body, type=_Status).message
        except msgspec.MsgspecError:
            message = self._redacted(reply.body.decode(errors="replace"))[:200].strip()
        message = self._redacted(message) or f"HTTP status {reply.status}"
        if reply.status == 429:
            wait = reply.retry_after
            return ThrottledError(message, min(int(wait), 60) if wait.isdecimal() else 1)
        if reply.status == 401:
            self._token_expires = min(self._token_expires, self._token_read_at + 1)
        return ApiError(reply.status, message)

    def _redacted(self, text: str) -> str:
        """A gateway's error may quote the request, and messages end up in Events and conditions."""
        for token in self._recent_tokens:
            text = text.replace(token, "[redacted]")
        return text

    def _no_answer(self, error: BaseException) -> ApiError:
        if isinstance(error, aiohttp.ClientConnectorError):
            return NotSentError(0, f"cannot connect to {self.host}: {error.os_error}")
        if isinstance(error, ConnectError):
            return NotSentError(0, f"cannot connect to {self.host}: {error}")
        # Some of aiohttp's errors would print the request's headers.
        return ApiError(0, f"no complete answer from {self.host}: {type(error).__name__}")


def _target(path: str, query: Query | None) -> str:
    quoted = path if _NEEDS_NO_QUOTING.fullmatch(path) else quote(path)
    return f"{quoted}?{urlencode(query)}" if query else quoted


def _lines(headers: Mapping[str, str]) -> str:
    if not all(value.isprintable() for value in headers.values()):
        raise ValueError("a header holds a control character")
    return "".join([f"{name}: {value}\r\n" for name, value in headers.items()])


async def _read(response: aiohttp.ClientResponse) -> Reply:
    return Reply(response.status, await response.read(), response.headers.get("Retry-After", ""))
