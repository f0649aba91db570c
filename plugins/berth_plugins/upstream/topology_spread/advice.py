"""How far a hard constraint is from being met."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from berth.framework import Cluster, Column, Detail, NodeInfo, Pod, Suggestion
from berth.framework.objects import SpreadConstraint
from berth_plugins.common.advice import some_nodes, with_spec


class Skew:
    def __init__(
        self,
        cluster: Cluster,
        constraint: SpreadConstraint,
        columns: tuple[Column, Column, Column],
        counts_itself: bool,
    ) -> None:
        self._constraint = constraint
        self._key = constraint.topology_key
        self._own = int(counts_itself)
        counts, domains, excluded = (column.values.copy() for column in columns)
        counted = (excluded == 0) & (domains != 0)
        totals = np.bincount(domains[counted], counts[counted]).astype(np.int64).tolist()
        existing = set(domains[counted].tolist())
        ids = cluster.label(self._key).ids
        self._pods: dict[str, int] = {
            value: totals[number] for value, number in ids.items() if number in existing
        }
        self._lacks_domains = len(self._pods) < constraint.min_domains
        self._fewest = 0 if self._lacks_domains else min(self._pods.values(), default=0)

    def details(self, nodes: Sequence[NodeInfo]) -> Iterator[Detail]:
        key, constraint = self._key, self._constraint
        if unlabelled := [node for node in nodes if key not in node.labels]:
            yield Detail(f"spreads over {key}, which is missing on {some_nodes(unlabelled)}")
        skewed = [n for n in nodes if key in n.labels and self._skew(n) > constraint.max_skew]
        if not skewed:
            return
        closest = min(skewed, key=self._skew)
        if self._lacks_domains:
            floor = f"minDomains is {constraint.min_domains} with {len(self._pods)} eligible"
        else:
            floor = f"{min(self._pods, key=self._pods.__getitem__)} has {self._fewest}"
        value = closest.labels[key]
        yield Detail(
            f"{key}={value} has {self._pods.get(value, 0)} matching pods and {floor}, so the skew "
            f"would be {self._skew(closest)}, over maxSkew {constraint.max_skew}",
            closest,
        )

    def changes(self, pod: Pod, node: NodeInfo) -> Iterator[Suggestion]:
        key, allowed = self._key, self._constraint.max_skew
        if self._constraint not in pod.spec.topology_spread_constraints:
            return
        if key in node.labels:
            if (skew := self._skew(node)) <= allowed:
                return
            text = f"raise maxSkew over {key} from {allowed} to {skew}"
            yield Suggestion(text, 1.5 - 0.5 * allowed / skew, partial(self._edit, max_skew=skew))
        soften = partial(self._edit, when_unsatisfiable="ScheduleAnyway")
        risk = f"the replicas could all end up in one {key}"
        yield Suggestion(f"make the spread over {key} ScheduleAnyway", 0.5, soften, risk=risk)

    def _skew(self, node: NodeInfo) -> int:
        return self._pods.get(node.labels[self._key], 0) + self._own - self._fewest

    def _edit(self, pod: Pod, **fields: Any) -> Pod:
        constraints = tuple(
            replace(each, **fields) if each == self._constraint else each
            for each in pod.spec.topology_spread_constraints
        )
        return with_spec(pod, topology_spread_constraints=constraints)
