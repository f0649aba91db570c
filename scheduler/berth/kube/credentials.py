"""Finds the API server and the credentials for it."""

import os
from dataclasses import dataclass
from pathlib import Path

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config.incluster_config import load_incluster_config
from kubernetes_asyncio.config.kube_config import KubeConfigLoader

from berth.errors import InputError
from berth.kube.kubeconfig import current_context


@dataclass(frozen=True)
class Endpoint:
    """Where to look. With no kubeconfig: $KUBECONFIG, the pod's service account, ~/.kube/config."""

    kubeconfig: str = ""
    master: str = ""

    def files(self) -> list[Path]:
        if self.kubeconfig:
            return [Path(self.kubeconfig)]
        if listed := [Path(p) for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]:
            return [path for path in listed if path.exists()] or listed
        home = Path.home() / ".kube" / "config"
        return [home] if home.exists() and not _in_a_pod() else []


async def load_credentials(endpoint: Endpoint) -> Configuration:
    """Read the credentials as they are now. Raises `InputError`."""
    configuration = Configuration()
    # Python 3.13 would refuse certificates that Go, and so the rest of the cluster, accepts.
    configuration.disable_strict_ssl_verification = True
    if files := endpoint.files():
        context = current_context(files)
        try:
            await KubeConfigLoader(context).load_and_set(configuration)
        except Exception as error:
            problem = (
                f"its credentials cannot be loaded ({type(error).__name__}). Try it in kubectl"
            )
            raise InputError(f"kubeconfig {files[0]}: {problem}.") from error
    elif _in_a_pod():
        try:
            load_incluster_config(configuration, try_refresh_token=False)
        except Exception as error:
            raise InputError(
                f"the pod's service account cannot be used ({error}). "
                "Set automountServiceAccountToken, or pass --kubeconfig."
            ) from error
    elif not endpoint.master:
        raise InputError(
            "no kubeconfig: this is not a pod, $KUBECONFIG is unset and ~/.kube/config does not "
            "exist. Pass --kubeconfig FILE, or try `berth demo`."
        )
    host = (endpoint.master or configuration.host or "").rstrip("/")
    configuration.host = host if "://" in host else f"https://{host}"
    return configuration


def _in_a_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ
