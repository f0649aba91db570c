"""`berth explain` on files, and the engine's inquiries."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.config.load import parse_configuration
from berth.engine.inquiry import Inquiry
from berth.explain.explainer import explain_pod
from berth.explain.subject import load_subject
from berth.framework import Detail, Plugin, Point, Remedy, StepAside, Suggestion
from berth.framework.registry import Registry
from berth.testing import make_node, make_pod
from tests.support import devices, storage
from tests.support.generate import REQUIRED
from tests.support.live import configuration
from tests.support.simulated import as_item, simulated

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
GPU_TAINT = {"key": "gpu", "value": "yes", "effect": "NoSchedule"}
WEB = {"app": "web"}
WEB_BY_HOST = {REQUIRED: [{"topologyKey": HOST, "labelSelector": {"matchLabels": WEB}}]}


def placed(name, node, cpu="0", **options):
    return make_pod(name, nodeName=node, requests={"cpu": cpu}, **options)


def existing(pod, **status):
    meta = pod["metadata"] | {"resourceVersion": "1", "uid": pod["metadata"]["name"]}
    return pod | {"metadata": meta, "status": status}


@pytest.fixture
def run(tmp_path):
    def run(objects, *flags):
        path = tmp_path / "cluster.json"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        return CliRunner().invoke(
            main, ["explain", f"--from={path}", *flags], catch_exceptions=False
        )

    return run


@pytest.fixture
def explain(run):
    def explain(*objects, flags=()):
        result = run(objects, "p", "-o", "json", *flags)
        assert result.stdout, result.stderr
        found = json.loads(result.stdout)
        assert result.exit_code == (found["node"] is None)
        assert not [
            note for note in found["notes"] if "could not give" in note or "missing" in note
        ]
        return found

    return explain


def details(found):
    reasons = found["pod_reasons"] + [r for group in found["groups"] for r in group["reasons"]]
    return [text for each in reasons for text in each["details"]]


def steps(found):
    return [each["steps"] for each in found["changes"]]


def test_each_node_gets_every_reason_with_numbers_and_changes(explain):
    found = explain(
        *(make_node(name) for name in ("n6", "n7")),
        make_node("gpu", allocatable={"cpu": 2}, taints=[GPU_TAINT]),
        placed("a", "n6", "3"),
        placed("b", "n7", "1600m"),
        make_pod("p", requests={"cpu": 3}),
    )

    assert {node["name"]: node["reasons"] for node in found["nodes"]} == {
        "n6": ["Insufficient cpu"],
        "n7": ["Insufficient cpu"],
        "gpu": ["node(s) had untolerated taint(s)", "Insufficient cpu"],
    }
    assert details(found) == [
        "needs 3 CPU, the most free is 2.4 on n7",
        "does not tolerate gpu=yes:NoSchedule, on gpu",
        "needs 3 CPU, the most free is 2 on gpu; even an empty node has only 2",
    ]
    assert found["changes"][0] == {
        "steps": ["lower the pod's CPU request from 3 to 2.4"],
        "moved": [],
        "node": "n7",
        "feasible_nodes": 1,
    }
    assert steps(found)[1] == ["move default/b off n7"]
    assert found["changes"][1]["moved"] == ["default/b"]


def test_changes_are_combined_when_one_is_not_enough(explain):
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    found = explain(
        make_node("n", unschedulable=True, taints=[cordon, GPU_TAINT]),
        make_pod("p", requests={"cpu": 5, "memory": "33Gi"}, nodeSelector={"disk": "ssd"}),
    )

    assert steps(found)[0] == [
        "uncordon n",
        "tolerate gpu=yes:NoSchedule",
        "stop requiring disk=ssd of the node",
        "lower the pod's CPU request from 5 to 4",
        "lower the pod's memory request from 33Gi to 32Gi",
    ]


def test_a_lower_request_allows_for_every_container_and_for_overhead(explain):
    def container(name, cpu):
        return {"name": name, "image": "app", "resources": {"requests": {"cpu": cpu}}}

    pod = make_pod(
        "p",
        containers=[container("a", 2), container("b", 2)],
        initContainers=[container("c", 5)],
        overhead={"cpu": "250m"},
    )

    assert steps(explain(make_node("n"), existing(pod)))[0] == [
        "lower the pod's CPU request from 5.25 to 4"
    ]


def with_port(name, **spec):
    ports = [{"containerPort": 80, "hostPort": 80}]
    return make_pod(name, containers=[{"name": "c", "image": "app", "ports": ports}], **spec)


def spread(**fields):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **fields}
    rule["labelSelector"] = {"matchLabels": WEB}
    return make_pod("p", labels=WEB, topologySpreadConstraints=[rule])


TWO_WEB = [placed(name, "n", labels=WEB) for name in "ab"]
SELECTING = {
    "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [storage.term("disk", "ssd", "nvme")]}}
}
CASES = {
    "node affinity": (
        [make_pod("p", affinity=SELECTING)],
        "the pod needs disk in (ssd,nvme); found no disk",
        ["stop requiring disk in (ssd,nvme) of the node", "label n disk=ssd"],
    ),
    "a label that states a fact": (
        [make_pod("p", nodeSelector={ZONE: "b"})],
        f"the pod needs {ZONE}=b; found {ZONE}=a",
        [f"stop requiring {ZONE}=b of the node"],
    ),
    "host port": (
        [with_port("old", nodeName="n"), with_port("p")],
        "host port 80/TCP is held by default/old",
        ["give up host port 80", "move default/old off n"],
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
            f"make the anti-affinity to pods with app=web by {HOST} preferred, not required",
            "move default/a, default/b off n",
        ],
    ),
    "another pod's anti-affinity": (
        [placed("shy", "n", affinity={"podAntiAffinity": WEB_BY_HOST}), make_pod("p", labels=WEB)],
        f"other pods avoid pods with app=web by {HOST}; for n that is default/shy",
        ["move default/shy off n"],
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
        ["move default/old off n"],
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
        ["move default/old off n"],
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
def test_each_filter_gives_its_own_detail_and_changes(explain, case):
    objects, detail, changes = CASES[case]

    found = explain(make_node("n", labels={ZONE: "a"}), *objects)

    assert details(found) == [detail]
    assert steps(found) == [[each] for each in changes]


def test_a_gated_pod_is_explained_beyond_its_gate(explain):
    gated = {"schedulingGates": [{"name": "example.com/quota"}]}

    held = explain(make_node("n"), make_pod("p", **gated))
    too_big = explain(make_node("n"), make_pod("p", requests={"cpu": 5}, **gated))

    assert (held["outcome"], held["node"], held["nodes"][0]["feasible"]) == ("held", None, True)
    assert held["message"] == "waiting for scheduling gates: [example.com/quota]"
    assert steps(held) == [["remove the scheduling gates (example.com/quota)"]]
    assert steps(too_big)[0] == [*steps(held)[0], "lower the pod's CPU request from 5 to 4"]


def test_a_missing_claim_hides_no_other_reason(explain):
    found = explain(make_node("n", taints=[GPU_TAINT]), storage.pod_with("p", "data"))

    assert found["nodes"][0]["reasons"] == [
        'persistentvolumeclaim "data" not found',
        "node(s) had untolerated taint(s)",
    ]


def test_room_promised_to_another_schedulers_pod_is_not_free(explain):
    promised = make_pod("first", requests={"cpu": 3}, schedulerName="other")

    found = explain(
        make_node("n"),
        existing(promised, nominatedNodeName="n"),
        make_pod("p", requests={"cpu": 2}),
    )

    assert details(found) == ["needs 2 CPU, the most free is 1 on n"]
    assert steps(found)[0] == ["lower the pod's CPU request from 2 to 1"]
    assert "default/first on n" in found["notes"][0]


def test_a_bound_pod_is_ranked_as_if_it_were_not_there(explain):
    found = explain(
        make_node("n"), make_node("big", allocatable={"cpu": 16}), placed("p", "n", "4")
    )

    assert (found["outcome"], found["node"]) == ("bound", "n")
    assert [(node["name"], node["feasible"]) for node in found["nodes"]] == [
        ("big", True),
        ("n", True),
    ]
    assert all(node["total"] == sum(node["scores"].values()) > 0 for node in found["nodes"])


def test_a_workload_is_explained_and_extenders_are_said_to_be_left_out(run, tmp_path):
    template = {"metadata": {"labels": WEB}, "spec": make_pod("p", requests={"cpu": 1})["spec"]}
    spec = {"selector": {"matchLabels": WEB}, "template": template}
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}}
    extender = {"urlPrefix": "http://127.0.0.1:1", "filterVerb": "filter"}
    (tmp_path / "web.json").write_text(json.dumps(deployment | {"spec": spec}), "utf-16")
    (tmp_path / "config.json").write_text(json.dumps(configuration(extenders=[extender])))

    result = run([make_node("n")], f"-f{tmp_path}/web.json", f"--config={tmp_path}/config.json")

    assert result.exit_code == 0
    assert "fits on 1 of 1 node, and would go to n." in result.stdout
    assert "NodeResourcesFit" in result.stdout
    assert "extenders (1) were not consulted" in result.stdout
    assert "Its scheduler is berth, and this is how the profile default-scheduler" in result.stdout


def test_the_text_stays_short_and_stays_text(run):
    def taint(number):
        return {"key": f"team-{number}", "value": "[red]\x1b[2J", "effect": "NoSchedule"}

    nodes = [
        existing(make_node(f"n{n}", taints=[taint(n)]), allocatable={"pods": 1}) for n in range(300)
    ]

    result = run([*nodes, make_pod("p")], "p")

    assert len(result.stdout.splitlines()) < 30
    assert "[red]\\x1b[2J" in result.stdout
    assert "and 296 more, which -o json lists" in result.stdout


def test_a_cluster_with_no_nodes(explain):
    assert explain(make_pod("p"))["message"] == "no nodes available to schedule pods"


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ([], "Name a pod, or pass -f"),
        (["web-1", "-fx"], "but not both"),
        (["a/b/c"], "not a pod's name"),
        (["web-2"], "Did you mean 'web-1'?"),
        (["other/web-1"], "Did you mean 'default/web-1'?"),
        (["web-1", "--daemon=http://127.0.0.1:1"], "plain https address"),
        (["web-1", "--daemon-ca-file=x"], "need --daemon URL"),
        (["web-1", "--daemon=127.0.0.1:1", "--daemon-ca-file=absent"], "Pass a PEM certificate"),
    ],
)
def test_mistakes_exit_2_and_say_what_to_do(run, flags, problem):
    result = run([make_pod("web-1")], *flags)

    assert result.exit_code == 2
    assert problem in result.stderr


def subject_among(objects, *plugins):
    enabled = [{"name": each.__name__} for each in plugins]
    profile = {"schedulerName": "berth", "plugins": {"multiPoint": {"enabled": enabled}}}
    registry = Registry({each.__name__: each for each in plugins})
    parsed = parse_configuration(configuration(profiles=[profile]), registry)
    items = [as_item(each) for each in objects]
    return parsed, load_subject(parsed, items, items[-1], unapplied=False)


async def test_asking_changes_nothing_and_foretells_the_real_preemption():
    objects = [
        make_node("n"),
        placed("low", "n", "2"),
        placed("mid", "n", "2", priority=5),
        make_pod("p", requests={"cpu": 2}, priority=10),
    ]
    parsed, subject = subject_among(objects)
    engine = subject.host.engine
    before = dict(engine.cluster.placements), engine.cluster.nodes["n"].node

    found = await explain_pod(parsed, subject)

    assert found.changes
    assert (dict(engine.cluster.placements), engine.cluster.nodes["n"].node) == before
    assert not any([engine.tasks, engine.queue.entries, engine.cluster.nominations.by_uid])
    assert subject.host.decisions == subject.host.notices == []
    (real,) = (await simulated(*objects)).preemptions
    assert found.preemption.victims == list(real.victims) == ["default/low"]


async def test_the_message_is_that_of_a_real_attempt():
    objects = [
        make_node("a", taints=[GPU_TAINT]),
        make_node("b"),
        make_pod("p", requests={"cpu": 9}),
    ]
    _, subject = subject_among(objects)
    engine = subject.host.engine

    answer = await Inquiry(engine, subject.host.now).answer(subject.pod, engine.profiles["berth"])

    assert answer.message == (await simulated(*objects)).placements[0].message


class Licence(Plugin):
    api_version = 1
    extension_points = {Point.PRE_FILTER, Point.FILTER, Point.POST_FILTER}
    fetched = False

    def pre_filter(self, attempt):
        async def fetch():
            await asyncio.sleep(0)
            self.fetched = True

        if not self.fetched:
            raise StepAside(fetch)

    def filter(self, pod, node):
        return None if "licence" in pod.labels else "node(s) wanted a licence"

    def post_filter(self, attempt, diagnosis):
        self.context.record_event(attempt.pod, "Bought", "Buying", "a licence")
        return Remedy(helped=True)

    def explain_refusal(self, pod, status, nodes):
        yield Detail(f"{len(nodes)} want one")

    def suggest_changes(self, pod, status, node):
        def licensed(pod):
            return type(pod)(type(pod.metadata)(pod.name, labels={"licence": ""}), pod.spec)

        yield Suggestion("ask nicely", 0.1, pod=lambda same: same)
        yield Suggestion("buy a licence", pod=licensed)


class Mumbler(Plugin):
    api_version = 1
    extension_points = {Point.FILTER}

    def filter(self, pod, node):
        return "node(s) mumbled" if node.name == "b" else None

    def explain_refusal(self, pod, status, nodes):
        raise ValueError("lost for words")


async def test_a_plugins_advice_is_checked_and_its_post_filter_is_not_run():
    parsed, subject = subject_among(
        [make_node("a"), make_node("b"), make_pod("p")], Licence, Mumbler
    )

    found = await explain_pod(parsed, subject)

    assert found.groups[0].reasons[0].details == ["1 want one"]
    assert [each.steps for each in found.changes] == [["buy a licence"]]
    assert not subject.host.notices
    assert found.notes == [
        "Licence might make room for the pod, but offers no preview.",
        "Mumbler could not give its advice (ValueError: lost for words).",
    ]
