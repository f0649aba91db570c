"""The parts of `berth ui` that need no browser. tests/browser has the rest."""

import socket
from random import Random

import msgspec
import pytest
from click.testing import CliRunner

from berth.cli import main
from berth.model.decode import from_plain
from berth.model.node import NODES, Node
from berth.model.pod import PODS, Pod
from berth.testing import make_node, make_pod
from berth.tools.ui.abridging import MOST_BYTES, abridged
from berth.tools.ui.picture import Picture
from berth.tools.ui.questions import Flags, Question


@pytest.mark.parametrize("seed", range(5))
def test_a_page_that_takes_only_changes_has_what_a_new_one_would(seed):
    random, picture, objects = Random(seed), Picture(), {}
    held, version = {}, 0
    for _ in range(300):
        name, on = f"n{random.randrange(4)}", random.choice(["", "n0", "n1", "n2"])
        extra = random.choice([{}, {"example.com/gpu": 2}])
        node = make_node(name, labels={"pool": random.choice("ab")}, allocatable=extra)
        pod = make_pod(
            f"p{random.randrange(9)}", requests={"cpu": random.randrange(3)}, nodeName=on
        )
        pod["status"] = {"phase": random.choice(["Running", "Running", "Succeeded"])}
        resource, item = random.choices(
            [(NODES, from_plain(node, Node)), (PODS, from_plain(pod, Pod))], [1, 4]
        )[0]
        is_put = random.random() < 0.8
        (picture.put if is_put else picture.delete)(resource, item)
        objects[resource, item.key] = item if is_put else None
        if random.random() < 0.5:
            continue
        news = picture.tiles("pool", version)
        held = ({} if news.is_whole else held) | {tile.name: tile for tile in news.tiles}
        version = news.version

        nodes = [each for each in objects.values() if isinstance(each, Node)]
        pods = [p for p in objects.values() if isinstance(p, Pod) and p.status.phase == "Running"]
        assert held.keys() == {each.name for each in nodes}
        assert news.pending == sum(not each.spec.node_name for each in pods)
        for node in nodes:
            here = [each.requests["cpu"] for each in pods if each.spec.node_name == node.name]
            tile = held[node.name]
            assert (tile.group, tile.requested[:3]) == (
                node.labels["pool"],
                [sum(here), 0, len(here)],
            )
            assert tile.allocatable == [node.allocatable.get(each, 0) for each in news.resources]
    assert not picture.tiles("pool", picture.tiles("pool", 0).version).tiles


def test_an_answer_of_any_size_is_cut_to_fit_and_says_what_it_lost():
    cause = {"count": 9000, "pods": [f"default/{'x' * 200}{n}" for n in range(9000)]}
    short = abridged({"causes": [cause] * 9, "ok": False}, {"pods": 9000})

    assert MOST_BYTES / 2 < len(msgspec.json.encode(short)) <= MOST_BYTES
    assert short["ok"] is False
    assert short["causes"][0]["pods_total"] == short["causes"][0]["count"] == 9000
    assert abridged(small := {"pods": ["a"], "scores": {"a": 1}}, {}) == small


@pytest.mark.parametrize("kind", Question.__args__, ids=lambda kind: kind.__name__)
def test_no_text_of_a_question_becomes_a_flag(kind):
    question = kind(**dict.fromkeys(kind.__struct_fields__, "--apply"))
    for words in question.commands(Flags([], [], [], []), "folder"):
        assert "--apply" not in words[: [*words, "--"].index("--")]


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--jaeger=javascript:alert(1)"], "is not a web address"),
        (["--from=x", "--daemon=https://127.0.0.1:1"], "Drop --from or --daemon"),
        (["--from=no-such-file"], "no-such-file: cannot be read"),
        (["--kubeconfig=no-such-file"], "To read files instead, pass --from FILE"),
    ],
)
def test_bad_flags_end_it_before_it_prints_an_address(flags, problem):
    result = CliRunner().invoke(main, ["ui", "--no-browser", *flags])
    assert (result.exit_code, result.stdout) == (2, "")
    assert problem in result.stderr


def test_a_port_that_is_taken_names_the_fix():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = "--from=x", f"--port={taken.getsockname()[1]}"
        result = CliRunner().invoke(main, ["ui", "--no-browser", *flags])
    assert result.exit_code == 1
    assert "Pass another --port" in result.stderr
