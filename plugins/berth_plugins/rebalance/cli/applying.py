"""Hands a plan to the daemon, and follows it to its end."""

import time

import msgspec
from msgspec.structs import replace

from berth.framework import RunError, Terminal, counted
from berth.framework.commands import ClusterAccess
from berth_plugins.rebalance.cli.planning import Answer
from berth_plugins.rebalance.objects import PLANS, Phase, PlanSpec, PlanStatus, RebalancePlan

# Each poll connects anew, and may run a credential plugin, so a long plan is asked about less.
_POLL_SECONDS, _LONGEST_POLL = 0.25, 3.0
# How long the daemon may take to begin, and the API server be out of reach, before that is said.
_START_SECONDS, _OUTAGE_SECONDS = 10, 60


def create(access: ClusterAccess, answer: Answer, *, has_limit: bool) -> RebalancePlan:
    request, course = answer.request, answer.plan.course
    if not has_limit:
        # Planning again may change the moves, but not make a small plan a large one.
        request = replace(request, max_moves=2 * len(course.moves))
    spec = msgspec.json.decode(msgspec.json.encode(PlanSpec(request, course=course)))
    spec["schedulerName"] = answer.scheduler_name
    try:
        return access.create(
            PLANS, {"metadata": {"generateName": f"{request.goal}-"}, "spec": spec}
        )
    except RunError as error:
        if getattr(error.__cause__, "status", 0) != 404:
            raise
        fix = "Apply the definitions in manifests/chart/crds."
        raise RunError(f"this cluster has no RebalancePlan resource. {fix}") from error


def follow(access: ClusterAccess, plan: RebalancePlan) -> PlanStatus:
    """Its last status. Interrupting this leaves the plan running."""
    progress, stop = Terminal(stderr=True), f"kubectl delete rebalanceplan {plan.name}"
    progress.line(f"Created RebalancePlan {plan.name}. To stop it: {stop}")
    began = answered = time.monotonic()
    shown, has_warned = plan.status, False
    while not plan.has_ended:
        time.sleep(min(max((answered - began) / 20, _POLL_SECONDS), _LONGEST_POLL))
        try:
            found, answered = access.get(PLANS, plan.name), time.monotonic()
        except RunError:
            if time.monotonic() - answered > _OUTAGE_SECONDS:
                raise
            continue
        if found is None or found.uid != plan.uid or found.metadata.deletion_timestamp:
            return replace(shown, phase=Phase.STOPPED, message="Stopped, since it was deleted.")
        plan = found
        _show(progress, shown, plan.status)
        shown = plan.status
        if shown.phase is Phase.PENDING and answered - began > _START_SECONDS and not has_warned:
            has_warned = True
            progress.line(
                f"Not begun yet. It waits for an earlier plan, or no Berth runs the profile "
                f"{plan.spec.scheduler_name} with Rebalance, as config/rebalance.yaml does. "
                "`berth check` tells whether Berth may read plans and write their status."
            )
    return plan.status


def _show(progress: Terminal, old: PlanStatus, new: PlanStatus) -> None:
    if new.replans > old.replans and new.phase is Phase.RUNNING:
        progress.line(new.message)
    if new.wave > old.wave:
        moving = f"moving {counted(len(new.under_way), 'pod')}, " if new.under_way else ""
        progress.line(f"Wave {new.wave}: {moving}{new.moved:,} moved, {new.remaining:,} to go")
