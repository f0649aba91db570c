"""What JobSet's and LeaderWorkerSet's webhooks add to each pod.

Under an exclusive topology, followers get a node selector for the domain of their bound leader.
Here all are made at once, so they get the leader's affinity, which has the same effect.
"""

from hashlib import sha1

from berth.inputs.item import Manifest

JOB_SET, JOB_SET_ALPHA = "jobset.sigs.k8s.io/", "alpha.jobset.sigs.k8s.io/"
LWS = "leaderworkerset.sigs.k8s.io/"


def key_of(*parts: str) -> str:
    return sha1("/".join(parts).encode(), usedforsecurity=False).hexdigest()


def label_group_member(pod: Manifest) -> None:
    """For a pod of a StatefulSet, before it is admitted."""
    meta = pod["metadata"]
    labels, notes = meta["labels"], meta["annotations"]
    name = labels.get("statefulset.kubernetes.io/pod-name")
    if not (name and f"{LWS}name" in labels):
        return
    ordinal = name.rpartition("-")[2]
    rank = 0 if labels.get(f"{LWS}worker-index") == "0" else int(ordinal)
    labels[f"{LWS}worker-index"] = str(rank)
    labels.setdefault(f"{LWS}group-index", ordinal)
    labels.setdefault(f"{LWS}group-key", key_of(meta["namespace"], name))
    if topology := notes.get(f"{LWS}exclusive-topology"):
        _keep_domain(pod, topology, f"{LWS}group-key")
    size, each = (_number(notes.get(LWS + key, "")) for key in ("size", "subgroup-size"))
    if each and (rank or notes.get(f"{LWS}subgroup-policy-type") != "LeaderExcluded"):
        # If the workers alone fill the subgroups, the leader is one more in the first.
        index = str(max(rank - ((size - 1) % each == 0 < size % each), 0) // each)
        labels[f"{LWS}subgroup-index"] = index
        labels[f"{LWS}subgroup-key"] = key_of(notes.get(f"{LWS}leader-name", name), index)
        if topology := notes.get(f"{LWS}subgroup-exclusive-topology"):
            _keep_domain(pod, topology, f"{LWS}subgroup-key")


def place_job_exclusively(pod: Manifest) -> None:
    """For a pod that has been given its priority."""
    labels, notes = pod["metadata"]["labels"], pod["metadata"]["annotations"]
    if f"{JOB_SET}job-key" not in labels or f"{JOB_SET_ALPHA}node-selector" in notes:
        return
    labels[f"{JOB_SET}priority"] = priority = str(pod["spec"]["priority"])
    if topology := notes.get(f"{JOB_SET_ALPHA}exclusive-topology"):
        peers = {"key": f"{JOB_SET}priority", "operator": "In", "values": [priority]}
        _keep_domain(pod, topology, f"{JOB_SET}job-key", peers, namespaceSelector={})


def _keep_domain(pod: Manifest, topology: str, key: str, *rivals: Manifest, **more: object) -> None:
    """Pods with its value of the label share a domain, and those with another stay out."""
    own = {"key": key, "values": [pod["metadata"]["labels"][key]]}
    rules = {
        "podAffinity": [own | {"operator": "In"}],
        "podAntiAffinity": [
            {"key": key, "operator": "Exists"},
            own | {"operator": "NotIn"},
            *rivals,
        ],
    }
    for name, expressions in rules.items():
        terms = pod["spec"].setdefault("affinity", {}).setdefault(name, {})
        terms.setdefault("requiredDuringSchedulingIgnoredDuringExecution", []).append(
            {"labelSelector": {"matchExpressions": expressions}, "topologyKey": topology, **more}
        )


def _number(text: str) -> int:
    return int(text[:20]) if text.isdecimal() else 0
