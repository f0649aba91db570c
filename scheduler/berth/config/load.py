"""From a file to a validated configuration."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec.structs import replace

from berth.config.election import blame_flag, check_election, lease_terms
from berth.config.extenders import check_extenders
from berth.config.foreign import Translation
from berth.config.migrate.removed import older_format
from berth.config.profiles import ProfileSpec, only_plugin_at, resolve_profile
from berth.config.schema import (
    API_VERSION,
    KIND,
    UPSTREAM_SCHEDULER_NAME,
    ClientConnection,
    ConfigFile,
    LeaderElection,
    ProfileEntry,
)
from berth.config.shorthand import Shorthand
from berth.errors import FieldError, InputError
from berth.framework.points import Point
from berth.framework.registry import Registry
from berth.model.convert import convert
from berth.model.lease import LeaseTerms
from berth.model.versions import Features
from berth.yaml_files import read_yaml

DEFAULT_SCHEDULER_NAME = "berth"


@dataclass(frozen=True)
class Configuration:
    file: ConfigFile
    profiles: tuple[ProfileSpec, ...]
    #: Settings that are accepted and have no effect.
    warnings: tuple[str, ...]
    #: No part of the file: whoever knows the cluster's version sets them.
    features: Features = field(default_factory=Features)

    @property
    def profile_names(self) -> list[str]:
        return [profile.name for profile in self.profiles]

    @property
    def lease(self) -> LeaseTerms:
        return lease_terms(self.file, self.profile_names)

    @cached_property
    def revision(self) -> str:
        """Names the settings that bear on decisions, however the file was laid out."""
        deciding = replace(
            self.file, client_connection=ClientConnection(), leader_election=LeaderElection()
        )
        return hashlib.sha256(msgspec.json.encode(deciding, order="sorted")).hexdigest()[:12]


def load_configuration(
    path: Path | None,
    registry: Registry | None = None,
    election: Mapping[str, object] | None = None,
    shorthands: Sequence[Shorthand] = (),
) -> Configuration:
    """Raises `InputError`. With no file, there is one default profile, named `berth`.

    `election` holds the attributes of `LeaderElection` that flags override.
    """
    if path is None:
        profiles = (ProfileEntry(DEFAULT_SCHEDULER_NAME),)
        return _resolve(ConfigFile(profiles=profiles), registry, election or {}, shorthands)
    try:
        return parse_configuration(read_yaml(path), registry, election, shorthands)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def parse_configuration(
    document: object,
    registry: Registry | None = None,
    election: Mapping[str, object] | None = None,
    shorthands: Sequence[Shorthand] = (),
) -> Configuration:
    return _resolve(_as_v1(document), registry, election or {}, shorthands)


def _as_v1(document: object) -> ConfigFile:
    if not isinstance(document, dict):
        raise InputError(f"this is not a {KIND}. Start it with `apiVersion: {API_VERSION}`.")
    if older := older_format(document):
        raise InputError(
            f"this is {older}, and Berth reads {KIND} v1. "
            "Convert it with `berth config migrate FILE > v1.yaml`."
        )
    for header, expected in ("kind", KIND), ("apiVersion", API_VERSION):
        if (given := document.get(header)) != expected:
            problem = "missing" if given is None else f"{given!r} is not supported"
            raise FieldError(header, f"{problem}. Write `{header}: {expected}`.")
    return convert(document, ConfigFile)


def _resolve(
    file: ConfigFile,
    registry: Registry | None,
    election: Mapping[str, object],
    shorthands: Sequence[Shorthand],
) -> Configuration:
    for shorthand in shorthands:
        file = shorthand.applied_to(file)
    file = replace(file, leader_election=replace(file.leader_election, **election))
    if file.pod_max_backoff_seconds < file.pod_initial_backoff_seconds:
        raise FieldError(
            "podMaxBackoffSeconds",
            f"{file.pod_max_backoff_seconds} is below podInitialBackoffSeconds. "
            f"Use {file.pod_initial_backoff_seconds} or more.",
        )
    registry = registry or Registry()
    warnings = _without_effect(file) + check_extenders(file.extenders)
    profiles: list[ProfileSpec] = []
    for index, entry in enumerate(file.profiles or (ProfileEntry(),)):
        path = f"profiles[{index}]"
        found: list[FieldError] = []
        percentage = entry.percentage_of_nodes_to_score
        if percentage is None:
            percentage = file.percentage_of_nodes_to_score
        try:
            name = _profile_name(entry, profiles, alone=len(file.profiles) <= 1)
            profiles.append(_resolve_translated(entry, name, percentage, registry, found))
            _check_same_queue_sort(profiles[0], profiles[-1])
        except FieldError as error:
            raise error.under(path) from error
        warnings.extend(warning.under(path) for warning in found)
    try:
        check_election(file, [profile.name for profile in profiles])
    except FieldError as error:
        raise blame_flag(error, election) from error
    return Configuration(file, tuple(profiles), tuple(map(str, warnings)))


def _resolve_translated(
    entry: ProfileEntry, name: str, percentage: int, registry: Registry, warnings: list[FieldError]
) -> ProfileSpec:
    translation = Translation(entry, registry)
    found: list[FieldError] = []
    try:
        profile = resolve_profile(translation.entry, name, percentage, registry, found)
    except FieldError as error:
        raise translation.in_file(error) from error
    warnings += [*translation.warnings, *map(translation.in_file, found)]
    return profile


def _profile_name(entry: ProfileEntry, earlier: list[ProfileSpec], *, alone: bool) -> str:
    name = entry.scheduler_name
    if name is None and alone:
        return UPSTREAM_SCHEDULER_NAME
    if not name:
        raise FieldError("schedulerName", "missing. Give each profile a name of its own.")
    if any(profile.name == name for profile in earlier):
        raise FieldError("schedulerName", f"{name!r} names an earlier profile too. Rename one.")
    return name


def _check_same_queue_sort(first: ProfileSpec, other: ProfileSpec) -> None:
    (name,), (other_name,) = first.order[Point.QUEUE_SORT], other.order[Point.QUEUE_SORT]
    if name != other_name or first.plugins[name] != other.plugins[name]:
        fix = f"Use {name}, with the same args as in the first profile."
        if name != other_name:
            fix += f" {only_plugin_at(Point.QUEUE_SORT, name)}"
        raise FieldError("plugins.queueSort", f"profiles share one queue. {fix}")


def _without_effect(file: ConfigFile) -> list[FieldError]:
    connection, json = file.client_connection, ("", "application/json")
    no_profiler = "Berth has no Go profiler. Use py-spy."
    speaks = "Berth speaks JSON to the API server."
    fills = "Berth always fills its caches at start-up."
    settings = [
        ("enableProfiling", file.enable_profiling, no_profiler),
        ("enableContentionProfiling", file.enable_contention_profiling, no_profiler),
        ("clientConnection.contentType", connection.content_type not in json, speaks),
        (
            "clientConnection.acceptContentTypes",
            connection.accept_content_types not in json,
            speaks,
        ),
        ("delayCacheUntilActive", file.delay_cache_until_active, fills),
    ]
    return [FieldError(path, f"has no effect: {why}") for path, is_set, why in settings if is_set]
