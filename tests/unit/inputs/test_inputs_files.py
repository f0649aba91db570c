import gzip
import io
import json
import sys

import pytest
import yaml

from berth.errors import InputError
from berth.inputs import limits
from berth.inputs.admission.admit import Admission
from berth.inputs.files.reader import read_inputs
from berth.inputs.progress import terminal_progress
from berth.model.pod import Pod
from berth.testing import make_node
from berth.yaml_files import parse_yaml
from tests.support.inputs import KINDS, manifest, of_kind, pod, read, workload, write
from tests.support.paths import DATA

OBJECTS = [
    make_node("n1"),
    pod("a", meta={"annotations": {"note": "café\n---\n- two lines", "flag": "yes"}}),
    pod("b"),
]
AS_LIST = {"apiVersion": "v1", "items": OBJECTS, "kind": "List"}
AS_YAML = yaml.safe_dump_all(OBJECTS, allow_unicode=True)
HEAD = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n"


def read_bytes(folder, data):
    (folder / "input").write_bytes(data.encode() if isinstance(data, str) else data)
    return read_inputs([str(folder / "input")], KINDS)


def contents(inputs):
    return [item.manifest() for item in inputs.items]


FORMS = {
    "documents": AS_YAML,
    "empty documents": f"---\n# nothing\n---\n{AS_YAML}\n---\n\n--- # end\n{{}}\n...\n",
    "a directive": f"%YAML 1.1\n---\n{AS_YAML}",
    "a YAML list": yaml.safe_dump(AS_LIST),
    "flow style": yaml.safe_dump(AS_LIST, default_flow_style=True),
    "JSON with tabs": json.dumps(AS_LIST, indent="\t"),
    "JSON documents": "\n---\n".join(map(json.dumps, OBJECTS)),
    "a JSON stream": "\n".join(json.dumps(each, indent=2) for each in OBJECTS),
    "an array": json.dumps(OBJECTS),
    "a list in a list": json.dumps({"apiVersion": "v1", "kind": "List", "items": [AS_LIST]}),
    "joined files": "---\n".join(f"\ufeff{yaml.safe_dump(each)}" for each in OBJECTS),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike_however_it_was_saved(tmp_path, form):
    clean = contents(read(tmp_path, *OBJECTS))
    text = FORMS[form].removeprefix("\ufeff")

    for encoding in "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be":
        for newline in "\n", "\r\n":
            saved = text.replace("\n", newline).encode(encoding)
            assert contents(read_bytes(tmp_path, saved)) == clean, (encoding, newline)


def test_a_typed_list_gives_its_items_their_kind(tmp_path):
    items = [{"metadata": {"name": "a"}, "spec": pod("a")["spec"], "status": {}}]
    listing = json.dumps({"apiVersion": "v1", "kind": "PodList", "items": items})

    assert contents(read_bytes(tmp_path, listing)) == contents(read(tmp_path, pod("a")))


@pytest.mark.parametrize("indent", ["", "  "])
@pytest.mark.parametrize("shared", [False, True])
def test_a_long_yaml_list_is_read_item_by_item(tmp_path, indent, shared):
    pods = [pod(f"p{n}", meta={"annotations": {"a": "x" * 1000}}) for n in range(80)]
    if shared:
        pods[70]["spec"] = pods[3]["spec"]
    items = "".join(indent + line for line in yaml.safe_dump(pods).splitlines(keepends=True))
    text = f"apiVersion: v1\nitems:\n{items}kind: List\nmetadata: {{}}\n"

    assert ("*id001" in text) == shared
    assert contents(read_bytes(tmp_path, text)) == contents(read(tmp_path, *pods))
    line = text[: text.index("name: p60")].count("\n") + 1
    with pytest.raises(InputError, match=f"line {line}: not valid YAML"):
        read_bytes(tmp_path, text.replace("name: p60", "name: p60: x"))


def test_folders_and_stdin(tmp_path, monkeypatch):
    for folder in "sub", ".git":
        (tmp_path / folder).mkdir()
    write(tmp_path, pod("second"), name="b.JSON")
    write(tmp_path, pod("first"), name="a.yml")
    write(tmp_path / "sub", pod("third"))
    write(tmp_path / ".git", pod("hidden"))
    (tmp_path / "README.md").write_text("# {")
    (tmp_path / "values.yaml").write_text("replicas: 3")
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(json.dumps(pod("last")).encode()))
    )

    inputs = read_inputs([str(tmp_path), "-"], KINDS)

    assert list(of_kind(inputs, "Pod")) == ["first", "second", "third", "last"]
    assert inputs.notes == [f"Skipped what is not a Kubernetes object in {tmp_path}/values.yaml."]


def test_what_is_skipped_or_replaced_is_noted(tmp_path):
    inputs = read(
        tmp_path,
        *(manifest("v1", "ConfigMap", name) for name in "ab"),
        manifest("networking.istio.io/v1", "Gateway", "a"),
        manifest("policy/v1beta1", "PodDisruptionBudget", "a"),
        *(pod(phase.lower(), status={"phase": phase}) for phase in ("Failed", "Succeeded")),
        pod("twice", priority=1),
        pod("twice", priority=2),
    )

    assert {name: p["spec"]["priority"] for name, p in of_kind(inputs, "Pod").items()} == {
        "twice": 2
    }
    assert inputs.notes == [
        "Skipped 1 PodDisruptionBudget of policy/v1beta1: Berth reads only policy/v1.",
        "Skipped custom resources that show no sign of making pods: 1 Gateway.",
        "Skipped kinds that scheduling does not read: 2 ConfigMap.",
        "Pods that have finished, and hold no room: 2.",
        "Given more than once, and the later wins: Pod default/twice.",
    ]


def with_resources(**resources):
    return {"containers": [{"name": "main", "resources": resources}]}


MISTAKES = [
    ("", "no Kubernetes objects"),
    ("just words", "document 1: not a Kubernetes object"),
    (f"{HEAD}spec: {{}}\n---\napiVersion: v1", "document 2: kind: missing"),
    (f"{HEAD}spec:\n\tx: 1", "line 5: not valid YAML or JSON.*spaces, not tabs"),
    (f"{HEAD}spec: {{{{ .Values.spec }}}}", "line 4.*template not yet rendered"),
    (f"{HEAD}spec: &a [*a]", r"line 4.*alias \*a"),
    (HEAD.encode() + b"x: \xe9", "line 4: not utf-8 text"),
    (gzip.compress(HEAD.encode()), "unpack it first"),
    (json.dumps([pod("a")] * 1000, indent=1)[:-50], r"line \d+: not valid JSON.*cut short"),
    ([pod("a"), {"apiVersion": "v1", "kind": "Pod"}], r"items\[1\]: Pod: metadata.name: missing"),
    ([pod("a") | {"metadata": 3}], "Pod: metadata: expected `object"),
    ([pod(7)], "Pod: metadata.name: expected `str.*quotes"),
    ([pod("a", meta={"labels": {"v": 1}})], r"Pod default/a: metadata.labels\[v\]: .*quotes"),
    ([pod("a", tolerations={})], "Pod default/a: spec.tolerations: expected `array`"),
    ([pod("a", tolerations=[{"effect": "Never"}])], r"spec.tolerations\[0\].effect"),
    (
        [pod("a", **with_resources(requests={"cpu": "2 cores"}))],
        r"Pod default/a: spec.containers\[0\].resources.requests.cpu: '2 cores' is not a quantity",
    ),
    ([pod("a", **with_resources(requests={"cpu": -1}))], "requests.cpu: -1 is negative"),
    ([pod("a", **with_resources(limits={"memory": "1GB"}))], "limits.memory: '1GB'"),
    (
        [pod("a", **with_resources(requests={"cpu": 2}, limits={"cpu": 1}))],
        r"containers\[0\].resources.requests.cpu: 2 is above the limit of 1",
    ),
    ([pod("a", containers=[])], "spec.containers: missing"),
    (
        [workload("Job", "j", pods=with_resources(limits={"memory": "1GB"}))],
        r"Job default/j: spec.template.spec.containers\[0\].resources.limits.memory",
    ),
    ([workload("Deployment", "d", replicas="3")], "Deployment default/d: spec.replicas: expected"),
    ([workload("StatefulSet", "s", replicas=2**31)], "spec.replicas: .*over 1,000,000 pods"),
    ([pod("a", priorityClassName="system-node-critcal")], "Did you mean 'system-node-critical'"),
    (
        [manifest("v1", "Node", "n", status={"capacity": {"cpu": "x"}})],
        "Node n: status.capacity.cpu",
    ),
    ([pod("a\x1b[2J", priority="high")], r"Pod default/a\\x1b\[2J: spec.priority"),
    ([manifest("berth.scheduler/v2", "Snapshot", "s")], "version berth.scheduler/v2.*Upgrade"),
]


@pytest.mark.parametrize(("content", "message"), MISTAKES, ids=[each[1] for each in MISTAKES])
def test_a_mistake_names_the_file_the_object_and_the_field(tmp_path, content, message):
    with pytest.raises(InputError, match=f"^{tmp_path}/input: .*{message}"):
        read_bytes(tmp_path, json.dumps(content) if isinstance(content, list) else content)


def places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places_in(value[key])


def test_a_value_of_the_wrong_type_anywhere_is_an_input_error(tmp_path):
    path = DATA / "manifests.yaml"
    refused = 0
    for each in map(parse_yaml, path.read_text().split("---\n")):
        for parent, key in list(places_in(each)):
            right = parent[key]
            for parent[key] in None, "x", [7]:
                try:
                    inputs = read(tmp_path, make_node("n1"), each)
                except InputError:
                    refused += 1
                else:
                    assert all(item.decode(Pod) for item in inputs.items if item.kind == "Pod")
            parent[key] = right

    assert refused > 300


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
TOWER = "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + BOMB, "aliases expand too far"),
        (HEAD + TOWER, "nested over 100"),
        (f"{HEAD}x: {'[' * 10**6}", "nested over 100"),
        (f"{HEAD}x:\n{'- ' * 10**5}x", "nested over 100"),
        ("[" * 10**6, "nested over 100"),
        (json.dumps(pod("a", x=['"]]\\', "@"])).replace('"@"', "[" * 99 + "]" * 99), "nested over"),
    ],
    ids=range(6),
)
def test_limits_on_nesting_and_aliases(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_bytes(tmp_path, text)


def test_brackets_in_text_are_not_nesting(tmp_path):
    assert of_kind(read(tmp_path, pod("a", meta={"annotations": {"a": '\\"[' * 500}})), "Pod")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)

    with pytest.raises(InputError, match="larger than 8 GiB"):
        read_inputs([str(tmp_path / "huge")], KINDS)


def test_progress_is_shown_only_on_a_terminal(tmp_path, monkeypatch, capsys):
    path = write(tmp_path, pod("a"))
    for is_terminal, shown in (False, ""), (True, "\r\x1b[KReading: 1 objects\r\x1b[K"):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        monkeypatch.setattr("berth.inputs.progress._SECONDS_BETWEEN_LINES", 600)
        with terminal_progress() as progress:
            read_inputs([path], KINDS, progress)
        assert capsys.readouterr() == ("", shown)


def test_pods_that_differ_only_in_metadata_are_defaulted_once_and_each_is_checked(
    tmp_path, monkeypatch
):
    defaulted, default_pod = [], Admission.default_pod
    monkeypatch.setattr(
        Admission, "default_pod", lambda *given: defaulted.append(default_pod(*given))
    )
    term = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    spread = [term | {"labelSelector": {}, "matchLabelKeys": ["app"]}]
    limit = {"limits": [{"type": "Container", "default": {"cpu": 1}}]}
    limits = manifest("v1", "LimitRange", "l", spec=limit)
    pods = [
        *(pod(name, meta={"labels": {"app": name}}) for name in "abc"),
        pod("d", meta={"namespace": "other"}),
        *(pod(n, meta={"labels": {"app": n}}, topologySpreadConstraints=spread) for n in "ef"),
    ]

    together = of_kind(read(tmp_path, limits, *pods), "Pod")

    assert len(defaulted) == 4
    for each in pods:
        assert of_kind(read(tmp_path, limits, each), "Pod").items() <= together.items()
    with pytest.raises(InputError, match=r"Pod default/b: metadata.labels\[v\]"):
        read(tmp_path, pod("a"), pod("b", meta={"labels": {"v": 1}}))
