"""What the words of a hint may refer to."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Struct

from berth_plugins.hints.rules import Level


class Term(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """What an operator's own word means: a workload, some values of a label, or a level."""

    workload: str | None = None
    label: str | None = None
    values: tuple[str, ...] = ()
    level: Level | None = None


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """For one namespace. A change makes a new one, so what is derived from it can be kept by it."""

    workloads: frozenset[str] = frozenset()
    #: The nodes' labels, each with the values that it has.
    labels: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: The node label that stands for each level that the cluster has.
    levels: Mapping[Level, str] = field(default_factory=dict)
    terms: Mapping[str, Term] = field(default_factory=dict)
    #: Why it is not known what the operator's terms are, or "".
    terms_problem: str = ""
    namespace: str = ""
    #: The workloads of the namespaces that the wish names. No message may list or suggest them.
    elsewhere: Mapping[str, frozenset[str]] = field(default_factory=dict)
