"""Works out a profile's plugins, order, weights and args, as kube-scheduler does."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from berth.config.migrate.removed import SUCCESSORS, replacement_for
from berth.config.schema import API_VERSION, PluginEntry, Plugins, PluginSet, ProfileEntry
from berth.errors import FieldError, InputError, closest, suggest
from berth.framework.plugin import Args, Plugin
from berth.framework.points import Point
from berth.framework.registry import Registry
from berth.model.convert import convert

_DEFAULT_SORT = "PrioritySort"
DEFAULT_PLUGINS = (
    PluginEntry("SchedulingGates"),
    PluginEntry(_DEFAULT_SORT),
    PluginEntry("Gang"),
    PluginEntry("NodeUnschedulable"),
    PluginEntry("NodeName"),
    PluginEntry("TaintToleration", 3),
    PluginEntry("NodeAffinity", 2),
    PluginEntry("NodePorts"),
    PluginEntry("NodeResourcesFit", 1),
    PluginEntry("VolumeRestrictions"),
    PluginEntry("NodeVolumeLimits"),
    PluginEntry("VolumeBinding"),
    PluginEntry("VolumeZone"),
    PluginEntry("PodTopologySpread", 2),
    PluginEntry("InterPodAffinity", 2),
    PluginEntry("DynamicResources", 2),
    PluginEntry("DefaultPreemption"),
    PluginEntry("NodeResourcesBalancedAllocation", 1),
    PluginEntry("ImageLocality", 1),
    PluginEntry("Hints", 10),
    PluginEntry("DefaultBinder"),
    PluginEntry("NodeDeclaredFeatures"),
)


class ConfiguredPlugin(NamedTuple):
    plugin_type: type[Plugin]
    args: Args


@dataclass(frozen=True)
class ProfileSpec:
    name: str
    #: 0 scores every node.
    percentage_of_nodes_to_score: int
    plugins: dict[str, ConfiguredPlugin]
    order: dict[Point, list[str]]
    weights: dict[str, int]


def resolve_profile(
    entry: ProfileEntry, name: str, percentage: int, registry: Registry, warnings: list[FieldError]
) -> ProfileSpec:
    multi_point = _merge_with_defaults(entry.plugins.multi_point)
    sets = {where: _set_at(entry.plugins, where) for where in (None, *Point)}

    types: dict[str, type[Plugin]] = {}
    for where, plugin_set in sets.items():
        types |= _load_enabled(entry.plugins, where, registry)
        warnings.extend(_disabled_in_vain(plugin_set, where, registry))
    asked_for = set(types)
    types |= {each.name: registry.load(each.name) for each in multi_point if each.name not in types}

    order: dict[Point, list[str]] = {}
    for point in Point:
        listed = _order_at(sets[point], [each.name for each in multi_point])
        order[point] = [name for name in listed if point in types[name].extension_points]
        order[point] += [
            n for n in types if point in types[n].inseparable and n not in order[point]
        ]
    if len(order[Point.QUEUE_SORT]) == 2 and _DEFAULT_SORT not in asked_for:
        order[Point.QUEUE_SORT] = [n for n in order[Point.QUEUE_SORT] if n != _DEFAULT_SORT]
    _check_required(order)
    weights = {each.name: each.weight for each in (*multi_point, *sets[Point.SCORE].enabled)}
    args = _read_args(entry, registry, warnings)
    in_use = {plugin for names in order.values() for plugin in names}
    warnings.extend(_configured_in_vain(entry, args, in_use))
    for where, plugin_set in sets.items():
        warnings.extend(_weighted_in_vain(plugin_set, where, types))
    return ProfileSpec(
        name=name,
        percentage_of_nodes_to_score=percentage,
        plugins={
            plugin: ConfiguredPlugin(plugin_type, args.get(plugin) or _no_args(plugin, plugin_type))
            for plugin, plugin_type in types.items()
            if plugin in in_use
        },
        order=order,
        weights={
            plugin: weights.get(plugin) or types[plugin].default_weight
            for plugin in order[Point.SCORE]
        },
    )


def field_name(point: Point | None) -> str:
    return "multiPoint" if point is None else point.value[0].lower() + point.value[1:]


def _set_at(plugins: Plugins, point: Point | None) -> PluginSet:
    if point is None:
        return plugins.multi_point
    return getattr(plugins, point.name.lower(), PluginSet())


def _listed_at(plugins: Plugins, point: Point | None) -> list[str]:
    return [each.name for each in _set_at(plugins, point).enabled]


def _merge_with_defaults(custom: PluginSet) -> list[PluginEntry]:
    disabled = {each.name for each in custom.disabled}
    kept = [] if "*" in disabled else [e for e in DEFAULT_PLUGINS if e.name not in disabled]
    # A default that is listed again keeps its place.
    return list({each.name: each for each in (*kept, *custom.enabled)}.values())


def _order_at(custom: PluginSet, from_multi_point: list[str]) -> list[str]:
    explicit = [each.name for each in custom.enabled]
    disabled = {each.name for each in custom.disabled}
    if "*" in disabled:
        return explicit
    inherited = [name for name in from_multi_point if name not in disabled]
    moved_first = [name for name in explicit if name in inherited]
    return list(dict.fromkeys([*moved_first, *inherited, *explicit]))


def _load_enabled(
    plugins: Plugins, point: Point | None, registry: Registry
) -> dict[str, type[Plugin]]:
    types: dict[str, type[Plugin]] = {}
    for index, name in enumerate(_listed_at(plugins, point)):
        path = f"plugins.{field_name(point)}.enabled[{index}].name"
        if name in types:
            raise FieldError(path, f"{name} is listed twice. Keep one.")
        try:
            types[name] = _load(name, path, registry)
        except FieldError as error:
            also = _against_using(_stand_in_for(name, registry), point, plugins, registry)
            raise FieldError(path, f"{error.problem} {also}".strip()) from error
        if problem := _misplaced(name, types[name], point, plugins):
            raise FieldError(path, problem)
    return types


def _load(name: str, path: str, registry: Registry) -> type[Plugin]:
    if name not in registry.names and (fix := replacement_for(name)):
        raise FieldError(path, f"{name} was removed from kube-scheduler. {fix}")
    try:
        return registry.load(name)
    except InputError as error:
        raise FieldError(path, str(error)) from error


def _misplaced(name: str, plugin: type[Plugin], point: Point | None, plugins: Plugins) -> str:
    if point is None or point in (*plugin.extension_points, *plugin.also_listed_at):
        return ""
    points = [each for each in Point if each in plugin.extension_points]
    # Berth's own points have no field in the file.
    has_fields = all(each.name.lower() in Plugins.__struct_fields__ for each in points)
    home = points[0] if has_fields and len(points) == 1 else None
    fix = f"List it under {field_name(home)}."
    if name in _listed_at(plugins, home):
        fix = f"It is under {field_name(home)} already, so remove this entry."
    return f"{name} is not a {field_name(point)} plugin. {fix}"


def _stand_in_for(name: str, registry: Registry) -> str | None:
    """The plugin that the error about a missing one offers in its place."""
    if name in registry.names:
        return None
    return SUCCESSORS.get(name) if replacement_for(name) else closest(name, registry.names)


def _against_using(
    name: str | None, point: Point | None, plugins: Plugins, registry: Registry
) -> str:
    """Why a plugin cannot simply take an entry's place, if it cannot."""
    if name in _listed_at(plugins, point):
        return f"{name} is listed here already, so remove this entry."
    with suppress(InputError):
        return _misplaced(name, registry.load(name), point, plugins) if name else ""
    return ""


def _disabled_in_vain(
    plugin_set: PluginSet, point: Point | None, registry: Registry
) -> Iterable[FieldError]:
    for index, each in enumerate(plugin_set.disabled):
        if each.name != "*" and each.name not in registry.names:
            path = f"plugins.{field_name(point)}.disabled[{index}].name"
            yield _not_installed(path, each.name, registry)


def _configured_in_vain(
    entry: ProfileEntry, args: dict[str, Args], in_use: set[str]
) -> Iterable[FieldError]:
    for index, config in enumerate(entry.plugin_config):
        if config.name in args.keys() - in_use:
            problem = f"has no effect: {config.name} is not enabled. Enable it, or remove this."
            yield FieldError(f"pluginConfig[{index}]", problem)
        elif config.name in args:
            for field, why in args[config.name].without_effect().items():
                problem = f"has no effect: {why} Remove it."
                yield FieldError(f"pluginConfig[{index}].args.{field}", problem)


def _weighted_in_vain(
    plugin_set: PluginSet, point: Point | None, types: dict[str, type[Plugin]]
) -> Iterable[FieldError]:
    for index, each in enumerate(plugin_set.enabled):
        scores = point in (None, Point.SCORE) and Point.SCORE in types[each.name].extension_points
        if each.weight and not scores:
            path = f"plugins.{field_name(point)}.enabled[{index}].weight"
            yield FieldError(path, f"has no effect: {each.name} does not score here. Remove it.")


def _not_installed(path: str, name: str, registry: Registry) -> FieldError:
    removed = replacement_for(name) is not None
    fix = suggest(name, () if removed else registry.names, otherwise="Remove it.")
    return FieldError(path, f"no plugin named {name!r} is installed, so this has no effect. {fix}")


def only_plugin_at(point: Point, name: str) -> str:
    """Advice that works whatever else the profile enables and disables."""
    setting = f'{{enabled: [{{name: {name}}}], disabled: [{{name: "*"}}]}}'
    return f"Set plugins.{field_name(point)} to `{setting}`."


def _check_required(order: dict[Point, list[str]]) -> None:
    if not (sorters := order[Point.QUEUE_SORT]):
        fix = f"Enable PrioritySort. {only_plugin_at(Point.QUEUE_SORT, _DEFAULT_SORT)}"
        raise FieldError("plugins.queueSort", f"no plugin orders the queue. {fix}")
    if not order[Point.BIND]:
        fix = f"Enable DefaultBinder. {only_plugin_at(Point.BIND, 'DefaultBinder')}"
        raise FieldError("plugins.bind", f"no plugin binds pods. {fix}")
    if len(sorters) > 1:
        fix = only_plugin_at(Point.QUEUE_SORT, next(n for n in sorters if n != _DEFAULT_SORT))
        raise FieldError("plugins.queueSort", f"{_too_many(order, Point.QUEUE_SORT)} {fix}")
    if len(order[Point.COMBINE]) > 1:
        fix = "Take the others out of `enabled`."
        raise FieldError("plugins.multiPoint", f"{_too_many(order, Point.COMBINE)} {fix}")


def _too_many(order: dict[Point, list[str]], point: Point) -> str:
    names = " and ".join(order[point])
    return f"{names} are all {point.value} plugins, and a profile can have only one."


def _read_args(
    entry: ProfileEntry, registry: Registry, warnings: list[FieldError]
) -> dict[str, Args]:
    found: dict[str, Args] = {}
    for index, config in enumerate(entry.plugin_config):
        path = f"pluginConfig[{index}]"
        if any(earlier.name == config.name for earlier in entry.plugin_config[:index]):
            raise FieldError(f"{path}.name", f"{config.name} is configured twice. Merge the two.")
        if config.name not in registry.names:
            warnings.append(_not_installed(f"{path}.name", config.name, registry))
            continue
        fields = dict(config.args)
        for header, expected in ("apiVersion", API_VERSION), ("kind", f"{config.name}Args"):
            if (given := fields.pop(header, expected)) != expected:
                raise FieldError(f"{path}.args.{header}", f"{given!r} is wrong. Use {expected!r}.")
        plugin_type = _load(config.name, f"{path}.name", registry)
        try:
            found[config.name] = convert(fields, plugin_type.args_type)
        except FieldError as error:
            raise error.under(f"{path}.args") from error
    return found


def _no_args(name: str, plugin_type: type[Plugin]) -> Args:
    try:
        return convert({}, plugin_type.args_type)
    except FieldError as error:
        raise FieldError("pluginConfig", f"{name} needs args: {error}") from error
