"""The page on a cluster that changes, refuses it, and goes away."""

import json
from contextlib import AsyncExitStack

from aiohttp import web
from playwright.async_api import expect

from berth.testing import make_node, make_pod
from tests.support.proxy import Proxy, hang_up
from tests.support.ui import Tab, chromium, serving


async def test_the_map_follows_the_cluster_through_trouble_and_only_reads(cluster):
    async def refuse_pods(request):
        if request.path.endswith("/pods") and ("watch" in request.query or not may_list):
            return web.json_response({"message": "pods is forbidden"}, status=403)
        return None

    async def be_gone(request):
        return hang_up(request)

    async with AsyncExitStack() as stack:
        browser = await stack.enter_async_context(chromium())
        proxy = await stack.enter_async_context(Proxy.before(cluster))
        proxy.rules, may_list = [refuse_pods], False
        server = await stack.enter_async_context(AsyncExitStack())
        flags = f"--kubeconfig={proxy.kubeconfig}", "--no-browser"
        site = await server.enter_async_context(serving("ui", *flags))
        tab = await stack.enter_async_context(Tab.on(browser, site))
        trouble, totals = tab.page.locator("#trouble"), tab.page.locator("#totals")

        await tab.open()
        await expect(trouble).to_contain_text("Not allowed. Cannot follow pods")
        await expect(trouble).to_contain_text("Ask for the right to list and watch")
        await expect(totals).to_have_text("0 nodes · pods unknown")
        may_list = True
        await expect(totals).to_have_text("0 nodes · 0 pods · 0 pending")
        await expect(trouble).to_contain_text("Not allowed")
        proxy.rules = []
        # As `kubectl config use-context` does.
        kubeconfig = json.loads(proxy.kubeconfig.read_text())
        proxy.kubeconfig.write_text(json.dumps(kubeconfig | {"current-context": "another"}))
        await expect(tab.page.locator("#vacant")).to_have_text("This cluster has no nodes.")

        _, spare = [await cluster.create(make_node(name)) for name in ("n1", "n2")]
        pod = await cluster.create(make_pod("web", requests={"cpu": 1}, nodeName="n1"))
        await expect(totals).to_have_text("2 nodes · 1 pod · 0 pending")
        await tab.page.locator("#viewport").press("Home")
        await expect(tab.readout).to_have_text("n1 · 25%")
        await tab.open("what-if?kind=rebalance&goal=drain&nodes=n1")
        await tab.shows("Nothing can move.", "No controller would make it again")

        proxy.rules = [be_gone]
        proxy.cut_watches()
        await expect(trouble).to_contain_text("Connection lost")
        await tab.open("pending")
        await expect(tab.panel.get_by_role("alert")).to_contain_text("Cannot list nodes")
        await cluster.delete(spare)
        await cluster.patch(pod, {"status": {"phase": "Succeeded"}}, "status")
        proxy.rules = []
        await expect(totals).to_have_text("1 node · 0 pods · 0 pending")
        await expect(trouble).to_be_hidden()
        await expect(tab.readout).to_have_text("n1 · 0%")
        await tab.press("Try again")
        await tab.shows("No pod is pending.")

        await server.aclose()
        await expect(trouble).to_contain_text("Disconnected. berth ui does not answer")

    assert {each.method for each in proxy.requests} == {"GET"}
