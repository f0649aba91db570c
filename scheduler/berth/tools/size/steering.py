"""Places each pod on the node that the solver chose for it, if the engine's filters agree."""

from collections import defaultdict
from itertools import zip_longest

import numpy as np

from berth.engine.failure import AttemptError
from berth.engine.rehearsal import Rehearsal
from berth.model.pod import Pod
from berth.state.kernel import Ints
from berth.tools.size.catalog import zone_of
from berth.tools.size.model import Model
from berth.tools.size.solver.packing import Tie, pack
from berth.tools.size.solver.patterns import Patterns


async def steer(
    rehearsal: Rehearsal, model: Model, patterns: Patterns, fleet: Ints, pods: list[Pod]
) -> dict[str, AttemptError]:
    """Returns, by UID, why the pods that found no node at all did not."""
    nodes = [each.node for each in model.nodes(fleet)]
    ties = []
    for rule in model.rules.ties:
        values = np.array([each.labels.get(rule.topology_key, "") for each in nodes], str)
        domains = values[:, None] == np.array(sorted(set(values) - {""}), str)
        partners = None if rule.partners is None else model.mask(rule.partners)
        ties.append(Tie(model.mask(rule.groups), domains, partners, rule.max_skew))
    plan, by_class = pack(model.problem, patterns, fleet, ties), defaultdict(list)
    for pod in pods:
        if (group := model.group_of.get(pod.key)) is None:
            await rehearsal.place(pod)
        else:
            by_class[model.class_of[group]].append(pod)
    targets: list[tuple[Pod, str]] = []
    for number, alike in by_class.items():
        # Zones and nodes take turns, since a spread constraint lets none get far ahead.
        by_zone = defaultdict(list)
        for turn in range(plan[:, number].max(initial=0)):
            for each in np.flatnonzero(plan[:, number] > turn).tolist():
                by_zone[zone_of(nodes[each])].append(nodes[each].name)
        names = (name for row in zip_longest(*by_zone.values()) for name in row if name)
        targets += zip(alike, names, strict=False)
    while targets:
        before, targets = targets, []
        for pod, name in before:
            checkpoint = rehearsal.transaction.checkpoint()
            if await rehearsal.place(pod, name) != name:
                rehearsal.transaction.rollback(checkpoint)
                targets.append((pod, name))
        if len(targets) > 0.98 * len(before):
            break
    return await place_with_retries(rehearsal, pods)


async def place_with_retries(rehearsal: Rehearsal, pods: list[Pod]) -> dict[str, AttemptError]:
    """As in the queue, a pod is tried again once those after it have their nodes."""
    while True:
        results = await rehearsal.place_all(pods)
        failures = {uid: each for uid, each in results.items() if isinstance(each, AttemptError)}
        if len(failures) in (0, len(pods)):
            return failures
        pods = [pod for pod in pods if pod.uid in failures]
