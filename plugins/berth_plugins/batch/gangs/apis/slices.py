"""Cuts the pods of one template into runs of neighbouring ranks."""

from collections.abc import Sequence

from berth.framework import Pod
from berth_plugins.batch.gangs.description import MalformedError, Part, Path, Topology, number_in
from berth_plugins.batch.gangs.jobs import Job
from berth_plugins.batch.gangs.ranks import JOB_INDEX, index_of, replica_of

_JOBS_IN_SET = "jobset.sigs.k8s.io/replicatedjob-replicas"

Layer = tuple[int, Topology | None]


def slices(name: str, layers: Sequence[Layer], pod: Pod, job: Job | None, gang_size: int) -> Path:
    """`layers` are the sizes of slices within slices. The last slice has the pods that are left."""
    if (index := index_of(pod)) is None:
        raise MalformedError(
            f"its pods are divided by rank, and {pod.name} has none. "
            "Give its Job completionMode: Indexed, or use a StatefulSet"
        )
    total = gang_size
    if job is not None:
        each = job.spec.completions or job.spec.parallelism
        index += replica_of(pod) * each
        total = each * (number_in(pod.labels.get(_JOBS_IN_SET, "")) or 1)
    elif JOB_INDEX in pod.labels:
        raise MalformedError(f"the rank of {pod.name} depends on its Job, which Berth cannot see")
    elif replica := replica_of(pod):
        name = f"{name}-{replica}"
    path = []
    for depth, (size, topology) in enumerate(layers, 1):
        number = index // size
        pods = min(size, total - number * size) if number * size < total else size
        if depth == len(layers):
            path.append(Part(f"{name}-{number}", pods, 0, topology))
        else:
            path.append(Part(f"{name}-{number}", 0, -(-pods // layers[depth][0]), topology))
    return tuple(path)
