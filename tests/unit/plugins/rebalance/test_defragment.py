from berth.testing import make_pod
from tests.support.moves import GPU, anchor, apart, app, blocked, moved, node, plan

RACK = "example.com/rack"
DEFERRED = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Deferred"}]}


def waiting(name, gpus=8, **options):
    pod = make_pod(name, requests={GPU: gpus}, **options)
    pod["spec"]["containers"][0]["resources"]["limits"] = {GPU: gpus}
    return pod


def gpu_nodes(names):
    return [node(name, 64, gpus=8, labels={RACK: name[0]}) for name in names]


def gang(size, **terms):
    notes = {"gang": "train", "gang-size": str(size), **terms}
    notes = {f"berth.scheduler/{key.replace('_', '-')}": text for key, text in notes.items()}
    return [waiting(f"train-{number}", annotations=notes) for number in range(size)]


def test_three_moves_free_a_node_for_eight_gpus():
    running = [app(f"job-{name}", *name * 3, gpus=2) for name in "abcdef"]

    found = plan("defragment", gpu_nodes("abcdef"), running, waiting("large"))

    (room,) = found["rooms"]
    assert [each["from"] for each in found["moves"]] == [room["node"]] * 3
    assert (found["before"]["pods_without_room"], found["after"]["pods_without_room"]) == (1, 0)


def test_the_node_that_takes_the_fewest_moves_is_cleared_of_no_more_than_is_needed():
    pods = app("one", *"aaaa", gpus=1), app("two", "b", "c", gpus=4), app("cpu", "b", "c")

    found = plan("defragment", gpu_nodes("abc"), *pods, waiting("large"))

    assert list(moved(found)) in (["two-0"], ["two-1"])


def test_another_node_is_cleared_if_the_cheapest_pod_has_nowhere_to_go():
    pods = app("tied", *"aa", gpus=1, nodeSelector={RACK: "a"}), app("free", *"bbb", gpus=1)

    found = plan("defragment", gpu_nodes("ab"), *pods, waiting("large"))

    assert found["rooms"] == [{"pod": "default/large", "node": "b"}]


def test_nobody_loses_their_place():
    found = plan("defragment", gpu_nodes("abc"), app("job", *"abc", gpus=5), waiting("large"))

    assert found["moves"] == []
    assert "would have to move, but no other node can take it" in blocked(found)["large"]


def test_a_pod_that_fits_needs_no_move_and_keeps_its_room_from_the_next():
    pods = app("job", "a", "b", gpus=4), waiting("first", priority=1), waiting("second")

    found = plan("defragment", gpu_nodes("abc"), *pods)

    assert len(found["moves"]) == 1
    assert found["rooms"][0]["pod"] == "default/second"
    assert "c" not in moved(found).values()


def test_a_rival_makes_way_though_there_is_room():
    shy = make_pod("shy", **apart("web"))

    found = plan("defragment", node("a"), node("b"), app("web", "a", "b"), app("x", "a", "b"), shy)

    assert [name[:3] for name in moved(found)] == ["web"]


def test_a_pod_that_no_node_would_ever_take_moves_nobody():
    lost = waiting("lost", nodeSelector={"pool": "none"})

    found = plan("defragment", gpu_nodes("ab"), app("job", "a", "b", gpus=2), lost)

    assert found["moves"] == []
    assert "didn't match Pod's node affinity/selector" in blocked(found)["lost"]


def test_only_the_pod_that_was_named_gets_room():
    cluster = [gpu_nodes("abcd"), app("job", *"abcd", gpus=2), waiting("x"), waiting("y")]

    assert len(plan("defragment", cluster)["rooms"]) == 2
    assert [r["pod"] for r in plan("defragment", cluster, flags=["--pod=y"])["rooms"]] == [
        "default/y"
    ]


def test_a_gang_gets_the_rack_that_is_cheapest_to_clear():
    nodes = gpu_nodes(["a1", "a2", "a3", "b1", "b2", "b3", "c1"])
    running = app("job", "a1", "a1", "a2", "a3", "b1", "b3", "c1", gpus=1)

    found = plan("defragment", nodes, running, gang(3, gang_topology=RACK))

    assert sorted(each["from"] for each in found["moves"]) == ["b1", "b3"]
    assert sorted(each["node"] for each in found["rooms"]) == ["b1", "b2", "b3"]


def test_a_gang_gets_a_rack_for_each_subgroup():
    nodes = gpu_nodes(["a1", "a2", "b1", "b2", "c1", "c2"])
    running = app("job", "a1", "b1", "c1", "c2", gpus=1)
    members = gang(4, subgroup_by="rank", subgroup_size="2", subgroup_topology=RACK)

    found = plan("defragment", nodes, running, members)

    assert sorted(each["from"] for each in found["moves"]) == ["a1", "b1"]
    assert len(found["rooms"]) == 4


def test_no_room_is_made_for_part_of_a_gang():
    running = app("job", "a", "b", gpus=1), anchor("c", gpus=1)

    found = plan("defragment", gpu_nodes("abc"), *running, gang(3))

    assert found["moves"] == []
    assert len(found["blocked"]) == 3


def test_a_deferred_resize_gets_its_room_from_the_smallest_pod_that_will_do():
    growing = anchor("a", 3, status=DEFERRED)
    others = app("small", "a", "b", cpu="500m"), app("mid", "a", "b"), app("big", "a", "b", cpu=2)

    found = plan("defragment", node("a", 5.5), node("b", 8), growing, *others)

    assert moved(found) == {"mid-0": "b"}
    assert found["moves"][0]["reason"] == "to make room for the resize of default/anchor-a-0"
    assert (found["before"]["pods_without_room"], found["after"]["pods_without_room"]) == (1, 0)


def test_a_full_cluster_is_not_searched():
    found = plan("defragment", gpu_nodes("ab"), app("job", "a", "b", gpus=5), waiting("large"))

    assert blocked(found) == {"large": "all the nodes together have too little free room for it"}
