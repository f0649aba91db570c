"""`berth queues`: the daemon's tables, or those of an engine that is loaded with the cluster."""

from msgspec import Struct

from berth.config.load import Configuration
from berth.engine.cycle.refusals import find_holds
from berth.engine.dry_run import DryRun
from berth.engine.engine import Engine
from berth.engine.failure import AttemptError
from berth.engine.reports import Tables, tables_of
from berth.errors import InputError, RunError
from berth.inputs.inputs import Inputs
from berth.inputs.item import Item
from berth.inputs.kinds import POD
from berth.inputs.progress import Progress
from berth.inputs.shapes import Resident
from berth.model.meta import KubeObject
from berth.model.pod import PODS, Pod
from berth.terminal import Terminal
from berth.tools.explain.estimates.report import Estimate
from berth.tools.explain.estimates.text import in_order, print_estimate
from berth.tools.explain.options import Options
from berth.tools.explain.recorded import NoRecordError
from berth.tools.explain.subject import load_cluster
from berth.tools.explain.text.common import LISTED, heading
from berth.tools.simulate.host import MemoryHost
from berth.tools.simulate.notes import plugin_notes
from berth.tools.simulate.tables import print_tables


class Queues(Struct, kw_only=True):
    version: int = 1
    tables: Tables
    #: When each waiting gang starts, by its name, and each pod that is in none, by its key.
    gang_estimates: dict[str, Estimate] = {}
    pod_estimates: dict[str, Estimate] = {}
    notes: list[str]


async def run_queues(options: Options, progress: Progress | None = None) -> Queues:
    if (daemon := await options.connect()) is not None:
        try:
            tables = await daemon.tables()
        except NoRecordError as error:
            raise RunError(str(error)) from error
        for row in tables.get("gangs", ()):
            row["reason"] = row.get("reason") or "it has not been tried yet."
        queues = Queues(tables=tables, notes=[])
        try:
            if not options.no_estimates:
                await _add_estimates(queues, options, *await options.read(progress), progress)
        except (InputError, RunError) as error:
            queues.notes.append(f"No start time is estimated, as the cluster was not read: {error}")
        if (queues.gang_estimates or queues.pod_estimates) and not options.config:
            queues.notes.append(
                "The estimates use the default settings. Pass the daemon's --config."
            )
        return queues
    configuration, inputs = await options.read(progress)
    host = load_cluster(
        configuration, [*inputs.succeeded, *sorted(inputs.items, key=_arrival)], progress
    )
    options.set_clock(host, inputs)
    try:
        tables = await _worked_out(host)
    finally:
        await host.close()
    notes = [*inputs.notes, *plugin_notes(host)]
    if "tenants" not in tables:
        notes.append("To see tenants, pass a --config that enables FairShare, or --daemon URL.")
    for row in tables.get("tenants", ()):
        row["debt"] = None
    if any(tables.values()):
        notes.append(
            "This is how a Berth that started now would see it. Only --daemon shows debts."
        )
    queues = Queues(tables=tables, notes=notes)
    await _add_estimates(queues, options, configuration, inputs, progress)
    return queues


async def _add_estimates(
    queues: Queues,
    options: Options,
    configuration: Configuration,
    inputs: Inputs,
    progress: Progress | None,
) -> None:
    pods = (each.decode(Resident) for each in inputs.items if each.kind_id == POD)
    keys = [p.key for p in pods if not (p.spec.node_name or p.metadata.deletion_timestamp)]
    found = await options.estimates(configuration, inputs, keys, progress)
    for row in queues.tables.get("gangs", ()):
        if estimate := found.of_gangs.get(row.get("first_pod", "")):
            queues.gang_estimates[row["gang"]] = estimate
    queues.pod_estimates = {k: v for k, v in found.of_pods.items() if k not in found.of_gangs}
    queues.notes += found.notes_for_many


def print_queues(queues: Queues) -> None:
    out = Terminal()
    print_tables(out, queues.tables)
    if not (queues.tables.get("gangs") or queues.tables.get("podgroups")):
        out.line("No gang is waiting.")
    for title, estimates in ("Gangs", queues.gang_estimates), ("Pods", queues.pod_estimates):
        if names := in_order(estimates):
            heading(out, f"{title}: when they start")
        for name in names[:LISTED]:
            print_estimate(out, name, estimates[name], "  ")
        if names[LISTED:]:
            out.line(f"  and {len(names) - LISTED:,} more, which -o json lists.", "dim")
    for note in queues.notes:
        out.line(f"Note: {note}", "yellow")


def _arrival(item: Item) -> tuple[bool, str]:
    """Pods join the queue as they were created, and those not yet applied come last."""
    if item.kind != PODS.kind:
        return False, ""
    return True, item.decode(KubeObject).metadata.creation_timestamp or "~"


async def _worked_out(host: MemoryHost) -> Tables:
    """Tries each gang in its turn, which gives its reason and any hold."""
    engine, reasons = host.engine, {}
    dry_run = DryRun(engine, host.now)
    pods = {entry.pod.key: entry.pod for entry in engine.queue.entries.values()}
    for row in tables_of(engine, host.plugin_failed).get("gangs", ()):
        if row.get("place") and (pod := pods.get(row.get("first_pod", ""))):
            try:
                reasons[pod.key] = await _reason(engine, dry_run, pod)
            except AttemptError as failure:
                reasons[pod.key] = str(failure)
    tables = tables_of(engine, host.plugin_failed)
    for row in tables.get("gangs", ()):
        row["reason"] = reasons.get(row.get("first_pod", ""), row.get("reason"))
    return tables


async def _reason(engine: Engine, dry_run: DryRun, pod: Pod) -> str:
    profile = engine.queue.entries[pod.uid].profile
    if holds := find_holds(pod, profile):
        return holds[0].status.message
    if (trial := await dry_run.search_gang(pod, profile)) is None:
        return (await dry_run.answer(pod, profile)).message or "a spare member fits now."
    if (outcome := trial.refusal) is None:
        return "it fits now, unless pods ahead of it take the room."
    if outcome.victims:
        count = sum(map(len, outcome.victims.values()))
        return f"{outcome.failure} It would fit by preempting pods: {count:,}."
    # With no victims, these only hold room, and in this process alone.
    for action in outcome.actions:
        action()
    return str(outcome.failure)
