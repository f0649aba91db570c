// `berth explain POD`: which rule refuses which nodes, or how the nodes rank.

import { nodeLink, podLink } from "../address.js";
import { asking } from "../answer.js";
import { cluster } from "../cluster.js";
import { fill, h, joined, more, section, table } from "../dom.js";
import { count, counted, sentence } from "../format.js";
import { markCard } from "../map/controls.js";
import { lettered, map } from "../map/map.js";
import { byValues } from "../map/shades.js";

const MOST_RULES = 26;
const MOST_DETAILS = 3;
const MOST_RANKED = 10;
const MOST_COMPARED = 3;
const CHANGES = {
  cluster: "changes the cluster",
  capacity: "needs capacity",
  pod: "changes the pod",
  risky: "risky",
};

export const podView =
  (panel) =>
  ({ pod }, signal) => {
    const render = (answer, own) => [
      verdict(answer),
      answer.node
        ? ranking(answer, own)
        : [refusals(answer, own), changes(answer.changes), preemption(answer), trace(answer)],
    ];
    if (pod) fill(panel, h("h1", pod), asking({ ask: "pod", pod }, signal, render));
    else fill(panel, h("p.empty", "Find a pod on the map first."));
  };

function verdict({ outcome, node, message, estimate }) {
  if (outcome === "bound") return h("p.verdict.good", "Bound to ", nodeLink(node), ".");
  if (node)
    return [
      h("p.verdict.warning", "Pending, though ", nodeLink(node), " has room for it now."),
      h(
        "p",
        "It may wait for its turn, or be for another scheduler. The notes below say which profile judged it.",
      ),
    ];
  return [h("p.verdict.bad", "Pending"), h("p", message), start(estimate)];
}

export const start = (estimate) => estimate && h("p.quiet", `Start: ${estimate.message}`);

function trace({ trace_id: id }) {
  if (!id) return null;
  const { jaeger } = cluster.site;
  const address = {
    href: `${jaeger}/trace/${encodeURIComponent(id)}`,
    target: "_blank",
    rel: "noreferrer",
  };
  return jaeger
    ? h("p", h("a", address, "Open its trace in Jaeger"))
    : h("p.quiet", "Its trace is ", h("code", id), ". Pass --jaeger URL for a link.");
}

/** The answer groups nodes by all their reasons together. The map has a mark for each reason. */
function rulesOf({ pod_reasons: everywhere, nodes: all, groups }) {
  const rules = new Map();
  const whole = { nodes: all.map((node) => node.name), reasons: everywhere };
  for (const { nodes, reasons } of [whole, ...groups]) {
    for (const { plugin, reasons: texts, details } of reasons) {
      const label = `${plugin}: ${texts.join(", ")}`;
      if (!rules.has(label)) rules.set(label, { label, nodes: [], details: new Set() });
      rules.get(label).nodes.push(nodes);
      for (const detail of details) rules.get(label).details.add(detail);
    }
  }
  const found = [...rules.values()].map((rule) => ({ ...rule, nodes: rule.nodes.flat() }));
  return found.sort((one, other) => other.nodes.length - one.nodes.length);
}

const marksOf = (rules) =>
  rules.slice(0, MOST_RULES).map((rule, at) => lettered(at, rule.label, rule.nodes));
const feasible = ({ nodes }) => nodes.filter((node) => node.feasible);

export function refusals(answer, signal) {
  const rules = rulesOf(answer);
  const marks = marksOf(rules);
  const fitting = {
    label: "Fits",
    glyph: "+",
    colour: "good",
    nodes: new Set(feasible(answer).map((n) => n.name)),
  };
  map.show({ marks: [...marks, fitting], dims: true }, signal);
  const onNodes = (mark, at) => markCard(mark, [...rules[at].details].slice(0, MOST_DETAILS));
  return [
    answer.gang && gang(answer.gang),
    section(
      answer.node ? "What keeps it off other nodes" : "What refuses it",
      marks.map(onNodes),
      more({ rules }, "rules", marks.length),
    ),
  ];
}

function gang({ name, needed, placements, placements_total, stopped_at, shortfall }) {
  const fit = placements_total ?? Object.keys(placements).length;
  return h(
    "p",
    `${sentence(name)} needs nodes for ${counted(needed, "member")}, and ${count(fit)} fit. `,
    shortfall && `${sentence(shortfall)}. `,
    stopped_at && `The reasons are those of ${stopped_at}.`,
  );
}

export function changes(all) {
  const card = ({ steps, kind, node, places, risks, workload }) =>
    h(
      "li",
      h("strong", sentence(steps.join(", and "))),
      h("span.tag", CHANGES[kind]),
      h(
        "p.quiet",
        workload && `For ${workload}. `,
        places ? `It places ${counted(places, "pod")}.` : `It then fits on ${node}.`,
      ),
      risks.map((risk) => h("p.warning", `Risk: ${risk}`)),
    );
  const { safe = [], risky = [] } = Object.groupBy(all, ({ kind }) =>
    kind === "risky" ? kind : "safe",
  );
  return (
    all.length > 0 && [
      h("h2", "Changes that were tried, and work"),
      h("ul.cards", safe.map(card)),
      risky.length > 0 &&
        h(
          "details",
          { open: !safe.length },
          h("summary", counted(risky.length, "risky change")),
          h("ul.cards", risky.map(card)),
        ),
    ]
  );
}

function preemption({ preemption: plan }) {
  return (
    plan && [
      h("h2", "Preemption"),
      h(
        "p",
        "It would make room on ",
        nodeLink(plan.node),
        " by evicting ",
        joined(plan.victims.map((key) => podLink(key))),
        ".",
      ),
      more(plan, "victims"),
    ]
  );
}

function ranking(answer, signal) {
  const nodes = feasible(answer);
  const place = nodes.findIndex((node) => node.name === answer.node);
  const own = {
    label: answer.outcome === "bound" ? "Its node" : "Chosen",
    glyph: "•",
    colour: "good",
    nodes: new Set([answer.node]),
  };
  // Most of a total is the same on every node.
  const range = { least: nodes.at(-1)?.total, isMerit: true };
  const shade = byValues("Score", new Map(nodes.map((node) => [node.name, node.total])), range);
  map.show({ marks: [own, ...marksOf(rulesOf(answer))], shade }, signal);
  const rank = (node) => 1 + nodes.findIndex((other) => other.total === node.total);
  const withOwn = (most) =>
    place < most ? nodes.slice(0, most) : [...nodes.slice(0, most - 1), nodes[place]];
  const row = (node) => [
    rank(node),
    [nodeLink(node.name), node.name === answer.node && h("span.tag", own.label.toLowerCase())],
    count(node.total),
  ];
  const compared = withOwn(MOST_COMPARED);
  const scores = (plugin) => [plugin, ...compared.map((node) => count(node.scores[plugin] ?? 0))];
  return [
    answer.outcome === "bound" && trace(answer),
    answer.recorded && h("p", `When Berth decided, it chose ${answer.recorded.node ?? "no node"}.`),
    h("h2", "How the nodes rank now"),
    place < 0 &&
      h(
        "p.warning",
        cluster.nodes.has(answer.node)
          ? "Its node would refuse it now. The map shows why."
          : "The cluster has no such node.",
      ),
    nodes.length > 0 && [
      table([">Rank", "Node", ">Score"], withOwn(MOST_RANKED).map(row)),
      more({ nodes }, "nodes", MOST_RANKED),
      h("h2", "By plugin"),
      h(
        "div.compared",
        table(
          ["Plugin", ...compared.map((node) => `>${node.name}`)],
          Object.keys(compared[0].scores).map(scores),
        ),
      ),
    ],
  ];
}
