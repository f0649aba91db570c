import json

import pytest

from berth.errors import InputError
from berth.kube.credentials import Endpoint, load_credentials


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
