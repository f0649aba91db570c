"""Asks the API server who a caller is, and whether they may use a route."""

import asyncio
import hashlib
import time
from enum import Enum, auto
from typing import Any

import msgspec

from berth.kube.answers import decode_answer
from berth.kube.client import KubeClient

_REMEMBERED_FOR = 10.0
_MAX_REMEMBERED = 1024
# Anyone who can reach the port can cause a review, and each would open a connection.
_REVIEWS_AT_ONCE = 4


class _Review(msgspec.Struct):
    status: dict[str, Any] = {}


class Access(Enum):
    ALLOWED = auto()
    FORBIDDEN = auto()
    UNAUTHENTICATED = auto()


class AccessReviewer:
    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._turns = asyncio.Semaphore(_REVIEWS_AT_ONCE)
        self._answers: dict[tuple[bytes, str], tuple[float, Access]] = {}

    async def review(self, token: str | None, path: str) -> Access:
        """Whether a bearer token, or with None an anonymous caller, may GET a path."""
        key = (hashlib.sha256((token or "").encode(errors="replace")).digest(), path)
        expires, answer = self._answers.get(key, (0.0, Access.FORBIDDEN))
        if time.monotonic() >= expires:
            answer = await self._ask(token, path)
            if len(self._answers) >= _MAX_REMEMBERED:
                self._answers.clear()
            self._answers[key] = (time.monotonic() + _REMEMBERED_FOR, answer)
        return answer

    async def _ask(self, token: str | None, path: str) -> Access:
        user: dict[str, Any] = {
            "username": "system:anonymous",
            "groups": ["system:unauthenticated"],
        }
        if token:
            if not token.isascii():
                return Access.UNAUTHENTICATED
            identity = await self._create("authentication", "TokenReview", {"token": token})
            if not identity.get("authenticated"):
                return Access.UNAUTHENTICATED
            user = identity["user"]
        question = {
            "user": user.get("username"),
            **{field: user.get(field) for field in ("uid", "groups", "extra")},
            "nonResourceAttributes": {"path": path, "verb": "get"},
        }
        verdict = await self._create("authorization", "SubjectAccessReview", question)
        return Access.ALLOWED if verdict.get("allowed") else Access.FORBIDDEN

    async def _create(self, group: str, kind: str, spec: dict[str, Any]) -> dict[str, Any]:
        api_version = f"{group}.k8s.io/v1"
        body = {"apiVersion": api_version, "kind": kind, "spec": spec}
        async with self._turns:
            reply = await self._client.request("POST", f"/apis/{api_version}/{kind.lower()}s", body)
        return decode_answer(reply, _Review).status
