"""A loopback proxy in front of the test's API server, to see requests and to break them."""

import asyncio
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from berth.sandbox.processes import free_ports


class Proxy:
    def __init__(self, cluster, session):
        self._cluster, self._session = cluster, session
        self._watches = []
        self.requests = []
        # Each is `async (request) -> response or None`. None passes the request on.
        self.rules = []

    @classmethod
    @asynccontextmanager
    async def before(cls, cluster, port=None):
        connector = aiohttp.TCPConnector(ssl=False, limit=0)
        async with aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout()
        ) as session:
            proxy = cls(cluster, session)
            runner = web.ServerRunner(web.Server(proxy._handle), shutdown_timeout=0.1)
            await runner.setup()
            port = port or free_ports(1)[0]
            await web.TCPSite(runner, "127.0.0.1", port, ssl_context=cluster.server_tls()).start()
            proxy.kubeconfig = kubeconfig_for_port(cluster, port)
            try:
                yield proxy
            finally:
                proxy.cut_watches()
                await runner.cleanup()

    def seen(self, method, path):
        return [
            each for each in self.requests if each.method == method and each.path.endswith(path)
        ]

    def cut_watches(self):
        for request in self._watches:
            if request.transport is not None:
                request.transport.abort()

    async def pass_on(self, request):
        """Send the request to the API server, and return the whole reply."""
        async with await self._send(request) as reply:
            body = await reply.read()
            return web.Response(status=reply.status, body=body, content_type=reply.content_type)

    async def _send(self, request):
        names = ("Authorization", "Content-Type", "Accept")
        headers = {name: request.headers[name] for name in names if name in request.headers}
        url = self._cluster.plane.url + request.raw_path
        return await self._session.request(
            request.method, url, data=await request.read(), headers=headers
        )

    async def _handle(self, request):
        self.requests.append(request)
        for rule in list(self.rules):
            if (response := await rule(request)) is not None:
                return response
        if "watch" not in request.query:
            return await self.pass_on(request)
        self._watches.append(request)
        response = web.StreamResponse()
        with suppress(ConnectionError, aiohttp.ClientError, asyncio.CancelledError):
            async with await self._send(request) as reply:
                response.set_status(reply.status)
                await response.prepare(request)
                async for chunk in reply.content.iter_any():
                    await response.write(chunk)
        self._watches.remove(request)
        return response


def kubeconfig_for_port(cluster, port):
    plane = cluster.plane
    return plane.write_kubeconfig(f"port-{port}", plane.admin_token, f"https://127.0.0.1:{port}")
