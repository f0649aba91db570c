import json
import ssl
import time
from datetime import UTC, datetime
from unittest.mock import Mock

import pytest
from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from berth.errors import InputError
from berth.framework import ApiError
from berth.kube import client as client_module
from berth.kube.client import KubeClient
from berth.kube.credentials import Endpoint, load_credentials
from berth.sandbox.processes import free_ports


@pytest.fixture(autouse=True)
def _no_other_cluster(monkeypatch, tmp_path):
    for name in "KUBECONFIG", "KUBERNETES_SERVICE_HOST", "HTTPS_PROXY", "https_proxy", "no_proxy":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))


def kubeconfig(path, server="https://127.0.0.1:1", user=None, **fields):
    document = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "k", "user": "u"}}],
        "clusters": [{"name": "k", "cluster": {"server": server}}],
        "users": [{"name": "u", "user": user or {"token": "hunter2"}}],
    }
    path.write_text(json.dumps(document | fields))
    return str(path)


async def test_files_merge_and_a_token_file_is_found_beside_its_kubeconfig(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "token").write_text("secret\n")
    first = kubeconfig(tmp_path / "a", users=[])
    second = kubeconfig(tmp_path / "sub" / "b", "https://127.0.0.1:2", {"tokenFile": "token"})
    monkeypatch.setenv("KUBECONFIG", f"{first}:{tmp_path / 'absent'}:{second}")

    loaded = await load_credentials(Endpoint())

    assert (loaded.host, loaded.api_key) == (
        "https://127.0.0.1:1",
        {"BearerToken": "Bearer secret"},
    )


@pytest.mark.parametrize(
    ("fields", "problem"),
    [
        ({"current-context": ""}, "no current-context"),
        ({"clusters": None}, "no cluster named 'k'"),
        (
            {"user": {"token": "hunter2", "client-key": "gone.pem"}},
            "gone.pem, which does not exist",
        ),
        ({"user": {"token": "hunter2\nX-Other: header"}}, "the token is not one line"),
    ],
)
async def test_a_bad_kubeconfig_is_explained_without_its_secrets(tmp_path, fields, problem):
    with pytest.raises(InputError, match=problem) as raised:
        await load_credentials(Endpoint(kubeconfig(tmp_path / "config", **fields)))

    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("host", "proxied"),
    [
        ("api.example", True),
        ("api.inside.example", False),
        ("192.0.2.7", False),
        ("127.0.0.1", False),
    ],
)
async def test_the_proxy_comes_from_the_environment(tmp_path, monkeypatch, host, proxied):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:3")
    monkeypatch.setenv("NO_PROXY", ".inside.example, 192.0.2.0/24")

    loaded = await load_credentials(
        Endpoint(kubeconfig(tmp_path / "config", f"https://{host}:6443"))
    )

    assert loaded.proxy == ("http://127.0.0.1:3" if proxied else None)


def certificate_and_key(name):
    key, subject = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string(f"CN={name}")
    dates = datetime(2020, 1, 1, tzinfo=UTC), datetime(2120, 1, 1, tzinfo=UTC)
    signed = x509.CertificateBuilder(subject, subject, key.public_key(), 1, *dates).sign(key, None)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return signed.public_bytes(Encoding.PEM) + private


async def test_a_rotated_client_certificate_is_used_after_a_refusal(tmp_path, monkeypatch):
    server_pem, old, new, in_use = (tmp_path / name for name in ("server", "old", "new", "in-use"))
    for path in server_pem, old, new:
        path.write_bytes(certificate_and_key(path.name))
    in_use.write_bytes(old.read_bytes())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(server_pem)
    tls.verify_mode = ssl.CERT_REQUIRED
    (tmp_path / "trusted").write_bytes(old.read_bytes() + new.read_bytes())
    tls.load_verify_locations(tmp_path / "trusted")
    welcome = x509.load_pem_x509_certificate(new.read_bytes()).public_bytes(Encoding.DER)

    async def answer(request):
        shown = request.transport.get_extra_info("ssl_object").getpeercert(binary_form=True)
        return web.Response(status=200 if shown == welcome else 401, text="in")

    runner, (port,) = web.ServerRunner(web.Server(answer)), free_ports(1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port, ssl_context=tls).start()
    cluster = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    user = {"client-certificate": str(in_use), "client-key": str(in_use)}
    path = kubeconfig(tmp_path / "config", user=user, clusters=[{"name": "k", "cluster": cluster}])
    async with KubeClient.connect(Endpoint(path)) as client:
        for method in "GET", "POST":
            with pytest.raises(ApiError, match="in"):
                await client.request(method, "/")
        in_use.write_bytes(new.read_bytes())
        # Credentials are read at most once a second.
        monkeypatch.setattr(client_module, "time", Mock(monotonic=lambda: time.monotonic() + 2))

        assert [await client.request(method, "/") for method in ("GET", "POST")] == [b"in"] * 2
    await runner.cleanup()
