"""Works out, from a failed attempt, the room without which a retry would be in vain."""

from collections.abc import Container, Sequence
from math import inf

from berth.engine.cycle.filtering import Filtered
from berth.engine.queue.queued_pod import QueuedPodInfo
from berth.engine.queue.shortages import Shortage
from berth.framework.status import Code
from berth.state.cluster_state import ClusterState
from berth.state.store import Column


def shortage_of(
    cluster: ClusterState,
    queued: QueuedPodInfo,
    filtered: Filtered | None,
    *,
    pods: int = 1,
    group: Sequence[QueuedPodInfo] = (),
    domains: Column | None = None,
    curable: Container[str] = (),
) -> Shortage | None:
    """For so many `pods` like this one. With no verdicts to go by, every node counts.

    `curable` are the plugins that may change their minds once other members of `group` are placed.
    """
    profile, members = queued.profile, group or [queued]
    if profile.room_filter is None or any(each.lane for each in members):
        return None
    name, plugin = profile.room_filter
    try:
        needs = plugin.room_needed(queued.pod)
        withholder = profile.withholder
        withheld = {withholder.withheld_from(each.pod) for each in members} if withholder else set()
    except Exception as error:
        cluster.on_error(error)
        return None
    if (reach := max([each.profile.reach(each.pod) for each in members])) == inf:
        return None
    rows, gatekeepers = cluster.live.values != 0, set()
    for verdict, (by, status) in filtered.rejections.items() if filtered else ():
        if filtered and status.code is Code.UNRESOLVABLE and by != name and by not in curable:
            rows &= filtered.verdicts != verdict
            gatekeepers.add(by)
    priority = max([each.pod.spec.priority for each in members])
    if cluster.nominated and cluster.nominations.open_to(queued.pod):
        # The count cannot tell its own room from that of other groups.
        priority += 1
    from_all = withheld.pop() if len(withheld) == 1 else None
    return Shortage(needs, pods, rows, gatekeepers, reach, priority, domains, from_all)
