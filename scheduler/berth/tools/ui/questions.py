"""What the page may ask, and the command that answers each. None of them writes to a cluster.

A user's text goes after `=` or `--`, so it is never taken for a flag.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, NamedTuple

from msgspec import Meta, Struct

Text = Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00]*$")]
Name = Annotated[str, Meta(min_length=1, max_length=600, pattern=r"^[^\x00]*$")]
#: In a question's own folder.
MANIFEST = "change.yaml"
_JSON = ("-o", "json")
_EVERY_NODE = 20_000


class Flags(NamedTuple):
    """What `berth ui` was given, to pass on."""

    sources: Sequence[str]
    #: --kubeconfig, --context and --master.
    server: Sequence[str]
    #: --config and --emulated-version.
    settings: Sequence[str]
    daemon: Sequence[str]

    @property
    def cluster(self) -> list[str]:
        return [*(f"--from={each}" for each in self.sources), *self.server, *self.settings]


class _Question(Struct, frozen=True, tag_field="ask", forbid_unknown_fields=True):
    #: By field of the answer, how many entries the page needs, where that is not a few dozen.
    limits: ClassVar[Mapping[str, int]] = {}

    def commands(self, flags: Flags, folder: str) -> list[list[str]]:
        """A pipeline, which prints the answer. Files of its own go into `folder`."""
        raise NotImplementedError

    def files(self) -> Mapping[str, str]:
        return {}


class Pending(_Question, frozen=True, tag="pending"):
    def commands(self, flags: Flags, folder: str) -> list[list[str]]:
        return [["explain", "-A", *flags.cluster, *_JSON]]


class OnePod(_Question, frozen=True, tag="pod"):
    pod: Name
    limits: ClassVar[Mapping[str, int]] = {"nodes": _EVERY_NODE, "groups": _EVERY_NODE}

    def commands(self, flags: Flags, folder: str) -> list[list[str]]:
        # Without `pod/`, a namespace that is called `job` would be taken for a kind.
        name = self.pod.replace("/", "/pod/", 1)
        return [["explain", *flags.cluster, *flags.daemon, *_JSON, "--", name]]


class Queues(_Question, frozen=True, tag="queues"):
    limits: ClassVar[Mapping[str, int]] = {
        "tenants": 2000,
        "nodes": _EVERY_NODE,
        "on_nodes": _EVERY_NODE,
        **dict.fromkeys(("gangs", "holds", "unborn", "gang_estimates"), 500),
    }

    def commands(self, flags: Flags, folder: str) -> list[list[str]]:
        return [["queues", *flags.cluster, *flags.daemon, *_JSON]]


class WhatIf(_Question, frozen=True, tag="what-if"):
    zone: Text = ""
    drain: Text = ""
    #: WORKLOAD=REPLICAS.
    scale: Text = ""
    manifest: str = ""
    lets_pods_end: bool = False
    namespace: Text = ""
    limits: ClassVar[Mapping[str, int]] = {
        **dict.fromkeys(("nodes", "drains"), _EVERY_NODE),
        **dict.fromkeys(("spread", "timeline", "workloads", "tables"), 0),
        "placements": 8000,
        "problems": 2000,
    }

    def commands(self, flags: Flags, folder: str) -> list[list[str]]:
        changes = _given(lose_zone=self.zone, drain=self.drain, scale=self.scale)
        changes += _given(namespace=self.namespace)
        changes += [] if self.lets_pods_end else ["--keep-running"]
        files = [*(flags.sources or ["-"]), *(f"{folder}/{each}" for each in self.files())]
        playing = ["simulate", *changes, *flags.settings, *_JSON, "--", *files]
        saving = ["snapshot", *flags.server, *flags.settings]
        return [playing] if flags.sources else [saving, playing]

    def files(self) -> Mapping[str, str]:
        return {MANIFEST: self.manifest} if self.manifest else {}


class Rebalance(_Question, frozen=True, tag="rebalance"):
    goal: Name
    nodes: Text = ""
    limits: ClassVar[Mapping[str, int]] = {"moves": 10_000, "empties": _EVERY_NODE, "blocked": 500}

    def commands(self, flags: Flags, folder: str) -> list[list[str]]:
        return [["rebalance", *_given(goal=self.goal, nodes=self.nodes), *flags.cluster, *_JSON]]


class Hint(_Question, frozen=True, tag="hint"):
    text: Text
    namespace: Text = ""
    workload: Text = ""
    limits: ClassVar[Mapping[str, int]] = {"scores": _EVERY_NODE}

    def commands(self, flags: Flags, folder: str) -> list[list[str]]:
        own = _given(namespace=self.namespace, workload=self.workload)
        return [["hint", "parse", "--scores", *own, *flags.cluster, *_JSON, "--", self.text]]


class HintGraph(_Question, frozen=True, tag="hint-graph"):
    namespace: Text = ""
    limits: ClassVar[Mapping[str, int]] = {"vertices": 4000, "edges": 12_000}

    def commands(self, flags: Flags, folder: str) -> list[list[str]]:
        return [["hint", "graph", *(_given(namespace=self.namespace) or ["-A"]), *flags.cluster]]


Question = Pending | OnePod | Queues | WhatIf | Rebalance | Hint | HintGraph


def _given(**values: str) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value]
