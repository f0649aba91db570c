"""The condition on a gang's leader that says which room is held, for any Berth to read."""

from hashlib import sha256
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from berth.framework import PODS, Api, Pod
from berth.framework.objects import ContainerPort, Model
from berth_plugins.batch.gangs.unborn.stand_ins import MAX_STAND_INS

CONDITION = "berth.scheduler/RoomHeld"


class Seat(Model, frozen=True):
    """Room on one node."""

    node: str
    #: Millicores for CPU, and whole units for the rest. It has `pods` only if that is known.
    requests: dict[str, Annotated[int, Meta(gt=0, le=2**53)]]
    ports: tuple[ContainerPort, ...] = ()


class Record(Model, frozen=True):
    version: Literal[1]
    #: Seconds since the epoch.
    until: Annotated[int, Meta(ge=0, le=2**37)]
    #: By the name of the stand-in.
    seats: Annotated[dict[str, Seat], Meta(max_length=MAX_STAND_INS)] = {}
    #: The `digest` of each member that has had its share.
    members: tuple[str, ...] = ()


def digest(member: Pod) -> str:
    return sha256(member.uid.encode()).hexdigest()[:10]


def read(leader: Pod) -> Record | None:
    """None also for one that is damaged, or of a later version."""
    if (condition := leader.condition(CONDITION)) is None:
        return None
    try:
        return msgspec.json.decode(condition.message, type=Record)
    except msgspec.DecodeError:
        return None


async def write(api: Api, leader: Pod, record: Record, reason: str) -> None:
    condition = {
        "type": CONDITION,
        "status": str(bool(record.seats)),
        "reason": reason,
        "message": msgspec.json.encode(record).decode(),
    }
    patch = {"metadata": {"uid": leader.uid}, "status": {"conditions": [condition]}}
    await api.patch(PODS, leader, patch, subresource="status", strategic=True)
