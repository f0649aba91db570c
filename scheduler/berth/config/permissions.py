"""What Berth's account must be allowed, for a given configuration."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from berth.config.load import Configuration
from berth.framework.plugin import Args, Plugin
from berth.model.meta import Resource
from berth.model.node import NODES
from berth.model.pod import PODS
from berth.model.versions import Features


class Permission(NamedTuple):
    """One verb on one resource, in RBAC's terms."""

    verb: str
    #: The API group, which is empty for the core group.
    group: str
    #: Such as `pods` or `pods/status`.
    resource: str
    #: Empty for every namespace.
    namespace: str = ""
    #: Empty for every object.
    name: str = ""

    def __str__(self) -> str:
        plural, slash, subresource = self.resource.partition("/")
        kind = f"{plural}.{self.group}".rstrip(".") + slash + subresource
        place = self.namespace and f"in {self.namespace}"
        return " ".join(filter(None, (self.verb, kind, self.name, place)))


def needed_permissions(
    configuration: Configuration,
    *,
    serving: bool = True,
    config_map: tuple[str, str] | None = None,
    shadow: bool = False,
    features: Features | None = None,
) -> dict[Permission, list[str]]:
    """Each permission, with the plugins and parts of Berth that need it.

    `serving` is false with `--secure-port 0`. `config_map` is the namespace and name of the
    ConfigMap that the configuration is read from. Without one cluster's `features`, it gives what
    any cluster needs, so that a role outlasts an upgrade of Kubernetes.
    """
    needs = [*_of_the_core(configuration, serving, config_map)]
    for profile in configuration.profiles:
        for name, plugin in profile.plugins.items():
            needs += [(permission, name) for permission in _of_a_plugin(*plugin, features)]
    if shadow:
        # It polls as usual. It gets single objects, other than its ConfigMap, only to write them.
        needs = [n for n in needs if n[0].verb in ("list", "watch") or n[1] == "--config-map"]
    users: dict[Permission, list[str]] = {}
    for permission, user in dict.fromkeys(needs):
        users.setdefault(permission, []).append(user)
    return users


def _of_the_core(
    configuration: Configuration, serving: bool, config_map: tuple[str, str] | None
) -> Iterator[tuple[Permission, str]]:
    for resource in PODS, NODES:
        for verb in "list", "watch":
            yield _on(verb, resource), "scheduling"
    yield _on("get", PODS), "scheduling"
    yield _on("patch", PODS, "status"), "scheduling"
    for verb in "create", "patch":
        yield Permission(verb, "events.k8s.io", "events"), "Events"
    if serving:
        yield Permission("create", "authentication.k8s.io", "tokenreviews"), "serving"
        yield Permission("create", "authorization.k8s.io", "subjectaccessreviews"), "serving"
    if configuration.file.leader_election.leader_elect:
        lease = configuration.lease
        # RBAC cannot limit a create by name.
        for verb, name in ("get", lease.name), ("update", lease.name), ("create", ""):
            permission = Permission(verb, "coordination.k8s.io", "leases", lease.namespace, name)
            yield permission, "leader election"
    if config_map is not None:
        for verb in "get", "list", "watch":
            yield Permission(verb, "", "configmaps", *config_map), "--config-map"


def _of_a_plugin(
    plugin: type[Plugin], args: Args, features: Features | None
) -> Iterator[Permission]:
    for resource in plugin.watches_with(args):
        yield _on("list", resource)
        yield _on("watch", resource)
    for call in plugin.calls_with(args):
        if call.method == "bind":
            yield _on("create", PODS, "binding")
        elif call.method == "evict":
            yield _on("create", PODS, "eviction")
        elif features is None or call.needed_with is None or call.needed_with in features:
            yield _on(call.method, call.resource, call.subresource)


def _on(verb: str, resource: Resource[Any], subresource: str = "") -> Permission:
    group = resource.api_version.rpartition("/")[0]
    return Permission(
        verb, group, f"{resource.plural}/{subresource}".rstrip("/"), *resource.only or ()
    )
