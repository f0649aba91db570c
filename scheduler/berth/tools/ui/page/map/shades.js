// What a node's level stands for. A shade is `{label, least, most, of}`, where `of(node)` is
// `{share, text}`, or undefined for a node that has no such figure.

import { cluster } from "../cluster.js";
import { count, percent, resourceName } from "../format.js";

export const REQUESTS = "requests";
const FULLEST = "Requests: CPU or memory";

export function choices({ resources, site }) {
  return [
    [REQUESTS, FULLEST],
    ...resources.map((name) => [`${REQUESTS}:${name}`, `Requests: ${resourceName(name)}`]),
    ...site.gauges.map(({ name, label }) => [name, label]),
  ];
}

/** A node that a command reported has `shares`, and one of the cluster has amounts. */
function shareOf(node, resource) {
  if (node.shares) return node.shares[resource];
  if (cluster.health.lacks_pods) return undefined;
  return node.allocatable[resource]
    ? node.requested[resource] / node.allocatable[resource]
    : undefined;
}

export function byRequests(key) {
  const resource = key.startsWith(`${REQUESTS}:`) && key.slice(REQUESTS.length + 1);
  const names = resource ? [resource] : ["cpu", "memory"];
  const of = (node) => {
    const share = Math.max(...names.map((name) => shareOf(node, name) ?? -1));
    return share < 0 ? undefined : { share, text: percent(share) };
  };
  const label = resource
    ? `Requests: ${resourceName(resource)}`
    : "Requests: the fuller of CPU and memory";
  return { label, least: "0%", most: "100%", of };
}

/** `values` is a Map by node. With no `most`, the largest value fills a node. */
export function byValues(label, values, { least = 0, most, write = count, isMerit = false } = {}) {
  const top = most ?? values.values().reduce((one, other) => Math.max(one, other), 0);
  const figure = (value) => ({
    share: top > least ? (value - least) / (top - least) : Math.sign(top),
    text: write(value),
  });
  const figures = new Map(values.entries().map(([name, value]) => [name, figure(value)]));
  return {
    label,
    least: write(least),
    most: write(top),
    of: ({ name }) => figures.get(name),
    isMerit,
  };
}

export function byGauge({ label, is_share }, figure) {
  const values = new Map(Object.entries(figure?.values ?? {}));
  return byValues(label, values, is_share ? { most: 1, write: percent } : {});
}
