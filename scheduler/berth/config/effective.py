"""A configuration as plain data, with its defaults filled in."""

import re
from typing import Any

import msgspec

from berth.config.load import Configuration
from berth.config.profiles import ProfileSpec, field_name
from berth.framework.points import Point
from berth.model.decode import without_nulls

_SECRET_FIELD = re.compile(r"(keyData|token|password|secret|apiKey)$", re.IGNORECASE)
_URL_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


def describe(configuration: Configuration) -> dict[str, Any]:
    """What Berth would run, for people to read. It holds no secrets."""
    described = _plain(configuration.file)
    del described["apiVersion"], described["kind"]
    described["profiles"] = [_describe_profile(each) for each in configuration.profiles]
    return {name: _without_secrets(value) for name, value in described.items()}


def as_file(configuration: Configuration) -> dict[str, Any]:
    """A v1 document that means the same. Plugins and args stay as they were written.

    Spelling those out could change them: for some, a default is not the same as no value.
    """
    document = _plain(configuration.file)
    profiles = document["profiles"] = document["profiles"] or [{"plugins": {}}]
    for profile, spec in zip(profiles, configuration.profiles, strict=True):
        profile["schedulerName"] = spec.name
        sets = profile["plugins"].items()
        profile["plugins"] = {point: lists for point, lists in sets if any(lists.values())}
    return document


def _describe_profile(spec: ProfileSpec) -> dict[str, Any]:
    def entry(point: Point, name: str) -> dict[str, Any]:
        return {"name": name} | ({"weight": spec.weights[name]} if point is Point.SCORE else {})

    args = {name: _plain(plugin.args) for name, plugin in spec.plugins.items()}
    return {
        "schedulerName": spec.name,
        "percentageOfNodesToScore": spec.percentage_of_nodes_to_score,
        "plugins": {
            field_name(point): [entry(point, name) for name in names]
            for point, names in spec.order.items()
            if names
        },
        "args": {name: fields for name, fields in args.items() if fields},
    }


def _plain(struct: msgspec.Struct) -> dict[str, Any]:
    plain: dict[str, Any] = without_nulls(msgspec.json.decode(msgspec.json.encode(struct)))
    return plain


def _without_secrets(value: object) -> object:
    if isinstance(value, dict):
        return {
            name: "(hidden)" if each and _SECRET_FIELD.search(name) else _without_secrets(each)
            for name, each in value.items()
        }
    if isinstance(value, list):
        return [_without_secrets(each) for each in value]
    return _URL_LOGIN.sub("", value) if isinstance(value, str) else value
