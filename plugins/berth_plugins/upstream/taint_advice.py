"""What a taint is for, and so whether to lift it, tolerate it or leave it alone."""

import re
from collections.abc import Iterator
from functools import partial

from berth.framework import Cluster, Node, NodeInfo, Pod, Suggestion
from berth.framework.objects import Taint, Toleration
from berth_plugins.common.advice import is_tied_to_node, platform_risk, with_spec

# These report a fault in the node, so tolerating them would be bad advice.
_FAULTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/")
# A node with one of these is about to be deleted.
_DEPARTURES = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupt")
_ACCELERATORS = "the node is kept for pods that use its accelerators"
#: The words by which a taint's key or value tells what could go wrong.
_RISKS = {
    "the image may not run on this architecture": "arch arm arm64 aarch64 graviton ppc64le s390x",
    "the image may not run on this operating system": "os windows",
    _ACCELERATORS: "gpu gpus nvidia tpu neuron accelerator",
    "the pod would compete with the control plane": "master controlplane etcd criticaladdonsonly",
    "the node may be taken away at any time": "spot preemptible scalesetpriority",
    "the node is virtual, and cannot run every pod": "virtual fargate",
}
_SHARED = "any pod could then take the room that is set aside there"


def spelt(taint: Taint) -> str:
    return f"{taint.key}{taint.value and '='}{taint.value}:{taint.effect}"


def changes(cluster: Cluster, pod: Pod, taint: Taint, node: NodeInfo) -> Iterator[Suggestion]:
    untaint = partial(_without_taint, taint)
    if taint.key.startswith(_DEPARTURES):
        return
    if taint.key.startswith(_FAULTS):
        yield Suggestion(f"cure what gives {node.name} the taint {spelt(taint)}", 3, node=untaint)
        return
    named = _named_risk(taint)
    risk = "" if _is_meant_for(pod, taint, named) else named or platform_risk(cluster, pod, node)
    yield Suggestion(f"tolerate {spelt(taint)}", pod=partial(_tolerating, taint), risk=risk)
    if not risk and (named or _sets_aside(taint, node)):
        risk = _SHARED
    text = f"remove the taint {spelt(taint)} from {node.name}"
    yield Suggestion(text, 2, node=untaint, risk=risk)


def _named_risk(taint: Taint) -> str:
    text = f"{taint.key} {taint.value}".lower().replace("control-plane", "controlplane")
    words = set(re.split(r"[^a-z0-9]+", text))
    return next((risk for risk, signs in _RISKS.items() if words & set(signs.split())), "")


def _is_meant_for(pod: Pod, taint: Taint, risk: str) -> bool:
    """Whether the pod asks for just such a node, and has only left out the toleration."""
    if risk == _ACCELERATORS and any("/" in name for name in pod.requests):
        return True
    selector = pod.spec.node_selector
    if selector.get(taint.key) == taint.value:
        return True
    return any(
        each not in ("", "true") and each in selector.values() for each in (taint.key, taint.value)
    )


def _sets_aside(taint: Taint, node: NodeInfo) -> bool:
    """A taint that no pod there asks for by name is more likely left over, as from maintenance."""
    return "dedicated" in taint.key or any(
        each.key == taint.key
        for pod in node.pods.values()
        if not is_tied_to_node(pod)
        for each in pod.spec.tolerations
    )


def _tolerating(taint: Taint, pod: Pod) -> Pod:
    toleration = Toleration(taint.key, "Equal", taint.value, taint.effect)
    return with_spec(pod, tolerations=(*pod.spec.tolerations, toleration))


def _without_taint(taint: Taint, node: Node) -> Node:
    return with_spec(node, taints=tuple([each for each in node.spec.taints if each != taint]))
