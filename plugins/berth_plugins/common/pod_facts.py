"""What several plugins conclude from a pod alone."""

from berth.framework import Pod

#: What kube-scheduler's scorers take a pod to use when it does not say.
ASSUMED_REQUESTS = {"cpu": 100, "memory": 200 * 2**20}


def controller_name(pod: Pod) -> str:
    """Its Deployment's, rather than its ReplicaSet's. A bare pod stands for itself."""
    if (owner := pod.metadata.controller) is None:
        return pod.name
    return owner.name.removesuffix(f"-{pod.labels.get('pod-template-hash', '')}")
