// The first view: the cluster's totals, the search, and a workload's pods.

import { href, link, nodeLink, podLink, workloadLink } from "../address.js";
import { get } from "../api.js";
import { cluster, watch } from "../cluster.js";
import { failure, field, fill, h, meter, more, table } from "../dom.js";
import { amount, count, counted, percent, resourceName } from "../format.js";
import { map } from "../map/map.js";

const TYPING_MS = 120;
const MOST_ROWS = 200;
const FOUND = [["workloads", "Workloads", workloadLink], ["nodes", "Nodes", nodeLink], ["pods", "Pods", podLink]];

export function overviewView(panel) {
  const [results, body] = [h("div", { "aria-live": "polite" }), h("div")];
  const oninput = searcher(results, body);
  const onkeydown = ({ key }) => key === "Enter" && results.querySelector("a")?.click();
  const search = field("Find a workload, a node or a pod", { id: "search", type: "search", oninput, onkeydown });
  fill(panel, search, results, body);
  return ({ workload }, signal) => {
    const clear = () => {
      search.control.value = "";
      oninput({ target: search.control });
    };
    clear();
    results.onclick = ({ target }) => workload && target.textContent === workload && clear();
    if (workload) showWorkload(body, workload, signal);
    else cluster.follow(() => fill(body, totals()), signal);
  };
}

function searcher(results, body) {
  let timer, request;
  const search = async (text, signal) => {
    const found = await get("search", { text }, signal);
    const lists = FOUND.filter(([kind]) => found[kind].length).map(([kind, title, linkTo]) =>
      [h("h2", title), h("ul", found[kind].map((name) => h("li", linkTo(name))))]);
    fill(results, lists.length ? lists : h("p.empty", "No workload, node or pod has that in its name."));
  };
  return ({ target: { value } }) => {
    clearTimeout(timer);
    request?.abort();
    const { signal } = (request = new AbortController());
    body.hidden = Boolean(value.trim());
    const failed = ({ message }) => signal.aborted || fill(results, failure(message));
    if (value.trim()) timer = setTimeout(() => search(value, signal).catch(failed), TYPING_MS);
    else fill(results);
  };
}

export const usage = (resource, requested, allocatable) => [
  h("div.row",
    h("span.grows", resourceName(resource)),
    h("span.quiet", `${amount(resource, requested)} of ${amount(resource, allocatable)}`),
    allocatable > 0 && h("strong", percent(requested / allocatable))),
  meter(allocatable ? requested / allocatable : 1),
];

function totals() {
  const { nodes, resources, pending, site: { notes } } = cluster;
  const sum = (side, name) => nodes.values().reduce((total, node) => total + node[side][name], 0);
  return [
    nodes.size > 0 && h("h2", "Requested, of what the nodes offer"),
    nodes.size > 0 && resources.map((name) => usage(name, sum("requested", name), sum("allocatable", name))),
    pending > 0 && h("p", link(() => href("pending"), {}, `See why ${counted(pending, "pod")} wait${pending === 1 ? "s" : ""}`)),
    notes.length > 0 && [h("h2", "Notes"), h("ul.quiet", notes.map((note) => h("li", note)))],
  ];
}

function showWorkload(body, name, signal) {
  fill(body, h("h1", name), h("p.empty", "Loading…"));
  watch("workload", { name }, signal, (workload) => {
    const counts = new Map(Object.entries(workload?.nodes ?? {}));
    const bySize = [...Map.groupBy(counts.keys(), (node) => Math.min(counts.get(node), 9))].sort();
    const marks = bySize.map(([pods, names]) => ({
      label: pods < 9 ? counted(pods, "pod") : "9 pods or more",
      glyph: String(pods), colour: "accent", nodes: new Set(names),
    }));
    map.show({ marks, dims: true }, signal);
    fill(body, h("h1", name), workload ? podsOf(workload, counts.size) : h("p.empty", "It has no pods now."));
  }, (message) => fill(body, failure(message)));
}

function podsOf(workload, nodes) {
  const { name, pods, pods_total: total, pending } = workload;
  const row = ({ pod, node }) => [podLink(pod, pod.split("/")[1]), node ? nodeLink(node) : h("strong.bad", "Pending")];
  const scaling = { kind: "scale", workload: name };
  return [
    h("p", `${counted(total, "pod")} on ${counted(nodes, "node")}`, pending > 0 && `, of which ${count(pending)} pending`, "."),
    /^[^/]+\/(deployment|statefulset|replicaset|job)\//.test(name) &&
      h("p", link(() => href("what-if", scaling), {}, "What if it were scaled?")),
    table(["Pod", "Node"], pods.slice(0, MOST_ROWS).map(row)),
    more(workload, "pods", Math.min(pods.length, MOST_ROWS)),
  ];
}
