// The first view: the cluster's totals, the search, and a workload's pods.

import { href, link, nodeLink, podLink, workloadLink } from "../address.js";
import { get } from "../api.js";
import { cluster, watch } from "../cluster.js";
import { failure, field, fill, h, meter, more, table } from "../dom.js";
import { amount, count, counted, percent, resourceName } from "../format.js";
import { map } from "../map/map.js";

const TYPING_MS = 120;
const MOST_ROWS = 200;
const FOUND = [
  ["workloads", "Workloads", workloadLink],
  ["nodes", "Nodes", nodeLink],
  ["pods", "Pods", podLink],
];

export function overviewView(panel) {
  const [results, body] = [h("div", { "aria-live": "polite" }), h("div")];
  const find = searcher(results, body);
  const oninput = ({ target }) => find(target.value, TYPING_MS);
  const onkeydown = async ({ key, target }) => {
    if (key === "Enter" && (await find(target.value, 0))) results.querySelector("a")?.click();
  };
  const search = field("Find a workload, a node or a pod", {
    id: "search",
    type: "search",
    oninput,
    onkeydown,
  });
  fill(panel, search, results, body);
  return ({ workload }, signal) => {
    const clear = () => {
      search.control.value = "";
      find("", 0);
    };
    clear();
    results.onclick = ({ target }) => workload && target.textContent === workload && clear();
    if (workload) showWorkload(body, workload, signal);
    else cluster.follow(() => fill(body, unread() ?? totals()), signal);
  };
}

/** Returns a function that shows what a text finds, and says whether that is still on show. */
function searcher(results, body) {
  let request;
  return async (text, delay) => {
    request?.abort();
    const { signal } = (request = new AbortController());
    body.hidden = Boolean(text.trim());
    if (!body.hidden) return fill(results);
    try {
      await new Promise((resolve) => setTimeout(resolve, delay));
      const found = await get("search", { text }, signal);
      const lists = FOUND.filter(([kind]) => found[kind].length).map(([kind, title, linkTo]) => [
        h("h2", title),
        h(
          "ul",
          found[kind].map((name) => h("li", linkTo(name))),
        ),
      ]);
      fill(
        results,
        lists.length
          ? lists
          : (unread() ?? h("p.empty", "No workload, node or pod has that in its name.")),
      );
    } catch ({ message }) {
      if (!signal.aborted) fill(results, failure(message));
    }
    return !signal.aborted;
  };
}

/** What to say in place of figures that would be wrong, or else undefined. */
export function unread() {
  if (cluster.health.lacks_pods)
    return h("p.empty", "This is not known, as the pods could not be read.");
  return cluster.health.state === "loading" ? h("p.empty", "Loading…") : undefined;
}

export const usage = (resource, requested, allocatable) => [
  h(
    "div.row",
    h("span.grows", resourceName(resource)),
    h("span.quiet", `${amount(resource, requested)} of ${amount(resource, allocatable)}`),
    allocatable > 0 && h("strong", percent(requested / allocatable)),
  ),
  meter(allocatable ? requested / allocatable : 1),
];

function totals() {
  const {
    nodes,
    resources,
    pending,
    site: { notes },
  } = cluster;
  const sum = (side, name) => nodes.values().reduce((total, node) => total + node[side][name], 0);
  return [
    nodes.size > 0 && h("h2", "Requested, of what the nodes offer"),
    nodes.size > 0 &&
      resources.map((name) => usage(name, sum("requested", name), sum("allocatable", name))),
    pending > 0 &&
      h(
        "p",
        link(
          () => href("pending"),
          {},
          `See why ${counted(pending, "pod")} wait${pending === 1 ? "s" : ""}`,
        ),
      ),
    notes.length > 0 && [
      h("h2", "Notes"),
      h(
        "ul.quiet",
        notes.map((note) => h("li", note)),
      ),
    ],
  ];
}

function showWorkload(body, name, signal) {
  fill(body, h("h1", name), h("p.empty", "Loading…"));
  watch(
    "workload",
    { name },
    signal,
    (workload) => {
      const counts = new Map(Object.entries(workload?.nodes ?? {}));
      const bySize = [
        ...Map.groupBy(counts.keys(), (node) => Math.min(counts.get(node), 9)),
      ].sort();
      const marks = bySize.map(([pods, names]) => ({
        label: pods < 9 ? counted(pods, "pod") : "9 pods or more",
        glyph: String(pods),
        colour: "accent",
        nodes: new Set(names),
      }));
      map.show({ marks, dims: true }, signal);
      fill(
        body,
        h("h1", name),
        unread() ??
          (workload ? podsOf(workload, counts.size) : h("p.empty", "It has no pods now.")),
      );
    },
    (message) => fill(body, failure(message)),
  );
}

function podsOf(workload, nodes) {
  const { name, pods, pods_total: total, pending } = workload;
  const row = ({ pod, node }) => [
    podLink(pod, pod.split("/")[1]),
    node ? nodeLink(node) : h("strong.bad", "Pending"),
  ];
  const scaling = { kind: "scale", workload: name };
  return [
    h(
      "p",
      `${counted(total, "pod")} on ${counted(nodes, "node")}`,
      pending > 0 && `, of which ${count(pending)} pending`,
      ".",
    ),
    /^[^/]+\/(deployment|statefulset|replicaset|job)\//.test(name) &&
      h(
        "p",
        link(() => href("what-if", scaling), {}, "What if it were scaled?"),
      ),
    table(["Pod", "Node"], pods.slice(0, MOST_ROWS).map(row)),
    more(workload, "pods", Math.min(pods.length, MOST_ROWS)),
  ];
}
