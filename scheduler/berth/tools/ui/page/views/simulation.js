// `berth simulate`: its verdict, its problems, and the cluster before and after.

import { cluster } from "../cluster.js";
import { h, more, section, table } from "../dom.js";
import { count, counted, duration, resourceName } from "../format.js";
import { ZONE } from "../map/map.js";
import { cut, marked, stepper } from "./steps.js";

const MOST_PROBLEMS = 50;
const LONG_WAIT_SECONDS = 60;

export function simulation(report, signal) {
  const isOld = ({ kind }) => kind === "already-pending";
  const caused = report.problems.filter((each) => !isOld(each));
  const earlier = report.problems.filter(isOld);
  const gone = departures(report);
  const use = ([name, { percent }]) => [resourceName(name), `${Math.round(percent)}%`];
  const stillWaiting = `${counted(earlier.length, "workload")} that waited before, and still would`;
  const details = [
    cut(report, "placements"),
    caused.length > 0 && [h("h2", "Problems"), listed(caused)],
    earlier.length > 0 && h("details", h("summary", stillWaiting), listed(earlier)),
    more(report, "problems"),
    section("Rollouts", report.rollouts.map(rollout), more(report, "rollouts")),
    h("h2", "Requested afterwards"),
    table(
      ["Resource", ">Of the nodes in service"],
      Object.entries(report.summary.utilisation).map(use),
    ),
  ];
  return [
    verdict(report.summary, caused.length, gone.length),
    stepper(steps(report, gone), signal, details),
  ];
}

function verdict({ pods, placed, preempted, waits }, problems, gone) {
  const sentences = [
    problems ? `${counted(problems, "new problem")}.` : "No new problems.",
    pods && `${count(placed)} of ${counted(pods, "pod")} that need a node get one.`,
    waits.max >= LONG_WAIT_SECONDS && `The longest wait is ${duration(waits.max)}.`,
    preempted && `Pods that are preempted: ${count(preempted)}.`,
    gone && `Pods that end or are removed: ${count(gone)}.`,
  ];
  return h(`p.verdict.${problems ? "bad" : "good"}`, sentences.filter(Boolean).join(" "));
}

function listed(problems) {
  const card = ({ kind, subject, message, causes }) =>
    h(
      "li",
      h("strong", `${subject}: ${message}`),
      kind !== message && h("span.tag", kind),
      causes.map((each) => h("p.quiet", each)),
    );
  return [
    h("ul.cards", problems.slice(0, MOST_PROBLEMS).map(card)),
    more({ problems }, "problems", MOST_PROBLEMS),
  ];
}

const rollout = ({ workload, state, updated, desired, message }) =>
  h(
    "li",
    h("strong", workload),
    h("span.tag", state),
    h("p.quiet", `${count(updated)} of ${count(desired)} updated. ${message}`),
  );

/** A wave is the pods that get a node at one moment. */
function steps(report, gone) {
  const { placed = [], unplaced = [] } = Object.groupBy(report.placements, ({ node }) =>
    node ? "placed" : "unplaced",
  );
  const stepOf = (label, pods, others = []) => {
    const moves = pods.map(({ pod, moved_from: from, node: to }) => ({ pod, from, to }));
    const nodes = (present) => reported(report, present);
    return { label, moves, overlay: () => ({ nodes, ...marked([...moves, ...others]) }) };
  };
  const byTime = Map.groupBy(placed, (each) => each.arrived_at + each.waited);
  const times = [...byTime.keys()].sort((one, other) => one - other);
  const wave = (time, at) => stepOf(`Wave ${at + 1}, at ${duration(time)}`, byTime.get(time));
  return [
    { label: "Before", moves: [], overlay: () => ({}) },
    ...(times.length > 1 ? times.map(wave) : []),
    stepOf("After", [...unplaced, ...placed], gone),
  ];
}

/** The report lists only pods that need a node. Those that end or go show in its counts. */
function departures({ nodes, placements, placements_total: isCut }) {
  if (isCut) return [];
  const expected = new Map(nodes.map((node) => [node.name, node.pods_at_start]));
  for (const { node, moved_from: from } of placements) {
    if (node) expected.set(node, (expected.get(node) ?? 0) + 1);
    if (from) expected.set(from, (expected.get(from) ?? 0) - 1);
  }
  return nodes.flatMap(({ name, pods }) =>
    Array(Math.max((expected.get(name) ?? 0) - pods, 0)).fill({ from: name }),
  );
}

/** The nodes as the report has them at its end. */
function reported(report, present) {
  const nodes = new Map(
    present.values().map((node) => [node.name, { ...node, shares: {}, state: "down" }]),
  );
  const drained = new Set(report.drains.map((drain) => drain.node));
  for (const { name, zone, in_service, percent } of report.nodes) {
    const shares = Object.fromEntries(
      Object.entries(percent).map(([each, value]) => [each, value / 100]),
    );
    const { group, state, allocatable } = present.get(name) ?? {
      group: (cluster.label === ZONE && zone) || "Added by the change",
    };
    for (const each in shares) if (allocatable?.[each] === 0) delete shares[each];
    nodes.set(name, {
      name,
      group,
      shares,
      state: in_service ? "" : drained.has(name) ? "cordoned" : state || "down",
    });
  }
  return nodes;
}
