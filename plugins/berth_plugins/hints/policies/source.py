"""The wishes that policies have for a pod."""

from collections.abc import Sequence
from operator import attrgetter

from berth.framework import Cluster, Context, Event, Pod, Selector, matches
from berth_plugins.hints.interpreter import Interpreter
from berth_plugins.hints.policies.objects import POLICIES, PlacementPolicy
from berth_plugins.hints.policies.status import origin_of, wish_of
from berth_plugins.hints.policies.writer import StatusWriter
from berth_plugins.hints.wishes import Wish


class _OneWriter:
    """All profiles share the writer of the first."""

    def __init__(self, cluster: Cluster) -> None:
        self.writer: StatusWriter | None = None


class _Entry:
    """A policy, with what each pod would otherwise work out again."""

    def __init__(self, policy: PlacementPolicy) -> None:
        self.key, wish = policy.key, wish_of(policy)
        self.asked = wish if isinstance(wish, Wish) else None
        self.asked_of = policy.spec.pod_selector.requirements
        self.last_good: tuple[Selector, Wish] | None = None
        if (revision := policy.in_force) is not None:
            kept = Wish(origin_of(policy), rules=revision.rules)
            self.last_good = revision.spec.pod_selector.requirements, kept


class Policies:
    def __init__(self, context: Context, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._table = context.cluster.objects(POLICIES)
        self._by_namespace: dict[str, list[_Entry]] = {}
        shared = context.cluster.shared(_OneWriter)
        self._tells_writer = shared.writer is None
        self._writer = shared.writer = shared.writer or StatusWriter(context, interpreter)

    def observe(self, event: Event[PlacementPolicy]) -> None:
        policy = event.versions[-1]
        self._by_namespace.pop(policy.namespace, None)
        if self._tells_writer:
            (self._writer.changed if event.new else self._writer.deleted)(policy)

    def wishes_for(self, pod: Pod) -> Sequence[Wish]:
        """A `Source`. Policies come in the order of their names."""
        namespace = pod.metadata.namespace
        if (entries := self._by_namespace.get(namespace)) is None:
            if not (policies := self._table.in_namespace(namespace)):
                return ()
            entries = [*map(_Entry, sorted(policies, key=attrgetter("name")))]
            self._by_namespace[namespace] = entries
        return [wish for entry in entries if (wish := self._wish(entry, pod)) is not None]

    def _wish(self, entry: _Entry, pod: Pod) -> Wish | None:
        """A spec counts from when it is seen, without waiting for its status to be written."""
        labels, asked = pod.metadata.labels, entry.asked
        new = asked if matches(entry.asked_of, labels) else None
        if asked is not None and asked.rules:
            return new
        old = (
            entry.last_good[1] if entry.last_good and matches(entry.last_good[0], labels) else None
        )
        if asked is None or (new is None and old is None):
            return old
        if (understanding := self._interpreter.known(pod.metadata.namespace, asked)) is None:
            # The pod steps aside while the text is read, and this is then asked again.
            return new._replace(otherwise=old.rules) if new and old else new or old
        if not understanding.rules:
            return old
        self._writer.review(entry.key)
        return new and Wish(new.origin, rules=understanding.rules)
