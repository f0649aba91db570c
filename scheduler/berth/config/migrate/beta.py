"""From KubeSchedulerConfiguration v1beta2 or v1beta3 to v1."""

from collections.abc import Collection
from typing import Any

from berth.config.foreign import instead_of
from berth.config.migrate.removed import FIT_STRATEGIES, SUCCESSORS, replacement_for
from berth.config.migrate.spelling import modern_extender
from berth.config.schema import API_VERSION, ConfigFile
from berth.errors import FieldError, suggest
from berth.model.convert import convert

Fields = dict[str, Any]

_FIT = "NodeResourcesFit"
_SERVING = "Use the flags --bind-address and --secure-port, which serve HTTPS."
_REMOVED_FIELDS = {
    "healthzBindAddress": _SERVING,
    "metricsBindAddress": _SERVING,
    "algorithmSource": "Migrate the Policy that it names, and merge the two results.",
}
# v1beta3 raised these from 1.
_RAISED_WEIGHTS = ("TaintToleration", "NodeAffinity", "InterPodAffinity")


def from_beta(old: Fields, installed: Collection[str], lost: list[FieldError]) -> Fields:
    document: Fields = old | {"apiVersion": API_VERSION}
    for name, fix in _REMOVED_FIELDS.items():
        if document.pop(name, None):
            lost.append(FieldError(name, f"dropped, since v1 has no such field. {fix}"))
    if isinstance(extenders := document.get("extenders"), list):
        document["extenders"] = [
            modern_extender(each, f"extenders[{index}]", lost)
            for index, each in enumerate(extenders)
        ]
    # From here on, the document is known to have v1's shape.
    convert(document, ConfigFile)
    election = document.get("leaderElection", {})
    if (lock := election.get("resourceLock")) not in (None, "", "leases"):
        election["resourceLock"] = "leases"
        problem = f"{lock!r} became 'leases'. Stop the old replicas before you start new ones."
        lost.append(FieldError("leaderElection.resourceLock", problem))
    is_beta2 = old["apiVersion"].endswith("v1beta2")
    if is_beta2 and not document.get("profiles"):
        document["profiles"] = [{"schedulerName": "default-scheduler"}]
    for index, profile in enumerate(document.get("profiles", ())):
        found: list[FieldError] = []
        strategy = _rename_plugins(profile.get("plugins", {}), installed, found)
        _move_args(profile, strategy, installed, found)
        if is_beta2:
            _keep_beta2_defaults(profile.setdefault("plugins", {}), found)
        lost.extend(each.under(f"profiles[{index}]") for each in found)
    return document


def _rename_plugins(
    plugins: Fields, installed: Collection[str], lost: list[FieldError]
) -> str | None:
    """Returns the removed scorer, if any, whose job NodeResourcesFit takes over."""
    strategy = None
    for point, lists in plugins.items():
        for side, entries in lists.items():
            kept: list[Fields] = []
            listed = {entry["name"] for entry in entries}
            for index, entry in enumerate(entries):
                name, path = entry["name"], f"plugins.{point}.{side}[{index}]"
                successor = SUCCESSORS.get(name)
                if name == "*" or name in installed:
                    kept.append(entry)
                elif side == "disabled":
                    lost.append(FieldError(path, f"dropped, since there is no {name} to disable."))
                elif successor is None:
                    lost.append(FieldError(path, _missing(name, installed)))
                elif successor in listed:
                    problem = f"{name} was dropped: {successor} replaces it, and is listed already."
                    lost.append(FieldError(path, problem))
                else:
                    kept.append(entry | {"name": successor})
                    listed.add(successor)
                    strategy = name if name in FIT_STRATEGIES else strategy
                    lost.append(FieldError(path, f"{name} became {successor}."))
            lists[side] = kept
    return strategy


def _missing(name: str, installed: Collection[str]) -> str:
    otherwise = "Install a Berth plugin of that name, and migrate again."
    fix = replacement_for(name) or instead_of(name) or suggest(name, installed, otherwise=otherwise)
    return f"dropped, since no plugin named {name!r} is installed. {fix}"


def _move_args(
    profile: Fields, old_scorer: str | None, installed: Collection[str], lost: list[FieldError]
) -> None:
    kept: list[Fields] = []
    scorer_args: Fields = {}
    for index, config in enumerate(profile.pop("pluginConfig", ())):
        name, args = config["name"], config.get("args", {})
        # Both are optional, and the version is the old one.
        args.pop("apiVersion", None)
        args.pop("kind", None)
        if name in installed:
            kept.append(config)
        elif name == old_scorer:
            scorer_args = args
        else:
            lost.append(FieldError(f"pluginConfig[{index}]", _missing(name, installed)))
    if old_scorer is not None:
        strategy = {"type": FIT_STRATEGIES[old_scorer], **scorer_args}
        if "shape" in strategy:
            strategy["requestedToCapacityRatio"] = {"shape": strategy.pop("shape")}
        if not any(config["name"] == _FIT for config in kept):
            kept.append({"name": _FIT})
        fit = next(config for config in kept if config["name"] == _FIT).setdefault("args", {})
        if fit.setdefault("scoringStrategy", strategy) != strategy:
            problem = f"{_FIT} keeps its own scoringStrategy, in place of {old_scorer}'s."
            lost.append(FieldError("pluginConfig", problem))
    if kept:
        profile["pluginConfig"] = kept


def _keep_beta2_defaults(plugins: Fields, lost: list[FieldError]) -> None:
    """v1beta2 listed its defaults at each point, so `multiPoint` could not change them."""
    multi_point = plugins.setdefault("multiPoint", {})
    if multi_point.pop("disabled", None):
        problem = "dropped: it had no effect in v1beta2, and would in v1. Put it back to mean it."
        lost.append(FieldError("plugins.multiPoint.disabled", problem))
    enabled = multi_point.setdefault("enabled", [])
    for entry in enabled:
        if entry["name"] in _RAISED_WEIGHTS:
            if entry.get("weight", 1) > 1:
                problem = f"{entry['name']}'s weight became 1, which is what v1beta2 used."
                lost.append(FieldError("plugins.multiPoint.enabled", problem))
            entry["weight"] = 1
    listed = {entry["name"] for entry in enabled}
    enabled += [{"name": name, "weight": 1} for name in _RAISED_WEIGHTS if name not in listed]
