"""What a policy asks for, and what its status should be once that is understood."""

import json
from datetime import UTC, datetime

from berth_plugins.common.conditions import Condition
from berth_plugins.hints.policies.objects import PlacementPolicy, PolicyStatus, Revision
from berth_plugins.hints.rules import Understanding, describe_all
from berth_plugins.hints.wishes import Wish
from berth_plugins.hints.wording import printable

MAX_REVISIONS = 5
ACCEPTED = "Accepted"
_MAX_MESSAGE = 1000


def wish_of(policy: PlacementPolicy) -> Wish | Understanding:
    """A refusal, if the spec is one that only a file can hold."""
    spec, origin = policy.spec, origin_of(policy)
    if bool(spec.hint.strip()) == bool(spec.rules):
        return Understanding(reason="it needs either a hint or rules. Give it one of the two.")
    if policy.known_rules:
        return Wish(origin, rules=policy.known_rules)
    if spec.rules:
        return Wish(origin, written=json.dumps(spec.rules, ensure_ascii=False))
    return Wish(origin, text=spec.hint)


def origin_of(policy: PlacementPolicy) -> str:
    return f"PlacementPolicy {policy.name}"


def verdict_of(status: PolicyStatus) -> Condition | None:
    return next((each for each in status.conditions if each.type == ACCEPTED), None)


def next_status(policy: PlacementPolicy, understanding: Understanding, now: float) -> PolicyStatus:
    """It equals the present one if there is nothing new to say."""
    date = f"{datetime.fromtimestamp(now, UTC):%Y-%m-%dT%H:%M:%SZ}"
    old, generation = policy.status, policy.metadata.generation
    revisions, newest = old.revisions, policy.in_force
    if understanding.rules and (newest is None or newest.spec != policy.spec):
        number = newest.revision + 1 if newest else 1
        newest = Revision(number, policy.spec, understanding.rules, date)
        others = [each for each in revisions if each.spec != policy.spec]
        revisions = (newest, *others[: MAX_REVISIONS - 1])
    if newest is not None and understanding.rules:
        state, reason, message = "True", "Understood", f"Revision {newest.revision} is in force."
    else:
        kept = f"Revision {newest.revision} stays in force" if newest else "No rules are in force"
        state, reason = "False", "Refused"
        message = f"{kept}. The spec was refused: {printable(understanding.reason)}"[:_MAX_MESSAGE]
    before = verdict_of(old)
    since = before.last_transition_time if before and before.status == state else date
    verdict = Condition(ACCEPTED, state, reason, message, generation, since)
    conditions = (verdict, *(each for each in old.conditions if each.type != ACCEPTED))
    if newest is None:
        return PolicyStatus(generation, conditions)
    summary = describe_all(newest.rules)
    return PolicyStatus(generation, conditions, newest.revision, newest.rules, summary, revisions)
