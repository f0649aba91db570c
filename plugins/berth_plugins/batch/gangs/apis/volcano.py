"""Volcano's PodGroup, of which that of scheduler-plugins is a subset."""

from collections.abc import Mapping
from dataclasses import dataclass

from berth.framework import Pod
from berth.framework.objects import LabelSelector
from berth_plugins.batch.gangs.description import (
    Catalog,
    MalformedError,
    Part,
    Path,
    Terms,
    Topology,
    annotated_count,
    count,
    no_parts,
)
from berth_plugins.batch.gangs.keys import VOLCANO_MODE, VOLCANO_TIER
from berth_plugins.batch.gangs.objects import NetworkTopology, PodGroup
from berth_plugins.batch.gangs.topology.hypernodes import HIGHEST, LOWEST, NAMED

# Each is matched against each member.
_MAX_POLICIES = 100


@dataclass(frozen=True)
class _Policy:
    selector: LabelSelector | None
    label_keys: tuple[str, ...]
    #: All its subgroups together, and one of them.
    whole: Part
    each: Part


@dataclass(frozen=True)
class _Paths:
    policies: tuple[_Policy, ...]

    def __call__(self, pod: Pod) -> Path:
        """The first policy that matches has the pod."""
        labels = pod.labels
        for policy in self.policies:
            values = [labels.get(key, "") for key in policy.label_keys]
            if all(values) and (policy.selector is None or policy.selector.matches(labels)):
                name = "/".join([policy.whole.name, *values])
                return policy.whole, policy.each._replace(name=name)
        return ()


def terms_of(group: PodGroup) -> Terms:
    spec = group.spec
    size = count("spec.minMember", 0 if spec.min_member is None else spec.min_member)
    tasks = {
        task: count(f"spec.minTaskMember[{task[:253]}]", least)
        for task, least in spec.min_task_member.items()
    }
    policies = _policies(group)
    return Terms(
        max(size, 1),
        _topology("spec.networkTopology", spec.network_topology),
        # Volcano ignores the tasks' minimums if they add up to more than the group's.
        tasks if sum(tasks.values()) <= size else {},
        sum(each.whole.min_parts > 0 for each in policies),
        _Paths(policies) if policies else no_parts,
    )


def topology_in(notes: Mapping[str, str]) -> Topology | None:
    mode, has_tier = notes.get(VOLCANO_MODE, "").lower(), bool(notes.get(VOLCANO_TIER))
    if not (mode or has_tier):
        return None
    tier = annotated_count(notes, VOLCANO_TIER, least=0) if has_tier else None
    return _topology("", NetworkTopology(mode=mode, highest_tier_allowed=tier))


def _policies(group: PodGroup) -> tuple[_Policy, ...]:
    listed, policies = group.spec.sub_group_policy, []
    if len(listed) > _MAX_POLICIES:
        raise MalformedError(f"spec.subGroupPolicy is too long. Keep to {_MAX_POLICIES} policies")
    names = [each.name for each in listed]
    for index, policy in enumerate(listed):
        field = f"spec.subGroupPolicy[{index}]"
        name = policy.name if policy.name and names.count(policy.name) == 1 else field
        whole = Part(name, min_parts=count(f"{field}.minSubGroups", policy.min_sub_groups))
        each = Part(
            name,
            max(count(f"{field}.subGroupSize", policy.sub_group_size), 1),
            topology=_topology(f"{field}.networkTopology", policy.network_topology),
        )
        policies.append(_Policy(policy.label_selector, policy.match_label_keys, whole, each))
    binds = any(p.each.size > 1 or p.each.topology or p.whole.min_parts for p in policies)
    return tuple(policies) if binds else ()


def _topology(field: str, rule: NetworkTopology | None) -> Topology | None:
    if rule is None:
        return None
    tier, name = rule.highest_tier_allowed, rule.highest_tier_name
    if rule.mode == "soft":
        required = ""
    elif tier is None:
        required = NAMED + name if name else HIGHEST
    elif name:
        raise MalformedError(f"{field} has both highestTierAllowed and highestTierName. Keep one")
    else:
        required = str(count(f"{field}.highestTierAllowed", tier))
    return Topology(required, LOWEST, catalog=Catalog.HYPERNODES)
