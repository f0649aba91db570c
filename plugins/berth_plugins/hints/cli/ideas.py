"""Rules that a workload might ask for, each with a reason. They are vetted elsewhere."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from berth.framework import Cluster, Pod
from berth_plugins.common.advice import some
from berth_plugins.hardware.network.objects import APP_GROUPS, NamespacesArgs, find, member_of
from berth_plugins.hints.graph.conflicts import ConflictFinder
from berth_plugins.hints.insight.cohorts import Cohort
from berth_plugins.hints.insight.judge import Judge, whole_pods
from berth_plugins.hints.rules import LEVELS, Rule, describe

#: A rule that fewer of the pods meet may be asking too much.
POORLY_MET = 0.5
#: A rule that as many meet is worth copying.
WELL_MET = 0.8


class Idea(NamedTuple):
    rule: Rule
    #: `relax`, `dependency`, `neighbour`, `crowding` or `similar`.
    basis: str
    reason: str
    replaces: Rule | None = None


class Ideas:
    def __init__(
        self, subject: Cohort, graph: ConflictFinder, judge: Judge, cluster: Cluster
    ) -> None:
        self._subject, self._graph, self._judge, self._cluster = subject, graph, judge, cluster
        self._levels = [level for level in LEVELS if level in graph.vocabulary.levels]

    def all(self, everyone: Sequence[Cohort]) -> Iterator[Idea]:
        """The best founded come first."""
        yield from self._relaxations()
        yield from self._dependencies()
        yield from self._crowding()
        yield from self._neighbours()
        yield from self._similar(everyone)

    def _relaxations(self) -> Iterator[Idea]:
        for rule in self._subject.rules:
            now = self._judge.tally(self._subject, rule)
            if rule.level not in self._levels or now.share is None or now.share > POORLY_MET:
                continue
            place = self._levels.index(rule.level)
            draws = rule.action in ("near", "together")
            for level in self._levels[place + 1 :] if draws else reversed(self._levels[:place]):
                looser = replace(rule, level=level)
                if (self._judge.tally(self._subject, looser).share or 0) >= WELL_MET:
                    pods = f"{whole_pods(now.met):,} of {now.judged:,} pods"
                    yield Idea(looser, "relax", f"{pods} meet {describe(rule)!r}.", rule)
                    break

    def _dependencies(self) -> Iterator[Idea]:
        if (member := member_of(self._subject.sample)) is None:
            return
        group = find(self._cluster, APP_GROUPS, member.group, NamespacesArgs().searched(member))
        if group is None:
            return
        labels, zone = self._graph.vocabulary.labels, self._graph.vocabulary.levels.get("zone", "")
        # Traffic between zones is what costs most, and a zone leaves room to spread over nodes.
        rule = Rule("near", level="zone" if len(labels.get(zone, ())) > 1 else "node")
        needed = {each.workload.selector for each in group.dependencies(member.workload)}
        for other in self._graph.cohorts:
            if member_of(other.sample) in {member._replace(workload=each) for each in needed}:
                reason = f"The AppGroup {group.name} says that it depends on {other.workload}."
                yield Idea(replace(rule, workload=other.workload), "dependency", reason)

    def _crowding(self) -> Iterator[Idea]:
        subject = self._subject
        if any(rule.action == "pack" for rule in subject.rules):
            return
        placements, nodes = self._cluster.placements, self._cluster.nodes
        names = {placements[uid].node_name for uid in subject.placed}
        natively_spread = {c.topology_key for c in subject.sample.spec.topology_spread_constraints}
        for level in (each for each in self._levels if each in ("node", "zone")):
            key, rule = self._graph.vocabulary.levels[level], Rule("spread", level=level)
            homes = names
            if level != "node":
                homes = {nodes[name].labels.get(key, "") for name in names if name in nodes}
            is_asked = key in natively_spread
            share = self._judge.tally(subject, rule).share
            if len(homes) == 1 and all(homes) and not is_asked and share is not None and share < 1:
                place = f"{'on' if level == 'node' else 'in'} the {level} {min(homes)}"
                reason = f"All {len(subject.placed):,} pods are {place}, and would fail with it."
                yield Idea(rule, "crowding", reason)

    def _neighbours(self) -> Iterator[Idea]:
        """A hint steers only its own pods, so the other side's new pods can undo it."""
        subject = self._subject
        for other in (each for each in self._graph.cohorts if each.workload != subject.workload):
            for rule in other.rules:
                if subject not in self._graph.members_named(rule):
                    continue
                strength = "weak" if rule.action == "near" else rule.strength
                mirror = replace(rule, workload=other.workload, strength=strength)
                reason = (
                    f"{other.workload} asks for {describe(rule)!r}, "
                    f"and new pods of {subject.workload} do not heed that."
                )
                yield Idea(mirror, "neighbour", reason)

    def _similar(self, everyone: Sequence[Cohort]) -> Iterator[Idea]:
        subject = self._subject
        users: dict[Rule, list[tuple[str, float, int]]] = defaultdict(list)
        for other in everyone:
            is_itself = (other.namespace, other.workload) == (subject.namespace, subject.workload)
            if other.rules and not is_itself and (likeness := _likeness(subject, other)):
                # Only a workload's own wish may name another namespace.
                for rule in (each for each in other.rules if not each.namespace):
                    tally = self._judge.tally(other, rule)
                    if tally.judged:
                        who = f"{other.namespace}/{other.workload} ({likeness})"
                        users[rule].append((who, tally.met, tally.judged))
        for rule, found in sorted(users.items(), key=lambda each: -len(each[1])):
            met, judged = sum(each[1] for each in found), sum(each[2] for each in found)
            if met / judged >= WELL_MET:
                names = list(dict.fromkeys(each[0] for each in found))
                reason = (
                    f"Asked for by {some(names)}, "
                    f"where {whole_pods(met):,} of {judged:,} pods meet it."
                )
                yield Idea(rule, "similar", reason)


def _likeness(one: Cohort, other: Cohort) -> str:
    if one.workload == other.workload:
        return "the same name"
    if _image(one.sample) and _image(one.sample) == _image(other.sample):
        return "the same image"
    mine, theirs = _needs(one), _needs(other)
    if one.namespace == other.namespace and mine and 2 * len(mine & theirs) >= len(mine | theirs):
        return f"also near {min(mine & theirs)}"
    return ""


def _needs(cohort: Cohort) -> set[str]:
    near = (rule for rule in cohort.rules if rule.action == "near")
    return {"/".join(filter(None, (rule.namespace, rule.workload))) for rule in near}


def _image(pod: Pod) -> str:
    """The first container's, without its tag or digest."""
    image = pod.spec.containers[0].image if pod.spec.containers else ""
    folder, slash, name = image.partition("@")[0].rpartition("/")
    return folder + slash + name.partition(":")[0]
