"""Finds the rules that a pending pod's message hides.

The message gives each node's first refusal. Where that is a lack of room, people add nodes in vain.
"""

from collections import Counter
from contextlib import suppress
from itertools import islice

from berth.engine.dry_run import DryRun
from berth.engine.failure import AttemptError, histogram
from berth.framework.status import Code
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.sections import MAX_ROWS
from berth.tools.simulate.summary import workload_name


async def lasting_obstacles(host: MemoryHost) -> dict[str, str]:
    """By key, for one pod of some workloads that no node would take even if it were empty."""
    engine, found = host.engine, {}
    samples = {workload_name(e.pod) or e.pod.key: e for e in engine.queue.entries.values()}
    dry_run = DryRun(engine, host.now).alone(None)
    for queued in islice(samples.values(), MAX_ROWS):
        with suppress(AttemptError):
            answer = await dry_run.answer(queued.pod, queued.profile)
            barred, reasons = set(), Counter[str]()
            for (_, status), rows in answer.refusals.of_nodes.items():
                if status.code is Code.UNRESOLVABLE:
                    barred.update(rows)
                    reasons.update(dict.fromkeys(status.reasons, len(rows)))
            is_news = any(reason not in answer.message for reason in reasons)
            if is_news and len(barred) == len(engine.cluster.nodes):
                found[queued.pod.key] = f"No node would do even if empty: {histogram(reasons)}."
    return found
