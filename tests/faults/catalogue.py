"""Every fault, and the round that injects one."""

import random

from tests.faults import intruders, network, processes
from tests.faults.workload import Workload

LEADER_FAULTS = [processes.killed_leader, processes.frozen_leader]
OUTAGES = [processes.api_server_restart, processes.etcd_restart]
# No replica may end in these: a restart would hide a leak.
OTHERS = [
    processes.unread_stdout,
    network.compaction,
    network.silent_watch,
    network.watch_cut_in_mid_line,
    network.too_many_requests,
    network.server_errors,
    network.lost_replies,
    network.rotated_token,
    intruders.pods_deleted_and_recreated,
    intruders.nodes_deleted_and_recreated,
    intruders.rival_scheduler,
]
FAULTS = OTHERS + OUTAGES + LEADER_FAULTS


async def survive(rig, fault, seed, nodes=12):
    """Inject one fault into a new workload, and check the outcome. Returns how many pods it had.

    A fault is `async (rig, work, leader)`. It strikes among binds, and asserts that it did strike.
    """
    work, proxy = Workload(rig, random.Random(f"{fault.__name__}/{seed}")), rig.proxy
    proxy.requests.clear()
    try:
        await work.set_up(nodes)
        leader, replicas = await rig.leader(), list(rig.replicas)
        try:
            await fault(rig, work, leader)
        finally:
            proxy.rules.clear()
            proxy.watch_rules.clear()
            work.release()
        await work.fill()
        await work.verify()
        assert fault not in OTHERS or rig.replicas == replicas
    except AssertionError as error:
        # Whatever went wrong in them would fail every later round too.
        for replica in rig.replicas:
            error.add_note("\n".join(["A replica's last lines:", *replica.last_lines]))
            replica.kill()
        raise
    finally:
        await work.tear_down()
    await work.seen(nodes=0, placed=0, assumed=0, pending=0)
    return len(work.pods)
