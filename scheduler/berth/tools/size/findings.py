"""From a proven fleet to its report."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from berth.model.node import ZONE
from berth.phrases import counted, some
from berth.terminal import printable
from berth.tools.simulate.pods import is_tied_to_its_node
from berth.tools.simulate.summary import workload_name
from berth.tools.size.baseline import Baseline, LoadedNode
from berth.tools.size.catalog import Offering, zone_of
from berth.tools.size.confirmation import removals
from berth.tools.size.model import Model
from berth.tools.size.proof import Outcome, Prover, Unplaced
from berth.tools.size.report import Blocked, Proof, Purchase, Report, SingleType, Staying
from berth.tools.size.strategy import Found, Strategy


@dataclass
class Findings:
    """What is learnt on the way to a fleet."""

    offerings: Sequence[Offering]
    #: Of the present nodes that have one, by name.
    prices: dict[str, float]
    #: By name, why a present node cannot go.
    staying: dict[str, str]
    blocked: list[Unplaced]
    notes: list[str]
    #: The types that the search for the best single one had no work left for.
    untried: Sequence[str] = ()


def report_of(
    baseline: Baseline,
    model: Model,
    findings: Findings,
    strategy: Strategy,
    found: Found,
    packed: Outcome | None,
) -> Report:
    (best, single), prover, bound = found, strategy.prover, strategy.bound.price
    bought = zip(findings.offerings, best.fleet.tolist(), strict=False)
    buy = [Purchase(o.type, o.zone, n, o.price, o.item.name, o.node_pool) for o, n in bought if n]
    remove = removals(baseline, model, best.fleet)
    moved = sum(len(baseline.nodes[name].residents) for name in remove)
    gone = set(remove)
    placed = sum(baseline.tied.get(pod.key) not in gone for _, pod in baseline.pending) + moved
    # The solver's tolerances may put its bound a hair above a fleet that meets it.
    bound = best.price if abs(bound - best.price) <= best.price * 1e-6 else round(bound, 6)
    # The bound is then that of a fleet which does more than this one.
    bound = bound if best.holds else min(bound, best.price)
    unpriced = [name for name in baseline.nodes if name not in findings.prices]
    notes = [*findings.notes, *_notes_on(baseline, model, prover, best)]
    likes = (
        baseline.nodes.get(each.like)
        for each, n in zip(findings.offerings, best.fleet, strict=False)
        if n
    )
    notes += _not_on_new_nodes(filter(None, likes))
    if findings.untried:
        notes.append(
            f"The saving may be overstated: {some(findings.untried)} were not tried as the single "
            "type. Raise --effort."
        )
    if unpriced:
        notes.append(f"The prices leave out these nodes, which have none: {some(unpriced)}.")
    single_type = None
    if single is not None:
        (kind, outcome), counts = single, Counter[str]()
        for offering, count in zip(findings.offerings, outcome.fleet.tolist(), strict=False):
            counts[offering.type] += count
        if count := counts.pop(kind):
            saving = round(outcome.price - best.price, 9)
            single_type = SingleType(kind, count, dict(+counts), outcome.price, saving)
    is_cheaper = packed is not None and packed.holds and packed.price < best.price
    return Report(
        buy=sorted(buy, key=lambda each: (each.type, each.zone)),
        remove=remove,
        hourly_price=best.price,
        lower_bound=bound,
        gap=round(best.price / bound - 1, 6) if bound else 0.0,
        present_hourly_price=round(sum(findings.prices.values()), 9),
        nodes=int(best.fleet.sum()),
        single_type=single_type,
        packed_hourly_price=packed.price if packed and is_cheaper else None,
        survive=prover.survive,
        blocked=_by_workload([*findings.blocked, *best.stranded]),
        staying=[Staying(name, printable(why)) for name, why in findings.staying.items()],
        unpriced=unpriced,
        uncounted=baseline.inputs.uncounted,
        proof=Proof(
            "solver" if prover.is_packed else "scheduler",
            placed,
            list(prover.seeds),
            best.losses,
            prover.trials,
        ),
        placements=best.placements,
        notes=list(dict.fromkeys(map(printable, notes))),
        kubernetes=baseline.inputs.rules,
    )


def _by_workload(pods: Sequence[Unplaced]) -> list[Blocked]:
    found: dict[tuple[str, bool], list[Unplaced]] = defaultdict(list)
    for each in pods:
        found[workload_name(each.pod) or each.pod.key, bool(each.loss)].append(each)
    return [
        Blocked(
            workload,
            sorted({each.pod.key for each in alike}),
            printable(alike[0].reason.partition(" preemption:")[0]),
            sorted({each.loss for each in alike if each.loss}),
        )
        for (workload, _), alike in found.items()
    ]


def _not_on_new_nodes(present: Iterable[LoadedNode]) -> Iterator[str]:
    pods = (pod for node in present for _, pod in node.fixed if is_tied_to_its_node(pod))
    static = {p.key for p in pods if not (o := p.metadata.controller) or o.kind != "DaemonSet"}
    if static:
        yield (
            f"Static pods, such as {min(static)}, are not counted on new nodes. Take their "
            "requests off the offerings' allocatable."
        )


def _notes_on(baseline: Baseline, model: Model, prover: Prover, best: Outcome) -> Iterator[str]:
    for limit in model.exceeded:
        yield f"The present nodes are over {limit}, so nothing is bought in that pool."
    if model.crowded:
        yield (
            f"These nodes go since their pods leave no room for a DaemonSet's new pod: "
            f"{some(model.crowded)}. To drain and uncordon one makes that room too."
        )
    if claiming := {
        workload_name(p)
        for n in model.nodes(best.fleet)
        for _, p in n.fixed
        if p.spec.resource_claims and n.node.name not in baseline.nodes
    }:
        yield f"The devices that {some(sorted(claiming))} claims are not counted on new nodes."
    if prover.unreplaced:
        yield (
            "Nothing replaces these pods when their node is lost, since they have no controller or "
            f"tolerate an unreachable node for ever: {some(sorted(prover.unreplaced))}."
        )
    zones = {zone_of(each.node) for each in model.nodes(best.fleet)}
    spread = {
        workload_name(pod) or pod.key
        for pod in (group.pods[0] for group in model.class_of)
        if any(each.topology_key == ZONE for each in pod.spec.topology_spread_constraints)
    }
    if spread and len(zones) == 1 < len(set(model.problem.zones)):
        yield (
            f"All nodes are in one zone, which meets the zone spread of {some(sorted(spread))}. "
            "To have more zones, set minDomains or pass --survive zone."
        )
    if timed := sum("berth.scheduler/duration" in pod.annotations for _, pod in baseline.pending):
        yield f"The fleet holds all pods at once, though {counted(timed, 'pod')} would end."
