"""Reads load from Prometheus's query API."""

import asyncio
import math
import ssl
from collections.abc import Collection, Mapping
from pathlib import Path

import aiohttp
import msgspec
import numpy as np
from yarl import URL

from berth.framework import Cluster, Node
from berth.framework.commands import InputError, read_text
from berth_plugins.load.provider import MetricProvider, is_a_token
from berth_plugins.load.series import POD_CPU, POD_MEMORY, QUERIES, Answer, Series

MAX_REPLY_BYTES = 16 * 2**20
_MATCHED_AT_ONCE = 1000
_MAX_QUOTED = 200


class _UnreadableError(Exception):
    """Its text holds no credential."""


class _Labels(msgspec.Struct, gc=False):
    node: str = ""
    instance: str = ""
    namespace: str = ""
    pod: str = ""


class _Sample(msgspec.Struct, gc=False):
    metric: _Labels
    value: tuple[float, str]


class _Vector(msgspec.Struct):
    result: list[_Sample]


class _Reply(msgspec.Struct):
    data: _Vector


class _Refusal(msgspec.Struct):
    error: str = ""


class NodeFinder:
    """From a series' label, such as `n1`, `10.0.0.7:9100` or `[fd00::7]:9100`, to a node."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._owners: dict[str, set[str]] = {}
        cluster.node_tally(_addresses).listen(self._note)

    def find(self, label: str) -> str | None:
        host, _, port = label.rpartition(":")
        for each in label, host.strip("[]") if port.isdecimal() else "":
            if each in self._cluster.nodes:
                return each
            if len(owners := self._owners.get(each, ())) == 1:
                return next(iter(owners))
        return None

    def _note(self, pair: tuple[str, str], present: bool) -> None:
        address, name = pair
        owners = self._owners.setdefault(address, set())
        (owners.add if present else owners.discard)(name)
        if not owners:
            del self._owners[address]


def _addresses(node: Node) -> Mapping[tuple[str, str], int]:
    return {(each.address, node.name): 1 for each in node.status.addresses if each.address}


class Prometheus:
    def __init__(
        self, provider: MetricProvider, cluster: Cluster, signals: Collection[int]
    ) -> None:
        self._provider = provider
        self._finder = cluster.shared(NodeFinder)
        self._queries = {each: query for each in signals if (query := provider.query(each))}
        self._url = URL(provider.address) / "api/v1/query"
        self._tls: ssl.SSLContext | bool | None = None

    async def read(self, now: float) -> Answer:
        """Readings are dated `now`: Prometheus itself leaves out a target that has gone quiet."""
        series, failed = [], dict[str, list[str]]()
        for signal, reply in (await self._ask_all()).items():
            if isinstance(reply, str):
                failed.setdefault(reply, []).append(QUERIES[signal])
            else:
                series.append(await self._series(signal, reply, now))
        problems = "; ".join(f"{', '.join(names)}: {why}" for why, names in failed.items())
        server = self._url.origin()
        return Answer(series, problems and f"Prometheus at {server} cannot be read ({problems}).")

    async def _ask_all(self) -> dict[int, list[_Sample] | str]:
        """Each signal's reply, or why there is none."""
        try:
            token = await asyncio.to_thread(self._read_files)
        except _UnreadableError as error:
            return dict.fromkeys(self._queries, str(error))
        async with aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}"} if token else None,
            timeout=aiohttp.ClientTimeout(total=self._provider.timeout_seconds),
        ) as session:
            asked = [self._ask(session, query, token) for query in self._queries.values()]
            return dict(zip(self._queries, await asyncio.gather(*asked), strict=True))

    def _read_files(self) -> str:
        """Returns the token, which is read each time because such files rotate."""
        provider = self._provider
        if self._tls is None:
            try:
                verifies = not provider.insecure_skip_verify
                self._tls = verifies and ssl.create_default_context(cafile=provider.ca_file or None)
            except (OSError, ValueError):
                raise _UnreadableError(f"caFile {provider.ca_file} has no certificate") from None
        if not provider.token_file:
            return provider.token.strip()
        try:
            token = read_text(Path(provider.token_file)).strip()
        except (InputError, ValueError):
            token = ""
        if not is_a_token(token):
            raise _UnreadableError(f"tokenFile {provider.token_file} has no token")
        return token

    async def _ask(
        self, session: aiohttp.ClientSession, query: str, token: str
    ) -> list[_Sample] | str:
        assert self._tls is not None
        try:
            async with session.post(
                self._url, data={"query": query}, ssl=self._tls, allow_redirects=False
            ) as response:
                body = bytearray()
                async for chunk in response.content.iter_any():
                    body += chunk
                    if len(body) > MAX_REPLY_BYTES:
                        return f"the reply is over {MAX_REPLY_BYTES >> 20} MiB"
        except TimeoutError:
            return f"no answer in {self._provider.timeout_seconds:g} s"
        except aiohttp.ClientSSLError:
            return "TLS failed; check the address and caFile"
        except aiohttp.ClientConnectorError:
            return "no connection"
        except (aiohttp.ClientError, OSError) as error:
            # Some of aiohttp's errors would print the request's headers.
            return type(error).__name__
        if response.status != 200:
            return _refusal(response.status, bytes(body), token)
        try:
            return msgspec.json.decode(body, type=_Reply).data.result
        except (msgspec.MsgspecError, UnicodeDecodeError):
            return "the reply is not an instant vector"

    async def _series(self, signal: int, samples: list[_Sample], now: float) -> Series:
        highest, is_of_pods = dict[str, float](), signal in (POD_CPU, POD_MEMORY)
        for number, each in enumerate(samples, 1):
            labels = each.metric
            name = (
                f"{labels.namespace}/{labels.pod}"
                if is_of_pods
                else self._finder.find(labels.node or labels.instance)
            )
            if name is not None and math.isfinite(value := _number(each.value[1])):
                highest[name] = max(value, highest.get(name, 0.0))
            if number % _MATCHED_AT_ONCE == 0:
                await asyncio.sleep(0)
        values, window = np.array([*highest.values()]), float(self._provider.window_seconds)
        values *= 1000 if signal == POD_CPU else 1
        times, windows = np.full_like(values, now), np.full_like(values, window)
        return Series(signal, [*highest], values, times, windows, is_amount=is_of_pods)


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _refusal(status: int, body: bytes, token: str) -> str:
    """Only Prometheus's own word on a query is quoted: a gateway's page may echo the request."""
    try:
        reason = msgspec.json.decode(body, type=_Refusal).error if status in (400, 422) else ""
    except (msgspec.MsgspecError, UnicodeDecodeError):
        reason = ""
    reason = reason.replace(token, "(hidden)") if token else reason
    quoted = "".join(c if c.isprintable() else " " for c in reason[:_MAX_QUOTED])
    return f"status {status}, {quoted}" if quoted else f"status {status}"
