"""Writes, when something other than the API server answers them."""

import asyncio
from unittest.mock import AsyncMock, Mock

import msgspec
import pytest

from berth.framework import PODS, ApiError, Pod
from berth.kube.access import AccessReviewer
from berth.kube.conditions import ConditionWriter, Pending
from berth.kube.throttle import Throttle
from berth.kube.writer import Writer
from berth.model.decode import from_plain
from berth.testing import make_pod

POD = from_plain(make_pod("p"), Pod)
LOGIN_PAGE = b"<html>Please sign in</html>"


def answering(*bodies):
    return Mock(request=AsyncMock(side_effect=bodies))


@pytest.mark.parametrize(
    "call",
    [
        lambda client: Writer(client, Throttle()).get(PODS, POD),
        lambda client: Writer(client, Throttle()).patch(PODS, POD, {}),
        lambda client: AccessReviewer(client).review("token", "/metrics"),
    ],
)
async def test_a_gateways_page_counts_as_no_answer(call):
    with pytest.raises(ApiError, match="not what an API server sends"):
        await call(answering(LOGIN_PAGE))


async def test_a_condition_is_written_again_after_a_gateways_page():
    client = answering(LOGIN_PAGE, msgspec.json.encode(POD))
    conditions = ConditionWriter(Writer(client, Throttle()), lambda uid: POD)
    conditions.set(POD.uid, Pending("Unschedulable", "no room", ""))

    async with asyncio.TaskGroup() as tasks:
        sending = tasks.create_task(conditions.outbox.run())
        await conditions.outbox.drained()
        sending.cancel()

    assert client.request.await_count == 2
