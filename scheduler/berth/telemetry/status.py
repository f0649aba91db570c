"""The state of the daemon as a whole, as metrics."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from berth.telemetry.metrics import family


@dataclass(eq=False)
class DaemonStatus(Collector):
    revision: str
    #: None if there is no election.
    lease_name: str | None
    #: A shadow never leads, and must not look like a scheduler that has lost its leader.
    is_shadow: bool = False
    leading: bool = False
    applied_reloads: int = 0
    refused_reloads: int = 0
    last_reload_successful: bool = True
    restart_required: bool = False
    #: By kind.
    unreadable: Counter[str] = field(default_factory=Counter)

    def collect(self) -> Iterator[Metric]:
        if not self.is_shadow:
            yield GaugeMetricFamily("berth_leader", "Whether this replica schedules.", self.leading)
        if self.lease_name is not None:
            yield family(
                GaugeMetricFamily,
                "leader_election_master_status",
                "Whether this replica holds the Lease.",
                ["name"],
                {(self.lease_name,): self.leading},
            )
        yield family(
            GaugeMetricFamily,
            "berth_config_info",
            "The revision of the configuration in force.",
            ["revision"],
            {(self.revision,): 1},
        )
        yield family(
            CounterMetricFamily,
            "berth_config_reloads",
            "Changes to the configuration.",
            ["result"],
            {("applied",): self.applied_reloads, ("refused",): self.refused_reloads},
        )
        yield GaugeMetricFamily(
            "berth_config_last_reload_successful",
            "0 while the latest configuration stands refused.",
            self.last_reload_successful,
        )
        yield GaugeMetricFamily(
            "berth_config_restart_required",
            "Whether the configuration has changes that only a restart applies.",
            self.restart_required,
        )
        yield family(
            CounterMetricFamily,
            "berth_unreadable_objects",
            "Versions of objects that were skipped, since they could not be read.",
            ["kind"],
            {(kind,): self.unreadable[kind] for kind in {"Node", "Pod", *self.unreadable}},
        )
