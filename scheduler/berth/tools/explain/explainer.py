"""Puts the engine's answer and the plugins' advice together."""

from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from itertools import islice

from berth.config.load import Configuration
from berth.engine.dry_run import Answer, DryRun
from berth.engine.failure import AttemptError
from berth.engine.profile.profile import Profile
from berth.errors import RunError
from berth.framework.attempt import Rejection
from berth.model.pod import PODS, Pod
from berth.phrases import some
from berth.telemetry.identity import trace_id_of
from berth.terminal import printable
from berth.tools.explain.advisers import Advisers
from berth.tools.explain.changes import ChangeSearch, Found, Question
from berth.tools.explain.gangs import GangChanges, culprit_of, gang_of, others_placed, take_turns
from berth.tools.explain.new_nodes import NewNodes
from berth.tools.explain.node_groups import group_nodes
from berth.tools.explain.placing import profile_of
from berth.tools.explain.report import (
    ChangeKind,
    Explanation,
    Group,
    NodeResult,
    PodOutcome,
    Preemption,
    Reason,
)
from berth.tools.explain.steps import Step
from berth.tools.explain.subject import Subject
from berth.tools.simulate.notes import plugin_notes

_MAX_ELSEWHERE = 200


async def explain_pod(configuration: Configuration, subject: Subject) -> Explanation:
    """Raises `RunError` if a plugin fails, as the pod's real attempt would."""
    await subject.host.engine.periodic.run_due(subject.host.now())
    if not subject.bound_to:
        await take_turns(subject.host, subject.pod)
    return (await examine(configuration, subject))[0]


async def examine(
    configuration: Configuration, subject: Subject, *, seeks: bool = True
) -> tuple[Explanation, list[Found]]:
    """With the steps of its changes, if it `seeks` any."""
    host, pod = subject.host, subject.pod
    engine, cluster = host.engine, host.engine.cluster
    profile = profile_of(engine, pod)
    dry_run, advisers = DryRun(engine, host.now), Advisers(cluster, profile)
    try:
        answer = await dry_run.answer(pod, profile)
        trial = await dry_run.search_gang(pod, profile)
        if subject.bound_to and trial and trial.refusal:
            # What its gang would lack if it started again says nothing about this pod.
            answer, trial = await dry_run.alone(None).answer(pod, profile), None
        culprit = culprit_of(trial)
        stuck = culprit.pod if culprit else pod
        if trial is not None:
            # The other members' attempts must find it among them.
            engine.events.put(PODS, pod)
        with others_placed(engine, trial) if trial and culprit else nullcontext():
            if culprit is not None:
                alone = dry_run.alone(culprit.domain)
                answer.refusals = (await alone.answer(stuck, profile)).refusals
            refusals = answer.refusals
            pod_reasons = [
                Reason(
                    each.plugin,
                    [*each.status.reasons],
                    [detail.text for detail in advisers.details(stuck, each, [])],
                )
                for each in dict.fromkeys([*refusals.holds, *refusals.of_pod])
            ]
            groups, closest = group_nodes(cluster, stuck, refusals.of_nodes, advisers)
    except AttemptError as failure:
        raise RunError(printable(f"an attempt to place {pod.key} fails: {failure}")) from failure
    explanation = Explanation(
        pod=pod.key,
        outcome=_outcome(subject, answer),
        node=subject.bound_to or answer.node,
        message="" if subject.bound_to else answer.message,
        profile=profile.name,
        gang=gang_of(engine, trial) if trial and not trial.group.is_spare else None,
        pod_reasons=pod_reasons,
        groups=groups,
        trace_id=None if subject.is_new else f"{trace_id_of(pod.uid):032x}",
        landmarks=(answer.landmarks or {}) if answer.ranking else {},
        nodes=_node_results(subject, answer, groups),
    )
    found: list[Found] = []
    if explanation.node is None and seeks:
        if answer.victims:
            victims = [victim.key for victim in answer.victims]
            explanation.preemption = Preemption(answer.nominated_node, victims)
        # Where only the pod itself is refused, a node that has no other objection is closest.
        refused = {name for group in groups for name in group.nodes}
        clear = [cluster.nodes[each.name] for each in explanation.nodes if each.name not in refused]
        question = Question(engine, dry_run, advisers, profile, pod, NewNodes(host))
        if trial is not None and trial.refusal is not None:
            found = await GangChanges(question).run(trial)
        else:
            search = ChangeSearch(question)
            found = await search.run(clear[:1] + closest)
            if search.unmovable and not any(each.change.moved for each in found):
                # The pods on nodes that are further from fitting may have somewhere to go.
                tried = {each.name for each in closest}
                others = (name for each in groups for name in each.nodes if name not in tried)
                found = await search.run([cluster.nodes[name] for name in others])
            moved = {key for each in found for key in each.change.moved}
            explanation.unmovable = [key for key in search.unmovable if key not in moved]
        found = [_with_elsewhere(each, question, stuck, refusals.of_nodes) for each in found]
        explanation.changes = [each.change for each in found]
    explanation.faults = [
        *(f"Some reasons may be missing: {fault}." for fault in refusals.faults),
        *advisers.faults.values(),
    ]
    explanation.notes = [
        *(note.text for note in answer.notes),
        *_notes_on_pod(subject, answer, profile),
        *configuration_notes(configuration),
        *_notes_on_profile(profile, explanation),
        *explanation.faults,
        *plugin_notes(host),
    ]
    return explanation, found


def _with_elsewhere(
    found: Found, question: Question, pod: Pod, refused: Mapping[Rejection, list[int]]
) -> Found:
    step, cluster = found.steps[0] if found.steps else None, question.engine.cluster
    if not (step and step.suggestion.node and found.change.kind is ChangeKind.CLUSTER):
        return found
    done = {each.node for each in found.steps}
    nodes = (
        (r, cluster.node_at(row)) for r in refused if r.plugin == step.plugin for row in refused[r]
    )
    others = (
        Step.of(step.plugin, suggestion, node.name)
        for rejection, node in islice(nodes, _MAX_ELSEWHERE)
        if node.name not in done
        for suggestion in question.advisers.suggestions(pod, rejection, node)
    )
    alike = (each for each in others if (each.form, each.kind) == (step.form, step.kind))
    return found._replace(elsewhere=tuple(alike))


def _outcome(subject: Subject, answer: Answer) -> PodOutcome:
    if subject.bound_to:
        return PodOutcome.BOUND
    if answer.refusals.holds:
        return PodOutcome.HELD
    return PodOutcome.UNSCHEDULABLE if answer.node is None else PodOutcome.FITS


def _node_results(subject: Subject, answer: Answer, groups: list[Group]) -> list[NodeResult]:
    results = {
        c.node: NodeResult(c.node, True, [], c.scores, c.total, c.figures) for c in answer.ranking
    }
    everywhere = [reason for each in answer.refusals.of_pod for reason in each.status.reasons]
    for group in groups:
        own = [reason for each in group.reasons for reason in each.reasons]
        reasons = list(dict.fromkeys(everywhere + own))
        results |= {name: NodeResult(name, False, reasons, {}, 0) for name in group.nodes}
    for name in sorted(subject.host.engine.cluster.nodes.keys() - results.keys()):
        results[name] = NodeResult(name, False, list(dict.fromkeys(everywhere)), {}, 0)
    return list(results.values())


def _notes_on_pod(subject: Subject, answer: Answer, profile: Profile) -> Iterator[str]:
    pod, cluster = subject.pod, subject.host.engine.cluster
    if pod.spec.node_name:
        yield "It sets spec.nodeName, so no scheduler will see it. Its node's kubelet decides."
    elif pod.spec.scheduler_name != profile.name:
        yield (
            f"Its scheduler is {pod.spec.scheduler_name}, and this is how the profile "
            f"{profile.name} sees it. If their settings differ, pass --config."
        )
    if pod.terminating:
        yield "It is being deleted."
    if subject.is_new and any(each.claim or each.ephemeral for each in pod.spec.volumes):
        yield "Claims that a controller could bind or provision are taken to be bound."
    if answer.node is not None and answer.node == pod.status.nominated_node_name:
        yield f"Room was made for it on {answer.node}, so it goes there whatever the scores."
    elif answer.node is not None and answer.ranking and answer.ranking[0].node != answer.node:
        yield "The ranking is for this pod alone. Its gang's other members change where it goes."
    refused = {row for rows in answer.refusals.of_nodes.values() for row in rows}
    promises = [
        f"{other.key} on {node.name}"
        for node in map(cluster.node_at, sorted(refused & {*cluster.nominations.rows().tolist()}))
        for other in cluster.nominations.ahead_of(pod, node.name)
        if not cluster.nominations.held_for(other)
    ]
    if promises:
        yield f"Room that is held for preempting pods counts as used: {some(promises)}."


def configuration_notes(configuration: Configuration) -> Iterator[str]:
    if extenders := len(configuration.file.extenders):
        yield (
            f"The configuration's extenders ({extenders}) were not consulted. They may refuse "
            "nodes, change the scores or veto evictions."
        )


def _notes_on_profile(profile: Profile, explanation: Explanation) -> Iterator[str]:
    if 0 < (percentage := profile.spec.percentage_of_nodes_to_score) < 100:
        yield f"Every node is scored here. In a large cluster the daemon scores {percentage}%."
    if explanation.outcome is PodOutcome.UNSCHEDULABLE:
        for name, _ in profile.post_filter:
            if name not in dict(profile.previews):
                yield f"{name} might make room for the pod, but offers no preview."
    elif explanation.outcome is PodOutcome.FITS and profile.binding.permit:
        names = ", ".join(name for name, _ in profile.binding.permit)
        yield f"Permit was not run: {names} may yet hold it."
