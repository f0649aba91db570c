// `berth rebalance`: its moves, wave by wave.

import { podLink } from "../address.js";
import { cluster } from "../cluster.js";
import { h, more, section, table } from "../dom.js";
import { count, counted, sentence } from "../format.js";
import { cut, marked, stepper } from "./steps.js";

const MOST_REASONS = 20;

export function plan(answer, signal) {
  const { moves, blocked, empties, before, after } = answer;
  const figure = ([name, value]) => [
    sentence(name.replaceAll("_", " ")),
    count(value),
    count(after[name]),
  ];
  const details = [
    cut(answer, "moves"),
    table(["", ">Before", ">After"], Object.entries(before).map(figure)),
    unmovable(answer),
  ];
  if (!moves.length) {
    return [h("p.empty", blocked.length ? "Nothing can move." : "Nothing to move."), details];
  }
  const size = `${counted(answer.moves_total ?? moves.length, "move")} in ${counted(moves.at(-1).wave, "wave")}`;
  const emptied = empties.length > 0 && `, which empty ${counted(empties.length, "node")}`;
  return [h("p.verdict.good", size, emptied, "."), stepper(steps(answer), signal, details)];
}

function unmovable(answer) {
  const byReason = [...Map.groupBy(answer.blocked, (each) => each.reason).values()];
  const commonest = byReason.sort((one, other) => other.length - one.length).slice(0, MOST_REASONS);
  const card = ([{ pod, reason }, ...others]) =>
    h(
      "li",
      podLink(pod),
      others.length > 0 && ` and ${count(others.length)} more`,
      h("p.quiet", sentence(reason)),
    );
  return section(
    "Pods that cannot move",
    commonest.map(card),
    more(answer, "blocked", commonest.flat().length),
  );
}

function steps({ moves, requests }) {
  const start = new Map(cluster.nodes);
  const stepOf = (label, shown, wave) => ({
    label,
    moves: shown,
    overlay() {
      const done = moves.filter((move) => move.wave <= wave);
      const amounts = moved(start, done, requests);
      const changed = (node) => ({ ...node, requested: amounts.get(node.name) ?? node.requested });
      const nodes = (present) =>
        new Map(present.values().map((node) => [node.name, changed(node)]));
      return { nodes, ...marked(shown) };
    },
  });
  const waves = [...Map.groupBy(moves, (move) => move.wave)];
  return [
    stepOf("Before", [], 0),
    ...waves.map(([wave, own]) => stepOf(`Wave ${wave} of ${waves.length}`, own, wave)),
    stepOf("After", moves, Infinity),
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
