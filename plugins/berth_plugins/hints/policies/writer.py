"""Reads policies that have changed, and records the outcome in their status."""

import math

import msgspec

from berth.framework import ApiError, Context
from berth_plugins.hints.interpreter import Interpreter
from berth_plugins.hints.live import Edition
from berth_plugins.hints.policies.objects import POLICIES, PlacementPolicy, PolicyStatus
from berth_plugins.hints.policies.status import next_status, verdict_of, wish_of
from berth_plugins.hints.rules import Understanding
from berth_plugins.hints.wishes import Wish

#: How often refused policies, and writes that failed, are looked at again.
RETRY_SECONDS = 5.0
_FORBIDDEN_SECONDS = 60.0


class StatusWriter:
    """It works through `context.spawn`, which a standby does not run.

    Shards each have one, and cannot fight: an acceptance is final, each write names the version
    that it saw, and a writer gives a reason for a refusal only once.
    """

    def __init__(self, context: Context, interpreter: Interpreter) -> None:
        self._context = context
        self._interpreter = interpreter
        self._unsettled: dict[str, PlacementPolicy] = {}
        #: By namespace, in the order of their turns.
        self._due: dict[str, dict[str, None]] = {}
        #: For each refused policy whose status says so: the vocabulary's edition at the time.
        self._refused_at: dict[str, Edition] = {}
        #: The last refusal that this writer gave for each policy.
        self._said: dict[str, str] = {}
        self._is_writing = self._has_complained = False
        self._forbidden_until = -math.inf
        context.every(RETRY_SECONDS, self._review_all)

    def changed(self, policy: PlacementPolicy) -> None:
        rules = policy.known_rules
        if rules and self._status_for(policy, Understanding(rules)) == policy.status:
            self.deleted(policy)
        else:
            self._unsettled[policy.key] = policy
            self._refused_at.pop(policy.key, None)
            self.review(policy.key)

    def deleted(self, policy: PlacementPolicy) -> None:
        self._unsettled.pop(policy.key, None)
        self._refused_at.pop(policy.key, None)
        self._said.pop(policy.key, None)

    def review(self, key: str) -> None:
        if (policy := self._unsettled.get(key)) and self._context.now() >= self._forbidden_until:
            self._due.setdefault(policy.namespace, {})[key] = None
            self._go_on()

    async def _review_all(self) -> None:
        for key, policy in self._unsettled.items():
            if self._refused_at.get(key) != self._edition_for(policy):
                self.review(key)

    def _go_on(self) -> None:
        if self._due and not self._is_writing:
            self._is_writing = True
            self._context.spawn(self._write_next())

    async def _write_next(self) -> None:
        """One policy a task, so that a reload or a shutdown need not wait for all of them."""
        try:
            if self._due and (policy := self._unsettled.get(self._next_due())) is not None:
                await self._settle(policy)
        finally:
            self._is_writing = False
            self._go_on()

    def _next_due(self) -> str:
        keys = self._due.pop(namespace := next(iter(self._due)))
        del keys[key := next(iter(keys))]
        if keys:
            self._due[namespace] = keys
        return key

    async def _settle(self, policy: PlacementPolicy) -> None:
        edition = self._edition_for(policy)
        understanding = await self._understand(policy)
        if self._unsettled.get(policy.key) is not policy:
            return
        status = self._status_for(policy, understanding)
        was_said = self._said.get(policy.key) == understanding.reason
        if status == policy.status or (was_said and _is_marked_refused(policy)):
            self._remember(policy, understanding)
            self._refused_at[policy.key] = edition
        elif await self._write(policy, status):
            self._remember(policy, understanding)
            if not understanding.rules:
                message = status.conditions[0].message
                self._context.warn(POLICIES, policy, "PolicyRefused", message)

    def _edition_for(self, policy: PlacementPolicy) -> Edition:
        wish = wish_of(policy)
        return self._interpreter.edition(policy.namespace, wish) if isinstance(wish, Wish) else ()

    async def _understand(self, policy: PlacementPolicy) -> Understanding:
        if not isinstance(wish := wish_of(policy), Wish):
            return wish
        known = self._interpreter.known(policy.namespace, wish)
        # Other namespaces' policies wait for this one, so it goes ahead of its own pods.
        return known or await self._interpreter.learn(policy.namespace, wish, math.inf)

    def _remember(self, policy: PlacementPolicy, understanding: Understanding) -> None:
        key, reason = policy.key, understanding.reason
        if not understanding.rules and key in self._unsettled and self._said.get(key) != reason:
            self._said[key] = reason
            message = f"PlacementPolicy {key} was refused: {reason}"
            self._context.log("policy refused", message, warning=True, policy=key)

    async def _write(self, policy: PlacementPolicy, status: PolicyStatus) -> bool:
        patch = {
            "metadata": {"resourceVersion": policy.metadata.resource_version},
            "status": msgspec.json.decode(msgspec.json.encode(status)),
        }
        try:
            await self._context.api.patch(POLICIES, policy, patch, subresource="status")
        except ApiError as error:
            # After a conflict the newer version arrives, and after an outage the next review.
            if not (error.outcome_unknown or error.status in (401, 404, 409)):
                self._hold_off(policy, error)
            return False
        return True

    def _hold_off(self, policy: PlacementPolicy, error: ApiError) -> None:
        if not self._has_complained:
            self._has_complained = True
            message = (
                f"The status of PlacementPolicy {policy.key} cannot be written ({error}), so no "
                "revision is kept. Check the CRD's version, and run `berth check`."
            )
            self._context.log("policy status not written", message, warning=True)
        if error.status == 403:
            self._forbidden_until = self._context.now() + _FORBIDDEN_SECONDS
            self._due.clear()

    def _status_for(self, policy: PlacementPolicy, understanding: Understanding) -> PolicyStatus:
        return next_status(policy, understanding, self._context.wall_time())


def _is_marked_refused(policy: PlacementPolicy) -> bool:
    verdict = verdict_of(policy.status)
    is_current = policy.status.observed_generation == policy.metadata.generation
    return verdict is not None and verdict.status == "False" and is_current
