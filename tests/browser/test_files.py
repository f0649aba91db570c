"""The page on files: odd text, queues, gauges, empty states and cancelling. And who may ask."""

import json
import re
import socket

import aiohttp
import psutil
import pytest
import pytest_asyncio
from playwright.async_api import expect

from berth.telemetry.identity import trace_id_of
from berth.testing import make_node, make_pod
from tests.support.live import eventually
from tests.support.load import node_metrics
from tests.support.paths import ROOT
from tests.support.ui import Tab, chromium, serving

pytestmark = pytest.mark.asyncio(loop_scope="module")
MARKUP = "<img src=x onerror=alert(1)>"
VERSION = "--emulated-version=1.34"
JAEGER = "http://127.0.0.1:16686/jaeger"


def queue(name, **spec):
    kind = {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue"}
    return kind | {"metadata": {"name": name}, "spec": spec}


def stored(pod):
    meta = pod["metadata"] | {"uid": f"uid-{pod['metadata']['name']}", "resourceVersion": "1"}
    return pod | {"metadata": meta}


IN_LAB = {"scheduling.volcano.sh/queue-name": "lab", "berth.scheduler/hint": MARKUP}
CLUSTER = [
    make_node("n1", labels={"constructor": "__proto__"}),
    make_node("n2", unschedulable=True),
    node_metrics("n1", 0.75),
    queue("science", capability={"cpu": "6"}),
    queue("lab", parent="science", deserved={"cpu": "2"}, capability={"cpu": "3"}),
    stored(
        make_pod("web", namespace="job", requests={"cpu": 1}, annotations=IN_LAB, nodeName="n1")
    ),
    stored(make_pod("odd", nodeSelector={"disk": MARKUP})),
    stored(
        make_pod("claims", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "x"}}])
    ),
    stored(make_pod("foreign", schedulerName="other")),
    make_pod("refused", namespace="full"),
    {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "none", "namespace": "full"},
        "spec": {"hard": {"pods": "0"}},
    },
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def site(tmp_path_factory):
    path = tmp_path_factory.mktemp("ui") / "a cluster.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": CLUSTER}))
    flags = f"--config={ROOT}/config/batch.yaml", f"--jaeger={JAEGER}/", "--no-browser"
    piped = json.dumps(make_node("piped")).encode()
    async with serving("ui", "--from", path, "--from=-", *flags, VERSION, stdin=piped) as site:
        site.path = path
        yield site


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def tab(browser, site):
    async with Tab.on(browser, site) as tab:
        yield tab


async def test_the_address_is_the_first_line_and_only_loopback_is_served(site):
    (listening,) = (c for c in psutil.Process(site.pid).net_connections() if c.status == "LISTEN")
    assert site.said == f"{site.url}\n"
    assert (listening.family, listening.laddr.ip) == (socket.AF_INET, "127.0.0.1")


async def test_every_route_needs_the_token_and_the_pages_own_host_and_origin(site):
    port = site.origin.rpartition(":")[2]
    routes = "/?token=TOKEN", "/TOKEN/page/main.js", "/TOKEN/map", "/TOKEN/search", "/TOKEN/ask"
    strangers = [
        ("", {}),
        (site.token[:-1], {}),
        ("é", {}),
        (site.token, {"Host": f"rebound.example:{port}"}),
        (site.token, {"Origin": "http://127.0.0.1:1"}),
        (site.token, {"Origin": "null"}),
    ]
    async with aiohttp.ClientSession() as http:

        async def asked(route, token, headers):
            method, url = "POST" if "ask" in route else "GET", route.replace("TOKEN", token)
            async with http.request(method, site.origin + url, headers=headers) as reply:
                assert "default-src 'none'" in reply.headers["Content-Security-Policy"]
                assert "Set-Cookie" not in reply.headers
                return reply.status

        own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
        assert [await asked(each, site.token, own) for each in routes] == [200] * 4 + [400]
        assert {await asked(each, *who) for each in routes for who in strangers} == {403}


async def test_text_from_the_cluster_stays_text(tab):
    await tab.open("pod?pod=default/odd")
    await tab.shows("What refuses it", MARKUP)
    await tab.open("hints/graph")
    await expect(tab.page.locator("#drawing")).to_contain_text(MARKUP)
    await tab.open(f"map?group=constructor&node={MARKUP}")
    await expect(tab.node).to_contain_text(f"{MARKUP}CloseThe cluster has no such node now.")
    await expect(tab.page.locator("main img")).to_have_count(0)
    await tab.page.locator("#viewport").press("Home")
    await expect(tab.readout).to_have_text("n1 · __proto__ · 25%")


async def test_each_kind_of_cause_shows_only_what_holds_for_it(tab):
    await tab.open("pending")
    await tab.follow("full/pod/refused")
    await tab.shows("These pods have not been created")
    await tab.follow("default/pod/claims")
    await expect(tab.legend).to_contain_text(re.compile(r'"x" not found: 3 nodes'))
    await tab.follow("for the scheduler other")
    await tab.panel.get_by_text("Its pods").click()
    await tab.follow("default/foreign")
    await tab.shows("Pending, though", "Its scheduler is other")


async def test_measured_load_shades_the_map_and_a_missing_figure_says_what_to_do(tab):
    await tab.open("map?shade=cpu-use")
    await tab.page.locator("canvas[data-nodes='3']").wait_for()
    await tab.page.locator("#viewport").press("Home")
    await expect(tab.readout).to_have_text("n1 · 75%")
    assert await tab.readouts() == {"n1": ["75%"], "n2": ["none", "Cordoned"], "piped": ["none"]}
    await tab.open("map?shade=price")
    await expect(tab.page.locator("#controls")).to_contain_text("No node has a price. Annotate")


async def test_a_pod_links_to_its_trace(tab):
    await tab.open("pod?pod=job/web")
    link = tab.page.get_by_role("link", name="Open its trace in Jaeger")
    await expect(link).to_have_attribute("href", f"{JAEGER}/trace/{trace_id_of('uid-web'):032x}")
    await tab.shows("piped", "a cluster.json' --from=", VERSION)


async def test_tenants_are_a_tree_with_guarantees_and_ceilings(tab):
    await tab.open("queues")
    lab = tab.panel.locator("li:has(> strong:text-is('queue/science')) li")
    await expect(lab).to_contain_text(re.compile("queue/lab.*CPU: uses 1, guarantee 2, ceiling 3"))
    await tab.shows("No gang is waiting.")


async def test_cancelling_ends_the_command(tab, site):
    def workers():
        return [each for child in psutil.Process(site.pid).children() for each in child.children()]

    container = {"name": "c", "image": "c"}
    template = {"metadata": {"labels": {"app": "c"}}, "spec": {"containers": [container]}}
    spec = {"replicas": 150_000, "selector": {"matchLabels": {"app": "c"}}, "template": template}
    manifest = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "c"}}
    await tab.open("what-if?kind=manifest")
    await tab.page.get_by_label("YAML or JSON").fill(json.dumps(manifest | {"spec": spec}))
    await tab.press("Play")
    await expect(tab.panel.get_by_role("status")).to_contain_text("objects")
    (worker,) = workers()
    await tab.press("Cancel")

    await tab.shows("Cancelled.")
    await eventually(lambda: not worker.is_running(), 5)


async def test_the_page_follows_the_files_through_a_mistake_to_an_empty_cluster(tab, site):
    await tab.open("pending")
    await tab.shows("4 pods, for 4 causes")
    site.path.write_text("{")
    await expect(tab.page.locator("#trouble")).to_contain_text("Cannot read the files")

    site.path.write_text(json.dumps(queue("idle")))
    await expect(tab.page.locator("#totals")).to_have_text("1 node · 0 pods · 0 pending")
    await expect(tab.page.locator("#trouble")).to_be_hidden()
    await tab.shows("The cluster has changed since.")
    await tab.press("Ask again")
    await tab.shows("No pod is pending.")
    await tab.open("hints/graph")
    await tab.shows("No workload here has a hint or a policy.")
    await tab.open("nowhere")
    await tab.shows("There is no view at this address.")
