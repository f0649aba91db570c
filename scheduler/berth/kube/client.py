"""HTTP to the API server. Bodies stay bytes: the library's models cost 100 times msgspec's."""

import asyncio
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version
from typing import Any
from urllib.parse import urlencode

import aiohttp
import msgspec
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from yarl import URL

from berth.errors import InputError
from berth.framework.api import ApiError
from berth.kube.credentials import Endpoint, load_credentials

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=60, sock_connect=10)
_TOKEN_LIFE = 60.0
_CONNECTIONS = 256


class ThrottledError(ApiError):
    """429: the request was not carried out, and may be sent again after a while."""

    def __init__(self, message: str, retry_after: float) -> None:
        super().__init__(429, message)
        self.retry_after = retry_after


class NotSentError(ApiError):
    """No connection could be made, so the request had no effect."""


class _Status(msgspec.Struct):
    message: str = ""


class KubeClient:
    """Every failure is an `ApiError`."""

    def __init__(self, endpoint: Endpoint, configuration: Configuration) -> None:
        self._endpoint = endpoint
        try:
            self._rest = RESTClientObject(configuration, maxsize=_CONNECTIONS)
            self._root = str(URL(str(configuration.host)))
        except (ssl.SSLError, OSError, ValueError) as error:
            problem = f"the server's address, a certificate or a key is not usable ({error})"
            raise InputError(f"kubeconfig: {problem}. Try it in kubectl.") from error
        self.host = str(URL(self._root).with_user(None))
        self._options: dict[str, Any] = {
            "proxy": configuration.proxy,
            "server_hostname": configuration.tls_server_name,
            "allow_redirects": False,
        }
        self._headers = {
            "User-Agent": f"berth/{version('berth-scheduler')}",
            "Accept": JSON,
            # Compressing a list costs the API server more than sending it does.
            "Accept-Encoding": "identity",
        }
        self._token_read_at = self._token_expires = 0.0
        self._use_token(configuration)

    @classmethod
    @asynccontextmanager
    async def connect(cls, endpoint: Endpoint) -> AsyncIterator["KubeClient"]:
        client = cls(endpoint, await load_credentials(endpoint))
        try:
            yield client
        finally:
            await client._rest.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str | int] | None = None,
        content_type: str = JSON,
        headers: Mapping[str, str] | None = None,
    ) -> bytes:
        data = None if body is None else msgspec.json.encode(body)
        more = (
            {"Content-Type": content_type, **headers} if headers else {"Content-Type": content_type}
        )
        try:
            async with await self._send(method, path, query, data, more, _REQUEST_TIMEOUT) as reply:
                return await reply.read()
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_answer(error) from error

    async def lines(
        self, path: str, query: Mapping[str, str | int], *, silence: float
    ) -> AsyncGenerator[list[bytes], None]:
        """The whole lines of a stream, as they arrive. It fails after `silence` seconds of none."""
        timeout = aiohttp.ClientTimeout(sock_connect=10, sock_read=silence)
        try:
            async with await self._send("GET", path, query, None, {}, timeout) as reply:
                unfinished = b""
                while chunk := await reply.content.readany():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    yield lines
        except (aiohttp.ClientError, OSError) as error:
            raise self._no_answer(error) from error

    async def _send(
        self,
        method: str,
        path: str,
        query: Mapping[str, str | int] | None,
        data: bytes | None,
        headers: dict[str, str],
        limits: aiohttp.ClientTimeout,
    ) -> aiohttp.ClientResponse:
        if time.monotonic() > self._token_expires:
            await self._reload_token()
        url = URL(self._root + path + (f"?{urlencode(query)}" if query else ""), encoded=True)
        reply: aiohttp.ClientResponse = await self._rest.pool_manager.request(
            method, url, data=data, headers=self._headers | headers, timeout=limits, **self._options
        )
        if reply.status < 300:
            return reply
        async with reply:
            message = _message(await reply.read()) or f"{reply.status} {reply.reason}"
        if reply.status == 429:
            wait = reply.headers.get("Retry-After", "")
            raise ThrottledError(message, min(int(wait), 60) if wait.isdecimal() else 1)
        if reply.status == 401:
            self._token_expires = min(self._token_expires, self._token_read_at + 1)
        raise ApiError(reply.status, message)

    def _use_token(self, configuration: Configuration) -> None:
        if token := configuration.api_key.get("BearerToken"):
            self._headers["Authorization"] = token.strip()
        self._token_read_at = time.monotonic()
        self._token_expires = self._token_read_at + _TOKEN_LIFE

    async def _reload_token(self) -> None:
        """Tokens rotate. Other requests use the old one meanwhile, and if this fails."""
        self._token_expires = time.monotonic() + _TOKEN_LIFE
        with suppress(InputError, TimeoutError):
            async with asyncio.timeout(30):
                self._use_token(await load_credentials(self._endpoint))

    def _no_answer(self, error: BaseException) -> ApiError:
        if isinstance(error, aiohttp.ClientConnectorError):
            return NotSentError(0, f"cannot connect to {self.host}: {error.os_error}")
        # Some of aiohttp's errors would print the request's headers.
        return ApiError(0, f"no complete answer from {self.host}: {type(error).__name__}")


def _message(body: bytes) -> str:
    try:
        return msgspec.json.decode(body, type=_Status).message
    except msgspec.MsgspecError:
        return body[:200].decode(errors="replace").strip()
