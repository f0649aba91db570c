"""Picks the current context out of kubeconfig files.

The client library can too, but its errors quote whole entries, credentials included.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from berth.config.files import read_document
from berth.errors import InputError

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")

Documents = list[tuple[Path, dict[str, Any]]]


def current_context(paths: Sequence[Path], name: str = "") -> dict[str, Any]:
    """A kubeconfig of one context, with absolute paths. As in kubectl, the first file wins."""
    documents, where, context = _context(paths, name)
    cluster = _find(documents, "cluster", context.get("cluster"), where)
    if not isinstance(cluster.get("server"), str):
        raise InputError(f"{where}: cluster {context.get('cluster')!r} has no server. Add its URL.")
    user = _find(documents, "user", context["user"], where) if context.get("user") else {}
    return {
        "current-context": "current",
        "contexts": [{"name": "current", "context": {"cluster": "current", "user": "current"}}],
        "clusters": [{"name": "current", "cluster": cluster}],
        "users": [{"name": "current", "user": user}],
    }


def current_namespace(paths: Sequence[Path], name: str = "") -> str:
    """The context's namespace, or "" if it has none or there is no kubeconfig."""
    return str(_context(paths, name)[2].get("namespace", "")) if paths else ""


def _context(paths: Sequence[Path], name: str) -> tuple[Documents, str, dict[str, Any]]:
    documents = [(path, _read(path)) for path in paths]
    where = f"kubeconfig {', '.join(map(str, paths))}"
    named = (doc["current-context"] for _, doc in documents if doc.get("current-context"))
    if not (chosen := name or next(named, None)):
        raise InputError(f"{where}: no current-context. Run `kubectl config use-context NAME`.")
    return documents, where, _find(documents, "context", chosen, where)


def _read(path: Path) -> dict[str, Any]:
    try:
        document = read_document(path)
    except InputError as error:
        raise InputError(f"kubeconfig {path}: {error}") from error
    if not isinstance(document, dict) or document.get("kind", "Config") != "Config":
        raise InputError(f"kubeconfig {path}: this is not a kubeconfig. Check the path.")
    return document


def _find(documents: Documents, kind: str, name: object, where: str) -> dict[str, Any]:
    for path, document in documents:
        entries = document.get(f"{kind}s")
        for entry in entries if isinstance(entries, list) else ():
            if isinstance(entry, dict) and entry.get("name") == name:
                fields = entry.get(kind)
                return _with_absolute_paths(fields if isinstance(fields, dict) else {}, path)
    raise InputError(f"{where}: it has no {kind} named {name!r}. Add one, or change the context.")


def _with_absolute_paths(fields: dict[str, Any], source: Path) -> dict[str, Any]:
    fields = {name: value for name, value in fields.items() if value not in (None, "")}
    for name in _FILE_FIELDS:
        if name in fields:
            file = source.absolute().parent / str(fields[name])
            if not file.is_file():
                raise InputError(f"kubeconfig {source}: {name} names {file}, which does not exist.")
            fields[name] = str(file)
    return fields
