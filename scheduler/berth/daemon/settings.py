"""What the command line decides. Everything else is in the configuration file."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class ServingSettings:
    bind_address: str
    #: 0 turns the server off.
    secure_port: int
    tls_cert_file: Path | None
    tls_private_key_file: Path | None
    open_paths: tuple[str, ...]


@dataclass(frozen=True)
class Settings:
    config: Path | None
    kubeconfig: str
    master: str
    qps: float | None
    burst: int | None
    max_unschedulable: float
    leader_elect: bool | None
    seed: int
    serving: ServingSettings
