"""The strategies for pods that need replacing, wherever that is."""

from datetime import datetime

from berth.framework import NodeInfo, Pod
from berth.framework.kernels import Ints
from berth_plugins.rebalance.descheduler import args
from berth_plugins.rebalance.descheduler.strategy import P, Selected


class _Renewal(Selected[P]):
    """Only another node can be held for the replacement, since the pod still takes its own."""

    no_cure = "there is no other node"
    is_once = True

    async def amounts(self, pod: Pod) -> Ints:
        amounts = self.nowhere()
        amounts[self.draft.cluster.nodes[pod.spec.node_name].row] = 1
        return amounts

    async def harm(self, pod: Pod) -> None:
        """A pod that moves is new."""


class Restarts(_Renewal[args.RemovePodsHavingTooManyRestarts]):
    fault = "it has restarted too often"

    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        if self._restarts(pod) < self.args.pod_restart_threshold:
            return False
        states = _states(pod, self.args.including_init_containers, ephemeral=False)
        return not self.args.states or not states.isdisjoint(self.args.states)

    def order(self, pod: Pod) -> tuple[object, ...]:
        return -self._restarts(pod), pod.key

    def _restarts(self, pod: Pod) -> int:
        init = pod.status.init_container_statuses * self.args.including_init_containers
        return sum(each.restart_count for each in pod.status.container_statuses + init)


class LifeTime(_Renewal[args.PodLifeTime]):
    fault = "its time is up"

    def suspects(self, pod: Pod, node: NodeInfo) -> bool:
        asked, limit = self.args, self.args.max_pod_life_time_seconds
        if limit is not None and int(self._age(pod)) <= limit:
            return False
        init = asked.including_init_containers
        states = _states(pod, init, ephemeral=asked.including_ephemeral_containers)
        containers = pod.status.container_statuses + pod.status.init_container_statuses * init
        codes = {each.state.terminated.exit_code for each in containers if each.state.terminated}
        return (
            asked.owner_kinds.admit([each.kind for each in pod.metadata.owner_references])
            and (not asked.states or not states.isdisjoint(asked.states))
            and (not asked.exit_codes or not codes.isdisjoint(asked.exit_codes))
            and (not asked.conditions or any(_has(pod, each) for each in asked.conditions))
        )

    def order(self, pod: Pod) -> tuple[object, ...]:
        return -self._age(pod), pod.key

    def _age(self, pod: Pod) -> float:
        try:
            created = datetime.fromisoformat(pod.metadata.creation_timestamp or "").timestamp()
        except ValueError:
            return 0
        return self.draft.setting.wall_time - created


def _states(pod: Pod, init: bool, *, ephemeral: bool) -> set[str]:
    """Its phase, and why its containers wait or have ended."""
    status = pod.status
    containers = status.container_statuses + status.init_container_statuses * init
    states = (each.state for each in containers + status.ephemeral_container_statuses * ephemeral)
    halts = filter(None, (each.waiting or each.terminated for each in states))
    return {status.phase, *(each.reason for each in halts)}


def _has(pod: Pod, asked: args.ConditionFilter) -> bool:
    return not asked.min_time_since_last_transition_seconds and any(
        asked.type in ("", each.type)
        and asked.status in ("", each.status)
        and asked.reason in ("", each.reason)
        for each in pod.status.conditions
    )
