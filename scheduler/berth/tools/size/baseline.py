"""The cluster before anything is bought or removed, once its rollouts have ended."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from berth.config.load import Configuration
from berth.inputs import kinds
from berth.inputs.admission.quotas import Quotas
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item
from berth.inputs.progress import REPORT_EVERY, Progress
from berth.inputs.workloads.daemon_pods import pinned_to
from berth.inputs.workloads.rollouts import outcome_of
from berth.model.node import Node
from berth.model.pod import Pod
from berth.tools.simulate.pods import is_tied_to_its_node
from berth.tools.simulate.scenario import without_extenders, without_movers


class LoadedPod(NamedTuple):
    """Decoded once for all trials."""

    item: Item
    pod: Pod

    @classmethod
    def of(cls, item: Item) -> "LoadedPod":
        return cls(item, item.decode(Pod))


class LoadedNode(NamedTuple):
    item: Item
    node: Node
    #: The pods that never move: daemons, static pods and those with no controller.
    fixed: list[LoadedPod]
    #: Those that a controller would replace.
    residents: list[LoadedPod]
    #: A new node's CSINode, ResourceSlices and the like.
    belongings: Collection[Item] = ()


class Baseline:
    def __init__(
        self, configuration: Configuration, inputs: Inputs, progress: Progress | None = None
    ) -> None:
        features = inputs.rules.features()
        self.configuration = replace(
            without_movers(without_extenders(configuration)), features=features
        )
        self.inputs = inputs
        outcome = outcome_of(inputs)
        gone = {each.key for each in outcome.gone}
        #: The pods that a rollout removes. Their claims are released.
        self.gone: list[LoadedPod] = []
        #: All but nodes and the pods that have not finished.
        self.objects = list(inputs.succeeded)
        self.nodes: dict[str, LoadedNode] = {}
        #: In the order of their arrival.
        self.pending: list[LoadedPod] = []
        #: By key, the node of each pending pod of a DaemonSet.
        self.tied: dict[str, str] = {}
        #: The pods that the API server would refuse, with its reason.
        self.refused: list[tuple[Pod, str]] = []
        self._heirs: dict[str, LoadedPod] = {}
        self._running: dict[str, list[LoadedPod]] = defaultdict(list)
        self._quotas = Quotas(inputs.items)
        for key in gone:
            self._quotas.release(key)
        for number, item in enumerate(inputs.items):
            if progress and number % REPORT_EVERY == 0:
                progress("Loading", number)
            if item.kind_id == kinds.POD and item.key in gone:
                self.gone.append(LoadedPod.of(item))
            else:
                self._add(item)
        for replica in outcome.made:
            for item in replica[:-1]:
                self._quotas.admit(item)
            for item in replica:
                self._add(item)
        for name, node in self.nodes.items():
            for each in self._running[name]:
                is_replaced = each.pod.metadata.controller and not is_tied_to_its_node(each.pod)
                (node.residents if is_replaced else node.fixed).append(each)
        self.pending.sort(key=lambda each: each.pod.metadata.creation_timestamp or "~")

    def heir_of(self, resident: LoadedPod) -> LoadedPod:
        """What its controller makes once it has left its node. It keeps the name."""
        if (uid := resident.pod.uid) not in self._heirs:
            pod = resident.item.manifest()
            pod["metadata"] |= {"uid": f"{uid}+", "deletionTimestamp": None}
            pod["spec"].pop("nodeName")
            self._heirs[uid] = LoadedPod.of(Item.of(pod | {"status": {}}, resident.item.origin))
        return self._heirs[uid]

    def set_aside(self, keys: Collection[str]) -> None:
        """Size for the other pending pods alone."""
        self.pending = [each for each in self.pending if each.pod.key not in keys]

    def _add(self, item: Item) -> None:
        if item.kind_id == kinds.NODE:
            self.nodes[item.name] = LoadedNode(item, item.decode(Node), [], [])
            return
        if item.kind_id != kinds.POD:
            self.objects.append(item)
            return
        pod = (loaded := LoadedPod.of(item)).pod
        owner = pod.metadata.controller
        if pod.terminating:
            self.gone.append(loaded)
            # Other controllers have made the new pod already.
            if owner and owner.kind == "StatefulSet" and pod.spec.node_name:
                self.pending.append(self.heir_of(loaded))
        elif pod.spec.node_name:
            self._running[pod.spec.node_name].append(loaded)
        elif not pod.metadata.resource_version and (refusal := self._quotas.admit(item)):
            self.refused.append((pod, refusal))
        else:
            self.pending.append(loaded)
            if is_tied_to_its_node(pod):
                self.tied[pod.key] = pinned_to(pod)
