// The answers of `berth simulate` and `berth rebalance`, as steps from before to after.

import { nodeLink, podLink } from "../address.js";
import { cluster } from "../cluster.js";
import { fill, h, more, section, table } from "../dom.js";
import { count, counted, duration, resourceName, sentence } from "../format.js";
import { ZONE, map } from "../map/map.js";

const MOST_MOVES = 100, MOST_PROBLEMS = 50, MOST_BLOCKED = 20;
const BEFORE = { label: "Before", moves: [], overlay: () => ({}) };

export function simulation(report, signal) {
  const { summary, placements, rollouts, preemptions } = report;
  const { earlier = [], caused = [] } = Object.groupBy(report.problems, ({ kind }) => (kind === "already-pending" ? "earlier" : "caused"));
  const listed = (problems) => [h("ul.cards", problems.slice(0, MOST_PROBLEMS).map(problem)), more({ problems }, "problems", MOST_PROBLEMS)];
  const moveOf = ({ pod, moved_from: from, node: to }) => ({ pod, from, to });
  const placed = placements.filter((each) => each.node);
  const byTime = [...Map.groupBy(placed, (each) => each.arrived_at + each.waited)].sort(([a], [b]) => a - b);
  const stepOf = (label, moves) =>
    ({ label, moves, overlay: () => ({ nodes: (present) => reported(report, present), ...marked(moves) }) });
  const waves = byTime.map(([time, pods], at) => stepOf(`Wave ${at + 1}, at ${duration(time)}`, pods.map(moveOf)));
  const [end] = byTime.at(-1) ?? [];
  const unplacedFirst = [...placements.filter((each) => !each.node), ...placed];
  const problem = ({ kind, subject, message, causes }) =>
    h("li", h("strong", `${subject}: ${message}`), h("span.tag", kind), causes.map((each) => h("p.quiet", each)));
  const rollout = ({ workload, state, updated, desired, message }) =>
    h("li", h("strong", workload), h("span.tag", state), h("p.quiet", `${count(updated)} of ${count(desired)} updated. ${message}`));
  const use = ([name, { percent }]) => [resourceName(name), `${Math.round(percent)}%`];
  return [
    h(`p.verdict.${caused.length ? "bad" : "good"}`, caused.length ? `${counted(caused.length, "new problem")}. ` : "No new problems. ",
      `${count(summary.placed)} of ${counted(summary.pods, "pod")} that need a node get one.`,
      preemptions.length > 0 && ` ${count(summary.preempted)} are preempted.`),
    stepper([BEFORE, ...(waves.length > 1 ? waves : []), stepOf(end ? `After ${duration(end)}` : "After", unplacedFirst.map(moveOf))], signal, [
      cut(report, "placements"),
      caused.length > 0 && [h("h2", "Problems"), listed(caused)],
      earlier.length > 0 && h("details", h("summary", `${counted(earlier.length, "workload")} that waited before, and still would`), listed(earlier)),
      more(report, "problems"),
      section("Rollouts", rollouts.map(rollout), more(report, "rollouts")),
      h("h2", "Requested afterwards"),
      table(["Resource", ">Of the nodes in service"], Object.entries(summary.utilisation).map(use)),
    ]),
  ];
}

/** The nodes as the report has them at its end. */
function reported(report, present) {
  const nodes = new Map(present.values().map((node) => [node.name, { ...node, shares: {}, state: "down" }]));
  const drained = new Set(report.drains.map((drain) => drain.node));
  for (const { name, zone, in_service, percent } of report.nodes) {
    const shares = Object.fromEntries(Object.entries(percent).map(([each, value]) => [each, value / 100]));
    const { group, state, allocatable } = present.get(name) ?? { group: (cluster.label === ZONE && zone) || null };
    for (const each in shares) if (allocatable?.[each] === 0) delete shares[each];
    nodes.set(name, { name, group, shares, state: in_service ? "" : drained.has(name) ? "cordoned" : state || "down" });
  }
  return nodes;
}

export function plan(answer, signal) {
  const { moves, blocked, empties, before, after } = answer;
  const start = new Map(cluster.nodes);
  const waves = [...Map.groupBy(moves, (move) => move.wave)];
  const stepOf = (label, shown, wave) => ({
    label,
    moves: shown,
    overlay() {
      const done = moves.filter((move) => move.wave <= wave);
      const amounts = moved(start, done, answer.requests);
      const nodes = (present) => new Map(present.values().map((node) =>
        [node.name, { ...node, requested: amounts.get(node.name) ?? node.requested }]));
      return { nodes, ...marked(shown) };
    },
  });
  const figure = ([name, value]) => [sentence(name.replaceAll("_", " ")), count(value), count(after[name])];
  const reasons = [...Map.groupBy(blocked, (each) => each.reason)].sort(([, a], [, b]) => b.length - a.length);
  const stays = ([reason, [first, ...others]]) =>
    h("li", podLink(first.pod), others.length > 0 && ` and ${count(others.length)} more`, h("p.quiet", sentence(reason)));
  const rest = [
    cut(answer, "moves"),
    table(["", ">Before", ">After"], Object.entries(before).map(figure)),
    section("Pods that cannot move", reasons.slice(0, MOST_BLOCKED).map(stays),
      more(answer, "blocked", reasons.slice(0, MOST_BLOCKED).flatMap(([, pods]) => pods).length)),
  ];
  if (!moves.length) return [h("p.empty", blocked.length ? "Nothing can move." : "Nothing to move."), rest];
  const steps = waves.map(([wave, own]) => stepOf(`Wave ${wave} of ${waves.length}`, own, wave));
  return [
    h("p.verdict.good", `${counted(answer.moves_total ?? moves.length, "move")} in ${counted(waves.length, "wave")}`,
      empties.length > 0 && `, which empty ${counted(empties.length, "node")}`, "."),
    stepper([stepOf("Before", [], 0), ...steps, stepOf("After", moves, Infinity)], signal, rest),
  ];
}

/** By node, what is requested once these moves are made. */
function moved(nodes, moves, requests) {
  const amounts = new Map(nodes.values().map((node) => [node.name, { ...node.requested }]));
  for (const move of moves) {
    for (const [resource, amount] of Object.entries(requests[move.requests])) {
      if (amounts.has(move.from)) amounts.get(move.from)[resource] -= amount;
      if (amounts.has(move.to)) amounts.get(move.to)[resource] += amount;
    }
  }
  return amounts;
}

const cut = (answer, field) => answer[`${field}_total`] && h("p.warning",
  `The steps show the first ${count(answer[field].length)} of ${count(answer[`${field}_total`])} pods. The command lists all.`);

function marked(moves) {
  const [gains, losses] = ["to", "from"].map((end) => Map.groupBy(moves.filter((m) => m[end]), (m) => m[end]));
  const said = (verb, pods) => pods && `${verb} ${counted(pods.length, "pod")}`;
  return {
    marks: [
      { label: "Gains pods", glyph: "+", colour: "good", nodes: new Set(gains.keys()) },
      { label: "Loses pods", glyph: "−", colour: "mark-1", nodes: new Set(losses.keys()) },
    ],
    detail: (name) => [said("gains", gains.get(name)), said("loses", losses.get(name))].filter(Boolean).join(", "),
  };
}

/** Each step is `{label, moves, overlay}`. It starts at the last. */
function stepper(steps, signal, between) {
  const last = steps.length - 1;
  const [label, list] = [h("strong", { "aria-live": "polite" }), h("div")];
  const slider = h("input.grows", { type: "range", min: 0, max: last, "aria-label": "Step", oninput: () => show(Number(slider.value)) });
  const ends = [["Before", 0], ["After", last]].map(([text, at]) => h("button", { onclick: () => show(at) }, text));
  const row = ({ pod, from, to }) => [pod, from ? nodeLink(from) : "", to ? nodeLink(to) : h("strong.bad", "No node")];

  function show(at) {
    const { label: text, moves, overlay } = steps[at];
    slider.value = at;
    slider.setAttribute("aria-valuetext", text);
    ends.forEach((button, end) => button.setAttribute("aria-pressed", at === end * last));
    fill(label, text, at > 0 && `: ${counted(moves.length, "pod")}`);
    fill(list, moves.length > 0 && [
      h("h2", at < last ? "The pods of this wave" : "Where the pods go"),
      table(["Pod", "From", "To"], moves.slice(0, MOST_MOVES).map(row)), more({ moves }, "moves", MOST_MOVES),
    ]);
    map.show(overlay(), signal);
  }

  show(last);
  return [h("div.row", ends[0], slider, ends[1]), h("p", "The map shows ", label), between, list];
}
