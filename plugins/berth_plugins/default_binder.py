"""Binds a pod through the API server."""

from berth.framework import Attempt, Plugin, Point


class DefaultBinder(Plugin):
    api_version = 1
    extension_points = {Point.BIND}

    async def bind(self, attempt: Attempt) -> bool:
        await self.context.api.bind(attempt.pod, attempt.node_name)
        return True
