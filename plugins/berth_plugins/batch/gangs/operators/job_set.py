"""A JobSet is a gang of Jobs. Those that wait for others to complete are a later gang."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product

from berth.framework import Cluster, Placement, Pod
from berth.framework.objects import KubeObject, Model
from berth_plugins.batch.gangs.description import Part, Path, Terms, Topology
from berth_plugins.batch.gangs.jobs import JOBS
from berth_plugins.batch.gangs.operators.owners import Asked, Demand, Owner, owner_kind
from berth_plugins.batch.gangs.operators.templates import Exclusive, Meta, Template, key_of
from berth_plugins.batch.gangs.unborn.stand_ins import MAX_STAND_INS
from berth_plugins.common.counters import count_down

_PREFIX = "jobset.sigs.k8s.io/"
LABEL, _UID, _ATTEMPT = f"{_PREFIX}jobset-name", f"{_PREFIX}jobset-uid", f"{_PREFIX}restart-attempt"
_REPLICATED, _JOB, _KEY = f"{_PREFIX}replicatedjob-name", f"{_PREFIX}job-index", f"{_PREFIX}job-key"
_PRIORITY, _INDEX = f"{_PREFIX}priority", "batch.kubernetes.io/job-completion-index"
_EXCLUSIVE = "alpha.jobset.sigs.k8s.io/exclusive-topology"
_BY_SELECTOR = "alpha.jobset.sigs.k8s.io/node-selector"


class _JobSpec(Model, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    template: Template = Template()


class _JobTemplate(Model, frozen=True):
    metadata: Meta = Meta()
    spec: _JobSpec = _JobSpec()


class _Dependency(Model, frozen=True):
    name: str = ""
    status: str = ""


class _Replicated(Model, frozen=True):
    name: str = ""
    replicas: int = 1
    template: _JobTemplate = _JobTemplate()
    depends_on: tuple[_Dependency, ...] = ()


class _Startup(Model, frozen=True):
    startup_policy_order: str = ""


class _Spec(Model, frozen=True):
    replicated_jobs: tuple[_Replicated, ...] = ()
    startup_policy: _Startup = _Startup()


@dataclass(frozen=True)
class _Jobs:
    """One replicated job."""

    name: str
    count: int
    size: int
    template: Template
    #: The label of a domain that each takes for itself, and that its first pod chooses.
    topology: str
    #: Whether they are made only once others are ready.
    waits: bool
    #: The first replicated job of its gang, or "" in the JobSet's first gang.
    stage: str


class JobSet(KubeObject, frozen=True):
    spec: _Spec = _Spec()

    @cached_property
    def jobs(self) -> dict[str, _Jobs]:
        """Those that wait for the same ones to complete can start together."""
        found: dict[str, _Jobs] = {}
        # Sets of replicated jobs, as bits.
        own: dict[str, int] = {}
        awaited: dict[str, int] = {}
        stages = {0: ""}
        for number, each in enumerate(self.spec.replicated_jobs):
            own[each.name], before = 1 << number, 0
            for other in each.depends_on:
                before |= awaited.get(other.name, 0)
                before |= own.get(other.name, 0) if other.status == "Complete" else 0
            awaited[each.name] = before
            waits = any(other.status != "Complete" for other in each.depends_on)
            waits |= number > 0 and self.spec.startup_policy.startup_policy_order == "InOrder"
            spec, notes = each.template.spec, each.template.metadata.annotations
            notes = self.annotations | notes
            size = min(
                spec.parallelism, spec.parallelism if spec.completions is None else spec.completions
            )
            topology = "" if _BY_SELECTOR in notes else notes.get(_EXCLUSIVE, "")
            stage = stages.setdefault(before, each.name)
            if size > 0 and each.replicas > 0:
                found[each.name] = _Jobs(
                    each.name, each.replicas, size, spec.template, topology, waits, stage
                )
        return found

    def stage_of(self, pod: Pod) -> str:
        jobs = self.jobs.get(pod.labels[_REPLICATED])
        return jobs.stage if jobs else ""


JOB_SETS = owner_kind("jobset.x-k8s.io/v1alpha2", "JobSet", JobSet)


@dataclass(frozen=True)
class _Parts:
    #: By replicated job.
    sizes: Mapping[str, int]
    topologies: Mapping[str, str]
    #: By a Job's name after the JobSet's, those that have another size by now.
    others: Mapping[str, int]

    def __call__(self, pod: Pod) -> Path:
        name, replicated = _job_of(pod), pod.labels[_REPLICATED]
        size = self.others.get(name, self.sizes.get(replicated, 0))
        topology = self.topologies.get(replicated)
        return (Part(name, size, topology=Topology(topology) if topology else None),)


class ChildJobs:
    """Get it from `cluster.shared` before any pod is bound."""

    def __init__(self, cluster: Cluster) -> None:
        #: The UIDs of the JobSets' Jobs whose first pod is bound.
        self.led = Counter[str]()
        self._signals = [cluster.objects(JOBS).signal, cluster.objects(JOB_SETS).signal]
        self._last: tuple[object, Mapping[str, int]] = None, {}
        cluster.follow_committed(self._committed)

    def waves(self, asked: Asked, found: JobSet, jobs: Sequence[_Jobs]) -> Mapping[str, int]:
        """The last answer is kept, since each of a gang's binds asks again."""
        basis = asked.gang.key, len(asked.succeeded), [each.version for each in self._signals]
        if self._last[0] != basis:
            self._last = basis, dict(_waves(asked, found, jobs))
        return self._last[1]

    def _committed(self, old: Placement | None, new: Placement | None) -> None:
        if new and (job := _led_by(new.pod)):
            self.led[job] += 1
        if old and (job := _led_by(old.pod)):
            count_down(self.led, job)


def _led_by(pod: Pod) -> str:
    meta = pod.metadata
    is_leader = LABEL in meta.labels and meta.labels.get(_INDEX) == "0"
    is_bound = is_leader and pod.spec.node_name and not pod.terminating
    return owner.uid if is_bound and (owner := meta.controller) else ""


def owner_of(pod: Pod, kind: str) -> Owner | None:
    if kind != "Job" or _REPLICATED not in pod.labels:
        return None
    return Owner(JOB_SETS, pod.labels[LABEL], pod.labels.get(_UID, ""), _demand, _suffix)


def _suffix(pod: Pod, found: JobSet | None) -> str:
    stage = found.stage_of(pod) if found else ""
    return f"{stage and '/'}{stage}@{pod.labels.get(_ATTEMPT, '')}"


def _job_of(pod: Pod) -> str:
    return f"{pod.labels[_REPLICATED]}-{pod.labels.get(_JOB, '')}"


def _demand(asked: Asked, found: JobSet) -> Demand:
    gang, stage = asked.gang, found.stage_of(asked.pod)
    jobs = [each for each in found.jobs.values() if each.stage == stage]
    present = {each.name.removeprefix(f"{found.name}-") for each in gang.owners if each}
    present.add(_job_of(asked.pod))
    children = asked.cluster.shared(ChildJobs)
    waves = children.waves(asked, found, jobs)
    begun = {name.rpartition("-")[0] for name in (*present, *waves)}
    due = [each for each in jobs if each.name in begun or not each.waits]
    sizes = {each.name: 1 if each.topology else each.size for each in due}
    topologies = {each.name: each.topology for each in jobs}
    size = sum(each.count * sizes[each.name] for each in due)
    whole = sum(each.count * each.size for each in jobs)
    if asked.is_new and not waves and whole - size <= MAX_STAND_INS:
        parts = _Parts({each.name: each.size for each in jobs}, topologies, {})
        coming = [each for each in jobs if each.waits and each.name not in begun]
        count = len(present) + sum(each.count for each in coming)
        terms = Terms(max(whole, 1), min_parts=count, path_of=parts, are_parts_implied=True)
        # Stand-ins are costly to make, and of no use until the first pods all exist.
        if not size <= len(gang.pending) + (asked.pod.uid not in gang.pending) < whole:
            return Demand(terms)
        return Demand(terms, partial(_later, asked.pod, jobs, {each.name for each in coming}))
    # An exclusive Job's followers are refused until its leader is bound.
    others = {n: min(wave, sizes[n.rpartition("-")[0]]) for n, wave in waves.items()}
    for owner in (each for each in gang.owners if each and each.uid in children.led):
        name = owner.name.removeprefix(f"{found.name}-")
        if topologies.get(replicated := name.rpartition("-")[0]):
            others[name] = waves.get(name, found.jobs[replicated].size)
    size += sum(own - sizes.get(name.rpartition("-")[0], 0) for name, own in others.items())
    parts = _Parts(sizes, topologies, others)
    return Demand(Terms(max(size, 1), path_of=parts, are_parts_implied=True))


def _waves(asked: Asked, found: JobSet, jobs: Sequence[_Jobs]) -> Iterator[tuple[str, int]]:
    """The Jobs that run fewer pods than at first. Their succeeded pods may be gone."""
    known, run = asked.cluster.objects(JOBS), [asked.pod.labels.get(e) for e in (_UID, _ATTEMPT)]
    # A Job's status lags. Only an exclusive Job's leader has nothing else to wake it.
    done = asked.succeeded if any(each.topology for each in jobs) else ()
    seen = Counter(owner.uid for pod in done if (owner := pod.metadata.controller))
    for each in jobs:
        for name in (f"{each.name}-{index}" for index in range(each.count)):
            if (job := known.get(f"{found.name}-{name}", found.namespace)) is None:
                break
            is_current = [job.labels.get(label) for label in (_UID, _ATTEMPT)] == run
            if is_current and (wave := job.wave(seen[job.uid])) < each.size:
                yield name, wave


def _later(leader: Pod, jobs: Sequence[_Jobs], coming: Collection[str]) -> Iterator[Pod]:
    shared = {
        key: leader.labels[key]
        for key in (LABEL, _UID, _ATTEMPT, _PRIORITY)
        if key in leader.labels
    }
    peers = {key: shared[key] for key in (_PRIORITY,) if key in shared}
    for each in (each for each in jobs if each.topology or each.name in coming):
        exclusive = [Exclusive(each.topology, _KEY, peers, everywhere=True)]
        like = leader if each.name == leader.labels[_REPLICATED] else None
        ranks = range(each.name not in coming, each.size)
        for index, rank in product(range(each.count if ranks else 0), ranks):
            job = f"{shared[LABEL]}-{each.name}-{index}"
            own = {_REPLICATED: each.name, _JOB: str(index), _KEY: key_of(leader.namespace, job)}
            labels = shared | own | {_INDEX: str(rank)}
            yield each.template.pod(f"{job}-{rank}", labels, {_INDEX: str(rank)}, exclusive, like)
