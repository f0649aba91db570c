"""Fetches records from the daemon that the user named, and from nowhere else."""

import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from berth.engine.reports import Tables
from berth.errors import InputError
from berth.kube.credentials import Endpoint, bearer_token
from berth.model.pod import Pod
from berth.telemetry import history
from berth.telemetry.readings import TABLES_ROUTE, TABLES_VERSION, TablesReply
from berth.text_files import read_text

_SECONDS = 15
_MAX_BYTES = 2**26
_NOT_BERTH = "does not answer as Berth does"
_OTHER_VERSION = "is another version of Berth. Use the same one."
_NOT_LEADING = "is a standby or a shadow. Ask the Lease's holder."
_FIXES = {
    401: "The API server does not accept this token. Pass another with --daemon-token-file.",
    403: "Send the token of an account that may get the non-resource URL {route}.",
    404: "Check that this is Berth's address.",
}


class NoRecordError(Exception):
    """Why there is no record. The rest of the explanation stands without one."""


class TopNode(msgspec.Struct):
    node: str
    total: int
    scores: dict[str, int]
    figures: dict[str, float] | None = None


class RecordedNote(msgspec.Struct):
    text: str


class Record(msgspec.Struct):
    """The fields that are shown in a terminal. A line of a text log has only some."""

    time: float | None
    node: str | None
    attempt: int
    uid: str = ""
    pod: str = ""
    trace_id: str = ""
    timestamp: str = ""
    replica: str | None = None
    profile: str = ""
    config_revision: str = ""
    total_nodes: int | None = None
    feasible_nodes: int = 0
    rejections: dict[str, int] = {}
    top_nodes: list[TopNode] = []
    nominated_node: str = ""
    victims: list[str] = []
    landmarks: dict[str, dict[str, int]] = {}
    message: str = ""
    notes: list[RecordedNote] = []


class _Reply(msgspec.Struct):
    version: int
    leading: bool
    capacity: int
    decision: dict[str, Any] | None


@dataclass(frozen=True)
class Daemon:
    url: URL
    tls: ssl.SSLContext
    server_name: str | None
    token: str

    async def last_decision(self, pod: Pod) -> dict[str, Any]:
        try:
            reply = msgspec.json.decode(await self._get(history.ROUTE, pod=pod.key), type=_Reply)
            if reply.version != history.VERSION:
                raise NoRecordError(f"{self.url} {_OTHER_VERSION}")
            if reply.decision and msgspec.convert(reply.decision, Record).uid == pod.uid:
                return reply.decision
        except msgspec.MsgspecError as error:
            raise NoRecordError(f"{self.url} {_NOT_BERTH} ({error}).") from error
        if not reply.leading:
            raise NoRecordError(f"{self.url} {_NOT_LEADING}")
        raise NoRecordError(
            f"{self.url} did not decide on this pod, or has forgotten it. It keeps the last "
            f"{reply.capacity:,} pods since it started; pass its saved logs as --logs FILE."
        )

    async def tables(self) -> Tables:
        try:
            reply = msgspec.json.decode(await self._get(TABLES_ROUTE), type=TablesReply)
        except msgspec.MsgspecError as error:
            raise NoRecordError(f"{self.url} {_NOT_BERTH} ({error}).") from error
        if reply.version != TABLES_VERSION:
            raise NoRecordError(f"{self.url} {_OTHER_VERSION}")
        if not reply.leading:
            raise NoRecordError(f"{self.url} {_NOT_LEADING}")
        return reply.tables

    async def _get(self, route: str, **query: str) -> bytes:
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        timeout, body = aiohttp.ClientTimeout(total=_SECONDS), bytearray()
        try:
            # A redirect, or a proxy from the environment, would take the token somewhere else.
            async with (
                aiohttp.ClientSession(timeout=timeout, trust_env=False) as session,
                session.get(
                    self.url / route.lstrip("/"),
                    params=query,
                    headers=headers,
                    ssl=self.tls,
                    server_hostname=self.server_name,
                    allow_redirects=False,
                ) as response,
            ):
                if response.status != 200:
                    raise NoRecordError(self._refusal(response.status, route))
                while len(body) < _MAX_BYTES and (chunk := await response.content.readany()):
                    body += chunk
                return bytes(body)
        except aiohttp.ClientConnectorCertificateError as error:
            raise NoRecordError(
                f"the certificate of {self.url} is not trusted. Pass --daemon-ca-file, and perhaps "
                "--daemon-server-name; for a self-signed one, --daemon-insecure-skip-tls-verify."
            ) from error
        except (aiohttp.ClientError, OSError) as error:
            # Some of aiohttp's errors would print the request's headers.
            problem = f"no answer from {self.url} ({type(error).__name__})"
            raise NoRecordError(f"{problem}. Check the address.") from error

    def _refusal(self, status: int, route: str) -> str:
        fix = _FIXES.get(status, "Redirects are not followed." if status // 100 == 3 else "")
        if status == 403 and not self.token:
            fix = "No token was sent, as no kubeconfig in use has one. Pass --daemon-token-file."
        return f"{self.url} answered {status}. {fix.format(route=route)}".rstrip()


def daemon_url(text: str) -> URL:
    try:
        url = URL(text if "://" in text else f"https://{text}")
    except ValueError:
        url = URL()
    if url.scheme != "https" or not url.host or url.user or url.password or url.query_string:
        raise InputError("--daemon needs a plain https address, such as https://127.0.0.1:10259.")
    return url


def daemon_tls(ca_file: Path | None, *, insecure: bool) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        problem = f"cannot be used ({error.strerror}). Pass a PEM certificate."
        raise InputError(f"--daemon-ca-file {ca_file}: {problem}") from error
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


async def daemon_token(token_file: Path | None, endpoint: Endpoint | None) -> str:
    """From the file, else from the kubeconfig in use, else none."""
    if token_file is None:
        return await bearer_token(endpoint) if endpoint else ""
    try:
        token = read_text(token_file).strip()
    except InputError as error:
        raise InputError(f"--daemon-token-file {token_file}: {error}") from error
    if not (token and token.isascii() and token.isprintable()):
        raise InputError(f"--daemon-token-file {token_file}: it must hold one line, the token.")
    return token
