"""From files and what-ifs to a report."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Literal

import msgspec

from berth.config.load import Configuration
from berth.inputs import what_ifs
from berth.inputs.files.reader import read_inputs
from berth.inputs.inputs import Inputs
from berth.inputs.kinds import NODE, POD, watched_by
from berth.inputs.node_selection import nodes_in_zone, select_nodes
from berth.inputs.progress import Progress
from berth.inputs.workloads.edits import Edits
from berth.inputs.workloads.rollouts import rollouts_of, rollouts_under_way
from berth.model.node import Node
from berth.model.pod import Pod
from berth.model.versions import Version
from berth.tools.simulate.evictions import moves_pods
from berth.tools.simulate.report import Report
from berth.tools.simulate.simulation import Events, Simulation
from berth.tools.simulate.timing import Endless

_KUBE_SCHEDULER = "default-scheduler"


@dataclass(frozen=True)
class Scenario:
    files: Sequence[str]
    add_nodes: Sequence[tuple[str, int]] = ()
    scale: Sequence[tuple[str, int]] = ()
    restart: Sequence[str] = ()
    autoscale: Literal["min", "max"] = "min"
    #: Each of these three is a node's name or a label selector.
    drain: Sequence[str] = ()
    upgrade: Sequence[str] = ()
    remove: Sequence[str] = ()
    lose_zone: Sequence[str] = ()
    #: The workloads of which to count further replicas.
    fit: Sequence[str] = ()
    #: The least time for which to run.
    run_for: float | None = None
    keep_running: bool = False
    emulated_version: Version | None = None
    #: For the objects that have none.
    namespace: str = "default"

    def read(self, configurations: Sequence[Configuration], progress: Progress | None) -> Inputs:
        inputs = read_inputs(
            self.files,
            watched_by(*configurations),
            progress,
            self.emulated_version,
            namespace=self.namespace,
            edits=Edits(self.scale, self.restart, self.autoscale),
        )
        for like, count in self.add_nodes:
            inputs = what_ifs.add_nodes(inputs, like, count)
        return inputs

    def _events(self, inputs: Inputs) -> Events:
        """A selector leaves the added nodes alone, since they have the labels of the old ones."""
        if not (self.remove or self.lose_zone or self.drain or self.upgrade):
            return Events()
        nodes = [each.decode(Node) for each in inputs.items if each.kind_id == NODE]
        taken: set[str] = set()

        def select(text: str) -> list[str]:
            return select_nodes(
                [n for n in nodes if n.name == text or n.name not in inputs.added_nodes], text
            )

        def once(selections: Iterable[list[str]]) -> list[str]:
            found = [n for n in dict.fromkeys(chain.from_iterable(selections)) if n not in taken]
            taken.update(found)
            return found

        return Events(
            removed=once(map(select, self.remove)),
            lost=once(nodes_in_zone(nodes, each) for each in self.lose_zone),
            drained=once(map(select, self.drain)),
            upgraded=once(map(select, self.upgrade)),
        )

    async def run(
        self,
        configurations: Sequence[Configuration],
        inputs: Inputs,
        seed: int,
        progress: Progress | None,
    ) -> list[Report]:
        """The reports are all of one moment: when the slowest run has nothing left to decide."""
        # Before the runs, so that a wrong name is refused at once.
        events = self._events(inputs)
        replicas = [
            {
                workload: what_ifs.more_replicas(inputs, workload, self.namespace)
                for workload in self.fit
            }
            for _ in configurations
        ]

        @asynccontextmanager
        async def played(configuration: Configuration) -> AsyncIterator[Simulation]:
            configuration = _in_kube_schedulers_place(without_extenders(configuration), inputs)
            simulation = Simulation(
                replace(configuration, features=inputs.rules.features()),
                [*inputs.succeeded, *inputs.items],
                seed=seed,
                epoch=inputs.taken_at,
                progress=progress,
                timing=Endless() if self.keep_running else None,
                events=events._replace(
                    rollouts=[*rollouts_of(inputs), *rollouts_under_way(inputs)]
                ),
            )
            try:
                await simulation.run()
                yield simulation
            finally:
                await simulation.close()

        async with AsyncExitStack() as stack:
            simulations = [await stack.enter_async_context(played(c)) for c in configurations]
            end = max(self.run_for or 0.0, *(each.changed_at for each in simulations))
            reports = []
            for configuration, simulation, more in zip(
                configurations, simulations, replicas, strict=True
            ):
                await simulation.idle_until(end)
                report = simulation.report(
                    [*inputs.notes, *_notes_on(configuration)], inputs.uncounted
                )
                report.kubernetes = inputs.rules
                for workload, further in more.items():
                    # Counting fills the cluster, so each later workload gets the run over again.
                    fresh = played(configuration) if report.fits else nullcontext(simulation)
                    async with fresh as unfilled:
                        await unfilled.idle_until(end)
                        report.fit = await unfilled.fit(workload, further)
                        report.fits.append(report.fit)
                reports.append(report)
            return reports


def _notes_on(configuration: Configuration) -> Iterator[str]:
    yield from configuration.warnings
    if configuration.file.extenders:
        yield "The configuration's extenders were not asked: they need a real cluster."


def _in_kube_schedulers_place(configuration: Configuration, inputs: Inputs) -> Configuration:
    """The first profile places any pod here, but a plugin moves only those that name its own."""
    first, *others = configuration.profiles
    if not any(moves_pods(each.plugin_type) for each in first.plugins.values()):
        return configuration
    named = (each.decode(Pod).spec.scheduler_name for each in inputs.items if each.kind_id == POD)
    if first.name in named or any(each.name == _KUBE_SCHEDULER for each in others):
        return configuration
    return replace(configuration, profiles=(replace(first, name=_KUBE_SCHEDULER), *others))


def without_extenders(configuration: Configuration) -> Configuration:
    return replace(configuration, file=msgspec.structs.replace(configuration.file, extenders=()))


def without_movers(configuration: Configuration) -> Configuration:
    """For a question about a cluster that no plan was made for, such as another fleet."""
    profiles = []
    for each in configuration.profiles:
        plugins = {name: p for name, p in each.plugins.items() if not moves_pods(p.plugin_type)}
        order = {point: [n for n in names if n in plugins] for point, names in each.order.items()}
        weights = {name: weight for name, weight in each.weights.items() if name in plugins}
        profiles.append(replace(each, plugins=plugins, order=order, weights=weights))
    return replace(configuration, profiles=tuple(profiles))


def with_idle_movers(configuration: Configuration) -> Configuration:
    """Without their args they finish the plans that the cluster holds, and make no costly more."""
    profiles = []
    for each in configuration.profiles:
        plugins = dict(each.plugins)
        for name, plugin in each.plugins.items():
            with suppress(TypeError):  # it has an arg with no default
                if moves_pods(plugin.plugin_type):
                    plugins[name] = plugin._replace(args=plugin.plugin_type.args_type())
        profiles.append(replace(each, plugins=plugins))
    return replace(configuration, profiles=tuple(profiles))
