"""The real kube-scheduler, and what its log and its writes say about a pod."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass

from tests.support.live import condition_of, configuration, eventually

_SCORE = re.compile(
    r'"Plugin scored node for pod" pod="(.*?)" plugin="(.*?)" node="(.*?)" score=(\d+)'
)
_REFUSAL = re.compile(r'"Unable to schedule pod; no fit; waiting" pod="(.*?)" err=(".*")')


def _key(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['name']}"


def without_stray_fragments(message):
    """Less the bits of upstream's failure messages that Berth leaves out on purpose."""
    stray = r" (no new claims to deallocate|still not schedulable),?|(?<=\.) not found$"
    return re.sub(stray, "", message)


@dataclass
class Verdict:
    pod: dict
    node: str | None
    message: str
    # By node, then by plugin. Empty if only one node was feasible.
    scores: dict


class KubeScheduler:
    def __init__(self, cluster, *flags, **config):
        self._cluster = cluster
        document = configuration(
            clientConnection={"kubeconfig": str(cluster.plane.kubeconfig), "qps": -1},
            leaderElection={"leaderElect": False},
            percentageOfNodesToScore=100,
            **config,
        )
        path = cluster.write("kube-scheduler.json", document)
        self.process = cluster.run(
            "kube-scheduler",
            f"--config={path}",
            "--secure-port=0",
            "--vmodule=schedule_one=10,preemption=2,eventhandlers=4",
            *flags,
        )
        self._read_up_to = 0

    async def victims_of(self, pod):
        """Wait for a preemption to end, and return the pods that are terminating because of one."""
        ended = re.compile(f'"Async Preemption finished completely" \\w+="{_key(pod)}"')
        await eventually(lambda: ended.search(self.process.log.read_text(errors="replace")))
        return [
            each
            for each in await self._cluster.list("Pod")
            if condition_of(each, "DisruptionTarget")
        ]

    async def has_seen(self, change, pod):
        """Wait for its cache to hear of the first "Update" to a bound pod, or of its "Delete".
        It hears of new pods on another thread, so a later pod may overtake the change."""
        line = f'"{change} event for scheduled pod" pod="{_key(pod)}"'
        await eventually(lambda: line in self._unread())

    def forget(self):
        """Pass over its log so far, as a pod's name is about to be used again."""
        self._read_up_to += len(self._unread())

    def _unread(self):
        with self.process.log.open("rb") as log:
            log.seek(self._read_up_to)
            return log.read().decode("latin-1")

    async def verdict(self, manifest):
        async def decided():
            self.process.check_running()
            pod = await self._cluster.get(manifest)
            return condition_of(pod) and pod

        pod = await eventually(decided)
        text = self._unread()
        self._read_up_to += len(text)
        scores = defaultdict(dict)
        for key, plugin, node, score in _SCORE.findall(text):
            if key == _key(pod):
                scores[node][plugin] = int(score)
        # By now the condition may tell of a second attempt, in which the victims are terminating.
        refusals = (json.loads(why) for key, why in _REFUSAL.findall(text) if key == _key(pod))
        node = pod["spec"].get("nodeName")
        message = "" if node else next(refusals, condition_of(pod).get("message", ""))
        return Verdict(pod, node, message, scores)
