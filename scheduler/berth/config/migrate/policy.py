"""From a legacy Policy to v1."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from berth.config.migrate.policy_schema import (
    BY_WORKLOAD,
    DEFAULT_PRIORITIES,
    FIT,
    IN_TREE_LIMITS,
    PREDICATES,
    PRIORITIES,
    RETIRED,
    SPREAD,
    STRATEGIES,
    Policy,
    Predicate,
    Priority,
    Ratio,
)
from berth.config.migrate.spelling import modern_extender, respell
from berth.config.schema import API_VERSION, KIND
from berth.errors import FieldError, suggest
from berth.model.convert import convert

Fields = dict[str, Any]

_ALWAYS_ON = ("NodeUnschedulable", "TaintToleration")
_FILTERS = dict.fromkeys(plugin for plugins in PREDICATES.values() for plugin in plugins)
_USE_AFFINITY = "dropped, since no plugin does this. Give the pods affinity or spread constraints."


def from_policy(document: Fields, lost: list[FieldError]) -> Fields:
    policy = convert(respell(document, Policy), Policy)
    profile = _Profile(lost)
    if policy.predicates is not None:
        profile.keep_filters(policy.predicates)
    if policy.priorities is None:
        problem = (
            "the defaults were used, less NodePreferAvoidPods, which kube-scheduler 1.34 lacks. "
            "If your nodes have its annotation, enable it under score with weight 10000."
        )
        lost.append(FieldError("priorities", problem))
    profile.keep_scorers(DEFAULT_PRIORITIES if policy.priorities is None else policy.priorities)
    if weight := policy.hard_pod_affinity_symmetric_weight:
        profile.args["InterPodAffinity"]["hardPodAffinityWeight"] = weight
    if policy.always_check_all_predicates:
        problem = "dropped. The first filter to refuse a node gives the reason."
        lost.append(FieldError("alwaysCheckAllPredicates", problem))
    migrated: Fields = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile.fields()]}
    if policy.extenders:
        migrated["extenders"] = [
            modern_extender(each, f"extenders[{index}]", lost)
            for index, each in enumerate(policy.extenders)
        ]
    return migrated


class _Profile:
    def __init__(self, lost: list[FieldError]) -> None:
        self._lost = lost
        self._plugins: defaultdict[str, Fields] = defaultdict(dict)
        self.args: defaultdict[str, Fields] = defaultdict(dict)

    def fields(self) -> Fields:
        profile = {"schedulerName": "default-scheduler", "plugins": dict(self._plugins)}
        configs = [{"name": name, "args": args} for name, args in self.args.items()]
        return {**profile, "pluginConfig": configs} if configs else profile

    def keep_filters(self, predicates: Sequence[Predicate]) -> None:
        wanted = set(_ALWAYS_ON)
        for index, each in enumerate(predicates):
            path = f"predicates[{index}]"
            if (rule := each.argument.labels_presence) is not None:
                self._add_labels("presentLabels" if rule.presence else "absentLabels", rule.labels)
                self._plugins["filter"]["enabled"] = [{"name": "NodeLabel"}]
            elif each.argument.service_affinity is not None:
                self._lose(f"{path}.argument.serviceAffinity", _USE_AFFINITY)
            elif each.name in PREDICATES:
                wanted.update(PREDICATES[each.name])
            elif each.name in IN_TREE_LIMITS:
                wanted.add("NodeVolumeLimits")
                self._lose(path, f"{each.name} became NodeVolumeLimits, which reads CSINodes.")
            else:
                self._lose_name(path, each.name, PREDICATES)
        # By name, since "*" would also turn off filters that are newer than any Policy.
        for plugin in _FILTERS:
            if plugin not in wanted:
                scores = plugin in PRIORITIES.values()
                for point in ("preFilter", "filter") if scores else ("multiPoint",):
                    self._plugins[point].setdefault("disabled", []).append({"name": plugin})

    def keep_scorers(self, priorities: Sequence[Priority]) -> None:
        weights: dict[str, int] = {}
        by_resources: dict[str, Priority] = {}
        for index, each in enumerate(priorities):
            path, argument = f"priorities[{index}]", each.argument
            if (wish := argument.label_preference) is not None:
                field = "presentLabelsPreference" if wish.presence else "absentLabelsPreference"
                self._add_labels(field, [wish.label])
                weights["NodeLabel"] = weights.get("NodeLabel", 0) + each.weight
            elif argument.service_anti_affinity is not None:
                self._lose(f"{path}.argument.serviceAntiAffinity", _USE_AFFINITY)
            elif argument.requested_to_capacity_ratio_arguments or each.name in STRATEGIES:
                by_resources[path] = each
            elif (plugin := PRIORITIES.get(each.name)) is not None:
                weights[plugin] = max(weights.get(plugin, 0), each.weight)
            else:
                self._lose_name(path, each.name, PRIORITIES)
        if by_resources:
            weights[FIT] = self._choose_strategy(by_resources)
        if len({each.weight for each in priorities if each.argument.label_preference}) > 1:
            self._lose(
                "priorities", "NodeLabel weighs its labels alike. It has their total weight."
            )
        if SPREAD in weights and not any(each.name in BY_WORKLOAD for each in priorities):
            self.args[SPREAD]["defaultingType"] = "List"
        self._plugins["score"] = {
            "disabled": [{"name": "*"}],
            "enabled": [{"name": name, "weight": weight} for name, weight in weights.items()],
        }

    def _choose_strategy(self, by_path: dict[str, Priority]) -> int:
        """Keeps the heaviest, and returns its weight."""
        kept_path = max(by_path, key=lambda path: by_path[path].weight)
        kept = by_path[kept_path]
        for path, each in by_path.items():
            if path != kept_path:
                self._lose(path, f"{each.name} was dropped: {FIT} has one strategy, {kept.name}.")
        if (ratio := kept.argument.requested_to_capacity_ratio_arguments) is not None:
            self.args[FIT]["scoringStrategy"] = _by_ratio(ratio)
        elif STRATEGIES[kept.name] == "RequestedToCapacityRatio":
            problem = "missing. Give requestedToCapacityRatioArguments with a shape."
            raise FieldError(f"{kept_path}.argument", problem)
        else:
            self.args[FIT]["scoringStrategy"] = {"type": STRATEGIES[kept.name]}
        return kept.weight

    def _add_labels(self, field: str, labels: Iterable[str]) -> None:
        self.args["NodeLabel"].setdefault(field, []).extend(labels)

    def _lose(self, path: str, problem: str) -> None:
        self._lost.append(FieldError(path, problem))

    def _lose_name(self, path: str, name: str, known: Iterable[str]) -> None:
        why = RETIRED.get(name) or suggest(name, known, otherwise="No plugin answers to it.")
        self._lose(path, f"{name} was dropped. {why}")


def _by_ratio(ratio: Ratio) -> Fields:
    strategy: Fields = {
        "type": "RequestedToCapacityRatio",
        "requestedToCapacityRatio": {"shape": [msgspec.to_builtins(p) for p in ratio.shape]},
    }
    if ratio.resources:
        strategy["resources"] = [msgspec.to_builtins(each) for each in ratio.resources]
    return strategy
