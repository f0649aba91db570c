"""Picks one context out of kubeconfig files, by kubectl's rules.

kubernetes-asyncio's loader drops `as`, and its errors quote whole entries, credentials included.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct, field

from berth.errors import InputError
from berth.model.decode import without_nulls
from berth.text_files import read_text
from berth.yaml_files import parse_yaml

T = TypeVar("T")

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Documents = list[tuple[Path, dict[str, Any]]]


class Extension(Struct):
    name: str = ""
    extension: Any = None


class Cluster(Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(Struct):
    name: str
    value: str = ""


class ExecPlugin(Struct, rename="camel"):
    command: str
    api_version: Literal["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"]
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(Struct):
    name: str = ""
    config: dict[str, Any] = {}


class User(Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    auth_provider: AuthProvider | None = None
    exec: ExecPlugin | None = None


class _Names(Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class Context(NamedTuple):
    """Its paths are absolute."""

    name: str
    cluster: Cluster
    user: User
    #: The user's name and file, for saving a refreshed token.
    user_name: str = ""
    user_file: Path = Path()


def current_context(paths: Sequence[Path], name: str = "") -> Context | None:
    """None if no context is chosen. Of entries with one name, the first file's wins, whole."""
    documents = [(path, read_kubeconfig(path)) for path in paths]
    if not (name := name or _current_name(documents)):
        return None
    names, _ = _find(documents, "context", name, _Names)
    cluster, _ = _find(documents, "cluster", names.cluster, Cluster)
    if not names.user:
        return Context(name, cluster, User())
    user, user_file = _find(documents, "user", names.user, User)
    return Context(name, cluster, user, names.user, user_file)


def current_context_name(paths: Sequence[Path]) -> str:
    return _current_name([(path, read_kubeconfig(path)) for path in paths])


def current_namespace(paths: Sequence[Path], name: str = "") -> str:
    """The context's namespace, or "" if it has none or no context is chosen."""
    documents = [(path, read_kubeconfig(path)) for path in paths]
    name = name or _current_name(documents)
    return _find(documents, "context", name, _Names)[0].namespace if name and paths else ""


def read_kubeconfig(path: Path) -> dict[str, Any]:
    try:
        document = parse_yaml(read_text(path), may_be_empty=True) or {}
    except InputError as error:
        raise InputError(f"kubeconfig {path}: {error}") from error
    if not isinstance(document, dict) or (document.get("kind") or "Config") != "Config":
        raise InputError(f"kubeconfig {path}: this is not a kubeconfig. Check the path.")
    return document


def entries_named(document: dict[str, Any], kind: str, name: str) -> list[dict[str, Any]]:
    entries = document.get(f"{kind}s")
    listed = entries if isinstance(entries, list) else []
    return [each for each in listed if isinstance(each, dict) and str(each.get("name")) == name]


def _current_name(documents: Documents) -> str:
    return str(next(filter(None, (each.get("current-context") for _, each in documents)), ""))


def _find(documents: Documents, kind: str, name: str, model: type[T]) -> tuple[T, Path]:
    for path, document in documents:
        if not (entries := entries_named(document, kind, name)):
            continue
        where = f"kubeconfig {path}: {kind} {name!r}"
        if len(entries) > 1:
            raise InputError(f"{where} appears {len(entries)} times. Keep one.")
        fields = without_nulls(entries[0].get(kind) or {})
        try:
            return msgspec.convert(_with_absolute_paths(fields, path), model), path
        except msgspec.ValidationError as error:
            raise InputError(f"{where}: {error}. Correct it.") from error
    files = ", ".join(str(path) for path, _ in documents)
    raise InputError(
        f"kubeconfig {files}: it has no {kind} named {name!r}. Add one, or change the context."
    )


def _with_absolute_paths(fields: object, source: Path) -> object:
    if not isinstance(fields, dict):
        return fields
    folder = source.absolute().parent
    fields = {name: value for name, value in fields.items() if value != ""}
    for name in fields.keys() & _FILE_FIELDS:
        fields[name] = str(folder / str(fields[name]))
    # A command with no slash is looked for in $PATH.
    if isinstance(plugin := fields.get("exec"), dict) and "/" in str(plugin.get("command")):
        fields["exec"] = plugin | {"command": str(folder / str(plugin["command"]))}
    return fields
