"""ResourceQuotas that would refuse a pod's replacement."""

from contextlib import suppress

from berth.framework import Cluster, Resource
from berth.framework.objects import KubeObject, Model, Quantity, parse_quantity

# The beginnings of their names.
_OF_PODS = ("pods", "count/pods", "cpu", "memory", "ephemeral", "hugepages", "requests.", "limits.")


class _Status(Model, frozen=True):
    hard: dict[str, Quantity] = {}
    used: dict[str, Quantity] = {}


class _Quota(KubeObject, frozen=True):
    status: _Status = _Status()


QUOTAS = Resource("v1", "ResourceQuota", "resourcequotas", _Quota, optional=True)


def overdrawn_quota(cluster: Cluster, namespace: str) -> str:
    """The name of one that was lowered below its use, or "". Its scopes are not looked at."""
    for quota in cluster.objects(QUOTAS).in_namespace(namespace):
        for name, hard in quota.status.hard.items():
            if name.startswith(_OF_PODS) and name != "requests.storage":
                with suppress(ValueError):
                    if parse_quantity(quota.status.used.get(name, 0)) > parse_quantity(hard):
                        return quota.name
    return ""
