"""An explanation changes nothing, agrees with a real attempt, and checks plugins' advice."""

import asyncio

from berth.config.load import parse_configuration
from berth.engine.dry_run import DryRun
from berth.framework import Detail, Plugin, Point, Remedy, StepAside, Suggestion
from berth.framework.registry import Registry
from berth.testing import make_node, make_pod
from berth.tools.explain.explainer import explain_pod
from berth.tools.explain.subject import load_subject
from tests.support.explain import GPU_TAINT, placed
from tests.support.live import configuration
from tests.support.simulated import as_item, simulated


def subject_among(objects, *plugins):
    enabled = [{"name": each.__name__} for each in plugins]
    profile = {"schedulerName": "berth", "plugins": {"multiPoint": {"enabled": enabled}}}
    registry = Registry({each.__name__: each for each in plugins})
    parsed = parse_configuration(configuration(profiles=[profile]), registry)
    items = [as_item(each) for each in objects]
    return parsed, load_subject(parsed, items, items[-1])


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
    assert subject.host.decisions == subject.host.events == []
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

    answer = await DryRun(engine, subject.host.now).answer(subject.pod, engine.profiles["berth"])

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
    assert not subject.host.events
    assert found.notes == [
        "Licence might make room for the pod, but offers no preview.",
        "Mumbler could not give its advice (ValueError: lost for words).",
    ]
