"""Which tenant a pod belongs to."""

from berth.framework import Cluster, Pod
from berth_plugins.batch.fair_share.terms import KAI_PREFIX, KUEUE, LOCAL_QUEUES, QUEUE_PREFIX
from berth_plugins.batch.gangs.objects import KAI_GROUPS, QUEUE_NAME, VOLCANO_GROUPS
from berth_plugins.batch.gangs.terms import Source, gang_key

_KAI_QUEUE = "kai.scheduler/queue"
# Kueue puts these on the pods of the work that it has admitted.
_KUEUE_ANNOTATION = "kueue.x-k8s.io/workload"
_KUEUE_LABELS = frozenset(
    f"kueue.x-k8s.io/{name}" for name in ("cluster-queue-name", "managed", "podset")
)


def tenant_name(cluster: Cluster, pod: Pod) -> str:
    labels, annotations = pod.labels, pod.annotations
    is_kueues = _KUEUE_ANNOTATION in annotations or not _KUEUE_LABELS.isdisjoint(labels)
    # Anyone can label a pod, and only an administrator can hand a namespace to Kueue.
    if is_kueues and cluster.objects(LOCAL_QUEUES).in_namespace(pod.namespace):
        return KUEUE
    queue, kai_queue = annotations.get(QUEUE_NAME), labels.get(_KAI_QUEUE)
    if (key := gang_key(pod)) and key.source is Source.VOLCANO:
        group = cluster.objects(VOLCANO_GROUPS).get(key.name, key.namespace)
        queue = (group.spec.queue if group else "") or queue
    elif key and key.source is Source.KAI:
        kai_group = cluster.objects(KAI_GROUPS).get(key.name, key.namespace)
        kai_queue = (kai_group.spec.queue if kai_group else "") or kai_queue
    if queue:
        return QUEUE_PREFIX + queue
    return KAI_PREFIX + kai_queue if kai_queue else pod.namespace
