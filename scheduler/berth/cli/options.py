"""The values and flags that several of Berth's own commands take."""

import re
from functools import partial

import click

from berth.daemon.settings import ConfigMapKey
from berth.flags import Decorator, version_option
from berth.model.duration import MAX_SECONDS, parse_duration
from berth.model.versions import NEWEST, Version

leader_elect_option = partial(
    click.option, "--leader-elect", type=bool, is_flag=False, flag_value=True, default=None
)


def emulated_version(text: str) -> Version | None:
    """kube-scheduler's form, `kube=1.34`, is taken too."""
    plain = text.strip().removeprefix("kube=")
    if text and not re.fullmatch(r"v?1\.[0-9]{2}(\.[0-9][\w.+-]*)?", plain):
        raise ValueError(f"{text!r} is no version of Kubernetes. Use one such as {NEWEST}.")
    return Version.of(plain)


emulated_version_option = version_option(type=emulated_version)


def output_option(default: str, *others: str) -> Decorator:
    forms = click.Choice([default, "json", *others])
    return click.option("-o", "--output", type=forms, default=default)


def positive_duration(text: str) -> float:
    """Seconds."""
    if not 0 < (seconds := parse_duration(text)) <= MAX_SECONDS:
        raise ValueError(f"{text} is not above 0 and under 300 years. Use one such as 30s or 2m.")
    return seconds


def config_map_key(text: str) -> ConfigMapKey:
    if not (parts := re.fullmatch(r"([a-z0-9-]+)/([a-z0-9][a-z0-9.-]*)(?:/([\w.-]+))?", text)):
        raise ValueError(f"{text!r} is not NAMESPACE/NAME. Use one such as kube-system/berth.")
    return ConfigMapKey(parts[1], parts[2], parts[3] or "config.yaml")


def scheduler_name(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9./]*[a-z0-9])?", text):
        raise ValueError(f"{text!r} is no scheduler's name. Use one such as default-scheduler.")
    return text
