"""Others change the cluster between Berth's decision and its bind."""

from collections import Counter

from berth.testing import make_pod


async def _statuses(rig, work, binds):
    """Pass held binds on, and return what the API server said to each."""
    statuses = []
    for bind in binds:
        reply = await rig.proxy.pass_on(bind.request)
        work.answer(bind, reply)
        statuses.append(reply.status)
    return statuses


async def _bind(work, pod, node):
    binding = {"kind": "Binding", "metadata": {"name": pod}, "target": {"name": node}}
    path = f"/api/v1/namespaces/{work.name}/pods/{pod}/binding"
    await work.cluster.client.request("POST", path, binding)


async def pods_deleted_and_recreated(rig, work, leader):
    """The new pod has the old one's name, and must not inherit its bind."""
    struck, _ = work.halves(await work.bind_some())
    deleted, recreated = work.halves(struck)
    manifests = {bind.pod: work.pods[bind.pod] for bind in recreated}

    await work.delete_pods([bind.pod for bind in struck])
    work.pods |= manifests
    await work.cluster.create_all(manifests.values())

    assert set(await _statuses(rig, work, deleted)) == {404}
    assert set(await _statuses(rig, work, recreated)) == {409}


async def nodes_deleted_and_recreated(rig, work, leader):
    """The API server binds a pod to a node that is gone, and the pod counts if the node returns."""
    held = await work.bind_some()
    deleted, recreated = work.halves(sorted({bind.node for bind in held}))
    deleted = deleted[:2]
    manifests = [work.nodes[node] for node in recreated]

    for node in deleted + recreated:
        await work.cluster.delete(work.nodes[node])
    await work.seen(nodes=len(work.nodes) - len(deleted + recreated))
    assert set(await _statuses(rig, work, held)) == {201}
    work.release()
    await work.cluster.create_all(manifests)

    for node in deleted:
        del work.nodes[node]
    await work.seen(nodes=len(work.nodes))
    # As the pod garbage collector would.
    await work.delete_pods([p for p, node in (await work.placements()).items() if node in deleted])


async def rival_scheduler(rig, work, leader):
    """It binds its own pods and some of Berth's, to room that Berth has not reserved.

    A race for the very same room cannot be fenced, and is left to the kubelet.
    """
    held = await work.bind_some()
    free = Counter({node: work.cpus(node) for node in work.nodes})
    free.subtract([*(await work.placements()).values(), *(bind.node for bind in held)])
    places = work.rng.sample(sorted(free.elements()), free.total())
    stolen = held[:4]

    for bind in stolen:
        node = next(each for each in places if each != bind.node)
        places.remove(node)
        await _bind(work, bind.pod, node)
    for number, node in enumerate(places[::2]):
        name = f"rival-{number}"
        pod = make_pod(name, namespace=work.name, requests={"cpu": 1}, schedulerName="rival")
        work.pods[name] = await work.cluster.create(pod)
        await _bind(work, name, node)

    assert set(await _statuses(rig, work, stolen)) == {409}
    await work.seen(leader, placed=len(work.pods), assumed=len(held) - len(stolen))
