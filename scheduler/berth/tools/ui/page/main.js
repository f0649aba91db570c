// Shows the view that the address names, and how the connection is doing.

import { current, go, hrefWith, tabs } from "./address.js";
import { cluster } from "./cluster.js";
import { byId, fill, h } from "./dom.js";
import { count, counted, sentence } from "./format.js";
import { map } from "./map/map.js";
import { graphView } from "./views/graph.js";
import { hintsView } from "./views/hints.js";
import { showNode } from "./views/node.js";
import { overviewView } from "./views/overview.js";
import { pendingView } from "./views/pending.js";
import { podView } from "./views/pod.js";
import { queuesView } from "./views/queues.js";
import { whatIfView } from "./views/what-if.js";

/**
 * A view is given the panel and a signal that ends when it is left. It returns a function that is
 * called with each new set of the address's parameters, and a signal that ends with them.
 */
const VIEWS = new Map([
  ["map", { tab: "Map", start: overviewView }],
  ["pod", { tab: "Map", start: podView }],
  ["pending", { tab: "Pending", start: pendingView }],
  ["queues", { tab: "Queues", start: queuesView }],
  ["what-if", { tab: "What if", start: whatIfView }],
  ["hints", { tab: "Hints", start: hintsView }],
  ["hints/graph", { tab: "Hints", start: graphView }],
]);
const UNKNOWN = {
  tab: "Not found",
  start: (panel) => () => fill(panel, h("p.empty", "There is no view at this address.")),
};
const TROUBLES = {
  unreachable: "Connection lost",
  forbidden: "Not allowed",
  unreadable: "Cannot read the files",
  stopped: "Disconnected",
};

/** Starts anew, with a new signal, whenever its key changes. */
class Scope {
  enter(key, start) {
    if (key === this.key) return;
    this.key = key;
    this.controller?.abort();
    this.controller = new AbortController();
    start(this.controller.signal);
  }
}

const [viewScope, paramsScope, nodeScope] = [new Scope(), new Scope(), new Scope()];
let update;

function route() {
  const {
    view: name,
    params: { group, shade, node, ...params },
  } = current();
  const view = VIEWS.get(name) ?? UNKNOWN;
  map.configure({ group, shade, opened: node });
  viewScope.enter(name, (signal) => {
    const firsts = [...VIEWS].filter(([, each], at, all) => all[at - 1]?.[1].tab !== each.tab);
    const choices = firsts.map(([to, { tab }]) => [tab, to]);
    fill(
      document.querySelector("nav"),
      tabs(choices, (to) => VIEWS.get(to).tab === view.tab),
    );
    document.title = `${view.tab} · Berth`;
    paramsScope.controller?.abort();
    update = view.start(byId("panel"), signal);
  });
  paramsScope.enter(JSON.stringify([name, params]), (signal) => update(params, signal));
  nodeScope.enter(node ?? "", (signal) => showNode(node, signal));
}

function showHealth() {
  const {
    health: { state, message, lacks_pods: lacksPods },
    site,
    nodes,
    pods,
    pending,
  } = cluster;
  const trouble = TROUBLES[state];
  const usual = state === "loading" ? "Loading" : site.is_live ? "Live" : "Files";
  const word = h(`strong.${trouble ? "bad" : state === "ready" ? "good" : ""}`, trouble ?? usual);
  const ofPods = lacksPods ? "pods unknown" : `${counted(pods, "pod")} · ${count(pending)} pending`;
  fill(byId("totals"), `${counted(nodes.size, "node")} · ${ofPods}`);
  if (byId("health").title !== `${state}: ${site.origin} ${message}`) {
    byId("health").title = `${state}: ${site.origin} ${message}`;
    fill(byId("health"), word, h("span.quiet", ` ${site.origin}`));
    byId("trouble").hidden = !trouble;
    fill(
      byId("trouble"),
      h("strong.bad", `${trouble}. `),
      sentence(message),
      nodes.size > 0 && " Until then, the map is incomplete or out of date.",
    );
  }
}

function onKey(event) {
  const isTyping = event.target.matches("input, textarea, select");
  if (event.key === "Escape" && current().params.node) go(hrefWith({ node: "" }));
  if (event.key === "/" && !isTyping && byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
}

addEventListener("hashchange", route);
addEventListener("keydown", onKey);
map.configure(current().params);
// An answer records the version of the cluster that it is about, so views wait for the first.
cluster.addEventListener("change", route, { once: true });
cluster.follow(showHealth);
cluster.run();
