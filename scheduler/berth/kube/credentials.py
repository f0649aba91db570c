"""Finds the API server and the credentials for it."""

import os
import ssl
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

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
    #: In place of the kubeconfig's current one.
    context: str = ""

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
        context = current_context(files, endpoint.context)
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
    if token := configuration.api_key.get("BearerToken"):
        configuration.api_key["BearerToken"] = token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise InputError("kubeconfig: the token is not one line of ASCII. Copy it in again.")
    # aiohttp would look for a proxy, and for ~/.netrc, in a thread on every request.
    configuration.trust_env = False
    configuration.proxy = configuration.proxy or _proxy_for(configuration.host)
    return configuration


def tls_context(configuration: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context


def certificates_digest(configuration: Configuration) -> bytes:
    """It changes when `tls_context` would."""
    files = configuration.ssl_ca_cert, configuration.cert_file, configuration.key_file
    return sha256(b"".join(Path(each).read_bytes() for each in files if each)).digest()


def _proxy_for(server: str) -> str | None:
    """From HTTPS_PROXY and NO_PROXY. As in Go, NO_PROXY may list networks; loopback is direct."""
    url, proxies = urlsplit(server), getproxies()
    host = url.hostname or ""
    if host == "localhost" or proxy_bypass(url.netloc):
        return None
    for network in ["127.0.0.0/8", "::1", *proxies.get("no", "").split(",")]:
        with suppress(ValueError):
            if ip_address(host) in ip_network(network.strip(), strict=False):
                return None
    return proxies.get(url.scheme)


def _in_a_pod() -> bool:
    return "KUBERNETES_SERVICE_HOST" in os.environ
