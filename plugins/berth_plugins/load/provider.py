"""The args that say where load is read from."""

from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import astuple
from yarl import URL

from berth.framework import Args, FieldError
from berth_plugins.load.series import CPU, IO_WAIT, LATENCY, MEMORY, POD_CPU, POD_MEMORY, THROTTLING

# A container that has just restarted has two series.
_BY_POD = "sum by (namespace, pod) (max by (namespace, pod, container) ({}))".format
_CONTAINERS = '{container!="",container!="POD"}'
_USUAL = {
    CPU: "1 - avg by (instance) (sum without (mode) "
    '(rate(node_cpu_seconds_total{mode=~"idle|iowait"}[WINDOW])))',
    MEMORY: "1 - node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes",
    IO_WAIT: 'avg by (instance) (rate(node_cpu_seconds_total{mode="iowait"}[WINDOW]))',
    LATENCY: "",
    # Not cAdvisor's throttled periods: those come from a pod's own limit, which moves with it.
    THROTTLING: "rate(node_pressure_cpu_waiting_seconds_total[WINDOW])",
    POD_CPU: _BY_POD(f"rate(container_cpu_usage_seconds_total{_CONTAINERS}[WINDOW])"),
    POD_MEMORY: _BY_POD(f"container_memory_working_set_bytes{_CONTAINERS}"),
}


class Queries(Args, frozen=True):
    """One that is left out is node-exporter's or cAdvisor's, and an empty one is not asked."""

    cpu: str | None = None
    memory: str | None = None
    io_wait: str | None = None
    latency: str | None = None
    throttling: str | None = None
    pod_cpu: str | None = None
    pod_memory: str | None = None


class MetricProvider(Args, frozen=True):
    type: Literal["KubernetesMetricsServer", "Prometheus"] = "KubernetesMetricsServer"
    address: str = ""
    token: str = ""
    token_file: str = ""
    ca_file: str = ""
    insecure_skip_verify: bool = False
    queries: Queries = Queries()
    window_seconds: Annotated[int, Meta(ge=1, le=3600)] = 120
    timeout_seconds: Annotated[float, Meta(gt=0, le=60)] = 4.0

    def __post_init__(self) -> None:
        if not self.is_prometheus:
            return
        # No value is quoted, since it may hold a credential.
        try:
            url = URL(self.address)
        except ValueError:
            url = URL()
        if url.scheme not in ("http", "https") or not url.host or url.query_string:
            raise FieldError(
                "address", "this is not a server's URL. Write it like http://prometheus:9090."
            )
        if self.token and self.token_file:
            raise FieldError("tokenFile", "token is set too. Remove one.")
        if (url.user or url.password) and (self.token or self.token_file):
            raise FieldError("address", "it has a login, and there is a token too. Remove one.")
        if self.token and not is_a_token(self.token.strip()):
            raise FieldError("token", "it has a space or a character that no token has. Check it.")
        if self.ca_file and self.insecure_skip_verify:
            raise FieldError("insecureSkipVerify", "caFile would go unused. Remove one.")

    @property
    def is_prometheus(self) -> bool:
        return self.type == "Prometheus"

    def query(self, signal: int) -> str:
        own: str | None = astuple(self.queries)[signal]
        usual = _USUAL[signal].replace("WINDOW", f"{self.window_seconds}s")
        return usual if own is None else own.strip()

    def without_effect(self) -> dict[str, str]:
        if self.is_prometheus or self == MetricProvider():
            return {}
        return {"metricProvider": "its fields besides `type` are for the type Prometheus."}


def is_a_token(text: str) -> bool:
    return bool(text) and all("!" <= character <= "~" for character in text)
