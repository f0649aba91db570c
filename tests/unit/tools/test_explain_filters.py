"""What each filter adds to an explanation."""

import pytest

from berth.testing import make_node, make_pod
from tests.support import devices, storage
from tests.support.explain import WEB, details, existing, explain, placed, steps
from tests.support.generate import REQUIRED
from tests.support.storage import HOST, ZONE

WEB_BY_HOST = {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": WEB}}]}


def with_port(name, **spec):
    ports = [{"containerPort": 80, "hostPort": 80}]
    return make_pod(name, containers=[{"name": "c", "image": "app", "ports": ports}], **spec)


def spread(**fields):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **fields}
    rule["labelSelector"] = {"matchLabels": WEB}
    return make_pod("p", labels=WEB, topologySpreadConstraints=[rule])


ADD = "add a node like n"
TWO_WEB = [placed(name, "n", labels=WEB) for name in "ab"]


SELECTING = {
    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [storage.term("disk", "ssd", "nvme")]}}
}


CASES = {
    "node affinity": (
        [make_pod("p", affinity=SELECTING)],
        "the pod needs disk in (ssd,nvme); found no disk",
        ["label n disk=ssd", "stop requiring disk in (ssd,nvme) of the node"],
    ),
    "a label that states a fact": (
        [make_pod("p", nodeSelector={ZONE: "b"})],
        f"the pod needs {ZONE}=b; found {ZONE}=a",
        [f"stop requiring {ZONE}=b of the node"],
    ),
    "host port": (
        [with_port("old", nodeName="n"), with_port("p")],
        "host port 80/TCP is held by default/old",
        [ADD, "give up host port 80", "move default/old off n"],
    ),
    "spread": (
        [*TWO_WEB, spread(minDomains=2)],
        f"{ZONE}=a has 2 matching pods and minDomains is 2 with 1 eligible, so the skew would "
        "be 3, over maxSkew 1",
        [f"raise maxSkew over {ZONE} from 1 to 3", f"make the spread over {ZONE} ScheduleAnyway"],
    ),
    "spread over a missing label": (
        [spread(topologyKey="rack")],
        "spreads over rack, which is missing on n",
        ["make the spread over rack ScheduleAnyway"],
    ),
    "affinity": (
        [make_pod("p", affinity={"podAffinity": WEB_BY_HOST})],
        f"must be with pods with app=web by {HOST}; the term's namespaces have 0",
        [f"make the affinity to pods with app=web by {HOST} preferred, not required"],
    ),
    "anti-affinity": (
        [*TWO_WEB, make_pod("p", affinity={"podAntiAffinity": WEB_BY_HOST})],
        f"must avoid pods with app=web by {HOST}; for n that is default/a, default/b",
        [
            ADD,
            f"make the anti-affinity to pods with app=web by {HOST} preferred, not required",
            "move default/a, default/b off n",
        ],
    ),
    "another pod's anti-affinity": (
        [placed("shy", "n", affinity={"podAntiAffinity": WEB_BY_HOST}), make_pod("p", labels=WEB)],
        f"other pods avoid pods with app=web by {HOST}; for n that is default/shy",
        [ADD, "move default/shy off n"],
    ),
    "no volume": (
        [
            storage.storage_class("local"),
            storage.volume("small"),
            storage.claim("data", size="5Gi"),
            storage.pod_with("p", "data"),
        ],
        "claim data needs 5Gi of class local; the largest free volume anywhere has 1Gi",
        ["add a 5Gi volume of class local for claim data, within reach of n"],
    ),
    "a volume elsewhere": (
        [*storage.bound_pair("data", on="gone"), storage.pod_with("p", "data")],
        f"claim data has the volume data, which needs {HOST}=gone",
        [],
    ),
    "a volume's zone": (
        [*storage.bound_pair("data", labels={ZONE: "b"}), storage.pod_with("p", "data")],
        f"claim data has the volume data, in {ZONE}=b",
        [],
    ),
    "a claim that nothing provisions": (
        [
            storage.storage_class("fast", "disks.example.com", "Immediate"),
            storage.claim("data", "fast"),
            existing(storage.pod_with("p", "data")),
        ],
        "claim data needs 1Gi of class fast, and waits for disks.example.com or a matching volume",
        [],
    ),
    "an exclusive claim": (
        [
            *storage.bound_pair("data", modes=["ReadWriteOncePod"]),
            storage.pod_with("old", "data", nodeName="n"),
            storage.pod_with("p", "data"),
        ],
        "the volume is in use by default/old",
        [],
    ),
    "attach limit": (
        [
            storage.csi_node("n", {storage.DRIVER: 1}),
            *storage.bound_pair("one"),
            *storage.bound_pair("two"),
            storage.pod_with("old", "one", nodeName="n"),
            storage.pod_with("p", "two"),
        ],
        f"attaches 1 of {storage.DRIVER}, the most room is for 0 on n",
        [ADD, "move default/old off n"],
    ),
    "devices": (
        [
            devices.make_class(),
            devices.make_slice("n", 1),
            devices.make_claim("p", devices.ask(count=2)),
            devices.claiming("p"),
        ],
        "claim p needs 2 of the class gpu",
        [],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_filter_gives_its_own_detail_and_changes(case):
    objects, detail, changes = CASES[case]

    found = explain(make_node("n", labels={ZONE: "a"}), *objects)

    assert details(found) == [detail]
    assert steps(found) == [[each] for each in changes if not each.startswith("move ")]


@pytest.mark.parametrize("case", [name for name in CASES if "move " in str(CASES[name][2])])
def test_a_filter_suggests_a_move_once_there_is_a_node_to_move_to(case):
    (*others, pod), _, changes = CASES[case]
    pinned = pod | {"spec": pod["spec"] | {"nodeSelector": {ZONE: "a"}}}

    found = explain(make_node("n", labels={ZONE: "a"}), make_node("spare"), *others, pinned)

    (move,) = (each for each in found["changes"] if each["moved"])
    assert move["steps"] == changes[-1:]
    assert move["moved_to"] == dict.fromkeys(move["moved"], "spare")
