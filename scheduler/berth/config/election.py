"""Checks `leaderElection`, by kube-scheduler's rules."""

from berth.config.schema import LeaderElection
from berth.errors import FieldError
from berth.model.duration import parse_duration


def check_election(election: LeaderElection) -> None:
    usual = LeaderElection()
    lease = _seconds("leaseDuration", election.lease_duration, usual.lease_duration)
    renew = _seconds("renewDeadline", election.renew_deadline, usual.renew_deadline)
    retry = _seconds("retryPeriod", election.retry_period, usual.retry_period)
    if not election.leader_elect:
        return
    if lease <= renew:
        problem = f"{lease:g}s must be longer than renewDeadline, {renew:g}s. Raise it."
        raise FieldError("leaderElection.leaseDuration", problem)
    # Upstream adds up to a fifth to each retry's wait, and checks this when it starts to elect.
    if renew <= 1.2 * retry:
        problem = f"1.2 times {retry:g}s must be shorter than renewDeadline, {renew:g}s. Lower it."
        raise FieldError("leaderElection.retryPeriod", problem)
    if election.resource_lock not in ("", "leases"):
        problem = f"{election.resource_lock!r} is not allowed. Use 'leases'."
        raise FieldError("leaderElection.resourceLock", problem)


def _seconds(field: str, text: str, default: str) -> float:
    try:
        return parse_duration(text) or parse_duration(default)
    except ValueError as error:
        raise FieldError(f"leaderElection.{field}", str(error)) from error
