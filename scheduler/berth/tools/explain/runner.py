"""From the command line's options to an answer."""

from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from berth.config.load import Configuration
from berth.errors import InputError, RunError
from berth.inputs import kinds
from berth.inputs.files.reader import read_inputs
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item
from berth.inputs.progress import Progress
from berth.inputs.workloads.owned_pods import OwnedPods
from berth.inputs.workloads.references import find_workload, kind_named, unknown
from berth.kube.kubeconfig import current_namespace
from berth.model.pod import Pod
from berth.phrases import some
from berth.terminal import printable
from berth.tools.explain.backlog import Backlog
from berth.tools.explain.explainer import configuration_notes, explain_pod
from berth.tools.explain.history import add_history, history_alone
from berth.tools.explain.logs import LogSearch
from berth.tools.explain.options import Options
from berth.tools.explain.quota_causes import QuotaCauses
from berth.tools.explain.recorded import Daemon, NoRecordError
from berth.tools.explain.replicas import Replicas
from berth.tools.explain.report import Cause, CauseKind, Explanation, History, Pending, PodOutcome
from berth.tools.explain.subject import find_pod, load_cluster, load_subject, without_pods
from berth.tools.explain.targets import (
    Targets,
    applied_workloads,
    named_workload,
    unapplied_pods,
)
from berth.tools.explain.uncreated import uncreated
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.notes import plugin_notes

_POD = ("pod", "pods", "po")
_NOT_ESTIMATED = CauseKind.FITS, CauseKind.OTHER_SCHEDULER, CauseKind.ERROR
_ONE_POD = "--logs is for one pod, not for a workload. Name one of its pods."
_HOW_TO_RECALL = "For the decision as Berth made it, pass --daemon URL or --logs FILE."


@dataclass(frozen=True)
class Runner:
    options: Options
    #: As -n gave it, or "".
    namespace: str
    progress: Progress | None = None

    async def name(self, parts: Sequence[str], logs: Sequence[str]) -> Explanation | History:
        """`parts` are those of POD, NAMESPACE/POD, KIND/NAME or NAMESPACE/KIND/NAME."""
        *path, name = parts
        # kubectl writes pod/NAME.
        if path and path[-1] in _POD[: 1 + len(path)]:
            path.pop()
        elif len(path) == 2 or (path and self.namespace not in ("", path[0])):
            return await self._workload(parts, logs)
        namespace = self._one_namespace(path[0] if path else "")
        may_be_workload = len(parts) == 2 and path and kind_named(path[0])
        if logs:
            search = LogSearch(name, logs)
            logged = search.keys()
            hint = _ONE_POD if may_be_workload and "/".join(parts) not in logged else ""
            return await self._with_logs(namespace, name, search, hint)
        daemon = await self.options.connect()
        configuration, inputs = await self.options.read(self.progress)
        namespace = namespace or self._usual_namespace()
        if may_be_workload and not _has_pod(inputs, namespace, name):
            return await self._named(configuration, inputs, parts, daemon)
        return await self._pod(configuration, inputs, namespace, name, daemon)

    async def files(self, paths: Sequence[str]) -> Explanation:
        configuration, cluster = await self.options.read(self.progress)
        inputs = read_inputs(
            paths, cluster.kinds, self.progress, namespace=self._usual_namespace(), over=cluster
        )
        explanation = await self._replicas(configuration, applied_workloads(cluster, inputs, paths))
        known = _namespaces(cluster)
        given = {each[3] for each in inputs.applied if each[:2] == kinds.NAMESPACE}
        if known and (new := {each.namespace for each in explanation.workloads} - known - given):
            note = f"The cluster has no namespace {some(sorted(new))}. It is taken to be empty."
            explanation.notes.append(printable(note))
        explanation.uncounted = [each for each in inputs.uncounted if each not in cluster.uncounted]
        explanation.all_fit = explanation.all_fit and not explanation.uncounted
        return explanation

    async def pending(self) -> Pending:
        configuration, inputs = await self.options.read(self.progress)
        if self.namespace and (known := _namespaces(inputs)) and self.namespace not in known:
            raise unknown("namespace", self.namespace, sorted(known))
        quotas, unapplied = QuotaCauses(inputs, self.namespace), unapplied_pods(inputs)
        items = without_pods(inputs.items, unapplied)
        async with self._host(configuration, inputs, items) as host:
            backlog = Backlog(configuration, host, self.namespace)
            causes = await backlog.causes([e for e in unapplied if e not in quotas.refused], quotas)
            notes = [*backlog.notes, *configuration_notes(configuration), *plugin_notes(host)]
        waiting = [each for each in causes if each.kind not in _NOT_ESTIMATED]
        keys = [key for each in waiting for key in each.pods]
        found = await self.options.estimates(configuration, inputs, keys, self.progress)
        for cause in waiting:
            cause.estimates = found.among(cause.pods)
        notes += found.notes_for_many
        causes += _not_admitted(inputs, self.namespace)
        causes.sort(key=lambda each: -each.count)
        if rolling := some(
            f"{kind} {namespace}/{name}" for _, kind, namespace, name in inputs.outdated
        ):
            notes.append(printable(f"Rollouts are not played here. Ask about each: {rolling}."))
        return Pending(
            namespace=self.namespace or None,
            count=sum(each.count for each in causes),
            all_fit=all(each.kind is CauseKind.FITS for each in causes),
            causes=causes,
            kubernetes=inputs.rules,
            notes=[*notes, *quotas.notes, *inputs.notes],
        )

    def _one_namespace(self, written: str) -> str:
        if written and self.namespace not in ("", written):
            raise InputError(
                f"the name says {written!r}, and -n says {self.namespace!r}. Remove -n."
            )
        return written or self.namespace

    def _usual_namespace(self) -> str:
        endpoint = self.options.endpoint
        if self.namespace or self.options.sources:
            return self.namespace or "default"
        return current_namespace(endpoint.files(), endpoint.context) or "default"

    async def _workload(self, parts: Sequence[str], logs: Sequence[str]) -> Explanation:
        if len(parts) == 3 or not kind_named(parts[0]):
            self._one_namespace(parts[0])
        if logs:
            raise InputError(_ONE_POD)
        daemon = await self.options.connect()
        return await self._named(*await self.options.read(self.progress), parts, daemon)

    async def _named(
        self,
        configuration: Configuration,
        inputs: Inputs,
        parts: Sequence[str],
        daemon: Daemon | None,
    ) -> Explanation:
        reference = "/".join(
            [self.namespace, *parts] if self.namespace and len(parts) == 2 else parts
        )
        try:
            cron_jobs = [each for each in inputs.items if each.kind_id == kinds.CRON_JOB]
            owned, usual = OwnedPods(inputs.items), self._usual_namespace()
            workload = find_workload(owned, reference, usual, cron_jobs)
        except InputError as error:
            # A note may say that the user is not allowed to list such workloads.
            raise InputError(" ".join([str(error), *inputs.notes])) from error
        return await self._replicas(configuration, named_workload(inputs, workload), daemon)

    async def _replicas(
        self, configuration: Configuration, targets: Targets, daemon: Daemon | None = None
    ) -> Explanation:
        inputs = targets.inputs
        pending = [item for each in targets.each for item in each.pending]
        async with self._host(
            configuration, inputs, without_pods(inputs.items, pending, targets.unapplied)
        ) as host:
            explanation, pod = await Replicas(configuration, host, targets).explain()
        await self._estimate_replicas(configuration, targets, explanation)
        if daemon is not None and pod is not None and explanation.trace_id is not None:
            await _add_record(explanation, pod, daemon)
        return _finished(explanation, inputs)

    async def _estimate_replicas(
        self, configuration: Configuration, targets: Targets, explanation: Explanation
    ) -> None:
        short = [
            (result, [*dict.fromkeys([*(each.key for each in target.pending), result.next_pod])])
            for target, result in zip(targets.each, explanation.workloads, strict=True)
            if result.next_pod
        ]
        keys = [key for _, each in short for key in each]
        found = await self.options.estimates(configuration, targets.inputs, keys, self.progress)
        for result, own in short:
            result.estimates = found.among(own)
        for each in explanation, *(result.next for result, _ in short):
            if each is not None and each.node is None and keys:
                each.estimate = found.of_pod(each.pod)
        explanation.notes += found.notes

    async def _pod(
        self,
        configuration: Configuration,
        inputs: Inputs,
        namespace: str,
        name: str,
        daemon: Daemon | None,
    ) -> Explanation:
        item = find_pod(inputs.items, namespace, name)
        subject = load_subject(
            configuration, [*inputs.succeeded, *inputs.items], item, self.progress
        )
        self.options.set_clock(subject.host, inputs)
        try:
            explanation = await explain_pod(configuration, subject)
        finally:
            await subject.host.close()
        if explanation.node is None:
            found = await self.options.estimates(configuration, inputs, [item.key], self.progress)
            explanation.estimate = found.of_pod(item.key)
            explanation.notes += found.notes
        if daemon is not None:
            await _add_record(explanation, subject.pod, daemon)
        elif explanation.outcome is PodOutcome.BOUND:
            explanation.notes.append(_HOW_TO_RECALL)
        return _finished(explanation, inputs)

    async def _with_logs(
        self, namespace: str, name: str, search: LogSearch, hint: str
    ) -> Explanation | History:
        """The logs answer by themselves, unless a cluster that was asked for cannot be read."""
        options, usual = self.options, "default"
        daemon = await options.connect()
        try:
            usual = self._usual_namespace()
            configuration, inputs = await options.read(self.progress)
        except (InputError, RunError) as error:
            if (
                options.sources
                or options.kubeconfig
                or options.context
                or options.master
                or options.config
            ):
                raise
            why = f"This is from the logs alone, as no cluster was read: {error}"
            return history_alone(search, namespace, name, usual, hint or why)
        if not _has_pod(inputs, namespace or usual, name):
            why = "The cluster has no such pod now, or it has finished."
            return history_alone(search, namespace or usual, name, usual, hint or why)
        explanation = await self._pod(configuration, inputs, namespace or usual, name, daemon)
        explanation.notes = [each for each in explanation.notes if each != _HOW_TO_RECALL]
        add_history(explanation, search)
        return explanation

    @asynccontextmanager
    async def _host(
        self, configuration: Configuration, inputs: Inputs, items: Iterable[Item]
    ) -> AsyncIterator[MemoryHost]:
        host = load_cluster(configuration, [*inputs.succeeded, *items], self.progress)
        self.options.set_clock(host, inputs)
        try:
            yield host
        finally:
            await host.close()


def _namespaces(inputs: Inputs) -> set[str]:
    """Empty if they could not be listed."""
    return {each.name for each in inputs.items if each.kind_id == kinds.NAMESPACE}


def _not_admitted(inputs: Inputs, namespace: str) -> list[Cause]:
    by_reason: dict[str, Counter[str]] = defaultdict(Counter)
    for item, pods, why in uncreated(inputs):
        if namespace in ("", item.namespace):
            by_reason[why][f"{item.namespace}/{item.kind.lower()}/{item.name}"] = pods
    return [
        Cause(
            kind=CauseKind.NOT_ADMITTED,
            reasons=[why],
            message=why,
            count=counts.total(),
            workloads=dict(counts.most_common()),
            pods=[],
        )
        for why, counts in by_reason.items()
    ]


def _has_pod(inputs: Inputs, namespace: str, name: str) -> bool:
    return any(i.name == name and i.identity == (*kinds.POD, namespace, name) for i in inputs.items)


def _finished(explanation: Explanation, inputs: Inputs) -> Explanation:
    explanation.kubernetes = inputs.rules
    explanation.notes = list(dict.fromkeys([*explanation.notes, *inputs.notes]))
    return explanation


async def _add_record(explanation: Explanation, pod: Pod, daemon: Daemon) -> None:
    try:
        explanation.recorded = await daemon.last_decision(pod)
    except NoRecordError as error:
        explanation.notes.append(f"No recorded decision: {error}")
