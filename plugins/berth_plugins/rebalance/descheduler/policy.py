"""Reads a DeschedulerPolicy, and says what in it Berth cannot follow."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from msgspec import field
from msgspec.structs import replace

from berth.framework import Args, FieldError, InputError, convert, suggest
from berth.framework.commands import parse_yaml, read_yaml
from berth.framework.objects import Selector
from berth_plugins.rebalance.descheduler.args import (
    STRATEGIES,
    Count,
    DefaultEvictor,
    MetricsSource,
    PluginArgs,
    StrategyArgs,
    node_selector,
)
from berth_plugins.rebalance.loads.sample import Loads
from berth_plugins.rebalance.names import GoalName, Protection
from berth_plugins.rebalance.objects import Request

_KIND, _EVICTOR = "DeschedulerPolicy", "DefaultEvictor"
_PLUGINS: dict[str, type[PluginArgs]] = {_EVICTOR: DefaultEvictor, **STRATEGIES}
_LIFTS = {
    "PodsWithLocalStorage": Protection.LOCAL_STORAGE,
    "SystemCriticalPods": Protection.SYSTEM_CRITICAL,
}


class _PluginSet(Args, frozen=True):
    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()


class _Plugins(Args, frozen=True):
    deschedule: _PluginSet = _PluginSet()
    balance: _PluginSet = _PluginSet()
    filter: _PluginSet = _PluginSet()
    presort: _PluginSet = _PluginSet()
    sort: _PluginSet = _PluginSet()
    # The descheduler reads the first spelling, and its documents show the second.
    preevictionfilter: _PluginSet = _PluginSet()
    pre_eviction_filter: _PluginSet = _PluginSet()


class _PluginConfig(Args, frozen=True):
    name: str
    args: dict[str, Any] = {}


class _Profile(Args, frozen=True):
    name: str = ""
    plugin_config: tuple[_PluginConfig, ...] = ()
    plugins: _Plugins = _Plugins()


class _Provider(Args, frozen=True):
    source: MetricsSource
    prometheus: dict[str, Any] = {}


class _Collector(Args, frozen=True):
    enabled: bool = False


class _Document(Args, frozen=True):
    api_version: Literal["descheduler/v1alpha2"]
    kind: Literal["DeschedulerPolicy"]
    profiles: tuple[_Profile, ...] = ()
    node_selector: str = ""
    per_node: Count | None = field(default=None, name="maxNoOfPodsToEvictPerNode")
    per_namespace: Count | None = field(default=None, name="maxNoOfPodsToEvictPerNamespace")
    total: Count | None = field(default=None, name="maxNoOfPodsToEvictTotal")
    grace_period_seconds: int | None = None
    eviction_failure_event_notification: bool = False
    metrics_collector: _Collector = _Collector()
    metrics_providers: tuple[_Provider, ...] = ()

    def without_effect(self) -> dict[str, str]:
        sources = [each.source for each in self.metrics_providers]
        found = {
            "gracePeriodSeconds": self.grace_period_seconds is not None
            and "each pod gets its own grace period.",
            "evictionFailureEventNotification": self.eviction_failure_event_notification
            and "Berth always reports an eviction that fails.",
            "metricsProviders (Prometheus)": "Prometheus" in sources
            and "Berth reads load from the source in the args of Heat.",
        }
        return {path: why for path, why in found.items() if why}


class Enabled(NamedTuple):
    """A strategy, with its profile's evictor."""

    args: StrategyArgs
    evictor: DefaultEvictor


class Policy(NamedTuple):
    #: In the order in which they run.
    strategies: list[Enabled]
    nodes: Selector
    #: The most pods that one plan may move.
    per_node: int | None
    per_namespace: int | None
    total: int | None
    #: By the path of a field, why it has no effect.
    ignored: dict[str, str]

    def notes(self, loads: Loads) -> Iterator[str]:
        for path, why in self.ignored.items():
            yield f"The policy's {path} has no effect: {why}"
        has_readings = bool(loads.samples and loads.samples[-1].nodes.places)
        if any(each.args.is_measured for each in self.strategies) and not has_readings:
            lack = "The policy's LowNodeUtilization has no effect: no node has a recent reading."
            yield f"{lack} {loads.problem}".strip()


def read_policy(document: object) -> Policy:
    """Raises `FieldError`."""
    if not isinstance(document, dict) or document.get("kind", _KIND) != _KIND:
        raise FieldError("", f"this is no {_KIND}. Give the descheduler's policy.yaml.")
    if document.get("apiVersion") == "descheduler/v1alpha1":
        fix = "Rewrite its strategies as profiles of descheduler/v1alpha2."
        raise FieldError("apiVersion", f"the descheduler has dropped v1alpha1. {fix}")
    given, strategies = convert(document, _Document), list[Enabled]()
    ignored = given.without_effect()
    for index, profile in enumerate(given.profiles):
        try:
            enabled, idle = _read_profile(profile)
        except FieldError as error:
            raise error.under(f"profiles[{index}]") from error
        strategies += enabled
        ignored |= {f"profiles[{index}].{path}": why for path, why in idle.items()}
    if not given.profiles:
        ignored["profiles"] = "it is empty, so no strategy runs."
    strategies.sort(key=lambda each: each.args.point == "balance")
    caps = given.per_node, given.per_namespace, given.total
    return Policy(strategies, node_selector(given.node_selector), *caps, ignored)


def read_policy_file(path: Path) -> dict[str, Any]:
    """The policy in a file, or in the ConfigMap that the file holds. Raises `InputError`."""
    try:
        document: dict[str, Any] = read_yaml(path)
        match document:
            case {"kind": "ConfigMap", "data": {"policy.yaml": str(inner)}}:
                document = parse_yaml(inner)
        read_policy(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return document


def with_policy(request: Request, document: dict[str, Any]) -> Request:
    """Berth lifts what any profile lifts. The evictors of the others still protect those pods."""
    toggled = {name for each in read_policy(document).strategies for name in each.evictor.toggled()}
    lifted = (protection for name, protection in _LIFTS.items() if name in toggled)
    return replace(request, policy=document, allow=tuple(dict.fromkeys([*request.allow, *lifted])))


def refuse_rivals(policy: Policy, goals: Collection[GoalName]) -> None:
    """The daemon would move the same pods to and fro."""
    for name in (type(each.args).__name__ for each in policy.strategies):
        if GoalName.PACK in goals and name in ("LowNodeUtilization", "RemoveDuplicates"):
            raise FieldError("profiles", f"{name} and the goal pack undo each other. Keep one.")


def _read_profile(profile: _Profile) -> tuple[list[Enabled], dict[str, str]]:
    configured, ignored = _read_args(profile), dict[str, str]()
    evictor = configured[_EVICTOR][1] if _EVICTOR in configured else DefaultEvictor()
    assert isinstance(evictor, DefaultEvictor)
    enabled: dict[str, Enabled] = {}
    for point, state, path, name in _listed(profile.plugins):
        plugin = _plugin(name, path) if name != "*" or state == "enabled" else DefaultEvictor
        if state == "disabled":
            ignored[path] = "the descheduler reads no list of disabled plugins, and nor does Berth."
        elif not issubclass(plugin, StrategyArgs):
            if not point.lower().endswith("filter"):
                raise FieldError(path, f"{name} does not run here. List it under filter.")
        elif point != plugin.point:
            raise FieldError(path, f"{name} does not run here. List it under {plugin.point}.")
        elif name not in configured:
            raise FieldError(path, f"{name} is not in pluginConfig. Add it there.")
        else:
            args = configured[name][1]
            assert isinstance(args, StrategyArgs)
            if why := args.why_skipped():
                ignored[f"{path} ({name})"] = why
            enabled[name] = Enabled(args, evictor)
    for name, (path, args) in configured.items():
        if name in enabled or name == _EVICTOR:
            ignored |= {f"{path}.args.{key}": why for key, why in args.without_effect().items()}
        else:
            ignored[f"{path} ({name})"] = "it is not enabled under plugins."
    return [each for each in enabled.values() if not each.args.why_skipped()], ignored


def _read_args(profile: _Profile) -> dict[str, tuple[str, PluginArgs]]:
    """By plugin, with the path of its entry."""
    found: dict[str, tuple[str, PluginArgs]] = {}
    for index, config in enumerate(profile.plugin_config):
        path = f"pluginConfig[{index}]"
        plugin = _plugin(config.name, f"{path}.name")
        if config.name in found:
            raise FieldError(path, f"{config.name} is configured twice. Keep one.")
        try:
            found[config.name] = path, convert(config.args, plugin)
        except FieldError as error:
            raise error.under(f"{path}.args") from error
    return found


def _listed(plugins: _Plugins) -> Iterator[tuple[str, str, str, str]]:
    """Each name's extension point, its list, its path, and itself."""
    names = zip(plugins.__struct_fields__, plugins.__struct_encode_fields__, strict=True)
    for attribute, point in names:
        for state in "enabled", "disabled":
            for index, name in enumerate(getattr(getattr(plugins, attribute), state)):
                yield point, state, f"plugins.{point}.{state}[{index}]", name


def _plugin(name: str, path: str) -> type[PluginArgs]:
    if name not in _PLUGINS:
        fix = suggest(name, _PLUGINS, otherwise=f"Use one of {', '.join(_PLUGINS)}.")
        raise FieldError(path, f"the descheduler has no plugin named {name!r}. {fix}")
    return _PLUGINS[name]
