"""Drives the rollouts of changed workloads, and says how far each has come."""

from collections.abc import Callable, Collection, Sequence

from berth.engine.rehearsal import Rehearsal
from berth.inputs import kinds
from berth.inputs.item import Item
from berth.inputs.workloads.controllers import Replica
from berth.inputs.workloads.rollouts import Rollout
from berth.inputs.workloads.rollouts.rollout import is_ready
from berth.model.pod import Pod
from berth.tools.simulate.host import Address, MemoryHost
from berth.tools.simulate.pods import Pods
from berth.tools.simulate.report import Fate, RolloutState
from berth.tools.simulate.summary import name_of


class Rollouts:
    def __init__(
        self,
        host: MemoryHost,
        pods: Pods,
        rollouts: Sequence[Rollout],
        make: Callable[[Item], None],
    ) -> None:
        self._host, self._pods, self._rollouts, self._make = host, pods, rollouts, make
        self._by_pod = {key: each for each in rollouts for key in each.members}
        #: Those whose pods have changed since their last step.
        self._due = dict.fromkeys(rollouts)
        #: Those whose next pod would fit, but for their own old pods.
        self._in_own_way: set[Rollout] = set()
        #: The keys of each one's pods, and the most that it has had. A refused pod is none.
        self._existing = {each: set(each.members) for each in rollouts}
        self._peaks = {each: len(each.members) for each in rollouts}
        if rollouts:
            host.pod_listeners.append(self._changed)
            pods.successor = self._successor

    def lose_nodes(self, nodes: Collection[str]) -> None:
        for rollout in self._rollouts:
            for node in nodes:
                rollout.lose_node(node)

    def step(self) -> bool:
        """Whether any pod was made or deleted."""
        due, self._due, has_acted = self._due, {}, False
        for rollout in due:
            while step := rollout.step():
                has_acted = True
                for pod in step.gone:
                    self._pods.retire(pod.namespace, pod.name)
                    del self._by_pod[pod.key]
                for *others, pod in step.made:
                    self._by_pod[pod.key] = rollout
                    self._pods.prepare_for(others)
                    self._make(pod)
        return has_acted

    async def diagnose(self) -> None:
        """Try each stuck rollout's next pod with the old pods gone."""
        engine = self._host.engine
        for rollout in (each for each in self._rollouts if not each.is_finished):
            waiting = (each.item for each in rollout.unready if not (each.is_old or each.node))
            if (pod := next(filter(None, map(self._pod, waiting)), None)) is None:
                continue
            with Rehearsal(engine, self._host.now) as rehearsal:
                for old in filter(None, (self._pod(each.item) for each in rollout.old)):
                    rehearsal.transaction.evict(old)
                if rollout.old and isinstance(await rehearsal.place(pod), str):
                    self._in_own_way.add(rollout)

    def desired(self) -> dict[str, int]:
        """By workload, also for those that only had too many pods."""
        return {name_of(each.workload): each.desired for each in self._rollouts}

    def states(self) -> list[RolloutState]:
        return [self._state(each) for each in self._rollouts if each.is_update]

    def _state(self, rollout: Rollout) -> RolloutState:
        state = RolloutState(
            name_of(rollout.workload),
            rollout.strategy,
            "finished" if rollout.is_finished else "paused" if rollout.is_paused else "stuck",
            rollout.desired,
            rollout.updated,
            len(rollout.old),
            self._peaks[rollout],
            rollout.fewest_available,
            rollout.was_under_way,
        )
        if state.state == "stuck":
            state.message = self._why_stuck(rollout)
        elif state.state == "paused":
            state.message = "Its old pods stay, so its new template is not tried."
        elif state.old:
            state.message = "The pods below its partition stay."
        return state

    def _why_stuck(self, rollout: Rollout) -> str:
        first = rollout.unready[0]
        record = self._pods.placements.get(first.item.key)
        if first.node:
            reason = f"It waits for {first.item.name}, which is not ready."
        elif record and record.fate is Fate.REFUSED:
            reason = "A ResourceQuota refuses its next pod."
        elif rollout not in self._in_own_way:
            reason = (
                "Its next pod gets no node"
                + ", even with its old pods gone" * bool(rollout.old)
                + "."
            )
        elif rollout.workload.kind_id == kinds.STATEFUL_SET:
            reason = "Its next pod would fit only if more of its old pods left first."
        else:
            reason = "There is no room to surge: its next pod would fit if old pods left first."
        return f"{reason} {rollout.rule.capitalize()}." if rollout.rule and rollout.old else reason

    def _successor(self, key: str) -> Replica | None:
        return rollout.successor(key) if (rollout := self._by_pod.get(key)) else None

    def _pod(self, item: Item) -> Pod | None:
        return self._host.pod(Address(*item.identity))

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and (rollout := self._by_pod.get(pod.key)):
            existing = self._existing[rollout]
            (existing.add if new else existing.discard)(pod.key)
            self._peaks[rollout] = max(self._peaks[rollout], len(existing))
            node = new.spec.node_name if new else ""
            rollout.observe(pod.key, node, is_ready=new is not None and is_ready(new))
            self._due[rollout] = None
