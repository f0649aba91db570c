"""What each operator's module tells of a gang."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple, TypeVar

from berth.framework import Cluster, Pod, Resource
from berth.framework.objects import KubeObject
from berth_plugins.batch.gangs.description import Terms
from berth_plugins.batch.gangs.pod_groups import Members

OwnerT = TypeVar("OwnerT", bound=KubeObject)


class Demand(NamedTuple):
    """Its terms count members that are made only after a bind just if `later` gives those."""

    terms: Terms
    later: Callable[[], Iterable[Pod]] = tuple


class Asked(NamedTuple):
    cluster: Cluster
    gang: Members
    pod: Pod
    succeeded: Collection[Pod]

    @property
    def is_new(self) -> bool:
        """Only then is room held for later members."""
        return not (self.gang.bound or self.succeeded)


class Owner(NamedTuple):
    """The object that a pod was made for."""

    resource: Resource[Any]
    name: str
    #: Empty if the pod does not tell.
    uid: str
    #: Its second argument is the object.
    demand: Callable[[Asked, Any], Demand]
    #: Tells the owner's gangs apart, as in `/2@v1`, where only what precedes `@` is shown.
    suffix: Callable[[Pod, Any], str] = lambda pod, found: ""
    #: Whether `demand` can do with None too.
    is_optional: bool = False


def owner_kind(api_version: str, kind: str, model: type[OwnerT]) -> Resource[OwnerT]:
    plural = f"{kind.lower()}s"
    return Resource(
        api_version, kind, plural, model, optional=True, auxiliary=True, if_unreadable="drop"
    )


def missing(kind: str) -> str:
    return f"has no {kind} that Berth can see. Let its account list and watch {kind.lower()}s"
