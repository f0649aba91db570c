"""Replicas that have restarted still share what they can."""

from berth.model.decode import from_plain
from berth.model.pod import Pod
from tests.support.policy_plans import replicas


def decoded(*containers):
    pods = replicas("restarting", "a1 " * len(containers))
    for pod, container in zip(pods, containers, strict=True):
        pod["status"]["containerStatuses"] = [{"name": "main", **container}]
    return [from_plain(each, Pod) for each in pods]


def test_each_keeps_its_own_count_and_all_share_their_requests():
    pods = decoded(*({"restartCount": count} for count in (3, 0, 7, 0)))

    assert [each.status.container_statuses[0].restart_count for each in pods] == [3, 0, 7, 0]
    assert len({id(each.requests) for each in pods}) == 1
    assert pods[1].status.container_statuses is pods[3].status.container_statuses


def test_one_that_has_been_resized_as_well_does_not():
    resized = {"restartCount": 1, "resources": {"requests": {"cpu": "2"}}}

    assert [each.requests["cpu"] for each in decoded({}, resized, {})] == [100, 2000, 100]
