"""A harness whose claims are deallocated only when the test says so."""

from copy import deepcopy

from berth.testing import Harness
from tests.support.devices import API, claiming, make_claim

ARGS = {"DefaultPreemption": {"preemptForDevices": True}}
_KINDS = [("v1", "Node"), (API, "DeviceClass"), (API, "ResourceSlice"), (API, "ResourceClaim")]


class Devices(Harness):
    def __init__(self, *plugins, args=ARGS, **options):
        super().__init__(*plugins, args=args, **options)
        self._arguments = plugins, args

    async def add(self, name, *asks, claim=None, namespace="default", **spec):
        """A pod with a claim of its own name, unless it is to use another."""
        if claim is None:
            self.put(make_claim(name, *asks, namespace=namespace))
        self.put(pod := claiming(name, claim or name, namespace=namespace, **spec))
        await self.settle()
        return pod

    def claim(self, name):
        return deepcopy(self.get(make_claim(name)))

    def victims(self):
        return sorted(victim.name for each in self.decisions for victim in each.victims)

    def all(self, *kind):
        return [deepcopy(self._host.manifest(each)) for each in list(self._host.manifests(kind))]

    async def deallocate(self):
        """As the claim controller does, once the victims have ended."""
        pods = self.all("v1", "Pod")
        self.delete(*(each for each in pods if each["metadata"].get("deletionTimestamp")))
        await self.settle()
        uids = {each["metadata"]["uid"] for each in self.all("v1", "Pod")}
        for claim in self.all(API, "ResourceClaim"):
            consumers = claim.get("status", {}).get("reservedFor") or []
            if (left := [each for each in consumers if each["uid"] in uids]) != consumers:
                self.put(
                    claim | {"status": claim["status"] | {"reservedFor": left} if left else {}}
                )
                await self.settle()
        self.advance(10)
        await self.settle()

    def restarted(self, **options):
        """With the nominations that the daemon would have written."""
        successor = Devices(*self._arguments[0], args=self._arguments[1], **options)
        nominated = {each.pod.name: each.nominated_node for each in self.decisions}
        successor.put(*(each for kind in _KINDS for each in self.all(*kind)))
        for pod in self.all("v1", "Pod"):
            status = {"nominatedNodeName": nominated.get(pod["metadata"]["name"], "")}
            successor.put(pod | {"status": pod.get("status", {}) | status})
        return successor
