"""The PlacementPolicy resource. manifests/chart/crds has its schema."""

from functools import cached_property
from typing import Any

from berth.framework import Resource
from berth.framework.objects import KubeObject, LabelSelector, Model
from berth_plugins.common.conditions import Condition
from berth_plugins.hints.rules import Rule


class PolicySpec(Model, frozen=True):
    pod_selector: LabelSelector
    hint: str = ""
    #: As they were written, so that a mistake is refused with a reason.
    rules: tuple[dict[str, Any], ...] = ()


class Revision(Model, frozen=True):
    """A spec that was accepted, and what it was found to mean."""

    revision: int
    spec: PolicySpec
    rules: tuple[Rule, ...]
    accepted_at: str = ""


class PolicyStatus(Model, frozen=True):
    observed_generation: int = 0
    conditions: tuple[Condition, ...] = ()
    #: These three repeat the first of `revisions`, for people and for kubectl's columns.
    revision: int = 0
    rules: tuple[Rule, ...] = ()
    summary: str = ""
    #: The newest comes first, and is in force.
    revisions: tuple[Revision, ...] = ()


class PlacementPolicy(KubeObject, frozen=True):
    spec: PolicySpec
    status: PolicyStatus = PolicyStatus()

    @property
    def in_force(self) -> Revision | None:
        return next(iter(self.status.revisions), None)

    @cached_property
    def known_rules(self) -> tuple[Rule, ...]:
        """The rules of a revision that asked the same. Otherwise none: the spec must be read."""
        asked = self.spec.hint, self.spec.rules
        same = (r.rules for r in self.status.revisions if (r.spec.hint, r.spec.rules) == asked)
        return next(same, ())


POLICIES = Resource(
    "berth.scheduler/v1alpha1",
    "PlacementPolicy",
    "placementpolicies",
    PlacementPolicy,
    optional=True,
    low_volume=True,
)
