"""Where a command that only reads finds the cluster, and the daemon."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from berth.config.load import Configuration, load_configuration
from berth.inputs.files.reader import read_inputs
from berth.inputs.inputs import Inputs
from berth.inputs.kinds import watched_by
from berth.inputs.live.whole import read_cluster
from berth.inputs.progress import Progress
from berth.kube.credentials import Endpoint
from berth.model.versions import Version
from berth.terminal import printable
from berth.tools.explain.estimates.estimator import Estimates, estimate
from berth.tools.explain.recorded import Daemon, daemon_tls, daemon_token, daemon_url
from berth.tools.simulate.host import MemoryHost


@dataclass(frozen=True)
class Options:
    sources: tuple[str, ...]
    config: Path | None
    kubeconfig: str
    context: str
    master: str
    emulated_version: Version | None
    daemon: str | None
    daemon_ca_file: Path | None
    daemon_server_name: str | None
    daemon_insecure: bool
    daemon_token_file: Path | None
    no_estimates: bool
    estimate_seconds: float

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint(self.kubeconfig, self.master, self.context)

    async def read(self, progress: Progress | None) -> tuple[Configuration, Inputs]:
        configuration = load_configuration(self.config)
        kinds = watched_by(configuration)
        if self.sources:
            inputs = read_inputs(self.sources, kinds, progress, self.emulated_version)
        else:
            inputs = await read_cluster(self.endpoint, kinds, progress, self.emulated_version)
        notes = [*inputs.notes, *map(printable, configuration.warnings)]
        if self.sources and (self.kubeconfig or self.context or self.master):
            notes.append("With --from, --kubeconfig, --context and --master have no effect.")
        configuration = replace(configuration, features=inputs.rules.features())
        return configuration, replace(inputs, notes=notes)

    def set_clock(self, host: MemoryHost, inputs: Inputs) -> None:
        host.is_live = not self.sources
        host.epoch = time.time() if host.is_live else max(host.epoch, inputs.taken_at)

    async def estimates(
        self,
        configuration: Configuration,
        inputs: Inputs,
        keys: Collection[str],
        progress: Progress | None,
    ) -> Estimates:
        if self.no_estimates or not keys:
            return Estimates()
        now, seconds = inputs.taken_at if self.sources else time.time(), self.estimate_seconds
        return await estimate(
            configuration, inputs, keys, now=now, cpu_seconds=seconds, progress=progress
        )

    async def connect(self) -> Daemon | None:
        if self.daemon is None:
            return None
        return Daemon(
            daemon_url(self.daemon),
            daemon_tls(self.daemon_ca_file, insecure=self.daemon_insecure),
            self.daemon_server_name,
            await daemon_token(self.daemon_token_file, None if self.sources else self.endpoint),
        )
