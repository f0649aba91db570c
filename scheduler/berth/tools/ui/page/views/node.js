// What fills one node. It opens over any view, which keeps its place and its marks.

import { current, go, href, hrefWith, link, podLink } from "../address.js";
import { watch } from "../cluster.js";
import { byId, failure, fill, h, more, table } from "../dom.js";
import { amount, counted, resourceName } from "../format.js";
import { unread, usage } from "./overview.js";

const STATES = { down: "Not ready", cordoned: "Cordoned" };
const MOST_COLUMNS = 3;

export function showNode(name, signal) {
  const drawer = byId("node");
  drawer.hidden = !name;
  if (!name) return;
  const [opener, body] = [document.activeElement, h("div", h("p.empty", "Loading…"))];
  const close = h("button", { onclick: () => go(hrefWith({ node: "" })) }, "Close");
  fill(drawer, h("div.row", h("h1.grows", name), close), body);
  drawer.focus();
  signal.addEventListener("abort", () => {
    drawer.hidden = true;
    opener.focus();
  });
  const show = (node) =>
    fill(
      body,
      unread() ?? (node ? details(node) : h("p.empty", "The cluster has no such node now.")),
    );
  watch("node", { name }, signal, show, (message) => fill(body, failure(message)));
}

function details(node) {
  const { name, state, allocatable, requested, pods, taints, labels } = node;
  const resources = [
    ...new Set(["cpu", "memory", ...Object.keys(requested), ...Object.keys(allocatable)]),
  ].filter((each) => allocatable[each] || requested[each]);
  const columns = resources
    .filter((each) => each !== "pods" && requested[each])
    .slice(0, MOST_COLUMNS);
  const row = ({ pod, requests, is_terminating }) => [
    [podLink(pod), is_terminating && h("span.tag", "terminating")],
    ...columns.map((each) => amount(each, requests[each] ?? 0)),
  ];
  const taint = ({ key, value, effect }) => h("li", `${key}${value ? `=${value}` : ""}:${effect}`);
  return [
    current().view === "what-if" &&
      h("p.verdict.warning", "This is the node as it is now, without the change."),
    state ? h("p.verdict.warning", STATES[state]) : null,
    resources.map((each) => usage(each, requested[each] ?? 0, allocatable[each] ?? 0)),
    h(
      "p",
      link(() => href("what-if", { kind: "drain", drain: name }), {}, "What if it were drained?"),
    ),
    h("h2", counted(node.pods_total, "pod")),
    pods.length
      ? table(["Pod", ...columns.map((each) => `>${resourceName(each)}`)], pods.map(row))
      : h("p.empty", "Nothing runs here."),
    more(node, "pods"),
    taints.length > 0 && [h("h2", "Taints"), h("ul", taints.map(taint))],
    h("h2", "Labels"),
    table(["Key", "Value"], Object.entries(labels)),
  ];
}
