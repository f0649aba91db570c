"""Checks the APIs that plugins poll, such as metrics.k8s.io, or cannot work without."""

from typing import Any

from berth.config.load import Configuration
from berth.framework.api import ApiError
from berth.inputs.kinds import watched_by
from berth.kube.reader import Reader
from berth.model.meta import Resource
from berth.tools.check.finding import Finding, Status


async def check_polled(reader: Reader, configuration: Configuration) -> Finding:
    for kind in watched_by(configuration):
        if kind.if_absent and not await reader.serves(kind):
            message = f"The cluster has no {kind.kind} resource, so {kind.if_absent}"
            return Finding(Status.FAIL, message, [kind.kind])
    users: dict[Resource[Any], dict[str, None]] = {}
    for profile in configuration.profiles:
        for name, (plugin_type, args) in profile.plugins.items():
            for call in plugin_type.calls_with(args):
                if call.method == "list":
                    users.setdefault(call.resource, {})[name] = None
    missing = []
    for resource, names in users.items():
        try:
            await reader.fetch(resource.path(), {"limit": 1})
        except ApiError as error:
            # RBAC answers before the server looks for the resource.
            if error.status == 403 and await reader.serves(resource):
                raise
            why = "is not installed" if error.status in (403, 404) else f"fails ({error})"
            missing.append(f"{resource.api_version}, which {' and '.join(names)} reads, {why}")
    if missing:
        fix = (
            "Pods will be placed without it. Install or repair its server, such as metrics-server."
        )
        return Finding(Status.WARN, f"{'; '.join(missing)}. {fix}", missing)
    answering = ", ".join(each.api_version for each in users)
    return Finding(Status.PASS, f"{answering} answers." if users else "No plugin polls an API.")
