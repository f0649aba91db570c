"""The effective settings in which configurations differ."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Struct

from berth.config.effective import describe
from berth.config.load import Configuration

_DECIDE_NOTHING = ("clientConnection", "leaderElection", "parallelism")


class Setting(Struct):
    name: str
    #: By configuration. None where it is off or not set.
    values: list[str | None]


def differing_settings(configurations: Sequence[Configuration]) -> list[Setting]:
    with_profile = any(len(each.profiles) > 1 for each in configurations)
    flat = [dict(_settings(each, with_profile=with_profile)) for each in configurations]
    names = dict.fromkeys(name for settings in flat for name in settings)
    rows = [Setting(name, [settings.get(name) for settings in flat]) for name in names]
    return [row for row in rows if len(set(row.values)) > 1]


def _settings(configuration: Configuration, *, with_profile: bool) -> Iterator[tuple[str, str]]:
    described = describe(configuration)
    for index, profile in enumerate(described.pop("profiles")):
        prefix = f"profiles[{index}]." if with_profile else ""
        if with_profile:
            yield f"{prefix}schedulerName", profile["schedulerName"]
        yield f"{prefix}percentageOfNodesToScore", str(profile["percentageOfNodesToScore"])
        for point, plugins in profile["plugins"].items():
            for plugin in plugins:
                state = f"weight {plugin['weight']}" if "weight" in plugin else "on"
                yield f"{prefix}{point}: {plugin['name']}", state
        for plugin, args in profile["args"].items():
            yield from _leaves(prefix + plugin, args)
    # Each profile has given its effective percentage.
    del described["percentageOfNodesToScore"]
    for name, value in described.items():
        if name not in _DECIDE_NOTHING:
            yield from _leaves(name, value)


def _leaves(path: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield from _leaves(f"{path}.{name}", each)
    elif value != []:
        yield path, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
