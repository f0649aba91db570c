"""Finds the levels that a gang names, in its annotations, a Topology or the HyperNodes."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

from berth.framework import Cluster, Context, Level, NodeInfo
from berth_plugins.batch.gangs.description import (
    MAX_LEVELS,
    Catalog,
    MalformedError,
    NoLevelError,
    Topology,
)
from berth_plugins.batch.gangs.keys import LEVELS
from berth_plugins.batch.gangs.objects import (
    HYPERNODES,
    KAI_TOPOLOGIES,
    KUEUE_TOPOLOGIES,
    TopologyObject,
)
from berth_plugins.batch.gangs.topology.hypernodes import Forest

_TOPOLOGIES = {Catalog.KAI: KAI_TOPOLOGIES, Catalog.KUEUE: KUEUE_TOPOLOGIES}


class Resolved(NamedTuple):
    levels: tuple[Level, ...] = ()
    required: Level | None = None
    preferred: Level | None = None


@dataclass(frozen=True)
class _Path:
    """A domain is the whole path of values, since rack names repeat across blocks."""

    labels: tuple[str, ...]

    def __call__(self, node: NodeInfo) -> tuple[str | None, ...] | None:
        values = tuple(map(node.labels.get, self.labels))
        return None if None in values else values

    def describe(self, node: NodeInfo) -> str:
        return ",".join(f"{label}={node.labels.get(label)}" for label in self.labels)


class Levels:
    """Get it from `cluster.shared`."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._hypernodes = cluster, cluster.objects(HYPERNODES)
        # A column lasts only while someone holds it, and filling one reads every node.
        self._level = lru_cache(64)(partial(_level, cluster))
        self._forest = Forest(cluster, ())
        self._version = -1
        self._specs: dict[str, object] = {}

    def resolve(self, topology: Topology, given: tuple[str, ...], context: Context) -> Resolved:
        """`given` are the gang's own levels. Raises `NoLevelError` or `MalformedError`."""
        try:
            if topology.catalog is Catalog.HYPERNODES:
                return self._of_hypernodes(topology, context)
            return self._of_labels(topology, given)
        except (NoLevelError, MalformedError):
            # What is only preferred keeps no gang waiting.
            if not topology.required:
                return Resolved()
            if not topology.preferred or topology.catalog is Catalog.HYPERNODES:
                raise
            return self._of_labels(topology._replace(preferred=""), given)

    def _of_labels(self, topology: Topology, given: tuple[str, ...]) -> Resolved:
        named = [each for each in (topology.required, topology.preferred) if each]
        labels = topology.levels or given
        if not set(named) <= set(labels):
            is_listed = topology.catalog in _TOPOLOGIES
            labels, named = self._listed(topology, named) if is_listed else (tuple(named), named)
        labels = tuple(dict.fromkeys(labels))
        levels = {label: self._level(labels[:depth]) for depth, label in enumerate(labels, 1)}
        required = levels[named[0]] if topology.required else None
        preferred = levels[named[-1]] if topology.preferred else None
        return Resolved(tuple(levels.values()), required, preferred)

    def _listed(self, topology: Topology, named: list[str]) -> tuple[tuple[str, ...], list[str]]:
        """The labels of the Topology that has the named levels, and the labels of those.

        If the gang names none, several may have them. They must then agree on the domains.
        """
        resource = _TOPOLOGIES[topology.catalog]
        found = {
            each.name: pair
            for each in sorted(self._cluster.objects(resource), key=lambda each: each.name)
            if topology.name in ("", each.name) and (pair := _labels_in(each, named))
        }
        api, level = resource.api_version.partition("/")[0], named[0][:317]
        if not found:
            which = f" named {topology.name[:253]!r}" if topology.name else ""
            raise NoLevelError(
                f"needs a Topology of {api}{which} with the level {level!r}, and Berth sees none. "
                f"Create it, or list the levels in the annotation {LEVELS}"
            )
        labels, asked = next(iter(found.values()))
        depth = max(map(labels.index, asked)) + 1
        if any((other[:depth], same) != (labels[:depth], asked) for other, same in found.values()):
            raise MalformedError(
                f"the Topologies {', '.join(list(found)[:4])} of {api} differ in the levels above "
                f"{level!r}. List the levels in the annotation {LEVELS}"
            )
        return labels if len({each for each, _ in found.values()}) == 1 else labels[:depth], asked

    def _of_hypernodes(self, topology: Topology, context: Context) -> Resolved:
        if self._version != self._hypernodes.signal.version:
            self._version = self._hypernodes.signal.version
            # Volcano's controller rewrites their status as nodes come and go.
            if (specs := {each.name: each.spec for each in self._hypernodes}) != self._specs:
                self._specs, self._forest = dict(specs), Forest(self._cluster, self._hypernodes)
        forest = self._forest
        levels = forest.levels()
        while forest.faults:
            name, fault = forest.faults.popitem()
            if hypernode := self._hypernodes.get(name):
                context.warn(HYPERNODES, hypernode, "InvalidHyperNode", fault)
        required = forest.level(topology.required) if topology.required else None
        return Resolved(tuple(levels), required, forest.level(topology.preferred))


def _level(cluster: Cluster, labels: tuple[str, ...]) -> Level:
    path = _Path(labels)
    ids = cluster.categories(path) if labels[1:] else cluster.label(labels[0])
    return Level(labels[-1].rpartition("/")[2][:63], ids, path.describe)


def _labels_in(
    topology: TopologyObject, named: list[str]
) -> tuple[tuple[str, ...], list[str]] | None:
    levels = topology.spec.levels[:MAX_LEVELS]
    labels = tuple(each.node_label for each in levels)
    known = {each.alias: each.node_label for each in levels} | {each: each for each in labels}
    return (labels, [known[each] for each in named]) if set(named) <= known.keys() else None
