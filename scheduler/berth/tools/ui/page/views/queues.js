// `berth queues`: tenants, waiting gangs, and the room that is held for them.

import { podLink } from "../address.js";
import { asking } from "../answer.js";
import { fill, h, meter, more, section } from "../dom.js";
import { amount, count, duration, percent, resourceName, sentence } from "../format.js";
import { markCard } from "../map/controls.js";
import { lettered, map } from "../map/map.js";
import { start } from "./pod.js";

const KEY =
  "A bar is use. A solid tick is the share, a dotted one the guarantee, and a double one the ceiling.";
const MOST_HOLDS = 26;
const MOST_PODS = 10;

export const queuesView = (panel) => (params, signal) =>
  fill(panel, h("h1", "Queues"), asking({ ask: "queues" }, signal, render));

function render(answer, signal) {
  const { tables, gang_estimates: estimates, pod_estimates: ofPods } = answer;
  const { tenants, gangs = [], podgroups = [] } = tables;
  const waiting = [
    ...gangs.map((row) => gang(row, estimates[row.gang])),
    ...podgroups.map(podGroup),
  ];
  const pods = Object.entries(ofPods).slice(0, MOST_PODS);
  return [
    h("h2", "Tenants"),
    tenants?.length
      ? [h("p.quiet", KEY), tree(tenants), more(tables, "tenants")]
      : h(
          "p.empty",
          tenants
            ? "No tenant has a pod or a quota."
            : "FairShare is not enabled, so there are no tenants.",
        ),
    section("Waiting gangs", waiting, tables.gangs && more(tables, "gangs")) || [
      h("h2", "Waiting gangs"),
      h("p.empty", "No gang is waiting."),
    ],
    holds(tables, signal),
    section(
      "Waiting pods",
      pods.map(([key, estimate]) => h("li", podLink(key), start(estimate))),
      more(answer, "pod_estimates", pods.length),
    ),
  ];
}

function tree(tenants) {
  const known = new Set(tenants.map((row) => row.tenant));
  const children = Map.groupBy(tenants, (row) => (known.has(row.parent) ? row.parent : null));
  const branch = (parent) =>
    children.has(parent) &&
    h(
      "ul.tree",
      children.get(parent).map((row) => h("li", tenant(row), branch(row.tenant))),
    );
  return branch(null);
}

function tenant({
  tenant: name,
  weight,
  use,
  share,
  debt,
  pending,
  dominant_resource: resource,
  ...quota
}) {
  const { used = {}, guarantee, ceiling } = quota;
  const limited = (each) => {
    const [has, least, most] = [used[each] ?? 0, guarantee[each], ceiling[each]];
    const scale = Math.max(has, least ?? 0, most ?? 0) || 1;
    const scaled = (value) => (value === undefined ? value : value / scale);
    return [
      h(
        "div.quiet",
        `${resourceName(each)}: uses ${amount(each, has)}`,
        least !== undefined && `, guarantee ${amount(each, least)}`,
        most !== undefined && `, ceiling ${amount(each, most)}`,
      ),
      meter(has / scale, { guarantee: scaled(least), ceiling: scaled(most) }),
    ];
  };
  return [
    h("strong", name),
    h("span.tag", `weight ${count(weight)}`),
    pending > 0 && h("span.tag", `${count(pending)} pending`),
    h(
      "div.quiet",
      `Uses ${percent(use)}`,
      resource && ` of ${resourceName(resource)}`,
      `, share ${percent(share)}`,
      debt > 0 && `, debt ${percent(debt)}`,
    ),
    meter(use, { share }),
    Object.keys({ ...guarantee, ...ceiling }).map(limited),
  ];
}

const gang = ({ gang: name, size, placed, waiting, place, first_pod: pod, reason }, estimate) =>
  h(
    "li",
    h("strong", name),
    place && h("span.tag", `place ${count(place)}`),
    h(
      "p.quiet",
      `${count(waiting)} waiting, ${count(placed)} placed`,
      size && `, of ${count(size)} needed`,
      ". ",
      podLink(pod, "Show on the map"),
    ),
    h("p", sentence(reason ?? "")),
    start(estimate),
  );

const podGroup = ({ gang: name, reason }) => h("li", h("strong", name), h("p", sentence(reason)));

function holds({ holds: forWaiting = [], unborn = [] }, signal) {
  const rows = [
    ...forWaiting.map(({ gang: name, pod, nodes, free_in_seconds: left }) => [
      name ?? pod,
      nodes,
      left === null ? "Until it fits." : `Deadlines free them within ${duration(left)}.`,
    ]),
    ...unborn.map(({ gang: name, on_nodes: nodes = [], seconds_left: left }) => [
      name,
      nodes,
      `For members that do not exist yet, for ${duration(left)} more.`,
    ]),
  ];
  const marks = rows
    .slice(0, MOST_HOLDS)
    .map(([name, nodes], at) => lettered(at, `Held for ${name}`, nodes));
  map.show({ marks, dims: true }, signal);
  const card = (mark, at) => markCard(mark, [rows[at][2]]);
  return section("Room held", marks.map(card), more({ rows }, "rows", marks.length));
}
