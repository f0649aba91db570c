"""Finds the sandbox's programs, fetching them from conda-forge the first time."""

import fcntl
import os
import platform
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from berth.errors import InputError, RunError

KUBERNETES_VERSION = "1.34.3"
_NEEDED = ("etcd", "kube-apiserver")
_OWN_BINARIES = "You can put etcd and kube-apiserver in a folder, and pass it with --binaries."
_PLATFORMS = {("Linux", "x86_64"), ("Linux", "aarch64"), ("Darwin", "arm64")}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"


async def find_binaries(folder: Path | None = None, version: str = KUBERNETES_VERSION) -> Path:
    """The folder that holds the programs: the given one, or the cache."""
    if folder is None:
        specs = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
        what = f"Kubernetes {version} and etcd (160 MB)"
        return await fetch_programs(f"kubernetes-{version}", specs, what, _OWN_BINARIES)
    return _checked(folder)


def _checked(folder: Path) -> Path:
    if missing := [name for name in _NEEDED if not os.access(folder / name, os.X_OK)]:
        raise InputError(f"{folder} has no executable {' or '.join(missing)}. {_OWN_BINARIES}")
    return folder.absolute()


async def fetch_programs(name: str, specs: Sequence[str], what: str, otherwise: str = "") -> Path:
    """The `bin` folder of some conda-forge packages, which are cached under `name`.

    Messages call them `what`, and end with the advice `otherwise`.
    """
    prefix = cache_folder() / name
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    if (system := (platform.system(), platform.machine())) not in _PLATFORMS:
        raise RunError(f"conda-forge has no {what} for {' '.join(system)}. {otherwise}")
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        lock = (prefix.parent / "lock").open("w")
    except OSError as error:
        problem = f"cannot write to {prefix.parent} ({error.strerror})"
        raise RunError(
            f"{problem}. Set XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(prefix, ignore_errors=True)
            await _install(specs, prefix, what, otherwise)
            complete.touch()
    return prefix / "bin"


async def _install(specs: Sequence[str], prefix: Path, what: str, otherwise: str) -> None:
    try:
        import rattler
    except ImportError as error:
        raise InputError(
            f"fetching {what} needs the `sandbox` extra: in Berth's source folder, run "
            f"`pip install '.[sandbox]'`. {otherwise}"
        ) from error
    print(f"Fetching {what} into {prefix}", file=sys.stderr)
    downloads = prefix.parent / "downloads"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", show_progress=sys.stderr.isatty()
        )
    except Exception as error:
        raise RunError(
            f"conda-forge gave no {what} for {platform.system()} "
            f"{platform.machine()} ({str(error).strip()}). Check the network. {otherwise}"
        ) from error
